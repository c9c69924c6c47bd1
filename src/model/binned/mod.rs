//! Prediction in bulk, on one-byte bins, with a vector of rows going down a tree a [level](level) at a time.
//!
//! A small tree is held whole in tables. Of a large one only the levels of up to 256 nodes are, and the rows step down
//! from there.

mod level;

use std::collections::BTreeMap;
use std::ops::Range;

use fearless_simd::dispatch;
use level::{Column, Level, Test, WIDTH};

use super::{Forest, Node};
use crate::Matrix;
use crate::data::bin_mapper::{BinMapper, bin_rows};
use crate::data::cuts::{Coding, MISSING_BIN};
use crate::data::{Cuts, TILE};

/// The rows that go down together.
pub(super) const BLOCK: usize = 512;
/// Fewer rows than this do not repay binning the forest.
pub(super) const LEAST_ROWS: usize = 32;
/// The trees whose leaf values are added in one pass.
const TREES: usize = 4;

#[derive(Clone, Debug)]
struct BinnedTree {
    top: Vec<Level>,
    /// The node at each place below the top.
    exits: [u32; WIDTH],
    /// For a tree that is held whole in tables, the value at each exit. For another, each node's.
    values: Vec<f32>,
    /// For a tree that is not, each node's test and left child, and the levels that remain below the exits.
    steps: Vec<(Test, u32)>,
    levels: usize,
}

#[derive(Clone, Debug)]
pub(super) struct BinnedForest {
    mappers: Vec<BinMapper>,
    trees: Vec<BinnedTree>,
    cycles_per_block: usize,
    cycles_per_row: usize,
}

/// The cuts at a forest's own thresholds and categories, or `None` if it tests one feature for both. Each category of a
/// set is a test of its own here, so large sets give none either.
fn cuts_of(forest: &Forest) -> Option<Cuts> {
    if forest.sets().len() > 8 * forest.nodes().len() {
        return None;
    }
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
        // A mapper holds a table as long as its categories' range.
        if categories.last().is_some_and(|&last| !thresholds.is_empty() || last > 1 << 20) {
            return None;
        }
        cuts.push_thresholds(feature as usize, &thresholds, true);
        cuts.push_categories(feature as usize, &categories);
    }
    Some(cuts)
}

/// The tests of a branch, any of which sends a row right. `None` if there are too many columns.
fn tests_of(forest: &Forest, cuts: &Cuts, node: &Node) -> Option<Vec<Test>> {
    let first = cuts.columns().partition_point(|column| column.feature < node.feature as usize);
    let place = |find: &dyn Fn(&Coding) -> Option<usize>| {
        let mut columns = (first..).zip(&cuts.columns()[first..]);
        columns.find_map(|(index, column)| Some((index.try_into().ok()?, find(&column.coding)? as u8)))
    };
    let missing_left = node.is(Node::MISSING_LEFT);
    if !node.is(Node::CATEGORICAL) {
        let find = |all: &[f32]| all.binary_search_by(|threshold| threshold.total_cmp(&(node.value() + 0.0))).ok();
        let (column, bin) = place(&|coding| if let Coding::Thresholds(all) = coding { find(all) } else { None })?;
        return Some(vec![Test { column, shift: missing_left.into(), limit: bin + u8::from(missing_left) }]);
    }
    let category = |category: &u32| {
        place(&|coding| if let Coding::Categories(all) = coding { all.binary_search(category).ok() } else { None })
    };
    let missing = (!missing_left).then(|| category(&0).map(|(column, _)| (column, MISSING_BIN)));
    let test = |(column, bin)| Test { column, shift: u8::MAX - bin, limit: u8::MAX - 1 };
    forest.set(node).iter().map(category).chain(missing).map(|place| place.map(test)).collect()
}

impl BinnedTree {
    fn new(forest: &Forest, cuts: &Cuts, nodes: Range<usize>) -> Option<Self> {
        let (root, depth) = (nodes.start as u32, forest.depth(nodes.clone()));
        let nodes = &forest.nodes()[nodes];
        let (mut top, mut places) = (Vec::new(), vec![0]);
        while top.len() < depth {
            // A leaf is carried down as its own only child.
            let children = |&at: &u32| {
                let node = &nodes[at as usize];
                node.left - root..node.left - root + if node.is(Node::LEAF) { 1 } else { 2 }
            };
            let below: Vec<u32> = places.iter().flat_map(children).collect();
            if below.len() > WIDTH {
                break;
            }
            let tests =
                |node: &Node| if node.is(Node::LEAF) { Some(None) } else { tests_of(forest, cuts, node).map(Some) };
            top.push(Level::new(&places.iter().map(|&at| tests(&nodes[at as usize])).collect::<Option<Vec<_>>>()?));
            places = below;
        }
        let (levels, exits) = (depth - top.len(), std::array::from_fn(|exit| places.get(exit).copied().unwrap_or(0)));
        if levels == 0 {
            let values = exits.map(|at| nodes[at as usize].value()).to_vec();
            return Some(Self { top, exits, values, steps: Vec::new(), levels });
        }
        let step = |node: &Node| match &tests_of(forest, cuts, node)?[..] {
            [test] => Some(*test),
            _ => None,
        };
        let steps = nodes
            .iter()
            .map(|node| Some((if node.is(Node::LEAF) { Test::NEVER } else { step(node)? }, node.left - root)));
        Some(Self {
            top,
            exits,
            values: nodes.iter().map(Node::value).collect(),
            steps: steps.collect::<Option<_>>()?,
            levels,
        })
    }

