import copy
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit
from sklearn.metrics import roc_auc_score

import focalboost as fb

TREES = {"max_depth": 3, "nthread": 1}
DEVICES = [device.name for device in fb.devices()]


def formula(margin, label, gamma, alpha):
    positive = alpha * label * expit(-margin) ** gamma * log_expit(margin)
    return -(positive + (1 - label) * expit(margin) ** gamma * log_expit(-margin))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(6))
def test_value_and_derivatives_follow_the_formula(seed, device):
    rng = np.random.default_rng(seed)
    gamma, alpha, rows = [0, 2, rng.uniform(0, 5)][seed % 3], rng.uniform(0.2, 9), rng.integers(1, 300)
    margin = rng.normal(0, 3, rows).astype(np.float32).astype(float)
    label, weight = rng.choice([0, 1, 0.25], rows), rng.uniform(0, 3, rows)
    below, at, above = (weight * formula(margin + step, label, gamma, alpha) for step in (-1e-3, 0, 1e-3))
    loss = fb.Loss(gamma, alpha, "exact", device)
    grad, hess = loss.gradients(margin, label, weight)
    assert_allclose(loss.value(margin, label, weight), at, 1e-4, 1e-7)
    assert_allclose(grad, (above - below) / 2e-3, 1e-4, 1e-5)
    assert_allclose(hess, (above - 2 * at + below) / 1e-6, 1e-4, 1e-5)


def test_only_the_safe_hessian_is_positive_on_a_badly_missed_row():
    assert fb.Loss(hessian="exact").gradients([-6], [1])[1] < 0 < fb.Loss().gradients([-6], [1])[1]


def test_the_intercept_has_the_least_loss_and_the_class_share_as_its_probability(data):
    _, y = data
    weight, loss = np.linspace(0, 2, len(y)), fb.Loss(1.5)
    least = minimize_scalar(lambda margin: weight @ formula(margin, y, 1.5, 1)).x
    assert loss.intercept(y, weight) == pytest.approx(least, abs=1e-5)
    assert loss.probability(least) == pytest.approx(np.average(y, weights=weight), rel=1e-4)


@pytest.mark.parametrize("form", [list, np.float64, lambda a: a[:, None], lambda a: np.repeat(a, 2)[::2]])
def test_every_form_of_vector_gives_the_same_in_its_own_shape(form):
    margin, label = np.linspace(-3, 3, 9, dtype=np.float32), np.arange(9) % 2 == 0
    for found, expected in zip(*(fb.Loss().gradients(m, label) for m in (form(margin), margin)), strict=True):
        assert found.shape == np.shape(form(margin))
        assert_array_equal(found.ravel(), expected)


