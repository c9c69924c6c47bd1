import importlib.util
import os
import subprocess
import sys
from functools import partial

import bare_cupy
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


def command(*arguments):
    run = subprocess.run([sys.executable, "-m", "focalboost", *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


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


@pytest.fixture(autouse=True)
def _gpu(request, monkeypatch):
    """Skips a test that is marked `gpu` unless it can run. Without CuPy itself, `bare_cupy` takes that name."""
    if not request.node.get_closest_marker("gpu"):
        return
    if not any(device.name.startswith("cuda") for device in fb.devices()):
        assert "FOCALBOOST_NEED_CUDA" not in os.environ, "there is no CUDA device"
        pytest.skip("it needs a CUDA device, or scripts/simulated-gpu")
    library = request.getfixturevalue("library") if "library" in request.fixturenames else None
    if library and importlib.util.find_spec(library) is None:
        pytest.skip(f"it needs {library} and a real card")
    if library == "bare_cupy" or importlib.util.find_spec("cupy") is None:
        monkeypatch.setitem(sys.modules, "cupy", bare_cupy)


def softmax_objective(margin, rows):
    """The cross-entropy of many classes, with the hessian that XGBoost 3.2 gives it."""
    p = np.exp(margin) / np.exp(margin).sum(1, keepdims=True)
    return p - np.eye(p.shape[1])[rows.get_label().astype(int)], 2 * p * (1 - p)
