"""The default fit of focalboost, CatBoost, LightGBM and XGBoost on public data: quality, time and size, in one run.

Every contender gets the same stratified folds and the same threads. The small sets are sorted by name and dealt into
two halves. The automatic fit was designed on the first half, and on adult and amazon; the other sets had no say in it.
"""

import argparse
import dataclasses
import importlib
import pickle
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import real_data
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import RepeatedStratifiedKFold
from workloads import STANDARD, generate

import focalboost as fb

SMALL_ROWS = 20_000
LARGE_FOR_DESIGN = ("adult", "amazon")
MEASURES = ["AP", "log loss", "rate", "fit s", "predict us", "MB"]
Fit = Callable[[pd.DataFrame, np.ndarray, argparse.Namespace], Any]


def catboost(x: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> Any:
    options = {"cat_features": list(x.select_dtypes("category")), "verbose": 0, "allow_writing_files": False}
    return importlib.import_module("catboost").CatBoostClassifier(thread_count=args.threads, **options).fit(x, y)


def lightgbm(x: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> Any:
    return importlib.import_module("lightgbm").LGBMClassifier(n_jobs=args.threads, verbose=-1).fit(x, y)


def xgboost(x: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> Any:
    return importlib.import_module("xgboost").XGBClassifier(n_jobs=args.threads, enable_categorical=True).fit(x, y)


def focalboost(**params: Any) -> Fit:
    return lambda x, y, args: fb.FocalBoostClassifier(n_jobs=args.threads, **params).fit(x, y)


def tuned(x: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> Any:
    return fb.tune(x, y, n_trials=None, timeout=args.seconds, progress=False, n_jobs=args.threads).best_estimator_


PEERS: dict[str, Fit] = {"CatBoost": catboost, "LightGBM": lightgbm, "XGBoost": xgboost}
CONTENDERS = {
    "focalboost": focalboost(),
    **PEERS,
    "logistic": focalboost(focal_gamma=0),
    "100-rounds": focalboost(n_estimators=100),
    "tuned": tuned,
}


def measure(name: str, x: pd.DataFrame, y: np.ndarray, args: argparse.Namespace) -> np.ndarray:
    """The mean of each of `MEASURES` over the folds. The log loss is relative to that of predicting the prior."""
    if name == "CatBoost":  # It takes no missing category.
        x = x.assign(**{column: x[column].cat.codes.astype("category") for column in x.select_dtypes("category")})
    folds = list(RepeatedStratifiedKFold(n_splits=4, n_repeats=args.repeats, random_state=args.seed).split(x, y))
    found = []
    for training, test in folds if len(y) < SMALL_ROWS else folds[: args.large_folds]:
        rows, new_rows, truth, start = x.iloc[training], x.iloc[test], y[test], time.perf_counter()
        model = CONTENDERS[name](rows, y[training], args)
        fitted, options = time.perf_counter(), {"thread_count": args.threads} if name == "CatBoost" else {}
        probability = model.predict_proba(new_rows, **options)[:, 1].astype(float)
        times = [fitted - start, 1e6 * (time.perf_counter() - fitted) / len(test)]
        loss = log_loss(truth, probability) / log_loss(truth, np.full(len(test), y[training].mean()))
        quality = [average_precision_score(truth, probability), loss, probability.mean() / truth.mean()]
        found.append([*quality, *times, len(pickle.dumps(model)) / 1e6])
    return np.mean(found, 0)


def show(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the files that real_data.py names")
    parser.add_argument("--half", choices=["design", "test"], default="test")
    parser.add_argument("--only", choices=["small", "large", "generated"], help="by default, small and large")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS)[:-1])
    parser.add_argument("--seconds", type=float, default=3, help="for each search of `tuned`")
    parser.add_argument("--repeats", type=int, default=2, help="of four folds, on the small sets")
    parser.add_argument("--large-folds", type=int, default=2, help="how many folds of each large set are scored")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    sets = {name: real_data.load(args.folder, name) for name in sorted([*real_data.SOURCES, *real_data.PACKAGED])}
    small, is_test = [name for name, (_, y) in sets.items() if len(y) < SMALL_ROWS], args.half == "test"
    large = [name for name in sets if name not in small and (name not in LARGE_FOR_DESIGN) == is_test]
    groups = {"small": small[is_test::2], "large": large}
    if args.only == "generated":
        # Three of its four folds are a million rows.
        features, labels = generate(dataclasses.replace(STANDARD["fraud"], rows=1_333_336), 0)
        sets, groups = {"fraud": (pd.DataFrame(features).add_prefix("f"), labels)}, {"generated": ["fraud"]}
    for group, names in groups.items():
        if args.only not in (None, group):
            continue
        print()
        show(f"AP on the {group} sets", "Rows", "Positives", *args.contenders)
        found = []
        for name in names:
            x, y = sets[name]
            found.append(np.array([measure(contender, x, y, args) for contender in args.contenders]))
            show(name, len(y), int(y.sum()), *found[-1][:, 0])
        print()
        show(f"Means over the {group} sets", *MEASURES)
        for contender, means in zip(args.contenders, np.mean(found, 0), strict=True):
            show(contender, *means)


if __name__ == "__main__":
    main()
