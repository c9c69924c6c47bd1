//! Gradient histograms, one tile of one node at a time.
//!
//! A core retires about one scattered store a cycle, so an update costs a cycle at best. Dense columns get there by
//! taking eight at a time, whose sums fit the first-level cache, over blocks of rows that are fetched a block ahead.
//! Columns that mostly hold one bin skip that bin, whose sums then follow from the node's.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x4, i64x2, i64x8, mask16x32, u8x32, u16x32};

use super::plan::TilePlan;
use super::rows::RowSet;
use crate::Threads;
use crate::backend::{FixedPair, Sums};
use crate::data::cuts::BINS;
use crate::data::{TILE, Tile};
use crate::simd::prefetch;
use crate::threads::Spares;

/// The columns that are summed and searched together.
pub(super) const LANES: usize = 8;
/// The rows of a block.
const BLOCK: usize = 1024;
/// The rows of a pass from one round of prefetches to the next.
const STEP: usize = 16;

/// One bin of [`LANES`] columns.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct BinRow(pub [Sums; LANES]);

/// The histograms of [`LANES`] columns.
pub(super) type Group = [BinRow; BINS];

/// The histograms of a tile's chosen columns, in the order of [`TilePlan::offsets`].
pub(super) type Histogram = Vec<Group>;

/// Up to [`BLOCK`] rows: each one's gradients, and [`TILE`] readable bins in the plan's order.
#[derive(Clone, Copy)]
struct Block<'a> {
    bins: &'a [u8],
    stride: usize,
    pairs: &'a [FixedPair],
}

/// Room for a block of rows that do not lie together.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Gathered {
    bins: [[u8; TILE]; BLOCK],
    pairs: [FixedPair; BLOCK],
}

/// Rows that will be needed soon.
#[derive(Clone, Copy)]
enum Ahead<'a> {
    Rows(&'a [u32]),
    /// The first, and how many.
    Run(usize, usize),
}

impl Ahead<'_> {
    #[inline(always)]
    fn share(self, part: usize, parts: usize) -> Self {
        match self {
            Self::Rows(rows) => {
                Self::Rows(rows.chunks(rows.len().div_ceil(parts).max(1)).nth(part).unwrap_or_default())
            }
            Self::Run(first, count) => Self::Run(first + part * count.div_ceil(parts), count.div_ceil(parts)),
        }
    }
}

/// Histograms and row buffers that are not in use.
pub(super) struct Pool {
    histograms: Spares<Histogram>,
    scratch: Spares<(Vec<u32>, Box<Gathered>)>,
}

impl Pool {
    pub fn new(threads: Threads) -> Self {
        Self { histograms: Spares::new(threads), scratch: Spares::new(threads) }
    }

    fn zeroed(&self, plan: &TilePlan) -> Histogram {
        let mut histogram = self.histograms.take().unwrap_or_default();
        histogram.resize_with(plan.groups(), bytemuck::Zeroable::zeroed);
        for (at, group) in histogram.iter_mut().enumerate() {
            plan.bins(at).into_iter().for_each(|bins| bytemuck::fill_zeroes(&mut group[bins]));
        }
        histogram
    }

    pub fn give(&self, histogram: Histogram) {
        self.histograms.give(histogram);
    }
}

/// What one tile's histograms are built from.
#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub level: Level,
    pub tile: Tile<'a>,
    pub plan: &'a TilePlan,
    pub pairs: &'a [FixedPair],
    pub pool: &'a Pool,
}

