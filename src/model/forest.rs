//! Trees, checked and laid out for prediction.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use super::XgboostTree;
use super::binned::{self, BinnedForest};
use super::sparse::SparseForest;
use super::walk::Walk;
use crate::data::cuts::LARGEST_VALUE;
use crate::error::ensure;
use crate::{Error, Matrix, Result, Threads};

/// About how many cycles each thread predicts for, between two chances to stop.
const BATCH_CYCLES: usize = 200_000_000;

/// A node of a [`Forest`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    /// The feature that it tests; 0 in a leaf.
    pub feature: u32,
    /// The bits of an f32 threshold, below which values go left; of a leaf's f32 value; or, for categories, the
    /// position of its set in [`Forest::sets`].
    pub payload: u32,
    /// Its left child, which the right one follows. A leaf names itself.
    pub left: u32,
    /// Any of [`Node::LEAF`], [`Node::MISSING_LEFT`] and [`Node::CATEGORICAL`].
    pub flags: u32,
}

impl Node {
    pub const LEAF: u32 = 1;
    pub const MISSING_LEFT: u32 = 2;
    pub const CATEGORICAL: u32 = 4;

    #[inline(always)]
    pub fn is(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The threshold or the leaf's value.
    #[inline(always)]
    pub fn value(&self) -> f32 {
        f32::from_bits(self.payload)
    }
}

/// Trees in flat arrays. Every index in them is in range, and every path ends in a leaf.
#[derive(Clone, Debug, Default)]
pub struct Forest {
    nodes: Vec<Node>,
    roots: Vec<u32>,
    sets: Vec<u32>,
    features: usize,
    walk: OnceLock<Walk>,
    binned: OnceLock<Option<BinnedForest>>,
    sparse: OnceLock<Box<SparseForest>>,
}

impl Forest {
    /// Checks and lays out trees over this many features.
    pub(crate) fn new<'a>(trees: impl IntoIterator<Item = &'a XgboostTree>, features: usize) -> Result<Self> {
        Self::weighted(trees.into_iter().map(|tree| (tree, 1.0)).collect(), features)
    }

    /// The same with each tree scaled by a weight.
    pub(super) fn weighted(trees: Vec<(&XgboostTree, f32)>, features: usize) -> Result<Self> {
        ensure!(features > 0, DamagedModel, "it has no features");
        let nodes = Vec::with_capacity(trees.iter().map(|(tree, _)| tree.left_children.len()).sum());
        let mut forest = Self { nodes, features, ..Self::default() };
        let mut reach = 0.0;
        for (index, (tree, weight)) in trees.into_iter().enumerate() {
            let damaged = |problem| Error::DamagedModel(format!("tree {index} has {problem}"));
            reach += forest.push(tree, weight).map_err(damaged)?;
        }
        ensure!(reach < f32::MAX, DamagedModel, "its leaves add up to more than a margin can hold");
        Ok(forest)
    }

