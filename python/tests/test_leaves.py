import numpy as np
import pytest
import xgboost
from conftest import generate
from numpy.testing import assert_allclose

import focalboost as fb


@pytest.mark.parametrize("seed", range(6))
def test_the_trees_are_xgboosts(seed):
    rng, (x, y) = np.random.default_rng(seed), generate(3000, seed=seed)
    x, limits = x.round(1), {"max_leaves": int(rng.integers(2, 30)), "max_depth": int(rng.choice([0, 4, 7]))}
    params = {**limits, "grow_policy": ["lossguide", "lossguide", "depthwise"][seed % 3], "base_score": 0.2}
    rows = xgboost.DMatrix(x, y, weight=(weights := rng.uniform(1, 2, len(y))))
    expected = xgboost.train({"objective": "binary:logistic", "eta": 0.1, **params}, rows, 4).predict(rows)
    for device in fb.devices():
        model = fb.FocalBoostClassifier(0, n_estimators=4, device=device.name, **params).fit(x, y, weights)
        assert_allclose(model.predict_proba(x)[:, 1], expected, atol=1e-5)


def test_the_limit_holds_in_the_automatic_fit_beside_constraints(engine, data):
    params = {"grow_policy": "lossguide", "max_leaves": 5, "monotone_constraints": {1: 1}}
    model, x = fb.FocalBoostClassifier(engine=engine, **params).fit(*data), data[0]
    assert max(len(set(leaves)) for leaves in model.apply(x).T) == 5
    assert (model.decision_function(x + np.eye(6, dtype=np.float32)[1]) >= model.decision_function(x)).all()