    /// Takes the rows from their exits to their leaves, several in step so that their loads overlap.
    #[inline(never)]
    fn finish(&self, bins: &[Column], reached: &Column, margins: &mut [f32]) {
        const ROWS: usize = 8;
        let bins: &[u8] = bytemuck::cast_slice(bins);
        for ((first, exits), margins) in
            (0..).step_by(ROWS).zip(reached.0.as_chunks::<ROWS>().0).zip(margins.chunks_mut(ROWS))
        {
            let (mut nodes, bins) = (exits.map(|exit| self.exits[usize::from(exit)]), &bins[first..]);
            for _ in 0..self.levels {
                for (row, at) in nodes.iter_mut().enumerate() {
                    // SAFETY: the exits and children are nodes of this tree, and the tests name columns of `bins`.
                    let (Test { shift, limit, .. }, left, bin) = unsafe {
                        let (test, left) = self.steps.get_unchecked(*at as usize);
                        (test, left, bins.get_unchecked(usize::from(test.column) * BLOCK + row))
                    };
                    *at = left + u32::from(bin.wrapping_add(*shift) > *limit);
                }
            }
            margins.iter_mut().zip(nodes).for_each(|(margin, leaf)| *margin += self.values[leaf as usize]);
        }
    }
}

impl BinnedForest {
    /// `None` if the forest cannot be binned.
    pub fn new(forest: &Forest) -> Option<Self> {
        let cuts = cuts_of(forest)?;
        let trees: Vec<_> = forest.trees().map(|nodes| BinnedTree::new(forest, &cuts, nodes)).collect::<Option<_>>()?;
        let (columns, in_tops) =
            (cuts.columns().len(), trees.iter().flat_map(|tree| &tree.top).map(Level::cycles).sum::<usize>());
        let in_trees: usize = trees.iter().map(|tree| 1 + 3 * tree.levels).sum();
        Some(Self {
            mappers: cuts.columns().iter().map(BinMapper::new).collect(),
            trees,
            cycles_per_block: in_tops + 100 * columns,
            cycles_per_row: in_trees + columns + forest.features().min(TILE * columns) / 2,
        })
    }

    /// About how long this many rows take.
    pub fn cycles(&self, rows: usize) -> usize {
        rows.div_ceil(BLOCK) * self.cycles_per_block + rows * self.cycles_per_row
    }

    /// Adds the trees' output for the rows from `first` on.
    pub fn add_margins(&self, matrix: &Matrix, first: usize, margins: &mut [f32]) {
        // Large trees do not all fit the cache, so each is used for several blocks while it is there.
        let has_large = self.trees.iter().any(|tree| tree.levels > 0);
        let blocks = if has_large { (1024 / self.mappers.len()).clamp(1, 16) } else { 1 };
        let mut bins = vec![vec![Column([0; BLOCK]); self.mappers.len()]; blocks.min(margins.len().div_ceil(BLOCK))];
        let (mut scratch, mut reached) = (vec![0.0; TILE * (BLOCK + 16)], [Column([0; BLOCK]); TREES]);
        for (first, margins) in (first..).step_by(blocks * BLOCK).zip(margins.chunks_mut(blocks * BLOCK)) {
            for ((first, margins), bins) in (first..).step_by(BLOCK).zip(margins.chunks(BLOCK)).zip(&mut bins) {
                let outputs = bins.iter_mut().map(|bins| &mut bins.0[..]);
                bin_rows(matrix, first..first + margins.len(), &self.mappers, &mut scratch, outputs);
            }
            for trees in self.trees.chunks(if has_large { 1 } else { TREES }) {
                for (margins, bins) in margins.chunks_mut(BLOCK).zip(&bins) {
                    add_trees(trees, bins, &mut reached, margins);
                }
            }
        }
    }
}

fn add_trees(trees: &[BinnedTree], bins: &[Column], reached: &mut [Column; TREES], margins: &mut [f32]) {
    for (tree, reached) in trees.iter().zip(&mut *reached) {
        dispatch!(fearless_simd::Level::new(), simd => level::descend(simd, &tree.top, bins, reached));
    }
    match trees {
        [large] if large.levels > 0 => large.finish(bins, &reached[0], margins),
        _ if trees.len() == TREES => add_leaves::<TREES>(trees, reached, margins),
        _ => (0..trees.len()).for_each(|at| add_leaves::<1>(&trees[at..], &reached[at..], margins)),
    }
}

/// Adds the leaves of the first `N` trees, which were held whole in tables.
fn add_leaves<const N: usize>(trees: &[BinnedTree], reached: &[Column], margins: &mut [f32]) {
    let trees: [_; N] = std::array::from_fn(|tree| (&trees[tree].values[..WIDTH], &reached[tree].0));
    for (row, margin) in (0..BLOCK).zip(margins) {
        *margin = trees.iter().fold(*margin, |margin, (values, reached)| margin + values[usize::from(reached[row])]);
    }
}
