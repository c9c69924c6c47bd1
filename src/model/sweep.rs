//! Prediction in bulk by testing every split on every row, a vector of one-byte bins at a time.
//!
//! Leaves are numbered from left to right, and each row holds the number of the first leaf that it can still reach.
//! The splits are taken from the root down, and each moves the rows that stand at its first leaf and go right to the
//! first leaf of its right child. For up to 256 leaves that is far quicker than walking.

use std::collections::BTreeMap;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{Forest, Node};
use crate::Matrix;
use crate::data::coder::{Coder, code_rows};
use crate::data::cuts::{Coding, MISSING_BIN};
use crate::data::{Cuts, TILE};

/// The rows that are swept together.
pub(super) const BLOCK: usize = 512;
/// Fewer rows than this are walked, since a block costs the same however few it holds.
pub(super) const LEAST_ROWS: usize = 128;
/// The trees whose leaf values are added in one pass.
const TREES: usize = 4;
const LEAVES: usize = 256;

/// Moves the rows at leaf `from` to leaf `to` if their bin plus `shift`, wrapping, is above `limit`. The shift brings
/// the missing bin to the bottom, or one category's bin to the top.
#[derive(Clone, Copy, Debug)]
struct Move {
    column: u32,
    shift: u8,
    limit: u8,
    from: u8,
    to: u8,
}

#[derive(Clone, Debug)]
pub(super) struct Sweep {
    coders: Vec<Coder>,
    /// Each tree's moves and leaf values. Trees with one leaf of 0 fill up the last pass.
    trees: Vec<(Vec<Move>, [f32; LEAVES])>,
    cycles_per_row: usize,
}

/// The cuts at a forest's own thresholds and categories, or `None` if it tests one feature for both.
fn cuts_of(forest: &Forest) -> Option<Cuts> {
    let mut used: BTreeMap<u32, (Vec<f32>, Vec<u32>)> = BTreeMap::new();
    for node in forest.nodes().iter().filter(|node| !node.is(Node::LEAF)) {
        let (thresholds, categories) = used.entry(node.feature).or_default();
        // Category 0 gives the feature a column even if the set is empty.
        if node.is(Node::CATEGORICAL) {
            categories.extend(forest.set(node).iter().chain(&[0]))
        } else {
            thresholds.push(node.value() + 0.0)
        }
    }
    let mut cuts = Cuts::default();
    for (feature, (mut thresholds, mut categories)) in used {
        thresholds.sort_unstable_by(f32::total_cmp);
        thresholds.dedup();
        categories.sort_unstable();
        categories.dedup();
        // A coder holds a table as long as its categories' range.
        if categories.last().is_some_and(|&last| !thresholds.is_empty() || last > 1 << 20) {
            return None;
        }
        cuts.push_thresholds(feature as usize, &thresholds, true);
        cuts.push_categories(feature as usize, &categories);
    }
    Some(cuts)
}

/// The column and bin of a feature's threshold or category.
fn place_of(cuts: &Cuts, feature: u32, find: impl Fn(&Coding) -> Option<usize>) -> Option<(u32, u8)> {
    let first = cuts.columns().partition_point(|column| column.feature < feature as usize);
    (first as u32..)
        .zip(&cuts.columns()[first..])
        .find_map(|(index, column)| Some((index, find(&column.coding)? as u8)))
}

/// Appends the moves of the subtree at `at` and the values of its leaves.
fn compile(forest: &Forest, cuts: &Cuts, at: u32, moves: &mut Vec<Move>, leaves: &mut Vec<f32>) -> Option<()> {
    let node = &forest.nodes()[at as usize];
    if node.is(Node::LEAF) {
        leaves.push(node.value());
        return Some(());
    }
    let (first, from, missing_left) = (moves.len(), leaves.len() as u8, node.is(Node::MISSING_LEFT));
    if node.is(Node::CATEGORICAL) {
        let place = |category: &u32| {
            place_of(cuts, node.feature, |coding| {
                if let Coding::Categories(all) = coding { all.binary_search(category).ok() } else { None }
            })
        };
        let missing = (!missing_left).then(|| place(&0).map(|(column, _)| (column, MISSING_BIN)));
        for place in forest.set(node).iter().map(place).chain(missing) {
            let (column, bin) = place?;
            moves.push(Move { column, shift: u8::MAX - bin, limit: u8::MAX - 1, from, to: 0 });
        }
    } else {
        let find = |all: &[f32]| all.binary_search_by(|threshold| threshold.total_cmp(&(node.value() + 0.0))).ok();
        let (column, bin) =
            place_of(cuts, node.feature, |coding| if let Coding::Thresholds(all) = coding { find(all) } else { None })?;
        moves.push(Move { column, shift: missing_left.into(), limit: bin + u8::from(missing_left), from, to: 0 });
    }
    let own = first..moves.len();
    compile(forest, cuts, node.left, moves, leaves)?;
    moves[own].iter_mut().for_each(|own| own.to = leaves.len() as u8);
    compile(forest, cuts, node.left + 1, moves, leaves)
}

