//! Gradient histograms, of some columns of one node at a time: a tile, or a block that lists each row's cells.

mod block;
mod layout;
mod plan;
mod ranges;
mod tile;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use block::Cells;
pub(super) use block::ColumnBlock;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x4, i64x2, i64x8};
pub(super) use layout::{BinRow, Group, LANES, Layout};
pub(super) use plan::{DefaultBin, TilePlan};
use tile::{Gathered, TileAdder};

use super::rows::RowSet;
use crate::Threads;
use crate::backend::{FixedPair, Sums};
use crate::data::Tile;
use crate::threads::Spares;

/// The sums of some columns, where a [`Layout`] puts them. It may be longer than that needs.
pub(super) type Histogram = Vec<BinRow>;

/// Histograms of about one size, and row buffers, that are not in use.
pub(super) struct Pool {
    histograms: Spares<Histogram>,
    scratch: Spares<(Vec<u32>, Box<Gathered>)>,
}

impl Pool {
    pub fn new(threads: Threads) -> Self {
        Self { histograms: Spares::new(threads), scratch: Spares::new(threads) }
    }

    fn zeroed(&self, layout: &Layout) -> Histogram {
        let mut histogram = self.histograms.take().unwrap_or_default();
        histogram.reserve_exact(layout.len().saturating_sub(histogram.len()));
        histogram.resize(layout.len().max(histogram.len()), bytemuck::Zeroable::zeroed());
        layout.used().iter().for_each(|rows| bytemuck::fill_zeroes(&mut histogram[rows.clone()]));
        histogram
    }

    pub fn give(&self, histogram: Histogram) {
        self.histograms.give(histogram);
    }
}

/// The columns that one histogram covers.
#[derive(Clone, Copy)]
pub(super) enum Columns<'a> {
    Tile(Tile<'a>, &'a TilePlan),
    Block(&'a ColumnBlock),
}

/// What the histograms of some columns are built from.
#[derive(Clone, Copy)]
pub(super) struct HistogramBuilder<'a> {
    pub level: Level,
    pub columns: Columns<'a>,
    pub pairs: &'a [FixedPair],
    pub pool: &'a Pool,
}

impl HistogramBuilder<'_> {
    pub fn layout(&self) -> &Layout {
        match self.columns {
            Columns::Tile(_, plan) => &plan.layout,
            Columns::Block(block) => &block.layout,
        }
    }

    /// The histogram of a node's rows, which up to `workers` of the threads share out among themselves.
    /// `total` is the sums of those rows; only columns that skip their default bin need it.
    pub fn build(&self, sets: &[RowSet], total: Sums, workers: usize, threads: Threads) -> Histogram {
        let most = match self.columns {
            Columns::Tile(..) => sets.len(),
            Columns::Block(block) => sets.len().min(block.workers_for(sets.iter().map(RowSet::len).sum())),
        };
        let (next, done) = (AtomicUsize::new(0), Mutex::new(None::<Histogram>));
        threads.map(0..workers.min(most).max(1), |_| {
            let mut own = self.add_sets(std::iter::from_fn(|| sets.get(next.fetch_add(1, Ordering::Relaxed))));
            // Workers that finish add their sums in pairs, so that the adding is parallel too.
            loop {
                let mut waiting = done.lock().unwrap_or_else(PoisonError::into_inner);
                let Some(other) = waiting.take() else { break *waiting = Some(own) };
                drop(waiting);
                dispatch!(self.level, simd => combine::<_, false>(simd, self.layout(), &mut own, &other));
                self.pool.give(other);
            }
        });
        let mut histogram = done.into_inner().unwrap_or_else(PoisonError::into_inner).unwrap_or_default();
        dispatch!(self.level, simd => fill_default_bins(simd, self.layout(), &mut histogram, total));
        if let Columns::Block(ColumnBlock { cells: Cells::Ranges(ranges), layout, .. }) = self.columns {
            ranges.spread(layout, &mut histogram);
        }
        self.layout().hidden().iter().for_each(|&(row, lane)| histogram[row].0[lane] = Sums::default());
        histogram
    }

    /// Takes a child's histogram from its parent's, which becomes the sibling's.
    pub fn subtract(&self, parent: &mut [BinRow], child: &[BinRow]) {
        dispatch!(self.level, simd => combine::<_, true>(simd, self.layout(), parent, child));
    }

    fn add_sets<'s>(&self, sets: impl Iterator<Item = &'s RowSet<'s>>) -> Histogram {
        let (Self { level, pairs, pool, .. }, mut histogram) = (*self, self.pool.zeroed(self.layout()));
        let (mut rows, mut copy) = pool.scratch.take().unwrap_or_else(|| (Vec::new(), bytemuck::zeroed_box()));
        match self.columns {
            Columns::Tile(tile, plan) => {
                let groups = histogram[..plan.layout.len()].as_chunks_mut().0;
                TileAdder { level, tile, plan, pairs }.add_sets(sets, &mut rows, &mut copy, groups);
            }
            Columns::Block(block) => sets.for_each(|set| {
                set.append_to(level, &mut rows);
                dispatch!(level, simd => block.add(simd, rows.drain(..).as_slice(), pairs, &mut histogram));
            }),
        }
        pool.scratch.give((rows, copy));
        histogram
    }
}

#[inline(always)]
fn widen<S: Simd>(simd: S, pair: &FixedPair) -> i64x2<S> {
    let words = i64x2::load_array(simd, [bytemuck::cast(*pair), 0]);
    words.bitcast::<i32x4<S>>().widen().0
}

#[inline(always)]
fn combine<S: Simd, const SUBTRACT: bool>(simd: S, layout: &Layout, into: &mut [BinRow], other: &[BinRow]) {
    for rows in layout.used() {
        let (into, other): (&mut [[i64; 8]], &[[i64; 8]]) =
            (bytemuck::cast_slice_mut(&mut into[rows.clone()]), bytemuck::cast_slice(&other[rows.clone()]));
        for (into, other) in into.iter_mut().zip(other) {
            let (left, right) = (i64x8::load_array_ref(simd, into), i64x8::load_array_ref(simd, other));
            if SUBTRACT { left - right } else { left + right }.store_array(into);
        }
    }
}

/// Gives the bins that were skipped what the other bins of their columns lack of the total.
#[inline(always)]
fn fill_default_bins<S: Simd>(simd: S, layout: &Layout, histogram: &mut [BinRow], total: Sums) {
    for group in layout.groups().iter().filter(|group| group.default.iter().any(Option::is_some)) {
        let mut halves = [i64x8::splat(simd, 0); 2];
        for rows in group.used() {
            for [low, high] in bytemuck::cast_slice::<_, [[i64; 8]; 2]>(&histogram[rows]) {
                halves = [halves[0] + i64x8::load_array_ref(simd, low), halves[1] + i64x8::load_array_ref(simd, high)];
            }
        }
        let others: [Sums; LANES] = bytemuck::cast([halves[0].to_array(), halves[1].to_array()]);
        for (lane, default) in group.default.iter().enumerate() {
            if let Some(bin) = *default {
                histogram[group.row_of(bin)].0[lane] = total - others[lane];
            }
        }
    }
}
