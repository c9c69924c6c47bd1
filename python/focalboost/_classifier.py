"""The scikit-learn classifier."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from focalboost import _core, _cuda, _labels
from focalboost._arrays import by_class, optional_floats
from focalboost._features import Chosen, Columns
from focalboost._fitting import Callback, evaluation_sets, progress_bar, stop_rule
from focalboost._held_out import HeldOut, group_codes, time_order
from focalboost._loss import Loss
from focalboost._metrics import EvalMetric, scorers
from focalboost._params import (
    ClassWeight,
    Directions,
    Groups,
    also_on_the_class,
    core_params,
    own_params,
    stored_params,
)

MARGINS, PROBABILITIES, CLASSES = _core.Output.Margins, _core.Output.Probabilities, _core.Output.Classes
_NONE_HELD_OUT = (
    'no row was held out. A fit holds some out if n_estimators is "auto" or threshold is a goal, and the rarer class '
    "has two rows or more. Neither a model file nor a pickle keeps them"
)


class FocalBoostClassifier(ClassifierMixin, BaseEstimator):
    """Gradient-boosted trees on focal or class-weighted loss, for two classes or more.

    Parameters that are not listed here have XGBoost's names and meanings. Those that are None are chosen by the
    automatic fit, and with a number of rounds take their usual values.

    Parameters
    ----------
    n_estimators : "auto" chooses the rounds and the unset parameters on held-out rows, and calibrates by those. A
        number trains that many rounds on all the rows.
    focal_gamma : How strongly well-classified rows are discounted; 0 is plain cross-entropy.
    focal_gamma_negative : The same for the negative rows alone. By default, `focal_gamma` serves both classes.
    imbalance_alpha : The weight of the positive class. `scale_pos_weight` multiplies it. It shapes the trees and lowers
        the default threshold; the probabilities stay true rates.
    class_weight : "balanced", or a weight for each of some labels. It shapes the trees and the predicted classes.
    pos_label : The positive class. By default it is 1 or True among 0/1, -1/1 and booleans, and otherwise the rarer.
    calibration : "auto" makes the margins log-odds of the true rate; "none" leaves them as the loss left them.
    extra_trees : Whether each numeric feature offers a node only one threshold, drawn at random.
    max_cat_to_onehot : A feature with this many categories or more is split by groups, and not one against the rest.
    monotone_constraints : The features that the probability of `pos_label_` may only rise with, or only fall with:
        `{"age": 1, "income": -1}`, by name or position, or one of -1, 0 and 1 for each column.
    interaction_constraints : Lists of names or positions. The features on one path of a tree all come from one list.
    early_stopping_rounds : Stop after this many rounds without progress in the last metric on the last evaluation set.
    eval_metric : Names, functions or `Metric`s to compute on `eval_set`; by default the training loss, and when a
        fit with a class weight stops early, average precision too.
    engine : "native" grows the trees with focalboost's kernels; "xgboost" has XGBoost grow them from our gradients.
    device : "auto", "cpu", "cuda", "cuda:N" or "wgpu".
    xgboost_params : Further parameters of XGBoost. The native engine refuses those that it lacks.
    hessian : "safe" or "exact"; see `Loss`.
    base_score : The sigmoid of the starting margin. By default the start is the constant margin of least loss.
    threshold : The probability from which `predict` gives the positive class. By default it is
        1 / (1 + the weight of that class), which is one half without a weight. "f1", "mcc", "cost:RATIO" or
        "precision:LEAST" chooses it on held-out rows.
    categorical_features : Names or positions of columns to read as categories, even if they look like identifiers.
    numeric_features : The same for columns to read as numbers, even if they look like codes, row numbers or dates.
    decimal : "." or ",": the decimal mark of numbers that are text, where they do not show it.
    callbacks : Functions of the round, from 0, and of each evaluation set's metrics. Returning True ends the fit.
    importance_type : What `feature_importances_` holds: "total_gain", "gain", "weight", "cover" or "total_cover".
    progress : Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : The classes, sorted. The columns of `predict_proba` and the sign of `decision_function` follow them.
    pos_label_, threshold_ : The positive class, and the probability of it from which `predict` gives it. With more
        than two classes, both are None.
    oof_probability_ : Each training row's probability of `pos_label_` from trees that did not see it, or NaN if it was
        not held out. The automatic fit gives it, and so does a goal for `threshold`.
    n_trees_ : The number of trees.
    device_ : The device that trained the model.
    evals_result_ : For each evaluation set, each metric's value after each round.
    best_iteration_, best_score_ : Under early stopping, the round that the model ends at, from 0, and its metric.
    ignored_features_ : The columns that were left out as dates or identifiers.
    n_features_in_, feature_names_in_, feature_importances_ : As everywhere in scikit-learn.
    """

    # A pickle of an earlier release lacks these.
    calibration = "auto"
    pos_label: Any = None
    categorical_features: Chosen = None
    numeric_features: Chosen = None
    decimal: str | None = None
    colsample_bylevel = 1.0
    colsample_bynode: float | None = None
    extra_trees: bool | None = None
    max_cat_to_onehot: int | None = None
    monotone_constraints: Directions = None
    interaction_constraints: Groups = None
    focal_gamma_negative: float | None = None
    class_weight: ClassWeight = None
    max_leaves = 0
    grow_policy = "depthwise"
    callbacks: Sequence[Callback] | None = None
    _positive_first = False
    _held_out: HeldOut | None = None
    _goal: tuple[str, float] | None = None

    def __init__(
        self,
        focal_gamma: float = 2.0,
        imbalance_alpha: float = 1.0,
        *,
        focal_gamma_negative: float | None = None,
        class_weight: ClassWeight = None,
        n_estimators: int | Literal["auto"] = "auto",
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int = 0,
        grow_policy: Literal["depthwise", "lossguide"] = "depthwise",
        min_child_weight: float | None = None,
        reg_lambda: float | None = None,
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_delta_step: float = 0.0,
        max_bin: int | None = None,
        subsample: float | None = None,
        sampling_method: Literal["uniform", "gradient_based"] | None = None,
        colsample_bytree: float = 1.0,
        colsample_bylevel: float = 1.0,
        colsample_bynode: float | None = None,
        extra_trees: bool | None = None,
        max_cat_to_onehot: int | None = None,
        monotone_constraints: Directions = None,
        interaction_constraints: Groups = None,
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
        threshold: float | str | None = None,
        categorical_features: Chosen = None,
        numeric_features: Chosen = None,
        decimal: str | None = None,
        importance_type: str = "total_gain",
        progress: bool = False,
        callbacks: Sequence[Callback] | None = None,
        calibration: Literal["auto", "none"] = "auto",
        pos_label: Any = None,
    ) -> None:
        self.focal_gamma = focal_gamma
        self.focal_gamma_negative = focal_gamma_negative
        self.imbalance_alpha = imbalance_alpha
        self.class_weight = class_weight
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.grow_policy = grow_policy
        self.min_child_weight = min_child_weight
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.gamma = gamma
        self.max_delta_step = max_delta_step
        self.max_bin = max_bin
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.extra_trees = extra_trees
        self.max_cat_to_onehot = max_cat_to_onehot
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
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
        self.categorical_features = categorical_features
        self.numeric_features = numeric_features
        self.decimal = decimal
        self.importance_type = importance_type
        self.progress = progress
        self.callbacks = callbacks
        self.calibration = calibration
        self.pos_label = pos_label

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Sequence[Sequence[Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        *,
        groups: Any = None,
        time: Any = None,
        base_margin: Any = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        init_model: FocalBoostClassifier | str | os.PathLike[str] | None = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Trains on every row. `eval_set` lists pairs `(X, y)`, or triples with weights, to score after each round.

        `X_val` and `y_val` are one more such set, after those. A `Pipeline` can transform it, with `transform_input`.
        Whatever holds rows out keeps each of the `groups` on one side, and takes the rows of the latest `time`.
        The new trees are added to each row's `base_margin`, in log-odds, and to `init_model`, a classifier or its file.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        given_sets = evaluation_sets(eval_set, sample_weight_eval_set, base_margin_eval_set)
        last_set = [] if X_val is None else [(X_val, y_val, sample_weight_val, None)]
        params = core_params(self)
        self._check_threshold()
        is_done = stop_rule(self.callbacks)
        goal = self.threshold if isinstance(self.threshold, str) else None
        holding = (group_codes(groups), time_order(time), goal is not None)
        columns, table = Columns.of(X, self)
        if not isinstance(init_model, FocalBoostClassifier | None):
            init_model = FocalBoostClassifier().load_model(init_model)
        earlier, known = (None, None) if init_model is None else (init_model._fitted(), init_model._in_core_order())
        labels, classes = _labels.encode(y, known if self.pos_label is None else None, self.pos_label, self.n_jobs)
        if self.threshold is not None and len(classes) > 2:
            raise ValueError(f"a threshold needs two classes, and there are {len(classes)}")
        weights = optional_floats(sample_weight, "sample_weight")
        training = (table, labels, weights, _base_margins(base_margin, len(classes)))
        eval_sets = [
            (
                columns.match(x, self.n_jobs),
                _labels.encode(truth, classes)[0],
                optional_floats(weight, "an eval_set's weights"),
                _base_margins(base, len(classes)),
            )
            for x, truth, weight, base in given_sets + last_set
        ]
        metrics = scorers(self.eval_metric, eval_sets, stops_early=self.early_stopping_rounds is not None)
        to_store = (None if isinstance(self.threshold, str) else self.threshold, own_params(self))
        # How many rounds the held-out fits will take is not known.
        rounds = None if isinstance(self.n_estimators, str) or goal else self.n_estimators
        with progress_bar(self.progress, rounds) as on_round:
            schema, callbacks = columns.schema(classes), (on_round, is_done)
            fit = _core.fit(params, schema, (training, holding, earlier), eval_sets, metrics, to_store, callbacks)
        if earlier is not None:
            columns = replace(columns, categories=Columns.of_model(fit.model)[0].categories)
        held_out = None if fit.held_out is None else HeldOut(*fit.held_out)
        self._goal = None if goal is None else _chosen(goal, held_out)
        self._held_out, self._rows = held_out, len(labels)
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

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Any:
        """Each row's log-odds of `classes_[1]`, or with more than two classes, its margin for each."""
        return self._predict(X, MARGINS, base_margin)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Any:
        """The probability of each of `classes_`: a true rate, whatever the loss and the class weight."""
        return self._predict(X, PROBABILITIES, base_margin)

    def predict(self, X: Any, *, base_margin: Any = None) -> Any:
        """Each row's class: of two, at `threshold_`, and of more, that of the greatest probability times weight."""
        return self._predict(X, CLASSES, base_margin)

    def predict_contributions(self, X: Any) -> np.ndarray:
        """Each column's SHAP value for each row, and then the bias. A row adds up to its log-odds of `pos_label_`.

        With more than two classes, each row has such values for every class.
        """
        found = self._fitted().contributions(self._columns.match(X, self.n_jobs), self.n_jobs)
        return self._columns.spread(found[0] if len(found) == 1 else found.swapaxes(0, 1))

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf in each tree, as the saved model counts its nodes."""
        return self._fitted().leaves(self._columns.match(X, self.n_jobs), self.n_jobs).view(np.int32)

    @property
    def feature_importances_(self) -> np.ndarray:
        importances = self._fitted().importances(self.importance_type)
        return self._columns.spread(importances)

    @property
    def ignored_features_(self) -> list[str | int]:
        self._fitted()
        return self._columns.ignored_names

    @property
    def oof_probability_(self) -> np.ndarray:
        self._fitted()
        if self._held_out is None:
            raise AttributeError(f"there is no oof_probability_: {_NONE_HELD_OUT}")
        return self._held_out.by_training_row(self._rows)

    @property
    def n_trees_(self) -> int:
        return self._fitted().trees

    @property
    def pos_label_(self) -> Any:
        self._fitted()
        return self._in_core_order()[1] if len(self.classes_) == 2 else None

    @property
    def threshold_(self) -> float | None:
        threshold = self._fitted().threshold
        return 0.5 if threshold is None and len(self.classes_) == 2 else threshold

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

    @also_on_the_class
    def load_model(self, path: str | os.PathLike[str]) -> Self:
        """Reads a file that focalboost saved into this classifier, or if called on the class, into a new one.

        It takes the parameters of the fit, except for `device`, `n_jobs` and `progress`, which stay as they are.
        """
        model = _core.Model.load(path)
        params, columns_and_classes = stored_params(model, FocalBoostClassifier().get_params()), Columns.of_model(model)
        for name in ("device_", "best_iteration_", "best_score_", "_held_out", "_goal"):
            self.__dict__.pop(name, None)
        self.__dict__.update(params, evals_result_={})
        self._adopt(model, *columns_and_classes)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds nothing of the training rows."""
        return {name: value for name, value in super().__getstate__().items() if name != "_held_out"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _adopt(self, model: _core.Model, columns: Columns, classes: np.ndarray) -> None:
        """`classes` are the negative and the positive one, or more than two."""
        self._model, self._columns = model, columns
        self._positive_first = len(classes) == 2 and bool(classes[1] < classes[0])
        classes = classes[::-1].copy() if self._positive_first else classes
        self._takes_arrays = columns.are_floats and not columns.is_named
        self.classes_, self.n_features_in_ = classes, columns.width
        if columns.is_named:
            self.feature_names_in_ = np.array(columns.input_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self._fitted()

    def _check_threshold(self) -> None:
        """Before a fit, so that a slip does not cost one."""
        if isinstance(self.threshold, str):
            _core.check_goal(self.threshold)
        elif not (self.threshold is None or (isinstance(self.threshold, Real) and 0 <= float(self.threshold) <= 1)):
            raise ValueError(
                f"threshold must be a probability from 0 to 1 or a goal such as 'f1', not {self.threshold!r}"
            )

    def _fitted(self) -> _core.Model:
        """The model, with the threshold as it is now: that may be changed without another fit."""
        try:
            model = self._model
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit or load_model") from None
        threshold = self.threshold
        if isinstance(threshold, str):
            if self._goal is None or self._goal[0] != threshold:
                self._goal = _chosen(threshold, self._held_out)
            threshold = self._goal[1]
        if model.threshold != (model.default_threshold if threshold is None else threshold):
            self._check_threshold()
            model = self._model = model.with_threshold(threshold)
        return model

    def _predict(self, x: Any, output: _core.Output, base_margin: Any) -> Any:
        model, is_plain = self._fitted(), base_margin is None
        result = model.predict_plain(x, output, self.device, self.n_jobs) if is_plain and self._takes_arrays else None
        if result is None:
            table = self._columns.match(x, self.n_jobs)
            if isinstance(table, _core.CudaArray) and is_plain and len(self.classes_) == 2:
                return self._predict_on_gpu(model, x, table, output)
            result = model.predict(
                table, output, self.device, self.n_jobs, _base_margins(base_margin, len(self.classes_))
            )
        if output is CLASSES:
            return self._in_core_order().take(result)
        if not self._positive_first:
            return result
        return -result if output is MARGINS else result[:, ::-1].copy("F")

    def _in_core_order(self) -> np.ndarray:
        return self.classes_[::-1] if self._positive_first else self.classes_

    def _predict_on_gpu(self, model: _core.Model, x: Any, table: _core.CudaArray, output: _core.Output) -> Any:
        margins = _cuda.empty(x, x.shape[0])
        model.cuda_margins(table, _cuda.view(margins))
        if output is CLASSES:
            positive = Loss(*model.loss).probability(margins)
            return _cuda.pick(self._in_core_order().copy(), positive, model.threshold)
        margins = -margins if self._positive_first else margins
        return margins if output is MARGINS else _cuda.two_columns(Loss(*model.loss).probability(margins))


def _chosen(goal: str, held_out: HeldOut | None) -> tuple[str, float]:
    if held_out is None:
        raise ValueError(f"a threshold cannot be chosen for {goal}: {_NONE_HELD_OUT}")
    return goal, held_out.threshold(goal)


def _base_margins(values: Any, classes: int) -> np.ndarray | None:
    return None if values is None else by_class(values, "base_margin", classes)
