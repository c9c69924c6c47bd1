"""Choose between the weighted and the focal objective, and their trees, with hyperopt over `xgboost.train`.

Trials are judged by F1 on validation rows, at the best threshold. A separate test set then scores the winner.
`focalboost.tune` does such a search in one call.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import hyperopt
import numpy as np
import xgboost
from hyperopt import hp
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

import focalboost as fb

WEIGHTED = {"focal_gamma": 0.0, "imbalance_alpha": hp.loguniform("imbalance_alpha", 0, np.log(20))}
FOCAL = {"focal_gamma": hp.uniform("focal_gamma", 0.5, 4)}
SPACE = {
    "loss": hp.choice("loss", [WEIGHTED, FOCAL]),
    "trees": {
        "max_depth": hp.uniformint("max_depth", 3, 8),
        "learning_rate": hp.loguniform("learning_rate", np.log(0.05), np.log(0.5)),
        "min_child_weight": hp.loguniform("min_child_weight", np.log(0.01), np.log(10)),
        "tree_method": hp.choice("tree_method", ["hist", "approx"]),
    },
}


@dataclass(frozen=True)
class Model:
    booster: xgboost.Booster
    loss: fb.Loss

    def probability(self, data: xgboost.DMatrix) -> np.ndarray:
        return self.loss.probability(self.booster.predict(data, output_margin=True))


def run_trial(choice: dict[str, Any], training: xgboost.DMatrix, validation: xgboost.DMatrix) -> dict[str, Any]:
    loss = fb.Loss(**choice["loss"])

    def f1(margin: np.ndarray, data: xgboost.DMatrix) -> tuple[str, float]:
        label, probability = data.get_label(), loss.probability(margin)
        return "f1", fb.score("f1", label, probability, threshold=fb.choose_threshold("f1", label, probability))

    params = choice["trees"] | loss.xgboost_params(training.get_label()) | {"disable_default_eval_metric": True}
    stop = xgboost.callback.EarlyStopping(rounds=10, maximize=True, save_best=True)
    watch = [(validation, "validation")]
    booster = xgboost.train(
        params, training, 60, evals=watch, obj=loss, custom_metric=f1, callbacks=[stop], verbose_eval=False
    )
    return {"status": hyperopt.STATUS_OK, "loss": -booster.best_score, "model": Model(booster, loss)}


def search(trials: int) -> float:
    """Returns the winner's F1 on the test set."""
    x, y = make_classification(6000, n_informative=6, weights=[0.93], class_sep=1.5, random_state=0)
    seen, test_rows = train_test_split(np.arange(len(y)), stratify=y, random_state=0)
    parts = [*train_test_split(seen, stratify=y[seen], random_state=0), test_rows]
    training, validation, test = (xgboost.DMatrix(x[rows], y[rows]) for rows in parts)

    record = hyperopt.Trials()
    hyperopt.fmin(
        lambda choice: run_trial(choice, training, validation),
        SPACE,
        algo=hyperopt.tpe.suggest,
        max_evals=trials,
        trials=record,
        rstate=np.random.default_rng(0),
    )
    best: Model = record.best_trial["result"]["model"]
    threshold = fb.choose_threshold("f1", validation.get_label(), best.probability(validation))
    print(f"{best.loss}, {best.booster.num_boosted_rounds()} rounds, threshold {threshold:.3f}")
    return fb.score("f1", test.get_label(), best.probability(test), threshold=threshold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=25)
    print(f"F1 on the test set: {search(parser.parse_args().trials):.3f}")
