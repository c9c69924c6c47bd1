"""Parameters, evaluation and early stopping, on both engines."""

import numpy as np
import pytest
import xgboost
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import focalboost as fb


def test_gamma_0_is_xgboosts_logistic(classifier):
    x, y = generate(200)
    theirs = xgboost.XGBClassifier(n_estimators=12, learning_rate=0.3, max_depth=3, n_jobs=1).fit(x, y)
    assert_allclose(classifier(focal_gamma=0).fit(x, y).predict_proba(x), theirs.predict_proba(x), atol=1e-5)
    assert_allclose(classifier(focal_gamma=1e-4).fit(x, y).predict_proba(x), theirs.predict_proba(x), atol=0.02)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("focal_gamma", -1),
        ("focal_gamma", np.nan),
        ("focal_gamma", "2"),
        ("focal_gamma", None),
        ("imbalance_alpha", 0),
        ("learning_rate", np.inf),
        ("base_score", np.nan),
        ("early_stopping_rounds", np.nan),
        ("early_stopping_rounds", 3),
        ("n_estimators", -1),
        ("n_estimators", 2**70),
        ("max_depth", 2.5),
        ("random_state", -1),
        ("sampling_method", "other"),
        ("engine", "other"),
        ("device", "tpu"),
        ("eval_metric", "other"),
        ("eval_metric", 3),
        ("threshold", 2),
        ("threshold", np.nan),
        ("xgboost_params", {"eta": np.nan}),
        ("xgboost_params", "eta"),
    ],
)
def test_a_bad_parameter_is_named(classifier, data, name, value):
    with pytest.raises(ValueError, match=name):
        classifier(**{name: value}).fit(*data)


def test_a_misspelt_parameter_is_named(classifier, data):
    with pytest.raises(TypeError, match="focal_gama"):
        classifier(focal_gama=1)
    with pytest.raises(ValueError, match="max_dept"):
        classifier(xgboost_params={"max_dept": 2}).fit(*data)


@pytest.mark.parametrize("device", [{"device": "cuda:99"}, {"tree_method": "gpu_hist", "device": "cuda:99"}])
def test_an_absent_device_is_an_error(classifier, data, device):
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        classifier(**device).fit(*data)


def test_the_device_is_reported(classifier, data):
    assert classifier().fit(*data).device_ == "cpu"
    for device in fb.devices():
        assert classifier(engine="native", device=device.name).fit(*data).device_ == device.name


def test_xgboosts_own_parameters_need_its_engine(data):
    x, y = data
    params = {"n_estimators": 5, "n_jobs": 1, "xgboost_params": {"num_parallel_tree": np.int64(2)}}
    with pytest.raises(ValueError, match='engine="xgboost"'):
        fb.FocalBoostClassifier(**params).fit(x, y)
    model = fb.FocalBoostClassifier(engine="xgboost", **params).fit(x, y)
    assert model.n_trees_ == 10


def test_scale_pos_weight_multiplies_alpha(classifier, data):
    both = classifier(imbalance_alpha=2, scale_pos_weight=3).fit(*data)
    assert_array_equal(both.predict_proba(data[0]), classifier(imbalance_alpha=6).fit(*data).predict_proba(data[0]))


def test_probabilities_undo_gamma(classifier):
    x, y = generate(4000, positive_rate=0.03)
    assert classifier().fit(x, y).predict_proba(x)[:, 1].mean() == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize("start", [{}, {"base_score": 1 / (1 + np.exp(6)), "min_child_weight": 0.01}])
def test_it_learns_from_very_few_positives_and_a_low_start(classifier, start):
    x, y = generate(25_000, positive_rate=0.0004)
    assert roc_auc_score(y, classifier(**start).fit(x, y).decision_function(x)) > 0.99


