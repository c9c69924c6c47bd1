import importlib.util
import os
from functools import partial

import numpy as np
import pytest

import focalboost as fb

# OpenMP's workers spin by default, which on a busy machine slows XGBoost's small fits many times over.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def generate(rows=600, features=6, positive_rate=0.15, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features), dtype=np.float32)
    score = 2 * x[:, 0] + x[:, 1] * x[:, 2] + 0.3 * rng.logistic(size=rows)
    return x, (score > np.quantile(score, 1 - positive_rate)).astype(int)


@pytest.fixture
def data():
    return generate()


@pytest.fixture(params=["native", "xgboost"])
def engine(request):
    return request.param


@pytest.fixture
def classifier(engine):
    """Makes a small classifier, on each engine in turn."""
    return partial(fb.FocalBoostClassifier, engine=engine, n_estimators=12, learning_rate=0.3, max_depth=3, n_jobs=1)


def has_cuda():
    return any(device.name.startswith("cuda") for device in fb.devices())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        if not has_cuda():
            pytest.skip("not run: it needs a CUDA GPU")
        library = (getattr(item, "callspec", None) and item.callspec.params.get("library")) or "cupy"
        if importlib.util.find_spec(library) is None:
            pytest.skip(f"not run: it needs {library}")
