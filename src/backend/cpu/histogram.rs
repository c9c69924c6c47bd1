//! Gradient histograms, one tile of one node at a time.
//!
//! A core retires about one scattered store a cycle, so an update costs a cycle at best. Dense columns get there by
//! taking eight at a time, whose sums fit the first-level cache, over blocks of rows that are copied together and fetched a block ahead.
//! Columns that mostly hold one bin skip that bin, whose sums then follow from the node's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i64x2, i64x8, mask16x32, u8x32, u16x32};

use super::rows::RowSet;
use crate::Threads;
use crate::backend::{FixedPair, Sums};
use crate::data::cuts::BINS;
use crate::data::{TILE, Tile};
use crate::simd::prefetch;

/// The columns that are summed and searched together.
pub(super) const LANES: usize = 8;
/// The rows of a block.
const BLOCK: usize = 1024;

/// One bin of [`LANES`] columns.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct BinRow(pub [Sums; LANES]);

/// The histograms of [`LANES`] columns.
pub(super) type Group = [BinRow; BINS];

/// The histograms of a tile's chosen columns, in the order of [`TilePlan::offsets`].
pub(super) type Histogram = Vec<Group>;

/// Which columns of a tile are summed, and how.
#[derive(Clone, Debug)]
pub(super) struct TilePlan {
    pub tile: usize,
    /// Their positions in the tile: the dense ones, then the sparse ones.
    pub offsets: Vec<u8>,
    dense: usize,
    /// The offsets again, as a shuffle, and whether it changes nothing.
    order: [u8; TILE],
    is_in_order: bool,
    /// The usual bin of each sparse column, by its place among the offsets.
    usual: [u8; TILE],
}

/// A column's most frequent bin, and the share of rows that have another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usual {
    pub bin: u8,
    pub others: f32,
}

impl TilePlan {
    /// Plans the columns at the given positions. Those of unknown sparsity count as dense.
    pub fn new(tile: usize, columns: impl Iterator<Item = (u8, Option<Usual>)>) -> Self {
        // In cycles for each row: a listed update costs two, a dense one one, and listing a row's updates six.
        let saving = |usual: &Option<Usual>| usual.map_or(0.0, |usual| (1.0 - 2.0 * usual.others).max(0.0));
        let columns: Vec<_> = columns.collect();
        let pays = columns.iter().map(|(_, usual)| saving(usual)).sum::<f32>() > 7.0;
        let (sparse, dense): (Vec<_>, Vec<_>) = columns.into_iter().partition(|(_, usual)| pays && saving(usual) > 0.0);
        let (mut order, mut usual, mut offsets) = ([0; TILE], [0; TILE], Vec::new());
        for (slot, &(offset, column)) in dense.iter().chain(&sparse).enumerate() {
            (order[slot], usual[slot]) = (offset, column.map_or(0, |column| column.bin));
            offsets.push(offset);
        }
        let is_in_order = offsets.iter().zip(0..).all(|(&offset, slot)| offset == slot);
        Self { tile, offsets, dense: dense.len(), order, is_in_order, usual }
    }

    fn has_sparse(&self) -> bool {
        self.dense < self.offsets.len()
    }

    pub fn groups(&self) -> usize {
        self.offsets.len().div_ceil(LANES)
    }
}

/// Some rows' bins and widened gradients, side by side.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Block {
    bins: [[u8; TILE]; BLOCK],
    pairs: [[i64; 2]; BLOCK],
}

/// Histograms and row buffers that are not in use. The last one given back, still in cache, is the next one taken.
#[derive(Default)]
pub(super) struct Pool {
    histograms: Mutex<Vec<Histogram>>,
    scratch: Mutex<Vec<(Vec<u32>, Box<Block>)>>,
}

fn pop<T>(stack: &Mutex<Vec<T>>) -> Option<T> {
    stack.lock().unwrap_or_else(PoisonError::into_inner).pop()
}

fn push<T>(stack: &Mutex<Vec<T>>, item: T) {
    stack.lock().unwrap_or_else(PoisonError::into_inner).push(item);
}

