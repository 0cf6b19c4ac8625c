"""All that is known of single nodes, as evidence for a flow."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.folds import Folds
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.problem import Problem


class Seeds(NamedTuple):
    """Trusted labels and guesses, each with its fold. Validation labels are no seeds."""

    problem: Problem
    folds: Folds
    guesses: Guesses | None

    @property
    def worth(self) -> float:
        """As a number of trusted labels: a noisy one is worth δ²."""
        return self.folds.counts.sum() + (
            0 if self.guesses is None else self.guesses.counts.sum() * self.guesses.delta**2
        )

    def revealed(self) -> "Seeds":
        return self._replace(folds=self.folds.revealed())

    def evidence(self, spectra: Sequence[Spectrum], precision: float) -> Evidence:
        """For one run under each of `spectra`, with this `precision` for a trusted label."""
        fold, shown = self.folds.label_fold, torch.from_numpy(self.folds.shown)
        trusted = Evidence.from_labels(spectra, *self.problem.trusted, fold=fold, shown=shown, precision=precision)
        if self.guesses is None:
            return trusted
        return trusted.over(self.guesses.evidence(self.problem, self.folds, spectra), self.problem.graph.num_nodes)

    def add_to(self, scores: torch.Tensor) -> None:
        """Add the seeds' log-likelihoods to `scores` [runs, k, n], in place."""
        (nodes, labels), folds, device = self.problem.trusted, self.folds, scores.device
        if self.guesses is not None:
            seen = folds.guesses_shown[folds.guess_fold].T[:, None]
            scores.addcmul_(self.guesses.log_likelihood[self.guesses.index].T, seen.to(scores))
        ruled_out = (torch.arange(scores.shape[1], device=device)[:, None] != labels).to(scores) * -1e30
        scores[..., nodes] += (
            ruled_out * torch.from_numpy(folds.shown.T).to(device, non_blocking=True)[:, None, folds.label_fold]
        )
