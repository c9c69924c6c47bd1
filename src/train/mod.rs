//! Training: the one round loop, over either engine.

mod evaluation;
mod native;
mod params;
pub mod sampling;

pub use evaluation::Curve;
use evaluation::{Evaluation, Scorer, Verdict};
pub use native::grow_tree;
pub use params::{Engine, MAX_BIN, MAX_DEPTH, Params, SamplingMethod};

use crate::backend::{Work, gpu};
use crate::error::ensure;
use crate::loss::class_weights;
use crate::metrics::Predictions;
use crate::model::Document;
use crate::{Backend, Dataset, Device, Features, Loss, Model, Result, xgboost};

/// What the round loop asks of an engine.
pub(crate) trait Booster {
    /// Adds one round's trees, and brings each evaluation set's margins up to date.
    fn boost(&mut self, round: usize, eval_margins: &mut [Vec<f32>]) -> Result<()>;
    /// Notes that the model, as it is now, is the best so far.
    fn mark_best(&mut self) -> Result<()>;
    /// The model as it was last marked, or else as it is now.
    fn finish(self: Box<Self>) -> Result<Document>;
}

/// What an engine starts from. The parameters are resolved.
pub(crate) struct Setup<'a> {
    pub params: &'a Params,
    pub data: &'a Dataset<'a>,
    pub eval_sets: &'a [&'a Dataset<'a>],
    pub loss: Loss,
    pub base_score: f32,
    pub backend: &'a Backend,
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
    params: &'a Params,
    eval_sets: Vec<(String, &'a Dataset<'a>)>,
    own_metrics: Vec<Scorer<'a>>,
    observer: Option<Observer<'a>>,
    backend: Option<Backend>,
}

/// Trains a model. [`Trainer`] adds evaluation sets and progress, and says more about the fit.
pub fn train(params: &Params, data: &Dataset) -> Result<Model> {
    Ok(Trainer::new(params).fit(data)?.model)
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

    /// Runs the fit.
    pub fn fit(mut self, data: &Dataset) -> Result<Fit> {
        let params = &self.params.resolved()?;
        let loss = params.loss()?;
        let base_score = match params.base_score {
            Some(score) => {
                class_weights(data.labels(), data.weights()).map(|_| crate::loss::clamp_base_score(score))?
            }
            None => loss.base_score(data.labels(), data.weights())?,
        };
        let start = crate::loss::base_margin(base_score);
        let mut evaluation = Evaluation::new(params, data, &self.eval_sets, self.own_metrics, start)?;
        let backend = self.backend.map_or_else(|| choose_backend(params, data), Ok)?.with_threads(params.threads());
        let sets: Vec<&Dataset> = self.eval_sets.iter().map(|(_, set)| *set).collect();
        let setup = Setup { params, data, eval_sets: &sets, loss, base_score, backend: &backend };
        let prepared;
        let mut booster: Box<dyn Booster> = match params.engine {
            Engine::Native => {
                prepared = native::Prepared::new(&setup)?;
                Box::new(native::Native::new(&setup, &prepared)?)
            }
            Engine::Xgboost => xgboost::booster(&setup)?,
        };

        for round in 0..params.n_estimators {
            booster.boost(round, &mut evaluation.margins)?;
            let verdict = evaluation.score(round, loss)?;
            if let Some(observer) = &mut self.observer {
                observer(Progress { rounds: round + 1, history: &evaluation.history })?;
            }
            match verdict {
                Verdict::Best => booster.mark_best()?,
                Verdict::GoOn => {}
                Verdict::Stop => break,
            }
        }

        let mut model = Model::from_training(booster.finish()?, loss, base_score, data.schema().clone())?;
        model.set_threads(params.threads());
        let warnings = if model.is_constant() { vec![why_no_split(&setup)] } else { Vec::new() };
        Ok(Fit {
            model,
            best_round: evaluation.best_round(),
            history: evaluation.history,
            device: backend.device(),
            warnings,
        })
    }
}

pub(crate) fn diverged(round: usize) -> crate::Error {
    let cure = "lower learning_rate, raise reg_lambda or min_child_weight, or set max_delta_step";
    crate::Error::Parameter(format!("training diverged by round {round}: {cure}"))
}

fn choose_backend(params: &Params, data: &Dataset) -> Result<Backend> {
    if let Features::Cuda(array) = data.features() {
        let holder = gpu::device_of(array)?;
        ensure!(
            [Device::Auto, holder].contains(&params.device),
            Parameter,
            "device is {}, but the features are on {holder}",
            params.device
        );
        return Backend::open(holder);
    }
    // A GPU holds every cell of a sparse matrix, and the CPU only its entries.
    if params.device == Device::Auto && matches!(data.features(), Features::Host(matrix) if matrix.is_very_sparse()) {
        return Ok(Backend::cpu());
    }
    let work = Work::Fit { cells: data.features().rows() * data.features().columns(), rounds: params.n_estimators };
    let backend = Backend::open_for(params.device, work)?;
    let declined = params.engine == Engine::Xgboost
        && params.device == Device::Auto
        && !xgboost::gains_from(backend.device(), params)?;
    Ok(if declined { Backend::cpu() } else { backend })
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
