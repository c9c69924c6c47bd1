//! Scoring the evaluation sets after each round, and deciding when to stop.

use serde::{Deserialize, Serialize};

use super::Setup;
use crate::backend::EvalMargins;
use crate::backend::gpu::Scoring;
use crate::error::ensure;
use crate::loss::{Calibration, ClassRows};
use crate::metrics::{Confusion, Metric, Predictions};
use crate::{Dataset, Loss, Params, Result};

/// One metric on one evaluation set, round by round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The evaluation set's name.
    pub set: String,
    /// The metric's name.
    pub metric: String,
    /// Its value after each round.
    pub values: Vec<f64>,
}

type OwnScore<'a> = Box<dyn FnMut(usize, &Predictions) -> Result<f64> + 'a>;

pub(super) enum Score<'a> {
    BuiltIn(Metric),
    Own(OwnScore<'a>),
}

pub(super) struct Scorer<'a> {
    pub name: String,
    pub higher_is_better: bool,
    pub score: Score<'a>,
}

impl Scorer<'_> {
    pub fn built_in(name: &str) -> Result<Self> {
        let metric: Metric = name.parse()?;
        Ok(Self { name: name.into(), higher_is_better: metric.higher_is_better(), score: Score::BuiltIn(metric) })
    }

    fn metric(&self) -> Option<Metric> {
        if let Score::BuiltIn(metric) = self.score { Some(metric) } else { None }
    }

    /// Whether the metric says nothing yet: it is at 0, or it scores classes and every row is given the same one.
    fn is_stuck(&self, value: f64, confusion: impl FnOnce() -> Confusion) -> bool {
        let has_one_class = || {
            let counts = confusion();
            (counts.true_positives + counts.false_positives).min(counts.true_negatives + counts.false_negatives) == 0.0
        };
        (self.higher_is_better && value == 0.0)
            || matches!(self.score, Score::BuiltIn(metric) if metric.needs_threshold() && has_one_class())
    }
}

/// The metrics of `eval_metric`, or if the caller has none of its own either, the default ones.
pub(super) fn built_in<'a>(params: &Params, watched: Option<&Dataset>, has_no_own: bool) -> Result<Vec<Scorer<'a>>> {
    if !(params.eval_metric.is_empty() && has_no_own) {
        return params.eval_metric.iter().map(|name| Scorer::built_in(name)).collect();
    }
    // Under a class weight the training loss of new rows turns up after a few rounds, long before the model is at its
    // best. The log loss does too, if later. Average precision needs both classes.
    let is_weighted = params.loss()?.imbalance_alpha() != 1.0 || params.class_weight.is_some();
    let can_rank = watched.is_some_and(|set| set.class_totals().is_ok());
    let ranks = params.early_stopping_rounds.is_some() && is_weighted && can_rank;
    let names = [Metric::Loss].into_iter().chain(ranks.then_some(Metric::AveragePrecision));
    names.map(|metric| Scorer::built_in(&metric.to_string())).collect()
}

/// What early stopping makes of a round.
pub(super) enum Verdict {
    Best,
    GoOn,
    Stop,
}

pub(super) struct Evaluation<'a, 'b> {
    setup: &'a Setup<'a>,
    scorers: Vec<&'a mut Scorer<'b>>,
    /// The margins of each set's outputs, which the engine keeps up to date.
    pub margins: Vec<EvalMargins>,
    /// For each set, a curve for each scorer.
    pub history: Vec<Curve>,
    /// The best round, and its metric with the sign that makes more better.
    best: Option<(usize, f64)>,
}

impl<'a, 'b> Evaluation<'a, 'b> {
    pub fn new(setup: &'a Setup<'a>, sets: &[(String, &Dataset)], scorers: Vec<&'a mut Scorer<'b>>) -> Result<Self> {
        let Setup { params, start, start_margins, .. } = setup;
        let is_watched = params.early_stopping_rounds.is_none() || !sets.is_empty();
        ensure!(is_watched, Parameter, "early_stopping_rounds needs an eval_set to watch");
        let names = scorers.iter().map(|scorer| &scorer.name);
        let curve = |set: &str, metric: &str| Curve { set: set.into(), metric: metric.into(), values: vec![] };
        let history = sets.iter().flat_map(|(set, _)| names.clone().map(move |name| curve(set, name))).collect();
        let of_set = |given: &Option<Vec<f32>>| match given {
            Some(all) => all.chunks(all.len() / setup.outputs()).map(|own| EvalMargins::Host(own.to_vec())).collect(),
            None => vec![EvalMargins::Base(crate::loss::base_margin(start.base_score))],
        };
        let margins = start_margins[1..].iter().flat_map(of_set).collect();
        Ok(Self { setup, scorers, margins, history, best: None })
    }

