"""How rows are held out, and what was predicted for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from focalboost import _core, _cuda
from focalboost._arrays import by_row, check_vector


@dataclass(frozen=True)
class HeldOut:
    """`rows` are places among the training rows, or None for an evaluation set."""

    rows: np.ndarray | None
    probabilities: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None

    def by_training_row(self, count: int) -> np.ndarray:
        """Each training row's probability, or row of them, or NaN if it was not held out."""
        probabilities = by_row(self.probabilities, len(self.labels))
        found = np.full((count, *probabilities.shape[1:]), np.nan, np.float32)
        if self.rows is not None:
            found[self.rows] = probabilities
        return found

    def threshold(self, goal: str) -> float:
        threshold = _core.choose_threshold(goal, self.labels, self.probabilities, self.weights)
        if threshold is None:
            raise ValueError(f"no threshold reaches {goal} on the held-out rows")
        return threshold


def group_codes(groups: Any) -> np.ndarray | None:
    return None if groups is None else _ranks(np.asarray(_cuda.to_host(groups)), "groups").astype(np.uint32)


def time_order(time: Any) -> np.ndarray | None:
    """Numbers in the order of the times."""
    if time is None:
        return None
    values = np.asarray(_cuda.to_host(time))
    if values.size and isinstance(values.flat[0], str | bytes):
        try:
            values = values.astype("datetime64[us]")
        except ValueError as error:
            raise ValueError(f"time must hold numbers, dates, or text such as 2026-01-31: {error}") from None
    return _ranks(values, "time").astype(np.float64)


def _ranks(values: np.ndarray, name: str) -> np.ndarray:
    check_vector(values.shape, name)
    try:
        distinct, ranks = np.unique(values.reshape(-1), return_inverse=True)
        is_whole = all(value is not None and value == value for value in distinct[-1:]) and (distinct == distinct).all()
    except TypeError:
        is_whole = False
    if not is_whole:
        raise ValueError(f"{name} must hold a value of one kind for every row, with none missing")
    return ranks
