//! One tree, as XGBoost's JSON holds it: an array for each property of the nodes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data::Cuts;
use crate::data::cuts::Coding;
use crate::tree::{Condition, Node, SplitRules, Tree, UNBOUNDED};

/// A tree in XGBoost's format. A leaf has the child -1, and its value in `split_conditions`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct XgboostTree {
    pub base_weights: Vec<f32>,
    /// The categories that go right, for all categorical splits.
    pub categories: Vec<u32>,
    pub categories_nodes: Vec<u32>,
    pub categories_segments: Vec<u64>,
    pub categories_sizes: Vec<u64>,
    pub default_left: Vec<u8>,
    pub id: usize,
    pub left_children: Vec<i32>,
    pub loss_changes: Vec<f32>,
    pub parents: Vec<i32>,
    pub right_children: Vec<i32>,
    pub split_conditions: Vec<f32>,
    pub split_indices: Vec<u32>,
    pub split_type: Vec<u8>,
    pub sum_hessian: Vec<f32>,
    pub tree_param: Value,
}

/// JSON has no infinity.
fn finite(value: f64) -> f32 {
    (value as f32).clamp(f32::MIN, f32::MAX)
}

impl XgboostTree {
    pub(crate) fn from_grown(id: usize, nodes: &Tree, cuts: &Cuts, features: usize, rules: &SplitRules) -> Self {
        let count = nodes.len();
        let mut tree = Self {
            base_weights: vec![0.0; count],
            default_left: vec![0; count],
            id,
            left_children: vec![-1; count],
            loss_changes: vec![0.0; count],
            parents: vec![i32::MAX; count],
            right_children: vec![-1; count],
            split_conditions: vec![0.0; count],
            split_indices: vec![0; count],
            split_type: vec![0; count],
            sum_hessian: vec![0.0; count],
            tree_param: json!({
                "num_deleted": "0",
                "num_feature": features.to_string(),
                "num_nodes": count.to_string(),
                "size_leaf_vector": "1",
            }),
            ..Self::default()
        };
        for (at, totals) in nodes.totals().into_iter().enumerate() {
            (tree.base_weights[at], tree.sum_hessian[at]) =
                (finite(rules.weight(totals, UNBOUNDED)), finite(totals[1]));
        }
        for (at, node) in nodes.iter().enumerate() {
            let (split, left) = match *node {
                Node::Leaf { value, .. } => {
                    (tree.split_conditions[at], tree.base_weights[at]) = (value, value);
                    continue;
                }
                Node::Branch { split, left } => (split, left as usize),
            };
            let column = &cuts.columns()[split.column as usize];
            (tree.left_children[at], tree.right_children[at]) = (left as i32, left as i32 + 1);
            tree.parents[left..left + 2].fill(at as i32);
            tree.default_left[at] = split.missing_left.into();
            tree.loss_changes[at] = finite(split.gain);
            tree.split_indices[at] = column.feature as u32;
            match (&column.coding, split.condition) {
                (Coding::Thresholds(all), Condition::Threshold(bin)) => {
                    tree.split_conditions[at] = all[usize::from(bin)]
                }
                (Coding::Categories(all), Condition::Categories(right)) => {
                    tree.push_set(at, right.iter().map(|bin| all[usize::from(bin)]));
                }
                _ => unreachable!("a split is of its column's kind"),
            }
        }
        tree
    }

    /// Makes a node send these categories right. Nodes must come in order.
    pub(super) fn push_set(&mut self, node: usize, right: impl IntoIterator<Item = u32>) {
        let start = self.categories.len();
        self.categories.extend(right);
        self.split_type[node] = 1;
        self.categories_nodes.push(node as u32);
        self.categories_segments.push(start as u64);
        self.categories_sizes.push((self.categories.len() - start) as u64);
    }

    pub(crate) fn leaf_values(&self) -> impl Iterator<Item = &f32> {
        self.split_conditions.iter().zip(&self.left_children).filter(|(_, left)| **left < 0).map(|(value, _)| value)
    }

    /// Multiplies the value of every node by `slope`, and adds `shift`.
    pub(crate) fn transform(&mut self, slope: f64, shift: f64) {
        let leaves = self.split_conditions.iter_mut().zip(&self.left_children).filter(|(_, left)| **left < 0);
        for value in leaves.map(|(value, _)| value).chain(&mut self.base_weights) {
            *value = finite(slope * f64::from(*value) + shift);
        }
    }

    /// Sends missing values the way of 0 at the splits on the marked features. XGBoost takes the absent cells of a
    /// sparse matrix for missing, where we take them for 0.
    pub(crate) fn send_missing_with_zero(&mut self, features: &[bool]) {
        let is_marked = |at: usize| self.left_children[at] >= 0 && features[self.split_indices[at] as usize];
        for at in (0..self.left_children.len()).filter(|&at| is_marked(at)) {
            self.default_left[at] = (0.0 < self.split_conditions[at]).into();
        }
        for (set, &at) in self.categories_nodes.iter().enumerate().filter(|(_, at)| is_marked(**at as usize)) {
            let right =
                &self.categories[self.categories_segments[set] as usize..][..self.categories_sizes[set] as usize];
            self.default_left[at as usize] = (!right.contains(&0)).into();
        }
    }

    /// Whether the counts that it states, and the indices that prediction does not follow, are in range.
    pub(super) fn declares_its_size(&self, id: usize, features: usize) -> bool {
        let count = self.left_children.len();
        let is_within = |name: &str, most: usize| {
            self.tree_param[name]
                .as_str()
                .and_then(|text| text.parse().ok())
                .is_some_and(|stated: usize| stated <= most)
        };
        self.id == id
            && is_within("num_feature", features)
            && is_within("num_deleted", count)
            && is_within("size_leaf_vector", 1)
            && self.categories.iter().all(|&category| category < 1 << 24)
    }

    /// The indices of the nodes that split, from the root down. Pruning can leave others that nothing reaches.
    pub(super) fn branches(&self) -> Vec<usize> {
        let (mut open, mut branches) = (vec![0], Vec::new());
        while let Some(at) = open.pop() {
            if self.left_children[at] >= 0 {
                open.extend([self.right_children[at] as usize, self.left_children[at] as usize]);
                branches.push(at);
            }
        }
        branches
    }
}
