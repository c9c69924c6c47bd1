//! Gradient histograms, one tile of one node at a time.
//!
//! A core retires about one scattered store a cycle, so an update costs a cycle at best. Dense columns get there by
//! taking eight at a time, whose sums fit the first-level cache, over blocks of rows that are fetched a block ahead.
//! Columns that mostly hold one bin skip that bin, whose sums then follow from the node's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i64x2, i64x8, mask8x32, u8x32};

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
    /// By position in the tile: a sparse column's usual bin, and where its histogram is.
    usual: [u8; TILE],
    slots: [u8; TILE],
    sparse: u32,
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
        let offsets = dense.iter().chain(&sparse).map(|&(offset, _)| offset).collect();
        let mut plan = Self { tile, offsets, dense: dense.len(), usual: [0; TILE], slots: [0; TILE], sparse: 0 };
        for (slot, (offset, usual)) in (dense.len() as u8..).zip(sparse) {
            plan.usual[usize::from(offset)] = usual.map_or(0, |usual| usual.bin);
            plan.slots[usize::from(offset)] = slot;
            plan.sparse |= 1 << offset;
        }
        plan
    }

    pub fn groups(&self) -> usize {
        self.offsets.len().div_ceil(LANES)
    }
}

/// Histograms and row buffers that are not in use. The last one given back, still in cache, is the next one taken.
#[derive(Default)]
pub(super) struct Pool {
    histograms: Mutex<Vec<Histogram>>,
    lists: Mutex<Vec<Vec<u32>>>,
}

fn pop<T: Default>(stack: &Mutex<Vec<T>>) -> T {
    stack.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
}

fn push<T>(stack: &Mutex<Vec<T>>, item: T) {
    stack.lock().unwrap_or_else(PoisonError::into_inner).push(item);
}

