"""What `tune` searches, and where it starts."""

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
FOR_TREES |= {"subsample", "sampling_method", "colsample_bytree"}

DEFAULTS = {
    "loss": "focal",
    "focal_gamma": 2.0,
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 6,
    "min_child_weight": 1.0,
    "reg_lambda": 1.0,
    "max_delta_step": 0.0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "booster": "gbtree",
    "tree_method": "hist",
}
STARTS = [DEFAULTS]


@dataclass(frozen=True)
class Space:
    """The space around the parameters that the user has fixed."""

    fixed: dict[str, Any]
    negatives_per_positive: float
    has_categories: bool

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """The classifier's parameters for a trial."""
        params = self._booster(trial)
        is_linear = params.get("xgboost_params", {}).get("booster") == "gblinear"
        # Hessians under focal loss are small, so the regularisation that suits them spans orders of magnitude.
        ranges = {"learning_rate": (0.02, 0.4, True), "reg_lambda": (0.01, 30.0, True)}
        counts = {"n_estimators": (30, 400)}
        if not is_linear:
            ranges |= {"min_child_weight": (0.001, 10.0, True), "max_delta_step": (0.0, 5.0, False)}
            ranges |= {"subsample": (0.4, 1.0, False), "colsample_bytree": (0.1, 1.0, True)}
            counts["max_depth"] = (2, 12)
        if free := [name for name in LOGISTIC if not self._is_fixed(name)]:
            kinds = [kind for kind, names in LOSSES.items() if set(names) <= set(free)]
            searched = LOSSES[trial.suggest_categorical("loss", kinds)]
            losses = {"focal_gamma": (0.25, 4.0, False), "imbalance_alpha": (*self._alphas(), True)}
            ranges |= {name: losses[name] for name in searched}
            params |= LOGISTIC
        for name, (low, high, log) in ranges.items():
            if not self._is_fixed(name):
                params[name] = trial.suggest_float(name, low, high, log=log)
        for name, (least, most) in counts.items():
            if not self._is_fixed(name):
                params[name] = trial.suggest_int(name, least, most, log=True)
        return params | {name: value for name, value in self.fixed.items() if name != "xgboost_params"}

    def starts(self) -> list[dict[str, Any]]:
        """The first trials: the defaults, then settings that have often done better."""
        if self._is_fixed("focal_gamma"):
            return [start | {"loss": "logistic"} for start in STARTS]
        return STARTS

    def _is_fixed(self, name: str) -> bool:
        return name in self.fixed or name in (self.fixed.get("xgboost_params") or {})

    def _alphas(self) -> tuple[float, float]:
        return min(0.5, self.negatives_per_positive), max(2.0, self.negatives_per_positive)

    def _booster(self, trial: optuna.Trial) -> dict[str, Any]:
        own = dict(self.fixed.get("xgboost_params") or {})
        if self.fixed["engine"] != "xgboost":
            return {"xgboost_params": own} if own else {}
        if "booster" not in own:
            is_about_trees = self.has_categories or own or not FOR_TREES.isdisjoint(self.fixed)
            boosters = ["gbtree", "dart"] if is_about_trees else ["gbtree", "dart", "gblinear"]
            own["booster"] = trial.suggest_categorical("booster", boosters)
            if own["booster"] == "dart" and "rate_drop" not in own:
                own["rate_drop"] = trial.suggest_float("rate_drop", 0.01, 0.3, log=True)
        if own["booster"] == "gblinear" or self._is_fixed("tree_method"):
            return {"xgboost_params": own}
        return {"xgboost_params": own, "tree_method": trial.suggest_categorical("tree_method", ["hist", "approx"])}
