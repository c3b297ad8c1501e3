"""`make check-tables` runs all of scikit-learn's checks. These are the uses that they leave out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from cstar_experiments.estimators import SubmodelClassifier, SubmodelRegressor

pytestmark = pytest.mark.slow
SMALL = {"width": 8, "depth": 2, "overrides": ("steps=100", "curve_points=4")}


def test_small_groups_lean_on_the_others_and_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(40), 10)
    frame = pd.DataFrame({"site": site, "dose": rng.normal(size=400), "drug": ["a", "b"] * 200})
    truth = 3 * frame.dose + (frame.drug == "b") + rng.normal(size=40)[site]
    frame.loc[0, "dose"] = np.nan
    net = SubmodelRegressor("site", **SMALL).fit(frame, truth + rng.normal(size=400))
    assert net.score(frame, truth) > 0.96 and not list(tmp_path.iterdir())
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(net)).predict(frame), net.predict(frame)
    )


def test_a_search_over_a_pipeline_scores_coin_flips_at_chance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1200, 5)), rng.choice(["heads", "tails"], 1200)
    steps = make_pipeline(StandardScaler(), SubmodelClassifier(algebra="diagonal", **SMALL))
    search = GridSearchCV(steps, {"submodelclassifier__lr": [0.03]}, cv=2).fit(x[:200], y[:200])
    assert abs(search.score(x[200:], y[200:]) - 0.5) < 0.05
    assert abs(search.predict_proba(x[200:]) - 0.5).mean() < 0.05


@pytest.mark.parametrize("kind", [SubmodelClassifier, SubmodelRegressor])
def test_bad_input_is_a_value_error(kind):
    estimator_checks.check_estimators_empty_data_messages(kind.__name__, kind())
    estimator_checks.check_no_attributes_set_in_init(kind.__name__, kind())
    x, y = np.arange(60.0).reshape(30, 2), np.arange(30) % 2
    with pytest.raises(ValueError, match="no column 'site'"):
        kind("site").fit(x, y)
    with pytest.raises(ValueError, match="Unknown coupling 'hubs'"):
        kind(coupling="hubs").fit(x, y)
