"""All that the host sees of a problem."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Terms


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
        plain_prior=np.concatenate([_plain_prior(terms) for terms in sources]),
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


def _plain_prior(terms: Terms) -> np.ndarray:
    prior = np.empty((len(terms.names), 2))
    prior[:, 0] = terms.prior[0]
    prior[:, 1] = terms.prior[1]
    return prior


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
