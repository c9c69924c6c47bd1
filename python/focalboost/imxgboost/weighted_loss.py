"""Weighted cross-entropy under imbalance-xgboost's names."""

from dataclasses import dataclass
from typing import Any

from focalboost._loss import Loss


@dataclass
class Weight_Binary_Cross_Entropy:
    """Cross-entropy in which a positive row counts `imbalance_alpha` times."""

    imbalance_alpha: float

    def weighted_binary_cross_entropy(self, pred: Any, dtrain: Any) -> tuple[Any, Any]:
        """The objective for `xgboost.train`."""
        return Loss(focal_gamma=0.0, imbalance_alpha=self.imbalance_alpha)(pred, dtrain)
