//! Trees over bins, and the rules that they are grown by. Each rule stands here once. A kernel that must repeat one is
//! held to it by the conformance tests.

mod constraints;
mod leaves;
mod limits;
mod rules;
pub mod sampling;
mod split;
mod sums;

pub use constraints::{Bounds, Constraints, FeatureConstraints, UNBOUNDED};
pub use leaves::{GrowPolicy, LeafLimit};
pub use limits::{NodeLimits, Place, Randomness};
pub use rules::{LEAST_GAIN, SplitRules};
pub use sampling::Sampling;
pub use split::{BinSet, Condition, Split};
pub use sums::{FixedPair, Scale, Sums};

/// The deepest tree of the native engine.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Branch {
        split: Split,
        /// The index of its left child. The right one follows it.
        left: u32,
    },
    Leaf {
        /// The sums of gradient and hessian that its value comes from.
        sums: [f64; 2],
        /// Exactly what is added to its rows' margins.
        value: f32,
    },
}

const OPEN: Node = Node::Leaf { sums: [0.0; 2], value: 0.0 };

/// The root, and then the other nodes in the order of their making.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree(Vec<Node>);

impl Default for Tree {
    /// A root that has not split.
    fn default() -> Self {
        Self(vec![OPEN])
    }
}

impl std::ops::Deref for Tree {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.0
    }
}

impl Tree {
    /// Gives a leaf two children, which become the last two nodes.
    pub fn split(&mut self, node: usize, split: Split) {
        self.0[node] = Node::Branch { split, left: self.0.len() as u32 };
        self.0.extend([OPEN; 2]);
    }

    /// Gives each leaf the sums and the value that `leaf` returns for its index.
    pub fn with_leaves(mut self, leaf: impl Fn(usize) -> ([f64; 2], f32)) -> Self {
        for (at, node) in self.0.iter_mut().enumerate() {
            if let Node::Leaf { sums, value } = node {
                (*sums, *value) = leaf(at);
            }
        }
        self
    }

    /// Each branch's index and split.
    pub fn splits(&self) -> impl Iterator<Item = (usize, Split)> {
        (0..).zip(&self.0).filter_map(|(at, node)| match *node {
            Node::Branch { split, .. } => Some((at, split)),
            Node::Leaf { .. } => None,
        })
    }

    /// Each node's sums of gradient and hessian.
    pub fn totals(&self) -> Vec<[f64; 2]> {
        let mut totals = vec![[0.0; 2]; self.len()];
        for (at, node) in self.iter().enumerate().rev() {
            totals[at] = match *node {
                Node::Leaf { sums, .. } => sums,
                Node::Branch { left, .. } => {
                    [0, 1].map(|part| totals[left as usize][part] + totals[left as usize + 1][part])
                }
            };
        }
        totals
    }

    /// What each node adds to the margins of the rows that end in it.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.0.iter().map(|node| if let Node::Leaf { value, .. } = *node { value } else { 0.0 })
    }
}
