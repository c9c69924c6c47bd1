"""Trials a second of `tune`, beside hyperopt over XGBoost with the NumPy focal loss.

Both search the same ranges with five folds that are binned once. `unpruned` runs the very trials that hyperopt chose,
each as a search of its own, so it also pays for binning and for a last fit every time.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import hyperopt
import numpy as np
import numpy_focal
import real_data
import xgboost
from hyperopt import hp
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

import focalboost as fb
from focalboost._space import COUNTS, FOCAL_GAMMAS, RANGES


def hyperopt_trials(x: np.ndarray, y: np.ndarray, seconds: float) -> list[dict[str, Any]]:
    """The parameters of each trial that hyperopt ran."""
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y))
    folds = [(xgboost.QuantileDMatrix(x[rows], y[rows]), y[rows].astype(np.float32), x[test]) for rows, test in splits]
    truth, tried = np.concatenate([y[test] for _, test in splits]), []

    def trial(drawn: dict[str, Any]) -> float:
        tried.append(drawn | {name: round(drawn[name]) for name in COUNTS})
        params = dict(tried[-1])
        gamma, rounds, margins = params.pop("focal_gamma"), params.pop("n_estimators"), []
        for data, label, test_x in folds:

            def objective(margin: np.ndarray, _: Any, label: np.ndarray = label) -> tuple[np.ndarray, np.ndarray]:
                return numpy_focal.gradients(margin, label, gamma)

            booster = xgboost.train(params | fb.Loss(gamma).xgboost_params(label), data, rounds, obj=objective)
            margins.append(booster.inplace_predict(test_x))
        return -average_precision_score(truth, np.concatenate(margins))

    ranges = RANGES | {name: (*ends, True) for name, ends in COUNTS.items()} | {"focal_gamma": FOCAL_GAMMAS}
    space = {
        name: hp.loguniform(name, np.log(low), np.log(high)) if log else hp.uniform(name, low, high)
        for name, (low, high, log) in ranges.items()
    }
    hyperopt.fmin(trial, space, hyperopt.tpe.suggest, timeout=seconds, rstate=np.random.default_rng(0), verbose=False)
    return tried


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the files that real_data.py names")
    parser.add_argument("sets", nargs="*", default=["ecoli", "oil", "us_crime", "mammography"])
    parser.add_argument("--seconds", type=float, default=10, help="for each search")
    args = parser.parse_args()

    print(f"{'trials a second':16}{'hyperopt':>10}{'tune':>10}{'lead':>8}{'unpruned':>10}{'lead':>8}")
    tune = fb.tune
    for name in args.sets:
        frame, y = real_data.load(args.folder, name)
        x, times = frame.to_numpy(np.float32), [time.perf_counter()]
        tried = hyperopt_trials(x, y, args.seconds)
        times.append(time.perf_counter())
        ours = tune(x, y, n_trials=None, timeout=args.seconds, progress=False).study.trials
        times.append(time.perf_counter())
        for params in tried:
            tune(x, y, n_trials=1, progress=False, imbalance_alpha=1, **params)
        peer, pruned, unpruned = [len(tried), len(ours), len(tried)] / np.diff([*times, time.perf_counter()])
        print(f"{name:16}{peer:10.2f}{pruned:10.2f}{pruned / peer:7.1f}x{unpruned:10.2f}{unpruned / peer:7.1f}x")


if __name__ == "__main__":
    main()
