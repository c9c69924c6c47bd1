//! Platt's method: the calibration under which held-out margins predict their labels best.

use super::{Calibration, sigmoid};

/// Margins are summarised in this many bins, so that each step of the search takes no pass over the rows.
const BINS: usize = 512;

/// The mean margin, the weight and the smoothed share of positives of some rows.
type Point = [f64; 3];

/// A calibration, and the log loss summed over the rows that it was fitted to.
#[derive(Clone, Debug)]
pub(crate) struct Platt {
    pub calibration: Calibration,
    /// What is added to each class's margins besides, if there are more than two.
    pub shifts: Vec<f64>,
    pub loss: f64,
}

impl Platt {
    /// The slope is above zero, so the order of the rows stays, even where the margins predict nothing.
    pub fn fit(margins: &[f32], labels: &[f32], weights: Option<&[f32]>) -> Self {
        let (low, high) = margins.iter().fold((f32::MAX, f32::MIN), |(low, high), &at| (low.min(at), high.max(at)));
        let per_unit = BINS as f32 / (high - low).max(1e-6);
        let mut bins = vec![[0.0; 3]; BINS];
        // Light weights count as rows of their own, as in training.
        let mean =
            |weights: &[f32]| weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / weights.len() as f64;
        let unit = weights.map_or(1.0, |weights| mean(weights).min(1.0));
        for (row, (&margin, &label)) in margins.iter().zip(labels).enumerate() {
            let weight = weights.map_or(1.0, |weights| f64::from(weights[row]) / unit);
            let bin = &mut bins[(((margin - low) * per_unit) as usize).min(BINS - 1)];
            *bin = [bin[0] + weight * f64::from(margin), bin[1] + weight, bin[2] + weight * f64::from(label)];
        }
        bins.retain(|bin| bin[1] > 0.0);
        let [sum, all, positive] = [0, 1, 2].map(|part| bins.iter().map(|bin| bin[part]).sum::<f64>());
        // His targets: each class is taken to have shown one row of the other, so that the slope stays finite.
        let (yes, no) = ((positive + 1.0) / (positive + 2.0), 1.0 / (all - positive + 2.0));
        let mean = sum / all;
        let point =
            |&[sum, weight, positive]: &[f64; 3]| [sum / weight - mean, weight, no + (yes - no) * positive / weight];
        let points: Vec<Point> = bins.iter().map(point).collect();
        let spread = (points.iter().map(|[margin, weight, _]| weight * margin * margin).sum::<f64>() / all).sqrt();
        let rate = points.iter().map(|[_, weight, share]| weight * share).sum::<f64>() / all;

        let (least_slope, flat) = (0.01 / spread.max(0.01), (rate / (1.0 - rate)).ln());
        let mut best = Self::at(&points, least_slope, flat);
        for _ in 0..50 {
            let Calibration { slope, intercept } = best.calibration;
            let [to_slope, to_intercept] = newton_step(&points, best.calibration);
            let shorter = (0..12).map(|halvings| 0.5_f64.powi(halvings));
            let mut tried = shorter.map(|part| {
                Self::at(&points, (slope + part * to_slope).max(least_slope), intercept + part * to_intercept)
            });
            match tried.find(|next| next.loss < best.loss - 1e-9 * all) {
                Some(next) => best = next,
                None => break,
            }
        }
        best.calibration.intercept -= best.calibration.slope * mean;
        best
    }

    /// The calibrated margins.
    pub fn apply(&self, margins: &[f32]) -> Vec<f32> {
        let rows = margins.len() / self.shifts.len().max(1);
        let shift = |at: usize| self.shifts.get(at / rows).map_or(0.0, |&shift| shift as f32);
        margins.iter().enumerate().map(|(at, &margin)| self.calibration.apply(margin) + shift(at)).collect()
    }

    fn at(points: &[Point], slope: f64, intercept: f64) -> Self {
        let loss = |&[margin, weight, share]: &Point| {
            let log_odds: f64 = slope * margin + intercept;
            weight * (log_odds.max(0.0) + (-log_odds.abs()).exp().ln_1p() - share * log_odds)
        };
        Self { calibration: Calibration { slope, intercept }, shifts: Vec::new(), loss: points.iter().map(loss).sum() }
    }
}

fn newton_step(points: &[Point], Calibration { slope, intercept }: Calibration) -> [f64; 2] {
    let (mut pull, mut curve) = ([0.0; 2], [1e-12, 0.0, 1e-12]);
    for &[margin, weight, share] in points {
        let probability = sigmoid(slope * margin + intercept);
        let (error, change) = (weight * (share - probability), weight * probability * (1.0 - probability));
        pull = [pull[0] + error * margin, pull[1] + error];
        curve = [curve[0] + change * margin * margin, curve[1] + change * margin, curve[2] + change];
    }
    let determinant = curve[0] * curve[2] - curve[1] * curve[1];
    [(curve[2] * pull[0] - curve[1] * pull[1]) / determinant, (curve[0] * pull[1] - curve[1] * pull[0]) / determinant]
}
