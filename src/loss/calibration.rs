//! The slope and intercept that turn the margins of a loss into log-odds of the true rate.
//!
//! XGBoost can only take the sigmoid of a sum of leaves. The exact inverse of the focal loss is not a line, but it is
//! nearly one, and a line can be folded into the leaves.

use serde::{Deserialize, Serialize};

use super::summary::{MarginSummary, REACH};
use super::{Loss, sigmoid};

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

    /// This one, and then `next`.
    pub(crate) fn then(self, next: Self) -> Self {
        Self { slope: next.slope * self.slope, intercept: next.slope * self.intercept + next.intercept }
    }

    /// Fits the slope to the exact inverse of the loss over the training margins, and sets the intercept so that their
    /// mean probability is `rate`, the weighted share of positives.
    pub(crate) fn fit(loss: &Loss, margins: &MarginSummary, rate: f64) -> Self {
        Self::through_the_inverse(loss, &margins.0).at_rate(loss, margins, rate)
    }

    /// The same with this line's slope.
    pub(crate) fn at_rate(self, loss: &Loss, MarginSummary(points): &MarginSummary, rate: f64) -> Self {
        // The logistic loss is left alone, and so that a loss beside it gives a model beside it, the step fades out.
        let share = (10.0 * (loss.gamma.max(loss.gamma_negative) + loss.alpha.ln().abs())).min(1.0);
        Self { intercept: self.intercept + share * self.step_to_rate(points, rate), ..self }
    }

    /// The line of least squares, with each point counted by how much an error there would move a probability.
    fn through_the_inverse(loss: &Loss, points: &[(f64, f64)]) -> Self {
        // Each point is taken a little to both sides, so that a single margin gives the tangent.
        let step = |margin: f64| 0.01 / (loss.gamma.max(loss.gamma_negative) + 1.0) + 1e-6 * margin.abs();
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
