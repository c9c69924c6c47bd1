//! Column blocks: each row names the cells that it adds to, so a node costs only its entries. Those of sparse columns
//! are made here, and those of features with many columns in [`ranges`](super::ranges).

use fearless_simd::i64x2;
use fearless_simd::prelude::*;

use super::ranges::{FEATURES, FeatureRanges};
use super::{BinRow, LANES, Layout, widen};
use crate::backend::FixedPair;
use crate::data::cuts::Column;
use crate::data::{SparseBins, SparseColumn, Storage};
use crate::memory::{check_room, try_zeroed};
use crate::simd::prefetch;
use crate::{Result, Threads};

/// The rows of a histogram that leaves half of a second-level cache free.
const CACHED_ROWS: usize = 4096;
/// The most rows of a histogram, so that a cell's number has 32 bits.
const MOST_ROWS: usize = 1 << 24;
/// With fewer entries than this in a row of a block, finding them takes longer than adding them.
const LEAST_ENTRIES: usize = 8;

/// Some columns, by row.
pub struct ColumnBlock {
    pub layout: Layout,
    /// The indices of the columns, lane by lane.
    pub columns: Vec<usize>,
    pub(super) cells: Cells,
}

/// The cells that each row adds to. They count [`LANES`] to a row of the histogram.
pub(super) enum Cells {
    /// Row `r` has `cells[starts[r]..starts[r + 1]]`.
    Sparse {
        starts: Vec<usize>,
        cells: Vec<u32>,
    },
    Ranges(FeatureRanges),
}

#[derive(Clone, Copy)]
struct Member<'a> {
    index: usize,
    column: &'a Column,
    listed: &'a SparseColumn,
}

impl ColumnBlock {
    /// Divides the sparse columns into blocks of about equal size and work.
    pub fn of_sparse<'a>(bins: &'a SparseBins, threads: Threads) -> Result<Vec<Self>> {
        let member = |((kept, column), index): ((&'a Storage, _), _)| match kept {
            Storage::Sparse(listed) if !listed.rows.is_empty() => Some(Member { index, column, listed }),
            _ => None,
        };
        let mut members: Vec<Member> =
            bins.columns.iter().zip(bins.cuts().columns()).zip(0..).filter_map(member).collect();
        // A group is as long as its longest column, and is searched if any of its columns has rows enough.
        members.sort_by_cached_key(|member| std::cmp::Reverse((member.column.candidates(), member.listed.rows.len())));
        let groups: Vec<&[Member]> = members.chunks(LANES).collect();
        let rows: usize = groups.iter().map(|group| group[0].column.candidates() + 3).sum();
        let entries: usize = members.iter().map(|member| member.listed.rows.len()).sum();
        let count = rows.div_ceil(CACHED_ROWS).min(entries / (LEAST_ENTRIES * bins.rows()));
        let count = count.max(rows.div_ceil(MOST_ROWS));
        check_room(2 * threads.count() * size_of::<BinRow>() * rows.div_ceil(count.max(1)))?;
        let threads = threads.for_work(3 * entries);
        let block = |first: usize| Self::new(groups[first..].iter().step_by(count).copied(), bins.rows(), threads);
        threads.map(0..count, block).into_iter().collect()
    }

    fn new<'a>(groups: impl Iterator<Item = &'a [Member<'a>]>, rows: usize, threads: Threads) -> Result<Self> {
        let (mut layout, mut members) = (Layout::default(), Vec::<Member>::new());
        for group in groups {
            let high =
                |Member { column, .. }: &Member| usize::from(column.has_missing) + usize::from(column.is_categorical());
            let default = std::array::from_fn(|lane| group.get(lane).map(|member| member.listed.default));
            layout.push_packed(group[0].column.candidates() as u8, group.iter().map(high).fold(0, usize::max), default);
            members.extend(group);
        }

        // Blocks of rows are filled on their own, in the cache, as far as the columns have entries for each.
        let entries: usize = members.iter().map(|member| member.listed.rows.len()).sum();
        let length = rows.div_ceil((entries / members.len() / 16).clamp(1, entries.div_ceil(1 << 17)));
        let blocks = || (0..rows).step_by(length).map(|first| first..rows.min(first + length));
        let sizes = threads.map(blocks(), |block| {
            members.iter().map(|member| member.listed.within(block.clone()).0.len()).sum::<usize>()
        });
        let (mut starts, mut cells) = (try_zeroed::<usize>(rows + 1)?, try_zeroed::<u32>(entries)?);
        let mut rest = &mut cells[..];
        let parts = sizes.iter().map(|&size| (entries - rest.len(), rest.split_off_mut(..size).unwrap_or_default()));
        threads.map(blocks().zip(starts[1..].chunks_mut(length)).zip(parts), |((block, ends), (offset, cells))| {
            let lists = || members.iter().map(|member| member.listed.within(block.clone()));
            lists().for_each(|(rows, _)| rows.iter().for_each(|&row| ends[row as usize - block.start] += 1));
            // Each row's count becomes its start, and filling the row makes that its end.
            ends.iter_mut().fold(offset, |start, end| start + std::mem::replace(end, start));
            for (slot, (rows, bins)) in lists().enumerate() {
                let group = &layout.groups()[slot / LANES];
                for (&row, &bin) in rows.iter().zip(bins) {
                    let end = &mut ends[row as usize - block.start];
                    cells[*end - offset] = (group.row_of(bin) * LANES + slot % LANES) as u32;
                    *end += 1;
                }
            }
        });
        Ok(Self {
            layout,
            columns: members.iter().map(|member| member.index).collect(),
            cells: Cells::Sparse { starts, cells },
        })
    }

    /// The most threads that gain from sharing this many rows, since each clears and adds a histogram of its own.
    pub(super) fn workers_for(&self, rows: usize) -> usize {
        let in_a_row = if let Cells::Sparse { starts, cells } = &self.cells {
            cells.len().div_ceil(starts.len())
        } else {
            FEATURES
        };
        rows * in_a_row / (LANES * self.layout.len())
    }

    #[inline(always)]
    pub(super) fn add<S: Simd>(&self, simd: S, rows: &[u32], pairs: &[FixedPair], histogram: &mut [BinRow]) {
        let sums: &mut [[i64; 2]] = bytemuck::cast_slice_mut(histogram);
        let (starts, cells) = match &self.cells {
            Cells::Sparse { starts, cells } => (&starts[..], &cells[..]),
            Cells::Ranges(ranges) => return ranges.add(simd, rows, pairs, sums),
        };
        for (at, &row) in rows.iter().enumerate() {
            if let Some(&[near, .., far]) = rows.get(at + 12..at + 24) {
                prefetch(starts, far as usize);
                prefetch(pairs, far as usize);
                prefetch(cells, starts[near as usize]);
                prefetch(cells, starts[near as usize] + 15);
            }
            let pair = widen(simd, &pairs[row as usize]);
            for &cell in &cells[starts[row as usize]..starts[row as usize + 1]] {
                let sums = &mut sums[cell as usize];
                (i64x2::load_array_ref(simd, sums) + pair).store_array(sums);
            }
        }
    }
}
