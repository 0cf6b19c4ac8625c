"""The statistics of each term that the learned prior reads."""

from functools import partial

import numpy as np
from numpy import ndarray

from wmp_torch.fit.sample import Sample
from wmp_torch.native.jit import inline, kernel

STATISTICS_PER_TERM = 9
# Other terms are compared with the first of these that ran.
_REFERENCES = ("direction 5", "block")
_NO_CLASSES = np.zeros(0, np.int64)


def term_statistics(sample: Sample) -> ndarray:
    """[terms, 9], whatever the number of classes.

    They are 1; how well a term goes with the held-out labels, how surely, how often its first class is theirs, and its
    size there beside that elsewhere; how well it goes with the held-out guesses; and at unlabelled nodes its size, how
    clearly its first class leads, and its likeness to the leading flow.
    """
    reference = next(sample.names.index(name) for name in _REFERENCES if name in sample.names)
    size, covariance, lead, _, _ = _moments(sample.unlabelled, _NO_CLASSES, reference)
    statistics = np.zeros((len(sample.names), STATISTICS_PER_TERM), np.float32)
    statistics[:, 0] = 1
    if (count := len(sample.labels)) > 1:
        held_size, _, _, agreement, hits = _moments(sample.held, sample.labels, reference)
        correlation = agreement / held_size
        statistics[:, 1] = 2 * correlation
        statistics[:, 2] = np.arcsinh(correlation * (count**0.5 / 2)) / 1.5
        statistics[:, 3] = (2 * hits - 1) * (count / (count + 2))
        statistics[:, 4] = np.tanh(np.log(held_size / size))
    if len(sample.guesses):
        guessed_size, _, _, agreement, _ = _moments(sample.guessed, sample.guesses, reference)
        statistics[:, 5] = 2 * agreement / guessed_size
    statistics[:, 6] = np.log(size + 0.05)
    statistics[:, 7] = 3 * lead / (size + 0.05)
    statistics[:, 8] = covariance / (size * size[reference])
    return statistics


def _moments(scores: ndarray, classes: ndarray, reference: int) -> ndarray:
    """[5, terms], means over the nodes of `scores` [terms, k, nodes].

    They are a term's root mean square length about its mean; its covariance with the `reference`; its top score; and,
    if the nodes have `classes`, its centred score for their own, and how often that is the top one.
    """
    terms, k, count = scores.shape
    sums = np.zeros((5, terms))
    buffers = np.empty(count, np.float32), np.empty(k)
    _add_moments(np.ascontiguousarray(scores), np.ascontiguousarray(classes), reference, *buffers, sums)
    sums /= max(count, 1)
    sums[0] = np.sqrt(sums[0] + 1e-4)
    return sums


@partial(inline, reorder_sums=True)
def _row_moments(scores: ndarray, term: int, reference: int, label: int) -> tuple[float, float, float]:
    """One class's mean score, and about it the sums of squares and of products with the `reference`."""
    count = scores.shape[2]
    total = squares = products = np.float32(0)
    for node in range(count):
        total += scores[term, label, node]
    mean = total / np.float32(count)
    for node in range(count):
        centred = scores[term, label, node] - mean
        squares += centred * centred
        products += centred * scores[reference, label, node]
    return float(mean), float(squares), float(products)


@kernel()
def _add_moments(
    scores: ndarray, classes: ndarray, reference: int, top: ndarray, means: ndarray, sums: ndarray
) -> None:  # fmt: skip
    terms, k, count = scores.shape
    for term in range(terms):
        for node in range(count):
            top[node] = scores[term, 0, node]
        for label in range(k):
            means[label], squares, products = _row_moments(scores, term, reference, label)
            sums[0, term] += squares
            sums[1, term] += products
            for node in range(count):
                top[node] = max(top[node], scores[term, label, node])
        leads = agreement = hits = 0.0
        for node in range(count):
            leads += top[node]
        for node in range(len(classes)):
            own = scores[term, classes[node], node]
            agreement += own - means[classes[node]]
            # A lead that is lost in rounding counts in part, so that ranks and devices agree.
            hits += max(1 - 20 * (top[node] - own), 0) * min(20 * top[node], 1)
        sums[2, term] = leads
        sums[3, term] = agreement
        sums[4, term] = hits