impl Builder<'_> {
    /// The histogram of a node's rows, which `workers` of the threads share out among themselves.
    /// `total` is the sums of those rows; a plan with no sparse column ignores it.
    pub fn build(&self, sets: &[RowSet], total: Sums, workers: usize, threads: Threads) -> Histogram {
        let (next, done) = (AtomicUsize::new(0), Mutex::new(None::<Histogram>));
        threads.map(0..workers.clamp(1, sets.len().max(1)), |_| {
            let mut own = self.add_sets(std::iter::from_fn(|| sets.get(next.fetch_add(1, Ordering::Relaxed))));
            // Workers that finish add their sums in pairs, so that the adding is parallel too.
            loop {
                let mut waiting = done.lock().unwrap_or_else(PoisonError::into_inner);
                let Some(other) = waiting.take() else { break *waiting = Some(own) };
                drop(waiting);
                dispatch!(self.level, simd => combine::<_, false>(simd, self.plan, &mut own, &other));
                self.pool.give(other);
            }
        });
        let mut histogram = done.into_inner().unwrap_or_else(PoisonError::into_inner).unwrap_or_default();
        for slot in self.plan.dense..self.plan.offsets().len() {
            let (group, lane) = (&mut histogram[slot / LANES], slot % LANES);
            let others: Sums = self.plan.bins(slot / LANES).into_iter().flatten().map(|bin| group[bin].0[lane]).sum();
            group[usize::from(self.plan.usual[slot])].0[lane] = total - others;
        }
        histogram
    }

    fn add_sets<'s>(&self, sets: impl Iterator<Item = &'s RowSet<'s>>) -> Histogram {
        let mut histogram = self.pool.zeroed(self.plan);
        let (mut rows, mut copy) = self.pool.scratch.take().unwrap_or_else(|| (Vec::new(), bytemuck::zeroed_box()));
        for set in sets {
            match set {
                RowSet::List(list) if list.len() >= 8 * BLOCK => self.add_list(list, &mut copy, &mut histogram),
                RowSet::Range(range) => {
                    for start in range.clone().step_by(BLOCK) {
                        let end = range.end.min(start + BLOCK as u32);
                        match self.in_place(start as usize..end as usize) {
                            Some(block) => self.add_block(block, Ahead::Run(end as usize, BLOCK), &mut histogram),
                            None => rows.extend(start..end),
                        }
                    }
                }
                _ => set.append_to(self.level, &mut rows),
            }
            // Short sets are joined, since prefetching starts anew with each list.
            if rows.len() >= 4 * BLOCK {
                self.add_list(rows.drain(..).as_slice(), &mut copy, &mut histogram);
            }
        }
        self.add_list(rows.drain(..).as_slice(), &mut copy, &mut histogram);
        self.pool.scratch.give((rows, copy));
        histogram
    }

    fn add_list(&self, rows: &[u32], copy: &mut Gathered, histogram: &mut [Group]) {
        for start in (0..rows.len()).step_by(BLOCK) {
            let (rows, later) = rows[start..].split_at(BLOCK.min(rows.len() - start));
            dispatch!(self.level, simd => self.gather(simd, rows, copy));
            let block = Block { bins: copy.bins.as_flattened(), stride: TILE, pairs: &copy.pairs[..rows.len()] };
            self.add_block(block, Ahead::Rows(&later[..BLOCK.min(later.len())]), histogram);
        }
    }

    /// Consecutive rows, if they can be read where they lie.
    fn in_place(&self, rows: Range<usize>) -> Option<Block<'_>> {
        let Tile { bytes, stride, .. } = self.tile;
        let bins = bytes.get(rows.start * stride..(rows.end - 1) * stride + TILE)?;
        (self.plan.is_in_order && stride <= TILE).then(|| Block { bins, stride, pairs: &self.pairs[rows] })
    }

    fn add_block(&self, block: Block, ahead: Ahead, histogram: &mut [Group]) {
        // Each pass fetches its share of the next block, so that memory is busy all the time.
        let dense_passes = self.plan.dense.div_ceil(LANES);
        let share = |pass| ahead.share(pass, dense_passes + usize::from(self.plan.has_sparse()));
        for (pass, group) in histogram[..dense_passes].iter_mut().enumerate() {
            let (block, ahead) = (Block { bins: &block.bins[pass * LANES..], ..block }, share(pass));
            macro_rules! with_width {
                ($($width:literal)*) => {
                    match (self.plan.dense - pass * LANES).min(LANES) {
                        $($width => dispatch!(self.level, simd => self.add_dense::<_, $width>(simd, block, ahead, group)),)*
                        _ => unreachable!(),
                    }
                };
            }
            with_width!(1 2 3 4 5 6 7 8);
        }
        if self.plan.has_sparse() {
            dispatch!(self.level, simd => self.add_sparse(simd, block, share(dense_passes), histogram));
        }
    }

    /// Copies some rows' gradients, and their bins in the plan's order.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, rows: &[u32], copy: &mut Gathered) {
        let Self { tile, plan, pairs, .. } = *self;
        let (order, is_in_order) = (u8x32::load_array(simd, plan.order), plan.is_in_order);
        for ((&row, bins), pair) in rows.iter().zip(&mut copy.bins).zip(&mut copy.pairs) {
            let cells = u8x32::load_array(simd, tile.row(row));
            if is_in_order { cells } else { cells.swizzle_dyn(order) }.store_array(bins);
            *pair = pairs[row as usize];
        }
    }

    /// Prefetches the share of `ahead` that goes with one [`STEP`] of a pass.
    #[inline(always)]
    fn fetch(&self, ahead: Ahead, step: usize) {
        let Tile { bytes, stride, .. } = self.tile;
        match ahead.share(step, BLOCK / STEP) {
            Ahead::Rows(rows) => {
                for &row in rows {
                    prefetch(bytes, row as usize * stride);
                    prefetch(self.pairs, row as usize);
                }
            }
            Ahead::Run(first, count) => {
                for pair in 0..count.div_ceil(2) {
                    prefetch(bytes, (first + 2 * pair) * stride);
                }
                prefetch(self.pairs, first);
            }
        }
    }

    /// Adds the first `N` columns of a block.
    #[inline(always)]
    fn add_dense<S: Simd, const N: usize>(&self, simd: S, block: Block, ahead: Ahead, group: &mut Group) {
        let sums: &mut [[[i64; 2]; LANES]; BINS] = bytemuck::cast_mut(group);
        assert!((block.pairs.len() - 1) * block.stride + LANES <= block.bins.len());
        for (step, pairs) in block.pairs.chunks(STEP).enumerate() {
            self.fetch(ahead, step);
            for (at, pair) in pairs.iter().enumerate() {
                let row = (step * STEP + at) * block.stride;
                // SAFETY: the assertion covers these bytes of every row.
                let bins = u64::from_le(unsafe { block.bins.as_ptr().add(row).cast::<u64>().read_unaligned() });
                let pair = widen(simd, pair);
                for lane in 0..N {
                    let sums = &mut sums[usize::from((bins >> (8 * lane)) as u8)][lane];
                    (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
                }
            }
        }
    }

    /// Adds the sparse columns: lists their unusual bins with no branch, then adds those.
    #[inline(always)]
    fn add_sparse<S: Simd>(&self, simd: S, block: Block, ahead: Ahead, histogram: &mut [Group]) {
        const ROWS: usize = 128;
        let plan = self.plan;
        let (usual, mut places) = (u8x32::load_array(simd, plan.usual), u16x32::from_fn(simd, |lane| lane as u16));
        let sparse = (1 << plan.offsets().len()) - (1 << plan.dense);
        let sums: &mut [[i64; 2]] = bytemuck::cast_slice_mut(histogram);
        let mut listed = [0_u16; ROWS * TILE + TILE];
        for first in (0..block.pairs.len()).step_by(ROWS) {
            let mut filled = 0;
            for row in first..block.pairs.len().min(first + ROWS) {
                if row % STEP == 0 {
                    self.fetch(ahead, row / STEP);
                }
                let cells = u8x32::from_slice(simd, &block.bins[row * block.stride..][..TILE]);
                let unusual = cells.simd_ne(usual).to_bitmask() & sparse;
                places
                    .compress(mask16x32::from_bitmask(simd, unusual))
                    .store_slice(&mut listed[filled % (ROWS * TILE)..][..TILE]);
                places += TILE as u16;
                filled += unusual.count_ones() as usize;
            }
            for &place in &listed[..filled] {
                let (row, slot) = (usize::from(place) / TILE, usize::from(place) % TILE);
                let bin = usize::from(block.bins[row * block.stride + slot]);
                let sums = &mut sums[(slot / LANES * BINS + bin) * LANES + slot % LANES];
                (i64x2::load_array_ref(simd, sums) + widen(simd, &block.pairs[row])).store_array(sums);
            }
        }
    }
}

