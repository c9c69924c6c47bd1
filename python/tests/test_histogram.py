import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import focalboost as fb


@pytest.mark.parametrize("seed", range(8))
def test_sums_equal_numpys_and_are_the_same_bits_on_every_device(seed):
    rng = np.random.default_rng(seed)
    count, features, n_bins = rng.integers(1, 500), rng.integers(1, 70), [256, 7][seed % 2]
    bins = np.asarray(rng.integers(0, n_bins, (count, features), np.uint8), order="CF"[seed // 4])
    grad, hess = rng.standard_normal((2, count), dtype=np.float32)
    rows = [None, rng.integers(0, count, count // 2), []][seed % 3]
    chosen = np.arange(count) if rows is None else np.array(rows, int)
    expected = [[np.bincount(one[chosen], values[chosen], n_bins) for values in (grad, hess)] for one in bins.T]
    found = fb.histogram(bins, grad, hess, rows, n_bins)
    assert found.dtype == np.float64
    assert_allclose(found, np.transpose(expected, (0, 2, 1)), atol=1e-6)
    for device in fb.devices():
        assert_array_equal(fb.histogram(bins, grad, hess, rows, n_bins, device.name), found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_bins": 3}, "bin 3 is out of range"),
        ({"n_bins": 257}, "n_bins"),
        ({"bins": [[0], [256]]}, "bins holds 256"),
        ({"bins": [[0.5], [1]]}, "bins must hold integers"),
        ({"bins": [0, 1]}, "shape"),
        ({"rows": [2]}, "row index 2"),
        ({"rows": [-1]}, "rows holds -1"),
        ({"rows": [2**32]}, "out of range"),
        ({"rows": [True, False]}, "rows must hold integers"),
        ({"grad": [1]}, "lengths differ"),
        ({"hess": [1, np.inf]}, "infinite"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fb.histogram(**{"bins": [[0], [3]], "grad": [1, 2], "hess": [1, 1]} | change)
