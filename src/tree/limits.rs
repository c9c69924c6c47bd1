//! What a node may do, beyond the rules that hold for a whole fit.

use crate::data::Cuts;
use crate::random;

/// The limits of a node. Children inherit their parent's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLimits {
    /// Whether it may split on each bin column.
    pub columns: Vec<bool>,
}

impl NodeLimits {
    /// A root that may split on `rate` of the `features`, and on at least one.
    pub fn of_root(seed: u32, cuts: &Cuts, features: usize, rate: f64) -> Self {
        if rate >= 1.0 {
            return Self { columns: vec![true; cuts.columns().len()] };
        }
        let (order, count) = (random::permutation(seed, features), ((rate * features as f64) as u32).max(1));
        Self { columns: cuts.columns().iter().map(|column| order[column.feature] < count).collect() }
    }
}
