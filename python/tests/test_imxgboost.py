import functools
import pickle

import numpy as np
import pytest
import xgboost
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_validate

import focalboost as fb
from focalboost.imxgboost import Focal_Binary_Loss, Weight_Binary_Cross_Entropy
from focalboost.imxgboost.imbalance_xgb import imbalance_xgboost

SCORES = {
    "accuracy": metrics.accuracy_score,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "MCC": metrics.matthews_corrcoef,
}
COUNTS = ["TN", "FP", "FN", "TP"]


@pytest.mark.parametrize(("objective", "loss"), [(None, (0, 1)), ("weighted", (0, 3)), ("focal", (1.5, 1))], ids=str)
def test_it_trains_on_every_row_with_the_loss_that_is_named(data, objective, loss):
    x, y = data
    model = imbalance_xgboost(special_objective=objective, imbalance_alpha=3, focal_gamma=1.5).fit(x, y)
    same = fb.FocalBoostClassifier(*loss, n_estimators=10, max_depth=10, learning_rate=0.3, calibration="none")
    same.fit(x, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x), same.decision_function(x))


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_the_outputs_agree(data, booster):
    x, y = data
    model = imbalance_xgboost(booster=booster, special_objective="focal", focal_gamma=2).fit(data_x=x, data_y=y)
    margin, weight = model.predict(x, y=None), np.arange(len(y))
    assert metrics.roc_auc_score(y, margin) > 0.85
    assert_allclose(model.predict_sigmoid(x), expit(margin), 1e-5)
    assert_allclose(model.predict_two_class(x), np.column_stack([expit(-margin), expit(margin)]), atol=1e-6)
    assert_array_equal(model.predict_determine(x), margin > 0)
    assert model.score(x, y, weight) == metrics.accuracy_score(y, margin > 0, sample_weight=weight)
    assert_allclose(model.boosting_model.predict(xgboost.DMatrix(x), output_margin=True), margin, atol=1e-5)


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], [1, 2], ["no", "yes"]])
def test_the_scoring_functions_take_margins_or_two_columns(data, classes):
    model = imbalance_xgboost(num_round=4).fit(data[0], np.take(classes, data[1]))
    x, y = generate(seed=1)
    calls, labels = model.predict(x) > 0, np.take(classes, y)
    for scorer in (model, imbalance_xgboost()):
        for output in (model.predict(x), model.predict_two_class(x)):
            for mode, theirs in SCORES.items():
                assert scorer.score_eval_func(labels, output, mode) == pytest.approx(theirs(y, calls))
            counts = [scorer.correct_eval_func(labels, output, mode) for mode in COUNTS]
            assert counts == metrics.confusion_matrix(y, calls).ravel().tolist()


def test_grid_search(data):
    search = GridSearchCV(imbalance_xgboost(special_objective="weighted"), {"imbalance_alpha": [1e-3, 2.0]}, cv=3)
    with pytest.warns(UserWarning, match="no tree could split"):
        assert search.fit(*data).best_params_ == {"imbalance_alpha": 2.0}
    assert search.best_estimator_.score(*data) > 0.95


def test_leave_one_out_with_make_scorer():
    x, y = generate(50, positive_rate=0.4)
    model = imbalance_xgboost(special_objective="focal", focal_gamma=1.0)
    scoring = {mode: metrics.make_scorer(functools.partial(model.correct_eval_func, mode=mode)) for mode in COUNTS}
    scoring["accuracy"] = metrics.make_scorer(functools.partial(model.score_eval_func, mode="accuracy"))
    found = cross_validate(model, X=x, y=y, cv=LeaveOneOut(), scoring=scoring, error_score="raise")
    calls = cross_val_predict(model, x, y, cv=LeaveOneOut()) > 0
    assert [found[f"test_{mode}"].sum() for mode in COUNTS] == metrics.confusion_matrix(y, calls).ravel().tolist()
    assert found["test_accuracy"].mean() == metrics.accuracy_score(y, calls) > 0.7


def test_early_stopping(data):
    model = imbalance_xgboost(num_round=200, early_stopping_rounds=3)
    assert model.fit(*data, eval_set=[generate(seed=1)]).classifier_.best_iteration_ < 100
    with pytest.warns(UserWarning, match="training rows"):
        assert model.fit(*data).classifier_.best_iteration_ > 100


def test_the_objectives(data):
    x, y = data
    matrix, margin = xgboost.DMatrix(x, y, weight=np.abs(x[:, 1])), x[:, 0]
    for objective, loss in [
        (Focal_Binary_Loss(gamma_indct=1.5).focal_binary_object, fb.Loss(1.5)),
        (Weight_Binary_Cross_Entropy(imbalance_alpha=3).weighted_binary_cross_entropy, fb.Loss(0, 3)),
    ]:
        assert_array_equal(objective(margin, matrix), loss.gradients(margin, y, np.abs(x[:, 1])))
        assert metrics.roc_auc_score(y, xgboost.train({"nthread": 1}, matrix, 5, obj=objective).predict(matrix)) > 0.95


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"special_objective": "focal"}, "needs focal_gamma"),
        ({"special_objective": "weighted"}, "needs imbalance_alpha"),
        ({"special_objective": "hinge"}, "special_objective"),
        ({"objective_func": "reg:squarederror"}, "objective_func"),
    ],
)
def test_bad_parameters_are_named(data, params, message):
    model = imbalance_xgboost(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(data[0])
