"""How a fit scales with the rows, and what happens at the limits of size. Linux only; needs 12 GiB of memory."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse
from compare import run
from numpy.lib.stride_tricks import as_strided
from workloads import Workload

from focalboost import FocalBoostClassifier


def scaling(features: int, entries: int = 0) -> None:
    smaller = None
    for rows in [100_000, 1_000_000, 10_000_000]:
        work = Workload(rows, features, 0.01, max_depth=6, rounds=30, entries=entries)
        runs = [found for _, found in run(work, ["focalboost"] * 3, "cpu")]
        seconds, peak = (min(found[column] for found in runs) for column in ["fit s", "peak MiB"])
        growth = f"; {seconds / smaller[0]:.1f}x the time, {peak / smaller[1]:.1f}x the memory" if smaller else ""
        print(f"{rows:,} x {features}: {seconds:.3f} s, {peak:.0f} MiB{growth}", flush=True)
        smaller = seconds, peak


def past_32_bits() -> None:
    """Only the last column tells the label, and its bins lie past cell 2^32. The rows overlap, to save memory."""
    rows, columns = 4_500_000, 1000
    values = np.random.default_rng(0).integers(100, size=rows + columns).astype(np.float32)
    x = as_strided(values, (rows, columns), (4, 4), writeable=False)
    y = x[:, -1] >= 98
    model = FocalBoostClassifier(n_estimators=3, learning_rate=1, max_depth=2, device="cpu").fit(x, y)
    assert model.feature_importances_[-1] == 1
    assert np.array_equal(model.predict(x), y)
    print(f"{rows * columns:,} cells: the right column, and every row right", flush=True)


def fit(x: object, rows: int, **params: int) -> None:
    FocalBoostClassifier(n_estimators=100, device="cpu").set_params(**params).fit(x, np.arange(rows) % 2)


def refusal(name: str, call: Callable[[], None]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    start = time.perf_counter()
    try:
        call()
    except (MemoryError, ValueError) as error:
        print(f"{name}: refused in {time.perf_counter() - start:.2f} s: {error}", flush=True)
    else:
        raise AssertionError(f"{name} was not refused")


def under_a_memory_cap() -> None:
    ones, small = partial(np.broadcast_to, np.float32(1)), np.eye(4)
    for name, call in {
        "too many columns": partial(fit, scipy.sparse.csr_array((4, 10_000_001)), 4),
        "too many columns for the memory": partial(fit, ones((4, 9_000_000)), 4),
        "too many cells for the memory": partial(fit, ones((1_000_000, 100_000)), 1_000_000),
        "too many entries for the memory": partial(fit, scipy.sparse.eye_array(9_000_000, format="csr"), 9_000_000),
        "too deep": partial(fit, small, 4, max_depth=33),
        "too many rounds": partial(fit, small, 4, n_estimators=10**7),
    }.items():
        # Forked, since a pickle of these arrays would hold every cell.
        process = multiprocessing.get_context("fork").Process(target=refusal, args=(name, call))
        process.start()
        process.join()
        assert process.exitcode == 0, name


if __name__ == "__main__":
    under_a_memory_cap()
    scaling(32)
    scaling(1000, entries=10)
    past_32_bits()
