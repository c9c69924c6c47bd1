"""From the user's two labels to 0 and 1, in a few passes and with no sort."""

import json
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from focalboost import _core, _cuda
from focalboost._features import plain


def encode(y: Any, classes: np.ndarray | None = None, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The labels as f32, and the negative and the positive class.

    Unless the classes are given, `pos_label` is the positive one, and without that the core's rule chooses.
    """
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    labels = _vector(y)
    distinct = _distinct(labels)
    if any(map(_is_missing, distinct)):
        row = next(row for row, label in enumerate(labels) if _is_missing(label))
        raise ValueError(f"the label of row {row} is missing (NaN)")
    if classes is None:
        classes = np.array(_two_classes(distinct), labels.dtype)
        classes = classes if _positive(labels, classes, pos_label) else classes[::-1]
    elif unknown := [label for label in distinct if label not in classes.tolist()]:
        raise ValueError(f"the label {unknown[0]!r} is not one of the training classes, {classes.tolist()}")
    is_encoded = labels.dtype == np.float32 and classes.tolist() == [0, 1]
    return np.require(labels if is_encoded else labels == classes[1], np.float32, ["C", "A"]), classes


def _positive(labels: np.ndarray, classes: np.ndarray, pos_label: Any) -> int:
    """The place of the positive class."""
    names = [plain(label) for label in classes]
    if pos_label is None:
        second = int(np.count_nonzero(labels == classes[1]))
        return _core.positive_class(json.dumps(names), (len(labels) - second, second))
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


def _distinct(labels: np.ndarray) -> list[Any]:
    if labels.dtype != object and len(labels):
        differs = labels != labels[0]
        other = int(differs.argmax())
        if other and np.array_equal(labels == labels[other], differs):
            return labels[[0, other]].tolist()
    return list(dict.fromkeys(labels.tolist()))


def _is_missing(label: Any) -> bool:
    # Neither NaN nor pandas' NA equals itself, and NA cannot be used as a truth value.
    is_itself = label == label
    return label is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def _two_classes(distinct: list[Any]) -> list[Any]:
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
        raise ValueError(
            f"Only binary classification is supported. The labels hold {len(distinct)} classes, such as {distinct[:5]}"
        )
    return sorted(distinct)
