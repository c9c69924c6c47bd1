"""Contributions and leaf numbers beside XGBoost's on the same model, and constrained fits beside free ones."""

from functools import partial
from typing import Any

import xgboost
from compare import best_seconds
from workloads import Workload, generate

import focalboost as fb

EXPLAINED = [Workload(20_000, 12, 0.1, 3), Workload(20_000, 40, 0.1, 6), Workload(50_000, 25, 0.3, 10)]
CONSTRAINED = [Workload(8000, 18, 0.05, 6), Workload(400_000, 24, 0.02, 6)]


def explanations(work: Workload, rows: int) -> None:
    x, y = generate(work, 0)
    model = fb.FocalBoostClassifier(n_estimators=100, max_depth=work.max_depth).fit(x, y)
    theirs = partial(model.get_booster().predict, xgboost.DMatrix(x[:rows]))
    for ours, option in ((model.predict_contributions, "pred_contribs"), (model.apply, "pred_leaf")):
        own, other = best_seconds(partial(ours, x[:rows]), 0.5), best_seconds(partial(theirs, **{option: True}), 0.5)
        print(f"depth {work.max_depth:2}, {rows:4} rows, {option:14}{1e3 * own:9.2f} ms{other / own:6.1f}x", flush=True)


def constraints(work: Workload) -> None:
    x, y = generate(work, 0)
    features = range(work.features)
    kinds: dict[str, dict[str, Any]] = {
        "free": {},
        "monotone": {"monotone_constraints": [[1, 0, -1, 0][feature % 4] for feature in features]},
        "interaction": {"interaction_constraints": [features[::2], features[: work.features // 2]]},
    }
    fits = [partial(fb.FocalBoostClassifier(n_estimators=100, **params).fit, x, y) for params in kinds.values()]
    times = [min(each) for each in zip(*([best_seconds(fit, 0.3) for fit in fits] for _ in range(3)), strict=True)]
    for name, seconds in zip(kinds, times, strict=True):
        print(f"{work.rows:7} x {work.features}, {name:12}{seconds:8.3f} s{seconds / times[0]:6.2f}x", flush=True)


if __name__ == "__main__":
    for workload in EXPLAINED:
        for count in (1, 2000):
            explanations(workload, count)
    for workload in CONSTRAINED:
        constraints(workload)
