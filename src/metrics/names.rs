//! The metrics by name.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// A score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The mean precision at the positive rows, without interpolation.
    AveragePrecision,
    /// The chance that a positive row ranks above a negative one; a tie counts half.
    RocAuc,
    /// The cross-entropy of the probabilities.
    LogLoss,
    /// The mean squared error of the probabilities.
    Brier,
    /// The weighted mean of the training loss.
    Loss,
    /// The share of right predictions.
    Accuracy,
    /// The share of wrong predictions.
    Error,
    /// The share of positive predictions that are right.
    Precision,
    /// The share of positive rows that are found.
    Recall,
    /// The harmonic mean of precision and recall.
    F1,
    /// Matthews' correlation of the predictions with the labels.
    Mcc,
    /// The weight of positive rows predicted positive.
    TruePositives,
    /// The weight of negative rows predicted positive.
    FalsePositives,
    /// The weight of positive rows predicted negative.
    FalseNegatives,
    /// The weight of negative rows predicted negative.
    TrueNegatives,
}

/// Each metric's name, then its other names.
const NAMES: [(Metric, &[&str]); 15] = [
    (Metric::AveragePrecision, &["average_precision", "aucpr"]),
    (Metric::RocAuc, &["roc_auc", "auc"]),
    (Metric::LogLoss, &["logloss", "log_loss"]),
    (Metric::Brier, &["brier"]),
    (Metric::Loss, &["loss"]),
    (Metric::Accuracy, &["accuracy"]),
    (Metric::Error, &["error"]),
    (Metric::Precision, &["precision"]),
    (Metric::Recall, &["recall"]),
    (Metric::F1, &["f1"]),
    (Metric::Mcc, &["mcc"]),
    (Metric::TruePositives, &["true_positives", "tp"]),
    (Metric::FalsePositives, &["false_positives", "fp"]),
    (Metric::FalseNegatives, &["false_negatives", "fn"]),
    (Metric::TrueNegatives, &["true_negatives", "tn"]),
];

impl Metric {
    /// Every metric.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().map(|&(metric, _)| metric)
    }

    /// Whether a higher value is a better one.
    pub fn higher_is_better(self) -> bool {
        use Metric::*;
        !matches!(self, LogLoss | Brier | Loss | Error | FalsePositives | FalseNegatives)
    }

    /// Whether it depends on the order of the rows' probabilities.
    pub(crate) fn ranks(self) -> bool {
        matches!(self, Self::AveragePrecision | Self::RocAuc)
    }

    /// Whether it scores predictions, which depend on a threshold, and not the probabilities themselves.
    pub fn needs_threshold(self) -> bool {
        super::Confusion::default().score(self).is_some()
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
        found.map(|&(metric, _)| metric).ok_or_else(|| {
            let known = NAMES.map(|(_, names)| names[0]).join(", ");
            Error::Parameter(format!("there is no eval_metric {name:?}; the metrics are {known}"))
        })
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(NAMES[*self as usize].1[0])
    }
}
