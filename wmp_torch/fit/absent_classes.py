"""Class numbers that no label or guess has. They are kept out of the fit, which they would only dilute."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.workspace import Workspace


class Absent(NamedTuple):
    """
    Attributes:
        present: the numbers of the other classes.
        shares: [k], 0 for those. An absent class has its given share, or else together they have half a label's.
    """

    present: Tensor
    shares: Tensor

    @property
    def rest(self) -> float:
        return 1 - float(self.shares.sum())

    def narrowed(self, problem: Problem) -> Problem:
        """The problem with only the present classes."""
        # The last entry keeps a guess of −1 as it is.
        number = np.full(len(self.shares) + 1, -1)
        number[self.present.numpy()] = np.arange(len(self.present))
        guesses = problem.guesses
        return replace(
            problem,
            trusted=problem.trusted._replace(labels=number[problem.trusted.labels]),
            validation=problem.validation._replace(labels=number[problem.validation.labels]),
            guesses=None if guesses is None else torch.from_numpy(number).to(guesses.device)[guesses],
            num_classes=len(self.present),
            class_shares=None if problem.class_shares is None else problem.class_shares[self.present] / self.rest,
        )

    def widened(self, values: Tensor, absent: Tensor | float) -> Tensor:
        """[..., k], from `values` of the present classes."""
        blank = values.new_zeros(*values.shape[:-1], len(self.shares))
        blank += torch.as_tensor(absent).to(values, non_blocking=True)
        return blank.index_copy_(-1, self.present.to(values.device, non_blocking=True), values)

    def proba(self, proba: Tensor) -> Tensor:
        return self.widened(proba * self.rest, self.shares)

    def pred(self, pred: Tensor, widened_proba: Tensor) -> Tensor:
        is_present = widened_proba.amax(1) > float(self.shares.max()) + 1e-7
        present = self.present.to(pred.device, non_blocking=True)
        return present[pred].where(is_present, int(self.shares.argmax()))

    def heldout(self, heldout: Heldout) -> Heldout:
        proba = self.widened(heldout.proba, 0)
        recall = self.widened(heldout.recall, torch.nan)
        return replace(heldout, labels=self.present[heldout.labels], proba=proba, recall=recall)

    def spectrum(self, spectrum: Spectrum) -> Spectrum:
        spare = (0, len(self.shares) - len(self.present))
        phi = torch.nn.functional.pad(self.widened(spectrum.phi.T, 0).T, spare)
        return Spectrum(torch.nn.functional.pad(spectrum.theta, spare), phi, self.widened(spectrum.pi, 0))


def find_absent(problem: Problem) -> Absent | None:
    guesses = problem.guesses
    if problem.model is not None or (guesses is not None and guesses.ndim == 2):
        return None
    k = problem.num_classes
    work = Workspace(problem.graph)
    counts = work.host_total(np.bincount(np.concatenate([problem.trusted.labels, problem.validation.labels]), None, k))
    if guesses is not None:
        counts = counts + work.host_total(torch.bincount(guesses + 1, minlength=k + 1)[1:])
    if counts.all():
        return None
    present = torch.from_numpy(np.flatnonzero(counts))
    shares = problem.class_shares
    if shares is None:
        shares = torch.full((k,), 0.5 / (int(counts.sum()) + 0.5) / (k - len(present)), dtype=torch.float64)
    return Absent(present, shares.index_fill(0, present, 0))
