import io
import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import focalboost as fb


def mixed(rows, seed):
    """A frame with missing values and categories."""
    rng, (x, y) = np.random.default_rng(seed), generate(rows, seed=seed)
    frame = pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < 0.1)
    frame["shop"] = pd.Categorical.from_codes((rng.integers(12, size=rows) * (1 + y)) % 12, list("abcdefghijkl"))
    return frame, y


def assert_like_xgboost(model, x):
    booster, rows = model.get_booster(), xgboost.DMatrix(x, enable_categorical=True)
    found = model.predict_contributions(x)
    assert_allclose(found, booster.predict(rows, pred_contribs=True), atol=3e-5)
    assert_allclose(found.sum(1), booster.predict(rows, output_margin=True), atol=5e-5)
    assert_array_equal(model.apply(x), booster.predict(rows, pred_leaf=True).reshape(len(found), -1))


@pytest.mark.parametrize("seed", range(6))
def test_contributions_and_leaves_are_xgboosts(classifier, seed):
    rng = np.random.default_rng(seed)
    params = {"max_depth": [1, 2, 3, 6, 9, 14][seed], "min_child_weight": 0.01, "gamma": 0.02 * (seed % 2)}
    model = classifier(**params, max_cat_to_onehot=int(rng.choice([4, 64]))).fit(*mixed(1500, seed))
    assert_like_xgboost(model, mixed(int(rng.integers(1, 1200)), seed + 10)[0])


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_estimators": 3, "gamma": 1e9},
        {"n_estimators": 8, "engine": "xgboost", "xgboost_params": {"booster": "dart", "rate_drop": 0.5}},
    ],
    ids=["automatic", "no split", "dart"],
)
@pytest.mark.filterwarnings("ignore:no tree")
def test_other_kinds_of_forest(params):
    assert_like_xgboost(fb.FocalBoostClassifier(**params).fit(*mixed(600, 0)), mixed(70, 1)[0])


def test_they_are_the_shapley_values_of_the_definition(tmp_path):
    x, y = generate(features=4)
    model = fb.FocalBoostClassifier(n_estimators=1, max_depth=8, min_child_weight=0.01, learning_rate=1).fit(x, y)
    model.save_model(tmp_path / "m.json")
    (tree,) = json.loads((tmp_path / "m.json").read_text())["learner"]["gradient_booster"]["model"]["trees"]

    def expected(row, known, node=0):
        children, feature = (tree["left_children"][node], tree["right_children"][node]), tree["split_indices"][node]
        if children[0] < 0:
            return tree["split_conditions"][node]
        if feature in known:
            return expected(row, known, children[int(row[feature] >= tree["split_conditions"][node])])
        covers = [tree["sum_hessian"][child] for child in children]
        return np.average([expected(row, known, child) for child in children], weights=covers)

    for row, found in zip(x[:8], model.predict_contributions(x[:8]), strict=True):
        values = np.zeros(4)
        for order in itertools.permutations(range(4)):
            values[list(order)] += np.diff([expected(row, order[:count]) for count in range(5)]) / math.factorial(4)
        assert_allclose(found[:4], values, atol=2e-6)


def test_neither_threads_nor_the_form_of_the_rows_change_them(classifier):
    x, y = generate(3000)
    x[abs(x) < 0.8] = 0
    model = classifier().fit(x, y)
    for call in (model.predict_contributions, model.apply):
        model.n_jobs = 1
        found = call(x)
        model.n_jobs = 2
        for form in (np.asfortranarray(x, float), sparse.csr_array(x)):
            assert_array_equal(call(form), found)
        assert_array_equal(call(x[-1:]), found[-1:])
        with pytest.raises(ValueError, match="features"):
            call(x[:, 1:])


def test_an_ignored_column_contributes_nothing_and_the_sign_is_the_positive_classes():
    x, y = mixed(600, 0)
    x.insert(2, "day", pd.date_range("2024-01-01", periods=600))
    x["order_id"] = np.arange(600)
    with pytest.warns(UserWarning, match="not features"):
        model = fb.FocalBoostClassifier(n_estimators=5).fit(x, np.where(y, "fraud", "legit"))
    found = model.predict_contributions(x)
    assert not found[:, [2, 8]].any()
    theirs = xgboost.DMatrix(x.drop(columns=model.ignored_features_), enable_categorical=True)
    assert_allclose(np.delete(found, [2, 8], 1), model.get_booster().predict(theirs, pred_contribs=True), atol=1e-5)
    assert_allclose(found.sum(1), -model.decision_function(x), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_a_linear_model_has_terms_and_no_leaves(data):
    options = {"engine": "xgboost", "reg_lambda": 0, "xgboost_params": {"booster": "gblinear"}}
    model, x = fb.FocalBoostClassifier(n_estimators=5, **options).fit(*data), data[0].copy()
    x[::3, 0] = np.nan
    theirs = model.get_booster().predict(xgboost.DMatrix(x), pred_contribs=True)
    assert_allclose(model.predict_contributions(x), theirs, atol=1e-5)
    with pytest.raises(ValueError, match="no leaves"):
        model.apply(x)


def test_the_command_writes_the_same(tmp_path):
    x, y = mixed(5000, 0)
    x = x.rename(columns={"x1": "a,b"})
    model = fb.FocalBoostClassifier(n_estimators=4).fit(x, y)
    model.save_model(tmp_path / "m.json")
    x.to_parquet(tmp_path / "x.parquet")
    text = command("predict", tmp_path / "m.json", tmp_path / "x.parquet", "--contributions", "--leaves")
    found = pd.read_csv(io.StringIO(text))
    assert list(found)[2:10] == [*x.add_prefix("contribution_"), "bias"]
    assert_allclose(found.iloc[:, 2:10], model.predict_contributions(x), atol=1e-6)
    assert_array_equal(found[[f"leaf_{tree}" for tree in range(4)]], model.apply(x))


@pytest.mark.gpu
def test_rows_on_a_gpu_are_explained_on_the_host(data):
    import cupy

    model = fb.FocalBoostClassifier(n_estimators=4).fit(*data)
    for call in (model.predict_contributions, model.apply):
        assert_array_equal(call(cupy.asarray(data[0])), call(data[0]))
