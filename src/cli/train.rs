//! `focalboost train`, and what it shares with `cv`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::input::{DialectFlags, RoleFlags};
use super::output::{self, note};
use super::params::ParamFlags;
use crate::error::ensure;
use crate::metrics::{Goal, Metric, Predictions};
use crate::table::{self, Dialect, Examples};
use crate::train::Curve;
use crate::validation::{Decision, OutOfFold, Plan, ThresholdRule, cross_validate};
use crate::{Backend, Dataset, Device, Error, Fit, Model, Params, Result, Threads, Trainer};

/// The file to learn from, and how to divide it.
#[derive(clap::Args)]
pub struct Input {
    /// CSV, TSV, Parquet, LIBSVM or .npz, gzipped or not, or a folder of Parquet files; - is standard input
    #[arg(help_heading = None::<&str>)]
    pub file: PathBuf,
    /// The number of folds of the cross-validation
    #[arg(long, alias = "cv", value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    folds: u32,
    #[command(flatten)]
    roles: RoleFlags,
    #[command(flatten)]
    dialect: DialectFlags,
}

impl Input {
    /// Reads the file, in which some `others` are no features. A GPU that the parameters name is started meanwhile.
    pub fn read(&self, params: &Params, others: &[String]) -> Result<Examples> {
        let mut roles = self.roles.roles();
        roles.drop.extend_from_slice(others);
        let mut examples = std::thread::scope(|scope| {
            if let device @ (Device::Cuda(_) | Device::Wgpu) = params.device {
                // If this fails, the fit will find out why.
                scope.spawn(move || drop(Backend::open(device)));
            }
            table::read_training(&self.file, &roles, &self.dialect.dialect(), params.threads())
        })?;
        note(&examples.summary);
        examples.data = examples.groups.take().into_iter().try_fold(examples.data, Dataset::with_groups)?;
        examples.data = examples.times.take().into_iter().try_fold(examples.data, Dataset::with_times)?;
        Ok(examples)
    }

    pub fn plan(&self, data: &Dataset, random_state: u64) -> Result<Plan> {
        Plan::for_data(data, self.folds as usize, random_state)
    }
}

#[derive(clap::Args)]
pub struct Train {
    /// Where to save the model, in XGBoost's format: JSON, or UBJSON for a name that ends in .ubj
    #[arg(long, value_name = "OUT.json")]
    model: PathBuf,
    /// A file like the training file, to score after every round
    #[arg(long, alias = "eval", value_name = "FILE")]
    eval_set: Option<PathBuf>,
    /// A threshold to store: a probability, or f1, mcc, cost:RATIO or precision:LEAST to choose it on held-out rows
    /// [default: f1, for two classes]
    #[arg(long, value_name = "RULE")]
    threshold: Option<ThresholdRule>,
    /// A model to add the new rounds to
    #[arg(long, value_name = "MODEL")]
    init_model: Option<PathBuf>,
    /// The column of log-odds that the trees are added to, or one for each of more than two classes
    #[arg(long, value_name = "COLUMN,...", allow_hyphen_values = true)]
    base_margin: Vec<String>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    params: ParamFlags,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let params = self.params.resolved()?;
        let needs_eval_set = params.early_stopping_rounds.is_some() || !params.eval_metric.is_empty();
        ensure!(
            !needs_eval_set || self.eval_set.is_some(),
            Parameter,
            "--early-stopping-rounds and --eval-metric need --eval-set FILE"
        );
        output::check_destination(&self.model, [&*self.input.file].into_iter().chain(self.eval_set.as_deref()))?;
        let init_model = self.init_model.as_ref().map(Model::load).transpose()?;
        let (mut examples, dialect) = (self.input.read(&params, &self.base_margin)?, self.input.dialect.dialect());
        let with_base_margin = |data, path| {
            let margins = base_margins(path, &self.base_margin, &dialect, params.threads())?;
            margins.into_iter().try_fold(data, Dataset::with_base_margin)
        };
        let read = |path| {
            let (data, summary) = table::read_evaluation(path, &examples, &dialect, params.threads())?;
            note(summary);
            with_base_margin(data, path)
        };
        let evaluation = self.eval_set.as_deref().map(read).transpose()?;
        examples.data = with_base_margin(examples.data, &self.input.file)?;
        let rule = threshold_rule(self.threshold, &examples.data)?;
        let (threshold, folds) = match rule {
            ThresholdRule::Fixed(threshold) => (threshold, None),
            ThresholdRule::Chosen(_) => (None, Some(self.input.folds as usize)),
        };

        let start = Instant::now();
        let mut trainer = folds.into_iter().fold(Trainer::new(&params).threshold(threshold), Trainer::holding_out);
        trainer = init_model.iter().fold(trainer, Trainer::init_model);
        trainer = evaluation.iter().fold(trainer, |trainer, rows| trainer.eval_set("the evaluation file", rows));
        let mut fit = fit(trainer, &examples.data)?;
        let rounds = fit.best_round.map_or(params.n_estimators, |best| best + 1);
        let kept = fit.history.first().filter(|curve| curve.values.len() > rounds);
        let kept = kept.map(|curve| format!(", the best of {}", curve.values.len())).unwrap_or_default();
        note(format!(
            "Trained {}{kept} on {} in {:.2} s",
            size_of_fit(&params, &fit),
            fit.device,
            start.elapsed().as_secs_f64()
        ));