@pytest.mark.parametrize("params", [{"focal_gamma": 50}, {"min_child_weight": 1000}], ids=str)
def test_it_says_why_no_tree_could_split(classifier, data, params):
    with pytest.warns(UserWarning, match="no tree could split.*min_child_weight"):
        classifier(**params).fit(*data)


@pytest.mark.parametrize("focal_gamma", [0.5, 2])
def test_a_long_fit_at_rate_1_stays_finite(classifier, data, focal_gamma):
    x, noisy = data
    for y in (noisy, x[:, 0] > 1):
        model = classifier(focal_gamma=focal_gamma, learning_rate=1, n_estimators=500).fit(x, y)
        assert np.isfinite(model.decision_function(x)).all()
        assert model.score(x, y) > 0.98


def test_the_seed_and_not_the_threads_decide_the_bits(classifier):
    x, y = generate(20_000)
    one, three, other = (
        classifier(subsample=0.7, n_estimators=4, n_jobs=jobs, random_state=state).fit(x, y).decision_function(x)
        for jobs, state in [(1, 0), (3, 0), (1, np.random.RandomState(0))]
    )
    assert_array_equal(one, three)
    assert not np.array_equal(one, other)


def test_logged_metrics_equal_those_computed_afterwards(classifier, data):
    x, y = generate(seed=1)
    weight, words = np.arange(len(y)) % 3, np.array(["no", "yes"])
    model = classifier(eval_metric=["aucpr", roc_auc_score, "logloss"])
    model.fit(data[0], words[data[1]], eval_set=[(x, words[y]), (x, words[y])], sample_weight_eval_set=[None, weight])
    probability = model.predict_proba(x)[:, 1]
    metrics = {"aucpr": average_precision_score, "roc_auc_score": roc_auc_score, "logloss": log_loss}
    for history, weights in zip(model.evals_result().values(), [None, weight], strict=True):
        expected = {name: metric(y, probability, sample_weight=weights) for name, metric in metrics.items()}
        assert {name: values[11] for name, values in history.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("metric", "best"),
    [
        (None, np.argmin),
        ([log_loss, "auc"], np.argmax),
        (log_loss, np.argmin),
        (average_precision_score, np.argmax),
        (fb.Metric(lambda y, p: -log_loss(y, p), higher_is_better=True), np.argmax),
    ],
)
def test_early_stopping_watches_the_last_metric_and_predicts_at_the_best_round(classifier, data, metric, best):
    watched = generate(seed=1)
    model = classifier(n_estimators=300, learning_rate=1, early_stopping_rounds=4, eval_metric=metric)
    values = list(model.fit(*data, eval_set=[data, watched]).evals_result_["validation_1"].values())[-1]
    assert (model.best_iteration_, model.best_score_) == (best(values), values[-5])
    shorter = classifier(n_estimators=model.best_iteration_ + 1, learning_rate=1).fit(*data)
    assert_array_equal(model.decision_function(watched[0]), shorter.decision_function(watched[0]))


def test_a_guess_at_a_metrics_direction_is_warned_of(classifier, data):
    with pytest.warns(UserWarning, match="higher_is_better"):
        classifier(eval_metric=lambda y, p: 1.0, early_stopping_rounds=1).fit(*data, eval_set=[data])


def test_a_metrics_exception_comes_through(classifier, data):
    with pytest.raises(ZeroDivisionError):
        classifier(eval_metric=lambda y, p: 1 / 0).fit(*data, eval_set=[data])


def test_bad_evaluation_sets_are_named(classifier, data):
    x, y = data
    for eval_set, message in [((x, y), "list of"), ([(x, y + 1)], "label 2"), ([(x[:, :2], y)], "has 2 features")]:
        with pytest.raises(ValueError, match=message):
            classifier().fit(x, y, eval_set=eval_set)


def test_the_progress_bar_is_optional(classifier, data, capsys):
    classifier().fit(*data)
    assert capsys.readouterr() == ("", "")
    classifier(progress=True).fit(*data, eval_set=[data])
    assert "12/12" in capsys.readouterr().err
