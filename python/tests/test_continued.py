import io

import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import command, generate, softmax_objective
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import focalboost as fb


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("params", [{}, {"focal_gamma": 0}, {"class_weight": "balanced", "subsample": 0.7}], ids=str)
def test_ten_rounds_and_ten_more_are_twenty(classifier, engine, classes, params, tmp_path):
    x, y = generate(1000)
    y, params = y + (classes - 2) * (x[:, 3] > 1), params | ({"subsample": 1} if engine == "xgboost" else {})
    watched = {"eval_set": [generate(300, seed=1)]}
    whole = classifier(n_estimators=20, **params).fit(x, y, **watched)
    first = classifier(n_estimators=10, **params).fit(x, y)
    first.save_model(tmp_path / "m.json")
    for earlier in (first, tmp_path / "m.json"):
        model = classifier(n_estimators=10, **params).fit(x, y, init_model=earlier, **watched)
        assert model.n_trees_ == whole.n_trees_
        assert_allclose(model.predict_proba(x), whole.predict_proba(x), atol=1e-4)
        losses = [one.evals_result_["validation_0"]["loss"][-10:] for one in (model, whole)]
        assert_allclose(*losses, 1e-4)
    assert_allclose(
        model.get_booster().inplace_predict(x), model.predict_proba(x)[:, 1 if classes == 2 else slice(3)], atol=1e-5
    )


def shops(names, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"shop": rng.choice(list(names), 2000), "amount": rng.random(2000)})
    return x, (rng.random(2000) < np.where(x["shop"].isin(list("acegxz")), 0.6, 0.05)).astype(int)


@pytest.mark.parametrize("n_estimators", ["auto", 20])
def test_later_data_may_have_other_categories(n_estimators):
    old, (x, y) = shops("abcdefghij", 0), shops("zyxgfedc", 1)
    first = fb.FocalBoostClassifier(n_estimators=n_estimators, calibration="none").fit(*old)
    unchanged = fb.FocalBoostClassifier(n_estimators=1, learning_rate=0, calibration="none").fit(x, y, init_model=first)
    every = shops("abcdefghijxyz", 2)
    assert_allclose(unchanged.decision_function(every[0]), first.decision_function(every[0]), atol=1e-5)
    model = fb.FocalBoostClassifier(n_estimators=n_estimators).fit(x, y, init_model=first)
    by_shop = pd.Series(model.predict_proba(every[0])[:, 1]).groupby(every[0]["shop"]).mean()
    assert by_shop[["a", "x", "z"]].min() > 2 * by_shop[["b", "y"]].max()


def test_an_earlier_model_must_fit_the_data(data):
    x, y = data
    first, later = fb.FocalBoostClassifier(n_estimators=2).fit(x, y), fb.FocalBoostClassifier(n_estimators=2)
    with pytest.raises(ValueError, match="5 features, but init_model has 6"):
        later.fit(x[:, 1:], y, init_model=first)
    with pytest.raises(ValueError, match="not one of the training classes"):
        later.fit(x, 2 * y, init_model=first)
    with pytest.raises(ValueError, match="init_model cannot be used with base_score"):
        later.set_params(base_score=0.2).fit(x, y, init_model=first)


def exposures(rows, seed):
    """Rows whose log-odds are a known offset, which no feature tells, plus the effect of a feature."""
    rng = np.random.default_rng(seed)
    x, offset = rng.standard_normal((rows, 3), dtype=np.float32), rng.normal(-3, 1.2, rows).astype(np.float32)
    rate = expit(offset + x[:, 0])
    return x, (rng.random(rows) < rate).astype(int), offset, rate


