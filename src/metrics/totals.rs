//! The metrics of rows that a GPU has summed.

use super::{Confusion, Metric, Ranking};

/// What [`Predictions`](super::Predictions) would find from the rows themselves.
pub(crate) struct Totals {
    pub loss: f64,
    pub log_loss: f64,
    pub brier: f64,
    pub confusion: Confusion,
    /// Without it, the metrics that [rank](Metric::ranks) are NaN.
    pub ranking: Option<Ranking>,
}

impl Totals {
    pub fn score(&self, metric: Metric) -> f64 {
        let found = match metric {
            Metric::AveragePrecision => self.ranking.as_ref().map(Ranking::average_precision),
            Metric::RocAuc => self.ranking.as_ref().map(Ranking::roc_auc),
            Metric::LogLoss => Some(self.log_loss),
            Metric::Brier => Some(self.brier),
            Metric::Loss => Some(self.loss),
            _ => self.confusion.score(metric),
        };
        found.unwrap_or(f64::NAN)
    }
}
