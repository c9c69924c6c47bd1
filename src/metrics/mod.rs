//! Scores of predictions, with weights and ties right.
//!
//! ```
//! use focalboost::Threads;
//! use focalboost::metrics::{Goal, Metric, Predictions};
//!
//! let predictions = Predictions::from_probabilities(&[0.4, 0.3, 0.1], &[1.0, 1.0, 0.0], None, Threads::ONE)?;
//! assert_eq!(predictions.score(Metric::F1), 0.0);
//! let threshold = predictions.choose_threshold(Goal::F1);
//! assert_eq!(predictions.with_threshold(threshold).score(Metric::F1), 1.0);
//! # Ok::<(), focalboost::Error>(())
//! ```

mod classes;
mod confusion;
mod curves;
mod names;
mod ranking;
#[cfg(test)]
mod tests;
mod threshold;
mod totals;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

pub use confusion::Confusion;
pub use curves::{CalibrationBin, OperatingPoint};
pub use names::Metric;
pub(crate) use ranking::Ranking;
pub use threshold::Goal;
pub(crate) use totals::Totals;

use crate::error::ensure;
use crate::loss::{check_labels, vector};
pub use crate::model::is_positive;
use crate::{Error, Loss, LossRows, Result, Threads};

/// Sums run over stretches of this many rows, so that no thread count changes their rounding.
const STRETCH: usize = 16_384;

/// A model's output on some rows, with the truth about them. A label between 0 and 1 counts partly to each class.
/// Thresholds and curves are for two classes, or for [one of more](Self::of_class).
pub struct Predictions<'a> {
    margins: Option<(&'a [f32], Loss)>,
    labels: &'a [f32],
    weights: Option<&'a [f32]>,
    outputs: usize,
    class_weights: &'a [f64],
    threshold: Option<f64>,
    threads: Threads,
    probabilities: OnceLock<Cow<'a, [f32]>>,
    ranking: OnceLock<Ranking>,
    confusion: OnceLock<Confusion>,
}

impl<'a> Predictions<'a> {
    fn new(labels: &'a [f32], weights: Option<&'a [f32]>, threads: Threads) -> Result<Self> {
        check_labels(labels, weights)?;
        Self::unchecked(labels, weights, threads)
    }

