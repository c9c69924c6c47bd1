//! Prediction by walking from root to leaf, eight walks in step and with no branch, so that their loads overlap.
//! It serves few rows, few trees over many features, and forests that cannot be [binned](super::binned).

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Forest, Node};
use crate::Matrix;
use crate::data::{Layout, Values};

const WALKS: usize = 8;

/// A node as a walk reads it. A leaf leads to itself.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
struct Step {
    feature: u32,
    /// NaN where no value goes right.
    threshold: f32,
    left: u32,
    if_missing: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Walk {
    steps: Vec<Step>,
    depths: Vec<u32>,
    pub levels: usize,
    has_categories: bool,
    /// The sets of categories as bits, and for each node the words of its own. A set of few, far-apart categories has
    /// none.
    bits: Vec<u64>,
    words: Vec<Range<u32>>,
}

impl Walk {
    pub fn new(forest: &Forest) -> Self {
        let step = |node: &Node| {
            let threshold = if node.is(Node::LEAF) || node.value() == f32::MAX { f32::NAN } else { node.value() };
            let if_missing = node.left + u32::from(!node.is(Node::LEAF | Node::MISSING_LEFT));
            Step { feature: node.feature, threshold, left: node.left, if_missing }
        };
        let depths: Vec<u32> = forest.trees().map(|nodes| forest.depth(nodes) as u32).collect();
        let levels = depths.iter().map(|&depth| depth as usize + 1).sum();
        let mut bits = Vec::new();
        let words_of = |node: &Node| {
            let (start, set) = (bits.len(), if node.is(Node::CATEGORICAL) { forest.set(node) } else { &[] });
            let count = set.last().map_or(0, |last| *last as usize / 64 + 1);
            if count <= 16 + 2 * set.len() && start + count <= u32::MAX as usize {
                bits.resize(start + count, 0);
                set.iter().for_each(|&category| bits[start + category as usize / 64] |= 1 << (category % 64));
            }
            start as u32..bits.len() as u32
        };
        let words = if forest.sets().is_empty() { Vec::new() } else { forest.nodes().iter().map(words_of).collect() };
        Self {
            bits,
            words,
            steps: forest.nodes().iter().map(step).collect(),
            depths,
            levels,
            has_categories: !forest.sets().is_empty(),
        }
    }

    /// About how long this many rows take.
    pub fn cycles(&self, rows: usize) -> usize {
        3 * self.levels * rows
    }

    /// The values of the leaves that these walks end in. Every row has all of the forest's features.
    #[inline(always)]
    fn leaves(&self, forest: &Forest, mut at: [u32; WALKS], rows: [&[f32]; WALKS], depth: u32) -> [f32; WALKS] {
        assert!(
            rows.iter().all(|row| row.len() == forest.features())
                && at.iter().all(|&at| (at as usize) < self.steps.len())
        );
        macro_rules! descend {
            ($goes_right:expr) => {
                for _ in 0..depth {
                    for (at, row) in at.iter_mut().zip(rows) {
                        // SAFETY: a forest's children and features are in range, and the starts and rows are checked.
                        let (step, value) = unsafe {
                            let step = self.steps.get_unchecked(*at as usize);
                            (step, *row.get_unchecked(step.feature as usize))
                        };
                        let child = step.left + u32::from($goes_right(*at, step, value));
                        *at = select_unpredictable(value.is_nan(), step.if_missing, child);
                    }
                }
            };
        }
        if self.has_categories {
            descend!(|at: u32, step: &Step, value: f32| {
                let (node, words) = (&forest.nodes()[at as usize], &self.words[at as usize]);
                if node.is(Node::CATEGORICAL) && words.is_empty() {
                    return forest.goes_right(node, value);
                }
                // Both answers are found, since no processor could guess which kind of node comes next.
                let (category, word) = (value as u32, words.start.saturating_add(value as u32 / 64));
                let is_listed =
                    (self.bits.get(word as usize).unwrap_or(&0) >> (category % 64) & 1 == 1) & (word < words.end);
                select_unpredictable(words.is_empty(), value >= step.threshold, is_listed & (value >= 0.0))
            });
        } else {
            descend!(|_, step: &Step, value: f32| value >= step.threshold);
        }
        at.map(|at| forest.nodes()[at as usize].value())
    }

    /// One row, through several trees at a time.
    pub fn add_row(&self, forest: &Forest, row: &[f32], margin: f32) -> f32 {
        forest.roots().chunks(WALKS).zip(self.depths.chunks(WALKS)).fold(margin, |margin, (roots, depths)| {
            let starts = std::array::from_fn(|walk| roots[walk.min(roots.len() - 1)]);
            let leaves = self.leaves(forest, starts, [row; WALKS], depths.iter().copied().fold(0, u32::max));
            leaves[..roots.len()].iter().fold(margin, |margin, leaf| margin + leaf)
        })
    }

    /// The rows from `first` on, several at a time. A block of them passes through each tree while that is in cache.
    pub fn add_margins(&self, forest: &Forest, matrix: &Matrix, first: usize, margins: &mut [f32]) {
        let columns = matrix.columns();
        let length = (32_768 / columns).clamp(WALKS, 1024).next_multiple_of(WALKS).min(margins.len());
        let mut copy = Vec::new();
        for (first, margins) in (first..).step_by(length).zip(margins.chunks_mut(length)) {
            let (cells, stride) =
                if let Layout::Strided { values: Values::F32(values), strides: [stride, 1] } = &matrix.layout {
                    (&values[first * stride..], *stride)
                } else {
                    copy.resize(margins.len() * columns, 0.0);
                    (first..).zip(copy.chunks_mut(columns)).for_each(|(row, out)| matrix.read_row(row, out));
                    (&copy[..], columns)
                };
            let row = |at: usize| &cells[at * stride..][..columns];
            let (groups, rest) = margins.as_chunks_mut::<WALKS>();
            for (&root, &depth) in forest.roots().iter().zip(&self.depths) {
                for (group, margins) in groups.iter_mut().enumerate() {
                    let leaves = self.leaves(
                        forest,
                        [root; WALKS],
                        std::array::from_fn(|walk| row(group * WALKS + walk)),
                        depth,
                    );
                    margins.iter_mut().zip(leaves).for_each(|(margin, leaf)| *margin += leaf);
                }
            }
            (groups.len() * WALKS..)
                .zip(rest)
                .for_each(|(at, margin)| *margin = self.add_row(forest, row(at), *margin));
        }
    }
}