    /// Each metric of one set, and whether the last is stuck. The caller's own metrics need the rows on the host.
    fn score_set(&mut self, index: usize, calibration: Calibration) -> Result<(Vec<f64>, bool)> {
        let &Setup { params, eval_sets, loss, threshold, .. } = self.setup;
        let (set, threads, last) = (eval_sets[index], params.threads(), self.scorers.len() - 1);
        let (outputs, labels, weights) = (self.setup.outputs(), set.labels(), set.weights());
        if let Some(metrics) = self.scorers.iter().map(|scorer| scorer.metric()).collect::<Option<Vec<_>>>()
            && let ranks = metrics.iter().any(|metric| metric.ranks())
            && let Some(totals) =
                self.margins[index * outputs].totals(&Scoring { loss, calibration, threshold, ranks })?
        {
            let values: Vec<f64> = metrics.into_iter().map(|metric| totals.score(metric)).collect();
            let is_stuck = self.scorers[last].is_stuck(values[last], || totals.confusion);
            return Ok((values, is_stuck));
        }
        let margins = &EvalMargins::joined(&self.margins[index * outputs..][..outputs], labels.len())?;
        let probabilities;
        let predictions = if outputs > 1 {
            let rows = ClassRows { margins, labels, weights, classes: outputs };
            Predictions::of_class_margins(rows, loss, threads)?.with_class_weights(self.setup.class_weights)
        } else if self.setup.watches_probabilities {
            let log_odds: Vec<f32> = margins.iter().map(|&margin| calibration.apply(margin)).collect();
            probabilities = Loss::LOGISTIC.probabilities(&log_odds, threads)?;
            let predictions = Predictions::from_margins(margins, labels, weights, loss, threads)?;
            predictions.with_known_probabilities(&probabilities).with_threshold(threshold)
        } else {
            Predictions::from_margins(margins, labels, weights, loss, threads)?
        };
        let score = |scorer: &mut &mut Scorer| match &mut scorer.score {
            Score::BuiltIn(metric) => Ok(predictions.score(*metric)),
            Score::Own(score) => score(index, &predictions),
        };
        let values: Vec<f64> = self.scorers.iter_mut().map(score).collect::<Result<_>>()?;
        let is_stuck = outputs == 1 && self.scorers[last].is_stuck(values[last], || predictions.confusion());
        Ok((values, is_stuck))
    }

    /// Adds this round's point to every curve, and judges the last of them.
    pub fn score(&mut self, round: usize, calibration: Calibration) -> Result<Verdict> {
        let (params, mut is_stuck) = (self.setup.params, false);
        for index in 0..self.setup.eval_sets.len() {
            let values;
            (values, is_stuck) = self.score_set(index, calibration)?;
            let curves = &mut self.history[index * values.len()..];
            curves.iter_mut().zip(values).for_each(|(curve, value)| curve.values.push(value));
        }
        let (Some(patience), Some(Curve { set, metric, values }), Some(scorer)) =
            (params.early_stopping_rounds, self.history.last(), self.scorers.last())
        else {
            return Ok(Verdict::GoOn);
        };
        let score = if scorer.higher_is_better { values[round] } else { -values[round] };
        ensure!(
            !score.is_nan(),
            Data,
            "early stopping cannot watch {metric} on {set}: it is NaN. Does that set hold both classes?"
        );
        // Rounds on a plateau at the start do not count against the patience.
        Ok(match self.best.filter(|&(_, most)| score < most || (score == most && !is_stuck)) {
            Some((best_round, _)) if round - best_round >= patience => Verdict::Stop,
            Some(_) => Verdict::GoOn,
            None => {
                self.best = Some((round, score));
                Verdict::Best
            }
        })
    }

    pub fn best_round(&self) -> Option<usize> {
        self.best.map(|(round, _)| round)
    }
}

pub(super) fn check_like(name: &str, set: &Dataset, training: &Dataset) -> Result<()> {
    let (columns, expected) = (set.features().columns(), training.features().columns());
    ensure!(
        columns == expected,
        Data,
        "the evaluation set {name} has {columns} features, but the training data has {expected}"
    );
    let (schema, training) = (set.schema(), training.schema());
    ensure!(schema.outputs() == training.outputs(), Data, "the evaluation set {name} has another number of classes");
    let same_names = schema.feature_names.is_none() || schema.feature_names == training.feature_names;
    let same_categories = schema.categories.is_empty() || schema.categories == training.categories;
    ensure!(
        same_names && same_categories,
        Data,
        "the evaluation set {name} has other feature names or categories than the training data"
    );
    Ok(())
}
