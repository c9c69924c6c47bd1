//! A whole fit: a given number of rounds, or the automatic fit, which holds rows out to choose and calibrate by.

use super::folds::SMALL_CELLS;
use super::holdout::Holdout;
use super::joined;
use super::members::{Members, average, mean_margins, mean_rounds};
use super::recipe::{has_many_categories, recipes, without_holdout};
use crate::error::ensure;
use crate::train::{HeldOut, Progress};
use crate::{CalibrationMethod, Dataset, Device, Fit, Loss, Model, Params, Result, Threads, Trainer, random};

const FOLDS: usize = 5;
/// Rows that weigh less than this in all are too few to spare any.
const LEAST_WEIGHT: f64 = 70.0;

/// Trains a model. [`Trainer`] adds evaluation sets and progress, and says more about the fit.
pub fn train(params: &Params, data: &Dataset) -> Result<Model> {
    Ok(Trainer::new(params).fit(data)?.model)
}

impl Trainer<'_> {
    /// Runs the fit. Where [`Device::Auto`] takes a GPU and that fails, the fit starts again on the CPU, and a warning
    /// says why.
    pub fn fit(mut self, data: &Dataset) -> Result<Fit> {
        let params = &self.params.resolved()?;
        if !params.is_automatic() {
            return self.with_given_rounds(params, data);
        }
        let weight: f64 = data.class_totals()?.iter().sum();
        // A calibration by held-out rows would also scale the margins that these rows start from.
        let goes_on = self.init_model.is_some() || data.base_margin().is_some();
        let mut fit = if self.eval_sets.is_empty() {
            ensure!(
                params.early_stopping_rounds.is_none(),
                Parameter,
                "early_stopping_rounds needs an eval_set to watch"
            );
            ensure!(self.stop_rule.is_none(), Parameter, "callbacks need an eval_set, or a number for n_estimators");
            let folds = *self.folds.get_or_insert(FOLDS);
            let holdouts = if weight < LEAST_WEIGHT {
                Vec::new()
            } else {
                Holdout::all(data, folds, params.random_state, params.threads())?
            };
            if holdouts.is_empty() {
                self.with_given_rounds(&without_holdout(params, data)?, data)?
            } else if goes_on {
                self.by_stopped_rounds(params, data, &holdouts)?
            } else {
                self.by_holdouts(params, data, &holdouts)?
            }
        } else {
            self.by_eval_set(params, data, !goes_on)?
        };
        fit.model.set_threshold(self.threshold)?;
        fit.model.set_threads(params.threads());
        params.store_in(&mut fit.model);
        Ok(fit)
    }

    fn with_given_rounds(&mut self, params: &Params, data: &Dataset) -> Result<Fit> {
        let mut fit = self.fit_rounds(params, data)?;
        let Some(folds) = self.folds else { return Ok(fit) };
        let holdouts = Holdout::all(data, folds, params.random_state, params.threads())?;
        let n_estimators = self.rounds_kept;
        let same = Params { n_estimators, early_stopping_rounds: None, ..params.clone() };
        self.rounds_before = n_estimators;
        let fits = self.fit_members(data, holdouts.iter().map(|holdout| (same.clone(), holdout)).collect(), false)?;
        fit.held_out = (!holdouts.is_empty()).then(|| predicted(&fits, &holdouts)).transpose()?;
        Ok(fit)
    }

    /// One model on all the rows, with the rounds at which those of the holdouts stopped.
    fn by_stopped_rounds(&mut self, params: &Params, data: &Dataset, holdouts: &[Holdout]) -> Result<Fit> {
        let recipe = recipes(params, data)?.remove(0);
        let fits = self.fit_members(data, holdouts.iter().map(|holdout| (recipe.clone(), holdout)).collect(), false)?;
        let held_out = Some(predicted(&fits, holdouts)?);
        Ok(Fit { held_out, ..self.on_all_rows(recipe, data, mean_rounds(&fits))? })
    }

    /// More rows bear more rounds.
    fn on_all_rows(&mut self, recipe: Params, data: &Dataset, rounds: usize) -> Result<Fit> {
        self.fit_rounds(&Params { n_estimators: rounds + rounds / 10, early_stopping_rounds: None, ..recipe }, data)
    }

    /// One model on all the rows, stopped by the last evaluation set, and calibrated by it if it may be.
    fn by_eval_set(&mut self, params: &Params, data: &Dataset, may_calibrate: bool) -> Result<Fit> {
        let (mut fit, set) =
            (self.fit_rounds(&recipes(params, data)?[0], data)?, self.eval_sets[self.eval_sets.len() - 1].1);
        let (labels, weights) = (set.labels().to_vec(), set.weights().map(<[f32]>::to_vec));
        if set.class_totals().is_err() {
            return Ok(fit);
        }
        let margins = fit.model.margins_of(set)?;
        fit.held_out = Some(HeldOut { rows: None, probabilities: Vec::new(), labels, weights });
        calibrated(fit, margins, params, may_calibrate)
    }

    fn by_holdouts(&mut self, params: &Params, data: &Dataset, holdouts: &[Holdout]) -> Result<Fit> {
        // XGBoost's own parameters may make a round anything but one more tree.
        let (are_plain, truth) = (params.xgboost_params.is_empty(), truth_of(holdouts));
        let is_averaged = are_plain && holdouts.len() > 1 && !has_many_categories(data);
        let mut recipes = recipes(params, data)?;
        recipes.truncate(if is_averaged { usize::MAX } else { 1 });
        recipes.iter_mut().for_each(|recipe| recipe.calibration = CalibrationMethod::None);
        let pairs = recipes.iter().flat_map(|recipe| holdouts.iter().map(move |holdout| (recipe, holdout)));
        let seeded = |(at, (recipe, holdout)): (u32, (&Params, _))| {
            (Params { random_state: random::seed(params.random_state, at).into(), ..recipe.clone() }, holdout)
        };
        let mut fits = self.fit_members(data, (0..).zip(pairs).map(seeded).collect(), are_plain)?.into_iter();
        let by_kind: Vec<Vec<Fit>> = recipes.iter().map(|_| fits.by_ref().take(holdouts.len()).collect()).collect();
        let judge = |fits| match are_plain {
            true => Members::judge(fits, holdouts, &truth, params.threads()),
            false => Members::as_stopped(fits, holdouts),
        };
        let kinds: Vec<Members> = by_kind.into_iter().map(judge).collect::<Result<_>>()?;

        let fit = if is_averaged {
            let (model, Fit { device, warnings, .. }) = (average(&kinds, data)?, &kinds[0].fits[0]);
            // A member whose own rows allow no split says nothing of the others.
            let is_true = |warning: &&String| model.is_constant() || !warning.starts_with(crate::train::NO_SPLIT);
            let warnings = warnings.iter().filter(is_true).cloned().collect();
            Fit { model, history: Vec::new(), best_round: None, held_out: None, device: *device, warnings }
        } else {
            self.on_all_rows(recipes.remove(0), data, kinds[0].rounds)?
        };
        calibrated(Fit { held_out: Some(truth), ..fit }, mean_margins(&kinds), params, true)
    }

    /// Fits each holdout's training rows, stopping early by its other rows where the parameters say so. Small fits run
    /// side by side, and the observer hears of them between batches.
    fn fit_members(&mut self, data: &Dataset, members: Vec<(Params, &Holdout)>, keeps_all: bool) -> Result<Vec<Fit>> {
        let Some((first, _)) = members.first() else { return Ok(Vec::new()) };
        let is_small = data.features().rows() * data.features().columns() * data.schema().outputs() <= SMALL_CELLS;
        let is_on_cpu = self.backend.is_none() && matches!(first.device, Device::Auto | Device::Cpu);
        let is_shared = is_small && is_on_cpu && matches!(data.features(), crate::Features::Host(_));
        let threads = if is_shared { first.threads() } else { Threads::ONE };
        let (mut fits, backend, observer, before) =
            (Vec::new(), &self.backend, &mut self.observer, &mut self.rounds_before);
        let init_model = self.init_model;
        let fit = |(params, holdout): &(Params, &Holdout), on_round: &mut dyn FnMut() -> Result<()>| {
            let n_jobs = if is_shared { Some(1) } else { params.n_jobs };
            let eval_metric = vec![crate::metrics::Metric::Loss.to_string()];
            let params = &Params { n_jobs, eval_metric, ..params.clone() };
            let mut trainer = Trainer::new(params).on_round(|_| on_round());
            (trainer.backend, trainer.keeps_all_rounds, trainer.init_model) = (backend.clone(), keeps_all, init_model);
            if params.early_stopping_rounds.is_some() {
                trainer = trainer.eval_set("the held-out rows", &holdout.held_out);
            }
            trainer.fit_rounds(params, &holdout.training)
        };
        let mut report = |rounds: usize| {
            *before += rounds;
            observer.as_mut().map_or(Ok(()), |observer| observer(Progress { rounds: *before, history: &[] }))
        };
        for batch in members.chunks(if is_shared { 5 * threads.count() } else { 1 }) {
            if is_shared {
                let done =
                    threads.map(batch, |member| fit(member, &mut || Ok(()))).into_iter().collect::<Result<Vec<_>>>()?;
                report(done.iter().map(|fit| fit.model.trees().len() / fit.model.outputs()).sum())?;
                fits.extend(done);
            } else {
                fits.push(fit(&batch[0], &mut || report(1))?);
            }
        }
        Ok(fits)
    }
}

