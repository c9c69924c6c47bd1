"""From the user's labels to the numbers of their classes, in a few passes and with no sort."""

import json
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from focalboost import _core, _cuda
from focalboost._features import plain

# Labels are read this many at a time, so that they stay in the cache. From `_SHARED_ROWS` on, threads share the parts.
_PART_ROWS, _SHARED_ROWS, _MOST_THREADS = 1 << 18, 1 << 22, 8


def encode(
    y: Any, classes: np.ndarray | None = None, pos_label: Any = None, n_jobs: int | None = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The labels as f32, and the negative and the positive class, or more than two classes in order.

    Unless the classes are given, `pos_label` is the positive one, and without that the core's rule chooses.
    """
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    labels = _vector(y)
    counts = _counts(labels, n_jobs)
    distinct = list(counts)
    if any(map(_is_missing, distinct)):
        row = next(row for row, label in enumerate(labels) if _is_missing(label))
        raise ValueError(f"the label of row {row} is missing (NaN)")
    if classes is None:
        classes = np.array(_classes(distinct, len(labels)), labels.dtype)
        if len(classes) == 2:
            classes = classes if _positive(counts, classes, pos_label) else classes[::-1]
        elif pos_label is not None:
            raise ValueError(f"pos_label needs two classes, and there are {len(classes)}: fit on y == {pos_label!r}")
    elif unknown := [label for label in distinct if label not in classes.tolist()]:
        raise ValueError(f"the label {unknown[0]!r} is not one of the training classes, {classes.tolist()}")
    if len(classes) > 2:
        order = np.argsort(classes)
        return order.astype(np.float32)[np.searchsorted(classes[order], labels)], classes
    if labels.dtype == np.float32 and classes.tolist() == [0, 1]:
        return np.require(labels, np.float32, ["C", "A"]), classes
    encoded, positive = np.empty(len(labels), np.float32), classes[1]
    _in_parts(lambda part: np.copyto(encoded[part], labels[part] == positive), len(labels), n_jobs)
    return encoded, classes


def _in_parts(work: Callable[[slice], Any], rows: int, n_jobs: int | None) -> list[Any]:
    parts = [slice(start, start + _PART_ROWS) for start in range(0, rows, _PART_ROWS)]
    if rows < _SHARED_ROWS:
        return list(map(work, parts))
    with ThreadPoolExecutor(min(n_jobs, _MOST_THREADS) if n_jobs and n_jobs > 0 else _MOST_THREADS) as pool:
        return list(pool.map(work, parts))


def _positive(counts: dict[Any, int], classes: np.ndarray, pos_label: Any) -> int:
    """The place of the positive class."""
    names = [plain(label) for label in classes]
    if pos_label is None:
        first, second = (counts[label] for label in classes.tolist())
        return _core.positive_class(json.dumps(names), (first, second))
    if plain(pos_label) not in names:
        raise ValueError(f"pos_label is {pos_label!r}, but the classes are {names}")
    return names.index(plain(pos_label))


def _vector(y: Any) -> np.ndarray:
    y = _cuda.to_host(y)
    # NumPy would turn a NaN among strings into "nan", and drop a mask.
    if isinstance(y, list | tuple) and len(set(map(type, y))) > 1 and any(isinstance(label, str) for label in y):
        y = np.array(y, object)
    elif np.ma.is_masked(y):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y)
    labels = np.asarray(y)
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def _counts(labels: np.ndarray, n_jobs: int | None) -> dict[Any, int]:
    """The number of rows with each label."""

    def count(part: slice) -> Counter[Any]:
        own = labels[part]
        if own.dtype != object:
            differs = own != own[0]
            other, others = int(differs.argmax()), int(np.count_nonzero(differs))
            first, second = own[[0, other]].tolist()
            if not others:
                return Counter({first: len(own)})
            if other and np.count_nonzero(own == own[other]) == others:
                return Counter({first: len(own) - others, second: others})
            values, counts = np.unique(own, return_counts=True)
            return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        return Counter(own.tolist())

    counts: Counter[Any] = Counter()
    for found in _in_parts(count, len(labels), n_jobs):
        counts.update(found)
    return counts


def _is_missing(label: Any) -> bool:
    # Neither NaN nor pandas' NA equals itself, and NA cannot be used as a truth value.
    is_itself = label == label
    return label is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def _classes(distinct: list[Any], rows: int) -> list[Any]:
    if not distinct:
        raise ValueError("there are no rows")
    if not (all(isinstance(one, str) for one in distinct) or all(isinstance(one, Real | np.bool_) for one in distinct)):
        raise ValueError(f"Unknown label type: the labels must be all numbers or all strings, not {distinct[:5]}")
    for label in distinct:
        if not isinstance(label, str) and not float(label).is_integer():
            raise ValueError(
                f"Unknown label type: continuous. {label} is not a class; focalboost.Loss takes labels between 0 and 1"
            )
    if len(distinct) == 1:
        raise ValueError(f"the labels hold only one class, {distinct[0]!r}")
    if len(distinct) > 2:
        _core.check_classes(json.dumps([plain(label) for label in distinct]), rows)
    return sorted(distinct)
