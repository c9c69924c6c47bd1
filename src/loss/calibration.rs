//! The slope and intercept that turn the margins of a loss into log-odds of the true rate.
//!
//! XGBoost can only take the sigmoid of a sum of leaves. The exact inverse of the focal loss is not a line, but it is
//! nearly one, and a line can be folded into the leaves.

use serde::{Deserialize, Serialize};

use super::{Loss, sigmoid};
use crate::Threads;

/// Margins are summarised in this many bins, which cover log-odds of up to [`REACH`] either way.
const BINS: usize = 1024;
const REACH: f32 = 32.0;
/// The rows that are summarised on their own. It is fixed, so that no thread count changes the rounding.
const BLOCK: usize = 1 << 16;

/// The log-odds of a row are `slope * margin + intercept`, where the margin is as the loss left it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Calibration {
    pub slope: f64,
    pub intercept: f64,
}

impl Calibration {
    /// The calibration that changes nothing.
    pub const IDENTITY: Self = Self { slope: 1.0, intercept: 0.0 };

    /// The log-odds of a margin.
    pub fn apply(self, margin: f32) -> f32 {
        (self.slope * f64::from(margin) + self.intercept) as f32
    }

    /// The margin, as the loss left it, of some log-odds.
    pub fn undo(self, log_odds: f32) -> f32 {
        ((f64::from(log_odds) - self.intercept) / self.slope) as f32
    }

    /// Fits the slope to the exact inverse of the loss over the training margins, and sets the intercept so that their
    /// mean probability is `rate`, the weighted share of positives.
    pub(crate) fn fit(loss: &Loss, margins: &[f32], weights: Option<&[f32]>, rate: f64, threads: Threads) -> Self {
        let points = summarise(loss, margins, weights, threads);
        let line = Self::through_the_inverse(loss, &points);
        // The logistic loss is left alone, and so that a loss beside it gives a model beside it, the step fades out.
        let share = (10.0 * (loss.gamma + loss.alpha.ln().abs())).min(1.0);
        Self { intercept: line.intercept + share * line.step_to_rate(&points, rate), ..line }
    }

    /// The line of least squares, with each point counted by how much an error there would move a probability.
    fn through_the_inverse(loss: &Loss, points: &[(f64, f64)]) -> Self {
        // Each point is taken a little to both sides, so that a single margin gives the tangent.
        let step = |margin: f64| 0.01 / (loss.gamma + 1.0) + 1e-6 * margin.abs();
        let on_the_inverse = |margin: f64, weight: f64| {
            let log_odds = loss.log_odds(margin);
            let unlikely = (-log_odds.abs().min(REACH.into())).exp();
            [weight * unlikely / (1.0 + unlikely).powi(2), margin, log_odds]
        };
        let near = |&(margin, weight): &(f64, f64)| {
            [-1.0, 1.0].map(|side| on_the_inverse(margin + side * step(margin), weight))
        };
        let points: Vec<[f64; 3]> = points.iter().flat_map(near).collect();
        let sum =
            |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&[weight, x, y]| weight * term(x, y)).sum::<f64>();
        let total = sum(&|_, _| 1.0);
        let (mean_x, mean_y) = (sum(&|x, _| x) / total, sum(&|_, y| y) / total);
        let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / sum(&|x, _| (x - mean_x).powi(2));
        Self { slope, intercept: mean_y - slope * mean_x }
    }

    /// What the intercept lacks for the mean probability to be `rate`, by Newton's method within a bracket.
    fn step_to_rate(self, points: &[(f64, f64)], rate: f64) -> f64 {
        let total: f64 = points.iter().map(|(_, weight)| weight).sum();
        // Where the classes lie far apart, any step gives the rate. A faint pull then chooses the least.
        let pull = 1e-7 * rate.min(1.0 - rate);
        let sizes = points.iter().map(|(margin, _)| (self.slope * margin + self.intercept).abs());
        let most = sizes.fold(0.0, f64::max) + (rate / (1.0 - rate)).ln().abs() + 1.0;
        let (mut step, mut low, mut high) = (0.0, -most, most);
        for _ in 0..200 {
            let (mut excess, mut slope) = (pull * step - rate, pull);
            for (margin, weight) in points {
                let probability = sigmoid(self.slope * margin + self.intercept + step);
                excess += weight / total * probability;
                slope += weight / total * probability * (1.0 - probability);
            }
            if (excess / slope).abs() < 1e-9 {
                break;
            }
            *(if excess > 0.0 { &mut high } else { &mut low }) = step;
            step = Some(step - excess / slope).filter(|next| (low..high).contains(next)).unwrap_or(low.midpoint(high));
        }
        step
    }
}

/// The mean margin and the weight of each bin that has rows.
fn summarise(loss: &Loss, margins: &[f32], weights: Option<&[f32]>, threads: Threads) -> Vec<(f64, f64)> {
    let per_unit = BINS as f32 / (2.0 * REACH);
    let (scale, offset) = (per_unit * (loss.gamma as f32 + 1.0), per_unit * (REACH - loss.alpha.ln() as f32));
    let blocks = threads.for_work(2 * margins.len()).map(margins.chunks(BLOCK).enumerate(), |(block, margins)| {
        let mut bins = vec![[0.0; 2]; BINS];
        for (row, &margin) in (block * BLOCK..).zip(margins) {
            let weight = weights.map_or(1.0, |weights| f64::from(weights[row]));
            let bin = &mut bins[((scale * margin + offset) as usize).min(BINS - 1)];
            *bin = [bin[0] + weight * f64::from(margin), bin[1] + weight];
        }
        bins
    });
    let totals = (0..BINS).map(|bin| [0, 1].map(|part| blocks.iter().map(|bins| bins[bin][part]).sum::<f64>()));
    totals.filter(|&[_, weight]| weight > 0.0).map(|[sum, weight]| (sum / weight, weight)).collect()
}
