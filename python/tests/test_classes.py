import decimal
import io
import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import command, softmax_objective
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import metrics

import focalboost as fb

NAMES = np.array(["ok", "late", "fraud", "lost"])


def kinds(rows=1500, seed=0):
    """Four classes, of about 70%, 20%, 7% and 3% of the rows, and each row's true rates."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 5), dtype=np.float32)
    rates = softmax(np.column_stack([np.full(rows, 2.5), 2 * x[:, 0], 2 * x[:, 1] - 1.5, -2 * x[:, 2] - 2.5]), 1)
    return x, (rates.cumsum(1) < rng.random((rows, 1))).sum(1).clip(max=3), rates


def with_shops(x, y, seed=0):
    shop = np.random.default_rng(seed).integers(10, size=len(y)) + 10 * (y == 2) * (x[:, 4] > 0)
    return pd.DataFrame(x).add_prefix("x").assign(shop=pd.Categorical([f"shop {one}" for one in shop]))


def exact_derivatives(margins, label, gamma):
    """By differences, in 80 digits."""
    with decimal.localcontext(prec=80):
        step, gamma = decimal.Decimal("1e-20"), decimal.Decimal(gamma)

        def value(at, change):
            terms = [(decimal.Decimal(float(one)) + change * (k == at)).exp() for k, one in enumerate(margins)]
            p = terms[label] / sum(terms)
            return -((1 - p) ** gamma) * p.ln()

        around = [[value(at, side * step) for side in (-1, 0, 1)] for at in range(len(margins))]
        return np.array([[b, (c - a) / (2 * step), (c - 2 * b + a) / step**2] for a, b, c in around], float)


@pytest.mark.parametrize("gamma", [0, 0.5, 2, 3.5])
def test_the_kernels_give_exact_values(gamma):
    rng = np.random.default_rng(0)
    margin, label = (
        (rng.standard_normal((24, 4)) * np.repeat([1, 6], 12)[:, None]).astype(np.float32),
        np.arange(24) % 4,
    )
    expected = np.array([exact_derivatives(*row, gamma) for row in zip(margin, label, strict=True)])
    weights = np.array([1, 3, 1, 0.5])[label, None]
    for device in fb.devices():
        loss = fb.Loss(gamma, hessian="exact", device=device.name, n_classes=4, class_weight={1: 3, 3: 0.5})
        assert_allclose(loss.value(margin, label), weights[:, 0] * expected[:, 0, 0], 1e-5, 1e-30)
        grad, hess = loss.gradients(margin, label)
        assert_allclose(grad, weights * expected[..., 1], 1e-4, 1e-25)
        assert (abs(hess - weights * expected[..., 2]) <= 1e-4 * (abs(hess) + abs(grad)) + 1e-25).all()
    assert (fb.Loss(gamma, n_classes=4).gradients(margin, label)[1] >= 0).all()


def test_the_intercept_is_the_optimum_and_gives_the_true_rates():
    y, loss = kinds()[1], pickle.loads(pickle.dumps(fb.Loss(2, n_classes=4, class_weight={3: 9})))
    margin = np.tile(loss.intercept(y), (len(y), 1))
    assert_allclose(loss.gradients(margin, y)[0].mean(0), 0, atol=1e-6)
    assert_allclose(loss.true_rate(margin[:1])[0], np.bincount(y) / len(y), 1e-4)
    balanced = fb.Loss(0, n_classes=4, class_weight="balanced")
    assert_allclose(balanced.intercept(y), 0, atol=1e-6)


def test_at_gamma_0_the_objective_and_both_engines_are_plain_cross_entropy(classifier):
    x, y, _ = kinds()
    x, loss = x.round(1), fb.Loss(0, n_classes=4)
    params, rows = {"max_depth": 3, "eta": 0.3, **loss.xgboost_params(y)}, xgboost.DMatrix(x, y)
    expected = xgboost.train(params, rows, 12, obj=softmax_objective).predict(rows)
    assert_allclose(xgboost.train(params, rows, 12, obj=loss).predict(rows), expected, atol=1e-5)
    assert_allclose(classifier(focal_gamma=0).fit(x, y).predict_proba(x), expected, atol=1e-4)


def test_the_loss_works_in_xgboost_and_lightgbm():
    (x, y, _), (new_x, _, rates), loss = kinds(4000), kinds(1000, 1), fb.Loss(2, n_classes=4)
    rows, log = xgboost.DMatrix(x, y), {}
    options = {"obj": loss, "custom_metric": loss.xgboost_metric, "evals_result": log, "verbose_eval": False}
    booster = xgboost.train({"max_depth": 2, **loss.xgboost_params(y)}, rows, 30, evals=[(rows, "all")], **options)
    assert log["all"]["focal_loss"][-1] == pytest.approx(
        loss.value(booster.predict(rows, output_margin=True), y).mean(), 1e-4
    )
    params = {"objective": loss, "num_class": 4, "max_depth": 2, "learning_rate": 0.3, "verbose": -1}
    trees = lightgbm.train(params, lightgbm.Dataset(x, y), 40)
    for margin in (booster.inplace_predict(new_x, predict_type="margin"), trees.predict(new_x)):
        assert abs(loss.true_rate(margin) - rates).mean() < 0.04


@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced"}, {"n_estimators": "auto"}], ids=str)
def test_a_model_gives_true_rates_here_and_in_xgboost(classifier, params, tmp_path):
    (x, y, _), (new_x, new_y, _) = kinds(4000), kinds(4000, 1)
    x, new_x = with_shops(x, y), with_shops(new_x, new_y, 1)
    model = classifier(**params).fit(x, NAMES[y])
    assert (model.classes_.tolist(), model.pos_label_, model.threshold_) == (sorted(NAMES), None, None)
    probability = model.predict_proba(new_x)
    assert_allclose(probability.mean(0), [np.mean(NAMES[new_y] == name) for name in model.classes_], 0.15)
    assert_allclose(softmax(model.decision_function(new_x), 1), probability, atol=1e-6)
    assert metrics.roc_auc_score(NAMES[new_y], probability, multi_class="ovr") > 0.85

    booster, rows = model.get_booster(), xgboost.DMatrix(new_x[:200], enable_categorical=True)
    assert_allclose(booster.predict(rows), probability[:200], atol=1e-5)
    assert_allclose(model.predict_contributions(new_x[:200]), booster.predict(rows, pred_contribs=True), atol=1e-4)
    assert_array_equal(model.apply(new_x[:200]), booster.predict(rows, pred_leaf=True))
    booster.save_model(tmp_path / "m.ubj")
    for copy in (pickle.loads(pickle.dumps(model)), fb.FocalBoostClassifier.load_model(tmp_path / "m.ubj")):
        assert_array_equal(copy.predict(new_x), model.predict(new_x))
        assert_array_equal(copy.predict_proba(new_x[:1]), probability[:1])


def test_class_weights_move_the_predictions(classifier):
    x, y, _ = kinds()
    plain, model = classifier().fit(x, y), classifier(class_weight={3: 20}).fit(x, y)
    assert_array_equal(plain.predict(x), plain.predict_proba(x).argmax(1))
    assert_array_equal(model.predict(x), (model.predict_proba(x) * [1, 1, 1, 20]).argmax(1))
    assert (model.predict(x) == 3).sum() > 2 * (plain.predict(x) == 3).sum()
    both = [
        classifier(**params).fit(x, y == 1)
        for params in ({"class_weight": {True: 6, False: 2}}, {"imbalance_alpha": 3})
    ]
    assert_array_equal(*(one.predict_proba(x) for one in both))
    assert both[0].threshold_ == 0.25


def test_threads_weights_and_sparse_input_change_nothing(classifier):
    x, y, _ = kinds(3000)
    x, weights = np.where(abs(x) > 1.6, x.round(1), 0), np.arange(3000) % 3
    expected = classifier().fit(x, y, weights).predict_proba(x)
    assert_array_equal(classifier(n_jobs=2).fit(sparse.csr_array(x), y, weights).predict_proba(x), expected)
    assert_allclose(classifier().fit(x.repeat(weights, 0), y.repeat(weights)).predict_proba(x), expected, atol=1e-3)


@pytest.mark.parametrize("n_estimators", ["auto", 10])
def test_a_class_of_one_row(n_estimators):
    x, y, _ = kinds(400)
    y[7] = 9
    probability = fb.FocalBoostClassifier(n_estimators=n_estimators).fit(x, y).predict_proba(x)
    assert probability.shape == (400, 5)
    assert 0 < probability[:, 4].mean() < 0.02


def test_held_out_probabilities_and_tuning():
    x, y, rates = kinds(800)
    model = fb.FocalBoostClassifier(n_jobs=2).fit(x, y)
    assert abs(model.oof_probability_ - rates).mean() < 0.05
    assert_array_equal(fb.FocalBoostClassifier(n_jobs=1).fit(x, y).predict_proba(x), model.predict_proba(x))
    result = fb.tune(x, y, "f1", 4, progress=False)
    assert result.best_score_ >= fb.score("f1", y, model.oof_probability_) > 0.4


def test_the_metrics_are_scikit_learns(classifier):
    (x, y, _), (new_x, new_y, _) = kinds(), kinds(700, 1)
    weights, names = np.arange(700) % 4, ["average_precision", "roc_auc", "logloss", "accuracy", "f1", "mcc", "brier"]

    def accuracy_score(labels, probabilities, sample_weight):
        return np.average(probabilities.argmax(1) == labels, weights=sample_weight)

    model = classifier(focal_gamma=0, eval_metric=[*names, accuracy_score]).fit(
        x, y, eval_set=[(new_x, new_y, weights)]
    )
    p, options = model.predict_proba(new_x), {"sample_weight": weights}
    expected = [
        metrics.average_precision_score(np.eye(4)[new_y], p, **options),
        metrics.roc_auc_score(np.eye(4)[new_y], p, **options),
        metrics.log_loss(new_y, p, **options),
        metrics.accuracy_score(new_y, p.argmax(1), **options),
        metrics.f1_score(new_y, p.argmax(1), average="macro", **options),
        metrics.matthews_corrcoef(new_y, p.argmax(1), **options),
        metrics.brier_score_loss(new_y, p, **options),
    ]
    assert_allclose([fb.score(name, new_y, p, weights) for name in names], expected, 1e-5)
    assert_allclose(
        [curve[-1] for curve in model.evals_result_["validation_0"].values()], [*expected, expected[3]], 1e-3
    )


def test_early_stopping_ends_at_the_best_round(classifier):
    (x, y, _), (new_x, new_y, _) = kinds(500), kinds(500, 1)
    model = classifier(n_estimators=300, early_stopping_rounds=5).fit(x, y, eval_set=[(new_x, new_y)])
    assert model.n_trees_ == 4 * (model.best_iteration_ + 1) < 400
    same = classifier(n_estimators=model.best_iteration_ + 1).fit(x, y)
    assert_array_equal(model.predict_proba(x), same.predict_proba(x))


@pytest.mark.parametrize(
    "params",
    [
        {"threshold": 0.3},
        {"threshold": "f1"},
        {"pos_label": 1},
        {"imbalance_alpha": 2},
        {"monotone_constraints": {0: 1}},
    ],
    ids=str,
)
def test_what_needs_two_classes_says_so(classifier, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} needs two classes, and there are 4"):
        classifier(**params).fit(*kinds(200)[:2])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(4004), "an identifier"),
        (np.arange(4004) % 1001, "1001 classes"),
        (np.arange(4004) % 200 * 50, "a number"),
        (np.arange(4004) % 3 / 2, "continuous"),
    ],
)
def test_labels_that_are_no_classes_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        fb.FocalBoostClassifier().fit(np.zeros((4004, 1)), labels)


def test_the_command_trains_predicts_and_reports(tmp_path):
    x, y, _ = kinds()
    x, labels, file = with_shops(x, y), np.array(["ok", "<b>", "=1+1", "a,b"])[y], tmp_path / "t.parquet"
    x.astype({"shop": str}).assign(label=labels).to_parquet(file)
    flags = ["--n-estimators", 8, "--class-weight", "ok=0.5"]
    command("train", file, "--model", tmp_path / "m.json", *flags)
    found = pd.read_csv(io.StringIO(command("predict", tmp_path / "m.json", file, "--contributions")))
    model = fb.FocalBoostClassifier(n_estimators=8, class_weight={"ok": 0.5}).fit(x, labels)
    assert list(found)[:6] == [*(f"probability_{name}" for name in model.classes_), "label", "contribution_<b>_x0"]
    assert_allclose(found.iloc[:, :4], model.predict_proba(x), atol=1e-6)
    assert_array_equal(found["label"].str.lstrip("'"), model.predict(x))
    assert_allclose(found.iloc[:, 5:], model.predict_contributions(x).reshape(len(y), -1), atol=1e-5)

    scores = json.loads(command("cv", file, *flags, "--json", "--compare", "--report", tmp_path / "r.html"))
    assert scores["f1"] == pytest.approx(np.mean([one["f1"] for one in scores["classes"].values()]))
    assert scores["classes"]["ok"]["rows"] == (y == 0).sum()
    assert scores["compare"]["weighted"]["class_weight"] == {"ok": 0.5}
    page = (tmp_path / "r.html").read_text()
    assert "4 classes" in page
    assert "<th>&lt;b&gt;</th>" in page
    assert "means over the classes" in command("cv", file, "--folds", 2, "--report", tmp_path / "r.html")
    assert json.loads(command("cv", file, *flags[:2], "--json", "--positive", "ok"))["positive"] == "ok"


@pytest.mark.gpu
def test_on_cuda(classifier):
    import cupy

    x, y, _ = kinds(600)
    x, weights, loss = x.round(1), np.arange(600) % 3, fb.Loss(n_classes=4, class_weight={2: 3})
    expected = classifier(n_estimators=3, class_weight={2: 3}).fit(x, y, weights)
    model = classifier(n_estimators=3, class_weight={2: 3}, device="cuda").fit(cupy.asarray(x), y, weights)
    assert_allclose(model.predict_proba(cupy.asarray(x)), expected.predict_proba(x), atol=2e-3)
    margin = np.ascontiguousarray(expected.decision_function(x))
    found = [cupy.asnumpy(part) for part in loss.gradients(cupy.asarray(margin), y)]
    assert_allclose(found, loss.gradients(margin, y), 1e-4)
