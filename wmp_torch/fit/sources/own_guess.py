"""The log-likelihood of a node's own guess. It is 0 at a trusted label, so without validation the prior weighs it."""

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Finding, from_tables


def find(context: Context) -> Finding | None:
    if (guesses := context.guesses) is None:
        return None
    table = guesses.log_likelihood.index_select(0, guesses.index)
    return from_tables(context, {"guess": table}, facts={"guesses": guesses.study.facts}, prior=(1.0, 0.3))
