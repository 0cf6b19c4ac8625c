"""The prior of the blend's weights, which a small network reads off the sample. `benchmarks/train_prior.py` fits it."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wmp_torch.fit.blend import Prior, scale_evidence
from wmp_torch.fit.network import LARGEST_INPUT, Layers, as_stored, run_layers, stored_layers
from wmp_torch.fit.sample import Sample
from wmp_torch.fit.statistics import STATISTICS_PER_TERM, term_statistics

GENERAL_OUTPUTS = 5
# However sure the network is, enough labels can correct the scale of the graph's evidence.
_LEAST_COMMON_SPREAD = 0.1
# A given model's shares stand, whatever the labels' are.
_GIVEN_BIAS_SPREAD = 0.01
# Beside features or types that are plainly of use, the graph's terms lose this share of their mean, and gain this
# spread. The weights of all of them also rise and fall together, by this share of their means.
ROOM = 0.6
SPREAD_BESIDE = 0.05
COMMON_SPREAD = 0.3
# These say the same whatever else is known of a node, and however much the graph is worth.
OWN_TERMS = ("shares", "guess")


class Inputs(NamedTuple):
    """The network's inputs: the statistics of these `terms`, then these groups of `facts`, each of its size."""

    terms: tuple[str, ...]
    facts: Mapping[str, int]

    @property
    def is_guess(self) -> np.ndarray:
        return np.array(self.terms) == "guess"

    def slots(self, names: Sequence[str]) -> np.ndarray:
        """The place of each name among the terms, or −1."""
        return _slots(self.terms, tuple(names))

    def vector(self, slots: np.ndarray, statistics: np.ndarray, facts: Mapping[str, Any]) -> np.ndarray:
        """What did not run is 0."""
        by_term = np.zeros((len(self.terms) + 1, STATISTICS_PER_TERM), np.float32)
        by_term[slots] = statistics
        groups = [facts[name] if name in facts else np.zeros(size) for name, size in self.facts.items()]
        return np.concatenate([by_term[:-1].ravel(), *groups], dtype=np.float32).clip(-LARGEST_INPUT, LARGEST_INPUT)


@cache
def _slots(terms: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    return np.array([terms.index(name) if name in terms else -1 for name in names])


class Outputs(NamedTuple):
    """
    Attributes:
        mean, variance: [..., terms], of the terms' weights.
        common_spread: [..., 1]. The graph's terms also rise and fall together, by this share of their means.
        bias_precision: [..., 1], of each class's bias, whose mean is 0.
        temperature, smoothing, adaptation: [..., 1], as in `Prior`.
    """

    mean: Any
    variance: Any
    common_spread: Any
    bias_precision: Any
    temperature: Any
    smoothing: Any
    adaptation: Any

    @classmethod
    def of(cls, last_layer: Any) -> "Outputs":
        """From [..., 2·terms + `GENERAL_OUTPUTS`] in NumPy or torch."""
        terms = (last_layer.shape[-1] - GENERAL_OUTPUTS) // 2
        bounded = last_layer.clip(-5, 5)
        return cls(
            mean=0.3 * last_layer[..., :terms],
            variance=np.e ** (-4 - bounded[..., terms : 2 * terms]),
            common_spread=_LEAST_COMMON_SPREAD + 0.5 / (1 + np.e ** (1 - bounded[..., -5:-4])),
            bias_precision=np.e ** (4 + bounded[..., -4:-3]),
            temperature=np.e ** (0.3 * bounded[..., -3:-2]),
            smoothing=1 / (1 + np.e ** (4 - bounded[..., -2:-1])),
            adaptation=1 / (1 + np.e ** (1 - bounded[..., -1:])),
        )

    def with_guess_limited(self, is_guess: Any) -> "Outputs":
        """Once tempered, the term that `is_guess` [terms] starts from a weight of 1 at most.

        The graph cannot show that a guess is better than it says. Only validation labels can.
        """
        excess = (self.mean - 1 / self.temperature).clip(min=0)
        return self._replace(mean=self.mean - is_guess * excess)


class Network(NamedTuple):
    inputs: Inputs
    layers: Layers

    def __call__(self, values: np.ndarray) -> Outputs:
        return Outputs.of(run_layers(self.layers, values).astype(np.float64))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"terms": self.inputs.terms}
        arrays["fact_names"] = list(self.inputs.facts)
        arrays["fact_sizes"] = list(self.inputs.facts.values())
        np.savez(path, **arrays, **as_stored(self.layers))


@cache
def load_network(path: Path) -> Network:
    with np.load(path, allow_pickle=False) as stored:
        facts = dict(zip(stored["fact_names"].tolist(), stored["fact_sizes"].tolist(), strict=True))
        return Network(Inputs(tuple(stored["terms"].tolist()), facts), stored_layers(stored))


# The benchmarks point this at networks that were fitted without the graph that they measure.
folder = Path(str(files(__package__)))


def file_name(for_guesses: bool) -> str:
    """Guesses come from models of many kinds, and have a network of their own."""
    return "prior_for_guesses.npz" if for_guesses else "prior.npz"


def precision_of(variance: Any, common: Any, identity: Any) -> Any:
    """The inverse of diag(variance) + common·commonᵀ by Sherman and Morrison's formula, in NumPy or torch."""
    pull = common / variance
    size = 1 + (pull * common).sum(-1)
    return identity / variance[..., None] - pull[..., None] * pull[..., None, :] / size[..., None, None]


def prior_for(sample: Sample) -> Prior:
    mean, spread = sample.plain_prior.T
    if sample.facts is None:
        return Prior(mean, np.diag(spread**-2), _GIVEN_BIAS_SPREAD**-2)

    has_guesses = "guess" in sample.names
    network = load_network(folder / file_name(has_guesses))
    slots = network.inputs.slots(sample.names)
    found = network(network.inputs.vector(slots, term_statistics(sample), sample.facts))
    if has_guesses:
        found = found.with_guess_limited(network.inputs.is_guess)
    is_learned = slots >= 0
    # As far as other evidence counts, the temperature goes into the means, and leaves that evidence alone.
    mean = np.where(is_learned, scale_evidence(found.mean[slots], found.temperature**sample.worth), mean)
    variance = np.where(is_learned, found.variance[slots], spread**2)
    is_structural = is_learned * [name not in OWN_TERMS for name in sample.names]
    room = sample.worth * is_structural
    common = (found.common_spread + room * (COMMON_SPREAD - found.common_spread)) * is_structural * mean
    trust = 1 - sample.worth
    return Prior(
        mean=mean * (1 - ROOM * room),
        precision=precision_of(variance + room * SPREAD_BESIDE**2, common, np.eye(len(mean))),
        bias_precision=found.bias_precision[0],
        temperature=found.temperature[0] ** trust,
        smoothing=found.smoothing[0] * trust,
        adaptation=found.adaptation[0],
    )