impl Pool {
    fn zeroed(&self, groups: usize) -> Histogram {
        let mut histogram = pop(&self.histograms).unwrap_or_default();
        histogram.resize_with(groups, bytemuck::Zeroable::zeroed);
        bytemuck::fill_zeroes(&mut histogram);
        histogram
    }

    pub fn give(&self, histogram: Histogram) {
        push(&self.histograms, histogram);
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
        let next = AtomicUsize::new(0);
        let mut parts = threads.map(0..workers.clamp(1, sets.len().max(1)), |_| {
            let mut histogram = self.pool.zeroed(self.plan.groups());
            let (mut rows, mut block) = pop(&self.pool.scratch).unwrap_or_else(|| (Vec::new(), bytemuck::zeroed_box()));
            loop {
                let set = sets.get(next.fetch_add(1, Ordering::Relaxed));
                match set {
                    Some(RowSet::List(list)) if list.len() >= 8 * BLOCK => self.add(list, &mut block, &mut histogram),
                    Some(set) => set.append_to(self.level, &mut rows),
                    None => {}
                }
                if set.is_none() || rows.len() >= 4 * BLOCK {
                    self.add(&rows, &mut block, &mut histogram);
                    rows.clear();
                }
                if set.is_none() {
                    push(&self.pool.scratch, (rows, block));
                    return histogram;
                }
            }
        });
        let mut histogram = parts.swap_remove(0);
        for part in parts {
            dispatch!(self.level, simd => combine::<_, false>(simd, &mut histogram, &part));
            self.pool.give(part);
        }
        for slot in self.plan.dense..self.plan.offsets.len() {
            let (group, lane) = (&mut histogram[slot / LANES], slot % LANES);
            let others: Sums = group.iter().map(|bin| bin.0[lane]).sum();
            group[usize::from(self.plan.usual[slot])].0[lane] = total - others;
        }
        histogram
    }

    fn add(&self, rows: &[u32], block: &mut Block, histogram: &mut [Group]) {
        for start in (0..rows.len()).step_by(BLOCK) {
            let (rows, later) = rows[start..].split_at(BLOCK.min(rows.len() - start));
            let later = &later[..BLOCK.min(later.len())];
            dispatch!(self.level, simd => self.gather(simd, rows, block));
            let (bins, pairs) = (&block.bins[..rows.len()], &block.pairs[..rows.len()]);
            // Each pass fetches its share of the next block, so that memory is busy all the time.
            let passes = self.plan.dense.div_ceil(LANES);
            let mut shares = later.chunks(BLOCK.div_ceil(passes + usize::from(self.plan.has_sparse())));
            for (pass, group) in histogram[..passes].iter_mut().enumerate() {
                let ahead = shares.next().unwrap_or_default();
                macro_rules! with_width {
                    ($($width:literal)*) => {
                        match (self.plan.dense - pass * LANES).min(LANES) {
                            $($width => dispatch!(self.level, simd => self.add_dense::<_, $width>(simd, bins, pairs, pass, ahead, group)),)*
                            _ => unreachable!(),
                        }
                    };
                }
                with_width!(1 2 3 4 5 6 7 8);
            }
            if self.plan.has_sparse() {
                dispatch!(self.level, simd => self.add_sparse(simd, bins, pairs, shares.next().unwrap_or_default(), histogram));
            }
        }
    }

