//! XGBoost's rules for leaf weights and splits.
//!
//! Among equal gains the lowest column wins. Within a column of thresholds, missing values go right unless left is
//! strictly better; going right the lowest bin wins, and going left the highest. Within a column of categories the
//! lowest bin wins, and missing values go left unless right is strictly better.

use crate::data::cuts::{Column, MISSING_BIN};

/// A split must gain more than this, whatever `gamma` is.
pub const LEAST_GAIN: f64 = 1e-6;

/// The regularisation parameters, with XGBoost's names and meanings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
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
    pub fn weight(&self, [grad, hess]: [f64; 2]) -> f64 {
        let weight = if hess > 0.0 { -self.shrink(grad) / (hess + self.reg_lambda) } else { 0.0 };
        if self.max_delta_step > 0.0 { weight.clamp(-self.max_delta_step, self.max_delta_step) } else { weight }
    }

    /// What a leaf adds to the margins of its rows.
    pub fn leaf_value(&self, sums: [f64; 2]) -> f32 {
        (self.learning_rate * self.weight(sums)) as f32
    }

    /// Twice the fall in loss that [`weight`](Self::weight) brings. A split gains its children's less its own.
    pub fn score(&self, sums @ [grad, hess]: [f64; 2]) -> f64 {
        let weight = self.weight(sums);
        -weight * (2.0 * self.shrink(grad) + (hess + self.reg_lambda) * weight)
    }

    /// Whether a child may have this sum of hessians.
    pub fn allows_child(&self, hess: f64) -> bool {
        hess > 0.0 && hess >= self.min_child_weight
    }

    /// Whether a split that gains this much is made.
    pub fn allows_gain(&self, gain: f64) -> bool {
        gain > LEAST_GAIN && gain >= self.gamma
    }
}

/// How a node divides its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    /// The bin column.
    pub column: u32,
    /// The candidate within it; see [`Coding`](crate::data::cuts::Coding).
    pub bin: u8,
    /// Where missing values go.
    pub missing_left: bool,
    /// The gain, as XGBoost reports it.
    pub gain: f64,
}

impl Split {
    /// Whether a row with this bin in the split's column goes left.
    pub fn goes_left(&self, column: &Column, bin: u8) -> bool {
        if column.has_missing && bin == MISSING_BIN {
            self.missing_left
        } else if column.is_categorical() {
            bin != self.bin
        } else {
            bin <= self.bin
        }
    }
}
