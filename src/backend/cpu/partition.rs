//! Which rows each node holds.
//!
//! The rows are divided into shards, which threads split on their own. Within a shard a large node is a bit mask, so
//! that splitting it scans one column 64 rows at a time and moves nothing. A small node is a sorted list.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i64x8, mask32x16, mask64x8};

use super::route::Test;
use super::rows::RowSet;
use super::source::{ColumnBins, Source};
use crate::Threads;
use crate::tree::{FixedPair, Split, Sums};

/// A node with less than one in this many of a shard's rows is a list.
const SPARSE: usize = 32;

#[derive(Default)]
enum Part {
    #[default]
    Empty,
    Whole,
    Mask(Vec<u64>, usize),
    /// A stretch of the shard's `lists`.
    List(Range<usize>),
}

#[derive(Default)]
struct Shard {
    rows: Range<usize>,
    /// By node number. A node that has split is empty.
    parts: Vec<Part>,
    /// A row enters here at most once in a tree, and is then only moved within its node's stretch.
    lists: Vec<u32>,
    scratch: Vec<u32>,
    /// The shard's part of a listed column, while a node is split by it.
    expanded: Vec<u8>,
    spare_masks: Vec<Vec<u64>>,
}

/// The rows of every node of the tree in the making. Nodes are numbered in the order of their making.
pub(super) struct Partition {
    level: Level,
    threads: Threads,
    shards: Vec<Shard>,
}

/// The length of the shards of this many rows: a multiple of 64, short enough to balance the threads and to stay in
/// the second-level cache.
pub(super) fn shard_length(rows: usize, threads: Threads) -> usize {
    let shards = if threads == Threads::ONE { 1 } else { 4 * threads.count() };
    rows.div_ceil(shards).clamp(2048, 1 << 17).next_multiple_of(64)
}

impl Partition {
    pub fn new(level: Level, threads: Threads) -> Self {
        Self { level, threads, shards: Vec::new() }
    }

    /// Starts a tree whose root holds all of this many rows.
    pub fn reset(&mut self, rows: usize) {
        let length = shard_length(rows, self.threads);
        self.shards.resize_with(rows.div_ceil(length), Shard::default);
        for (start, shard) in (0..).step_by(length).zip(&mut self.shards) {
            shard.rows = start..rows.min(start + length);
            shard.lists.clear();
            let masks = shard
                .parts
                .drain(..)
                .filter_map(|part| if let Part::Mask(words, _) = part { Some(words) } else { None });
            shard.spare_masks.extend(masks);
            shard.parts.push(Part::Whole);
        }
    }

    /// Starts a tree whose root holds, of this many rows, the given ones of each shard.
    pub fn reset_to(&mut self, rows: usize, chosen: &[Vec<u32>]) {
        self.reset(rows);
        self.threads.map(self.shards.iter_mut().zip(chosen), |(shard, chosen)| {
            let mut words = shard.mask();
            words.fill(0);
            for run in chosen.chunk_by(|a, b| a / 64 == b / 64) {
                words[(run[0] as usize - shard.rows.start) / 64] =
                    run.iter().fold(0, |word, row| word | 1 << (row % 64));
            }
            shard.parts[0] = shard.settle(self.level, words, chosen.len());
        });
    }

    /// The rows of a node that has not split.
    pub fn sets(&self, node: usize) -> Vec<RowSet<'_>> {
        self.shards.iter().map(|shard| shard.set(node)).filter(|set| set.len() > 0).collect()
    }

    /// Makes two new nodes of each given one, in turn, and returns how many rows each new leaf has.
    pub fn split(&mut self, bins: Source, splits: &[(usize, Split)]) -> Vec<usize> {
        let tests: Vec<_> = splits.iter().map(|(node, split)| (*node, Test::new(split, bins))).collect();
        let threads = self.threads.for_work(20 * bins.rows());
        let counts = threads.map(&mut self.shards, |shard| {
            let first = shard.parts.len();
            tests.iter().for_each(|(node, test)| shard.split(self.level, *node, test));
            (first..shard.parts.len()).map(|node| shard.set(node).len()).collect::<Vec<_>>()
        });
        add_up(counts)
    }

    /// The sums of each node's rows, which together are `total`. Those of the node `largest` follow from the others'.
    pub fn sums(&self, pairs: &[FixedPair], total: Sums, largest: usize) -> Vec<Sums> {
        let nodes = self.shards[0].parts.len();
        let partial = self.threads.map(&self.shards, |shard| {
            let mut sums = vec![Sums::default(); nodes];
            for (node, set) in shard.masks_then_lists().filter(|(node, _)| *node != largest) {
                sums[node] = match set {
                    RowSet::Mask { words, .. } => {
                        dispatch!(self.level, simd => sum_masked(simd, words, &pairs[shard.rows.clone()]))
                    }
                    RowSet::List(rows) => rows.iter().map(|&row| Sums::from(pairs[row as usize])).sum(),
                    RowSet::Range(_) => pairs[shard.rows.clone()].iter().map(|&pair| Sums::from(pair)).sum(),
                };
            }
            sums
        });
        let mut sums = add_up(partial);
        sums[largest] = total - sums.iter().copied().sum();
        sums
    }

    /// Adds each node's value to the margins of its rows.
    pub fn add_values(&self, values: &[f32], margins: &mut [f32]) {
        let length = shard_length(margins.len(), self.threads);
        self.threads.for_work(10 * margins.len()).map(
            self.shards.iter().zip(margins.chunks_mut(length)),
            |(shard, margins)| {
                for (node, set) in shard.masks_then_lists() {
                    let value = values[node];
                    match set {
                        RowSet::Mask { words, .. } => {
                            dispatch!(self.level, simd => add_masked(simd, words, value, margins))
                        }
                        RowSet::List(rows) => {
                            rows.iter().for_each(|&row| margins[row as usize - shard.rows.start] += value)
                        }
                        RowSet::Range(_) => margins.iter_mut().for_each(|margin| *margin += value),
                    }
                }
            },
        );
    }
}

