"""The log-likelihood of a node's degree, and of those around it."""

from functools import partial

from torch import Tensor

from wmp_torch.fit.terms import Context, Finding, Rows, Terms


def find(context: Context) -> Finding | None:
    if context.degrees is None:
        return None
    (traits, slopes), probes = context.degrees, context.seeds.folds.probes
    probed = (slopes[probes.runs] * traits[:, probes.rows].T[:, None]).sum(2).T
    return Finding([Terms(("degrees",), probed[None], partial(_scores, slopes[-1], traits), (0.4, 0.4), informs=False)])


def _scores(slopes: Tensor, traits: Tensor, rows: Rows) -> list[Tensor]:
    return [slopes @ traits[:, rows]]
