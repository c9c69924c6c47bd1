//! What a node may do, beyond the rules that hold for a whole fit.
//!
//! A node's random choices follow from its key, which follows from its path. So they are the same on every backend,
//! however that numbers its nodes.

use std::ops::Range;
use std::sync::Arc;

use super::{Bounds, Constraints, Split, SplitRules, Sums, UNBOUNDED};
use crate::data::Cuts;
use crate::data::cuts::Column;
use crate::random::{self, hash};

/// How a fit's trees are randomised. The shares are XGBoost's `colsample_bytree`, `_bylevel` and `_bynode`.
#[derive(Clone, Copy, Debug)]
pub struct Randomness {
    pub shares: [f64; 3],
    pub extra_trees: bool,
}

impl Default for Randomness {
    fn default() -> Self {
        Self { shares: [1.0; 3], extra_trees: false }
    }
}

/// What a node's limits follow from.
#[derive(Clone, Debug)]
pub struct Place {
    depth: usize,
    pub key: u32,
    pub bounds: Bounds,
    /// The columns of the splits above it, if there are interaction constraints.
    path: Vec<u32>,
}

/// The limits of one tree's nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLimits {
    /// Whether any node may split on each bin column.
    pub columns: Vec<bool>,
    /// The place of each column's feature in the tree's random order of features.
    pub ranks: Vec<u32>,
    /// How many features the tree, each level and each node may use. Each takes some of those before it.
    pub counts: [u32; 3],
    /// Whether a numeric column offers a node only one threshold, drawn at random.
    pub extra_trees: bool,
    /// The root's key.
    pub key: u32,
    pub constraints: Arc<Constraints>,
}

impl NodeLimits {
    /// The limits of a tree over this many `features`. Each share leaves at least one.
    pub fn new(seed: u32, cuts: &Cuts, features: usize, Randomness { shares, extra_trees }: Randomness) -> Self {
        let mut count = features as u32;
        let counts = shares.map(|share| {
            count = ((share * f64::from(count)) as u32).max(1);
            count
        });
        let order = (shares != [1.0; 3]).then(|| random::permutation(seed, features));
        let rank = |column: &Column| order.as_ref().map_or(0, |order| order[column.feature]);
        let ranks: Vec<u32> = cuts.columns().iter().map(rank).collect();
        Self {
            columns: ranks.iter().map(|&rank| rank < counts[0]).collect(),
            ranks,
            counts,
            extra_trees,
            key: hash(!seed, 0),
            constraints: Arc::default(),
        }
    }

    /// Whether some node has fewer candidates than the tree.
    pub fn vary_by_node(&self) -> bool {
        let are_constrained = self.constraints.are_monotone() || self.constraints.have_groups();
        self.extra_trees || self.counts[2] < self.counts[0] || are_constrained
    }

    pub fn root(&self) -> Place {
        Place { depth: 0, key: self.key, bounds: UNBOUNDED, path: Vec::new() }
    }

    /// The places of a node's left and right child, which have these `sums`. After a split on a monotone feature, the
    /// middle of their weights parts all that lie below one from all that lie below the other.
    pub fn children(&self, parent: &Place, split: &Split, rules: &SplitRules, sums: [[f64; 2]; 2]) -> [Place; 2] {
        let ([least, most], direction) = (parent.bounds, self.constraints.direction(split.column as usize));
        let middle = || sums.map(|sums| rules.weight(sums, parent.bounds)).iter().sum::<f64>() / 2.0;
        [0, 1].map(|side| Place {
            depth: parent.depth + 1,
            key: hash(parent.key, 1 + side),
            bounds: match (direction, side) {
                (0, _) => parent.bounds,
                (1, 0) | (-1, 1) => [least, middle()],
                _ => [middle(), most],
            },
            path: if self.constraints.have_groups() {
                [&parent.path[..], &[split.column]].concat()
            } else {
                Vec::new()
            },
        })
    }

    /// Whether a node may split on a column.
    pub fn allows(&self, &Place { depth, key, ref path, .. }: &Place, column: usize) -> bool {
        let [of_tree, of_level, of_node] = self.counts;
        let among = |seed, rank, count, kept| if kept < count { random::shuffled(seed, rank, count) } else { rank };
        self.columns[column] && self.constraints.allow_below(path, column) && {
            let rank = among(hash(self.key, 3 + depth as u32), self.ranks[column], of_tree, of_level);
            rank < of_level && among(key, rank, of_level, of_node) < of_node
        }
    }

    /// Under `extra_trees`, the one threshold that a numeric column offers a node, if it can divide its rows. `occupied`
    /// runs from the lowest bin that has rows to the highest, where all missing values count as one bin above that.
    pub fn drawn_threshold(key: u32, column: usize, occupied: Range<usize>) -> Range<usize> {
        let bin = occupied.start + ((u64::from(hash(!key, column as u32)) * occupied.len() as u64) >> 32) as usize;
        bin..bin + usize::from(!occupied.is_empty())
    }

    /// The candidates that a column offers a node.
    pub fn offered(&self, node: &Place, index: usize, column: &Column, sums: &[Sums; 256]) -> Range<usize> {
        let count = column.candidates();
        if !self.allows(node, index) {
            return 0..0;
        } else if !self.extra_trees || column.is_categorical() {
            return 0..count;
        }
        let has_rows = |&bin: &usize| sums[bin].hess != 0;
        let has_missing = column.has_missing && has_rows(&255);
        let mut occupied = (0..=count.min(255 - usize::from(column.has_missing))).filter(has_rows);
        let Some(first) = occupied.next() else { return 0..0 };
        let end = occupied.next_back().unwrap_or(first) + usize::from(has_missing);
        Self::drawn_threshold(node.key, index, first..end.min(count))
    }
}
