"""The columns of frames and arrays, handed to the core as they are. The core decides what they mean."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from focalboost._core import Column

# Up to this many rows of text are quicker to hand over one by one than with all the categories that a frame declares.
FEW_ROWS = 64


@dataclass(frozen=True)
class Frame:
    """A table whose columns are converted only when they are asked for."""

    labels: list[Any]
    # From a position, and whether the categories that no row has can be left out.
    convert: Callable[[int, bool], Column]
    # The one array of floats behind it, if there is one. Each column would take microseconds.
    matrix: Callable[[], np.ndarray | None] = lambda: None

    def columns(self, positions: Iterable[int], *, only_used: bool) -> list[Column]:
        found = []
        for position in positions:
            try:
                found.append(self.convert(position, only_used))
            except ValueError as error:
                raise ValueError(f"column {self.labels[position]!r}: {error}") from None
        return found


def as_frame(table: Any) -> Frame | None:
    """The table as a frame, or None if it has no named columns."""
    if _is(table, "pandas", "DataFrame"):
        return _pandas_frame(table)
    if _is(table, "polars", "DataFrame"):
        return Frame(table.columns, lambda at, only_used: _polars_column(table.to_series(at), only_used))
    if hasattr(table, "__arrow_c_stream__") and not _is(table, "pandas", "Series"):
        fields = Column.from_stream(table).fields()
        return Frame([name for name, _ in fields], lambda at, _: fields[at][1])
    is_other_frame = hasattr(table, "columns") and hasattr(table, "to_pandas")
    return _pandas_frame(table.to_pandas()) if is_other_frame else None


def of_array(rows: Any) -> Frame:
    """An array or a list of rows, whose columns may hold anything."""
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if array.ndim != 2:
        raise ValueError(f"X must have the shape (rows, features), not {array.shape}")
    missing = np.ma.getmaskarray(array) if isinstance(array, np.ma.MaskedArray) else None
    array = np.asarray(array)
    return Frame(
        list(range(array.shape[1])),
        lambda at, _: _numpy_column(array[:, at], None if missing is None else missing[:, at]),
    )


def _is(value: Any, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], kind))


def _numpy_column(values: np.ndarray, missing: np.ndarray | None = None) -> Column:
    kind = values.dtype.kind
    if kind in "OUST":
        return Column.from_objects((values if missing is None else np.where(missing, np.array(None), values)).tolist())
    if kind in "Mm":
        values, missing = values.astype(f"{kind}8[us]"), np.isnat(values)
    elif not values.dtype.isnative or (kind == "f" and values.itemsize > 8):
        values = values.astype(np.float64 if kind == "f" else values.dtype.newbyteorder())
    if not (values.flags.c_contiguous and values.flags.aligned):
        values = values.copy()
    missing = None if missing is None else np.ascontiguousarray(missing)
    return Column.from_numpy(values.view(np.uint8), values.dtype.str[1:], missing)


def _pandas_frame(frame: Any) -> Frame:
    def matrix() -> np.ndarray | None:
        if frame.empty or set(frame.dtypes) not in ({np.dtype("f4")}, {np.dtype("f8")}):
            return None
        # Two views of an array overlap; two copies put together from separate columns do not.
        first_row = frame.iloc[:1]
        return frame.to_numpy() if np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()) else None

    # The public way makes a Series of each column, which takes longer than predicting for a row does.
    array_at = getattr(frame, "_get_column_array", lambda at: frame.iloc[:, at].array)
    return Frame(frame.columns.tolist(), lambda at, only_used: _pandas_column(array_at(at), only_used), matrix)


def _pandas_column(array: Any, only_used: bool) -> Column:
    pandas = sys.modules["pandas"]
    if isinstance(array, pandas.Categorical):
        codes, categories = array.codes.astype(np.int32), array.categories
        if only_used and len(codes) <= FEW_ROWS < len(categories):
            codes, categories = np.where(codes < 0, codes, np.arange(len(codes), dtype="i4")), categories.take(codes)
        is_numeric = isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "biuf"
        entries = _numpy_column(categories.to_numpy()) if is_numeric else Column.from_objects(categories.tolist())
        return Column.from_codes(codes, entries, bool(array.ordered))
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return Column.from_stream(array.__arrow_array__())
    if isinstance(array, pandas.arrays.PeriodArray):
        array = array.to_timestamp()
    if isinstance(array, pandas.arrays.DatetimeArray) and array.tz is not None:
        array = array.tz_convert(None)
    if isinstance(array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray):
        return _numpy_column(array.to_numpy(array.dtype.numpy_dtype, na_value=False), array.isna())
    values = np.asarray(array)
    return _numpy_column(values, pandas.isna(values) if values.dtype == object else None)


def _polars_column(series: Any, only_used: bool) -> Column:
    if only_used and len(series) <= FEW_ROWS:
        # Even asking for the type of an Enum copies its categories.
        values = series.to_list()
        if all(value is None or isinstance(value, str) for value in values):
            return Column.from_objects(values)
    # Arrow has no such types, and takes nulls in another form than polars gives them.
    if type(series.dtype).__name__ in ("Object", "Int128", "UInt128", "Null"):
        return Column.from_objects(series.to_list())
    return Column.from_stream(series)
