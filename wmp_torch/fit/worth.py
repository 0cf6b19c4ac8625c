"""How plainly evidence is of use. That sets the prior of the terms which the learned prior does not know."""

import numpy as np
from scipy.special import log_softmax

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Terms

# Evidence that gains this many nats on the labels is plainly of use.
_PLAIN_GAIN = 15
_TRIED_WEIGHTS = np.array([0, 0.25, 0.5, 1])
# The spread of a weight, for evidence of no use and of plain use.
_SPREADS = (0.1, 0.35)


def worth_of(gain: float) -> float:
    return min(max(gain / _PLAIN_GAIN, 0), 1)


def spread_for(gain: float) -> float:
    """Useless scores lean against the labels that were left out of them, and must not earn a negative weight."""
    return float(np.interp(worth_of(gain), (0, 1), _SPREADS))


def held_out_gains(context: Context, terms: Terms) -> dict[str, float]:
    """The nats that each term gains on the held-out labels, alone and at its best weight, over the class shares."""
    labels = context.plan.held.labels
    prior = np.log(context.shares.nodes.clip(min=1e-9)) + context.shares.held_offset
    held = terms.sampled[:, context.plan.at_held, : len(prior)].transpose(0, 2, 1)
    logits = prior[:, None] + _TRIED_WEIGHTS[:, None, None, None] * held
    fits = log_softmax(logits, axis=2)[..., labels, np.arange(len(labels))].sum(2)
    return dict(zip(terms.names, (fits.max(0) - fits[0]).tolist(), strict=True))
