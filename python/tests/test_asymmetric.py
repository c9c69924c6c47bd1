import pickle

import numpy as np
import pytest
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit

import focalboost as fb

GAMMAS = [(0, 4), (1, 2.5), (3, 0)]


@pytest.mark.parametrize(("positive", "negative"), GAMMAS)
def test_each_class_has_its_own_gamma(positive, negative):
    def value(margin, label):
        p = expit(margin)
        return -3 * label * (1 - p) ** positive * np.log(p) - (1 - label) * p**negative * np.log1p(-p)

    loss = pickle.loads(pickle.dumps(fb.Loss(positive, 3, "exact", focal_gamma_negative=negative)))
    margin, label, step = np.linspace(-6, 6, 99), np.tile([0, 1, 0.3], 33), 1e-3
    below, at, above = (value(margin + side * step, label) for side in (-1, 0, 1))
    assert_allclose(loss.value(margin, label), at, 1e-4)
    expected = [(above - below) / (2 * step), (above - 2 * at + below) / step**2]
    assert_allclose(loss.gradients(margin, label), expected, 1e-3, 1e-6)
    for rate in (0.01, 0.25, 0.5, 0.9):
        best = minimize_scalar(value, bounds=(-12, 12), args=(rate,)).x
        assert loss.intercept([0, 1], [1 - rate, rate]) == pytest.approx(best, abs=1e-3)
        assert loss.true_rate([best]) == pytest.approx([rate], 1e-3)


@pytest.mark.parametrize(("positive", "negative"), GAMMAS)
def test_a_fit_gives_true_rates_and_keeps_its_loss(classifier, positive, negative, tmp_path):
    x, y = generate(3000, positive_rate=0.05)
    model = classifier(focal_gamma=positive, focal_gamma_negative=negative).fit(x, y)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(0.05, 0.02)
    assert not np.allclose(model.predict_proba(x), classifier(focal_gamma=positive).fit(x, y).predict_proba(x))
    model.save_model(tmp_path / "m.json")
    assert fb.FocalBoostClassifier.load_model(tmp_path / "m.json").focal_gamma_negative == negative


def test_equal_gammas_are_the_usual_loss_and_a_wrong_one_is_named(classifier, data):
    usual = classifier().fit(*data).predict_proba(data[0])
    assert_array_equal(classifier(focal_gamma_negative=2).fit(*data).predict_proba(data[0]), usual)
    with pytest.raises(ValueError, match="focal_gamma_negative must be from 0"):
        fb.Loss(focal_gamma_negative=-1)