/// Each node's total over the shards.
fn add_up<T: std::ops::AddAssign>(by_shard: Vec<Vec<T>>) -> Vec<T> {
    let add = |mut totals: Vec<T>, more: Vec<T>| {
        totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
        totals
    };
    by_shard.into_iter().reduce(add).unwrap_or_default()
}

#[inline(always)]
fn sum_masked<S: Simd>(simd: S, words: &[u64], pairs: &[FixedPair]) -> Sums {
    let ((whole, rest), zero) = (pairs.as_chunks::<64>(), i64x8::splat(simd, 0));
    // Read as one little-endian integer, a pair has its gradient in the low half.
    let (mut grad, mut hess) = (zero, zero);
    for (pairs, word) in whole.iter().zip(words) {
        for (eighth, pairs) in pairs.as_chunks::<8>().0.iter().enumerate() {
            let pairs = i64x8::load_array(simd, bytemuck::cast(*pairs));
            let pairs = mask64x8::from_bitmask(simd, word >> (8 * eighth) & 0xFF).select(pairs, zero);
            (grad, hess) = (grad + ((pairs << 32) >> 32), hess + (pairs >> 32));
        }
    }
    let last = rest.iter().enumerate().filter(|(at, _)| words[whole.len()] >> at & 1 == 1);
    Sums { grad: grad.reduce_sum(), hess: hess.reduce_sum() } + last.map(|(_, &pair)| Sums::from(pair)).sum()
}

#[inline(always)]
fn add_masked<S: Simd>(simd: S, words: &[u64], value: f32, margins: &mut [f32]) {
    let (whole, rest) = margins.as_chunks_mut::<64>();
    for (margins, word) in whole.iter_mut().zip(words) {
        for (quarter, margins) in margins.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let old = f32x16::load_array_ref(simd, margins);
            mask32x16::from_bitmask(simd, word >> (16 * quarter) & 0xFFFF)
                .select(old + value, old)
                .store_array(margins);
        }
    }
    let last = words[words.len() - 1];
    rest.iter_mut().enumerate().filter(|(at, _)| last >> at & 1 == 1).for_each(|(_, margin)| *margin += value);
}

impl Shard {
    fn set(&self, node: usize) -> RowSet<'_> {
        match &self.parts[node] {
            Part::Empty => RowSet::List(&[]),
            Part::Whole => RowSet::Range(self.rows.start as u32..self.rows.end as u32),
            Part::Mask(words, count) => RowSet::Mask { first: self.rows.start as u32, words, count: *count },
            Part::List(stretch) => RowSet::List(&self.lists[stretch.clone()]),
        }
    }

    /// Every node's rows. The masks come first, since a scan streams the rows' data into the cache for the lists.
    fn masks_then_lists(&self) -> impl Iterator<Item = (usize, RowSet<'_>)> {
        let all = || (0..self.parts.len()).map(|node| (node, self.set(node)));
        let is_list = |(_, set): &(usize, RowSet)| matches!(set, RowSet::List(_));
        all().filter(move |node| !is_list(node)).chain(all().filter(is_list))
    }

    /// A mask of the shard's length, with arbitrary contents.
    fn mask(&mut self) -> Vec<u64> {
        let mut words = self.spare_masks.pop().unwrap_or_default();
        words.resize(self.rows.len().div_ceil(64), 0);
        words
    }

    /// Keeps a mask as it is, or makes a list of it if it is sparse.
    fn settle(&mut self, level: Level, words: Vec<u64>, count: usize) -> Part {
        if count * SPARSE >= self.rows.len() {
            return Part::Mask(words, count);
        }
        let start = self.lists.len();
        if count > 0 {
            RowSet::Mask { first: self.rows.start as u32, words: &words, count }.append_to(level, &mut self.lists);
        }
        self.spare_masks.push(words);
        Part::List(start..start + count)
    }

    fn split(&mut self, level: Level, node: usize, test: &Test) {
        let mut children = match std::mem::take(&mut self.parts[node]) {
            Part::Empty => [Part::Empty, Part::Empty],
            Part::List(stretch) => {
                let middle = stretch.start
                    + test.divide_list(&mut self.lists[stretch.clone()], &mut self.scratch, &mut self.expanded);
                [Part::List(stretch.start..middle), Part::List(middle..stretch.end)]
            }
            Part::Mask(words, count) => self.split_mask(level, words, count, test),
            Part::Whole => {
                let (mut words, count) = (self.mask(), self.rows.len());
                words.fill(!0);
                words[(count - 1) / 64] >>= count.next_multiple_of(64) - count;
                self.split_mask(level, words, count, test)
            }
        };
        children.rotate_left(test.match_goes_right.into());
        self.parts.extend(children);
    }

    fn split_mask(&mut self, level: Level, mut rest: Vec<u64>, count: usize, test: &Test) -> [Part; 2] {
        let mut matches = self.mask();
        let bins = match test.bins {
            ColumnBins::Whole(bins) => &bins[self.rows.start..],
            ColumnBins::Sparse(listed) => {
                self.expanded.resize(64 * rest.len(), 0);
                listed.expand(self.rows.start, &mut self.expanded);
                &self.expanded
            }
        };
        let matched = dispatch!(level, simd => test.divide_mask(simd, bins, &mut rest, &mut matches));
        [self.settle(level, matches, matched), self.settle(level, rest, count - matched)]
    }
}
