import numpy as np
import pytest
from sklearn import metrics

import focalboost as fb

OF_PROBABILITIES = {
    "average_precision": metrics.average_precision_score,
    "roc_auc": metrics.roc_auc_score,
    "logloss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
}
OF_CALLS = {
    "accuracy": metrics.accuracy_score,
    "error": metrics.zero_one_loss,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
}


def rows(seed):
    """Odd seeds have ties, also at 0 and 1; from 2 on there are weights, some of them 0."""
    rng = np.random.default_rng(seed)
    count = 40_000 if seed == 7 else rng.integers(30, 300)
    probability = rng.random(count, np.float32).round(1 if seed % 2 else 7)
    weight = rng.choice([0, 0.5, 1, 7], count) if seed >= 2 else None
    return (rng.random(count) < 0.1 + 0.5 * probability).astype(int), probability, weight


@pytest.mark.parametrize("seed", range(8))
def test_every_metric_equals_scikit_learns(seed):
    label, probability, weight = rows(seed)
    for name, theirs in OF_PROBABILITIES.items():
        expected = theirs(label, probability, sample_weight=weight)
        assert fb.score(name, label, probability, weight) == pytest.approx(expected, rel=1e-5), name
    for threshold, calls in [(None, probability > 0.5), (0.5, probability >= 0.5)]:
        expected = {name: theirs(label, calls, sample_weight=weight) for name, theirs in OF_CALLS.items()}
        counts = metrics.confusion_matrix(label, calls, sample_weight=weight).ravel()
        expected |= dict(zip(["tn", "fp", "fn", "tp"], counts, strict=True))
        assert {name: fb.score(name, label, probability, weight, threshold) for name in expected} == pytest.approx(
            expected
        )


@pytest.mark.parametrize("goal", ["f1", "mcc"])
@pytest.mark.parametrize("seed", [1, 3, 5])
def test_no_threshold_beats_the_chosen_one(goal, seed):
    label, probability, weight = rows(seed)
    best = max(OF_CALLS[goal](label, probability >= one, sample_weight=weight) for one in np.unique(probability))
    chosen = fb.choose_threshold(goal, label, probability, weight)
    assert OF_CALLS[goal](label, probability >= chosen, sample_weight=weight) == pytest.approx(best)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("f2", [1], [1]), "f2"),
        (("loss", [1], [1]), "margins"),
        (("f1", [1], [2]), "probability of row 0"),
        (("f1", [1], [1], None, np.nan), "threshold"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fb.score(*arguments)
