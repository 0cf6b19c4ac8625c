"""Class numbers that no label or guess has. They are kept out of the fit, which they would only dilute."""

from dataclasses import replace

import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.pipeline import Fitted, fit
from wmp_torch.fit.problem import Labelled, Problem


def fit_present_classes(problem: Problem) -> Fitted:
    """An absent class gets its given share at every node, or else the share of half a label."""
    graph, k, guesses = problem.graph, problem.num_classes, problem.guesses
    if problem.model is not None or (guesses is not None and guesses.ndim == 2):
        return fit(problem)
    named = [problem.trusted.labels, problem.validation.labels, *([] if guesses is None else [guesses[guesses >= 0]])]
    counts = graph.total(torch.bincount(torch.cat(named), minlength=k)).cpu()
    present = counts.nonzero()[:, 0]
    if len(present) == k:
        return fit(problem)

    shares = problem.class_shares
    if shares is None:
        shares = torch.full((k,), 0.5 / (int(counts.sum()) + 0.5) / (k - len(present)), dtype=torch.float64)
    shares = shares.index_fill(0, present, 0)
    rest = 1 - float(shares.sum())
    # The last entry keeps a guess of −1 as it is.
    number = torch.cat([(counts > 0).cumsum(0) - 1, torch.tensor([-1])]).to(graph.device)
    fitted = fit(
        replace(
            problem,
            trusted=Labelled(problem.trusted.nodes, number[problem.trusted.labels]),
            validation=Labelled(problem.validation.nodes, number[problem.validation.labels]),
            guesses=None if guesses is None else number[guesses],
            num_classes=len(present),
            class_shares=None if problem.class_shares is None else problem.class_shares[present] / rest,
        )
    )

    def widened(values: Tensor, absent: Tensor | float) -> Tensor:
        blank = values.new_zeros(*values.shape[:-1], k) + torch.as_tensor(absent).to(values)
        return blank.index_copy_(-1, present.to(values.device), values)

    heldout = fitted.heldout
    if heldout is not None:
        proba, recall = widened(heldout.proba, 0), widened(heldout.recall, torch.nan)
        heldout = replace(heldout, labels=present[heldout.labels], proba=proba, recall=recall)
    theta, phi, pi = fitted.spectrum.theta, fitted.spectrum.phi, fitted.spectrum.pi
    spare = (0, k - len(present))
    phi = torch.nn.functional.pad(widened(phi.T, 0).T, spare)
    proba, given = widened(fitted.proba * rest, shares), problem.trusted.nodes
    proba[given] = widened(fitted.proba[given], 0)
    pred = present.to(graph.device)[fitted.pred].where(proba.amax(1) > float(shares.max()) + 1e-7, int(shares.argmax()))
    return fitted._replace(
        pred=pred,
        proba=proba,
        shares=widened(fitted.shares * rest, shares),
        spectrum=Spectrum(torch.nn.functional.pad(theta, spare), phi, widened(pi, 0)),
        route=fitted.route._replace(classes=present.tolist()),
        heldout=heldout,
    )
