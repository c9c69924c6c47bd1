//! A column of bins as the rows that differ from its default bin, which is the bin of 0.

use std::ops::Range;

use fearless_simd::Level;

use super::bin_mapper::BinMapper;
use super::entries::Feature;

pub(crate) struct SparseColumn {
    pub default: u8,
    /// Ascending.
    pub rows: Box<[u32]>,
    pub bins: Box<[u8]>,
}

impl SparseColumn {
    pub(super) fn new(mapper: &BinMapper, Feature { rows, values }: &Feature) -> Self {
        let (level, mut default, mut bins) = (Level::new(), [0], vec![0; values.len()]);
        mapper.map(level, &[0.0], &mut default);
        mapper.map(level, values, &mut bins);
        let ([default], mut rows) = (default, rows.clone());
        if bins.contains(&default) {
            (rows, bins) = rows.into_iter().zip(bins).filter(|&(_, bin)| bin != default).unzip();
        }
        Self { default, rows: rows.into(), bins: bins.into() }
    }

    /// The listed rows in a range, and their bins.
    pub fn within(&self, range: Range<usize>) -> (&[u32], &[u8]) {
        let start = self.rows.partition_point(|&row| (row as usize) < range.start);
        let near = &self.rows[start..self.rows.len().min(start + range.len())];
        let end = start + near.partition_point(|&row| (row as usize) < range.end);
        (&self.rows[start..end], &self.bins[start..end])
    }

    /// Appends the bins of some ascending rows.
    pub fn look_up(&self, rows: &[u32], out: &mut Vec<u32>, scratch: &mut Vec<u8>) {
        let ([first, .., last] | [first @ last]) = *rows else { return };
        let range = first as usize..last as usize + 1;
        let (near, bins) = self.within(range.clone());
        // A search takes some 30 cycles, and expanding one for each entry and each cache line.
        if near.len() + range.len() / 64 < 24 * rows.len() {
            scratch.resize(range.len().max(scratch.len()), 0);
            self.expand(range.start, &mut scratch[..range.len()]);
            out.extend(rows.iter().map(|&row| u32::from(scratch[(row - first) as usize])));
        } else {
            out.extend(rows.iter().map(|row| u32::from(near.binary_search(row).map_or(self.default, |at| bins[at]))));
        }
    }

    /// Fills `out` with the bins of the rows from `first` on.
    pub fn expand(&self, first: usize, out: &mut [u8]) {
        out.fill(self.default);
        let (rows, bins) = self.within(first..first + out.len());
        rows.iter().zip(bins).for_each(|(&row, &bin)| out[row as usize - first] = bin);
    }
}
