"""Early stopping on imbalanced data, and the scale of the weights."""

import numpy as np
import pytest
import sklearn
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, f1_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import focalboost as fb


def test_a_class_weight_does_not_stop_the_fit_too_early(engine):
    x, y = make_classification(16_000, n_informative=10, weights=[0.98], flip_y=0.002, class_sep=0.8, random_state=0)
    training, held_out = (x[:10_000], y[:10_000]), (x[10_000:], y[10_000:])
    settings = {"engine": engine, "imbalance_alpha": 50, "n_estimators": 200}
    whole = fb.FocalBoostClassifier(eval_metric="aucpr", **settings).fit(*training, eval_set=[held_out])
    stopped = fb.FocalBoostClassifier(early_stopping_rounds=20, **settings).fit(*training, eval_set=[held_out])
    found = average_precision_score(held_out[1], stopped.predict_proba(held_out[0])[:, 1])
    assert found > max(whole.evals_result_["validation_0"]["aucpr"]) - 0.04


@pytest.mark.parametrize("metric", ["f1", "error", fb.Metric(lambda y, p: f1_score(y, p > 0.5), True)])
def test_a_plateau_at_the_start_does_not_use_up_the_patience(classifier, metric):
    (x, y), held_out = generate(3000, positive_rate=0.03), generate(2000, positive_rate=0.03, seed=1)
    model = classifier(n_estimators=300, learning_rate=0.03, early_stopping_rounds=10, eval_metric=metric)
    (curve,) = model.fit(x, y, eval_set=[held_out]).evals_result_["validation_0"].values()
    assert len(set(curve[:11])) == 1
    assert len(curve) < 300
    assert f1_score(held_out[1], model.predict(held_out[0])) > 0.2


def test_a_metric_that_is_perfect_from_the_start_stops_the_fit(classifier):
    x = np.arange(200.0)[:, None]
    y = x[:, 0] > 150
    model = classifier(early_stopping_rounds=3, eval_metric="auc").fit(x, y, eval_set=[(x, y)])
    assert (model.best_iteration_, len(model.evals_result_["validation_0"]["auc"])) == (0, 4)


@pytest.mark.parametrize("scale", [0.01, 1 / 600])
def test_small_weights_give_the_model_of_weights_of_one(classifier, data, scale):
    x, y = data
    assert_array_equal(
        classifier().fit(x, y, np.full(600, scale)).predict_proba(x), classifier().fit(x, y).predict_proba(x)
    )
    uneven = np.tile([0, 0.5, 1.5], 200)
    assert_allclose(*(classifier().fit(x, y, one * uneven).predict_proba(x) for one in (scale, 1)), atol=1e-5)


def test_a_pipeline_transforms_the_rows_that_are_watched(classifier, data):
    (x, y), (x_val, y_val) = data, generate(seed=1)
    with sklearn.config_context(enable_metadata_routing=True):
        model = classifier(early_stopping_rounds=3, eval_metric="logloss").set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("model", model)], transform_input=["X_val"])
        pipeline.fit(100 * x + 7, y, X_val=100 * x_val + 7, y_val=y_val)
    afterwards = fb.score("logloss", y_val, pipeline.predict_proba(100 * x_val + 7)[:, 1])
    assert model.best_score_ == pytest.approx(afterwards, 1e-5)


def test_a_whole_number_may_be_a_float(classifier, data):
    x, y = data
    assert_array_equal(*(classifier(max_depth=depth).fit(x, y).predict_proba(x) for depth in (np.float64(4), 4)))
    with pytest.raises(ValueError, match="max_depth"):
        classifier(max_depth=4.5).fit(x, y)
