//! XGBoost's rules for leaf weights and for the gain of a split.

use std::ops::Range;

use super::split::candidates;
use super::{Bounds, Condition, Constraints, Scale, Split, Sums};
use crate::data::cuts::{BINS, Column};

/// A split must gain more than this, whatever `gamma` is.
pub const LEAST_GAIN: f64 = 1e-6;

/// The regularisation parameters, with XGBoost's names and meanings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SplitRules {
    pub reg_lambda: f64,
    pub reg_alpha: f64,
    pub gamma: f64,
    pub min_child_weight: f64,
    pub max_delta_step: f64,
    pub learning_rate: f64,
}

impl SplitRules {
    fn shrink(&self, grad: f64) -> f64 {
        grad - grad.clamp(-self.reg_alpha, self.reg_alpha)
    }

    /// The best change of margin for rows with these sums, before the learning rate.
    pub fn weight(&self, [grad, hess]: [f64; 2], [least, most]: Bounds) -> f64 {
        let weight = if hess > 0.0 { -self.shrink(grad) / (hess + self.reg_lambda) } else { 0.0 };
        let step = if self.max_delta_step > 0.0 { self.max_delta_step } else { f64::INFINITY };
        weight.clamp(-step, step).max(least).min(most)
    }

    /// What a leaf adds to the margins of its rows.
    pub fn leaf_value(&self, sums: [f64; 2], bounds: Bounds) -> f32 {
        (self.learning_rate * self.weight(sums, bounds)) as f32
    }

    /// Twice the fall in loss that [`weight`](Self::weight) brings.
    pub fn score(&self, sums @ [grad, hess]: [f64; 2], bounds: Bounds) -> f64 {
        let weight = self.weight(sums, bounds);
        -weight * (2.0 * (grad + self.reg_alpha.copysign(weight)) + (hess + self.reg_lambda) * weight)
    }

    /// What a node with the sums `total` gains from sending `left` to one child and the rest to the other.
    pub fn gain(&self, scale: Scale, left: Sums, total: Sums, bounds: Bounds) -> f64 {
        let score = |sums| self.score(scale.real(sums), bounds);
        score(left) + score(total - left) - score(total)
    }

    /// Whether the children's weights go in a feature's [direction](Constraints::direction), or are equal.
    pub fn follows(&self, direction: i8, scale: Scale, left: Sums, total: Sums, bounds: Bounds) -> bool {
        let weight = |sums| self.weight(scale.real(sums), bounds);
        direction == 0 || f64::from(direction) * (weight(total - left) - weight(left)) >= 0.0
    }

    /// The least sum of hessians that a child may have, in fixed point. It is above zero.
    pub fn least_child(&self, scale: Scale) -> f64 {
        (self.min_child_weight * f64::from(scale.hess)).max(1.0)
    }

    /// Whether a split that gains this much is made.
    pub fn allows_gain(&self, gain: f64) -> bool {
        gain > LEAST_GAIN && gain >= self.gamma
    }

    /// The split of the greatest gain among some columns, each with its index, its histogram and the candidates that
    /// it offers, whether or not it gains enough. Among equal gains the first column wins.
    pub fn best_split<'a>(
        &self,
        scale: Scale,
        total: Sums,
        (constraints, bounds): (&Constraints, Bounds),
        columns: impl Iterator<Item = (usize, &'a Column, [Sums; BINS], Range<usize>)>,
    ) -> Option<Split> {
        let mut best: Option<Split> = None;
        for (index, column, histogram, offered) in columns {
            for (bin, missing_left, left) in candidates(column, &histogram, total) {
                let gain = self.gain(scale, left, total, bounds);
                let is_allowed = left.hess.min((total - left).hess) as f64 >= self.least_child(scale)
                    && self.follows(constraints.direction(index), scale, left, total, bounds);
                if is_allowed && offered.contains(&bin) && best.is_none_or(|best| gain > best.gain) {
                    let condition = Condition::candidate(column.is_categorical(), bin as u8);
                    best = Some(Split { column: index as u32, condition, missing_left, gain });
                }
            }
        }
        best
    }
}