impl Sweep {
    /// `None` if the forest cannot be swept.
    pub fn new(forest: &Forest) -> Option<Self> {
        if forest.trees().any(|tree| tree.len() >= 2 * LEAVES) {
            return None;
        }
        let cuts = cuts_of(forest)?;
        let tree = |&root: &u32| {
            let (mut moves, mut leaves) = (Vec::new(), Vec::new());
            compile(forest, &cuts, root, &mut moves, &mut leaves)?;
            Some((moves, std::array::from_fn(|leaf| leaves.get(leaf).copied().unwrap_or(0.0))))
        };
        let mut trees: Vec<_> = forest.roots().iter().map(tree).collect::<Option<_>>()?;
        trees.resize(trees.len().next_multiple_of(TREES), (Vec::new(), [0.0; LEAVES]));
        let (moves, columns) = (trees.iter().map(|(moves, _)| moves.len()).sum::<usize>(), cuts.columns().len());
        let cycles_per_row = moves / 32 + trees.len() + columns + forest.features().min(TILE * columns) / 2;
        Some(Self { coders: cuts.columns().iter().map(Coder::new).collect(), trees, cycles_per_row })
    }

    pub fn cycles_per_row(&self) -> usize {
        self.cycles_per_row
    }

    /// Adds the trees' output for the rows from `first` on.
    pub fn add_margins(&self, matrix: &Matrix, first: usize, margins: &mut [f32]) {
        let (mut scratch, mut bins) = (vec![0.0; TILE * (BLOCK + 16)], vec![Column([0; BLOCK]); self.coders.len()]);
        let mut reached = [Column([0; BLOCK]); TREES];
        for (first, margins) in (first..).step_by(BLOCK).zip(margins.chunks_mut(BLOCK)) {
            code_rows(
                matrix,
                first..first + margins.len(),
                &self.coders,
                &mut scratch,
                bins.iter_mut().map(|bins| &mut bins.0[..]),
            );
            for trees in self.trees.as_chunks::<TREES>().0 {
                for ((moves, _), reached) in trees.iter().zip(&mut reached) {
                    dispatch!(Level::new(), simd => sweep(simd, moves, &bins, reached));
                }
                for (row, margin) in (0..BLOCK).zip(&mut *margins) {
                    *margin = (0..TREES)
                        .fold(*margin, |margin, tree| margin + trees[tree].1[usize::from(reached[tree].0[row])]);
                }
            }
        }
    }
}

/// One byte for each row of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Column([u8; BLOCK]);

/// Finds each row's leaf, with eight vectors of rows held in registers.
#[inline(always)]
fn sweep<S: Simd>(simd: S, moves: &[Move], bins: &[Column], reached: &mut Column) {
    let lanes = S::u8s::LEN;
    for part in 0..BLOCK / (8 * lanes) {
        let mut leaves = [S::u8s::splat(simd, 0); 8];
        for step in moves {
            let (bins, to) =
                (&bins[step.column as usize].0[part * 8 * lanes..][..8 * lanes], S::u8s::splat(simd, step.to));
            for (at, leaves) in leaves.iter_mut().enumerate() {
                let goes_right =
                    (S::u8s::from_slice(simd, &bins[at * lanes..][..lanes]) + step.shift).simd_gt(step.limit);
                *leaves = (goes_right & leaves.simd_eq(step.from)).select(to, *leaves);
            }
        }
        for (at, leaves) in leaves.iter().enumerate() {
            leaves.store_slice(&mut reached.0[(part * 8 + at) * lanes..][..lanes]);
        }
    }
}
