"""`classify` as a scikit-learn estimator, where `LabelSpreading` would stand."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch

from wmp_torch.api import classify
from wmp_torch.inputs.points.knn import NEIGHBOURS, Cloud
from wmp_torch.native.settings import plain_settings

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
except ImportError as error:
    raise ImportError("wmp_torch.sklearn needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error

__all__ = ["WMPClassifier"]


class WMPClassifier(ClassifierMixin, BaseEstimator):
    """Semi-supervised classification on the graph of nearest neighbours. In `y`, -1 marks an unknown class.

    Args:
        kernel: "knn", or "precomputed" if `X` holds similarities: [n, n] in `fit`, and [new, n] afterwards.
        n_neighbors, metric: `k` and `metric` of `wmp.knn_graph`.
        device: where to fit; by default the CPU. The fitted estimator lies on the CPU.
        random_state: draws the held-out folds.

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
    ) -> None:
        self.kernel, self.n_neighbors, self.metric = kernel, n_neighbors, metric
        self.device, self.random_state = device, random_state

    @plain_settings
    def fit(self, X: Any, y: Any) -> Self:
        if self.kernel not in ("knn", "precomputed"):
            raise ValueError(f"kernel must be 'knn' or 'precomputed', got {self.kernel!r}")
        X, y = validate_data(self, X, _with_none_unknown(y), **self._accepted)
        known = np.array([value not in (-1, "-1") for value in y.tolist()])
        if set(y.tolist()) == {-1, 1}:
            warnings.warn(
                "y holds only -1 and 1, so -1 is read as a class; for positives alone see wmp.rank", stacklevel=2
            )
            known[:] = True
        named = (
            np.array(y[known].tolist()) if y.dtype == object and not isinstance(y[known.argmax()], str) else y[known]
        )
        check_classification_targets(named)
        self.classes_, codes = np.unique(named, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y needs labels of two classes or more, and has {len(self.classes_)} class")
        labels, state = np.full(len(y), -1), self.random_state
        labels[known] = codes
        seed = state if isinstance(state, int) else check_random_state(state).randint(2**31)
        if self.kernel == "precomputed":
            check_non_negative(X, "WMPClassifier with a precomputed kernel")
            result = classify(sp.csr_array(X), labels, device=self.device, seed=seed)
        else:
            cloud = Cloud.of(X, self.n_neighbors, self.metric, self.device)
            result = classify(cloud.graph(), labels, x=X, seed=seed)
            self._cloud = cloud.cpu()
        proba = result.proba.cpu().double().numpy()
        self.label_distributions_, self.heldout_ = proba / proba.sum(1, keepdims=True), result.heldout
        self.transduction_ = self.classes_[result.pred.cpu().numpy()]
        return self

    @plain_settings
    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean of the fitted points' probabilities, weighted by their similarity to each new point."""
        check_is_fitted(self)
        X, fitted = validate_data(self, X, reset=False, **self._accepted), self.label_distributions_
        if self.kernel == "precomputed":
            check_non_negative(X, "WMPClassifier with a precomputed kernel")
            sums = np.asarray(X @ fitted)
            sums[~sums.any(1)] = fitted.mean(0)
        else:
            place, weight = self._cloud.around(X)
            distinct = np.zeros((len(self._cloud.rows), len(self.classes_)))
            np.add.at(distinct, self._cloud.place.numpy(), fitted)
            table = torch.from_numpy(distinct / distinct.sum(1, keepdims=True))
            sums = torch.nn.functional.embedding_bag(place, table, per_sample_weights=weight, mode="sum").numpy()
        return sums / sums.sum(1, keepdims=True)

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


def _with_none_unknown(y: Any) -> Any:
    """Among classes that are objects, as pandas' names are, a missing value is unknown too."""
    if y is None or sp.issparse(y) or (values := np.asarray(y)).dtype != object:
        return y
    import pandas as pd

    return np.where(pd.isna(values), -1, values)
