//! Fitting the folds.

use std::sync::Arc;

use super::members::Staged;
use super::{OutOfFold, Plan};
use crate::error::ensure;
use crate::metrics::{Metric, Predictions};
use crate::model::Importance;
use crate::train::Curve;
use crate::{Dataset, Device, Loss, Model, Params, Result, Threads, Trainer};

/// Up to this many cells, threads gain more from a fold each than from sharing a fit, and the copies are small.
pub(super) const SMALL_CELLS: usize = 2_000_000;

/// Called after every round of every fit, from any thread. An error from it ends the work with that error.
pub type OnRound<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// What one fold's model says about the rows that it did not see.
#[derive(Clone, Debug)]
pub struct FoldFit {
    pub(super) rows: Vec<u32>,
    /// As the loss left them.
    pub(super) margins: Vec<f32>,
    pub(super) probabilities: Vec<f32>,
    pub(super) held_out: Truth,
    pub(super) loss: Loss,
    pub(super) default_threshold: Option<f64>,
    pub(super) class_weights: Vec<f64>,
    pub(super) importances: Vec<f64>,
    pub(super) history: Vec<Curve>,
    pub(super) device: Device,
    pub(super) warnings: Vec<String>,
}

/// Labels and weights, which all fits of a fold share.
type Truth = Arc<(Vec<f32>, Option<Vec<f32>>)>;

struct Fold {
    training: Dataset<'static>,
    held_out: Dataset<'static>,
    rows: Vec<u32>,
    truth: Truth,
}

impl Fold {
    fn new(data: &Dataset, plan: &Plan, fold: usize, threads: Threads) -> Result<Self> {
        let rows = plan.held_out(fold).to_vec();
        let training = data.select_rows(&plan.training(fold), threads)?;
        let held_out = data.select_rows(&rows, threads)?;
        let truth = Arc::new((held_out.labels().to_vec(), held_out.weights().map(<[f32]>::to_vec)));
        Ok(Self { training, held_out, rows, truth })
    }

    fn fit(&self, params: &Params, on_round: OnRound) -> Result<FoldFit> {
        ensure!(
            params.early_stopping_rounds.is_none(),
            Parameter,
            "early_stopping_rounds cannot be used in cross-validation: it would choose the rounds on the rows that score them"
        );
        let mut trainer = Trainer::new(params).on_round(|_| on_round());
        let sets = [("training", &self.training), ("held out", &self.held_out)];
        // The automatic fit would choose by an evaluation set, so its curves are drawn afterwards.
        if !params.eval_metric.is_empty() && !params.is_automatic() {
            trainer = sets.into_iter().fold(trainer, |trainer, (name, set)| trainer.eval_set(name, set));
        }
        let mut fit = trainer.fit(&self.training)?;
        if let Some(metric) = params.eval_metric.last().filter(|_| params.is_automatic()) {
            fit.history =
                sets.into_iter().map(|set| curve_of(&fit.model, set, metric.parse()?)).collect::<Result<_>>()?;
        }
        fit.model.set_threads(params.threads());
        let (mut margins, mut loss) = (fit.model.margins_of(&self.held_out)?, fit.model.loss());
        let probabilities = fit.model.probabilities_of(margins.clone())?;
        // Base margins are log-odds, and no part of the calibration.
        if self.held_out.base_margin().is_none() {
            fit.model.undo_calibration(&mut margins);
            loss = fit.model.training_loss();
        }
        Ok(FoldFit {
            rows: self.rows.clone(),
            margins,
            probabilities,
            held_out: self.truth.clone(),
            loss,
            class_weights: fit.model.class_weights().to_vec(),
            default_threshold: fit.model.default_threshold(),
            importances: fit.model.importances(Importance::TotalGain),
            history: fit.history,
            device: fit.device,
            warnings: fit.warnings,
        })
    }
}

/// A metric after each hundredth of a model's trees. Their margins are calibrated, so the loss is the log loss.
fn curve_of(model: &Model, (name, set): (&str, &Dataset), metric: Metric) -> Result<Curve> {
    let (metric, mut staged) = (if metric == Metric::Loss { Metric::LogLoss } else { metric }, Staged::new(model, set));
    let rounds = model.trees().len() / model.outputs();
    let score = |part: usize| {
        let probabilities =
            model.probabilities_of(staged.add(part * rounds / 100..(part + 1) * rounds / 100, model.threads())?)?;
        let predictions = Predictions::of_classes(&probabilities, set.labels(), set.weights(), model.threads())?;
        Ok(predictions.with_threshold(model.threshold()).with_class_weights(model.class_weights()).score(metric))
    };
    Ok(Curve { set: name.into(), metric: metric.to_string(), values: (0..100).map(score).collect::<Result<_>>()? })
}

