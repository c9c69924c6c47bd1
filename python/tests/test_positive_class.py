"""One rule for the positive class, in the classifier, in `tune`, in the metrics and at the command line."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score, get_scorer

import focalboost as fb

# The rare label, the common one, and the positive one.
CASES = [("fraud", "legit", "fraud"), ("yes", "no", "yes"), (1, 2, 1), (0, 1, 1), (-1, 1, 1), (False, True, True)]


@pytest.mark.parametrize(("rare", "common", "positive"), CASES)
def test_python_and_the_command_choose_alike(rare, common, positive, data, tmp_path):
    x, y = pd.DataFrame(data[0]).add_prefix("x"), np.where(data[1], rare, common)
    x.assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    command("train", tmp_path / "t.csv", "--model", tmp_path / "m.json", "--n-estimators", 10, "--threshold", 0.5)
    for model in (
        fb.FocalBoostClassifier(n_estimators=10).fit(x, y),
        fb.FocalBoostClassifier.load_model(tmp_path / "m.json"),
    ):
        assert (model.pos_label_, model.classes_.tolist()) == (positive, sorted([rare, common]))
        assert get_scorer("roc_auc")(model, x, y) > 0.95
        probability = model.predict_proba(x)
        assert_array_equal(model.classes_[probability.argmax(1)], model.predict(x))
        assert_array_equal(model.decision_function(x) > 0, probability[:, 1] > 0.5)
        theirs = model.get_booster().predict(xgboost.DMatrix(x))
        assert_allclose(theirs, probability[:, model.classes_.tolist().index(positive)], atol=1e-5)


def test_the_positive_flag_is_kept_as_pos_label(data, tmp_path):
    x, y = pd.DataFrame(data[0]).add_prefix("x"), data[1] == 1
    x.assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    command("train", tmp_path / "t.csv", "--model", tmp_path / "m.json", "--n-estimators", 5, "--positive", "false")
    model = fb.FocalBoostClassifier.load_model(tmp_path / "m.json")
    assert model.pos_label is False
    assert_allclose(clone(model).fit(x, y).predict_proba(x), model.predict_proba(x), atol=1e-6)


def test_a_tie_goes_to_the_greater_label_and_pos_label_overrides():
    x, y = np.arange(8.0)[:, None], np.array([10, 9] * 4)
    fit = lambda **params: fb.FocalBoostClassifier(n_estimators=1, min_child_weight=0, **params).fit(x, y)  # noqa: E731
    assert (fit().pos_label_, fit(pos_label=9).pos_label_) == (10, 9)
    with pytest.raises(ValueError, match="pos_label is 'x'"):
        fit(pos_label="x")


def test_weights_thresholds_and_metrics_are_about_the_positive_class(classifier, data):
    x, y = data
    words = np.where(y, "fraud", "legit")
    settings = {"imbalance_alpha": 5, "threshold": 0.3, "eval_metric": "f1"}
    by_number = classifier(**settings).fit(x, y, eval_set=[(x, y)])
    by_word = classifier(**settings).fit(x, words, eval_set=[(x, words)])
    assert_array_equal(by_word.predict_proba(x), by_number.predict_proba(x)[:, ::-1])
    assert_array_equal(by_word.predict(x) == "fraud", by_number.predict(x))
    truth = f1_score(words, by_word.predict(x), pos_label="fraud")
    assert by_word.evals_result_["validation_0"]["f1"][-1] == pytest.approx(truth)
    assert fb.score("f1", words, by_word.predict_proba(x)[:, 0], threshold=0.3) == pytest.approx(truth)
    of_legit = fb.score("f1", words, by_word.predict(x) == "legit", pos_label="legit")
    assert of_legit == pytest.approx(f1_score(words, by_word.predict(x), pos_label="legit"))


def test_tune_scores_the_positive_class():
    x, y = generate(1500, positive_rate=0.05)
    words = np.where(y, "fraud", "legit")
    by_number, by_word, of_legit = (
        fb.tune(x, labels, "f1", n_trials=1, cv=2, progress=False, **named).best_score_
        for labels, named in ((y, {}), (words, {}), (words, {"pos_label": "legit"}))
    )
    assert by_word == by_number < 0.9 < of_legit
