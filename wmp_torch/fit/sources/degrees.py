"""The log-likelihood of a node's degree, and of those around it."""

from wmp_torch.fit.terms import Context, Finding, Terms


def find(context: Context) -> Finding | None:
    if context.degrees is None:
        return None
    (traits, slopes), probes = context.degrees, context.seeds.folds.probes
    probed = (slopes[probes.runs] * traits[:, probes.rows].T[:, None]).sum(2).T
    return Finding(
        [Terms(("degrees",), probed[None], lambda rows: [slopes[-1] @ traits[:, rows]], (0.4, 0.4), informs=False)]
    )