/// The threads to spread the folds over, and the parameters of each fold's own fit.
fn share_threads(cells: usize, params: &Params) -> Result<(Threads, Params)> {
    let params = params.resolved()?;
    Ok(if cells <= SMALL_CELLS && matches!(params.device, Device::Auto | Device::Cpu) {
        (params.threads(), Params { n_jobs: Some(1), ..params })
    } else {
        (Threads::ONE, params)
    })
}

/// Works on every fold. Once one has failed, no other is started.
fn each_fold<R: Send>(folds: usize, threads: Threads, work: impl Fn(usize) -> Result<R> + Sync) -> Result<Vec<R>> {
    let failure = std::sync::OnceLock::new();
    let results = threads.map(0..folds, |fold| {
        failure.get().is_none().then(|| work(fold).map_err(|error| failure.set(error)).ok()).flatten()
    });
    failure.into_inner().map_or_else(|| Ok(results.into_iter().flatten().collect()), Err)
}

fn cells(data: &Dataset) -> usize {
    data.features().rows() * data.features().columns()
}

/// Cross-validates each candidate on the same folds, which are binned once each. Large data is copied one fold at a
/// time. Where a candidate has an `eval_metric`, its learning curves are kept.
pub fn cross_validate(data: &Dataset, plan: &Plan, candidates: &[Params], on_round: OnRound) -> Result<Vec<OutOfFold>> {
    let shared = candidates.iter().map(|params| share_threads(cells(data), params)).collect::<Result<Vec<_>>>()?;
    let Some((threads, first)) = shared.first() else { return Ok(Vec::new()) };
    let by_fold = each_fold(plan.folds(), *threads, |fold| {
        let fold = Fold::new(data, plan, fold, first.threads())?;
        shared.iter().map(|(_, params)| fold.fit(params, on_round)).collect::<Result<Vec<_>>>()
    })?;
    let mut pooled = vec![OutOfFold::default(); candidates.len()];
    for fits in by_fold {
        pooled.iter_mut().zip(fits).for_each(|(pool, fit)| pool.push(fit));
    }
    Ok(pooled)
}

/// A copy of every fold, for trying many parameters. Each is binned once for as long as `max_bin` stays the same.
pub struct Folds {
    folds: Vec<Fold>,
    cells: usize,
}

impl Folds {
    /// Copies the folds out of the data.
    pub fn new(data: &Dataset, plan: &Plan, threads: Threads) -> Result<Self> {
        let folds = (0..plan.folds()).map(|fold| Fold::new(data, plan, fold, threads));
        Ok(Self { folds: folds.collect::<Result<_>>()?, cells: cells(data) })
    }

    /// The number of folds.
    pub fn count(&self) -> usize {
        self.folds.len()
    }

    /// How many folds [`fit`](Self::fit) works on at once with these parameters.
    pub fn width(&self, params: &Params) -> Result<usize> {
        Ok(share_threads(self.cells, params)?.0.count())
    }

    /// Fits some of the folds. A search can [`push`](OutOfFold::push) them, score what it has, and give up early.
    pub fn fit(&self, folds: std::ops::Range<usize>, params: &Params, on_round: OnRound) -> Result<Vec<FoldFit>> {
        ensure!(folds.end <= self.count(), Parameter, "there are only {} folds", self.count());
        let (threads, params) =
            if folds.len() > 1 { share_threads(self.cells, params)? } else { (Threads::ONE, params.resolved()?) };
        each_fold(folds.len(), threads, |at| self.folds[folds.start + at].fit(&params, on_round))
    }

    /// Fits every fold.
    pub fn run(&self, params: &Params, on_round: OnRound) -> Result<OutOfFold> {
        let mut pooled = OutOfFold::default();
        self.fit(0..self.count(), params, on_round)?.into_iter().for_each(|fit| pooled.push(fit));
        Ok(pooled)
    }
}