        const TOO_FEW: &str = "there are too few rows of the rarer class to hold any out and choose a threshold on";
        match (rule, &fit.held_out) {
            (ThresholdRule::Fixed(_), _) => {}
            (ThresholdRule::Chosen(goal), Some(held_out)) => {
                let (threshold, Decision { confusion, .. }) = decide(&held_out.into(), rule)?;
                let (precision, recall, f1) = (confusion.precision(), confusion.recall(), confusion.f1());
                note(format!(
                    "Threshold {}, chosen for {goal} on {} held-out rows: expect precision {precision:.3}, recall {recall:.3}, F1 {f1:.3}",
                    crate::report::significant(threshold),
                    held_out.labels.len()
                ));
                fit.model.set_threshold(Some(threshold))?;
            }
            (_, None) if self.threshold.is_some() => return Err(Error::Data(TOO_FEW.into())),
            (_, None) => {
                let (data, threads) = (&examples.data, params.threads());
                let probabilities = fit.model.probabilities_of(fit.model.margins_of(data)?)?;
                let own = Predictions::from_probabilities(&probabilities, data.labels(), data.weights(), threads)?;
                fit.model.set_threshold(own.choose_threshold(Goal::F1))?;
                output::warn(&[format!("{TOO_FEW}, so it was chosen for f1 on the training rows")]);
            }
        }
        if !self.input.roles.roles().positive.is_empty() {
            let positive = serde_json::json!(fit.model.schema().classes[1]);
            fit.model.add_params([("pos_label".to_owned(), positive)].into_iter().collect());
        }
        if !self.base_margin.is_empty() {
            fit.model.add_params([(BASE_MARGIN.to_owned(), self.base_margin.clone().into())].into_iter().collect());
        }
        fit.model.set_file_layout(examples.layout);
        fit.model.save(&self.model)?;
        note(format!("Saved {}", self.model.display()));
        let Some(rows) = evaluation else { return Ok(()) };
        // A threshold that was chosen after the fit changes the metrics of the predicted classes.
        let probabilities = fit.model.probabilities_of(fit.model.margins_of(&rows)?)?;
        let predictions = Predictions::of_classes(&probabilities, rows.labels(), rows.weights(), params.threads())?
            .with_threshold(fit.model.threshold())
            .with_class_weights(fit.model.class_weights());
        fit.history.iter().try_for_each(|curve| {
            let metric: Metric = curve.metric.parse()?;
            let value = if metric.needs_threshold() { predictions.score(metric) } else { curve.values[rounds - 1] };
            output::print(format!("{} {value:.6}\n", curve.metric))
        })
    }
}

/// The rounds of a fit, or the trees of an automatic one, in words.
pub fn size_of_fit(params: &Params, fit: &Fit) -> String {
    match fit.best_round {
        Some(best) => format!("{} rounds", best + 1),
        None if params.is_automatic() => format!("{} trees", fit.model.trees().len()),
        None => format!("{} rounds", params.n_estimators),
    }
}

/// The rule that was given, or else the best F1 for two classes.
pub fn threshold_rule(given: Option<ThresholdRule>, data: &Dataset) -> Result<ThresholdRule> {
    let classes = data.schema().classes.len();
    ensure!(
        given.is_none() || classes == 2,
        Parameter,
        "--threshold needs two classes, and there are {classes}; see --positive"
    );
    Ok(given.unwrap_or(if classes == 2 { Goal::F1.into() } else { ThresholdRule::Fixed(None) }))
}

/// The name under which a model keeps the columns of its base margins.
pub const BASE_MARGIN: &str = "base_margin";

/// The numbers in a file's columns of base margins, if it has any.
pub fn base_margins(path: &Path, columns: &[String], dialect: &Dialect, threads: Threads) -> Result<Option<Vec<f32>>> {
    ensure!(columns.is_empty() || path != "-", Parameter, "--base-margin needs a file, and not standard input");
    (!columns.is_empty()).then(|| table::read_numbers(path, columns, dialect, threads)).transpose()
}

/// Fits under a progress bar, and passes on the warnings.
pub fn fit(trainer: Trainer, data: &Dataset) -> Result<Fit> {
    let is_known = !trainer.params.is_automatic() && trainer.folds.is_none();
    let bar = output::progress("Training", is_known.then_some(trainer.params.n_estimators));
    let trainer = trainer.on_round(move |progress| {
        let latest = |curve: &Curve| format!("{} {:.4}  ", curve.metric, curve.values[curve.values.len() - 1]);
        bar.set_position(progress.rounds as u64);
        if !progress.history.is_empty() {
            bar.set_message(progress.history.iter().map(latest).collect::<String>());
        }
        Ok(())
    });
    trainer.fit(data).inspect(|fit| output::warn(&fit.warnings))
}

/// Cross-validates under a progress bar.
pub fn validate(data: &Dataset, plan: &Plan, candidates: &[Params]) -> Result<Vec<OutOfFold>> {
    let rounds = candidates.iter().map(|params| (!params.is_automatic()).then(|| plan.folds() * params.n_estimators));
    let bar = output::progress("Cross-validating", rounds.sum());
    cross_validate(data, plan, candidates, &|| {
        bar.inc(1);
        Ok(())
    })
}

/// The threshold under a rule with its decision, or an error if there is none.
pub fn decide(result: &OutOfFold, rule: ThresholdRule) -> Result<(f64, Decision)> {
    let decision = result.decide(rule)?;
    match (decision.threshold, rule) {
        (Some(threshold), _) => Ok((threshold, decision)),
        (None, ThresholdRule::Chosen(Goal::Precision(least))) => {
            let points = result.predictions()?.operating_points();
            let best = points.iter().map(|point| point.confusion.precision()).fold(0.0, f64::max);
            Err(Error::Data(format!(
                "no threshold reaches a precision of {least} on held-out rows; the highest is {best:.3}"
            )))
        }
        (None, _) => Ok((0.5, decision)),
    }
}
