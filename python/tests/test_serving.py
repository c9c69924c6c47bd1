"""A saved model gives our probabilities in plain XGBoost, in shap and through a converter."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import treelite
import xgboost
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit

import focalboost as fb

LOSSES = [
    {},
    {"imbalance_alpha": 30},
    {"focal_gamma": 0, "scale_pos_weight": 10},
    {"focal_gamma": 5, "base_score": 0.2},
]


def served(model, x):
    return model.get_booster().predict(xgboost.DMatrix(x, enable_categorical=True))


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_xgboost_shap_and_treelite_give_our_probability(classifier, loss, tmp_path):
    x, y = generate(3000, positive_rate=0.05)
    model = classifier(min_child_weight=1e-3, **loss).fit(x, y)
    probability = model.predict_proba(x)[:, 1]
    assert probability.std() > 0.01
    assert_allclose(served(model, x), probability, atol=1e-5)
    explainer = shap.TreeExplainer(model.get_booster())
    assert_allclose(expit(explainer.shap_values(x).sum(1) + explainer.expected_value), probability, atol=1e-5)
    model.save_model(tmp_path / "m.json")
    converted = treelite.frontend.load_xgboost_model(tmp_path / "m.json")
    assert_allclose(treelite.gtil.predict(converted, x).ravel(), probability, atol=1e-5)


@pytest.mark.parametrize("booster", [{"booster": "dart", "rate_drop": 0.3}, {"booster": "gblinear", "lambda": 0}])
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_other_boosters_are_calibrated_too(booster, data):
    x, y = data
    model = fb.FocalBoostClassifier(2, 9, n_estimators=15, engine="xgboost", xgboost_params=booster).fit(x, y)
    assert_allclose(served(model, x), model.predict_proba(x)[:, 1], atol=1e-5)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), 1e-3)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_probabilities_are_true_rates(classifier, loss):
    (x, y), (new_x, _) = (generate(8000, positive_rate=0.05, seed=seed) for seed in (0, 1))
    weight = np.random.default_rng(0).integers(1, 5, len(y))
    model = classifier(min_child_weight=1e-3, **loss).fit(x, y, weight)
    probability = model.predict_proba(x)[:, 1]
    assert np.average(probability, weights=weight) == pytest.approx(np.average(y, weights=weight), 1e-3)
    # The luck of the two samples moves the rate on new rows by a tenth, and it moves the logistic model's alike.
    logistic = classifier(min_child_weight=1e-3, focal_gamma=0).fit(x, y, weight)
    assert model.predict_proba(new_x)[:, 1].mean() == pytest.approx(logistic.predict_proba(new_x)[:, 1].mean(), 0.05)
    assert_allclose(expit(model.decision_function(x)), probability, atol=1e-6)


def test_calibration_is_a_line_near_the_exact_inverse_of_the_loss(classifier, data):
    x, y = data
    raw = classifier(calibration="none").fit(x, y).decision_function(x)
    calibrated = classifier().fit(x, y).decision_function(x)
    slope, intercept = np.polyfit(raw, calibrated, 1)
    assert_allclose(slope * raw + intercept, calibrated, atol=1e-4)
    assert slope == pytest.approx(np.polyfit(raw, logit(fb.Loss().probability(raw)), 1)[0], 0.03)


def test_the_logistic_loss_is_left_alone_and_a_loss_beside_it_nearly(classifier, data):
    x, y = data
    margins = [classifier(focal_gamma=0, calibration=how).fit(x, y).decision_function(x) for how in ("auto", "none")]
    assert_array_equal(*margins)
    assert_allclose(classifier(focal_gamma=1e-4).fit(x, y).decision_function(x), margins[0], atol=2e-3)


def test_a_class_weight_moves_the_default_threshold(classifier, data):
    x, y = data
    model = classifier(imbalance_alpha=3, scale_pos_weight=3).fit(x, y)
    assert (model.threshold, model.threshold_) == (None, 0.1)
    assert_array_equal(model.predict(x), served(model, x) >= 0.1)
    assert model.set_params(threshold=0.4).threshold_ == 0.4
    assert model.set_params(threshold=None).threshold_ == 0.1
    assert classifier(imbalance_alpha=9, calibration="none").fit(x, y).threshold_ == 0.5


def test_tune_returns_true_rates():
    x, y = generate(3000, positive_rate=0.05)
    model = fb.tune(x, y, n_trials=2, cv=2, imbalance_alpha=20, progress=False).best_estimator_
    assert model.oof_probability_.mean() == pytest.approx(0.05, 0.03)
    new_rows = generate(20_000, positive_rate=0.05, seed=1)[0]
    assert model.predict_proba(new_rows)[:, 1].mean() == pytest.approx(0.05, 0.1)


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"amount": rng.standard_normal(1500)})
    x["shop"] = pd.Categorical(rng.choice(["web", "app", "till", "Post"], 1500), ["web", "till", "app", "Post"])
    x["region"] = pd.Categorical(rng.choice([30, -10, 20], 1500), [30, -10, 20])
    score = x["amount"] + 2 * (x["shop"] == "app") + 2 * (x["region"] == 20) + rng.logistic(size=1500)
    return x, (score > 3).astype(int)


def test_categories_are_matched_by_name_in_any_order_or_subset(classifier, shops):
    x, y = shops
    model = classifier().fit(x, y)
    reordered = x.assign(
        **{name: x[name].cat.reorder_categories(sorted(x[name].cat.categories)) for name in x.columns[1:]}
    )
    some = x[x["shop"].isin(["app", "Post"]) & (x["region"] != 30)]
    some = some.assign(**{name: some[name].cat.remove_unused_categories() for name in x.columns[1:]})
    for rows in (x, reordered, some):
        assert_allclose(served(model, rows), model.predict_proba(rows)[:, 1], atol=1e-5)


def test_an_array_and_a_converter_take_the_codes_of_the_training_frame(shops):
    x, y = shops
    model = fb.FocalBoostClassifier(n_estimators=9).fit(x, y)
    codes = np.column_stack([x["amount"], x["shop"].cat.codes, x["region"].cat.codes]).astype(np.float32)
    assert_allclose(model.get_booster().inplace_predict(codes), model.predict_proba(x)[:, 1], atol=1e-5)
    document = json.loads(model.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    converted = treelite.frontend.from_xgboost_json(json.dumps(document))
    assert_allclose(treelite.gtil.predict(converted, codes).ravel(), model.predict_proba(x)[:, 1], atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
def test_integer_categories_keep_their_type(shops, dtype):
    x, y = shops
    x = x.assign(region=(x["region"].astype(int) + 10).astype(dtype).astype("category"))
    model, some = fb.FocalBoostClassifier(n_estimators=9).fit(x, y), x[x["region"] != 0]
    some = some.assign(region=some["region"].cat.remove_unused_categories())
    assert_allclose(served(model, some), model.predict_proba(some)[:, 1], atol=1e-5)


def test_ordered_categories_are_matched_by_name_too(classifier, shops):
    x, y = shops
    model = classifier().fit(x.assign(shop=x["shop"].cat.as_ordered()), y)
    x = x.assign(shop=x["shop"].cat.reorder_categories(["app", "Post", "web", "till"]))
    assert_allclose(served(model, x), model.predict_proba(x)[:, 1], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*old encoding")
def test_category_names_need_not_be_ascii(classifier, shops):
    x, y = shops
    x = x[["amount"]].assign(shop=x["shop"].cat.rename_categories(["größe", "gz", "日本", "a"]))
    model = classifier().fit(x, y)
    # Through pandas, XGBoost 3.2 itself cuts such names in the wrong places.
    rows = pl.from_pandas(x).with_columns(pl.col("shop").cast(pl.String).cast(pl.Enum(["日本", "a", "größe", "gz"])))
    assert_allclose(served(model, rows), model.predict_proba(x)[:, 1], atol=1e-5)


def test_categories_of_a_model_from_the_command_line_are_matched_by_name(engine, shops, tmp_path):
    x, y = shops
    x.assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--engine", engine, "--n-estimators", 9, "--categorical", "region"]
    command("train", tmp_path / "t.csv", "--model", tmp_path / "m.json", *flags)
    model = fb.FocalBoostClassifier.load_model(tmp_path / "m.json")
    assert_allclose(served(model, x), model.predict_proba(x)[:, 1], atol=1e-5)


def test_a_sparse_matrix_gives_the_same_in_plain_xgboost(classifier):
    x, y = generate(3000, 40)
    matrix = sparse.csr_matrix(np.where(np.abs(x) > 1.2, x, 0))
    for rows in (matrix, matrix.toarray()):
        model = classifier().fit(rows, y)
        assert_allclose(served(model, matrix), model.predict_proba(matrix)[:, 1], atol=1e-5)
    matrix.data[0] = np.nan
    with pytest.warns(UserWarning, match="dense rows"):
        classifier().fit(matrix, y)


def test_missing_goes_the_way_of_zero_only_where_training_saw_none(classifier, data):
    x, y = data
    x[::2, 1] = np.where(y[::2], np.nan, x[::2, 1])
    gaps = x.copy()
    gaps[::3, 0] = np.nan
    model = classifier(eval_metric="logloss").fit(x, y, eval_set=[(gaps, y)])
    assert_array_equal(model.predict_proba(gaps), model.predict_proba(np.c_[np.nan_to_num(gaps[:, 0]), x[:, 1:]]))
    assert (model.predict_proba(x) != model.predict_proba(np.nan_to_num(x))).any()
    afterwards = fb.score("logloss", y, model.predict_proba(gaps)[:, 1])
    assert model.evals_result_["validation_0"]["logloss"][-1] == pytest.approx(afterwards, 1e-5)
