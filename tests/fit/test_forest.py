import lightgbm
import numpy as np
import pytest

from wmp_torch.fit.learners.forest import LEAVES, read_forest


@pytest.mark.parametrize(("k", "least_gain"), [(2, 0), (4, 0), (4, 25), (2, 1e9)])
def test_the_scores_are_lightgbm_s(k, least_gain):
    """With gaps that it has seen and has not, new categories, values at the thresholds, and trees of one leaf."""
    rng = np.random.default_rng(k)
    rows = rng.normal(size=(3000, 5)).astype(np.float32)
    rows[:, 1] = rng.integers(90, size=3000)
    rows[:, 2] = rng.integers(4, size=3000)
    y = (rows[:, 0] * rows[:, 3] + rows[:, 1] % 3 + (rows[:, 2] == 1) + rows[:, 4].round()).astype(int) % k
    rows[rng.random(rows.shape) < [0.1, 0.1, 0, 0, 0]] = np.nan
    settings = {"objective": "binary"} if k == 2 else {"objective": "multiclass", "num_class": k}
    settings |= {"num_leaves": LEAVES, "min_gain_to_split": least_gain, "min_data_per_group": 5, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, y, categorical_feature=[1, 2]), 12)
    forest = read_forest(booster.model_to_string())

    rows[rng.random(rows.shape) < 0.05] = np.nan
    rows[:50, 1:3] = rng.choice([-1, 95, 1e9], (50, 2))
    for split in np.flatnonzero(forest.words[:, 1] == 0):
        limit = forest.threshold[split]
        rows[[100 + 2 * split, 101 + 2 * split], forest.column[split]] = limit, np.nextafter(limit, np.float32(0))
    expected = booster.predict(rows, raw_score=True).reshape(3000, -1)
    np.testing.assert_allclose(forest(rows.T.copy()).T, expected, atol=1e-5)
