"""The prior of the blend's weights. `benchmarks/priors.py` fits the table in priors.json."""

import json
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from wmp_torch.fit.blend import Kinds, Prior
from wmp_torch.fit.terms import Terms

# By a term's name, the mean and the spread of its weight in each kind of graph.
TABLE: dict[str, list[list[float]]] = json.loads(files(__package__).joinpath("priors.json").read_text("utf-8"))
# Under "name | features" stands its prior beside that evidence.
# The community flow is measured from the labels' own mean, so its classes need the most room for a bias.
BIAS_SPREAD = Kinds(0.25, 0.05, 0.1, 0.02)
# And far more where that mean is not the graph's.
_BY_CLASS_SPREAD = 0.6
# The weights of all the evidence rise and fall together, by this share of their means: a graph is clearer than usual,
# or its labels are noisier.
COMMON_SPREAD = 0.4


def outside_evidence(terms: Sequence[Terms]) -> tuple[float, str]:
    """Of two that are of equal use, the later has seen more."""
    return max((part.outside for part in reversed(terms)), key=lambda outside: outside[0])


def prior_of(terms: Sequence[Terms], kinds: Kinds, classes: int, by_class: float) -> Prior:
    weights = np.array([TABLE.get(name, [part.prior] * len(kinds)) for part in terms for name in part.names])
    worth, evidence = outside_evidence(terms)
    beside = [f"{name} | {evidence}" for part in terms for name in part.names]
    weights += worth * ([TABLE.get(name, row) for name, row in zip(beside, weights, strict=True)] - weights)
    taken = max(part.supersedes for part in terms)
    weights[[not part.supersedes and part.untested is None for part in terms for _ in part.names]] *= 1 - taken
    biases = np.array(BIAS_SPREAD) + by_class * _BY_CLASS_SPREAD * np.array([1, 1, 0, 0])
    mean = np.hstack([weights[..., 0].T, np.zeros((len(kinds), classes))])
    spread = np.hstack([weights[..., 1].T, biases[:, None].repeat(classes, 1)])
    common = COMMON_SPREAD * mean * np.r_[[not part.unaided for part in terms for _ in part.names], np.zeros(classes)]
    return Prior(
        np.array(kinds), mean, spread[..., None] ** 2 * np.eye(mean.shape[1]) + common[..., None] * common[:, None]
    )
