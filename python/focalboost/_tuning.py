"""A search for the loss and the tree parameters together, scored out of fold."""

from __future__ import annotations

import importlib
import math
import time
import warnings
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np
import optuna
from optuna.trial import TrialState
from tqdm.auto import tqdm

from focalboost import _core, _labels
from focalboost._arrays import optional_floats, row_indices
from focalboost._classifier import FocalBoostClassifier
from focalboost._features import Columns
from focalboost._held_out import HeldOut, group_codes
from focalboost._params import core_params, seed
from focalboost._space import Space

# The goal for which a metric's threshold is chosen, unless the user gives one.
GOALS = {"f1": "f1", "mcc": "mcc", "accuracy": "cost:1", "error": "cost:1"}
# The searched parameters replace the automatic fit's own only if they gain this many standard errors. They were chosen
# on the same rows, so a smaller gain is mostly luck.
LEAST_GAIN, RESAMPLES = 2.0, 40
# What the automatic fit goes on choosing by itself.
_PACE = ("n_estimators", "learning_rate")


@dataclass(frozen=True)
class TuneResult:
    """The outcome of `tune`.

    Attributes
    ----------
    best_estimator_ : The automatic fit with the best trial's loss and trees, if that clearly beats the automatic fit by
        itself, and else the latter. Where `n_estimators` was fixed at a number, it is the best trial on all rows.
    best_params_ : Its parameters: `FocalBoostClassifier(**best_params_)` fits the same model.
    best_score_ : Its score on held-out rows. After a search that flatters: judge the model on other rows.
    study : Optuna's record of every trial.
    """

    best_estimator_: FocalBoostClassifier
    best_params_: dict[str, Any]
    best_score_: float
    study: optuna.Study
    metric: str

    def plot(self, parameter: str, ax: Any = None) -> Any:
        """Draws each complete trial's score against a searched parameter, and returns the matplotlib axes."""
        trials = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        values = [trial.params.get(parameter, trial.user_attrs["params"].get(parameter)) for trial in trials]
        if not any(parameter in trial.params for trial in self.study.get_trials(deepcopy=False)):
            searched = sorted({name for trial in trials for name in trial.params})
            raise ValueError(f"no trial searched {parameter!r}; the parameters are {searched}")
        points = [(value, trial.value) for value, trial in zip(values, trials, strict=True) if value is not None]
        ax = ax or importlib.import_module("matplotlib.pyplot").subplots()[1]
        ax.scatter([value for value, _ in points], [score for _, score in points])
        is_log = any(getattr(trial.distributions.get(parameter), "log", False) for trial in trials)
        ax.set(xlabel=parameter, ylabel=self.metric, **{"xscale": "log"} if is_log else {})
        return ax


