//! The histograms of a tile of whole columns.
//!
//! A core retires about one scattered store a cycle, so an update costs a cycle at best. Dense columns get there by
//! taking eight at a time, whose sums fit the first-level cache, over blocks of rows that are fetched a block ahead.
//! Columns that mostly hold one bin skip that bin, whose sums then follow from the node's.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i64x2, mask16x32, u8x32, u16x8, u16x32};

use super::{BinRow, LANES, RowSet, TilePlan, widen};
use crate::backend::FixedPair;
use crate::data::cuts::BINS;
use crate::data::{TILE, Tile};
use crate::simd::prefetch;

/// The rows of a block.
const BLOCK: usize = 1024;
/// The rows of a pass from one round of prefetches to the next.
const STEP: usize = 32;

/// The positions of each byte's set bits.
static SET_BITS: [[u16; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0_usize);
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        table[byte][(byte % (1 << bit)).count_ones() as usize] = bit as u16;
        at += 1;
    }
    table
};

/// The histograms of [`LANES`] columns.
type Group = [BinRow; BINS];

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
pub(super) struct Gathered {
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
    fn len(self) -> usize {
        match self {
            Self::Rows(rows) => rows.len(),
            Self::Run(_, count) => count,
        }
    }

    /// Takes up to this many rows off the front.
    #[inline(always)]
    fn take(&mut self, most: usize) -> Self {
        let count = most.min(self.len());
        match self {
            Self::Rows(rows) => Self::Rows(rows.split_off(..count).unwrap_or_default()),
            Self::Run(first, left) => {
                *left -= count;
                Self::Run(std::mem::replace(first, *first + count), count)
            }
        }
    }
}

/// Adds rows of one tile to its histograms.
#[derive(Clone, Copy)]
pub(super) struct TileAdder<'a> {
    pub level: Level,
    pub tile: Tile<'a>,
    pub plan: &'a TilePlan,
    pub pairs: &'a [FixedPair],
}

impl TileAdder<'_> {
    /// `rows` and `copy` are scratch space; `rows` is empty before and after.
    pub fn add_sets<'s>(
        &self,
        sets: impl Iterator<Item = &'s RowSet<'s>>,
        rows: &mut Vec<u32>,
        copy: &mut Gathered,
        histogram: &mut [Group],
    ) {
        for set in sets {
            match set {
                RowSet::List(list) if list.len() >= 8 * BLOCK => self.add_list(list, copy, histogram),
                RowSet::Range(range) => {
                    for start in range.clone().step_by(BLOCK) {
                        let end = range.end.min(start + BLOCK as u32);
                        match self.in_place(start as usize..end as usize) {
                            Some(block) => self.add_block(block, Ahead::Run(end as usize, BLOCK), histogram),
                            None => rows.extend(start..end),
                        }
                    }
                }
                _ => set.append_to(self.level, rows),
            }
            // Short sets are joined, since prefetching starts anew with each list.
            if rows.len() >= 4 * BLOCK {
                self.add_list(rows.drain(..).as_slice(), copy, histogram);
            }
        }
        self.add_list(rows.drain(..).as_slice(), copy, histogram);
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

    fn add_block(&self, block: Block, mut ahead: Ahead, histogram: &mut [Group]) {
        // Each pass fetches its share of the next block, so that memory is busy all the time.
        let dense_passes = self.plan.dense.div_ceil(LANES);
        let share = ahead.len().div_ceil(dense_passes + usize::from(self.plan.has_sparse()));
        for (pass, group) in histogram[..dense_passes].iter_mut().enumerate() {
            let (block, ahead) = (Block { bins: &block.bins[pass * LANES..], ..block }, ahead.take(share));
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
            dispatch!(self.level, simd => self.add_sparse(simd, block, ahead, histogram));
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

    /// Prefetches some rows.
    #[inline(always)]
    fn fetch(&self, ahead: Ahead) {
        let Tile { bytes, stride, .. } = self.tile;
        match ahead {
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
                (0..count.div_ceil(8)).for_each(|line| prefetch(self.pairs, first + 8 * line));
            }
        }
    }

    /// Adds the first `N` columns of a block.
    #[inline(always)]
    fn add_dense<S: Simd, const N: usize>(&self, simd: S, block: Block, mut ahead: Ahead, group: &mut Group) {
        let sums: &mut [[[i64; 2]; LANES]; BINS] = bytemuck::cast_mut(group);
        assert!((block.pairs.len() - 1) * block.stride + LANES <= block.bins.len());
        let (share, mut row) = (ahead.len().div_ceil(BLOCK / STEP), block.bins.as_ptr());
        let mut add = |pair: &FixedPair| {
            let pair = widen(simd, pair);
            for lane in 0..N {
                // A load for each byte takes fewer instructions than picking the bytes out of one.
                // SAFETY: the assertion covers these bytes of every row.
                let sums = &mut sums[usize::from(unsafe { *row.add(lane) })][lane];
                (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
            }
            row = row.wrapping_add(block.stride);
        };
        let (steps, rest) = block.pairs.as_chunks::<STEP>();
        for pairs in steps {
            self.fetch(ahead.take(share));
            for [first, second] in pairs.as_chunks().0 {
                add(first);
                add(second);
            }
        }
        rest.iter().for_each(add);
    }

    /// Adds the sparse columns: lists their other bins with no branch, then adds those.
    #[inline(always)]
    fn add_sparse<S: Simd>(&self, simd: S, block: Block, mut ahead: Ahead, histogram: &mut [Group]) {
        const ROWS: usize = 128;
        let plan = self.plan;
        let (default, mut places) = (u8x32::load_array(simd, plan.default), u16x32::from_fn(simd, |lane| lane as u16));
        let sparse = (1 << plan.offsets().len()) - (1 << plan.dense);
        let sums: &mut [[i64; 2]] = bytemuck::cast_slice_mut(histogram);
        let (mut listed, share) = ([0_u16; ROWS * TILE + TILE], ahead.len().div_ceil(BLOCK / STEP));
        for first in (0..block.pairs.len()).step_by(ROWS) {
            let mut filled = 0;
            for row in first..block.pairs.len().min(first + ROWS) {
                if row % STEP == 0 {
                    self.fetch(ahead.take(share));
                }
                let cells = u8x32::from_slice(simd, &block.bins[row * block.stride..][..TILE]);
                let others = cells.simd_ne(default).to_bitmask() & sparse;
                if S::u8s::LEN == 64 {
                    let found = places.compress(mask16x32::from_bitmask(simd, others));
                    found.store_slice(&mut listed[filled % (ROWS * TILE)..][..TILE]);
                    places += TILE as u16;
                    filled += others.count_ones() as usize;
                } else {
                    // Only AVX-512 compresses a vector in one step.
                    for (eighth, bits) in (others as u32).to_le_bytes().into_iter().enumerate() {
                        let found = u16x8::load_array_ref(simd, &SET_BITS[usize::from(bits)])
                            + (row * TILE + 8 * eighth) as u16;
                        found.store_slice(&mut listed[filled % (ROWS * TILE)..][..8]);
                        filled += bits.count_ones() as usize;
                    }
                }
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
