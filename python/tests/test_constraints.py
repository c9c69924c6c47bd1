import numpy as np
import pandas as pd
import pytest
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal

import focalboost as fb


@pytest.fixture
def loans():
    """A frame whose first column is left out, and whose last has ordered categories."""
    x, y = generate(1500)
    frame = pd.DataFrame(x[:, :3], columns=["debt", "age", "income"])
    frame.insert(0, "day", pd.date_range("2020-01-01", periods=len(y)))
    frame["grade"] = pd.qcut(x[:, 0] + x[:, 3], 4, ["low", "fair", "good", "best"])
    return frame, y


@pytest.mark.filterwarnings("ignore:these columns are not features")
def test_names_and_positions_count_the_columns_as_given(classifier, loans, tmp_path):
    x, y = loans
    model = classifier(monotone_constraints={"age": -1, "grade": 1}).fit(x, y)
    for same in ({2: -1, np.int64(4): 1}, np.array([0, 0, -1, 0, 1]), (1, 0, -1, 0, 1)):
        assert_array_equal(classifier(monotone_constraints=same).fit(x, y).predict_proba(x), model.predict_proba(x))
    assert (model.decision_function(x.assign(age=x["age"] + 0.3)) <= model.decision_function(x)).all()
    by_grade = [model.decision_function(x.assign(grade=grade)) for grade in x["grade"].cat.categories]
    assert np.diff(by_grade, axis=0).min() >= 0
    model.save_model(tmp_path / "m.json")
    assert fb.FocalBoostClassifier.load_model(tmp_path / "m.json").get_params()["monotone_constraints"] == {
        "age": -1,
        "grade": 1,
    }


def test_features_of_different_groups_add_up(classifier, data):
    x, y = data
    model = classifier(interaction_constraints=[{0, 3}, np.array([1, 2])]).fit(x, y)
    other = x.copy()
    other[:, 1:3] = x[::-1, 1:3]
    assert_allclose(model.predict_contributions(other)[:, 0], model.predict_contributions(x)[:, 0], atol=1e-6)


def test_the_command_takes_both(data, tmp_path):
    x, y = pd.DataFrame(data[0]).add_prefix("x"), data[1]
    x.assign(label=y).to_parquet(tmp_path / "t.parquet")
    flags = ["--monotone-constraints", "-1,1,0,0,0,0", "--interaction-constraints", "x0,x1;x2,3"]
    command("train", tmp_path / "t.parquet", "--model", tmp_path / "m.json", "--n-estimators", 9, *flags)
    params = {"monotone_constraints": {"x0": -1, "x1": 1}, "interaction_constraints": [[0, 1], [2, 3]]}
    model = fb.FocalBoostClassifier(n_estimators=9, **params).fit(x, y)
    assert_array_equal(fb.FocalBoostClassifier.load_model(tmp_path / "m.json").predict_proba(x), model.predict_proba(x))


def test_tune_keeps_them(data):
    x, y = data
    model = fb.tune(x, y, n_trials=3, progress=False, monotone_constraints={1: 1}).best_estimator_
    assert (model.decision_function(x + np.eye(6, dtype=np.float32)[1]) >= model.decision_function(x)).all()
