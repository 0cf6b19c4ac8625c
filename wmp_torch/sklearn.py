"""`classify` as a scikit-learn estimator, where `LabelSpreading` would stand."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from wmp_torch.api import classify
from wmp_torch.fit.blend import Blend, Prior, fit_blend
from wmp_torch.fit.columns.fingerprints import fingerprints
from wmp_torch.fit.remote import LONE
from wmp_torch.inputs.aligned import align
from wmp_torch.inputs.names import named_classes
from wmp_torch.inputs.node_features import read_features
from wmp_torch.inputs.points.knn import NEIGHBOURS, Cloud
from wmp_torch.inputs.unknown import is_unknown, wrapped_minus_one
from wmp_torch.native.settings import plain_settings

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.metrics import accuracy_score
    from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
except ImportError as error:
    raise ImportError("wmp_torch.sklearn needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error

__all__ = ["WMPClassifier"]

_JUDGES = 2000
# A vote for no class is no proof against it.
_FLOOR = 0.02
# The weights of the vote and of the columns start from the vote alone.
_PRIOR = Prior(np.array([1.0, 0]), np.eye(2) / 0.5**2, bias_precision=10)


class WMPClassifier(ClassifierMixin, BaseEstimator):
    """Semi-supervised classification on the graph of nearest neighbours. In `y`, -1 or a gap is an unknown class.

    Args:
        kernel: "knn", or "precomputed" if `X` holds similarities: [n, n] in `fit`, and [new, n] afterwards.
        n_neighbors, metric: `k` and `metric` of `wmp.knn_graph`.
        device: where to fit; by default the CPU. The fitted estimator lies on the CPU.
        random_state: draws the held-out folds.
        unknown: the values of `y` that mean "no label", as for `wmp.classify`.

    Attributes:
        classes_: [k], sorted.
        transduction_, label_distributions_: [n] and [n, k], the classes and probabilities of the fitted points.
        heldout_: as `result.heldout`.
    """

    def __init__(
        self,
        kernel: str = "knn",
        *,
        n_neighbors: int = NEIGHBOURS,
        metric: str = "auto",
        device: Any = None,
        random_state: Any = 0,
        unknown: Any = None,
    ) -> None:
        self.kernel, self.n_neighbors, self.metric = kernel, n_neighbors, metric
        self.device = device
        self.random_state = random_state
        self.unknown = unknown

    @plain_settings
    def fit(self, X: Any, y: Any) -> Self:
        if self.kernel not in ("knn", "precomputed"):
            raise ValueError(f"kernel must be 'knn' or 'precomputed', got {self.kernel!r}")
        X, y = validate_data(self, X, _with_gaps_empty(_in_order_of(X, y)), **self._accepted)
        known = self._find_known(y)
        named = _in_own_type(y[known])
        check_classification_targets(named)
        self.classes_, codes = np.unique(named, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y needs labels of two classes or more, and has {len(self.classes_)} class")
        labels, state = np.full(len(y), -1), self.random_state
        labels[known] = codes
        seed = state if isinstance(state, int) else check_random_state(state).randint(2**31)
        if self.kernel == "precomputed":
            check_non_negative(X, "WMPClassifier with a precomputed kernel")
            _check_not_distances(X)
            result = classify(sp.csr_array(X), labels, device=self.device, seed=seed)
        else:
            cloud = Cloud.of(X, self.n_neighbors, self.metric, self.device)
            result = classify(cloud.graph(), labels, x=X, seed=seed)
            self._cloud = cloud.cpu()
        proba = result.proba.cpu().double().numpy()
        self.label_distributions_, self.heldout_ = proba / proba.sum(1, keepdims=True), result.heldout
        self.transduction_ = self.classes_[result.pred.cpu().numpy()]
        if self.kernel == "knn":
            self._fit = result.fit
            self._blend = self._weigh(X, known, np.random.default_rng(seed % 2**63))
        return self

    @plain_settings
    def predict_proba(self, X: Any) -> np.ndarray:
        """The vote of the fitted points that are similar to each new one, and with "knn" what its columns say."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **self._accepted)
        if self.kernel == "knn":
            terms = _as_terms(self._vote(*self._cloud.around(X)), self._by_columns(X))
            return self._blend.proba(terms).T.astype(np.float32)
        check_non_negative(X, "WMPClassifier with a precomputed kernel")
        sums = np.asarray(X @ self.label_distributions_)
        sums[~sums.any(1)] = self.label_distributions_.mean(0)
        return sums / sums.sum(1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the points that have a label."""
        y = column_or_1d(_with_gaps_empty(_in_order_of(X, y)))
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        classes = set(self.classes_.tolist())
        labels = [value for value in set(y.tolist()) if value in classes or not is_unknown(str(value), self.unknown)]
        known = pd.Series(y).isin(labels).to_numpy()
        if not known.any():
            raise ValueError("y holds no label to score against: every entry is unknown")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return accuracy_score(_in_own_type(y[known]), predicted[known], sample_weight=weights)

    def _find_known(self, y: np.ndarray) -> np.ndarray:
        unknown = self.unknown
        if unknown is None and y.dtype.kind == "u" and y.max() == np.iinfo(y.dtype).max:
            raise wrapped_minus_one("y", str(y.dtype), y.max())
        # scikit-learn requires every classifier to take these two as classes.
        if unknown is None and set(y.tolist()) == {-1, 1}:
            message = "y holds only -1 and 1, so -1 is read as a class; for positives alone see wmp.rank"
            warnings.warn(message, stacklevel=3)
            unknown = []
        values = pd.Series(y.tolist())
        return values.isin(named_classes(values, "y", unknown, [])).to_numpy()

    def _weigh(self, X: Any, known: np.ndarray, rng: np.random.Generator) -> Blend:
        """The vote against the columns, by points whose columns were not learned from.

        Those are the held-out labels, and unlabelled points with a class that is drawn from their probabilities.
        """
        judges = rng.permutation(np.flatnonzero(~known))[:_JUDGES]
        by_columns = self._by_columns(X[judges]) if len(judges) else np.zeros((0, len(self.classes_)))
        of_held = self._fit.learned["baseline"].fallback_proba.get(LONE)
        if self.heldout_ is not None and of_held is not None:
            judges = np.concatenate([judges, self.heldout_.nodes.numpy()])
            by_columns = np.concatenate([by_columns, of_held])
        if not len(judges):
            return Blend(_PRIOR.mean, np.zeros(len(self.classes_)))
        place, weight = self._cloud.around(X[judges])
        # A point would vote for itself, and a new one cannot.
        is_other = place != self._cloud.place[judges, None]
        vote = self._vote(place, torch.where(is_other, weight, 1e-30))
        labels = rng.multinomial(1, self.label_distributions_[judges]).argmax(1)
        return fit_blend(_PRIOR, _as_terms(vote, by_columns), labels, np.zeros(len(self.classes_)))

    def _vote(self, place: Tensor, weight: Tensor) -> np.ndarray:
        """The mean probabilities of some distinct points, by their `place` and `weight` [count, neighbours]."""
        distinct = np.zeros((len(self._cloud.rows), len(self.classes_)))
        np.add.at(distinct, self._cloud.place.numpy(), self.label_distributions_)
        table = torch.from_numpy(distinct / distinct.sum(1, keepdims=True))
        sums = torch.nn.functional.embedding_bag(place, table, per_sample_weights=weight, mode="sum").numpy()
        return sums / sums.sum(1, keepdims=True)

    def _by_columns(self, X: Any) -> np.ndarray:
        """What the fit says of points that have no edges. In an order of their own, they also round alike in any."""
        order = fingerprints(read_features(X, None, torch.device("cpu")).values).argsort().numpy()
        proba = self._fit.apply(torch.zeros(2, 0, dtype=torch.int64), x=X[order]).proba
        return proba.numpy()[order.argsort()]

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    @property
    def _accepted(self) -> dict[str, Any]:
        finite = "allow-nan" if self.kernel == "knn" else True
        return {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": finite}

    def __sklearn_tags__(self) -> Any:
        tags, precomputed = super().__sklearn_tags__(), self.kernel == "precomputed"
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, not precomputed
        tags.input_tags.pairwise = tags.input_tags.positive_only = precomputed
        return tags


def _as_terms(vote: np.ndarray, by_columns: np.ndarray) -> np.ndarray:
    """[2, k, points], from probabilities [points, k]."""
    return np.log(np.stack([vote.T + _FLOOR / vote.shape[1], by_columns.T + 1e-12]))


def _in_order_of(X: Any, y: Any) -> Any:
    return align({"X": X, "y": y}, has_graph=False).get("y", y)


def _with_gaps_empty(y: Any) -> Any:
    """scikit-learn refuses missing values in `y`, so they become empty names."""
    if y is None or sp.issparse(y) or not pd.isna(np.asarray(y)).any():
        return y
    values = np.asarray(y.astype(object) if hasattr(y, "astype") else y, object)
    return np.where(pd.isna(values), "", values)


def _in_own_type(labels: np.ndarray) -> np.ndarray:
    """Numbers that stood among gaps or names are objects."""
    are_numbers = labels.dtype == object and not any(isinstance(value, str) for value in labels)
    return np.array(labels.tolist()) if are_numbers else labels


def _check_not_distances(X: Any) -> None:
    """No point is unlike itself, unless self-loops were left out, as they are in the sparse matrix of a graph."""
    if not sp.issparse(X) and not X.diagonal().any() and 2 * np.count_nonzero(X) > X.size:
        raise ValueError(
            "X is full and has a zero diagonal, so it looks like distances, and similarities are needed: pass "
            "np.exp(-(X / scale) ** 2), or if it holds similarities, scipy.sparse.csr_array(X)"
        )
