"""Vectors in the form that the core takes."""

from typing import Any

import numpy as np

from focalboost import _cuda


def check_vector(shape: tuple[int, ...], name: str) -> None:
    if len(shape) > 2 or (len(shape) == 2 and shape[1] != 1):
        raise ValueError(f"{name} must hold one value for each row, but its shape is {tuple(shape)}")


def floats(values: Any, name: str) -> np.ndarray:
    """A contiguous vector of f32 on the host, which is `values` itself where that is one."""
    array = values if type(values) is np.ndarray else np.asanyarray(_cuda.to_host(values))
    check_vector(array.shape, name)
    if type(array) is np.ndarray and array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned:
        return array.reshape(-1)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        with np.errstate(over="ignore"):
            return np.asarray(np.ma.filled(array.astype(np.float32), np.nan)).reshape(-1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from error


def optional_floats(values: Any, name: str) -> np.ndarray | None:
    return None if values is None else floats(values, name)


def unsigned(values: Any, dtype: type[np.unsignedinteger], name: str) -> np.ndarray:
    """Indices as a contiguous array of a type that they all fit."""
    array = np.asarray(values)
    if array.dtype != dtype and array.size:
        if array.dtype.kind not in "iu":
            raise ValueError(f"{name} must hold integers, not {array.dtype}")
        for extreme in (array.min(), array.max()):
            if not 0 <= extreme <= np.iinfo(dtype).max:
                raise ValueError(f"{name} holds {extreme}, which is out of range")
    return np.require(array, dtype, ["C", "A"])


def row_indices(values: Any, name: str) -> np.ndarray:
    check_vector(np.shape(values), name)
    return unsigned(values, np.uint32, name).reshape(-1)


def by_class(values: Any, name: str, classes: int) -> np.ndarray:
    """A value for each row or, with more than two classes, a row of them, as the core takes it: class after class."""
    if classes == 2:
        return floats(values, name)
    table = np.asarray(_cuda.to_host(values))
    if table.ndim != 2 or table.shape[1] != classes:
        raise ValueError(f"{name} must have a column for each of {classes} classes, not the shape {table.shape}")
    return floats(table.ravel("F"), name)


def by_row(values: np.ndarray, rows: int) -> np.ndarray:
    """The reverse of `by_class`."""
    return values if len(values) == rows else values.reshape((rows, -1), order="F")
