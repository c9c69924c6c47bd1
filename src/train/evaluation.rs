//! Scoring the evaluation sets after each round, and deciding when to stop.

use serde::{Deserialize, Serialize};

use super::Setup;
use crate::error::ensure;
use crate::metrics::{Metric, Predictions};
use crate::{Dataset, Result};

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

type Score<'a> = Box<dyn FnMut(usize, &Predictions) -> Result<f64> + 'a>;

pub(super) struct Scorer<'a> {
    pub name: String,
    pub higher_is_better: bool,
    pub score: Score<'a>,
}

/// What early stopping makes of a round.
pub(super) enum Verdict {
    Best,
    GoOn,
    Stop,
}

pub(super) struct Evaluation<'a, 'b> {
    setup: &'a Setup<'a>,
    built_in: Vec<Metric>,
    own: &'a mut [Scorer<'b>],
    /// Each set's margins, which the engine keeps up to date.
    pub margins: Vec<Vec<f32>>,
    /// For each set, a curve for each metric: the built-in ones, then the caller's own.
    pub history: Vec<Curve>,
    /// The best round, and its metric with the sign that makes more better.
    best: Option<(usize, f64)>,
}

impl<'a, 'b> Evaluation<'a, 'b> {
    pub fn new(setup: &'a Setup<'a>, sets: &[(String, &Dataset)], own: &'a mut [Scorer<'b>]) -> Result<Self> {
        let Setup { params, data: training, .. } = setup;
        let is_watched = params.early_stopping_rounds.is_none() || !sets.is_empty();
        ensure!(is_watched, Parameter, "early_stopping_rounds needs an eval_set to watch; no row is held out unasked");
        sets.iter().try_for_each(|(name, set)| check_like(name, set, training))?;
        let fallback = (params.eval_metric.is_empty() && own.is_empty()).then(|| Metric::Loss.to_string());
        let names = params.eval_metric.iter().chain(&fallback);
        let built_in = names.clone().map(|name| name.parse()).collect::<Result<_>>()?;
        let names = names.chain(own.iter().map(|scorer| &scorer.name));
        let curve = |set: &str, metric: &str| Curve { set: set.into(), metric: metric.into(), values: vec![] };
        let history = sets.iter().flat_map(|(set, _)| names.clone().map(move |name| curve(set, name))).collect();
        let start = crate::loss::base_margin(setup.base_score);
        let margins = sets.iter().map(|(_, set)| vec![start; set.labels().len()]).collect();
        Ok(Self { setup, built_in, own, margins, history, best: None })
    }

    /// Adds this round's point to every curve, and judges the last of them.
    pub fn score(&mut self, round: usize) -> Result<Verdict> {
        let Setup { params, eval_sets, loss, .. } = *self.setup;
        for (index, curves) in self.history.chunks_mut(self.built_in.len() + self.own.len()).enumerate() {
            let (margins, set) = (&self.margins[index], eval_sets[index]);
            let predictions = Predictions::from_margins(margins, set.labels(), set.weights(), loss, params.threads())?;
            let built_in = self.built_in.iter().map(|&metric| Ok(predictions.score(metric)));
            let scores = built_in.chain(self.own.iter_mut().map(|scorer| (scorer.score)(index, &predictions)));
            for (curve, score) in curves.iter_mut().zip(scores) {
                curve.values.push(score?);
            }
        }
        let (Some(patience), Some(Curve { set, metric, values })) = (params.early_stopping_rounds, self.history.last())
        else {
            return Ok(Verdict::GoOn);
        };
        let higher_is_better = match self.own.last() {
            Some(scorer) => scorer.higher_is_better,
            None => self.built_in.last().is_some_and(|metric| metric.higher_is_better()),
        };
        let score = if higher_is_better { values[round] } else { -values[round] };
        ensure!(
            !score.is_nan(),
            Data,
            "early stopping cannot watch {metric} on {set}: it is NaN. Does that set hold both classes?"
        );
        Ok(match self.best.filter(|&(_, most)| score <= most) {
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

fn check_like(name: &str, set: &Dataset, training: &Dataset) -> Result<()> {
    let (columns, expected) = (set.features().columns(), training.features().columns());
    ensure!(
        columns == expected,
        Data,
        "the evaluation set {name} has {columns} features, but the training data has {expected}"
    );
    let (schema, training) = (set.schema(), training.schema());
    let same_names = schema.feature_names.is_none() || schema.feature_names == training.feature_names;
    let same_categories = schema.categories.is_empty() || schema.categories == training.categories;
    ensure!(
        same_names && same_categories,
        Data,
        "the evaluation set {name} has other feature names or categories than the training data"
    );
    Ok(())
}