    /// For labels and weights whose values are known to be valid.
    fn unchecked(labels: &'a [f32], weights: Option<&'a [f32]>, threads: Threads) -> Result<Self> {
        ensure!(!labels.is_empty(), Data, "there are no rows to score");
        let counts = weights.is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0));
        ensure!(counts, Data, "all weights are zero; at least one must be non-zero");
        Ok(Self {
            margins: None,
            labels,
            weights,
            outputs: 1,
            class_weights: &[],
            threshold: None,
            threads: threads.for_work(2 * labels.len()),
            probabilities: OnceLock::new(),
            ranking: OnceLock::new(),
            confusion: OnceLock::new(),
        })
    }

    /// Predictions from the margins of a model that was trained on `loss`.
    pub fn from_margins(
        margins: &'a [f32],
        labels: &'a [f32],
        weights: Option<&'a [f32]>,
        loss: Loss,
        threads: Threads,
    ) -> Result<Self> {
        LossRows::check_lengths(margins.len(), labels.len(), None)?;
        LossRows::check_margins(margins)?;
        Ok(Self { margins: Some((margins, loss)), ..Self::new(labels, weights, threads)? })
    }

    /// Predictions from each row's probability of the positive class. They have no [`Metric::Loss`].
    pub fn from_probabilities(
        probabilities: &'a [f32],
        labels: &'a [f32],
        weights: Option<&'a [f32]>,
        threads: Threads,
    ) -> Result<Self> {
        let (given, rows) = (probabilities.len(), labels.len());
        ensure!(given == rows, Data, "the lengths differ: there are {given} probabilities but {rows} labels");
        check_probabilities(probabilities, rows)?;
        Ok(Self::new(labels, weights, threads)?.with_known_probabilities(probabilities))
    }

    /// The same predictions, with rows predicted positive as [`is_positive`] says for this threshold.
    pub fn with_threshold(self, threshold: Option<f64>) -> Self {
        Self { threshold, confusion: OnceLock::new(), ..self }
    }

    /// Saves computing the probabilities of the margins again.
    pub(crate) fn with_known_probabilities(self, probabilities: &'a [f32]) -> Self {
        Self { probabilities: Cow::from(probabilities).into(), ..self }
    }

    /// Each row's probability of the positive class, or class after class, of each of more than two.
    pub fn probabilities(&self) -> &[f32] {
        self.probabilities.get_or_init(|| {
            let (margins, loss) = self.margins.expect("there are margins wherever no probabilities were given");
            let rows = self.labels.len();
            if self.outputs > 1 && !(loss.is_logistic() && self.class_weights.is_empty()) {
                return loss.softmax_rates(margins, rows, self.class_weights).into();
            }
            loss.probabilities_of(margins.to_vec(), rows, self.threads).expect("the margins were checked").into()
        })
    }

    /// Each row's label.
    pub fn labels(&self) -> &'a [f32] {
        self.labels
    }

    /// Each row's weight, if there are weights.
    pub fn weights(&self) -> Option<&'a [f32]> {
        self.weights
    }

    /// The value of a metric. Average precision without a positive row and ROC AUC without both classes are NaN.
    pub fn score(&self, metric: Metric) -> f64 {
        match metric {
            _ if self.outputs > 1 => self.score_classes(metric),
            Metric::AveragePrecision => self.ranking().average_precision(),
            Metric::RocAuc => self.ranking().roc_auc(),
            Metric::LogLoss => self.mean(log_loss),
            Metric::Brier => self.mean(|p, y| y * (1.0 - p) * (1.0 - p) + (1.0 - y) * p * p),
            Metric::Loss => self.training_loss(),
            _ => self.confusion().score(metric).expect("every other metric follows from the counts"),
        }
    }

    /// The weight of the right and the wrong predictions of two classes.
    pub fn confusion(&self) -> Confusion {
        *self.confusion.get_or_init(|| {
            let probabilities = self.probabilities();
            self.confusion_of(|row| is_positive(probabilities[row], self.threshold))
        })
    }

    /// The same for predictions that were made otherwise.
    pub(crate) fn confusion_of(&self, predicted: impl Fn(usize) -> bool + Sync) -> Confusion {
        let [true_negatives, false_negatives, false_positives, true_positives] = self.sums(|rows| {
            rows.fold([0.0; 4], |[tn, fn_, fp, tp], row| {
                let ([negative, positive], yes) = (self.class_weights(row), f64::from(predicted(row)));
                [tn + (1.0 - yes) * negative, fn_ + (1.0 - yes) * positive, fp + yes * negative, tp + yes * positive]
            })
        });
        Confusion { true_positives, false_positives, false_negatives, true_negatives }
    }

    fn ranking(&self) -> &Ranking {
        self.ranking.get_or_init(|| Ranking::new(self))
    }

    #[inline]
    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| f64::from(weights[row]))
    }

    /// What a row adds to the negative and to the positive class.
    #[inline]
    fn class_weights(&self, row: usize) -> [f64; 2] {
        let (weight, label) = (self.weight(row), f64::from(self.labels[row]));
        [weight * (1.0 - label), weight * label]
    }

    fn stretches<R: Send>(&self, work: impl Fn(Range<usize>) -> R + Sync) -> Vec<R> {
        let rows = self.labels.len();
        self.threads.map((0..rows).step_by(STRETCH), |start| work(start..rows.min(start + STRETCH)))
    }

    fn sums<const N: usize>(&self, work: impl Fn(Range<usize>) -> [f64; N] + Sync) -> [f64; N] {
        let parts = self.stretches(work);
        std::array::from_fn(|at| parts.iter().map(|part| part[at]).sum())
    }

    /// The weighted sum of a value over some rows, and their weight.
    fn weigh(&self, rows: Range<usize>, value: impl Fn(usize) -> f64) -> [f64; 2] {
        rows.fold([0.0; 2], |[sum, total], row| [sum + self.weight(row) * value(row), total + self.weight(row)])
    }

    /// The weighted mean of a function of the probability and the label.
    fn mean(&self, value: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        let probabilities = self.probabilities();
        let [sum, total] =
            self.sums(|rows| self.weigh(rows, |row| value(probabilities[row].into(), self.labels[row].into())));
        sum / total
    }

    fn training_loss(&self) -> f64 {
        let Some((margins, loss)) = self.margins else { return f64::NAN };
        let [sum, total] = self.sums(|rows| {
            let mut values = vec![0.0; rows.len()];
            LossRows::new(&margins[rows.clone()], &self.labels[rows.clone()], None)
                .and_then(|rows| vector::values(fearless_simd::Level::new(), &loss, rows, &mut values, Threads::ONE))
                .expect("the margins and labels were checked");
            self.weigh(rows.clone(), |row| values[row - rows.start].into())
        });
        sum / total
    }
}

fn check_probabilities(probabilities: &[f32], rows: usize) -> Result<()> {
    let Some(at) = probabilities.iter().position(|probability| !(0.0..=1.0).contains(probability)) else {
        return Ok(());
    };
    let (row, value) = (at % rows, probabilities[at]);
    Err(Error::Data(format!("the probability of row {row} is {value}; it must be from 0 to 1")))
}

/// The probability is kept one f32 epsilon from 0 and 1, as scikit-learn keeps an f32 probability.
fn log_loss(probability: f64, label: f64) -> f64 {
    let p = probability.clamp(f32::EPSILON.into(), (1.0 - f32::EPSILON).into());
    let term = |share: f64, chance: f64| if share > 0.0 { -share * chance.ln() } else { 0.0 };
    term(label, p) + term(1.0 - label, 1.0 - p)
}
