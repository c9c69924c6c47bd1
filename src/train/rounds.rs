//! The round loop, over either engine.

use super::evaluation::{self, Evaluation, Score, Scorer, Verdict};
use super::start::Start;
use super::{Fit, Progress, RunEngine, Setup, Trainer};
use crate::error::ensure;
use crate::loss::{Calibration, ClassRows, MAX_WEIGHT, Platt};
use crate::metrics::Metric;
use crate::model::{check_threshold, default_threshold};
use crate::{Backend, CalibrationMethod, Dataset, Features, Params, Result};

impl Trainer<'_> {
    /// The round loop, with resolved parameters.
    pub(crate) fn run(&mut self, params: &Params, data: &Dataset, backend: &Backend, engine: RunEngine) -> Result<Fit> {
        let (totals, outputs) = (data.class_totals()?, data.schema().outputs());
        let (loss, class_weights) = params.loss_for(data, &totals)?;
        let start = &Start::new(params, data, (loss, &class_weights), &totals, self.init_model)?;
        let is_calibrated = params.calibration == CalibrationMethod::Auto;
        let threshold = self.threshold.or(default_threshold(loss, is_calibrated));
        check_threshold(threshold, outputs)?;
        self.eval_sets.iter().try_for_each(|(name, set)| evaluation::check_like(name, set, data))?;
        let named = self.eval_sets.iter().map(|(name, set)| start.margins(name, set));
        let start_margins = &[start.margins("", data)].into_iter().chain(named).collect::<Result<Vec<_>>>()?;
        let sets: Vec<&Dataset> = self.eval_sets.iter().map(|(_, set)| *set).collect();
        let mut built_in = evaluation::built_in(params, sets.last().copied(), self.own_metrics.is_empty())?;
        let scorers: Vec<&mut Scorer> = built_in.iter_mut().chain(&mut self.own_metrics).collect();
        let only_the_loss = scorers.iter().all(|scorer| matches!(scorer.score, Score::BuiltIn(Metric::Loss)));
        let watches_probabilities =
            !sets.is_empty() && (params.early_stopping_rounds.is_some() || !only_the_loss) || self.stop_rule.is_some();
        let rate = totals[1] / totals.iter().sum::<f64>();
        let of_row = |row: usize| {
            data.training_weights().map_or(1.0, |weights| weights[row]) * class_weights[data.class_of(row)] as f32
        };
        let by_class = (!class_weights.is_empty())
            .then(|| Vec::from_iter((0..data.labels().len()).map(|row| of_row(row).min(MAX_WEIGHT))));
        let constraints = &params.constraints(data.schema(), data.features().columns())?;
        let setup = Setup {
            params,
            data,
            eval_sets: &sets,
            constraints,
            loss,
            class_weights: &class_weights,
            weights: by_class.as_deref().or(data.training_weights()),
            start,
            start_margins,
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
                    (kept, self.rounds_kept) = (calibration, round + 1);
                }
                let progress = Progress { rounds: self.rounds_before + round + 1, history: &evaluation.history };
                self.observer.iter_mut().try_for_each(|observer| observer(progress))?;
                if matches!(verdict, Verdict::Best) && !self.keeps_all_rounds {
                    booster.mark_best()?;
                }
                let is_done = self.stop_rule.as_mut().map_or(Ok(false), |is_done| is_done(progress))?;
                if is_done || matches!(verdict, Verdict::Stop) {
                    break;
                }
            }
            booster.finish()
        })?;

        let mut model = start.model(document, loss, is_calibrated.then_some(kept), data.schema())?;
        model.set_threads(params.threads());
        if outputs > 1 && is_calibrated && !(loss.is_logistic() && class_weights.is_empty()) {
            let margins = &model.margins(data.features())?;
            let rows = ClassRows { margins, labels: data.labels(), weights: data.training_weights(), classes: outputs };
            let Platt { calibration, shifts, .. } = Platt::undoing(&loss, rows, &class_weights);
            model = model.recalibrated(calibration, &shifts)?;
        }
        model.set_class_weights(class_weights.clone());
        model.set_threshold(threshold)?;
        params.store_in(&mut model);
        let mut warnings = if model.is_constant() { vec![why_no_split(&setup, &totals)] } else { Vec::new() };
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

fn why_no_split(Setup { params, loss, start, .. }: &Setup, totals: &[f64]) -> String {
    let hess = match *totals {
        [negative, positive] => {
            let margin = f64::from(crate::loss::base_margin(start.base_score));
            negative * loss.row(margin, 0.0).hess + positive * loss.row(margin, 1.0).hess
        }
        _ => {
            let margins = loss.softmax_intercepts(totals);
            totals.iter().enumerate().map(|(class, total)| total * loss.softmax_row(&margins, class)[0].hess).sum()
        }
    };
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
