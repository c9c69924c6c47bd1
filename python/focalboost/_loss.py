"""The loss, as arrays and as the objective of XGBoost and LightGBM."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np

from focalboost import _core, _cuda
from focalboost._arrays import check_vector, floats, optional_floats

METRIC_NAME = "focal_loss"


@dataclass(frozen=True)
class Loss:
    """Focal loss with a class weight. Gamma 0 and alpha 1 is the logistic loss.

    Labels lie from 0 to 1. Results are float32 in the margins' shape, and on their GPU if they are on one.

    Parameters
    ----------
    focal_gamma : How strongly well-classified rows are discounted.
    imbalance_alpha : The weight of the positive class.
    hessian : "exact" is the second derivative. "safe" raises it where a badly missed row makes it small or negative.
    device : Where arrays in host memory are worked on. "auto" leaves them on the CPU, which is quicker than copying.
    n_jobs : The number of threads; by default one for each core.
    scale_pos_weight : Multiplies `imbalance_alpha`. XGBoost and LightGBM ignore their own beside a custom objective.
    focal_gamma_negative : The gamma of the negative rows alone. By default, `focal_gamma` serves both classes.
    """

    focal_gamma: float = 2.0
    imbalance_alpha: float = 1.0
    hessian: Literal["safe", "exact"] = "safe"
    device: str = "auto"
    n_jobs: int | None = None
    scale_pos_weight: float = 1.0
    focal_gamma_negative: float | None = None

    def __post_init__(self) -> None:
        self._kernels: _core.Loss
        object.__setattr__(self, "_kernels", _core.Loss(*astuple(self)))

    def __reduce__(self) -> tuple[type["Loss"], tuple[Any, ...]]:
        return type(self), astuple(self)

    def gradients(self, margin: Any, label: Any, weight: Any = None) -> tuple[Any, Any]:
        """Each row's gradient and hessian."""
        return self._gradients(margin, label, weight, beside_openmp=False)

    def value(self, margin: Any, label: Any, weight: Any = None) -> Any:
        """Each row's loss."""
        if _cuda.is_cuda(margin):
            return _on_gpu(self._kernels.cuda_values, 1, margin=margin, label=label, weight=weight)[0]
        return self._kernels.values(floats(margin, "margin"), *_truth(label, weight)).reshape(np.shape(margin))

    def probability(self, margin: Any) -> Any:
        """Each margin's probability, with the distortion by `focal_gamma` undone and the class weight kept."""
        if _cuda.is_cuda(margin):
            return _on_gpu(self._kernels.cuda_probabilities, 1, margin=margin)[0]
        return self._kernels.probabilities(floats(margin, "margin")).reshape(np.shape(margin))

    def true_rate(self, margin: Any) -> np.ndarray:
        """Each margin's probability with the class weight undone too, on the host."""
        log_odds = self._kernels.log_odds(floats(margin, "margin"))
        return Loss(0.0, n_jobs=self.n_jobs).probability(log_odds).reshape(np.shape(margin))

    def intercept(self, label: Any, weight: Any = None) -> float:
        """The constant margin of least loss."""
        return self._kernels.intercept(*_truth(label, weight))

    def xgboost_params(self, label: Any, weight: Any = None) -> dict[str, Any]:
        """The parameters that make XGBoost start from the intercept, and save the model as a classifier."""
        return {"objective": "binary:logistic", "base_score": self._kernels.base_score(*_truth(label, weight))}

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
        values = floats(self.value(margin, label), "the loss").astype(np.float64)
        return float(np.average(values, weights=optional_floats(weight, "weight")))

    def sklearn_objective(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """The objective of `XGBClassifier` and `LGBMClassifier`."""
        return self._gradients(y_pred, y_true, sample_weight, beside_openmp=True)

    def _gradients(self, margin: Any, label: Any, weight: Any, *, beside_openmp: bool) -> tuple[Any, Any]:
        if _cuda.is_cuda(margin):
            grad, hess = _on_gpu(self._kernels.cuda_gradients, 2, margin=margin, label=label, weight=weight)
            return grad, hess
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


def _on_gpu(kernel: Callable[..., None], outputs: int, **inputs: Any) -> list[Any]:
    """Runs a kernel where the margins are, and returns its outputs."""
    arrays = {name: _cuda.beside(inputs["margin"], one, "float32") for name, one in inputs.items() if one is not None}
    for name, array in arrays.items():
        check_vector(array.shape, name)
    margin = arrays["margin"]
    views = [_cuda.view(arrays[name].reshape(-1)) if name in arrays else None for name in inputs]
    results = [_cuda.empty(margin, len(margin.reshape(-1))) for _ in range(outputs)]
    kernel(*views, *map(_cuda.view, results))
    return [result.reshape(margin.shape) for result in results]
