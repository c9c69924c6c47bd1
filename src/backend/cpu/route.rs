//! [`Split::goes_left`] for many rows, with no branch.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::source::{ColumnBins, Source};
use crate::data::cuts::{Column, MISSING_BIN};
use crate::simd::prefetch;
use crate::tree::{BinSet, Condition, Split};

/// A split, as the bins that match and the side that they go to.
#[derive(Clone, Copy)]
pub(super) struct Test<'a> {
    pub bins: ColumnBins<'a>,
    matching: Matching,
    pub match_goes_right: bool,
}

#[derive(Clone, Copy)]
enum Matching {
    /// The bins in `low..=low + width`, and `extra`. Vectors test for these.
    Range {
        low: u8,
        width: u8,
        extra: u8,
    },
    Set(BinSet),
}

impl<'a> Test<'a> {
    pub fn new(split: &Split, bins: Source<'a>) -> Self {
        let column: &Column = &bins.cuts().columns()[split.column as usize];
        let ((bins, flag), match_goes_right) = (bins.column(split.column as usize), column.is_categorical());
        if let Some(bin) = flag {
            return Self { bins, matching: Matching::Range { low: bin, width: 0, extra: bin }, match_goes_right: true };
        }
        let matches = |bin: &u8| split.goes_left(column, *bin) != match_goes_right;
        let range =
            |low, width| Matching::Range { low, width, extra: Some(MISSING_BIN).filter(matches).unwrap_or(low) };
        let matching = match split.condition {
            Condition::Threshold(last) => range(0, last),
            Condition::Categories(set) if let [only] = set.iter().collect::<Vec<_>>()[..] => range(only, 0),
            Condition::Categories(_) => Matching::Set((0..=u8::MAX).filter(matches).collect()),
        };
        Self { bins, matching, match_goes_right }
    }

    /// Moves the rows of `rest` that match into `matches`, and counts them. `bins` starts at their first row.
    #[inline(always)]
    pub fn divide_mask<S: Simd>(self, simd: S, bins: &[u8], rest: &mut [u64], matches: &mut [u64]) -> usize {
        let mut count = 0;
        for ((bins, rest), matches) in bins.as_chunks::<64>().0.iter().zip(rest).zip(matches) {
            prefetch(bins, 64 * 32);
            let found = match self.matching {
                Matching::Range { low, width, extra } => {
                    let bins = u8x64::load_array_ref(simd, bins);
                    ((bins - low).simd_le(width) | bins.simd_eq(extra)).to_bitmask()
                }
                Matching::Set(set) => bins.iter().rev().fold(0, |word, &bin| word << 1 | u64::from(set.contains(bin))),
            };
            *matches = *rest & found;
            *rest ^= *matches;
            count += matches.count_ones() as usize;
        }
        count
    }

    /// Moves the rows that match to the front, keeping both sides in order, and counts them.
    pub fn divide_list(self, rows: &mut [u32], scratch: &mut Vec<u32>, expanded: &mut Vec<u8>) -> usize {
        // The bins are fetched first, so that their cache misses overlap.
        scratch.clear();
        match self.bins {
            ColumnBins::Whole(bins) => scratch.extend(rows.iter().map(|&row| u32::from(bins[row as usize]))),
            ColumnBins::Sparse(listed) => listed.look_up(rows, scratch, expanded),
        }
        let mut count = 0;
        for at in 0..rows.len() {
            let (row, bin) = (rows[at], scratch[at] as u8);
            (rows[count], scratch[at - count]) = (row, row);
            count += usize::from(match self.matching {
                Matching::Range { low, width, extra } => (bin.wrapping_sub(low) <= width) | (bin == extra),
                Matching::Set(set) => set.contains(bin),
            });
        }
        let rest = rows.len() - count;
        rows[count..].copy_from_slice(&scratch[..rest]);
        count
    }
}
