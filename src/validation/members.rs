//! The models that the automatic fit trains on its holdouts, and their average.

use std::ops::Range;

use super::holdout::Holdout;
use super::joined;
use crate::backend::EvalMargins;
use crate::loss::{Platt, base_margin, clamp_base_score, sigmoid};
use crate::model::{Document, Forest};
use crate::train::HeldOut;
use crate::{Backend, Dataset, Fit, Model, Result, Threads};

/// The margins of some rows, as the rounds of a model of plain trees are added to them.
pub(super) struct Staged<'a> {
    model: &'a Model,
    set: &'a Dataset<'a>,
    margins: Vec<EvalMargins>,
}

impl<'a> Staged<'a> {
    pub fn new(model: &'a Model, set: &'a Dataset<'a>) -> Self {
        let start = |output: usize| match set.base_margin() {
            Some(all) => EvalMargins::Host(all.chunks(set.labels().len()).nth(output).unwrap_or_default().to_vec()),
            None => EvalMargins::Base(model.base_margin()),
        };
        Self { model, set, margins: (0..model.outputs()).map(start).collect() }
    }

    /// Adds those of these rounds that the model has, and returns the margins so far.
    pub fn add(&mut self, rounds: Range<usize>, threads: Threads) -> Result<Vec<f32>> {
        let outputs = self.margins.len();
        for (output, margins) in self.margins.iter_mut().enumerate() {
            let trees = self.model.trees().iter().skip(output).step_by(outputs).take(rounds.end).skip(rounds.start);
            margins.add(&Forest::new(trees, self.model.features())?, self.set, &Backend::cpu(), threads)?;
        }
        Ok(EvalMargins::joined(&self.margins, self.set.labels().len())?.into())
    }
}

/// The models of one kind, one for each holdout, with the margins that the loss left.
pub(super) struct Members {
    pub fits: Vec<Fit>,
    /// The rounds that serve all the held-out rows best. A model that stopped sooner keeps what it has.
    pub rounds: usize,
    /// The margins of those rows after those rounds, holdout after holdout.
    pub margins: Vec<f32>,
    /// What a unit of these margins is worth in log-odds, and their log loss once they are calibrated.
    slope: f64,
    loss: f64,
}

impl Members {
    /// Chooses the rounds. With few positives one model's best round is noise, so all are judged together, and after
    /// calibration: the loss itself turns up as soon as the margins grow too sure, while their order still improves.
    pub fn judge(fits: Vec<Fit>, holdouts: &[Holdout], truth: &HeldOut, threads: Threads) -> Result<Self> {
        let outputs = fits[0].model.outputs();
        let longest = fits.iter().map(|fit| fit.model.trees().len() / outputs).max().unwrap_or(0);
        let mut staged: Vec<_> =
            fits.iter().zip(holdouts).map(|(fit, holdout)| Staged::new(&fit.model, &holdout.held_out)).collect();
        let (mut best, mut done): (Option<(Platt, usize, Vec<f32>)>, _) = (None, 0);
        while done < longest {
            let rounds = (done * 7 / 5).max(10).min(longest);
            let each = staged.iter_mut().map(|one| one.add(done..rounds, threads));
            let pooled = joined(&each.collect::<Result<Vec<_>>>()?, outputs);
            let platt = truth.platt(&pooled);
            if best.as_ref().is_none_or(|(best, ..)| platt.loss <= best.loss) {
                best = Some((platt, rounds, pooled));
            }
            done = rounds;
        }
        let (platt, rounds, margins) = best.expect("every fit has a round");
        Ok(Self { fits, rounds, margins, slope: platt.calibration.slope, loss: platt.loss })
    }

    /// For boosters whose first trees are not the model as it was: each has stopped at its own best round.
    pub fn as_stopped(fits: Vec<Fit>, holdouts: &[Holdout]) -> Result<Self> {
        let margins = fits.iter().zip(holdouts).map(|(fit, holdout)| fit.model.margins_of(&holdout.held_out));
        let margins = joined(&margins.collect::<Result<Vec<_>>>()?, fits[0].model.outputs());
        Ok(Self { rounds: mean_rounds(&fits), fits, margins, slope: 1.0, loss: 0.0 })
    }
}

/// The rounds at which these fits stopped, on average.
pub(super) fn mean_rounds(fits: &[Fit]) -> usize {
    fits.iter().map(|fit| fit.best_round.unwrap_or(0) + 1).sum::<usize>() / fits.len()
}

/// The share of each kind in the average. Their margins are first brought to one scale, and a kind then counts for less
/// as far as it is clearly the worse.
fn shares(kinds: &[Members]) -> impl Iterator<Item = (&Members, f64)> {
    let least = kinds.iter().map(|kind| kind.loss).fold(f64::MAX, f64::min);
    let weight = move |kind: &Members| kind.slope * ((least - kind.loss) / (least.sqrt() + 1.0)).exp();
    let total: f64 = kinds.iter().map(weight).sum();
    kinds.iter().map(move |kind| (kind, weight(kind) / total))
}

/// The held-out rows' margins, averaged over the kinds.
pub(super) fn mean_margins(kinds: &[Members]) -> Vec<f32> {
    let shares: Vec<_> = shares(kinds).collect();
    let mean = |row: usize| shares.iter().map(|(kind, share)| share * f64::from(kind.margins[row])).sum::<f64>() as f32;
    (0..kinds[0].margins.len()).map(mean).collect()
}

/// One model whose margins are the average of all the members'. Its trees are in the order of their members' progress,
/// so that its first trees are an earlier stage of the whole.
pub(super) fn average(kinds: &[Members], data: &Dataset) -> Result<Model> {
    let (mut trees, mut start, outputs) = (Vec::new(), 0.0, data.schema().outputs());
    for (kind, share) in shares(kinds) {
        let share = share / kind.fits.len() as f64;
        for Fit { model, .. } in &kind.fits {
            start += share * f64::from(model.base_margin());
            for (at, mut tree) in model.trees().iter().take(kind.rounds * outputs).cloned().enumerate() {
                tree.transform(share, 0.0);
                trees.push(((at / outputs) as f64 / kind.rounds as f64, tree));
            }
        }
    }
    trees.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut trees: Vec<_> = trees.into_iter().map(|(_, tree)| tree).collect();
    let base_score = clamp_base_score(sigmoid(start));
    trees[0].transform(1.0, start - f64::from(base_margin(base_score)));
    let (document, loss) =
        (Document::from_trees(trees, data.features().columns(), outputs), kinds[0].fits[0].model.training_loss());
    let mut model = Model::from_training(document, loss, base_score, None, data.schema().clone())?;
    model.set_class_weights(kinds[0].fits[0].model.class_weights().to_vec());
    Ok(model)
}
