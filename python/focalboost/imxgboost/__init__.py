"""The interface of imbalance-xgboost 0.8.1. Put `focalboost.` before `imxgboost` in a program's imports."""

from focalboost.imxgboost.focal_loss import Focal_Binary_Loss
from focalboost.imxgboost.imbalance_xgb import imbalance_xgboost
from focalboost.imxgboost.weighted_loss import Weight_Binary_Cross_Entropy

__all__ = ["Focal_Binary_Loss", "Weight_Binary_Cross_Entropy", "imbalance_xgboost"]
