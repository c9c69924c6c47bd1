"""The CPU histogram kernel beside XGBoost's, in nanoseconds an update on one thread.

XGBoost's kernel cannot be called alone. Its time is what a round of stumps gains from 31 more columns, since such a
round builds one histogram of all rows. Ours is found in the same way, and also as the whole call from Python, which
includes quantisation and conversion.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xgboost
from compare import best_seconds

import focalboost as fb

ROWS, COLUMNS, TURNS = 1_000_000, 32, 20


def xgboost_round(bins: np.ndarray, labels: np.ndarray) -> Callable[[], Any]:
    data = xgboost.QuantileDMatrix(bins, labels)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 1, "nthread": 1}, data, 1)
    return partial(booster.update, data, 1)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    bins = rng.integers(255, size=(ROWS, COLUMNS), dtype=np.uint8)
    labels, first = rng.random(ROWS) < 0.01, bins[:, :1].copy()
    grad, hess = fb.Loss().gradients(rng.normal(-3, 1, ROWS), labels)
    ours = partial(fb.histogram, grad=grad, hess=hess, device="cpu")
    np.testing.assert_allclose(ours(bins)[5, :, 0], np.bincount(bins[:, 5], grad, 256), atol=1e-4)

    calls = [xgboost_round(bins, labels), xgboost_round(first, labels)]
    calls += [partial(ours, bins), partial(ours, first)]
    turns = [[best_seconds(call, 0.05) for call in calls] for _ in range(TURNS)]
    seconds = list(map(min, *turns))
    per_column = {
        "xgboost": (seconds[0] - seconds[1]) / (COLUMNS - 1),
        "focalboost": (seconds[2] - seconds[3]) / (COLUMNS - 1),
        "whole call": seconds[2] / COLUMNS,
    }
    for name, taken in per_column.items():
        print(f"{name:12}{1e9 * taken / ROWS:.2f} ns an update, {per_column['xgboost'] / taken:.2f}x")


if __name__ == "__main__":
    main()
