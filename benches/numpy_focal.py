"""Focal loss in NumPy as an XGBoost objective: what users paste today, and the baseline for ours."""

import numpy as np


def gradients(margin: np.ndarray, label: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the safe hessian, so that XGBoost grows the trees that it would from focalboost's."""
    sign = 2 * label - 1
    right = 1 / (1 + np.exp(-sign * margin))
    wrong, bend = 1 - right, gamma * np.log(right + 1e-30)
    power, pull = wrong**gamma, wrong - right * bend
    exact = bend * (wrong - gamma * right) + (2 * gamma + 1) * wrong
    return -sign * power * pull, right * power * np.maximum(exact, pull)
