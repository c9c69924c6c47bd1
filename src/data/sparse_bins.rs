//! The bins of a sparse matrix, in memory that follows its entries and not its cells.

use std::ops::Range;

use fearless_simd::Level;

use super::coder::Coder;
use super::entries::{Entries, Feature};
use super::{Bins, Cuts, Matrix};
use crate::{Error, Result, Threads};

/// A column is kept whole if more than one in this many rows differ from its usual bin. That is then both smaller
/// and quicker than listing them.
pub(crate) const WHOLE_FROM: usize = 5;

/// A column as the rows that differ from its usual bin, which is the bin of 0.
pub(crate) struct Listed {
    pub usual: u8,
    /// Ascending.
    pub rows: Box<[u32]>,
    pub bins: Box<[u8]>,
}

impl Listed {
    fn new(coder: &Coder, Feature { rows, values }: &Feature) -> Self {
        let (level, mut usual, mut bins) = (Level::new(), [0], vec![0; values.len()]);
        coder.code(level, &[0.0], &mut usual);
        coder.code(level, values, &mut bins);
        let ([usual], mut rows) = (usual, rows.clone());
        if bins.contains(&usual) {
            (rows, bins) = rows.into_iter().zip(bins).filter(|&(_, bin)| bin != usual).unzip();
        }
        Self { usual, rows: rows.into(), bins: bins.into() }
    }

    /// The listed rows in a range, and their bins.
    pub fn within(&self, range: Range<usize>) -> (&[u32], &[u8]) {
        let [start, end] = [range.start, range.end].map(|end| self.rows.partition_point(|&row| (row as usize) < end));
        (&self.rows[start..end], &self.bins[start..end])
    }

    /// Fills `out` with the bins of the rows from `first` on.
    pub fn expand(&self, first: usize, out: &mut [u8]) {
        out.fill(self.usual);
        let (rows, bins) = self.within(first..first + out.len());
        rows.iter().zip(bins).for_each(|(&row, &bin)| out[row as usize - first] = bin);
    }
}

/// How one column is kept.
pub(crate) enum Kept {
    /// As this column of [`SparseBins::whole`].
    Whole(usize),
    Listed(Listed),
}

/// Binned features whose columns are each kept whole or as a list, whichever is smaller.
pub struct SparseBins {
    cuts: Cuts,
    pub(crate) columns: Vec<Kept>,
    pub(crate) whole: Bins,
    /// For each column of `whole`, its index among all.
    pub(crate) whole_indices: Vec<u32>,
}

impl SparseBins {
    /// Bins a sparse matrix.
    pub fn new(matrix: &Matrix, cuts: Cuts, threads: Threads) -> Result<Self> {
        cuts.check_features(matrix.columns())?;
        let entries = Entries::of(matrix, threads)?.ok_or_else(|| Error::Data("the matrix is not sparse".into()))?;
        Self::of_entries(entries, cuts, threads)
    }

    pub(crate) fn of_entries(entries: Entries, cuts: Cuts, threads: Threads) -> Result<Self> {
        let (rows, threads) = (entries.rows, threads.for_work(3 * entries.count()));
        let listed = threads.map_with(cuts.columns(), Feature::default, |feature, column| {
            entries.read(column.feature, feature);
            Listed::new(&Coder::new(column), feature)
        });
        drop(entries);
        let (mut columns, mut full, mut whole_indices) = (Vec::with_capacity(listed.len()), Vec::new(), Vec::new());
        for (column, index) in listed.into_iter().zip(0..) {
            if column.rows.len() * WHOLE_FROM > rows {
                columns.push(Kept::Whole(full.len()));
                full.push(column);
                whole_indices.push(index);
            } else {
                columns.push(Kept::Listed(column));
            }
        }
        let whole = Bins::of_listed(&full, rows, cuts.select(&whole_indices), threads)?;
        Ok(Self { cuts, columns, whole, whole_indices })
    }

    /// The cuts that the bins were made with.
    pub fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.whole.rows()
    }
}
