"""From the user's features to the core's, with columns and categories matched by name."""

from __future__ import annotations

import json
import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from focalboost import _core, _cuda, _frames
from focalboost._frames import Coded, Column

Label = bool | int | float | str


def plain(value: Any) -> Label:
    """A class or category as a model file holds it. Intervals, dates and the like go by their text."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, int):
        return value if abs(value) < 2**63 else str(value)
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


def _spelling(category: Label) -> str:
    return str(int(category) if isinstance(category, float) and category.is_integer() else category)


def _has_text(categories: list[Label]) -> bool:
    return any(isinstance(category, str) for category in categories)


@dataclass(frozen=True)
class Columns:
    """The features that a model is trained on."""

    count: int
    names: list[str] | None = None
    categories: dict[int, list[Label]] = field(default_factory=dict)
    # pandas numbers columns that were given no names. That orders them, but an array need not have them.
    is_named: bool = False

    @classmethod
    def of(cls, x: Any) -> tuple[Self, _core.Table]:
        """The columns of training data, and the data."""
        frame = _frames.as_frame(x)
        if frame is None:
            table, count = _unnamed(x)
            return cls(count), table
        labels = list(frame.columns)
        names, is_named = list(map(str, labels)), all(isinstance(label, str) for label in labels)
        if (matrix := _frames.as_matrix(frame)) is not None:
            return cls(len(names), names, {}, is_named), _unnamed(matrix)[0]
        found = _frames.columns(frame, range(len(names)))
        categories = {at: list(map(plain, one.categories)) for at, one in enumerate(found) if isinstance(one, Coded)}
        columns = cls(len(names), names, categories, is_named)
        return columns, columns._numbers(found)

    @classmethod
    def of_model(cls, model: _core.Model) -> tuple[Self, np.ndarray]:
        """The columns of a loaded model, and its classes."""
        schema = json.loads(model.schema)
        names, categories = schema["feature_names"], {int(at): one for at, one in schema["categories"].items()}
        is_named = names not in (None, list(map(str, range(model.features))))
        return cls(model.features, names, categories, is_named), np.array(schema["classes"])

    def schema(self, classes: np.ndarray) -> str:
        stored = [plain(label) for label in classes]
        return json.dumps({"feature_names": self.names, "categories": self.categories, "classes": stored})

    def match(self, x: Any) -> _core.Table:
        """Other data, in the order and with the category codes of the training data."""
        frame = _frames.as_frame(x)
        if frame is None:
            if self.categories:
                raise ValueError("the model has categorical features, so X must be a data frame")
            table, count = _unnamed(x)
            self._check_count(count)
            if self.is_named:
                warnings.warn("X does not have valid feature names, so its columns are taken by position", stacklevel=4)
            return table
        positions = self._positions(list(frame.columns))
        is_as_trained = not self.categories and positions == list(range(frame.shape[1]))
        if is_as_trained and (matrix := _frames.as_matrix(frame)) is not None:
            return _unnamed(matrix)[0]
        return self._numbers(_frames.columns(frame, positions, self.categories))

    def _check_count(self, count: int) -> None:
        if count != self.count:
            raise ValueError(
                f"X has {count} features, but FocalBoostClassifier is expecting {self.count} features as input"
            )

    def _positions(self, labels: list[Any]) -> list[int]:
        given = list(map(str, labels))
        if self.names is None or given == self.names:
            self._check_count(len(given))
            if self.names is None and labels != list(range(self.count)):
                warnings.warn("X has feature names that the model lacks, so it is read by position", stacklevel=5)
            return list(range(self.count))
        position = {name: at for at, name in enumerate(given)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(f"X lacks {len(absent)} of the model's feature names, such as {absent[:5]}")
        if len(position) < len(given) or len(set(self.names)) < self.count:
            raise ValueError("feature names repeat, so the columns must be exactly those of the training data")
        return [position[name] for name in self.names]

    def _numbers(self, found: list[Column]) -> list[np.ndarray]:
        if found and not len(found[0].codes if isinstance(found[0], Coded) else found[0]):
            raise ValueError("there are no rows")
        return [self._column(feature, column) for feature, column in enumerate(found)]

    @cached_property
    def _codes(self) -> dict[int, dict[Label, int]]:
        """A file's 7 and a frame's 7.0 or "7" are one category, unless the model tells them apart."""
        return {
            feature: {key: code for keys in (map(_spelling, known), known) for code, key in enumerate(keys)}
            for feature, known in self.categories.items()
        }

    def _column(self, feature: int, column: Column) -> np.ndarray:
        if not isinstance(column, Coded):
            return column
        name, known = self.names[feature] if self.names else feature, self.categories.get(feature, [])
        if feature not in self.categories and (column.codes >= 0).any():
            raise ValueError(f"column {name!r} holds categories or strings, but it held numbers in training")
        if column.categories == known:
            return np.where(column.codes < 0, np.float32("nan"), column.codes.astype(np.float32))
        codes, given = self._codes.get(feature, {}), list(map(plain, column.categories))
        table = [codes.get(category, codes.get(_spelling(category), np.nan)) for category in given]
        if given and not _has_text(given) and np.isnan(table).all() and _has_text(known):
            raise ValueError(f"column {name!r} holds numbers, but it held categories such as {known[0]!r} in training")
        return np.array([*table, np.nan], np.float32).take(column.codes)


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
        x = check_array(x, accept_sparse="csr", dtype=[np.float32, np.float64], ensure_all_finite=False, input_name="X")
    if sparse.issparse(x):
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        indices = x.indices.view(np.uint32) if x.indices.itemsize == 4 else x.indices.astype(np.uint32)
        parts = (x.indptr.astype(np.uint64), np.ascontiguousarray(indices), np.ascontiguousarray(x.data))
        return (*parts, x.shape[1]), x.shape[1]
    is_readable = x.flags.aligned and all(stride >= 0 and stride % x.itemsize == 0 for stride in x.strides)
    return np.asarray(x if is_readable else x.copy()), x.shape[1]
