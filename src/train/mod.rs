//! Training: the parameters, the round loop over either engine, and the level loop over any backend.

mod constraints;
mod evaluation;
mod levels;
mod params;

pub use constraints::Monotone;
pub use evaluation::Curve;
use evaluation::{Evaluation, Score, Scorer, Verdict};
pub(crate) use levels::grow_tree;
pub use params::{CHOSEN, CalibrationMethod, Engine, MAX_BIN, Params, SamplingMethod};
pub(crate) use params::{DECLARED, InXgboost};

use crate::backend::EvalMargins;
use crate::error::ensure;
use crate::loss::{Calibration, MarginSummary, Platt, class_weights};
use crate::metrics::{Metric, Predictions};
use crate::model::{Document, default_threshold};
use crate::tree::FeatureConstraints;
use crate::{Backend, Dataset, Device, Features, Loss, Model, Result, Threads};

/// What the round loop asks of an engine.
pub(crate) trait Booster {
    /// Adds one round's trees, and brings each evaluation set's margins up to date. Where [`Setup::calibrates`] says
    /// so, it returns the calibration of the model so far.
    fn boost(&mut self, round: usize, eval_margins: &mut [EvalMargins]) -> Result<Option<Calibration>>;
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
    pub constraints: &'a FeatureConstraints,
    pub loss: Loss,
    pub base_score: f32,
    /// The weighted share of positives.
    rate: f64,
    /// The model's threshold.
    threshold: Option<f64>,
    /// Whether the probabilities of every round are needed, and not only those of the last.
    watches_probabilities: bool,
}

impl Setup<'_> {
    /// The same fit, on other features of the same rows.
    pub fn with_data<'b>(
        &'b self,
        data: &'b Dataset<'b>,
        eval_sets: &'b [&'b Dataset<'b>],
        constraints: &'b FeatureConstraints,
    ) -> Setup<'b> {
        Setup { data, eval_sets, constraints, ..*self }
    }

    /// Whether the training margins must be calibrated after this round.
    pub fn calibrates(&self, round: usize) -> bool {
        let is_needed = self.params.calibration == CalibrationMethod::Auto && !self.loss.is_logistic();
        is_needed && (self.watches_probabilities || round + 1 == self.params.n_estimators)
    }

    /// The calibration of the training rows' margins.
    pub fn calibration(&self, margins: &MarginSummary) -> Calibration {
        Calibration::fit(&self.loss, margins, self.rate)
    }
}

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
    /// Each one's probability of the positive class.
    pub probabilities: Vec<f32>,
    /// Each one's label.
    pub labels: Vec<f32>,
    /// Each one's weight, if there are weights.
    pub weights: Option<Vec<f32>>,
}

impl HeldOut {
    /// The calibration of the rows' margins.
    pub(crate) fn platt(&self, margins: &[f32]) -> Platt {
        Platt::fit(margins, &self.labels, self.weights.as_deref())
    }

    /// The predictions, to score or to choose a threshold on.
    pub fn predictions(&self, threads: Threads) -> Result<Predictions<'_>> {
        Predictions::from_probabilities(&self.probabilities, &self.labels, self.weights.as_deref(), threads)
    }
}

