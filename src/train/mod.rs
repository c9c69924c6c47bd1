//! Training: the parameters, the round loop over either engine, and the level loop over any backend.

mod classes;
mod constraints;
mod evaluation;
mod levels;
mod params;
mod rounds;
mod setup;
mod start;

pub use classes::ClassWeight;
pub use constraints::Monotone;
pub use evaluation::Curve;
use evaluation::{Score, Scorer};
pub(crate) use levels::grow_tree;
pub use params::{CHOSEN, CalibrationMethod, Engine, MAX_BIN, Params, SamplingMethod};
pub(crate) use params::{DECLARED, InXgboost};

pub(crate) use rounds::{NO_SPLIT, diverged};
pub(crate) use setup::{Booster, RoundLoop, RunEngine, Setup};

use crate::loss::{ClassRows, Platt};
use crate::metrics::Predictions;
pub use crate::tree::GrowPolicy;
use crate::{Backend, Dataset, Device, Model, Result, Threads};

/// The state of a fit after a round.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The rounds done, in all the fits that this one is made of.
    pub rounds: usize,
    /// The metrics so far.
    pub history: &'a [Curve],
}

/// The outcome of a fit.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model. After early stopping it ends at the best round.
    pub model: Model,
    /// Each metric on each evaluation set.
    pub history: Vec<Curve>,
    /// Under early stopping, the best round, from 0.
    pub best_round: Option<usize>,
    /// The predictions for rows that their trees had not seen: after the automatic fit, or [`Trainer::holding_out`].
    pub held_out: Option<HeldOut>,
    /// The device that did the work.
    pub device: Device,
    /// What the user should be told, such as that no tree could split.
    pub warnings: Vec<String>,
}

/// Rows that were held out, and what was predicted for them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldOut {
    /// Their places among the training rows, or none if they are the last evaluation set.
    pub rows: Option<Vec<u32>>,
    /// Each one's probability of the positive class, or class after class, of each of more than two.
    pub probabilities: Vec<f32>,
    /// Each one's label.
    pub labels: Vec<f32>,
    /// Each one's weight, if there are weights.
    pub weights: Option<Vec<f32>>,
}

impl HeldOut {
    /// The calibration of the rows' margins.
    pub(crate) fn platt(&self, margins: &[f32]) -> Platt {
        let (labels, weights) = (&self.labels[..], self.weights.as_deref());
        match margins.len() / labels.len() {
            1 => Platt::fit(margins, labels, weights),
            classes => Platt::of_classes(ClassRows { margins, labels, weights, classes }),
        }
    }

    /// The predictions, to score or to choose a threshold on.
    pub fn predictions(&self, threads: Threads) -> Result<Predictions<'_>> {
        Predictions::of_classes(&self.probabilities, &self.labels, self.weights.as_deref(), threads)
    }
}

pub(crate) type Observer<'a, T = ()> = Box<dyn FnMut(Progress) -> Result<T> + 'a>;

/// A fit with evaluation sets, metrics or a progress callback. Callbacks run on the calling thread.
pub struct Trainer<'a> {
    pub(crate) params: &'a Params,
    pub(crate) eval_sets: Vec<(String, &'a Dataset<'a>)>,
    own_metrics: Vec<Scorer<'a>>,
    pub(crate) threshold: Option<f64>,
    pub(crate) folds: Option<usize>,
    /// Whether early stopping leaves the model its rounds after the best.
    pub(crate) keeps_all_rounds: bool,
    /// The rounds of earlier fits that the observer has heard of.
    pub(crate) rounds_before: usize,
    pub(crate) observer: Option<Observer<'a>>,
    pub(crate) stop_rule: Option<Observer<'a, bool>>,
    /// The rounds of the last run, up to the best where it stopped early.
    pub(crate) rounds_kept: usize,
    pub(crate) init_model: Option<&'a Model>,
    pub(crate) backend: Option<Backend>,
}

impl<'a> Trainer<'a> {
    /// A trainer with no evaluation set.
    pub fn new(params: &'a Params) -> Self {
        Self {
            params,
            eval_sets: Vec::new(),
            own_metrics: Vec::new(),
            threshold: None,
            folds: None,
            keeps_all_rounds: false,
            rounds_before: 0,
            observer: None,
            stop_rule: None,
            rounds_kept: 0,
            init_model: None,
            backend: None,
        }
    }

    /// Adds rows to score after every round. They have the training data's columns and category indices.
    pub fn eval_set(mut self, name: impl Into<String>, data: &'a Dataset<'a>) -> Self {
        self.eval_sets.push((name.into(), data));
        self
    }

    /// Adds a metric after those of `eval_metric`. It receives the evaluation set's position and its predictions.
    pub fn metric(
        mut self,
        name: impl Into<String>,
        higher_is_better: bool,
        score: impl FnMut(usize, &Predictions) -> Result<f64> + 'a,
    ) -> Self {
        self.own_metrics.push(Scorer { name: name.into(), higher_is_better, score: Score::Own(Box::new(score)) });
        self
    }

    /// Adds a built-in metric at this place among those of [`metric`](Self::metric).
    pub fn built_in_metric(mut self, name: &str) -> Result<Self> {
        self.own_metrics.push(Scorer::built_in(name)?);
        Ok(self)
    }

    /// Gives the model this threshold. Metrics of the predicted classes are logged at it.
    pub fn threshold(mut self, threshold: Option<f64>) -> Self {
        self.threshold = threshold;
        self
    }

    /// Has the fit give [`Fit::held_out`] even with a number of rounds, at the cost of a fit for each of this many
    /// folds. The automatic fit always gives it, and without this takes five.
    pub fn holding_out(mut self, folds: usize) -> Self {
        self.folds = Some(folds);
        self
    }

    /// Calls `observer` after every round, or where small fits run side by side, after every few of those. An error
    /// from it ends the fit with that error.
    pub fn on_round(mut self, observer: impl FnMut(Progress) -> Result<()> + 'a) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Asks `is_done` after every round, and ends the fit with the rounds so far once it says so.
    pub fn stop_when(mut self, is_done: impl FnMut(Progress) -> Result<bool> + 'a) -> Self {
        self.stop_rule = Some(Box::new(is_done));
        self
    }

    /// Adds the new rounds to this model's. The data has its features and classes, and may have other categories.
    pub fn init_model(mut self, model: &'a Model) -> Self {
        self.init_model = Some(model);
        self
    }

    /// Uses this backend, whatever `device` says.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }
}
