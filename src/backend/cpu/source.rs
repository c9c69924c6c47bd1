//! The bins that a tree is grown on, whether all columns are whole or some are listed.

use crate::Result;
use crate::backend::JobFeatures;
use crate::data::sparse_bins::{Kept, Listed};
use crate::data::{Bins, Cuts, SparseBins};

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
    Listed(&'a Listed),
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

    /// The index among all columns of one of `whole`.
    pub fn index_of(&self, whole: usize) -> u32 {
        self.sparse.map_or(whole as u32, |sparse| sparse.whole_indices[whole])
    }

    pub fn column(&self, index: usize) -> ColumnBins<'a> {
        match self.sparse.map(|sparse| &sparse.columns[index]) {
            None => ColumnBins::Whole(self.whole.column(index)),
            Some(Kept::Whole(index)) => ColumnBins::Whole(self.whole.column(*index)),
            Some(Kept::Listed(listed)) => ColumnBins::Listed(listed),
        }
    }
}
