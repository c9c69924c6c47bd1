//! Column blocks for features that take several columns, as a large `max_bin` or many categories make them.
//!
//! A value lies within the thresholds of one of its feature's columns, above those of the earlier ones and below those
//! of the later. So a row adds to that column alone, and the end bins of the others follow from the columns' totals.
//! A category is listed by one column, and in the others it falls in a bin that no search reads.

use std::ops::Range;

use fearless_simd::i64x2;
use fearless_simd::prelude::*;

use super::{BinRow, Cells, ColumnBlock, LANES, Layout, widen};
use crate::backend::{FixedPair, Sums};
use crate::data::Bins;
use crate::data::cuts::{BINS, Column, MISSING_BIN, OTHER_BIN};
use crate::memory::Buffer;
use crate::simd::prefetch;
use crate::{Result, Threads};

/// The features of a block.
pub const FEATURES: usize = 8;
/// The rows whose cells are found at once.
const BLOCK: usize = 1024;

/// The columns of one feature, by their places in a block.
struct FeatureRange {
    slots: Range<usize>,
    /// In each column but the last, the bin of the values that belong to another.
    top: u8,
    is_numeric: bool,
    has_missing: bool,
}

/// Each row's cell for each of some features.
pub struct FeatureRanges {
    ranges: Vec<FeatureRange>,
    cells: Buffer<[u16; FEATURES]>,
}

impl ColumnBlock {
    /// Column blocks of all the columns; or none, if too few features take several for that to be quicker than tiles.
    pub fn of_ranges(bins: &Bins, threads: Threads) -> Result<Vec<Self>> {
        let columns = bins.cuts().columns();
        let features = columns.chunk_by(|a, b| a.feature == b.feature);
        let ranges = features.scan(0, |end, own| Some(std::mem::replace(end, *end + own.len())..*end));
        let features: Vec<Range<usize>> = ranges.collect();
        let is_too_long =
            |block: &[Range<usize>]| BINS * (block.iter().map(Range::len).sum::<usize>() + LANES) > 1 << 16;
        if 2 * columns.len() <= 3 * features.len() || features.chunks(FEATURES).any(is_too_long) {
            return Ok(Vec::new());
        }
        threads.map(features.chunks(FEATURES), |features| of_features(bins, features, threads)).into_iter().collect()
    }
}

fn of_features(bins: &Bins, features: &[Range<usize>], threads: Threads) -> Result<ColumnBlock> {
    let indices = features[0].start..features[features.len() - 1].end;
    let (columns, mut layout) = (&bins.cuts().columns()[indices.clone()], Layout::default());
    for group in columns.chunks(LANES) {
        layout.push_full(group.iter().map(Column::candidates).fold(0, usize::max) as u8, [None; LANES]);
    }
    // One more row takes the updates of the features that the last block lacks.
    let spare: [u16; FEATURES] = std::array::from_fn(|at| (layout.len() * LANES + at) as u16);
    layout.push_packed(0, 0, [None; LANES]);
    let range = |feature: &Range<usize>| {
        let slots = feature.start - indices.start..feature.end - indices.start;
        let first = &columns[slots.start];
        let top = if first.is_categorical() { OTHER_BIN } else { first.candidates() as u8 };
        FeatureRange { slots, top, is_numeric: !first.is_categorical(), has_missing: first.has_missing }
    };
    let (ranges, mut cells): (Vec<FeatureRange>, _) =
        (features.iter().map(range).collect(), Buffer::zeroed(bins.rows())?);
    threads.map((0..).step_by(BLOCK).zip(cells.chunks_mut(BLOCK)), |(first, cells)| {
        let mut found = [0; BLOCK];
        cells.fill(spare);
        for (at, range) in ranges.iter().enumerate() {
            // The first column whose top the value does not reach, or else the last.
            for slot in range.slots.clone().rev() {
                let start = (layout.groups()[slot / LANES].rows.start * LANES + slot % LANES) as u16;
                let is_last = slot + 1 == range.slots.end;
                for (cell, &bin) in found.iter_mut().zip(&bins.column(indices.start + slot)[first..]) {
                    *cell = if is_last | (bin != range.top) { start + u16::from(bin) * LANES as u16 } else { *cell };
                }
            }
            cells.iter_mut().zip(found).for_each(|(row, cell)| row[at] = cell);
        }
    });
    Ok(ColumnBlock { layout, columns: indices.collect(), cells: Cells::Ranges(FeatureRanges { ranges, cells }) })
}

impl FeatureRanges {
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, rows: &[u32], pairs: &[FixedPair], sums: &mut [[i64; 2]]) {
        let cells = &*self.cells;
        for (at, &row) in rows.iter().enumerate() {
            if let Some(&ahead) = rows.get(at + 48) {
                prefetch(cells, ahead as usize);
                prefetch(pairs, ahead as usize);
            }
            let pair = widen(simd, &pairs[row as usize]);
            for &cell in &cells[row as usize] {
                let sums = &mut sums[usize::from(cell)];
                (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
            }
        }
    }

    /// Completes a histogram that all rows have been added to.
    pub fn spread(&self, layout: &Layout, histogram: &mut [BinRow]) {
        self.ranges.iter().for_each(|range| range.spread(layout, histogram));
    }
}

impl FeatureRange {
    /// Gives each column the rows that were added to the feature's others.
    fn spread(&self, layout: &Layout, histogram: &mut [BinRow]) {
        let row = |slot: usize, bin| layout.groups()[slot / LANES].row_of(bin);
        let first = self.slots.start;
        let missing =
            if self.has_missing { histogram[row(first, MISSING_BIN)].0[first % LANES] } else { Sums::default() };
        let total = |slot: usize| {
            let rows = layout.groups()[slot / LANES].used().into_iter().flat_map(|rows| &histogram[rows]);
            rows.map(|sums| sums.0[slot % LANES]).sum::<Sums>() - if slot == first { missing } else { Sums::default() }
        };
        let totals: Vec<Sums> =
            self.slots.clone().filter(|_| self.is_numeric && self.slots.len() > 1).map(total).collect();
        let mut add = |slot: usize, bin, sums| histogram[row(slot, bin)].0[slot % LANES] += sums;
        self.slots.clone().skip(1).for_each(|slot| add(slot, MISSING_BIN, missing));
        for at in 1..totals.len() {
            add(first + at, 0, totals[..at].iter().copied().sum());
            add(first + at - 1, self.top, totals[at..].iter().copied().sum());
        }
    }
}
