"""The loss, as arrays and as the objective of XGBoost and LightGBM."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any, Literal

import numpy as np

from focalboost import _core, _cuda
from focalboost._arrays import by_class, by_row, check_vector, floats, optional_floats

METRIC_NAME = "focal_loss"


@dataclass(frozen=True)
class Loss:
    """Focal loss with a class weight. Gamma 0 and alpha 1 is the logistic loss.

    Labels lie from 0 to 1. With more than two classes the loss is the softmax focal loss: labels are the numbers of the
    classes, from 0, and margins have a column for each. Results are float32 in the margins' shape, and on
    their GPU if they are on one.

    Parameters
    ----------
    focal_gamma : How strongly well-classified rows are discounted.
    imbalance_alpha : The weight of the positive class.
    hessian : "exact" is the second derivative. "safe" raises it where a badly missed row makes it small or negative.
    device : Where arrays in host memory are worked on. "auto" leaves them on the CPU, which is quicker than copying.
    n_jobs : The number of threads; by default one for each core.
    scale_pos_weight : Multiplies `imbalance_alpha`. XGBoost and LightGBM ignore their own beside a custom objective.
    focal_gamma_negative : The gamma of the negative rows alone. By default, `focal_gamma` serves both classes.
    n_classes : The number of classes.
    class_weight : "balanced", or a weight for the number of each of some classes. It multiplies the rows' weights.
    """

    focal_gamma: float = 2.0
    imbalance_alpha: float = 1.0
    hessian: Literal["safe", "exact"] = "safe"
    device: str = "auto"
    n_jobs: int | None = None
    scale_pos_weight: float = 1.0
    focal_gamma_negative: float | None = None
    n_classes: int = 2
    class_weight: dict[int, float] | Literal["balanced"] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        self._kernels: _core.Loss
        object.__setattr__(self, "_kernels", _core.Loss(*astuple(self)[:-2]))
        if not (isinstance(self.n_classes, int | np.integer) and 2 <= self.n_classes <= 1000):
            raise ValueError(f"n_classes must be a whole number from 2 to 1,000, not {self.n_classes!r}")
        for name, usual in {"imbalance_alpha": 1, "scale_pos_weight": 1, "focal_gamma_negative": None}.items():
            if self.n_classes > 2 and getattr(self, name) != usual:
                raise ValueError(f"{name} needs two classes, and n_classes is {self.n_classes}")
        if self.class_weight != "balanced":
            self._class_weights()

    def _class_weights(self, label: np.ndarray | None = None, weight: np.ndarray | None = None) -> np.ndarray:
        if self.class_weight == "balanced":
            if label is None:
                raise ValueError('class_weight="balanced" depends on the labels, so give the weights themselves here')
            totals = self._totals(label, weight)
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        given = {} if self.class_weight is None else self.class_weight
        if not (
            isinstance(given, dict) and all(at in range(self.n_classes) and 0 < one < 1e9 for at, one in given.items())
        ):
            raise ValueError(f'class_weight must be "balanced", or positive weights by number of class, not {given!r}')
        return np.array([given.get(at, 1.0) for at in range(self.n_classes)], float)

    def _totals(self, label: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return np.bincount(self._numbers(label), weight, self.n_classes).astype(float)

    def _numbers(self, label: np.ndarray) -> np.ndarray:
        if not np.isin(label, range(self.n_classes)).all():
            raise ValueError(f"the labels must be whole numbers from 0 to {self.n_classes - 1}")
        return label.astype(np.intp)

    def _weighted(self, label: Any, weight: Any) -> Any:
        """The rows' weights times their classes'."""
        if self.class_weight is None:
            return weight
        label, weight = _truth(label, weight)
        of_class = self._class_weights(label, weight)[self._numbers(label)]
        return of_class if weight is None else of_class * weight

    def __reduce__(self) -> tuple[type["Loss"], tuple[Any, ...]]:
        return type(self), astuple(self)

    def gradients(self, margin: Any, label: Any, weight: Any = None) -> tuple[Any, Any]:
        """Each row's gradient and hessian."""
        return self._gradients(margin, label, weight, beside_openmp=False)

    def value(self, margin: Any, label: Any, weight: Any = None) -> Any:
        """Each row's loss. With more than two classes it is computed on the host."""
        weight = self._weighted(label, weight)
        if self.n_classes > 2:
            margins = by_class(margin, "margin", self.n_classes)
            return self._kernels.softmax_values(margins, *_truth(label, weight), self.n_classes)
        if _cuda.is_cuda(margin):
            return _on_gpu(self._kernels.cuda_values, 1, margin=margin, label=label, weight=weight)[0]
        return self._kernels.values(floats(margin, "margin"), *_truth(label, weight)).reshape(np.shape(margin))

    def probability(self, margin: Any) -> Any:
        """Each margin's probability, with the distortion by `focal_gamma` undone and the class weight kept."""
        if self.n_classes > 2:
            return self._softmax_rates(margin, [])
        if _cuda.is_cuda(margin):
            return _on_gpu(self._kernels.cuda_probabilities, 1, margin=margin)[0]
        return self._kernels.probabilities(floats(margin, "margin")).reshape(np.shape(margin))

    def true_rate(self, margin: Any) -> np.ndarray:
        """Each margin's probability with the class weight undone too, on the host."""
        if self.n_classes > 2:
            return self._softmax_rates(margin, self._class_weights().tolist())
        log_odds = self._kernels.log_odds(floats(margin, "margin")) - np.diff(np.log(self._class_weights()))
        return Loss(0.0, n_jobs=self.n_jobs).probability(log_odds).reshape(np.shape(margin))

    def _softmax_rates(self, margin: Any, class_weights: list[float]) -> np.ndarray:
        margins = by_class(margin, "margin", self.n_classes)
        if np.isnan(margins).any():
            raise ValueError(f"the margin of row {np.isnan(margins).argmax() % len(margin)} is NaN")
        return by_row(self._kernels.softmax_rates(margins, len(margin), class_weights), len(margin))

    def intercept(self, label: Any, weight: Any = None) -> Any:
        """The constant margin of least loss, or with more than two classes, one for each."""
        truth = _truth(label, self._weighted(label, weight))
        if self.n_classes > 2:
            return np.array(self._kernels.softmax_intercepts(self._totals(*truth).tolist()))
        return self._kernels.intercept(*truth)

    def xgboost_params(self, label: Any, weight: Any = None) -> dict[str, Any]:
        """The parameters that make XGBoost start from the intercept, and save the model as a classifier."""
        if self.n_classes > 2:
            start = str(self.intercept(label, weight).tolist())
            return {"objective": "multi:softprob", "num_class": self.n_classes, "base_score": start}
        base_score = self._kernels.base_score(*_truth(label, self._weighted(label, weight)))
        return {"objective": "binary:logistic", "base_score": base_score}

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """The objective of XGBoost and LightGBM.

        Their `train` and `cv` pass the margins and the data. Their classifiers pass labels, margins and weights.
        """
        return self.sklearn_objective(*_labels_margins_weights(first, second, sample_weight))

    def xgboost_metric(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        """The mean loss, as `custom_metric` of `xgboost.train` or as `eval_metric` of `XGBClassifier`."""
        mean = self._mean(*_labels_margins_weights(first, second, sample_weight))
        return (METRIC_NAME, mean) if hasattr(second, "get_label") else mean

    def lightgbm_metric(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[str, float, bool]:
        """The mean loss, as `feval` of `lightgbm.train` or as `eval_metric` of `LGBMClassifier.fit`."""
        return METRIC_NAME, self._mean(*_labels_margins_weights(first, second, sample_weight)), False

    def _mean(self, label: Any, margin: Any, weight: Any) -> float:
        values, weights = floats(self.value(margin, label, weight), "the loss"), optional_floats(weight, "weight")
        return float(values.sum(dtype=float) / (len(values) if weights is None else weights.sum(dtype=float)))

    def sklearn_objective(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """The objective of `XGBClassifier` and `LGBMClassifier`."""
        return self._gradients(y_pred, y_true, sample_weight, beside_openmp=True)

    def _gradients(self, margin: Any, label: Any, weight: Any, *, beside_openmp: bool) -> tuple[Any, Any]:
        weight = self._weighted(label, weight)
        if _cuda.is_cuda(margin):
            inputs = {"margin": margin, "label": label, "weight": weight}
            grad, hess = _on_gpu(self._kernels.cuda_gradients, 2, self.n_classes, **inputs)
            return grad, hess
        if self.n_classes > 2:
            margins = by_class(margin, "margin", self.n_classes)
            both = self._kernels.softmax_gradients(margins, *_truth(label, weight), self.n_classes)
            return by_row(both[:, 0], len(margin)), by_row(both[:, 1], len(margin))
        both = self._kernels.gradients(floats(margin, "margin"), *_truth(label, weight), beside_openmp)
        shape = np.shape(margin)
        return both[:, 0].reshape(shape), both[:, 1].reshape(shape)


def _labels_margins_weights(first: Any, second: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    if not hasattr(second, "get_label"):
        return first, second, sample_weight
    weight = second.get_weight()
    return second.get_label(), first, weight if weight is not None and len(weight) else None


def _truth(label: Any, weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
    return floats(label, "label"), optional_floats(weight, "weight")


def _on_gpu(kernel: Callable[..., None], outputs: int, classes: int = 2, /, **inputs: Any) -> list[Any]:
    """Runs a kernel where the margins are, and returns its outputs."""
    arrays = {name: _cuda.beside(inputs["margin"], one, "float32") for name, one in inputs.items() if one is not None}
    margin = arrays["margin"]
    if classes > 2 and tuple(margin.shape[1:]) != (classes,):
        raise ValueError(f"margin must have a column for each of {classes} classes, not the shape {margin.shape}")
    for name, array in arrays.items():
        if name != "margin" or classes == 2:
            check_vector(array.shape, name)
            arrays[name] = array.reshape(-1)
    views = [_cuda.view(arrays[name]) if name in arrays else None for name in inputs]
    results = [_cuda.empty(margin, len(margin.reshape(-1))).reshape(arrays["margin"].shape) for _ in range(outputs)]
    kernel(*views, *map(_cuda.view, results))
    return [result.reshape(margin.shape) for result in results]
