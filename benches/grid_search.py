"""A scikit-learn grid search of 25 fits on `clinic`, with focalboost and each installed peer."""

import argparse
import importlib
import importlib.util
import os
import time
from typing import Any

from sklearn.model_selection import GridSearchCV
from workloads import STANDARD, generate

WORK = STANDARD["clinic"]
GRID = {"learning_rate": [0.05, 0.1, 0.2, 0.3, 0.4]}
SHAPE = {"n_estimators": WORK.rounds, "max_depth": WORK.max_depth, "n_jobs": len(os.sched_getaffinity(0))}
DEPTH_WISE = {"num_leaves": 2**WORK.max_depth, "min_child_samples": 0, "min_child_weight": 1, "reg_lambda": 1}
# Each contender's module, class and further parameters.
ESTIMATORS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "focalboost": ("focalboost", "FocalBoostClassifier", {}),
    "focalboost, logistic": ("focalboost", "FocalBoostClassifier", {"focal_gamma": 0}),
    "xgboost": ("xgboost", "XGBClassifier", {}),
    "lightgbm": ("lightgbm", "LGBMClassifier", DEPTH_WISE | {"verbose": -1}),
    "lightgbm, quantised": ("lightgbm", "LGBMClassifier", DEPTH_WISE | {"verbose": -1, "use_quantized_grad": True}),
    "hessboost": ("hessboost.sklearn", "HessboostClassifier", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="the best of this many is shown")
    args = parser.parse_args()
    x, y = generate(WORK, 0)
    print(f"{'':24}{'seconds':>8}{'best AP':>9}")
    for name, (module, estimator, params) in ESTIMATORS.items():
        if importlib.util.find_spec(module.split(".")[0]):
            model = getattr(importlib.import_module(module), estimator)(**SHAPE, **params)
            search = GridSearchCV(model, GRID, scoring="average_precision", cv=5, refit=False, error_score="raise")
            times = []
            for _ in range(args.repeats):
                start = time.perf_counter()
                search.fit(x, y.astype(int))
                times.append(time.perf_counter() - start)
            print(f"{name:24}{min(times):8.2f}{search.best_score_:9.3f}", flush=True)


if __name__ == "__main__":
    main()
