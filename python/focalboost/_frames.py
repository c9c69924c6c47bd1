"""The columns of pandas and polars frames, as numbers or as coded categories."""

import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Coded:
    """A categorical column: each code is a position in `categories`, or -1 where the value is missing."""

    categories: list[Any]
    codes: np.ndarray


Column = np.ndarray | Coded


def _is(frame: Any, library: str) -> bool:
    return library in sys.modules and isinstance(frame, sys.modules[library].DataFrame)


def as_frame(table: Any) -> Any:
    """A pandas or polars frame, or None if the table has no named columns."""
    if _is(table, "pandas") or _is(table, "polars"):
        return table
    is_other_frame = hasattr(table, "columns") and hasattr(table, "to_pandas")
    return table.to_pandas() if is_other_frame else None


def columns(frame: Any, positions: Iterable[int], categorical: Container[int] = ()) -> list[Column]:
    """The columns at these positions. Contiguous floats are not copied. The results in `categorical` are coded."""
    if _is(frame, "polars"):
        return [_polars_column(frame.to_series(source), at in categorical) for at, source in enumerate(positions)]
    every = [column for _, column in frame.items()]
    return [_pandas_column(every[source], at in categorical) for at, source in enumerate(positions)]


def as_matrix(frame: Any) -> np.ndarray | None:
    """The one array of floats behind a pandas frame, if there is one. Each column would take microseconds."""
    if _is(frame, "polars") or frame.empty or set(frame.dtypes) not in ({np.dtype("f4")}, {np.dtype("f8")}):
        return None
    # Two views of an array overlap; two copies put together from separate columns do not.
    first_row = frame.iloc[:1]
    return frame.to_numpy() if np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()) else None


def _unusable(name: Any, kind: Any) -> ValueError:
    return ValueError(f"column {name!r} holds {kind} values; a feature must be numbers, strings or categories")


def _pandas_column(column: Any, is_categorical: bool) -> Column:
    pandas = sys.modules["pandas"]
    if isinstance(column.dtype, pandas.CategoricalDtype):
        return Coded(column.dtype.categories.tolist(), column.array.codes)
    if not is_categorical and column.dtype in (np.float32, np.float64):
        return np.require(column.to_numpy(), requirements=["C", "A"])
    kind = pandas.api.types.infer_dtype(column)
    if is_categorical or kind == "string":
        codes, categories = pandas.factorize(column, sort=not is_categorical)
        return Coded(categories.tolist(), codes)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return np.require(column.to_numpy(np.float32, na_value=np.nan), requirements=["C", "A"])
    if column.isna().all():
        return np.full(len(column), np.nan, np.float32)
    raise _unusable(column.name, kind)


def _polars_column(column: Any, is_categorical: bool) -> Column:
    polars = sys.modules["polars"]
    if column.dtype == polars.Enum:
        codes = column.to_physical().cast(polars.Int32)
        return Coded(column.dtype.categories.to_list(), codes.fill_null(-1).to_numpy())
    if column.dtype == polars.Categorical:
        column = column.cast(polars.String)
    if column.dtype == polars.String or (is_categorical and column.dtype != polars.Null):
        distinct = column.drop_nulls().unique().sort()
        codes = column.replace_strict(distinct, np.arange(len(distinct)), default=-1, return_dtype=polars.Int32)
        return Coded(distinct.to_list(), codes.to_numpy())
    if not (column.dtype.is_numeric() or column.dtype in (polars.Boolean, polars.Null)):
        raise _unusable(column.name, column.dtype)
    numbers = column if column.dtype == polars.Float64 else column.cast(polars.Float32)
    return np.require(numbers.to_numpy(), requirements=["C", "A"])
