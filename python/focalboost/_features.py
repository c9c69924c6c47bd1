"""From the user's features to the core's, with columns and categories matched by name."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from focalboost import _core, _cuda, _frames

Label = bool | int | float | str
# Columns by name or position, or a mask with one boolean for each.
Chosen = Sequence[str | int | bool] | np.ndarray | None
DECIMAL_COMMAS = {None: None, ".": False, "point": False, ",": True, "comma": True}


def plain(value: Any) -> Label:
    """A class as a model file holds it. Intervals, dates and the like go by their text."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, int):
        return value if abs(value) < 2**63 else str(value)
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


@dataclass(frozen=True)
class Columns:
    """The features that a model is trained on, and how they were read."""

    count: int
    names: list[str] | None = None
    categories: dict[int, list[Label]] = field(default_factory=dict)
    # pandas numbers columns that were given no names. That orders them, but an array need not have them.
    is_named: bool = False
    # These parts of the core's schema, as they are in its JSON.
    readings: Sequence[dict[str, Any]] = ()
    ignored: Sequence[dict[str, Any]] = ()
    libsvm_indices: dict[str, int] | None = None

    @classmethod
    def of(cls, x: Any, classifier: Any) -> tuple[Self, _core.Table]:
        """The columns of training data under a classifier's parameters, and the data."""
        if classifier.decimal not in list(DECIMAL_COMMAS):
            raise ValueError(f'decimal must be "." or ",", not {classifier.decimal!r}')
        frame, names, n_jobs = _frames.as_frame(x), None, _jobs(classifier.n_jobs)
        if frame is not None:
            names = list(map(str, frame.labels))
        elif classifier.categorical_features is not None and np.size(classifier.categorical_features):
            frame = _array_as_frame(x)
        else:
            table, count = _unnamed(x)
            if isinstance(table, np.ndarray) and table.dtype == np.float64:
                _warn(_core.learn_floats(table, None, n_jobs)[1])
            return cls(count), table
        is_named = names is not None and all(isinstance(label, str) for label in frame.labels)
        categorical = _chosen(classifier.categorical_features, "categorical_features", frame.labels)
        numeric = _chosen(classifier.numeric_features, "numeric_features", frame.labels)
        if not categorical and (matrix := frame.matrix()) is not None:
            table, count = _unnamed(matrix)
            readings, notes = _core.learn_floats(table, names, n_jobs)
            _warn(notes)
            return cls(count, names, {}, is_named, json.loads(readings)), table
        found = frame.columns(range(len(frame.labels)), only_used=False)
        comma = DECIMAL_COMMAS[classifier.decimal]
        encoded, text = _core.learn_frame(found, names, (categorical, numeric), comma, n_jobs)
        _warn(encoded.warnings)
        schema = json.loads(text)
        # The core calls a column whose name is empty as pandas does; here the frame's own names must match.
        left_out = {column["position"] for column in schema.get("ignored", ())}
        schema["feature_names"] = names and [name for at, name in enumerate(names) if at not in left_out]
        return cls._of_schema(schema, len(schema["readings"]), is_named), encoded

    @classmethod
    def of_model(cls, model: _core.Model) -> tuple[Self, np.ndarray]:
        """The columns of a loaded model, and its classes."""
        schema = json.loads(model.schema)
        columns = cls._of_schema(schema, model.features, is_named=False)
        is_named = columns.input_names not in (None, list(map(str, range(columns.width))))
        return replace(columns, is_named=is_named), np.array(schema["classes"])

    @classmethod
    def _of_schema(cls, schema: dict[str, Any], count: int, is_named: bool) -> Self:
        categories = {int(at): one for at, one in schema["categories"].items()}
        optional = {key: schema[key] for key in ("readings", "ignored", "libsvm_indices") if key in schema}
        return cls(count, schema["feature_names"], categories, is_named, **optional)

    def schema(self, classes: np.ndarray) -> str:
        stored = [plain(label) for label in classes]
        parts = {"categories": self.categories, "readings": self.readings, "ignored": self.ignored}
        return json.dumps({"feature_names": self.names, "classes": stored, **parts})

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def width(self) -> int:
        """The number of columns in training, with the ignored ones."""
        return self.count + len(self.ignored)

    @cached_property
    def kept(self) -> list[int]:
        """Where each feature stood among those columns."""
        left_out = {column["position"] for column in self.ignored}
        return [position for position in range(self.width) if position not in left_out]

    @property
    def input_names(self) -> list[str] | None:
        """The names of those columns."""
        if self.names is None:
            return None
        names = list(self.names)
        for column in self.ignored:
            names.insert(column["position"], column["name"])
        return names

    @property
    def ignored_names(self) -> list[str | int]:
        """The names of the ignored columns, or their positions if the columns have none."""
        return [column["name" if self.is_named else "position"] for column in self.ignored]

    @cached_property
    def are_floats(self) -> bool:
        """Whether an array of floats holds the features as they are."""
        return not self.categories and all(reading["kind"] != "times" for reading in self.readings)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values by feature along the last axis, with a 0 put in for each column that training ignored."""
        before = [column["position"] - earlier for earlier, column in enumerate(self.ignored)]
        return np.insert(values, before, 0, axis=-1) if before else values

    def match(self, x: Any, n_jobs: int | None = None) -> _core.Table:
        """Other data, in the order and with the category codes of the training data."""
        frame = _frames.as_frame(x)
        if frame is not None:
            positions = self._positions(frame.labels)
            is_as_trained = self.are_floats and positions == list(range(len(frame.labels)))
            if is_as_trained and (matrix := frame.matrix()) is not None:
                table = _unnamed(matrix)[0]
                _warn(self._encoder.warnings(table, self.names))
                return table
        elif self.categories and self.is_named:
            raise ValueError("the model has categorical features, so X must be a data frame")
        else:
            if self.are_floats and not (self.ignored and np.shape(x)[1:] == (self.width,)):
                table, count = _unnamed(x)
            else:
                frame = _array_as_frame(x)
                count = len(frame.labels)
            positions = self._by_position(count)
            if self.is_named:
                warnings.warn("X does not have valid feature names, so its columns are taken by position", stacklevel=4)
            if frame is None:
                return table
        encoded = self._encoder.encode(frame.columns(positions, only_used=True), self.names, _jobs(n_jobs))
        _warn(encoded.warnings)
        return encoded

    @cached_property
    def _encoder(self) -> _core.Encoder:
        return _core.Encoder(self.schema(np.array([0, 1])), self.count)

    def _by_position(self, count: int) -> list[int]:
        if count in (self.width, self.count):
            return self.kept if count == self.width else list(range(count))
        message = f"X has {count} features, but FocalBoostClassifier is expecting {self.width} features as input"
        if self.libsvm_indices and count == self.count - self.libsvm_indices["first_feature"]:
            message += ". It was trained on a LIBSVM file that counts from 1: train it with --first-index 1"
        raise ValueError(message)

    def _positions(self, labels: list[Any]) -> list[int]:
        given = list(map(str, labels))
        if given == self.names:
            return list(range(self.count))
        if self.names is None:
            positions = self._by_position(len(given))
            if labels != list(range(len(given))):
                warnings.warn("X has feature names that the model lacks, so it is read by position", stacklevel=5)
            return positions
        if self.ignored and given == self.input_names:
            return self.kept
        position = {name: at for at, name in enumerate(given)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(f"X lacks {len(absent)} of the model's feature names, such as {absent[:5]}")
        if len(position) < len(given) or len(set(self.names)) < self.count:
            raise ValueError("feature names repeat, so the columns must be exactly those of the training data")
        return [position[name] for name in self.names]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=4)


def _jobs(n_jobs: Any) -> int | None:
    """A wrong `n_jobs` is left to the check of all the parameters."""
    return int(n_jobs) if isinstance(n_jobs, int | np.integer) and abs(int(n_jobs)) < 2**31 else None


def _chosen(chosen: Chosen, parameter: str, labels: list[Any]) -> list[int]:
    """The positions of the columns that a parameter names."""
    items = [] if chosen is None else [chosen] if isinstance(chosen, str | int) else list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(labels):
            raise ValueError(f"{parameter} has {len(items)} booleans for {len(labels)} columns")
        return [position for position, item in enumerate(items) if item]
    positions: dict[Any, int] = {position: position % len(labels) for position in range(-len(labels), len(labels))}
    positions |= {str(label): position for position, label in enumerate(labels)}
    if absent := [item for item in items if not isinstance(item, str | int | np.integer) or item not in positions]:
        raise ValueError(
            f"{parameter} has {absent}, which are neither names nor positions of X's {len(labels)} columns"
        )
    return [positions[item] for item in items]


def _array_as_frame(x: Any) -> _frames.Frame:
    if sparse.issparse(x) or _cuda.is_cuda(x):
        raise ValueError("with categorical or ignored columns, X must be a data frame or a dense array on the host")
    return _frames.of_array(x)


def _float_types(x: Any) -> list[type[np.floating[Any]]]:
    """The first is what other types become: f64 unless f32 surely holds them, so that the core sees what it rounds."""
    has_integers = isinstance(x, np.ndarray) and x.dtype.kind in "biu" and x.size
    is_exact = has_integers and -(2**24) < int(x.min()) <= int(x.max()) < 2**24
    is_narrow = is_exact or sparse.issparse(x) or getattr(x, "dtype", None) == np.float16
    return [np.float32, np.float64] if is_narrow else [np.float64, np.float32]


def _unnamed(x: Any) -> tuple[_core.Table, int]:
    """An array or sparse matrix, and its number of columns."""
    if _cuda.is_cuda(x):
        if len(x.shape) != 2:
            raise ValueError(f"X must have the shape (rows, features), not {tuple(x.shape)}")
        return _cuda.view(x), x.shape[1]
    if isinstance(x, np.ma.MaskedArray):
        x = np.ma.filled(x.astype(np.float64), np.nan)
    is_plain = type(x) in (np.ndarray, sparse.csr_matrix, sparse.csr_array) and x.ndim == 2 and all(x.shape)
    if not (is_plain and x.dtype in (np.float32, np.float64)):
        x = check_array(x, accept_sparse="csr", dtype=_float_types(x), ensure_all_finite=False, input_name="X")
    if sparse.issparse(x):
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        indices = x.indices.view(np.uint32) if x.indices.itemsize == 4 else x.indices.astype(np.uint32)
        parts = (x.indptr.astype(np.uint64), np.ascontiguousarray(indices), np.ascontiguousarray(x.data))
        return (*parts, x.shape[1]), x.shape[1]
    is_readable = x.flags.aligned and all(stride >= 0 and stride % x.itemsize == 0 for stride in x.strides)
    return np.asarray(x if is_readable else x.copy()), x.shape[1]