pub(crate) type Observer<'a> = Box<dyn FnMut(Progress) -> Result<()> + 'a>;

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

    /// Calls `observer` after every round, or where small fits run side by side, after every few of those. An error from it ends the fit with that error.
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
        let [negative, positive] = class_weights(data.labels(), data.training_weights())?;
        let base_score = match params.base_score {
            Some(score) => crate::loss::clamp_base_score(score),
            None => crate::loss::clamp_base_score(crate::loss::sigmoid(loss.intercept_for([negative, positive]))),
        };
        let is_calibrated = params.calibration == CalibrationMethod::Auto;
        let threshold = self.threshold.or(default_threshold(loss, is_calibrated));
        ensure!(threshold.is_none_or(|at| (0.0..=1.0).contains(&at)), Parameter, "threshold must be from 0 to 1");
        let sets: Vec<&Dataset> = self.eval_sets.iter().map(|(_, set)| *set).collect();
        let mut built_in = evaluation::built_in(params, sets.last().copied(), self.own_metrics.is_empty())?;
        let scorers: Vec<&mut Scorer> = built_in.iter_mut().chain(&mut self.own_metrics).collect();
        let only_the_loss = scorers.iter().all(|scorer| matches!(scorer.score, Score::BuiltIn(Metric::Loss)));
        let watches_probabilities = !sets.is_empty() && (params.early_stopping_rounds.is_some() || !only_the_loss);
        let rate = positive / (negative + positive);
        let constraints = &params.constraints(data.schema(), data.features().columns())?;
        let setup = Setup {
            params,
            data,
            eval_sets: &sets,
            constraints,
            loss,
            base_score,
            rate,
            threshold,
            watches_probabilities,
        };
        let (mut evaluation, mut kept) = (Evaluation::new(&setup, &self.eval_sets, scorers)?, Calibration::IDENTITY);

        let document = engine(&setup, &backend.clone().with_threads(params.threads()), &mut |mut booster| {
            for round in 0..params.n_estimators {
                let calibration = booster.boost(round, &mut evaluation.margins)?.unwrap_or(Calibration::IDENTITY);
                ensure!((calibration.slope + calibration.intercept).is_finite(), Parameter, "{}", diverged(round));
                let verdict = evaluation.score(round, calibration)?;
                if evaluation.best_round().is_none_or(|best| best == round) {
                    kept = calibration;
                }
                if let Some(observer) = &mut self.observer {
                    observer(Progress { rounds: self.rounds_before + round + 1, history: &evaluation.history })?;
                }
                match verdict {
                    Verdict::Best if !self.keeps_all_rounds => booster.mark_best()?,
                    Verdict::Best | Verdict::GoOn => {}
                    Verdict::Stop => break,
                }
            }
            booster.finish()
        })?;

        let calibration = is_calibrated.then_some(kept);
        let mut model = Model::from_training(document, loss, base_score, calibration, data.schema().clone())?;
        model.set_threads(params.threads());
        model.set_threshold(threshold)?;
        params.store_in(&mut model);
        let mut warnings = if model.is_constant() { vec![why_no_split(&setup)] } else { Vec::new() };
        if matches!(data.features(), Features::Host(matrix) if matrix.stores_nan_sparsely()) {
            warnings.push(SPARSE_WITH_NAN.into());
        }
        let (best_round, device) = (evaluation.best_round(), backend.device());
        Ok(Fit { model, best_round, history: evaluation.history, held_out: None, device, warnings })
    }
}

pub(crate) const NO_SPLIT: &str = "no tree could split, so every row gets the same prediction";
const SPARSE_WITH_NAN: &str = "the sparse matrix holds NaN, which plain XGBoost cannot tell from its absent cells. \
    To serve this model there, give it dense rows";

pub(crate) fn diverged(round: usize) -> crate::Error {
    let cure = "lower learning_rate, raise reg_lambda or min_child_weight, or set max_delta_step";
    crate::Error::Parameter(format!("training diverged by round {round}: {cure}"))
}

fn why_no_split(setup: &Setup) -> String {
    let Setup { params, data, loss, .. } = setup;
    let margin = f64::from(crate::loss::base_margin(setup.base_score));
    let [negative, positive] = class_weights(data.labels(), data.training_weights()).unwrap_or_default();
    let hess = negative * loss.row(margin, 0.0).hess + positive * loss.row(margin, 1.0).hess;
    let reason = if hess * params.subsample < 2.0 * params.min_child_weight {
        format!(
            "the hessians of all rows add up to {hess:.3e}, and each child needs min_child_weight={}. Lower min_child_weight and reg_lambda, or lower focal_gamma",
            params.min_child_weight
        )
    } else {
        format!(
            "no split both left min_child_weight={} in each child (the hessians of all rows add up to {hess:.3e}) and gained more than gamma={}. Lower those, or check that the features vary",
            params.min_child_weight, params.gamma
        )
    };
    format!("{NO_SPLIT}: {reason}")
}
