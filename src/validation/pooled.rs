//! The predictions of all folds, scored together.

use std::ops::Range;
use std::str::FromStr;

use super::{FoldFit, joined};
use crate::error::ensure;
use crate::loss::ClassRows;
use crate::metrics::{Confusion, Goal, Metric, Predictions, is_positive};
use crate::train::{Curve, HeldOut};
use crate::{Device, Error, Loss, Result, Threads};

/// How rows are predicted positive. As text: a probability, or a [`Goal`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdRule {
    /// As [`is_positive`] says for this threshold, or without one, for the models' default.
    Fixed(Option<f64>),
    /// From a threshold that is chosen for this goal.
    Chosen(Goal),
}

impl From<Goal> for ThresholdRule {
    fn from(goal: Goal) -> Self {
        Self::Chosen(goal)
    }
}

impl FromStr for ThresholdRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Ok(threshold) = text.parse::<f64>() else { return text.parse().map(Self::Chosen) };
        crate::model::check_threshold(Some(threshold), 1)?;
        Ok(Self::Fixed(Some(threshold)))
    }
}

/// A threshold to use, and what to expect from it. More than two classes have no threshold, and their counts are in
/// [`Predictions::class_confusions`].
#[derive(Clone, Debug)]
pub struct Decision {
    /// The given threshold, or the one chosen on all held-out rows. None if none reaches a required precision.
    pub threshold: Option<f64>,
    /// The outcome when each fold is predicted at a threshold that only the other folds chose.
    pub confusion: Confusion,
    predicted: Vec<bool>,
}

/// Each held-out row's prediction, from the model that did not see it. Metrics are computed over all of them at once,
/// since a fold may hold too few positives to score.
#[derive(Clone, Debug, Default)]
pub struct OutOfFold {
    rows: Vec<u32>,
    margins: Vec<f32>,
    probabilities: Vec<f32>,
    labels: Vec<f32>,
    weights: Option<Vec<f32>>,
    folds: Vec<Range<usize>>,
    loss: Loss,
    default_threshold: Option<f64>,
    class_weights: Vec<f64>,
    importances: Vec<f64>,
    histories: Vec<Vec<Curve>>,
    device: Device,
    warnings: Vec<String>,
}

impl From<&HeldOut> for OutOfFold {
    /// Takes every fifth row as a fold, so that a threshold is still scored on rows that did not choose it.
    fn from(held_out: &HeldOut) -> Self {
        let mut pooled = Self::default();
        for fold in 0..held_out.labels.len().min(5) {
            let (start, picked) = (pooled.rows.len(), (fold..held_out.labels.len()).step_by(5));
            pooled.rows.extend(picked.map(|at| at as u32));
            pooled.folds.push(start..pooled.rows.len());
        }
        let pick = |all: &[f32]| {
            let outputs = all.chunks(held_out.labels.len().max(1));
            outputs.flat_map(|values| pooled.rows.iter().map(|&at| values[at as usize])).collect::<Vec<_>>()
        };
        let (probabilities, labels) = (pick(&held_out.probabilities), pick(&held_out.labels));
        let margin = |p: &f32| if probabilities.len() > labels.len() { p.ln() } else { (p / (1.0 - p)).ln() };
        let (weights, margins) = (held_out.weights.as_deref().map(pick), probabilities.iter().map(margin).collect());
        let rows = pooled.rows.iter().map(|&at| held_out.rows.as_ref().map_or(at, |rows| rows[at as usize])).collect();
        Self { rows, margins, probabilities, labels, weights, loss: Loss::LOGISTIC, ..pooled }
    }
}

impl OutOfFold {
    /// Adds a fold that was fitted with the same parameters as the others.
    pub fn push(&mut self, fit: FoldFit) {
        let (labels, weights) = &*fit.held_out;
        self.folds.push(self.rows.len()..self.rows.len() + fit.rows.len());
        let outputs = fit.margins.len() / fit.rows.len();
        for (all, more) in [(&mut self.margins, fit.margins), (&mut self.probabilities, fit.probabilities)] {
            if outputs == 1 { all.extend(more) } else { *all = joined(&[std::mem::take(all), more], outputs) }
        }
        self.rows.extend(fit.rows);
        self.class_weights = fit.class_weights;
        self.labels.extend(labels);
        if let Some(weights) = weights {
            self.weights.get_or_insert_default().extend(weights);
        }
        self.importances.resize(fit.importances.len(), 0.0);
        self.importances.iter_mut().zip(fit.importances).for_each(|(sum, share)| *sum += share);
        self.histories.push(fit.history);
        (self.loss, self.default_threshold, self.device) = (fit.loss, fit.default_threshold, fit.device);
        if self.warnings.is_empty() {
            self.warnings = fit.warnings;
        }
    }

