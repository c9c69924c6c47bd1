"""The automatic fit, its held-out probabilities, and thresholds from those."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, roc_auc_score

import focalboost as fb


def coded(rows, seed):
    """A frame in which a fifth of 300 shops have most of the positives."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(300, size=rows)
    frame = pd.DataFrame({"shop": pd.Categorical([f"shop {one}" for one in shop]), "noise": rng.random(rows)})
    return frame, (rng.random(rows) < np.where(shop % 5 == 0, 0.5, 0.02)).astype(int)


def test_the_default_is_one_xgboost_model_with_sets_of_categories(tmp_path):
    (x, y), (new_x, new_y) = coded(6000, 0), coded(3000, 1)
    model = fb.FocalBoostClassifier().fit(x, y)
    new_x.loc[::40, "shop"] = None
    probability = model.predict_proba(new_x)[:, 1]
    assert roc_auc_score(new_y, probability) > 0.83
    model.save_model(tmp_path / "m.json")
    booster = xgboost.Booster(model_file=tmp_path / "m.json")
    assert booster.num_boosted_rounds() == model.n_trees_
    assert_allclose(booster.predict(xgboost.DMatrix(new_x, enable_categorical=True)), probability, atol=1e-5)
    assert fb.FocalBoostClassifier.load_model(tmp_path / "m.json").get_params() == model.get_params()


def test_held_out_probabilities_are_honest_and_calibrated():
    (x, y), (new_x, new_y) = generate(3000, positive_rate=0.1), generate(10_000, positive_rate=0.1, seed=1)
    model = fb.FocalBoostClassifier().fit(x, y)
    held_out = model.oof_probability_
    assert roc_auc_score(y, held_out) == pytest.approx(roc_auc_score(new_y, model.decision_function(new_x)), abs=0.01)
    again = LogisticRegression().fit(np.log(held_out / (1 - held_out.astype(float)))[:, None], y)
    assert_allclose([again.coef_[0, 0], again.intercept_[0]], [1, 0], atol=0.08)


@pytest.mark.parametrize("n_estimators", ["auto", 30])
def test_a_goal_chooses_the_threshold_on_held_out_rows(n_estimators, tmp_path):
    x, y = generate(2000, positive_rate=0.03)
    labels = np.where(y, "fraud", "legit")
    model = fb.FocalBoostClassifier(n_estimators=n_estimators, threshold="f1").fit(x, labels)
    held_out = model.oof_probability_
    best = max(f1_score(y, held_out >= at) for at in held_out[y == 1])
    assert f1_score(y, held_out >= model.threshold_) == best
    assert_array_equal(model.predict(x) == "fraud", model.predict_proba(x)[:, 0] >= model.threshold_)
    model.threshold = "precision:0.75"
    assert precision_score(y, held_out >= model.threshold_) >= 0.75
    model.save_model(tmp_path / "m.ubj")
    for copy in (pickle.loads(pickle.dumps(model)), fb.FocalBoostClassifier.load_model(tmp_path / "m.ubj")):
        assert copy.threshold_ == model.threshold_
        assert not hasattr(copy, "oof_probability_")


def test_a_goal_with_no_held_out_row_is_an_error(data):
    model = fb.FocalBoostClassifier(n_estimators=3).fit(*data).set_params(threshold="f1")
    with pytest.raises(ValueError, match="no row was held out"):
        model.predict(data[0])
    with pytest.raises(ValueError, match="f2"):
        fb.FocalBoostClassifier(threshold="f2").fit(*data)


def test_times_of_every_kind_hold_out_the_latest_rows(data):
    days = pd.date_range("2025-01-01", periods=600)[::-1]
    for time in (-np.arange(600), days, pd.Series(days.tz_localize("UTC")), list(days.strftime("%Y-%m-%d"))):
        held_out = fb.FocalBoostClassifier().fit(*data, time=time).oof_probability_
        assert_array_equal(np.isfinite(held_out), np.arange(600) < 120)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("time", ["01/02/2025"] * 600, "2026-01-31"),
        ("time", [1.0, np.nan] * 300, "none missing"),
        ("groups", ["a", None] * 300, "none missing"),
        ("groups", [1, 2], "600 rows but 2 groups"),
    ],
)
def test_bad_groups_and_times_are_named(data, name, values, message):
    with pytest.raises(ValueError, match=message):
        fb.FocalBoostClassifier().fit(*data, **{name: values})


def test_the_command_trains_pythons_model_and_stores_the_f1_threshold(tmp_path):
    x, y = generate(1500, positive_rate=0.03)
    groups = np.arange(1500) // 3
    pd.DataFrame(x).add_prefix("x").assign(customer=groups, label=y).to_parquet(tmp_path / "rows.parquet")
    command("train", tmp_path / "rows.parquet", "--model", tmp_path / "m.json", "--group", "customer")
    theirs = fb.FocalBoostClassifier.load_model(tmp_path / "m.json")
    ours = fb.FocalBoostClassifier(threshold="f1").fit(x, y, groups=groups)
    assert_array_equal(theirs.predict_proba(pd.DataFrame(x).add_prefix("x")), ours.predict_proba(x))
    assert theirs.threshold_ == ours.threshold_ != 0.5


def test_with_a_number_of_rounds_train_stores_the_threshold_that_cv_reports(tmp_path):
    x, y = generate(1500, positive_rate=0.03)
    np.savez(tmp_path / "rows.npz", X=x, y=y)
    reported = json.loads(command("cv", tmp_path / "rows.npz", "--n-estimators", 20, "--json"))["threshold"]
    command("train", tmp_path / "rows.npz", "--n-estimators", 20, "--model", tmp_path / "m.json")
    assert fb.FocalBoostClassifier.load_model(tmp_path / "m.json").threshold_ == pytest.approx(reported, rel=1e-4)


@pytest.mark.gpu
def test_it_runs_on_features_in_cuda_memory():
    x, y = generate(300, positive_rate=0.3)
    there = __import__("cupy").asarray(x)
    model = fb.FocalBoostClassifier(learning_rate=2, max_depth=2).fit(there, y)
    assert model.device_.startswith("cuda")
    assert roc_auc_score(y, model.oof_probability_) > 0.85