impl Pool {
    fn zeroed(&self, groups: usize) -> Histogram {
        let mut histogram = pop(&self.histograms);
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
            let (mut histogram, mut rows) = (self.pool.zeroed(self.plan.groups()), pop(&self.pool.lists));
            loop {
                let set = sets.get(next.fetch_add(1, Ordering::Relaxed));
                match set {
                    Some(RowSet::List(list)) if list.len() >= 8 * BLOCK => self.add(list, &mut histogram),
                    Some(set) => set.append_to(self.level, &mut rows),
                    None => {}
                }
                if set.is_none() || rows.len() >= 4 * BLOCK {
                    self.add(&rows, &mut histogram);
                    rows.clear();
                }
                if set.is_none() {
                    push(&self.pool.lists, rows);
                    return histogram;
                }
            }
        });
        let mut histogram = parts.swap_remove(0);
        for part in parts {
            dispatch!(self.level, simd => combine::<_, false>(simd, &mut histogram, &part));
            self.pool.give(part);
        }
        for (slot, &offset) in self.plan.offsets.iter().enumerate().skip(self.plan.dense) {
            let (group, lane) = (&mut histogram[slot / LANES], slot % LANES);
            let others: Sums = group.iter().map(|bin| bin.0[lane]).sum();
            group[usize::from(self.plan.usual[usize::from(offset)])].0[lane] = total - others;
        }
        histogram
    }

    fn add(&self, rows: &[u32], histogram: &mut [Group]) {
        dispatch!(self.level, simd => self.add_with(simd, rows, histogram));
    }

    #[inline(always)]
    fn add_with<S: Simd>(&self, simd: S, rows: &[u32], histogram: &mut [Group]) {
        let (Self { tile, plan, pairs, .. }, mut last) = (self, 0);
        for &row in rows {
            last = last.max(row);
        }
        let in_range = (last as usize) < pairs.len() && last as usize * tile.stride + tile.width <= tile.bytes.len();
        assert!(rows.is_empty() || in_range && plan.offsets.iter().all(|&offset| usize::from(offset) < tile.width));
        let passes = plan.dense.div_ceil(LANES);
        for start in (0..rows.len()).step_by(BLOCK) {
            let (block, later) = rows[start..].split_at(BLOCK.min(rows.len() - start));
            for (pass, (offsets, group)) in plan.offsets[..plan.dense].chunks(LANES).zip(&mut *histogram).enumerate() {
                // Each pass fetches its share of the next block, so that memory is busy all the time.
                let shift = passes.ilog2();
                let ahead = later.get(pass * (BLOCK >> shift)..).filter(|_| pass < 1 << shift).unwrap_or_default();
                let ahead = if ahead.len() << shift >= block.len() { ahead } else { block };
                macro_rules! with_width {
                    ($($width:literal)*) => {
                        match offsets.len() {
                            // SAFETY: the assertion above covers every row and offset.
                            $($width => unsafe { self.add_dense::<S, $width>(simd, block, (ahead, shift), offsets, group) },)*
                            _ => unreachable!(),
                        }
                    };
                }
                with_width!(1 2 3 4 5 6 7 8);
            }
            if plan.sparse != 0 {
                self.add_sparse(simd, &rows[start..], block.len(), histogram);
            }
        }
    }

    /// Adds `N` columns of some rows, and prefetches one row of `ahead` for every `1 << shift` of them.
    ///
    /// # Safety
    /// Every row must be within the pairs and the tile, and every offset within the tile's width.
    #[inline(always)]
    unsafe fn add_dense<S: Simd, const N: usize>(
        &self,
        simd: S,
        rows: &[u32],
        (ahead, shift): (&[u32], u32),
        offsets: &[u8],
        group: &mut Group,
    ) {
        let (Tile { bytes, stride, .. }, pairs) = (self.tile, self.pairs);
        let offsets: [usize; N] = std::array::from_fn(|lane| offsets[lane].into());
        let sums: &mut [[[i64; 2]; LANES]; BINS] = bytemuck::cast_mut(group);
        macro_rules! run {
            ($offset:expr) => {
                for (at, &row) in rows.iter().enumerate() {
                    let (row, later) = (row as usize, ahead[at >> shift] as usize);
                    prefetch(bytes, later * stride + $offset(0));
                    prefetch(pairs, later);
                    // SAFETY: the caller vouches for the row.
                    let (pair, cells) = unsafe { (*pairs.get_unchecked(row), bytes.as_ptr().add(row * stride)) };
                    let pair = i64x2::load_array(simd, [pair.grad.into(), pair.hess.into()]);
                    for lane in 0..N {
                        // SAFETY: the caller vouches for the offset.
                        let sums = &mut sums[usize::from(unsafe { *cells.add($offset(lane)) })][lane];
                        (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
                    }
                }
            };
        }
        // Neighbouring columns need no register for each offset.
        if N == LANES && offsets.iter().enumerate().all(|(lane, &offset)| offset == offsets[0] + lane) {
            run!(|lane: usize| offsets[0] + lane);
        } else {
            run!(|lane: usize| offsets[lane]);
        }
    }

    /// Adds the sparse columns of the first `count` rows: lists their unusual bins with no branch, then adds those.
    #[inline(always)]
    fn add_sparse<S: Simd>(&self, simd: S, rows: &[u32], count: usize, histogram: &mut [Group]) {
        const ROWS: usize = 64;
        const ROOM: usize = ROWS * TILE;
        let (Tile { bytes, stride, .. }, plan) = (self.tile, self.plan);
        let (usual, all_slots) = (u8x32::load_array(simd, plan.usual), u8x32::load_array(simd, plan.slots));
        let chosen = mask8x32::from_bitmask(simd, plan.sparse.into());
        let sums: &mut [[i64; 2]] = bytemuck::cast_slice_mut(histogram);
        let ([mut bins, mut slots, mut owners], mut pairs) = ([[0_u8; ROOM + TILE]; 3], [[0_i64; 2]; ROWS]);
        for start in (0..count).step_by(ROWS) {
            let mut filled = 0;
            for (at, &row) in rows[start..count.min(start + ROWS)].iter().enumerate() {
                let later = rows.get(start + at + ROWS).map_or(0, |&later| later as usize);
                prefetch(bytes, later * stride);
                prefetch(self.pairs, later);
                let cells = u8x32::load_array(simd, self.tile.row(row));
                let unusual = cells.simd_ne(usual) & chosen;
                let to = filled % ROOM..filled % ROOM + TILE;
                cells.compress(unusual).store_slice(&mut bins[to.clone()]);
                all_slots.compress(unusual).store_slice(&mut slots[to.clone()]);
                owners[to].fill(at as u8);
                let pair = self.pairs[row as usize];
                pairs[at] = [pair.grad.into(), pair.hess.into()];
                filled += unusual.to_bitmask().count_ones() as usize;
            }
            for ((&bin, &slot), &owner) in bins[..filled].iter().zip(&slots).zip(&owners) {
                let slot = usize::from(slot);
                let sums = &mut sums[(slot / LANES * BINS + usize::from(bin)) * LANES + slot % LANES];
                (i64x2::load_array_ref(simd, sums) + i64x2::load_array_ref(simd, &pairs[usize::from(owner) % ROWS]))
                    .store_array(sums);
            }
        }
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
