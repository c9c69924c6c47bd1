//! Scoring the evaluation sets after each round, and deciding when to stop.

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::metrics::{Metric, Predictions};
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

type Score<'a> = Box<dyn FnMut(usize, &Predictions) -> Result<f64> + 'a>;

pub(super) struct Scorer<'a> {
    pub name: String,
    pub higher_is_better: bool,
    pub score: Score<'a>,
}

impl Scorer<'_> {
    fn built_in(name: &str) -> Result<Self> {
        let metric: Metric = name.parse()?;
        let score: Score = Box::new(move |_, predictions| Ok(predictions.score(metric)));
        Ok(Self { name: name.into(), higher_is_better: metric.higher_is_better(), score })
    }
}

/// What early stopping makes of a round.
pub(super) enum Verdict {
    Best,
    GoOn,
    Stop,
}

pub(super) struct Evaluation<'a, 'b> {
    params: &'a Params,
    sets: &'a [(String, &'b Dataset<'b>)],
    scorers: Vec<Scorer<'b>>,
    /// Each set's margins, which the engine keeps up to date.
    pub margins: Vec<Vec<f32>>,
    /// For each set, a curve for each scorer.
    pub history: Vec<Curve>,
    /// The best round, and its metric with the sign that makes more better.
    best: Option<(usize, f64)>,
}

impl<'a, 'b> Evaluation<'a, 'b> {
    pub fn new(
        params: &'a Params,
        training: &Dataset,
        sets: &'a [(String, &'b Dataset<'b>)],
        own: Vec<Scorer<'b>>,
        start: f32,
    ) -> Result<Self> {
        let is_watched = params.early_stopping_rounds.is_none() || !sets.is_empty();
        ensure!(is_watched, Parameter, "early_stopping_rounds needs an eval_set to watch; no row is held out unasked");
        sets.iter().try_for_each(|(name, set)| check_like(name, set, training))?;
        let fallback = (params.eval_metric.is_empty() && own.is_empty()).then(|| Metric::Loss.to_string());
        let built_in = params.eval_metric.iter().chain(&fallback).map(|name| Scorer::built_in(name));
        let scorers: Vec<Scorer> = built_in.chain(own.into_iter().map(Ok)).collect::<Result<_>>()?;
        let curve = |set: &str, scorer: &Scorer| Curve { set: set.into(), metric: scorer.name.clone(), values: vec![] };
        let history = sets.iter().flat_map(|(set, _)| scorers.iter().map(move |scorer| curve(set, scorer))).collect();
        let margins = sets.iter().map(|(_, set)| vec![start; set.labels().len()]).collect();
        Ok(Self { params, sets, scorers, margins, history, best: None })
    }

    /// Adds this round's point to every curve, and judges the last of them.
    pub fn score(&mut self, round: usize, loss: Loss) -> Result<Verdict> {
        for (index, curves) in self.history.chunks_mut(self.scorers.len()).enumerate() {
            let (margins, set) = (&self.margins[index], self.sets[index].1);
            let predictions =
                Predictions::from_margins(margins, set.labels(), set.weights(), loss, self.params.threads())?;
            for (curve, scorer) in curves.iter_mut().zip(&mut self.scorers) {
                curve.values.push((scorer.score)(index, &predictions)?);
            }
        }
        let (Some(patience), Some(Curve { set, metric, values }), Some(scorer)) =
            (self.params.early_stopping_rounds, self.history.last(), self.scorers.last())
        else {
            return Ok(Verdict::GoOn);
        };
        let merit = if scorer.higher_is_better { values[round] } else { -values[round] };
        ensure!(
            !merit.is_nan(),
            Data,
            "early stopping cannot watch {metric} on {set}: it is NaN. Does that set hold both classes?"
        );
        Ok(match self.best.filter(|&(_, most)| merit <= most) {
            Some((best_round, _)) if round - best_round >= patience => Verdict::Stop,
            Some(_) => Verdict::GoOn,
            None => {
                self.best = Some((round, merit));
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
