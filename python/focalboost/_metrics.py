"""The core's metrics on arrays, and metrics of the user's own."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from focalboost import _core, _cuda
from focalboost._arrays import by_class, by_row, floats, optional_floats


def score(
    metric: str, label: Any, probability: Any, weight: Any = None, threshold: float | None = None, pos_label: Any = None
) -> float:
    """A metric by its name, from the probabilities of the positive class.

    Rows are predicted positive from `threshold` on, or without one, above one half. Labels lie from 0 to 1, or are two
    classes, of which the positive is found as the classifier finds it. For more than two classes, `probability` has a
    column for each, and the labels are all of them, or the numbers of the columns.
    """
    return _core.score(metric, *_rows(label, probability, weight, pos_label), threshold)


def choose_threshold(
    goal: str, label: Any, probability: Any, weight: Any = None, pos_label: Any = None
) -> float | None:
    """The best threshold for "f1", "mcc", "cost:RATIO" or "precision:LEAST"; None if none reaches that precision."""
    return _core.choose_threshold(goal, *_rows(label, probability, weight, pos_label))


def _rows(
    label: Any, probability: Any, weight: Any, pos_label: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    given = np.asanyarray(_cuda.to_host(label))
    if np.ndim(probability) == 2 and (classes := np.shape(probability)[1]) > 2:
        distinct, places = np.unique(given, return_inverse=True)
        if len(distinct) != classes and not (given.dtype.kind in "iuf" and np.isin(distinct, range(classes)).all()):
            raise ValueError(f"there are {len(distinct)} labels for {classes} classes: give the numbers of the columns")
        numbers = floats(places if len(distinct) == classes else given, "label")
        return numbers, by_class(probability, "probability", classes), optional_floats(weight, "weight")
    is_text = given.size and isinstance(given.flat[0], str)
    if pos_label is not None or is_text or (given.dtype.kind in "iuf" and ((given < 0) | (given > 1)).any()):
        # It imports scikit-learn, which labels from 0 to 1 do not need.
        given = importlib.import_module("focalboost._labels").encode(given, pos_label=pos_label)[0]
    return floats(given, "label"), floats(probability, "probability"), optional_floats(weight, "weight")


@dataclass(frozen=True)
class Metric:
    """A function `(labels, probabilities)` for `eval_metric`, with its direction.

    The labels are 1 for the positive class and 0 for the other. With more than two classes they are places in
    `classes_`, and the probabilities have a column for each. Where the evaluation set has weights, it also
    receives `sample_weight`.
    """

    function: Callable[..., float]
    higher_is_better: bool


EvalMetric = str | Metric | Callable[..., float]


def scorers(
    metrics: EvalMetric | Sequence[EvalMetric] | None, eval_sets: Sequence[_core.Examples], *, stops_early: bool
) -> list[_core.Scorer]:
    """`eval_metric` for the core."""
    listed = [] if metrics is None else list(metrics) if isinstance(metrics, list | tuple) else [metrics]
    found: list[_core.Scorer] = []
    names: list[str] = []
    for position, metric in enumerate(listed, 1):
        if isinstance(metric, str):
            found.append(metric)
            names.append(metric)
            continue
        function = metric.function if isinstance(metric, Metric) else metric
        if not callable(function):
            raise ValueError(f"eval_metric cannot be {metric!r}: give names, functions or focalboost.Metric")
        name = getattr(function, "__name__", type(function).__name__)
        is_watched = stops_early and position == len(listed)
        higher = metric.higher_is_better if isinstance(metric, Metric) else _direction(name, warn=is_watched)
        names.append(f"{name}_{position}" if name in names else name)
        found.append((names[-1], higher, _on_sets(function, eval_sets)))
    return found


def _direction(name: str, *, warn: bool) -> bool:
    """Whether higher is better, by scikit-learn's way of naming metrics; otherwise no, as in XGBoost."""
    if name.endswith(("_loss", "_error")):
        return False
    if warn and not name.endswith("_score"):
        advice = "pass focalboost.Metric(function, higher_is_better=...) to say which"
        warnings.warn(f"early stopping takes a lower {name} to be better; {advice}", stacklevel=5)
    return name.endswith("_score")


def _on_sets(function: Callable[..., float], sets: Sequence[_core.Examples]) -> Callable[[int, np.ndarray], float]:
    def on_set(index: int, probabilities: np.ndarray) -> float:
        _, labels, weights, _ = sets[index]
        weighing = {} if weights is None else {"sample_weight": weights.copy()}
        return float(function(labels.astype(int), by_row(probabilities, len(labels)), **weighing))

    return on_set
