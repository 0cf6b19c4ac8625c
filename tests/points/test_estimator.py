import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.utils.estimator_checks import parametrize_with_checks

from wmp_torch.sklearn import WMPClassifier

X, Y = load_iris(return_X_y=True)
SHOWN = np.arange(150) % 10 == 0


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([WMPClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("unknown", [-1, None])
@pytest.mark.parametrize("names", [["a", "b", "c"], [10, 20, 30]])
def test_classes_of_any_type(names, unknown):
    truth = np.array(names, object)[Y]
    model = WMPClassifier().fit(X, pd.Series(np.where(SHOWN, truth, unknown)))
    assert model.classes_.tolist() == names
    assert (model.transduction_ == truth).mean() > 0.85
    assert (model.classes_[model.label_distributions_.argmax(1)] == model.transduction_).all()


def test_new_points_are_answered_one_by_one_and_after_pickling():
    x, y = load_digits(return_X_y=True)
    labels = np.where(np.arange(1200) < 30, y[:1200], -1)
    model = pickle.loads(pickle.dumps(WMPClassifier().fit(x[:1200], labels)))
    together = model.predict_proba(x[1200:])
    alone = np.vstack([model.predict_proba(row[None]) for row in x[1200:1260]])
    # Products in float32 round by the size of the batch.
    np.testing.assert_allclose(alone, together[:60], rtol=2e-5)
    assert np.array_equal(model.predict_proba(x[:1199:-1]), together[::-1])
    assert model.score(x[1200:], y[1200:]) > LabelSpreading("knn").fit(x[:1200], labels).score(x[1200:], y[1200:])


def test_in_a_pipeline_and_with_a_precomputed_kernel():
    assert cross_val_score(make_pipeline(StandardScaler(), WMPClassifier()), X, Y).mean() > 0.9
    assert cross_val_score(WMPClassifier("precomputed"), rbf_kernel(X, gamma=3), Y).mean() > 0.9


def test_minus_one_beside_one_alone_is_a_class():
    with pytest.warns(UserWarning, match="wmp.rank"):
        assert WMPClassifier().fit(X, np.where(Y, 1, -1)).classes_.tolist() == [-1, 1]


@pytest.mark.parametrize("rule", ["sum", "product"])
def test_new_points_get_the_model_of_their_features(rule):
    """Among thirty columns, neighbours say little of a rule on a few."""
    x = np.random.default_rng(0).normal(size=(2500, 30))
    y = ((x[:, :5].sum(1) if rule == "sum" else x[:, 0] * x[:, 1]) > 0) * 1
    model = WMPClassifier().fit(x[:1500], np.where(np.arange(1500) < 700, y[:1500], -1))
    right = model.score(x[1500:], y[1500:])
    assert right > max(0.9, np.mean(model.transduction_[700:] == y[700:1500]) - 0.04)
    assert model.predict_proba(x[1500:]).max(1).mean() == pytest.approx(right, abs=0.06)