    /// Copies some rows' gradients, and their bins in the plan's order.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, rows: &[u32], block: &mut Block) {
        let Self { tile, plan, pairs, .. } = *self;
        let (order, is_in_order) = (u8x32::load_array(simd, plan.order), plan.is_in_order);
        for ((&row, bins), pair) in rows.iter().zip(&mut block.bins).zip(&mut block.pairs) {
            let cells = u8x32::load_array(simd, tile.row(row));
            if is_in_order { cells } else { cells.swizzle_dyn(order) }.store_array(bins);
            let FixedPair { grad, hess } = pairs[row as usize];
            i64x2::load_array(simd, [grad.into(), hess.into()]).store_array(pair);
        }
    }

    #[inline(always)]
    fn fetch(&self, rows: &[u32]) {
        for &row in rows {
            prefetch(self.tile.bytes, row as usize * self.tile.stride);
            prefetch(self.pairs, row as usize);
        }
    }

    /// Adds the first `N` columns of one group.
    #[inline(always)]
    fn add_dense<S: Simd, const N: usize>(
        &self,
        simd: S,
        bins: &[[u8; TILE]],
        pairs: &[[i64; 2]],
        pass: usize,
        ahead: &[u32],
        group: &mut Group,
    ) {
        const STEP: usize = 8;
        let sums: &mut [[[i64; 2]; LANES]; BINS] = bytemuck::cast_mut(group);
        let pass = pass % (TILE / LANES);
        let ((bins, last_bins), (pairs, last_pairs)) = (bins.as_chunks::<STEP>(), pairs.as_chunks::<STEP>());
        let mut ahead = ahead.chunks(ahead.len().div_ceil(BLOCK / STEP).max(1));
        for (bins, pairs) in bins.iter().zip(pairs) {
            self.fetch(ahead.next().unwrap_or_default());
            for at in 0..STEP {
                add_row::<S, N>(simd, bins[at].as_chunks().0[pass], &pairs[at], sums);
            }
        }
        for (bins, pair) in last_bins.iter().zip(last_pairs) {
            add_row::<S, N>(simd, bins.as_chunks().0[pass], pair, sums);
        }
    }

    /// Adds the sparse columns: lists their unusual bins with no branch, then adds those.
    #[inline(always)]
    fn add_sparse<S: Simd>(
        &self,
        simd: S,
        bins: &[[u8; TILE]],
        pairs: &[[i64; 2]],
        mut ahead: &[u32],
        histogram: &mut [Group],
    ) {
        const ROWS: usize = 64;
        let (cells, plan) = (bins.as_flattened(), self.plan);
        let (usual, lanes) = (u8x32::load_array(simd, plan.usual), u16x32::from_fn(simd, |lane| lane as u16));
        let sparse = (1 << plan.offsets.len()) - (1 << plan.dense);
        let sums: &mut [[i64; 2]] = bytemuck::cast_slice_mut(histogram);
        let mut listed = [0_u16; ROWS * TILE + TILE];
        let mut places = lanes;
        for rows in bins.chunks(ROWS) {
            let mut filled = 0;
            for row in rows {
                self.fetch(ahead.split_off(..1).unwrap_or_default());
                let unusual = u8x32::load_array_ref(simd, row).simd_ne(usual).to_bitmask() & sparse;
                places
                    .compress(mask16x32::from_bitmask(simd, unusual))
                    .store_slice(&mut listed[filled % (ROWS * TILE)..][..TILE]);
                places += TILE as u16;
                filled += unusual.count_ones() as usize;
            }
            for &place in &listed[..filled] {
                let (place, slot) = (usize::from(place), usize::from(place) % TILE);
                let sums = &mut sums[(slot / LANES * BINS + usize::from(cells[place])) * LANES + slot % LANES];
                (i64x2::load_array_ref(simd, sums) + i64x2::load_array_ref(simd, &pairs[place / TILE]))
                    .store_array(sums);
            }
        }
    }
}

#[inline(always)]
fn add_row<S: Simd, const N: usize>(simd: S, bins: [u8; LANES], pair: &[i64; 2], sums: &mut [[[i64; 2]; LANES]; BINS]) {
    let (bins, pair) = (u64::from_le_bytes(bins), i64x2::load_array_ref(simd, pair));
    for lane in 0..N {
        let sums = &mut sums[usize::from((bins >> (8 * lane)) as u8)][lane];
        (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
    }
}

/// Takes a child's histogram from its parent's, which becomes the sibling's.
pub(super) fn subtract(level: Level, parent: &mut [Group], child: &[Group]) {
    dispatch!(level, simd => combine::<_, true>(simd, parent, child));
}

#[inline(always)]
fn combine<S: Simd, const SUBTRACT: bool>(simd: S, into: &mut [Group], other: &[Group]) {
    let (into, other): (&mut [[i64; 8]], &[[i64; 8]]) = (bytemuck::cast_slice_mut(into), bytemuck::cast_slice(other));
    for (into, other) in into.iter_mut().zip(other) {
        let (left, right) = (i64x8::load_array_ref(simd, into), i64x8::load_array_ref(simd, other));
        if SUBTRACT { left - right } else { left + right }.store_array(into);
    }
}
