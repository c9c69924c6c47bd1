//! Training: the parameters, the round loop over either engine, and the level loop over any backend.

mod evaluation;
mod levels;
mod params;

pub use evaluation::Curve;
use evaluation::{Evaluation, Scorer, Verdict};
pub(crate) use levels::grow_tree;
pub(crate) use params::{DECLARED, InXgboost};
pub use params::{Engine, MAX_BIN, Params, SamplingMethod};

use crate::loss::class_weights;
use crate::metrics::Predictions;
use crate::model::Document;
use crate::{Backend, Dataset, Device, Loss, Model, Result};

/// What the round loop asks of an engine.
pub(crate) trait Booster {
    /// Adds one round's trees, and brings each evaluation set's margins up to date.
    fn boost(&mut self, round: usize, eval_margins: &mut [Vec<f32>]) -> Result<()>;
    /// Notes that the model, as it is now, is the best so far.
    fn mark_best(&mut self) -> Result<()>;
    /// The model as it was last marked, or else as it is now.
    fn finish(self: Box<Self>) -> Result<Document>;
}

/// The round loop, as an engine is handed it.
pub(crate) type RoundLoop<'a> = &'a mut dyn FnMut(Box<dyn Booster + '_>) -> Result<Document>;

/// An engine: it makes a booster, and gives it to the round loop.
pub(crate) type RunEngine = fn(&Setup, &Backend, RoundLoop) -> Result<Document>;

/// What an engine starts from. The parameters are resolved.
pub(crate) struct Setup<'a> {
    pub params: &'a Params,
    pub data: &'a Dataset<'a>,
    pub eval_sets: &'a [&'a Dataset<'a>],
    pub loss: Loss,
    pub base_score: f32,
}

/// The state of a fit after a round.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The rounds done.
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
    /// The device that did the work.
    pub device: Device,
    /// What the user should be told, such as that no tree could split.
    pub warnings: Vec<String>,
}

type Observer<'a> = Box<dyn FnMut(Progress) -> Result<()> + 'a>;

/// A fit with evaluation sets, metrics or a progress callback. Callbacks run on the calling thread.
pub struct Trainer<'a> {
    pub(crate) params: &'a Params,
    eval_sets: Vec<(String, &'a Dataset<'a>)>,
    own_metrics: Vec<Scorer<'a>>,
    observer: Option<Observer<'a>>,
    pub(crate) backend: Option<Backend>,
}

impl<'a> Trainer<'a> {
    /// A trainer with no evaluation set.
    pub fn new(params: &'a Params) -> Self {
        Self { params, eval_sets: Vec::new(), own_metrics: Vec::new(), observer: None, backend: None }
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
        self.own_metrics.push(Scorer { name: name.into(), higher_is_better, score: Box::new(score) });
        self
    }

    /// Calls `observer` after every round. An error from it ends the fit with that error.
    pub fn on_round(mut self, observer: impl FnMut(Progress) -> Result<()> + 'a) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Uses this backend, whatever `device` says.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// The round loop, with resolved parameters.
    pub(crate) fn run(&mut self, params: &Params, data: &Dataset, backend: &Backend, engine: RunEngine) -> Result<Fit> {
        let loss = params.loss()?;
        let base_score = match params.base_score {
            Some(score) => {
                class_weights(data.labels(), data.weights()).map(|_| crate::loss::clamp_base_score(score))?
            }
            None => loss.base_score(data.labels(), data.weights())?,
        };
        let sets: Vec<&Dataset> = self.eval_sets.iter().map(|(_, set)| *set).collect();
        let setup = Setup { params, data, eval_sets: &sets, loss, base_score };
        let mut evaluation = Evaluation::new(&setup, &self.eval_sets, &mut self.own_metrics)?;

        let document = engine(&setup, &backend.clone().with_threads(params.threads()), &mut |mut booster| {
            for round in 0..params.n_estimators {
                booster.boost(round, &mut evaluation.margins)?;
                let verdict = evaluation.score(round)?;
                if let Some(observer) = &mut self.observer {
                    observer(Progress { rounds: round + 1, history: &evaluation.history })?;
                }
                match verdict {
                    Verdict::Best => booster.mark_best()?,
                    Verdict::GoOn => {}
                    Verdict::Stop => break,
                }
            }
            booster.finish()
        })?;

        let mut model = Model::from_training(document, loss, base_score, data.schema().clone())?;
        model.set_threads(params.threads());
        let warnings = if model.is_constant() { vec![why_no_split(&setup)] } else { Vec::new() };
        let (best_round, device) = (evaluation.best_round(), backend.device());
        Ok(Fit { model, best_round, history: evaluation.history, device, warnings })
    }
}

pub(crate) fn diverged(round: usize) -> crate::Error {
    let cure = "lower learning_rate, raise reg_lambda or min_child_weight, or set max_delta_step";
    crate::Error::Parameter(format!("training diverged by round {round}: {cure}"))
}

fn why_no_split(setup: &Setup) -> String {
    let Setup { params, data, loss, .. } = setup;
    let margin = f64::from(crate::loss::base_margin(setup.base_score));
    let [negative, positive] = class_weights(data.labels(), data.weights()).unwrap_or_default();
    let hess = negative * loss.row(margin, 0.0).hess + positive * loss.row(margin, 1.0).hess;
    let reason = if hess * params.subsample < 2.0 * params.min_child_weight {
        format!(
            "the hessians of all rows add up to {hess:.3e}, and each child needs min_child_weight={}. Lower min_child_weight and reg_lambda, lower focal_gamma or raise the weights",
            params.min_child_weight
        )
    } else {
        format!(
            "no split both left min_child_weight={} in each child (the hessians of all rows add up to {hess:.3e}) and gained more than gamma={}. Lower those, or check that the features vary",
            params.min_child_weight, params.gamma
        )
    };
    format!("no tree could split, so every row gets the same prediction: {reason}")
}
