from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
from conftest import generate
from numpy.testing import assert_array_equal
from optuna.trial import TrialState
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.model_selection import GroupKFold, LeaveOneOut, StratifiedKFold, cross_val_predict

import focalboost as fb

tune = partial(fb.tune, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def result():
    return tune(*generate(300, seed=2), n_trials=30)


def test_the_search_prunes_tries_each_loss_and_gives_parameters_that_repeat_its_model(result):
    trials = result.study.trials
    assert len(trials) == 30
    assert {trial.state for trial in trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    assert {trial.params["loss"] for trial in trials} == {"logistic", "weighted", "focal", "weighted focal"}
    x, y = generate(300, seed=2)
    again = fb.FocalBoostClassifier(**result.best_params_).fit(x, y)
    assert_array_equal(again.decision_function(x), result.best_estimator_.decision_function(x))


def test_a_lucky_trial_does_not_replace_the_automatic_fit(result):
    x, y = generate(300, seed=2)
    automatic = fb.FocalBoostClassifier().fit(x, y)
    assert_array_equal(result.best_estimator_.decision_function(x), automatic.decision_function(x))
    assert result.best_score_ == pytest.approx(average_precision_score(y, automatic.oof_probability_))


def test_trees_that_are_clearly_better_do():
    # The parity of seven flags needs trees that are deeper than the automatic fit's.
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(2000, 7)).astype(np.float32)
    y = (x.sum(1) % 2).astype(int)
    result = tune(x, y, "logloss", 6, colsample_bytree=1)
    assert result.study.best_value < result.study.trials[0].value
    assert result.best_params_["max_depth"] > 6
    assert result.best_estimator_.n_estimators == "auto"
    assert result.best_score_ < 0.9 * log_loss(y, fb.FocalBoostClassifier().fit(x, y).oof_probability_)


def test_threads_do_not_change_the_search(result):
    other = tune(*generate(300, seed=2), n_trials=14, n_jobs=3).study.trials
    assert [(one.params, one.value) for one in other] == [(one.params, one.value) for one in result.study.trials[:14]]


def test_plots(result):
    matplotlib.use("agg")
    complete = result.study.get_trials(states=[TrialState.COMPLETE])
    axes = result.plot("reg_lambda")
    assert axes.collections[0].get_offsets().tolist() == [[one.params["reg_lambda"], one.value] for one in complete]
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "average_precision")
    for parameter in ("loss", "focal_gamma"):
        assert len(result.plot(parameter).collections[0].get_offsets()) == len(complete)
    with pytest.raises(ValueError, match="no trial searched 'depth'"):
        result.plot("depth")


@pytest.mark.parametrize(("metric", "theirs"), [("average_precision", average_precision_score), ("logloss", log_loss)])
def test_a_trial_is_scored_on_pooled_folds(data, metric, theirs):
    x, y = data
    weight, cv = 1 + np.arange(len(y)) % 3, StratifiedKFold(3)
    result = tune(x, y, metric, 3, cv=cv, sample_weight=weight, n_estimators=40)
    first = fb.FocalBoostClassifier(**result.study.trials[0].user_attrs["params"])
    held_out = cross_val_predict(first, x, y, cv=cv, method="predict_proba", params={"sample_weight": weight})
    values = [trial.value for trial in result.study.trials]
    assert values[0] == pytest.approx(theirs(y, held_out[:, 1], sample_weight=weight), rel=1e-5)
    assert result.best_score_ == (min if metric == "logloss" else max)(values)


def test_f1_is_tuned_with_a_threshold_that_the_classifier_keeps(data):
    x, y = generate(2000, seed=1)
    # So timid a model calls no row positive at one half.
    model = tune(data[0], np.take(["no", "yes"], data[1]), "f1", 2, n_estimators=5, learning_rate=0.02).best_estimator_
    assert model.predict_proba(x)[:, 1].max() < 0.5
    assert f1_score(y, model.predict(x) == "yes") > 0.6


def test_leave_one_out_is_pooled():
    x, y = generate(30, positive_rate=0.5)
    assert tune(x, y, "mcc", 1, cv=LeaveOneOut(), min_child_weight=0, n_estimators=5).best_score_ > 0.5


@pytest.mark.parametrize("cv", [5, GroupKFold(5)])
def test_groups_keep_copies_of_a_row_from_flattering_the_score(cv):
    rng = np.random.default_rng(0)
    x, y, groups = rng.random((100, 4)).repeat(6, 0), rng.integers(0, 2, 100).repeat(6), np.arange(100).repeat(6)
    assert tune(x, y, "roc_auc", 1).best_score_ > 0.9
    assert tune(x, y, "roc_auc", 1, cv=cv, groups=groups.astype(str)).best_score_ < 0.7


@pytest.mark.parametrize(
    "fixed", [{"focal_gamma": 1.0}, {"imbalance_alpha": 2.0, "focal_gamma": 0.0}, {"xgboost_params": {"max_depth": 2}}]
)
def test_fixed_parameters_are_not_searched(data, fixed):
    x = pd.DataFrame({"n": data[0][:, 0], "c": np.where(data[0][:, 1] > 0, "a", "b")})
    for trial in tune(x, data[1], n_trials=8, cv=2, n_estimators=5, **fixed).study.trials:
        assert trial.params.keys().isdisjoint(["n_estimators", *fixed.get("xgboost_params", fixed)])
        assert fixed.items() <= trial.user_attrs["params"].items()


def test_the_xgboost_engine_searches_boosters_and_tree_methods(data):
    trials = tune(*data, n_trials=20, cv=2, engine="xgboost", n_estimators=4).study.trials
    assert {trial.params["booster"] for trial in trials} == {"gbtree", "dart", "gblinear"}
    assert {trial.params.get("tree_method") for trial in trials} == {"hist", "approx", None}
    assert TrialState.FAIL not in {trial.state for trial in trials}


def test_the_timeout_ends_a_search_that_has_no_other_end(data):
    with pytest.warns(UserWarning, match="no trial ended"):
        assert tune(*data, n_trials=None, timeout=1e-9).best_estimator_.score(*data) > 0.9


def test_the_timeout_ends_a_trial_midway():
    x, y = generate(3000)
    with pytest.warns(UserWarning, match="no trial ended"):
        result = tune(x, y, timeout=1, cv=[(np.arange(2000), np.arange(2000, 3000))] * 1000, n_estimators=1000)
    assert [trial.state for trial in result.study.trials] in ([TrialState.PRUNED], [])


def test_progress_is_shown(data, capsys):
    tune(*data, n_trials=2, n_estimators=2, progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "f2"}, "f2"),
        ({"metric": "loss"}, "training loss"),
        ({"n_trials": 0}, "n_trials"),
        ({"n_trials": None}, "both be None"),
        ({"timeout": np.nan}, "timeout"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0, 1], [1, 2])] * 2}, "also holds out"),
        ({"threshold": "best"}, "threshold"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"early_stopping_rounds": 5}, "early_stopping_rounds"),
    ],
)
def test_bad_arguments_are_named(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        tune(*data, **arguments)
