"""The CPU histogram kernel beside XGBoost's, in nanoseconds an update on one thread.

XGBoost's kernel cannot be called alone. Its time is what a round of stumps gains from 32 more columns, since such a
round builds one histogram of all rows. Ours is the whole call from Python, with quantisation and conversion.
"""

import os

import numpy as np
import xgboost
from compare import best_seconds

import focalboost as fb

ROWS, COLUMNS, ROUNDS = 1_000_000, 32, 20


def xgboost_round(bins: np.ndarray, labels: np.ndarray) -> float:
    data = xgboost.QuantileDMatrix(bins, labels)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 1, "nthread": 1}, data, 1)
    return min(best_seconds(lambda: booster.update(data, 1), 0.05) for _ in range(ROUNDS))


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    bins = rng.integers(255, size=(ROWS, COLUMNS + 1), dtype=np.uint8)
    labels = rng.random(ROWS) < 0.01
    grad, hess = fb.Loss().gradients(rng.normal(-3, 1, ROWS), labels)
    ours = np.ascontiguousarray(bins[:, 1:])
    found = fb.histogram(ours, grad, hess, device="cpu")
    np.testing.assert_allclose(found[5, :, 0], np.bincount(ours[:, 5], grad, 256), atol=1e-4)

    seconds = {
        "xgboost": xgboost_round(bins, labels) - xgboost_round(bins[:, :1], labels),
        "focalboost": best_seconds(lambda: fb.histogram(ours, grad, hess, device="cpu"), 1),
    }
    for name, taken in seconds.items():
        print(f"{name:12}{1e9 * taken / (ROWS * COLUMNS):.2f} ns an update, {seconds['xgboost'] / taken:.2f}x")


if __name__ == "__main__":
    main()