/// The rows, labels and weights of all the holdouts, one after another.
fn truth_of(holdouts: &[Holdout]) -> HeldOut {
    let all = || holdouts.iter().map(|holdout| &holdout.held_out);
    let is_weighted = all().any(|set| set.weights().is_some());
    HeldOut {
        rows: Some(holdouts.iter().flat_map(|holdout| &holdout.rows).copied().collect()),
        probabilities: Vec::new(),
        labels: all().flat_map(Dataset::labels).copied().collect(),
        weights: is_weighted.then(|| all().flat_map(Dataset::weights).flatten().copied().collect()),
    }
}

/// The same with the probabilities that each one's model gives them.
fn predicted(fits: &[Fit], holdouts: &[Holdout]) -> Result<HeldOut> {
    let of_rows =
        |(fit, holdout): (&Fit, &Holdout)| fit.model.probabilities_of(fit.model.margins_of(&holdout.held_out)?);
    let each = fits.iter().zip(holdouts).map(of_rows).collect::<Result<Vec<_>>>()?;
    Ok(HeldOut { probabilities: joined(&each, fits[0].model.outputs()), ..truth_of(holdouts) })
}

/// Calibrates a fit by the margins of its held-out rows, if it may, and gives those their probabilities.
fn calibrated(mut fit: Fit, mut margins: Vec<f32>, params: &Params, may_calibrate: bool) -> Result<Fit> {
    let mut held_out = fit.held_out.take().unwrap_or_default();
    if may_calibrate && params.calibration == CalibrationMethod::Auto {
        let platt = held_out.platt(&margins);
        (fit.model, margins) = (fit.model.recalibrated(platt.calibration, &platt.shifts)?, platt.apply(&margins));
    }
    held_out.probabilities = Loss::LOGISTIC.probabilities_of(margins, held_out.labels.len(), params.threads())?;
    Ok(Fit { held_out: Some(held_out), ..fit })
}
