//! Right and wrong predictions, and the metrics that follow from them.

use serde::Serialize;

use super::Metric;

/// The weight of the rows of each class that were predicted positive and negative. A ratio of nothing to nothing is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Confusion {
    pub true_positives: f64,
    pub false_positives: f64,
    pub false_negatives: f64,
    pub true_negatives: f64,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Confusion {
    /// The value of a metric, unless it needs the probabilities.
    pub fn score(&self, metric: Metric) -> Option<f64> {
        let Self { true_positives: tp, false_positives: fp, false_negatives: fn_, true_negatives: tn } = *self;
        Some(match metric {
            Metric::Accuracy => ratio(tp + tn, tp + fp + fn_ + tn),
            Metric::Error => ratio(fp + fn_, tp + fp + fn_ + tn),
            Metric::Precision => self.precision(),
            Metric::Recall => self.recall(),
            Metric::F1 => self.f1(),
            Metric::Mcc => self.mcc(),
            Metric::TruePositives => tp,
            Metric::FalsePositives => fp,
            Metric::FalseNegatives => fn_,
            Metric::TrueNegatives => tn,
            Metric::AveragePrecision | Metric::RocAuc | Metric::LogLoss | Metric::Brier | Metric::Loss => return None,
        })
    }

    /// See [`Metric::Precision`].
    pub fn precision(&self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    /// See [`Metric::Recall`].
    pub fn recall(&self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_negatives)
    }

    /// See [`Metric::F1`].
    pub fn f1(&self) -> f64 {
        ratio(2.0 * self.true_positives, 2.0 * self.true_positives + self.false_positives + self.false_negatives)
    }

    /// See [`Metric::Mcc`].
    pub fn mcc(&self) -> f64 {
        let Self { true_positives: tp, false_positives: fp, false_negatives: fn_, true_negatives: tn } = *self;
        ratio(tp * tn - fp * fn_, ((tp + fp) * (tp + fn_) * (tn + fp) * (tn + fn_)).sqrt())
    }
}
