//! Scores of predictions, with weights and ties right.

use std::fmt;
use std::str::FromStr;

use crate::{Backend, Error, Loss, Result, Threads};

/// A score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The weighted mean of the training loss.
    Loss,
}

impl Metric {
    /// Whether a higher value is a better one.
    pub fn higher_is_better(self) -> bool {
        false
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        (name == "loss")
            .then_some(Self::Loss)
            .ok_or_else(|| Error::Parameter(format!("there is no eval_metric {name:?}")))
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad("loss")
    }
}

/// Whether a probability is called positive: from the threshold on, or without one, above one half.
pub fn is_positive(probability: f32, threshold: Option<f64>) -> bool {
    threshold.map_or(probability > 0.5, |threshold| f64::from(probability) >= threshold)
}

/// A model's output on some rows, with the truth about them.
pub struct Predictions<'a> {
    margins: &'a [f32],
    probabilities: Vec<f32>,
    labels: &'a [f32],
    weights: Option<&'a [f32]>,
    loss: Loss,
}

impl<'a> Predictions<'a> {
    /// Predictions from the margins of a model that was trained on `loss`.
    pub fn from_margins(
        margins: &'a [f32],
        labels: &'a [f32],
        weights: Option<&'a [f32]>,
        loss: Loss,
        threads: Threads,
    ) -> Result<Self> {
        let mut probabilities = vec![0.0; margins.len()];
        Backend::cpu().with_threads(threads).probabilities(&loss, margins, &mut probabilities)?;
        Ok(Self { margins, probabilities, labels, weights, loss })
    }

    /// Each row's probability of the positive class.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// The value of a metric; NaN where it is undefined.
    pub fn score(&self, _: Metric) -> f64 {
        let weight = |row: usize| self.weights.map_or(1.0, |weights| f64::from(weights[row]));
        let value = |row: usize| self.loss.row(self.margins[row].into(), self.labels[row].into()).value;
        let rows = 0..self.labels.len();
        rows.clone().map(|row| weight(row) * value(row)).sum::<f64>() / rows.map(weight).sum::<f64>()
    }
}