    /// Appends a tree level by level, and returns the size of its largest leaf.
    fn push(&mut self, tree: &XgboostTree, weight: f32) -> Result<f32, &'static str> {
        let count = tree.left_children.len();
        let lengths = [
            tree.right_children.len(),
            tree.parents.len(),
            tree.split_conditions.len(),
            tree.split_indices.len(),
            tree.split_type.len(),
            tree.default_left.len(),
            tree.loss_changes.len(),
            tree.sum_hessian.len(),
            tree.base_weights.len(),
        ];
        let stated = tree.tree_param["num_nodes"].as_str().and_then(|text| text.parse().ok());
        if count == 0 || lengths != [count; 9] || stated != Some(count) {
            return Err("arrays of unequal length, or no nodes");
        }
        let root = self.nodes.len();
        if root + count > i32::MAX as usize {
            return Err("too many nodes");
        }
        self.roots.push(root as u32);
        let set_of: HashMap<u32, usize> = tree.categories_nodes.iter().copied().zip(0..).collect();
        let (mut order, mut seen, mut largest, mut listed) =
            (Vec::with_capacity(count), vec![false; count], 0.0_f32, 0);
        order.push(0);
        seen[0] = true;
        while let Some(&at) = order.get(self.nodes.len() - root) {
            let (children, condition) = ([tree.left_children[at], tree.right_children[at]], tree.split_conditions[at]);
            if children == [-1; 2] {
                let value = condition * weight;
                largest = if value.is_finite() { largest.max(value.abs()) } else { f32::INFINITY };
                self.nodes.push(Node {
                    feature: 0,
                    payload: value.to_bits(),
                    left: self.nodes.len() as u32,
                    flags: Node::LEAF,
                });
                continue;
            }
            let flags = if tree.default_left[at] != 0 { Node::MISSING_LEFT } else { 0 };
            let mut node = Node {
                feature: tree.split_indices[at],
                payload: condition.to_bits(),
                left: (root + order.len()) as u32,
                flags,
            };
            if node.feature as usize >= self.features {
                return Err("a feature index out of range");
            }
            for child in children {
                let seen = seen.get_mut(child as usize).ok_or("a child index out of range")?;
                if std::mem::replace(seen, true) {
                    return Err("a cycle, or a node with two parents");
                }
                order.push(child as usize);
            }
            if tree.split_type[at] != 0 {
                let set = set_of
                    .get(&(at as u32))
                    .and_then(|&set| category_set(tree, set))
                    .ok_or("a category index out of range")?;
                listed += set.len();
                if listed > tree.categories.len() {
                    return Err("category sets that overlap");
                }
                (node.payload, node.flags) = (self.sets.len() as u32, flags | Node::CATEGORICAL);
                self.sets.push(set.len() as u32);
                self.sets.extend(set);
                self.sets[node.payload as usize + 1..].sort_unstable();
            } else if !condition.is_finite() {
                return Err("a threshold that is not finite");
            }
            self.nodes.push(node);
        }
        Ok(largest)
    }

    pub(crate) fn check_columns(&self, columns: usize) -> Result<()> {
        super::check_columns(columns, self.features)
    }

    /// The nodes of all trees, each tree level by level.
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The first node of each tree.
    pub(crate) fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// For each categorical split, a count and then that many ascending categories, which go right.
    pub(crate) fn sets(&self) -> &[u32] {
        &self.sets
    }

    /// The categories that a categorical node sends right.
    pub(super) fn set(&self, node: &Node) -> &[u32] {
        let at = node.payload as usize;
        &self.sets[at + 1..][..self.sets[at] as usize]
    }

    /// Whether a value goes right at a node that is not a leaf.
    #[inline(always)]
    pub(crate) fn goes_right(&self, node: &Node, value: f32) -> bool {
        if value.is_nan() {
            !node.is(Node::MISSING_LEFT)
        } else if node.is(Node::CATEGORICAL) {
            value >= 0.0 && self.set(node).binary_search(&(value as u32)).is_ok()
        } else {
            value.min(LARGEST_VALUE) >= node.value()
        }
    }

    /// The most nodes that one row passes, in all the trees.
    pub(crate) fn levels(&self) -> usize {
        self.walk.get_or_init(|| Walk::new(self)).levels
    }

    /// About how long [`add_margins`](Self::add_margins) takes for many dense rows, on one thread.
    pub(crate) fn cycles(&self, rows: usize) -> usize {
        let walked = self.walk.get_or_init(|| Walk::new(self)).cycles(rows);
        self.binned
            .get_or_init(|| BinnedForest::new(self))
            .as_ref()
            .map_or(walked, |binned| binned.cycles(rows).min(walked))
    }

    /// Adds every tree's output to the margins, in whichever of the two ways is quicker for these trees and rows. Both
    /// give the same bits. Between batches of rows, an error from `go_on` ends the work.
    pub(crate) fn add_margins(
        &self,
        matrix: &Matrix,
        margins: &mut [f32],
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.check_columns(matrix.columns())?;
        let sparse = matrix.entries().map(|_| self.sparse.get_or_init(|| SparseForest::new(self).into()));
        let forest = sparse.map_or(self, |sparse| &sparse.forest);
        let walk = forest.walk.get_or_init(|| Walk::new(forest));
        let binned = (margins.len() >= binned::LEAST_ROWS)
            .then(|| forest.binned.get_or_init(|| BinnedForest::new(forest)).as_ref())
            .flatten();
        let rows = margins.len();
        let binned = binned.filter(|binned| binned.cycles(rows) < walk.cycles(rows));
        let cycles = |rows| binned.map_or(walk.cycles(rows), |binned| binned.cycles(rows));
        let threads = threads.for_work(cycles(rows) / 3);
        let most = binned::BLOCK * (BATCH_CYCLES / cycles(binned::BLOCK).max(1)).max(1);
        let length = rows.div_ceil(4 * threads.count()).clamp(1, most.min(1 << 14)).next_multiple_of(binned::BLOCK);
        let batch = most / length * length * threads.count();
        let add = |matrix: &Matrix, first, margins: &mut [f32]| match binned {
            Some(binned) => binned.add_margins(matrix, first, margins),
            None => walk.add_margins(forest, matrix, first, margins),
        };
        for (start, margins) in (0..).step_by(batch).zip(margins.chunks_mut(batch)) {
            if start > 0 {
                go_on()?;
            }
            threads.map((start..).step_by(length).zip(margins.chunks_mut(length)), |(first, margins)| match sparse {
                Some(sparse) => {
                    sparse.in_blocks(matrix, first, margins, binned.is_some(), |block, own| add(block, 0, own))
                }
                None => add(matrix, first, margins),
            });
        }
        Ok(())
    }

    /// The same trees with each feature renumbered, to below `features`.
    pub(super) fn renumbered(&self, features: usize, number: impl Fn(u32) -> u32) -> Self {
        let renumber =
            |&node: &Node| if node.is(Node::LEAF) { node } else { Node { feature: number(node.feature), ..node } };
        let nodes: Vec<Node> = self.nodes.iter().map(renumber).collect();
        assert!(nodes.iter().all(|node| (node.feature as usize) < features));
        Self { nodes, roots: self.roots.clone(), sets: self.sets.clone(), features, ..Self::default() }
    }

    pub(super) fn add_row(&self, row: &[f32], margin: f32) -> f32 {
        self.walk.get_or_init(|| Walk::new(self)).add_row(self, row, margin)
    }

    /// The nodes of each tree.
    pub(super) fn trees(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.roots.iter().skip(1).map(|&root| root as usize).chain([self.nodes.len()]);
        self.roots.iter().zip(ends).map(|(&root, end)| root as usize..end)
    }

    /// The most splits from the root to a leaf among the nodes of one tree.
    pub(super) fn depth(&self, tree: Range<usize>) -> usize {
        let (mut level, mut depth) = (tree.start..tree.start + 1, 0);
        while level.end < tree.end {
            let branches = self.nodes[level.clone()].iter().filter(|node| !node.is(Node::LEAF)).count();
            (level, depth) = (level.end..level.end + 2 * branches, depth + 1);
        }
        depth
    }

    pub(crate) fn features(&self) -> usize {
        self.features
    }
}

fn category_set(tree: &XgboostTree, set: usize) -> Option<&[u32]> {
    let (start, size) = (*tree.categories_segments.get(set)?, *tree.categories_sizes.get(set)?);
    tree.categories.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}
