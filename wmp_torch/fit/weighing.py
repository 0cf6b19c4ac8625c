"""From sources to their terms, and from a sample of those to a blend."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from scipy.special import expit

from wmp_torch.fit.blend import Blend, adapt_shares, fit_blend, scale_evidence
from wmp_torch.fit.context import Context
from wmp_torch.fit.prior import prior_for
from wmp_torch.fit.sample import Sample
from wmp_torch.fit.terms import Source, Terms
from wmp_torch.fit.workspace import Request

# The blend and its prior are fitted so many times more, each without a part of the held-out labels.
_PARTS = 5
# The log-odds, before any label is seen, that a blend beats the class shares.
_BENEFIT_OF_DOUBT = 5


def consult(context: Context, sources: Mapping[str, Source]) -> tuple[dict[str, Terms], np.ndarray]:
    """The terms of each source that has any, and the sampled nodes' degrees. One transfer reads for all."""
    findings = {name: finding for name, source in sources.items() if (finding := source(context)) is not None}
    requests = [request for finding in findings.values() for request in finding.requests]
    degrees, *read = context.work.read(Request(context.work.graph.strength[:, None], context.plan.sample), *requests)
    values = iter(read)
    terms = {name: finding.terms(*islice(values, len(finding.requests))) for name, finding in findings.items()}
    return terms, degrees[:, 0]


def weigh(sample: Sample, terms: int | None = None) -> Blend:
    """The blend of all terms, or of the first so many."""
    prior = prior_for(sample)
    kept = slice(terms)
    prior = prior._replace(mean=prior.mean[kept], precision=prior.precision[kept, kept])
    blend = fit_blend(prior, sample.held[kept], sample.labels, sample.offset)
    return adapt_shares(blend, sample.unlabelled[kept], sample.shares, prior.adaptation)


def blends_without(sample: Sample, terms: int | None = None) -> Iterator[tuple[np.ndarray, Blend]]:
    """The places of each part of the held-out labels, and a blend of all or the first `terms` that never saw it."""
    part = np.arange(len(sample.labels)) % _PARTS
    for number in np.unique(part):
        yield np.flatnonzero(part == number), weigh(sample.with_held(np.flatnonzero(part != number)), terms)


def cross_fitted(sample: Sample, terms: int | None = None) -> np.ndarray:
    """[k, held], each label's probabilities from the blend that never saw it."""
    proba = np.empty(sample.held.shape[1:])
    for places, blend in blends_without(sample, terms):
        proba[:, places] = blend.proba(sample.held[:terms, :, places])
    return proba


def tested(blend: Blend, sample: Sample) -> Blend:
    """With its evidence scaled by the chance that it beats the class shares, on labels that it was not fitted to.

    The learned prior has seen no features, and does not know how much so many terms can gain by chance.
    """
    chance = np.exp(sample.offset)[:, None]
    places = sample.labels, np.arange(len(sample.labels))
    fitted = cross_fitted(sample) * chance
    plain = sample.shares[:, None] * chance
    gain = np.log(fitted[places] / fitted.sum(0)).sum() - np.log(plain[sample.labels, 0] / plain.sum()).sum()
    belief = expit(gain + _BENEFIT_OF_DOUBT)
    # A trusted label has no guess of its own, so it cannot test that term.
    weights = np.where(np.array(sample.names) == "guess", blend.weights, scale_evidence(blend.weights, belief))
    return blend._replace(weights=weights, biases=blend.biases * belief)
