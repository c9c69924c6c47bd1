"""Average precision on rows that neither training nor tuning saw: XGBoost, our defaults, and `tune`.

Every contender gets the same stratified folds, and XGBoost gets our default rounds, depth and learning rate. A
difference within twice its standard error over the folds is a tie. Folds share training rows, so that error is low.
The search space was designed on ecoli, oil, ozone and mammography; the other sets had no say in it.
"""

import argparse
import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import real_data
import workloads
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score
from sklearn.model_selection import RepeatedStratifiedKFold
from xgboost.sklearn import XGBClassifier

import focalboost as fb

SMALL_ROWS = 20_000
GENERATED: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    "made-rule": partial(workloads.generate, dataclasses.replace(workloads.SHAPES["10k-rows"], rows=3000), 0),
    "made-clusters": partial(make_classification, 2000, 30, n_informative=8, weights=[0.95], random_state=0),
}


def scores(x: Any, y: np.ndarray, args: argparse.Namespace) -> np.ndarray:
    """A row for each fold: XGBoost, the defaults, and on small data, `tune`."""
    found = []
    folds = RepeatedStratifiedKFold(n_splits=args.folds, n_repeats=args.repeats, random_state=args.seed)
    for training, test in folds.split(x, y):
        rows = (x.take(training, axis=0), y[training])
        peer = XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, enable_categorical=True)
        models: list[Any] = [peer.fit(*rows), fb.FocalBoostClassifier().fit(*rows)]
        if args.seconds and len(y) <= SMALL_ROWS:
            models.append(fb.tune(*rows, n_trials=None, timeout=args.seconds, progress=False).best_estimator_)
        test_x = x.take(test, axis=0)
        found.append([average_precision_score(y[test], model.predict_proba(test_x)[:, 1]) for model in models])
    return np.array(found)


def verdict(gains: np.ndarray) -> str:
    is_tie = abs(gains.mean()) <= 2 * gains.std(ddof=1) / len(gains) ** 0.5
    return f"{gains.mean():+.3f} {'tie' if is_tie else 'win' if gains.mean() > 0 else 'loss'}"


def show(*cells: Any) -> None:
    print("|", " | ".join(map(str, [*cells, "", ""][:8])), "|", flush=True)


def show_mean(title: str, means: list[np.ndarray]) -> None:
    if means:
        peer, *ours = np.mean(means, 0)
        show(title, "", "", f"{peer:.3f}", *(cell for one in ours for cell in (f"{one:.3f}", f"{one - peer:+.3f}")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the files that real_data.py names")
    parser.add_argument("sets", nargs="*", default=[*real_data.SOURCES, *GENERATED])
    parser.add_argument("--seconds", type=float, default=3, help="for each search; 0 leaves tuning out")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    show("Set", "Rows", "Positives", "XGBoost", "Defaults", "Difference", "Tuned", "Difference")
    show(*["---"] * 8)
    means = {}
    for name in args.sets:
        x, y = GENERATED[name]() if name in GENERATED else real_data.load(args.folder, name)
        peer, *ours = found = scores(x, y, args).T
        cells = (cell for one in ours for cell in (f"{one.mean():.3f}", verdict(one - peer)))
        show(name, len(y), int(y.sum()), f"{peer.mean():.3f}", *cells)
        means[name] = found.mean(1)
    public = [mean for name, mean in means.items() if name not in GENERATED]
    show_mean("Mean, public", [mean[:2] for mean in public])
    show_mean("Mean, public and tuned", [mean for mean in public if len(mean) == 3])
    show_mean("Mean, generated", [mean for name, mean in means.items() if name in GENERATED])


if __name__ == "__main__":
    main()
