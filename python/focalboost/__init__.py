"""Gradient boosting for large, imbalanced data, with focal and class-weighted loss."""

import importlib
from typing import TYPE_CHECKING, Any

from focalboost._core import VERSION as __version__

if TYPE_CHECKING:
    from focalboost._classifier import FocalBoostClassifier
    from focalboost._kernels import Device, devices, histogram
    from focalboost._loss import Loss
    from focalboost._metrics import Metric, choose_threshold, score
    from focalboost._tuning import TuneResult, tune

__all__ = [
    "Device",
    "FocalBoostClassifier",
    "Loss",
    "Metric",
    "TuneResult",
    "__version__",
    "choose_threshold",
    "devices",
    "histogram",
    "score",
    "tune",
]

# Importing scikit-learn or Optuna takes longer than most commands run, so each module waits until it is used.
_MODULES = {
    "Device": "_kernels",
    "FocalBoostClassifier": "_classifier",
    "Loss": "_loss",
    "Metric": "_metrics",
    "TuneResult": "_tuning",
    "choose_threshold": "_metrics",
    "devices": "_kernels",
    "histogram": "_kernels",
    "score": "_metrics",
    "tune": "_tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
