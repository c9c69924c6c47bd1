"""The estimator of imbalance-xgboost, on `FocalBoostClassifier`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from focalboost import _cuda, _labels
from focalboost._classifier import FocalBoostClassifier
from focalboost._loss import Loss
from focalboost._metrics import score

MODES = ("accuracy", "precision", "recall", "f1", "MCC", "TP", "TN", "FP", "FN")


class imbalance_xgboost(ClassifierMixin, BaseEstimator):
    """A classifier whose `predict` gives margins. `special_objective` is None, "weighted" or "focal".

    The `y` of the prediction methods is accepted and unused. The fitted `FocalBoostClassifier` is `classifier_`.
    """

    def __init__(
        self,
        num_round: int = 10,
        max_depth: int = 10,
        eta: float = 0.3,
        verbosity: int = 1,
        objective_func: str = "binary:logitraw",
        eval_metric: Any = "logloss",
        booster: str = "gbtree",
        special_objective: str | None = None,
        early_stopping_rounds: int | None = None,
        imbalance_alpha: float | None = None,
        focal_gamma: float | None = None,
        device: str = "auto",
    ) -> None:
        self.num_round = num_round
        self.max_depth = max_depth
        self.eta = eta
        self.verbosity = verbosity
        self.objective_func = objective_func
        self.eval_metric = eval_metric
        self.booster = booster
        self.special_objective = special_objective
        self.early_stopping_rounds = early_stopping_rounds
        self.imbalance_alpha = imbalance_alpha
        self.focal_gamma = focal_gamma
        self.device = device

    def fit(self, data_x: Any, data_y: Any, sample_weight: Any = None, eval_set: Any = None) -> Self:
        """Trains on every row. Early stopping watches `eval_set`, or without one, the training rows."""
        if self.early_stopping_rounds is not None and eval_set is None:
            warnings.warn("early stopping watches the training rows; pass eval_set to watch others", stacklevel=2)
            eval_set = [(data_x, data_y, sample_weight)]
        params: dict[str, Any] = self._loss_params() | {
            "n_estimators": self.num_round,
            "learning_rate": self.eta,
            "early_stopping_rounds": self.early_stopping_rounds,
            "eval_metric": None if eval_set is None else self.eval_metric,
            "device": self.device,
            "calibration": "none",
            "pos_label": _sorted_classes(data_y)[1],
        }
        if self.booster != "gblinear":
            params["max_depth"] = self.max_depth
        if self.booster != "gbtree" or self.max_depth == 0:
            params |= {"engine": "xgboost", "xgboost_params": {"booster": self.booster, "verbosity": self.verbosity}}
        self.classifier_ = FocalBoostClassifier(**params).fit(data_x, data_y, sample_weight, eval_set)
        self.classes_, self.n_features_in_ = self.classifier_.classes_, self.classifier_.n_features_in_
        return self

    def _loss_params(self) -> dict[str, Any]:
        if self.special_objective is None:
            if self.objective_func not in ("binary:logitraw", "binary:logistic"):
                raise ValueError(f"objective_func is binary:logitraw or binary:logistic, not {self.objective_func!r}")
            return {"focal_gamma": 0.0}
        name = {"weighted": "imbalance_alpha", "focal": "focal_gamma"}.get(self.special_objective)
        if name is None:
            raise ValueError(f"special_objective is None, 'weighted' or 'focal', not {self.special_objective!r}")
        if getattr(self, name) is None:
            raise ValueError(f"special_objective={self.special_objective!r} needs {name}")
        return {"focal_gamma": 0.0, name: getattr(self, name)}

    def _fitted(self) -> FocalBoostClassifier:
        check_is_fitted(self)
        return self.classifier_

    @property
    def boosting_model(self) -> Any:
        """The model as an `xgboost.Booster`, which gives margins with `output_margin`."""
        return self._fitted().get_booster()

    def predict(self, data_x: Any, y: Any = None) -> Any:
        """Each row's margin."""
        return self._fitted().decision_function(data_x)

    def decision_function(self, X: Any) -> Any:
        """Each row's margin, under the name that scikit-learn's ranking scorers call."""
        return self.predict(X)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, with the distortion by `focal_gamma` undone."""
        return _two_columns(Loss(self._fitted().focal_gamma).probability(self.predict(X)))

    def predict_sigmoid(self, data_x: Any, y: Any = None) -> Any:
        """The sigmoid of each margin. Under focal loss that is not a probability; `predict_proba` gives one."""
        return Loss(focal_gamma=0.0).probability(self.predict(data_x))

    def predict_two_class(self, data_x: Any, y: Any = None) -> np.ndarray:
        """One less `predict_sigmoid`, and `predict_sigmoid`, as two columns."""
        return _two_columns(self.predict_sigmoid(data_x))

    def predict_determine(self, data_x: Any, y: Any = None) -> Any:
        """Each row's class."""
        return self._fitted().predict(data_x)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return self._fitted().score(X, y, sample_weight)

    def score_eval_func(self, y_true: Any, y_pred: Any, mode: str = "accuracy") -> float:
        """The accuracy, precision, recall, f1 or MCC of the output of `predict` or `predict_two_class`."""
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        outputs = np.asarray(y_pred)
        has_two_columns = outputs.ndim == 2 and outputs.shape[1] == 2
        margins = outputs[:, 1] - outputs[:, 0] if has_two_columns else outputs
        if np.isnan(margins).any():
            raise ValueError("y_pred holds NaN")
        return score(mode, self._truth(y_true), margins > 0)

    def correct_eval_func(self, y_true: Any, y_pred: Any, mode: str = "TP") -> int:
        """The count of TP, TN, FP or FN in the output of `predict` or `predict_two_class`."""
        if mode not in MODES[5:]:
            raise ValueError(f"mode must be one of {', '.join(MODES[5:])}, not {mode!r}")
        return round(self.score_eval_func(y_true, y_pred, mode))

    def _truth(self, y_true: Any) -> np.ndarray:
        """Labels as 0 and 1. A scorer is often bound to an unfitted estimator, and may be given a single row."""
        classes = getattr(self, "classes_", None)
        if classes is None and np.isin(y_true, [-1, 0, 1]).all():
            return np.asarray(y_true) == 1
        return _labels.encode(y_true, _sorted_classes(y_true) if classes is None else classes)[0]


def _sorted_classes(y: Any) -> np.ndarray:
    """Here the positive class is always the greater label."""
    classes = np.sort(_labels.encode(y)[1])
    if len(classes) > 2:
        raise ValueError(f"Only binary classification is supported. The labels hold {len(classes)} classes")
    return classes


def _two_columns(positive: Any) -> Any:
    return _cuda.two_columns(positive) if _cuda.is_cuda(positive) else np.column_stack([1 - positive, positive])