def tune(
    X: Any,
    y: Any,
    metric: str = "average_precision",
    n_trials: int | None = 100,
    timeout: float | None = None,
    cv: Any = 5,
    random_state: int | np.random.RandomState | None = 0,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    threshold: str | float | None = None,
    engine: Literal["native", "xgboost"] = "native",
    progress: bool = True,
    **fixed: Any,
) -> TuneResult:
    """Starts from the automatic fit, and searches with Optuna's TPE for a loss and trees that make it better.

    Parameters
    ----------
    metric : Scored on the pooled predictions of all folds. "f1", "mcc" and "accuracy" are scored at a threshold that
        the other folds chose, and the classifier keeps a threshold for them.
    n_trials, timeout : The search ends at whichever comes first. `timeout` is in seconds, and covers the first and the
        last fit too. The first is always finished.
    cv : A number of stratified folds, a scikit-learn splitter, or pairs of row indices to train on and to hold out.
    groups : Each row's group. A group stays within one fold.
    threshold : A probability, or "f1", "mcc", "cost:RATIO" or "precision:LEAST" to choose it out of fold.
    engine : With "xgboost", the booster and the tree method are searched too.
    fixed : Parameters of `FocalBoostClassifier` that are not to be searched, and `pos_label`.
    """
    start = time.monotonic()
    _check_limits(n_trials, timeout)
    metric, higher_is_better = _core.describe_metric(metric)
    if metric == "loss":
        raise ValueError("the metric cannot be the training loss, which differs from trial to trial: use logloss")
    if unusable := {"eval_metric", "early_stopping_rounds", "callbacks"} & fixed.keys():
        raise ValueError(f"tune takes no {unusable.pop()}: it scores by `metric`, and searches n_estimators")
    fixed |= {"engine": engine, "random_state": seed(random_state)}

    columns, table = Columns.of(X, FocalBoostClassifier(**fixed))
    labels, classes = _labels.encode(y, pos_label=fixed.get("pos_label"))
    rule = GOALS.get(metric) if threshold is None and len(classes) == 2 else threshold
    if rule is not None and len(classes) > 2:
        raise ValueError(f"a threshold needs two classes, and there are {len(classes)}")
    weights = optional_floats(sample_weight, "sample_weight")
    division = _division(cv, X, labels, groups, fixed["random_state"])
    base = core_params(FocalBoostClassifier(**fixed))
    folds = _core.Folds(
        base,
        columns.schema(classes),
        (table, labels, weights, None),
        division,
        metric,
        None if rule is None else str(rule),
    )
    share = float(np.average(labels, weights=weights))
    space = Space(
        {name: value for name, value in fixed.items() if name != "n_estimators" or value != "auto"},
        (1 - share) / share if len(classes) == 2 and fixed.get("class_weight") is None else None,
        bool(columns.categories) or len(classes) > 2,
    )

    def fitted(params: dict[str, Any]) -> FocalBoostClassifier:
        return FocalBoostClassifier(**params).fit(X, y, sample_weight, groups=groups)

    is_automatic, before = fixed.get("n_estimators", "auto") == "auto", time.monotonic()
    baseline = fitted(fixed) if is_automatic else None
    # Deep trees can make the last fit the slower one.
    deadline = (math.inf if timeout is None else start + timeout) - 2 * (time.monotonic() - before)
    search = _Search(folds, space, higher_is_better, deadline)
    with tqdm(total=n_trials, desc="Tuning", unit="trial", disable=not progress) as bar:
        while search.trials != n_trials and search.run_trial():
            if search.best:
                bar.set_postfix_str(f"best {metric} {search.best.score:.4f}", refresh=False)
            bar.update()
    if search.best is None:
        warnings.warn("no trial ended within the timeout, so the classifier has the defaults", stacklevel=2)

    if baseline is not None and baseline._held_out is not None:
        params, classifier = fixed, baseline
        scores = _resampled_scores(baseline._held_out, metric, rule, baseline.threshold_)
        if search.best:
            searched = {name: value for name, value in search.best.params.items() if name not in _PACE} | fixed
            rival = fitted(searched)
            theirs = _resampled_scores(rival._held_out or baseline._held_out, metric, rule, rival.threshold_)
            gains = search.sign * (theirs - scores)
            if gains[0] > LEAST_GAIN * np.nanstd(gains[1:]):
                params, classifier, scores = searched, rival, theirs
        if rule is not None:
            params = params | {"threshold": classifier.set_params(threshold=rule).threshold_}
        return TuneResult(classifier.set_params(**params), params, float(scores[0]), search.study, metric)

    params, score = (search.best.params, search.best.score) if search.best else (fixed, math.nan)
    if search.best and rule is not None:
        params = params | {"threshold": search.best.candidate.threshold()}
        if params["threshold"] is None:
            raise ValueError(f"no threshold reaches {rule} on the held-out rows of the best trial")
    return TuneResult(fitted(params), params, score, search.study, metric)