def test_under_the_logistic_loss_base_margins_are_xgboosts(classifier):
    x, y, offset, _ = exposures(2000, 0)
    x, weights = x.round(1), np.arange(2000) % 3
    rows, log = xgboost.DMatrix(x, y, weight=weights, base_margin=offset), {}
    params = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.3}
    booster = xgboost.train(params, rows, 12, evals=[(rows, "all")], evals_result=log, verbose_eval=False)
    watched = {"eval_set": [(x, y, weights)], "base_margin_eval_set": [offset]}
    model = classifier(focal_gamma=0).fit(x, y, weights, base_margin=offset, **watched)
    assert_allclose(
        model.predict_proba(x, base_margin=offset)[weights > 0, 1], booster.predict(rows)[weights > 0], atol=1e-5
    )
    assert_allclose(model.evals_result_["validation_0"]["loss"], log["all"]["logloss"], 1e-4)
    with pytest.raises(ValueError, match="must both have a base_margin"):
        classifier().fit(x, y, base_margin=offset, eval_set=[(x, y)])
    with pytest.raises(ValueError, match="base_margin must hold 2000"):
        model.predict(x, base_margin=offset[1:])


@pytest.mark.parametrize("params", [{}, {"imbalance_alpha": 4}, {"n_estimators": "auto"}], ids=str)
def test_base_margins_are_log_odds_under_any_loss(classifier, params):
    (x, y, offset, _), (new_x, new_y, new_offset, rate) = exposures(10_000, 0), exposures(10_000, 1)
    model = classifier(**params).fit(x, y, base_margin=offset)
    found = model.predict_proba(new_x, base_margin=new_offset)[:, 1]
    assert found.mean() == pytest.approx(rate.mean(), 0.07)
    assert log_loss(new_y, found) < 1.03 * log_loss(new_y, rate)
    assert_allclose(model.get_booster().predict(xgboost.DMatrix(new_x, base_margin=new_offset)), found, atol=1e-5)


def test_base_margins_of_many_classes(classifier, data):
    x, y = data[0].round(1), data[1] + (data[0][:, 3] > 1)
    offsets = np.random.default_rng(0).standard_normal((600, 3), dtype=np.float32)
    rows = xgboost.DMatrix(x, y, base_margin=offsets)
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 3, "eta": 0.3}
    booster = xgboost.train(params, rows, 12, obj=softmax_objective)
    model = classifier(focal_gamma=0).fit(x, y, base_margin=offsets)
    assert_allclose(model.predict_proba(x, base_margin=offsets), booster.predict(rows), atol=1e-4)
    with pytest.raises(ValueError, match="base_margin needs focal_gamma=0"):
        classifier().fit(x, y, base_margin=offsets)


def test_callbacks_see_each_round_and_may_stop_the_fit(classifier, data):
    seen = []
    callbacks = [lambda round_, _: round_ == 4, lambda round_, metrics: seen.append((round_, metrics))]
    model = classifier(callbacks=callbacks, eval_metric=["f1", "logloss"]).fit(*data, eval_set=[data])
    curves = model.evals_result_["validation_0"]
    assert seen == [(at, {"validation_0": {name: curves[name][at] for name in curves}}) for at in range(5)]
    for stopped in (model, classifier(callbacks=callbacks).fit(*data)):
        assert_array_equal(stopped.predict_proba(data[0]), classifier(n_estimators=5).fit(*data).predict_proba(data[0]))
    with pytest.raises(ZeroDivisionError):
        classifier(callbacks=[lambda *_: 1 / 0]).fit(*data)
    with pytest.raises(ValueError, match="callbacks need an eval_set, or a number for n_estimators"):
        fb.FocalBoostClassifier(callbacks=callbacks).fit(*data)


def test_the_command_goes_on_from_a_model_and_from_a_column(tmp_path):
    x, y, offset, _ = exposures(2000, 0)
    x, file, saved = pd.DataFrame(x).add_prefix("x"), tmp_path / "t.parquet", tmp_path / "m.json"
    x.assign(offset=offset, label=y).to_parquet(file)
    flags = ["--model", saved, "--n-estimators", 5, "--base-margin", "offset", "--eval-set", file]
    command("train", file, *flags)
    command("train", file, *flags, "--init-model", saved)
    found = pd.read_csv(io.StringIO(command("predict", saved, file)))["probability"]
    model = fb.FocalBoostClassifier(n_estimators=10).fit(x, y, base_margin=offset)
    assert_allclose(found, model.predict_proba(x, base_margin=offset)[:, 1], atol=1e-4)
