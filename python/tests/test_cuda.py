"""Arrays in CUDA memory. What needs no GPU is tested on described arrays that do not exist."""

import importlib
import sys

import bare_cupy
import numpy as np
import pytest
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal

import focalboost as fb
from focalboost import _cuda

on_each_library = pytest.mark.parametrize("library", ["bare_cupy", "cupy", "torch"])


class Described:
    """Host memory that claims to be on a GPU."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape
        self.__cuda_array_interface__ = array.__array_interface__


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_layout_addresses_every_cell(dtype):
    whole = np.arange(60, dtype=dtype).reshape(6, 10)
    for array in (whole, whole.T, whole[1::2, 2::3], whole[0], whole[:, 3]):
        pointer, is_f64, shape, strides = _cuda.layout(array.__array_interface__)
        assert (pointer, is_f64) == (array.ctypes.data, dtype is np.float64)
        assert_array_equal(array.flat[0] + np.tensordot(strides, np.indices(shape), 1), array.reshape(len(array), -1))


@pytest.mark.parametrize(
    ("x", "message"),
    [(np.zeros((2, 2), int), "float32 or float64"), (np.zeros((2, 2))[::-1], "strides"), (np.zeros(2), "shape")],
)
def test_what_cannot_be_read_is_named(x, message):
    with pytest.raises(ValueError, match=message):
        fb.FocalBoostClassifier().fit(Described(x), [0, 1])


def test_memory_that_no_gpu_holds_is_a_clear_error():
    with pytest.raises((RuntimeError, ValueError), match="CUDA"):
        fb.FocalBoostClassifier().fit(Described(np.eye(2)), [0, 1])


def to_gpu(library, array):
    module = importlib.import_module(library)
    return module.as_tensor(array, device="cuda") if library == "torch" else module.asarray(array)


def from_gpu(library, array):
    assert type(array).__module__.split(".")[0] == library
    return array.detach().cpu().numpy() if library == "torch" else array.get()


@pytest.mark.gpu
@on_each_library
def test_the_loss_stays_on_the_gpu(library):
    x, y = generate(10_001)
    margin, weight, loss = x.astype(float)[:, 0], np.abs(x[:, 1]), fb.Loss(1.5, 3)
    there = (to_gpu(library, x.astype(float))[:, 0], to_gpu(library, y), weight)
    found = [*loss.gradients(*there), loss.value(*there), loss.probability(there[0])]
    expected = [*loss.gradients(margin, y, weight), loss.value(margin, y, weight), loss.probability(margin)]
    assert_allclose([from_gpu(library, one) for one in found], expected, 1e-4, 1e-7)
    assert loss.intercept(there[1]) == loss.intercept(y)


@pytest.mark.gpu
def test_the_stream_that_an_array_names_is_waited_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", bare_cupy)
    with bare_cupy.non_blocking_stream():
        margin = bare_cupy.asarray(np.full(1000, 2, np.float32))
        assert_allclose(fb.Loss(0).probability(margin).get(), 1 / (1 + np.exp(-2)), 1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_work_on_another_stream_is_waited_for(library):
    module = importlib.import_module(library)
    margin = to_gpu(library, np.zeros(20_000_000, np.float32))
    module.cuda.synchronize() if library == "torch" else module.cuda.Device().synchronize()
    with module.cuda.stream(module.cuda.Stream()) if library == "torch" else module.cuda.Stream(non_blocking=True):
        fb.Loss(0).probability(margin)
        for _ in range(256):
            margin += 1 / 128
        assert_allclose(from_gpu(library, fb.Loss(0).probability(margin)), 1 / (1 + np.exp(-2)), 1e-4)


@pytest.mark.gpu
@on_each_library
def test_the_classifier_stays_on_the_gpu(library, engine):
    x, y = generate(5000)
    there = to_gpu(library, x)
    model = fb.FocalBoostClassifier(n_estimators=10, engine=engine)
    model.fit(there, to_gpu(library, y), eval_set=[(there, y)])
    assert model.device_.startswith("cuda")
    assert model.score(x, y) > 0.9
    for predict in (model.decision_function, model.predict_proba, model.predict):
        assert_allclose(from_gpu(library, predict(there)), predict(x), atol=1e-5)
