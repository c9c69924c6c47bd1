"""focalboost and its peers behind one interface. Each peer trains on its built-in logistic loss unless it says so."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from workloads import Workload

LEARNING_RATE = 0.1
FORM_PARAMS: dict[str, dict[str, float]] = {
    "sampled": {"subsample": 0.7, "colsample_bytree": 0.7},
    "1024-bins": {"max_bin": 1024},
}
Predict = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Task:
    work: Workload
    x: Any
    y: np.ndarray
    device: str

    @property
    def threads(self) -> int:
        return len(os.sched_getaffinity(0))

    @property
    def weights(self) -> np.ndarray | None:
        return np.linspace(0.5, 2, len(self.y), dtype=np.float32) if self.work.form == "weighted" else None

    @property
    def watched(self) -> list[tuple[Any, np.ndarray]]:
        """The evaluation sets, whose ROC AUC is computed after every round."""
        return [(self.x[: len(self.y) // 4], self.y[: len(self.y) // 4])] if self.work.form == "watched" else []

    @property
    def tree_params(self) -> dict[str, Any]:
        """Those that every contender knows by the same names."""
        params = {"max_depth": self.work.max_depth, "learning_rate": LEARNING_RATE}
        return params | FORM_PARAMS.get(self.work.form, {})

    @property
    def xgboost_params(self) -> dict[str, Any]:
        run = {"nthread": self.threads, "device": self.device, "eval_metric": "auc"}
        return {"objective": "binary:logistic", "tree_method": "hist", **run, **self.tree_params}


@dataclass(frozen=True)
class Fitted:
    predict: Predict
    predict_row: Predict | None = None


def focalboost(module: ModuleType, task: Task, **params: Any) -> Fitted:
    params |= {"n_estimators": task.work.rounds, "eval_metric": "roc_auc", **task.tree_params}
    model = module.FocalBoostClassifier(device=task.device, n_jobs=task.threads, **params)
    return Fitted(model.fit(task.x, task.y, task.weights, task.watched).decision_function)


def xgboost(module: ModuleType, task: Task, *, focal: bool = False) -> Fitted:
    params, loss = task.xgboost_params, None
    if focal:
        loss = importlib.import_module("focalboost").Loss()
        params |= loss.xgboost_params(task.y)
    options = {"enable_categorical": True, "nthread": task.threads, "max_bin": params.get("max_bin")}
    data = module.QuantileDMatrix(task.x, task.y, weight=task.weights, **options)
    evals = [(module.DMatrix(*rows), "watched") for rows in task.watched]
    booster = module.train(params, data, task.work.rounds, obj=loss, evals=evals, verbose_eval=False)
    return Fitted(partial(booster.inplace_predict, predict_type="margin"))


def hessboost(module: ModuleType, task: Task, **params: Any) -> Fitted:
    is_array = isinstance(task.x, np.ndarray)
    can_borrow = is_array and task.x.dtype == np.float32 and task.x.flags.c_contiguous
    if can_borrow:
        task.x.setflags(write=False)
    data = module.DMatrix(task.x, task.y, weight=task.weights, copy=not can_borrow)
    evals = [(module.DMatrix(*rows), "watched") for rows in task.watched]
    booster = module.train(task.xgboost_params | params, data, task.work.rounds, evals=evals, verbose_eval=False)
    predict = partial(booster.predict, output_margin=True)
    return Fitted(predict, (lambda row: booster.predict_row(row[0], output_margin=True)) if is_array else None)


def lightgbm(module: ModuleType, task: Task, **params: Any) -> Fitted:
    """LightGBM or its fork Falcata, held to XGBoost's depth-wise tree and regularisation."""
    params |= {"num_leaves": 2**task.work.max_depth, "subsample_freq": 1, **task.tree_params}
    params |= {"min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 1, "lambda_l2": 1, "objective": "binary"}
    params |= {"metric": "auc", "device_type": task.device, "num_threads": task.threads, "verbose": -1}
    data = module.Dataset(task.x, task.y, weight=task.weights)
    booster = module.train(params, data, task.work.rounds, [data.create_valid(*rows) for rows in task.watched])
    return Fitted(partial(booster.predict, raw_score=True, num_threads=task.threads))


def bonsai(module: ModuleType, task: Task) -> Fitted:
    """Its depth-wise grower, held to XGBoost's tree and regularisation. It can watch only its own loss."""
    own = FORM_PARAMS.get(task.work.form, {})
    params = {
        "dispatch.grower_name": "cuda_depthwise" if task.device == "cuda" else "depthwise",
        "dispatch.objective_name": "logloss",
        "dispatch.sampler_name": "bernoulli" if "subsample" in own else "all_rows",
        "sampler.subsample": own.get("subsample", 1.0),
        "booster.n_iters": task.work.rounds,
        "booster.learning_rate": LEARNING_RATE,
        "tree.max_depth": task.work.max_depth,
        "tree.max_leaves": 2**task.work.max_depth,
        "tree.feature_fraction": own.get("colsample_bytree", 1.0),
        "tree.min_data_in_leaf": 1,
        "tree.lambda_l2": 1.0,
        "parallel.n_threads": task.threads,
    }
    options = {"max_bin": own.get("max_bin", 255), "device": task.device, "n_threads": task.threads}
    data = module.Dataset(task.x, task.y, task.weights, **options)
    watched = [module.Dataset(*rows, reference=data) for rows in task.watched]
    return Fitted(module.train(params, data, *watched).predict)


@dataclass(frozen=True)
class Contender:
    package: str
    fit: Callable[[ModuleType, Task], Fitted]
    is_peer: bool = True
    devices: tuple[str, ...] = ("cpu", "cuda")


EVERY_DEVICE = ("cpu", "cuda", "wgpu")
SAMPLED = partial(focalboost, subsample=0.05, sampling_method="gradient_based")
CONTENDERS = {
    "focalboost": Contender("focalboost", focalboost, False, EVERY_DEVICE),
    "focalboost, 5% sample": Contender("focalboost", SAMPLED, False, EVERY_DEVICE),
    "focalboost, XGBoost engine": Contender("focalboost", partial(focalboost, engine="xgboost"), False),
    "xgboost, our focal Loss": Contender("xgboost", partial(xgboost, focal=True), False),
    "xgboost": Contender("xgboost", xgboost),
    "lightgbm": Contender("lightgbm", lightgbm, devices=("cpu",)),
    "lightgbm, quantised": Contender("lightgbm", partial(lightgbm, use_quantized_grad=True), devices=("cpu",)),
    "hessboost": Contender("hessboost", hessboost),
    "hessboost, quantised": Contender("hessboost", partial(hessboost, use_quantized_grad=True), devices=("cpu",)),
    "bonsai": Contender("bonsai", bonsai),
    "falcata": Contender("falcata", partial(lightgbm, quant_mode="fixedpoint"), devices=("cuda",)),
    "falcata, stochastic": Contender("falcata", partial(lightgbm, quant_mode="stochastic"), devices=("cuda",)),
}
