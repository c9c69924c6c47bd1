//! The models that the automatic fit trains on its holdouts, and their average.

use super::holdout::Holdout;
use crate::backend::EvalMargins;
use crate::loss::{Platt, base_margin, clamp_base_score, sigmoid};
use crate::model::{Document, Forest, XgboostTree};
use crate::train::HeldOut;
use crate::{Backend, Dataset, Fit, Model, Result, Threads};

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
        let longest = fits.iter().map(|fit| fit.model.trees().len()).max().unwrap_or(0);
        let mut margins: Vec<_> = fits.iter().map(|fit| EvalMargins::Base(fit.model.base_margin())).collect();
        let (mut best, mut done): (Option<(Platt, usize, Vec<f32>)>, _) = (None, 0);
        while done < longest {
            let (rounds, mut pooled) = ((done * 7 / 5).max(10).min(longest), Vec::new());
            for ((Fit { model, .. }, holdout), margins) in fits.iter().zip(holdouts).zip(&mut margins) {
                let trees = model.trees();
                let forest =
                    Forest::new(&trees[done.min(trees.len())..rounds.min(trees.len())], None, model.features())?;
                margins.add(&forest, &holdout.held_out, &Backend::cpu(), threads)?;
                pooled.extend_from_slice(&margins.on_host(holdout.rows.len())?);
            }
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
        let margins = fits.iter().zip(holdouts).map(|(fit, holdout)| fit.model.margins(holdout.held_out.features()));
        let margins = margins.collect::<Result<Vec<_>>>()?.concat();
        let rounds = fits.iter().map(|fit| fit.best_round.unwrap_or(0) + 1).sum::<usize>() / fits.len();
        Ok(Self { fits, rounds, margins, slope: 1.0, loss: 0.0 })
    }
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
    let (mut trees, mut start): (Vec<(f64, XgboostTree)>, _) = (Vec::new(), 0.0);
    for (kind, share) in shares(kinds) {
        let share = share / kind.fits.len() as f64;
        for Fit { model, .. } in &kind.fits {
            start += share * f64::from(model.base_margin());
            for (round, mut tree) in model.trees().iter().take(kind.rounds).cloned().enumerate() {
                tree.transform(share, 0.0);
                trees.push((round as f64 / kind.rounds as f64, tree));
            }
        }
    }
    trees.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut trees: Vec<_> = trees.into_iter().enumerate().map(|(id, (_, tree))| XgboostTree { id, ..tree }).collect();
    let base_score = clamp_base_score(sigmoid(start));
    trees[0].transform(1.0, start - f64::from(base_margin(base_score)));
    let (document, loss) =
        (Document::from_trees(trees, data.features().columns()), kinds[0].fits[0].model.training_loss());
    Model::from_training(document, loss, base_score, None, data.schema().clone())
}
