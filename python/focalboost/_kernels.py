"""The devices, and the histogram kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from focalboost import _core
from focalboost._arrays import floats, row_indices, unsigned


@dataclass(frozen=True)
class Device:
    """A usable device. `name` is a value for the `device` parameter."""

    name: str
    description: str


def devices() -> list[Device]:
    """The usable devices, the CPU first."""
    return [Device(*device) for device in _core.devices()]


def histogram(bins: Any, grad: Any, hess: Any, rows: Any = None, n_bins: int = 256, device: str = "auto") -> np.ndarray:
    """The sums of `grad` and `hess` in each bin of each feature, as float64 of shape (features, n_bins, 2).

    `bins` is uint8 of shape (rows, features), and `rows` lists the rows to add; one listed twice counts twice. Values
    are added in fixed point, 30 bits below the largest, so every device and row order gives the same bits.
    """
    if not isinstance(n_bins, int | np.integer) or not 1 <= n_bins <= 256:
        raise ValueError(f"n_bins must be a whole number from 1 to 256, not {n_bins!r}")
    bins = unsigned(bins, np.uint8, "bins")
    if bins.ndim != 2:
        raise ValueError(f"bins must have the shape (rows, features), not {bins.shape}")
    if n_bins < 256 and (highest := bins.max(initial=0)) >= n_bins:
        raise ValueError(f"the bin {highest} is out of range: n_bins is {n_bins}")
    listed = None if rows is None else row_indices(rows, "rows")
    return _core.histogram(bins, floats(grad, "grad"), floats(hess, "hess"), listed, n_bins, device)
