"""All that the host sees of a problem, and the statistics of it that the learned prior reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Terms

# Other terms are compared with the first of these that ran.
_REFERENCES = ("direction 5", "block")
STATISTICS_PER_TERM = 9


@dataclass(frozen=True)
class Sample:
    """Terms are [terms, k, nodes], centred over the classes.

    Attributes:
        held, labels: the terms at the held-out labels, and their classes.
        offset: [k], the log of each class's chance of being held out.
        shares: [k], the classes' shares, as given or as the labels show them.
        guessed, guesses: the terms at the held-out guesses, and the likeliest class of each.
        facts: as in `Terms`; None where the model was given, and the learned prior is not used.
        plain_prior: [terms, 2], as in `Terms`.
        worth: the largest of the sources'.
    """

    names: tuple[str, ...]
    held: np.ndarray
    labels: np.ndarray
    offset: np.ndarray
    shares: np.ndarray
    guessed: np.ndarray
    guesses: np.ndarray
    unlabelled: np.ndarray
    facts: dict[str, Any] | None
    plain_prior: np.ndarray
    worth: float

    def with_held(self, places: np.ndarray) -> "Sample":
        return replace(self, held=self.held.take(places, axis=2), labels=self.labels[places])


def make_sample(context: Context, sources: Iterable[Terms]) -> Sample:
    plan = context.plan
    sources = list(sources)
    names = tuple(name for terms in sources for name in terms.names)
    scores = class_first(sources, [terms.sampled for terms in sources], len(plan.sample), plan.size.classes)
    guessed = scores[..., plan.at_guesses]
    guesses = np.zeros(0, np.int64)
    if "guess" in names:
        own = scores[names.index("guess")]
        has_guess = own[:, plan.at_guesses].any(0)
        guesses = own[:, plan.at_guesses].argmax(0)[has_guess]
        guessed = guessed[..., has_guess]

    facts = None
    if context.problem.model is None:
        facts = _general_facts(context)
        for terms in sources:
            facts.update(terms.facts)
    return Sample(
        names=names,
        held=np.ascontiguousarray(scores[..., plan.at_held]),
        labels=plan.held.labels,
        offset=context.shares.held_offset,
        shares=context.shares.nodes,
        guessed=guessed,
        guesses=guesses,
        unlabelled=np.ascontiguousarray(scores[..., plan.at_unlabelled]),
        facts=facts,
        plain_prior=np.array([terms.prior for terms in sources for _ in terms.names]),
        worth=max(terms.worth for terms in sources),
    )


def class_first(sources: list[Terms], varying: list[np.ndarray], count: int, k: int) -> np.ndarray:
    """[terms, k, count], from the terms [any, count, k or more] of each source that differ between nodes."""
    scores = np.empty((sum(len(terms.names) for terms in sources), k, count), np.float32)
    start = 0
    for terms, values in zip(sources, varying, strict=True):
        stop = start + len(terms.names)
        if len(values):
            scores[start : start + len(values)] = values[..., :k].transpose(0, 2, 1)
        if terms.constant is not None:
            scores[start + len(values) : stop] = terms.constant[..., None]
        start = stop
    scores -= scores.sum(1, keepdims=True) / np.float32(k)
    return scores


def term_statistics(sample: Sample) -> np.ndarray:
    """[terms, 9], whatever the number of classes.

    They are 1; how well a term goes with the held-out labels, how surely, how often its first class is theirs, and its
    size there beside that elsewhere; how well it goes with the held-out guesses; and at unlabelled nodes its size, how
    clearly its first class leads, and its likeness to the leading flow.
    """
    held, held_size = _centred(sample.held)
    unlabelled, size = _centred(sample.unlabelled)
    count = len(sample.labels)
    others = sample.unlabelled.shape[2]
    correlation = _at_classes(held, sample.labels).sum(1) / (max(count, 1) * held_size)
    reference = next(sample.names.index(name) for name in _REFERENCES if name in sample.names)
    likeness = np.einsum("tn,n->t", unlabelled, unlabelled[reference]) / (others * size[reference])

    statistics = np.zeros((len(sample.names), STATISTICS_PER_TERM), np.float32)
    statistics[:, 0] = 1
    if count > 1:
        statistics[:, 1] = 2 * correlation
        statistics[:, 2] = np.arcsinh(correlation * (count**0.5 / 2)) / 1.5
        statistics[:, 3] = 2 * _hit_rate(sample.held, sample.labels) - 1
        statistics[:, 4] = np.tanh(np.log(held_size / size))
    if len(sample.guesses):
        guessed, guessed_size = _centred(sample.guessed)
        statistics[:, 5] = 2 * _at_classes(guessed, sample.guesses).mean(1) / guessed_size
    statistics[:, 6] = np.log(size + 0.05)
    statistics[:, 7] = 3 * np.einsum("tn->t", sample.unlabelled.max(1)) / (others * (size + 0.05))
    statistics[:, 8] = likeness / size
    return statistics


def _hit_rate(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By Laplace's rule. A lead that is lost in rounding counts in part, so that ranks and devices agree."""
    top = scores.max(1)
    own = _at_classes(scores.reshape(len(scores), -1), labels)
    hits = np.maximum(1 - 20 * (top - own), 0) * np.minimum(20 * top, 1)
    return (np.einsum("tn->t", hits) + 1) / (len(labels) + 2)


def _centred(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[terms, k·nodes] less the mean over the nodes, and each term's root mean square length."""
    terms, k, count = scores.shape
    flat = (scores - np.einsum("tkn->tk", scores)[..., None] / np.float32(max(count, 1))).reshape(terms, k * count)
    return flat, np.sqrt(np.einsum("tn,tn->t", flat, flat) / max(count, 1) + 1e-4)


def _at_classes(flat: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """[terms, nodes], each term's score for each node's own class."""
    return flat.take(classes * len(classes) + np.arange(len(classes)), axis=1)


def _general_facts(context: Context) -> dict[str, Any]:
    """The graph's size and shape, and how many labels there are."""
    size = context.plan.size
    profile = context.profile
    labels = size.labels + 0.5
    amounts = [min(size.nodes, 50_000), min(labels, 5000), min(labels / size.classes, 1000), labels / size.nodes]
    amounts += [min(len(context.plan.held.nodes), 1000) + 1, min(size.classes, 64), context.plan.runs]
    branching, clustering, excess = profile.cycles
    return {
        "amounts": np.log(amounts) / 2 - [4, 2, 1.2, -1.7, 2, 0.7, 0.7],
        "degrees": [profile.spread, profile.variation, profile.assortativity, profile.linked / size.nodes],
        "cycles": [clustering, *np.log1p([profile.mean_degree, branching, excess]) - 2],
        "options": [
            size.validation_labels > 0,
            context.shares.known is not None,
            context.work.graph.weight is not None,
        ],
    }