def test_no_rows_give_no_gradients():
    assert [part.shape for part in fb.Loss().gradients([], [])] == [(0,), (0,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1]), "lengths differ"),
        (([0], [1], [1, 1]), "lengths differ"),
        (([0, np.nan], [1, 0]), "margin of row 1 is NaN"),
        (([0], [-1]), "label of row 0 is -1"),
        (([0], [None]), "label of row 0 is missing"),
        (([0, 0], np.ma.array([1, 0], mask=[0, 1])), "label of row 1 is missing"),
        (([0], [1], [-1]), "weight of row 0"),
        (([0], ["1"]), "label must hold real numbers"),
        ((np.zeros((2, 2)), [1, 0, 1, 0]), "margin must hold one value for each row"),
    ],
)
def test_bad_rows_are_named(arguments, message):
    for call in (fb.Loss().gradients, fb.Loss().value):
        with pytest.raises(ValueError, match=message):
            call(*arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [("focal_gamma", -1), ("focal_gamma", np.nan), ("imbalance_alpha", 0), ("hessian", "fast"), ("device", "tpu")],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        fb.Loss(**{name: value})


def test_an_absent_device_is_an_error_where_it_is_used():
    loss = pickle.loads(pickle.dumps(fb.Loss(device="cuda:99")))
    with pytest.raises(RuntimeError, match=r"(?i)cuda"):
        loss.gradients([0], [1])


def test_copies_keep_the_parameters():
    loss = fb.Loss(0.5, 3, "exact", "cpu")
    assert_array_equal(copy.deepcopy(loss).gradients([-6], [1]), loss.gradients([-6], [1]))


def test_with_gamma_0_xgboost_trains_as_on_its_own_weighted_logistic(data):
    x, y = data
    weight, loss = np.linspace(0.5, 2, len(y)), fb.Loss(0, 3)
    matrix, params = xgboost.DMatrix(x, y, weight=weight), TREES | loss.xgboost_params(y, weight)
    ours = xgboost.train(params, matrix, 5, obj=loss)
    assert_allclose(
        ours.predict(matrix), xgboost.train(params | {"scale_pos_weight": 3}, matrix, 5).predict(matrix), 1e-4
    )


def test_xgboost_train_its_classifier_and_our_engine_agree(data):
    x, y = data
    weight, loss = np.linspace(0.5, 2, len(y)), fb.Loss()
    start = loss.xgboost_params(y, weight)
    booster = xgboost.train(TREES | start, xgboost.QuantileDMatrix(x, y, weight=weight), 5, obj=loss)
    shape = {"n_estimators": 5, "max_depth": 3, "learning_rate": 0.3, "n_jobs": 1}
    theirs = xgboost.XGBClassifier(objective=loss.sklearn_objective, base_score=start["base_score"], **shape)
    theirs = pickle.loads(pickle.dumps(theirs.fit(x, y, sample_weight=weight)))
    ours = fb.FocalBoostClassifier(engine="xgboost", calibration="none", **shape).fit(x, y, weight)
    assert_allclose(theirs.predict(x, output_margin=True), booster.inplace_predict(x, predict_type="margin"), atol=1e-5)
    assert_allclose(theirs.predict(x, output_margin=True), ours.decision_function(x), atol=1e-5)


def test_scale_pos_weight_multiplies_the_class_weight():
    margin, label = np.linspace(-4, 4, 9), np.arange(9) % 2
    assert_array_equal(
        fb.Loss(2, 2, scale_pos_weight=3).gradients(margin, label), fb.Loss(2, 6).gradients(margin, label)
    )
    assert_allclose(fb.Loss(0, scale_pos_weight=3).true_rate(margin), expit(margin - np.log(3)), 1e-5)
    with pytest.raises(ValueError, match="scale_pos_weight"):
        fb.Loss(scale_pos_weight=-1)


def test_the_loss_is_a_metric_of_xgboost_and_lightgbm(data):
    x, y = data
    weight, loss, ours, theirs = np.linspace(0.5, 2, len(y)), fb.Loss(scale_pos_weight=3), {}, {}
    matrix, rows = xgboost.DMatrix(x, y, weight=weight), lightgbm.Dataset(x, y, weight=weight)
    watched = {"evals": [(matrix, "rows")], "evals_result": ours, "verbose_eval": False}
    booster = xgboost.train(TREES, matrix, 5, obj=loss, custom_metric=loss.xgboost_metric, **watched)
    watched = {"valid_sets": [rows], "callbacks": [lightgbm.record_evaluation(theirs)]}
    trees = lightgbm.train({"objective": loss, "verbose": -1}, rows, 5, feval=loss.lightgbm_metric, **watched)
    classifier = xgboost.XGBClassifier(objective=loss, eval_metric=loss.xgboost_metric, n_estimators=5, n_jobs=1)
    classifier.fit(x, y, sample_weight=weight, eval_set=[(x, y)], sample_weight_eval_set=[weight], verbose=False)
    for curve, margin in [
        (ours["rows"]["focal_loss"], booster.predict(matrix, output_margin=True)),
        (theirs["training"]["focal_loss"], trees.predict(x)),
        (classifier.evals_result()["validation_0"]["xgboost_metric"], classifier.predict(x, output_margin=True)),
    ]:
        assert curve[-1] == pytest.approx(np.average(loss.value(margin, y), weights=weight), 1e-4)


def test_lightgbms_classifier_gives_right_labels_and_probabilities():
    (x, y), (new_x, new_y) = generate(6000), generate(6000, seed=1)
    weight, loss = np.linspace(0.5, 2, len(y)), fb.Loss(scale_pos_weight=4)
    shape = {"n_estimators": 60, "max_depth": 3, "n_jobs": 1, "verbose": -1}
    model = lightgbm.LGBMClassifier(objective=loss, **shape).fit(x, np.where(y, "yes", "no"), sample_weight=weight)
    margin = model.predict(new_x, raw_score=True)
    trees = lightgbm.train({"objective": loss, **shape}, lightgbm.Dataset(x, y, weight=weight))
    assert_allclose(margin, trees.predict(new_x), atol=1e-5)
    assert loss.true_rate(model.predict(x, raw_score=True)).mean() == pytest.approx(y.mean(), 0.1)
    assert (model.classes_[(margin > 0).astype(int)] == np.where(new_y, "yes", "no")).mean() > 0.9


def test_xgboost_cv(data):
    loss = fb.Loss()
    params = TREES | loss.xgboost_params(data[1])
    assert xgboost.cv(params, xgboost.DMatrix(*data), 5, obj=loss, metrics="auc")["test-auc-mean"].iloc[-1] > 0.9


def test_lightgbm_trains_as_on_its_own_logistic_and_learns_from_focal_loss(data):
    x, y = data

    def margins(objective):
        params = {"objective": objective, "boost_from_average": False, "num_threads": 1, "verbose": -1, "max_depth": 3}
        rows = lightgbm.Dataset(x, y, weight=np.linspace(0.5, 2, len(y)))
        return lightgbm.train(params, rows, 5).predict(x, raw_score=True)

    assert_allclose(margins(fb.Loss(0)), margins("binary"), atol=1e-4)
    assert roc_auc_score(y, margins(fb.Loss())) > 0.95
