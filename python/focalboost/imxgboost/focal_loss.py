"""Focal loss under imbalance-xgboost's names."""

from dataclasses import dataclass
from typing import Any

from focalboost._loss import Loss


@dataclass
class Focal_Binary_Loss:
    """Focal loss whose gamma is `gamma_indct`."""

    gamma_indct: float

    def focal_binary_object(self, pred: Any, dtrain: Any) -> tuple[Any, Any]:
        """The objective for `xgboost.train`."""
        return Loss(focal_gamma=self.gamma_indct)(pred, dtrain)
