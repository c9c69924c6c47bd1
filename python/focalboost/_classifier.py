"""The scikit-learn classifier."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from focalboost import _core, _cuda, _labels
from focalboost._arrays import optional_floats
from focalboost._features import Columns
from focalboost._loss import Loss
from focalboost._metrics import EvalMetric, scorers

MARGINS, PROBABILITIES, CLASSES = _core.Output.Margins, _core.Output.Probabilities, _core.Output.Classes


class FocalBoostClassifier(ClassifierMixin, BaseEstimator):
    """Gradient-boosted trees on focal or class-weighted loss, for two classes.

    Parameters that are not listed here have XGBoost's names and meanings.

    Parameters
    ----------
    focal_gamma : How strongly well-classified rows are discounted; 0 is plain cross-entropy.
    imbalance_alpha : The weight of the positive class, `classes_[1]`. `scale_pos_weight` multiplies it.
    early_stopping_rounds : Stop after this many rounds without progress in the last metric on the last evaluation set.
    eval_metric : Names, functions or `Metric`s to compute on `eval_set`; by default the training loss.
    engine : "native" grows the trees with focalboost's kernels; "xgboost" has XGBoost grow them from our gradients.
    device : "auto", "cpu", "cuda", "cuda:N" or "wgpu".
    xgboost_params : Further parameters of XGBoost. The native engine refuses those that it lacks.
    hessian : "safe" or "exact"; see `Loss`.
    base_score : The sigmoid of the starting margin. By default the start is the constant margin of least loss.
    threshold : The probability from which `predict` gives the positive class; by default, any above one half.
    importance_type : What `feature_importances_` holds: "total_gain", "gain", "weight", "cover" or "total_cover".
    progress : Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : The negative class, then the positive.
    device_ : The device that trained the model.
    evals_result_ : For each evaluation set, each metric's value after each round.
    best_iteration_, best_score_ : Under early stopping, the round that the model ends at, from 0, and its metric.
    n_features_in_, feature_names_in_, feature_importances_ : As everywhere in scikit-learn.
    """

    def __init__(
        self,
        focal_gamma: float = 2.0,
        imbalance_alpha: float = 1.0,
        *,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 6,
        min_child_weight: float = 1.0,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_delta_step: float = 0.0,
        max_bin: int = 256,
        subsample: float = 1.0,
        sampling_method: Literal["uniform", "gradient_based"] = "uniform",
        colsample_bytree: float = 1.0,
        scale_pos_weight: float = 1.0,
        early_stopping_rounds: int | None = None,
        eval_metric: EvalMetric | Sequence[EvalMetric] | None = None,
        engine: Literal["native", "xgboost"] = "native",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        xgboost_params: dict[str, Any] | None = None,
        hessian: Literal["safe", "exact"] = "safe",
        base_score: float | None = None,
        tree_method: str = "hist",
        threshold: float | None = None,
        importance_type: str = "total_gain",
        progress: bool = False,
    ) -> None:
        self.focal_gamma = focal_gamma
        self.imbalance_alpha = imbalance_alpha
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_child_weight = min_child_weight
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.gamma = gamma
        self.max_delta_step = max_delta_step
        self.max_bin = max_bin
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.scale_pos_weight = scale_pos_weight
        self.early_stopping_rounds = early_stopping_rounds
        self.eval_metric = eval_metric
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.xgboost_params = xgboost_params
        self.hessian = hessian
        self.base_score = base_score
        self.tree_method = tree_method
        self.threshold = threshold
        self.importance_type = importance_type
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Sequence[Sequence[Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
    ) -> Self:
        """Trains on every row. `eval_set` lists pairs `(X, y)`, or triples with weights, to score after each round."""
        params = core_params(self)
        self._check_threshold()
        columns, table = Columns.of(X)
        labels, classes = _labels.encode(y)
        training = (table, labels, optional_floats(sample_weight, "sample_weight"))
        eval_sets = [
            (columns.match(x), _labels.encode(truth, classes)[0], optional_floats(weight, "an eval_set's weights"))
            for x, truth, weight in _triples(eval_set, sample_weight_eval_set)
        ]
        metrics = scorers(self.eval_metric, eval_sets, stops_early=self.early_stopping_rounds is not None)
        with self._progress_bar() as on_round:
            fit = _core.fit(params, columns.schema(classes), training, eval_sets, metrics, on_round)
        self._adopt(fit.model, columns, classes)
        self.device_ = fit.device
        self.evals_result_: dict[str, dict[str, list[float]]] = {}
        history = fit.history
        for name, metric, values in history:
            self.evals_result_.setdefault(name, {})[metric] = values
        self.best_iteration_ = fit.best_round
        self.best_score_ = None if fit.best_round is None else history[-1][2][fit.best_round]
        for warning in fit.warnings:
            warnings.warn(warning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Any:
        """Each row's margin, which is what plain XGBoost gives with `output_margin`."""
        return self._predict(X, MARGINS)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, with the distortion by `focal_gamma` undone and the class weight kept."""
        return self._predict(X, PROBABILITIES)

    def predict(self, X: Any) -> Any:
        """Each row's class, at `threshold`."""
        return self._predict(X, CLASSES)

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._fitted().importances(self.importance_type)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """`evals_result_`, as XGBoost offers it."""
        self._fitted()
        return self.evals_result_

    def get_booster(self) -> Any:
        """The model as an `xgboost.Booster`, for SHAP and XGBoost's plots. It needs the xgboost package."""
        return importlib.import_module("xgboost").Booster(model_file=bytearray(self._fitted().to_ubjson()))

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Writes an XGBoost model: UBJSON for `.ubj`, else JSON. If that fails, a file that was there stays whole."""
        self._fitted().save(path)

    @classmethod
    def load_model(cls, path: str | os.PathLike[str]) -> Self:
        """A new classifier from a file that focalboost saved. Of the parameters, it holds the loss and threshold."""
        model = _core.Model.load(path)
        classifier = cls(*model.loss, threshold=model.threshold)
        classifier._adopt(model, *Columns.of_model(model))
        classifier.evals_result_ = {}
        return classifier

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _adopt(self, model: _core.Model, columns: Columns, classes: np.ndarray) -> None:
        self._model, self._columns = model, columns
        self._takes_arrays = not (columns.is_named or columns.categories)
        self.classes_, self.n_features_in_ = classes, columns.count
        if columns.is_named:
            self.feature_names_in_ = np.array(columns.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self._fitted()

    def _check_threshold(self) -> None:
        """Before a fit, so that a slip does not cost one."""
        if not (self.threshold is None or (isinstance(self.threshold, Real) and 0 <= float(self.threshold) <= 1)):
            raise ValueError(f"threshold must be a probability from 0 to 1, not {self.threshold!r}")

    def _fitted(self) -> _core.Model:
        """The model, with the threshold as it is now: that may be changed without another fit."""
        try:
            model = self._model
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit or load_model") from None
        if model.threshold != self.threshold:
            self._check_threshold()
            model = self._model = model.with_threshold(self.threshold)
        return model

    def _predict(self, x: Any, output: _core.Output) -> Any:
        model = self._fitted()
        result = model.predict_plain(x, output, self.n_jobs) if self._takes_arrays else None
        if result is None:
            table = self._columns.match(x)
            if isinstance(table, _core.CudaArray):
                return self._predict_on_gpu(model, x, table, output)
            result = model.predict(table, output, self.n_jobs)
        return self.classes_.take(result) if output is CLASSES else result

    def _predict_on_gpu(self, model: _core.Model, x: Any, table: _core.CudaArray, output: _core.Output) -> Any:
        margins = _cuda.empty(x, x.shape[0])
        model.cuda_margins(table, _cuda.view(margins))
        if output is MARGINS:
            return margins
        positive = Loss(*model.loss).probability(margins)
        return _cuda.pick(self.classes_, positive, self.threshold) if output is CLASSES else _cuda.two_columns(positive)

    @contextmanager
    def _progress_bar(self) -> Iterator[_core.OnRound | None]:
        if not self.progress:
            yield None
            return
        with importlib.import_module("tqdm.auto").tqdm(total=self.n_estimators, desc="Training", unit="round") as bar:

            def on_round(metric: float | None) -> None:
                if metric is not None:
                    bar.set_postfix_str(f"{metric:.4f}", refresh=False)
                bar.update()

            yield on_round


# scikit-learn reads the constructor's signature anew on every `get_params`, which a small fit would notice.
_CORE_PARAMS = sorted(
    FocalBoostClassifier().get_params().keys() - {"eval_metric", "threshold", "importance_type", "progress"}
)


def core_params(classifier: FocalBoostClassifier) -> dict[str, Any]:
    """The parameters that the core checks and trains with."""
    params = {name: getattr(classifier, name) for name in _CORE_PARAMS}
    return params | {"random_state": seed(classifier.random_state), "xgboost_params": classifier.xgboost_params or {}}


def seed(random_state: Any) -> Any:
    """A seed drawn as scikit-learn draws it from None or a `RandomState`. The core checks anything else."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return check_random_state(random_state).randint(2**31 - 1)
    return random_state


def _triples(eval_set: Sequence[Sequence[Any]] | None, weights: Sequence[Any] | None) -> list[tuple[Any, Any, Any]]:
    sets = [] if eval_set is None else eval_set
    if not all(isinstance(one, tuple | list) and len(one) in ((2, 3) if weights is None else (2,)) for one in sets):
        raise ValueError("eval_set must be a list of (X, y), or without sample_weight_eval_set, of (X, y, weights)")
    if weights is not None and len(weights) != len(sets):
        raise ValueError(f"sample_weight_eval_set has {len(weights)} entries for {len(sets)} evaluation sets")
    return [(*one, None if weights is None else weights[at])[:3] for at, one in enumerate(sets)]
