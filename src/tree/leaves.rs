//! A limit on the number of leaves.
//!
//! A node's best split does not depend on when it is made. So a tree that is grown best split first is the part that
//! this order takes of a tree that is grown level by level, and backends need to know only the latter.

use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::{Bounds, Node, SplitRules, Tree};

/// Which splits are made first, where `max_leaves` does not allow all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrowPolicy {
    /// Those nearest the root.
    #[default]
    Depthwise,
    /// Those of the greatest gain.
    Lossguide,
}

#[derive(Clone, Copy, Debug)]
pub struct LeafLimit {
    pub policy: GrowPolicy,
    pub most: usize,
}

impl LeafLimit {
    /// The branches that the policy takes. One that it leaves out stays out however the tree grows on.
    pub fn taken(&self, tree: &Tree) -> Vec<bool> {
        let entry = |at: usize| match tree[at] {
            Node::Branch { split, left } => {
                // The bits of positive gains order as they do.
                let rank = if self.policy == GrowPolicy::Lossguide { split.gain.to_bits() } else { 0 };
                Some((rank, std::cmp::Reverse(at), left as usize))
            }
            Node::Leaf { .. } => None,
        };
        let (mut open, mut taken) = (BinaryHeap::from_iter(entry(0)), vec![false; tree.len()]);
        for _ in 1..self.most {
            let Some((_, at, left)) = open.pop() else { break };
            taken[at.0] = true;
            open.extend([left, left + 1].into_iter().filter_map(entry));
        }
        taken
    }

    /// No split below the tree's leaves that gains less than this would be taken.
    pub fn least_gain(&self, tree: &Tree) -> f64 {
        let taken = self.taken(tree);
        let gains = || tree.splits().filter(|&(at, _)| taken[at]).map(|(_, split)| split.gain);
        match self.policy {
            _ if gains().count() + 1 < self.most => 0.0,
            GrowPolicy::Depthwise => f64::MAX,
            GrowPolicy::Lossguide => gains().fold(f64::MAX, f64::min),
        }
    }

    /// The tree of the taken branches, and the whole tree with the values that this gives each leaf's rows.
    pub fn prune(&self, whole: Tree, bounds: &[Bounds], rules: &SplitRules) -> [Tree; 2] {
        let (taken, totals) = (self.taken(&whole), whole.totals());
        // Each node's place in the pruned tree, or that of the leaf above it, and the nodes that have their own.
        let (mut pruned, mut places, mut kept) = (Tree::default(), vec![0; whole.len()], vec![0]);
        for (at, node) in whole.iter().enumerate() {
            let Node::Branch { split, left } = *node else { continue };
            let (place, left) = (places[at], left as usize);
            (places[left], places[left + 1]) =
                if taken[at] { (pruned.len(), pruned.len() + 1) } else { (place, place) };
            if taken[at] {
                pruned.split(place, split);
                kept.extend([left, left + 1]);
            }
        }
        let leaf = |place: usize| match (whole[kept[place]], kept[place]) {
            (Node::Leaf { sums, value }, _) => (sums, value),
            (Node::Branch { .. }, at) => (totals[at], rules.leaf_value(totals[at], bounds[at])),
        };
        [pruned.with_leaves(leaf), whole.clone().with_leaves(|at| leaf(places[at]))]
    }
}
