//! The bins that a tree is grown on, whether all columns are whole or some are bundled or listed.

use std::ops::Range;

use crate::Result;
use crate::backend::JobFeatures;
use crate::data::{Bins, Cuts, SparseBins, SparseColumn, Storage};

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub whole: &'a Bins,
    pub sparse: Option<&'a SparseBins>,
}

/// One column's bins.
#[derive(Clone, Copy)]
pub(super) enum ColumnBins<'a> {
    /// Padded to a multiple of 64 rows.
    Whole(&'a [u8]),
    Sparse(&'a SparseColumn),
}

impl<'a> From<&'a Bins> for Source<'a> {
    fn from(whole: &'a Bins) -> Self {
        Self { whole, sparse: None }
    }
}

impl<'a> Source<'a> {
    pub fn new(features: JobFeatures<'a>) -> Result<Self> {
        match features {
            JobFeatures::Sparse(sparse) => Ok(Self { whole: &sparse.whole, sparse: Some(sparse) }),
            _ => features.on_host().map(Self::from),
        }
    }

    pub fn rows(&self) -> usize {
        self.whole.rows()
    }

    pub fn cuts(&self) -> &'a Cuts {
        self.sparse.map_or(self.whole.cuts(), SparseBins::cuts)
    }

    /// The columns that one of `whole` holds: itself, or the flags of a bundle.
    pub fn members(&self, whole: usize) -> Range<usize> {
        self.sparse.map_or(whole..whole + 1, |sparse| sparse.members[whole].clone())
    }

    /// A column's bins; or for a flag in a bundle, the bundle's and the bin that stands for the flag.
    pub fn column(&self, index: usize) -> (ColumnBins<'a>, Option<u8>) {
        let whole = |column| ColumnBins::Whole(self.whole.column(column));
        match self.sparse.map(|sparse| &sparse.columns[index]) {
            None => (whole(index), None),
            Some(&Storage::Whole(column)) => (whole(column), None),
            Some(&Storage::Bundled(column, bin)) => (whole(column), Some(bin)),
            Some(Storage::Sparse(listed)) => (ColumnBins::Sparse(listed), None),
        }
    }
}
