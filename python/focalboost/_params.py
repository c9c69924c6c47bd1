"""The classifier's parameters on their way to the core, and back from a model file."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_random_state

from focalboost import _core

ClassWeight = dict[Any, float] | Literal["balanced"] | None
Directions = dict[Any, int] | Sequence[int] | str | None
Groups = Iterable[Iterable[str | int]] | str | None

# `eval_metric` may hold functions, so the core receives it by another way.
_CORE_PARAMS = sorted(json.loads(_core.default_params()).keys() - {"eval_metric"})
# The classifier's own parameters that a model file keeps, with their defaults.
_OWN_DEFAULTS = {
    "categorical_features": None,
    "decimal": None,
    "eval_metric": None,
    "importance_type": "total_gain",
    "numeric_features": None,
    "pos_label": None,
}
_ABOUT_THE_MACHINE = {"device", "n_jobs", "progress"}


def core_params(classifier: Any) -> dict[str, Any]:
    """The parameters that the core checks and trains with."""
    params = {name: getattr(classifier, name) for name in _CORE_PARAMS}
    params["interaction_constraints"] = _plain(classifier.interaction_constraints)
    return params | {"random_state": seed(classifier.random_state), "xgboost_params": classifier.xgboost_params or {}}


def own_params(classifier: Any) -> dict[str, Any]:
    """The others that are not at their defaults, for the model file. It cannot hold a metric that is a function."""
    own = {name: getattr(classifier, name) for name in _OWN_DEFAULTS}
    if isinstance(own["eval_metric"], list | tuple):
        own["eval_metric"] = [metric for metric in own["eval_metric"] if isinstance(metric, str)]
    elif not isinstance(own["eval_metric"], str):
        own["eval_metric"] = None
    own = {name: _plain(value) for name, value in own.items()}
    return {name: value for name, value in own.items() if value != _OWN_DEFAULTS[name]}


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, and any collection, such as a set or an index of columns, as a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value


def stored_params(model: _core.Model, defaults: dict[str, Any]) -> dict[str, Any]:
    """The parameters that a model was trained with, and the defaults of those that its file does not hold."""
    stored = {name: value for name, value in json.loads(model.params).items() if value not in ([], {})}
    if isinstance(weights := stored.get("class_weight"), dict):
        labels = {str(label): label for label in json.loads(model.schema)["classes"]}
        stored["class_weight"] = {labels.get(text, text): weight for text, weight in weights.items()}
    stored["threshold"] = None if model.threshold == model.default_threshold else model.threshold
    return {name: stored.get(name, default) for name, default in defaults.items() if name not in _ABOUT_THE_MACHINE}


def seed(random_state: Any) -> Any:
    """A seed drawn as scikit-learn draws it from None or a `RandomState`. The core checks anything else."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return check_random_state(random_state).randint(2**31 - 1)
    return random_state


class also_on_the_class:
    """Makes a method that is called on the class work on a new instance."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Callable[..., Any]:
        if instance is not None:
            return self.method.__get__(instance)
        return wraps(self.method)(lambda *args, **named: self.method(owner(), *args, **named))
