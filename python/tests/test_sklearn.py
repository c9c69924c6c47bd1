import json

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import focalboost as fb
from focalboost import _core


@pytest.mark.filterwarnings("ignore")
def test_check_estimator(engine):
    results = check_estimator(fb.FocalBoostClassifier(engine=engine, n_jobs=1), on_fail=None)
    assert len(results) > 50
    assert {one["check_name"]: one["exception"] for one in results if one["status"] not in ("passed", "skipped")} == {}


def test_a_grid_search_over_a_pipeline_in_other_processes(data):
    pipeline = make_pipeline(StandardScaler(), fb.FocalBoostClassifier(n_estimators=10))
    grid = {"focalboostclassifier__learning_rate": [0.0, 0.3], "focalboostclassifier__max_depth": np.arange(2, 4)}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, n_jobs=2, error_score="raise").fit(*data)
    assert search.best_params_["focalboostclassifier__learning_rate"] == 0.3
    assert search.best_score_ > 0.9


def test_calibration(classifier, data):
    x, y = data
    probability = CalibratedClassifierCV(classifier(imbalance_alpha=20), cv=3).fit(x, y).predict_proba(x)[:, 1]
    assert probability.mean() == pytest.approx(y.mean(), abs=0.03)
    assert roc_auc_score(y, probability) > 0.95


def test_a_tuned_threshold(classifier, data):
    x, y = data
    timid = classifier(n_estimators=3, learning_rate=0.05)
    tuned = TunedThresholdClassifierCV(timid, scoring="f1", cv=3, thresholds=10).fit(x, y)
    assert f1_score(y, tuned.predict(x)) > 0.6 > f1_score(y, timid.fit(x, y).predict(x))


def test_the_parameters_and_their_defaults_are_those_of_the_core():
    ours, declared = fb.FocalBoostClassifier().get_params(), json.loads(_core.default_params())
    of_tables = {"categorical_features", "numeric_features", "decimal"}
    assert ours.keys() - declared.keys() == {
        "threshold",
        "importance_type",
        "progress",
        "pos_label",
        "callbacks",
        *of_tables,
    }
    empty_as_none = {name: None if default in ([], {}) else default for name, default in declared.items()}
    assert {name: ours[name] for name in declared} == empty_as_none
