"""What `tune` searches, and where it starts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import optuna

# Each kind of loss, and which of its parameters are searched. The others stay as in the logistic loss.
LOSSES = {
    "logistic": (),
    "weighted": ("imbalance_alpha",),
    "focal": ("focal_gamma",),
    "weighted focal": ("focal_gamma", "imbalance_alpha"),
}
LOGISTIC = {"focal_gamma": 0.0, "imbalance_alpha": 1.0}
# Fixing one of these rules out XGBoost's linear booster.
FOR_TREES = {"max_depth", "min_child_weight", "gamma", "max_delta_step", "max_bin", "tree_method"}
FOR_TREES |= {"subsample", "sampling_method", "colsample_bytree", "colsample_bylevel", "colsample_bynode"}
FOR_TREES |= {
    "extra_trees",
    "max_cat_to_onehot",
    "max_leaves",
    "grow_policy",
    "monotone_constraints",
    "interaction_constraints",
}

# Each range, and whether it is searched on a log scale. Hessians under focal loss are small, so the regularisation that
# suits them spans orders of magnitude.
RANGES = {
    "learning_rate": (0.03, 0.3, True),
    "min_child_weight": (0.01, 5.0, True),
    "reg_lambda": (0.1, 50.0, True),
    "max_delta_step": (0.0, 5.0, False),
    "subsample": (0.4, 1.0, False),
    "colsample_bytree": (0.2, 1.0, False),
}
COUNTS = {"n_estimators": (40, 300), "max_depth": (2, 12)}
FOCAL_GAMMAS = (0.5, 4.0, False)

# A member of the automatic fit, then settings that have often done well: a short search is little more than these.
START_NAMES = [*LOGISTIC, *COUNTS, *RANGES]
STARTS = [
    (2.0, 1.0, 100, 6, 0.1, 0.01, 1.0, 0.0, 0.7, 1.0),
    (2.0, 2.5, 80, 8, 0.15, 0.05, 3.0, 0.0, 0.7, 0.8),
    (3.0, 5.0, 60, 5, 0.1, 0.5, 3.0, 0.0, 0.6, 0.7),
    (0.0, 2.0, 80, 6, 0.15, 0.1, 5.0, 3.0, 0.7, 0.8),
    (2.0, 1.0, 120, 11, 0.15, 0.03, 0.5, 0.0, 0.8, 0.9),
]


@dataclass(frozen=True)
class Space:
    """The space around the parameters that the user has fixed."""

    fixed: dict[str, Any]
    # None where `imbalance_alpha` is not to be searched: beside `class_weight`, and with more than two classes.
    negatives_per_positive: float | None
    needs_trees: bool

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """The classifier's parameters for a trial."""
        params, ranges = self._booster(trial), dict(RANGES)
        if free := [name for name in LOGISTIC if not self._is_fixed(name)]:
            kinds = [kind for kind, names in LOSSES.items() if set(names) <= set(free)]
            ratio = self.negatives_per_positive or 1.0
            alphas = (min(1.0, ratio), max(5.0, min(30.0, ratio)), True)
            losses = {"focal_gamma": FOCAL_GAMMAS, "imbalance_alpha": alphas}
            ranges |= {name: losses[name] for name in LOSSES[trial.suggest_categorical("loss", kinds)]}
            params |= {name: LOGISTIC[name] for name in free}
        unused = FOR_TREES if _booster_of(params) == "gblinear" else set()
        for name, (low, high, log) in ranges.items():
            if not (self._is_fixed(name) or name in unused):
                params[name] = trial.suggest_float(name, low, high, log=log)
        for name, (least, most) in COUNTS.items():
            if not (self._is_fixed(name) or name in unused):
                params[name] = trial.suggest_int(name, least, most, log=True)
        return self.fixed | params

    def starts(self) -> Iterator[dict[str, Any]]:
        """The first trials."""
        for values in STARTS:
            start = dict(zip(START_NAMES, values, strict=True))
            searched = tuple(name for name in LOGISTIC if start[name] != LOGISTIC[name] and not self._is_fixed(name))
            loss = next(kind for kind, names in LOSSES.items() if names == searched)
            yield start | {"loss": loss, "booster": "gbtree", "tree_method": "hist"}

    def _is_fixed(self, name: str) -> bool:
        if name == "imbalance_alpha" and self.negatives_per_positive is None:
            return True
        own = self.fixed.get("xgboost_params") or {}
        return name in self.fixed or name in own or {"learning_rate": "eta", "reg_lambda": "lambda"}.get(name) in own

    def _booster(self, trial: optuna.Trial) -> dict[str, Any]:
        own = dict(self.fixed.get("xgboost_params") or {})
        if self.fixed["engine"] != "xgboost":
            return {"xgboost_params": own} if own else {}
        if "booster" not in own:
            is_about_trees = self.needs_trees or own or not FOR_TREES.isdisjoint(self.fixed)
            boosters = ["gbtree", "dart"] if is_about_trees else ["gbtree", "dart", "gblinear"]
            own["booster"] = trial.suggest_categorical("booster", boosters)
            if own["booster"] == "dart" and "rate_drop" not in own:
                own["rate_drop"] = trial.suggest_float("rate_drop", 0.01, 0.3, log=True)
        if own["booster"] == "gblinear" or self._is_fixed("tree_method"):
            return {"xgboost_params": own}
        return {"xgboost_params": own, "tree_method": trial.suggest_categorical("tree_method", ["hist", "approx"])}


def _booster_of(params: dict[str, Any]) -> str:
    return (params.get("xgboost_params") or {}).get("booster", "gbtree")