    /// The row of the data that each prediction is for, fold after fold.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The predictions, in the order of [`rows`](Self::rows).
    pub fn predictions(&self) -> Result<Predictions<'_>> {
        self.weighted(self.weights.as_deref())
    }

    /// The predictions under other weights. Scoring costs little beside the fits, so it takes one thread.
    fn weighted<'a>(&'a self, weights: Option<&'a [f32]>) -> Result<Predictions<'a>> {
        let (margins, labels) = (&self.margins[..], &self.labels[..]);
        let predictions = match margins.len() / labels.len().max(1) {
            0 | 1 => Predictions::from_margins(margins, labels, weights, self.loss, Threads::ONE),
            classes => {
                Predictions::of_class_margins(ClassRows { margins, labels, weights, classes }, self.loss, Threads::ONE)
            }
        };
        Ok(predictions?.with_known_probabilities(&self.probabilities).with_class_weights(&self.class_weights))
    }

    /// A metric over all folds so far. Those that need a threshold follow [`decide`](Self::decide).
    pub fn score(&self, metric: Metric, rule: ThresholdRule) -> Result<f64> {
        if metric.needs_threshold() {
            Ok(self.scores(&[metric], &self.decide(rule)?)?[0])
        } else {
            Ok(self.predictions()?.score(metric))
        }
    }

    /// Several metrics, under a decision that was made on these same folds.
    pub fn scores(&self, metrics: &[Metric], decision: &Decision) -> Result<Vec<f64>> {
        self.weighted_scores(metrics, decision, self.weights.as_deref())
    }

    pub(super) fn weighted_scores(
        &self,
        metrics: &[Metric],
        decision: &Decision,
        weights: Option<&[f32]>,
    ) -> Result<Vec<f64>> {
        ensure!(decision.predicted.len() == self.rows.len(), Data, "the decision was made on other folds");
        let predictions = self.weighted(weights)?;
        if predictions.outputs() > 1 {
            return Ok(metrics.iter().map(|&metric| predictions.score(metric)).collect());
        }
        let confusion = predictions.confusion_of(|at| decision.predicted[at]);
        Ok(metrics.iter().map(|&metric| confusion.score(metric).unwrap_or_else(|| predictions.score(metric))).collect())
    }

    /// Applies the rule. A lone fold has no other to choose for it and chooses for itself, which flatters: that score
    /// serves only to compare the trials of a search at the same stage.
    pub fn decide(&self, rule: ThresholdRule) -> Result<Decision> {
        let all = self.predictions()?;
        if rule != ThresholdRule::Fixed(None) {
            crate::model::check_two_classes(all.outputs())?;
        }
        if all.outputs() > 1 {
            return Ok(Decision {
                threshold: None,
                confusion: Confusion::default(),
                predicted: vec![false; self.rows.len()],
            });
        }
        let threshold = match rule {
            ThresholdRule::Fixed(given) => given.or(self.default_threshold),
            ThresholdRule::Chosen(goal) => all.choose_threshold(goal),
        };
        let mut predicted = Vec::with_capacity(self.rows.len());
        for fold in &self.folds {
            let own = match rule {
                ThresholdRule::Fixed(_) => threshold,
                ThresholdRule::Chosen(goal) => {
                    let mut weights = self.weights.clone().unwrap_or_else(|| vec![1.0; self.rows.len()]);
                    if self.folds.len() > 1 {
                        weights[fold.clone()].fill(0.0);
                    }
                    self.weighted(Some(&weights))?.choose_threshold(goal).or(Some(f64::INFINITY))
                }
            };
            predicted.extend(self.probabilities[fold.clone()].iter().map(|&probability| is_positive(probability, own)));
        }
        Ok(Decision { threshold, confusion: all.confusion_of(|at| predicted[at]), predicted })
    }

    /// Each feature's share of the total gain, averaged over the folds.
    pub fn importances(&self) -> Vec<f64> {
        self.importances.iter().map(|sum| sum / self.folds.len() as f64).collect()
    }

    /// Each `eval_metric` on the training and the held-out rows, averaged over the folds where it is defined.
    pub fn learning_curves(&self) -> Vec<Curve> {
        let mut curves = self.histories.first().cloned().unwrap_or_default();
        for (index, curve) in curves.iter_mut().enumerate() {
            for (round, value) in curve.values.iter_mut().enumerate() {
                let all = self.histories.iter().filter_map(|history| history.get(index)?.values.get(round));
                let defined = all.filter(|value| !value.is_nan());
                *value = defined.clone().sum::<f64>() / defined.count() as f64;
            }
        }
        curves
    }

    /// The device that did the work.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The warnings of the first fold that had any.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