#[inline(always)]
fn widen<S: Simd>(simd: S, pair: &FixedPair) -> i64x2<S> {
    let words = i64x2::load_array(simd, [bytemuck::cast(*pair), 0]);
    words.bitcast::<i32x4<S>>().widen().0
}

/// Takes a child's histogram from its parent's, which becomes the sibling's.
pub(super) fn subtract(level: Level, plan: &TilePlan, parent: &mut [Group], child: &[Group]) {
    dispatch!(level, simd => combine::<_, true>(simd, plan, parent, child));
}

#[inline(always)]
fn combine<S: Simd, const SUBTRACT: bool>(simd: S, plan: &TilePlan, into: &mut [Group], other: &[Group]) {
    for (at, (into, other)) in into.iter_mut().zip(other).enumerate() {
        for bins in plan.bins(at) {
            let (into, other): (&mut [[i64; 8]], &[[i64; 8]]) =
                (bytemuck::cast_slice_mut(&mut into[bins.clone()]), bytemuck::cast_slice(&other[bins]));
            for (into, other) in into.iter_mut().zip(other) {
                let (left, right) = (i64x8::load_array_ref(simd, into), i64x8::load_array_ref(simd, other));
                if SUBTRACT { left - right } else { left + right }.store_array(into);
            }
        }
    }
}