def _resampled_scores(
    rows: HeldOut, metric: str, rule: str | float | None, usual_threshold: float | None
) -> np.ndarray:
    """The score on the held-out rows, and then under random weights that are the same for every fit."""
    threshold = rows.threshold(rule) if isinstance(rule, str) else usual_threshold if rule is None else rule
    rng, weights = np.random.default_rng(0), np.ones_like(rows.labels) if rows.weights is None else rows.weights
    resampled = (weights * rng.standard_exponential(len(weights), np.float32) for _ in range(RESAMPLES))
    return np.array(
        [_core.score(metric, rows.labels, rows.probabilities, each, threshold) for each in chain([weights], resampled)]
    )


def _check_limits(n_trials: int | None, timeout: float | None) -> None:
    if n_trials is None and timeout is None:
        raise ValueError("n_trials and timeout cannot both be None")
    if n_trials is not None and not (isinstance(n_trials, int | np.integer) and n_trials >= 1):
        raise ValueError(f"n_trials must be a whole number of at least 1, not {n_trials!r}")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")


def _division(cv: Any, x: Any, labels: np.ndarray, groups: Any, random_state: int) -> _core.Division:
    if isinstance(cv, int | np.integer):
        if cv < 2:
            raise ValueError(f"cv must be at least 2 folds, not {cv}")
        return int(cv), group_codes(groups), random_state
    splits = cv.split(x, labels, groups) if hasattr(cv, "get_n_splits") else cv
    return [(row_indices(training, "cv"), row_indices(held_out, "cv")) for training, held_out in splits]


@dataclass(frozen=True)
class _Best:
    params: dict[str, Any]
    score: float
    candidate: _core.Candidate
    seconds_to_fit: float


class _Search:
    def __init__(self, folds: _core.Folds, space: Space, higher_is_better: bool, deadline: float) -> None:
        self.folds, self.space, self.deadline = folds, space, deadline
        self.sign = 1 if higher_is_better else -1
        self.trials, self.starts = 0, space.starts()
        self.best: _Best | None = None
        # Optuna announces every new study.
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
        self.study = optuna.create_study(
            direction="maximize" if higher_is_better else "minimize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=8, seed=space.fixed["random_state"] % 2**32),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        )
        optuna.logging.set_verbosity(verbosity)

    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic() - (self.best.seconds_to_fit if self.best else 0)

    def run_trial(self) -> bool:
        """Whether there was time for it."""
        if self._seconds_left() <= 0:
            return False
        if start := next(self.starts, None):
            self.study.enqueue_trial(start)
        trial = self.study.ask()
        params = self.space.suggest(trial)
        trial.set_user_attr("params", params)
        self.trials += 1
        try:
            self._score(trial, params)
        except TimeoutError:
            self.study.tell(trial, state=TrialState.PRUNED)
            return False
        except ValueError as error:
            # Once a trial has shown that the data and the fixed parameters are sound, the fault is this trial's.
            if self.best is None:
                raise
            trial.set_user_attr("error", str(error))
            self.study.tell(trial, state=TrialState.FAIL)
        return True

    def _score(self, trial: optuna.Trial, params: dict[str, Any]) -> None:
        start, count = time.perf_counter(), len(self.folds)
        candidate = _core.Candidate(self.folds, core_params(FocalBoostClassifier(**params)))
        # Trials are compared after the same folds however many threads fit them, so no result depends on those.
        for folds in (2**power for power in range(1, (count - 1).bit_length())):
            so_far = candidate.score(folds, self._seconds_left())
            # The first folds may hold no positive row.
            if not math.isnan(so_far):
                trial.report(so_far, folds)
                if trial.should_prune():
                    self.study.tell(trial, state=TrialState.PRUNED)
                    return
        score = candidate.score(count, self._seconds_left())
        self.study.tell(trial, score)
        if self.best is None or self.sign * score > self.sign * self.best.score:
            seconds_a_fold = (time.perf_counter() - start) / math.ceil(count / candidate.width)
            self.best = _Best(params, score, candidate, seconds_a_fold * count / (count - 1))
