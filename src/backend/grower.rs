//! What a backend does to grow trees, a level at a time.

use super::{Split, SplitRules};
use crate::data::{Bins, CudaArray, Cuts, SparseBins};
use crate::train::sampling::Sampling;
use crate::{Loss, Result, Threads};

/// The features of a [`Job`].
#[derive(Clone, Copy)]
pub enum JobFeatures<'a> {
    /// Binned on the host.
    Binned(&'a Bins),
    /// Binned on the host from a sparse matrix, for a backend that [takes that](super::Kernels::takes_sparse_bins).
    Sparse(&'a SparseBins),
    /// On the device, to be binned there.
    Cuda(&'a CudaArray, &'a Cuts),
}

impl<'a> JobFeatures<'a> {
    /// The bin columns.
    pub fn cuts(&self) -> &'a Cuts {
        match self {
            Self::Binned(bins) => bins.cuts(),
            Self::Sparse(bins) => bins.cuts(),
            Self::Cuda(_, cuts) => cuts,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Binned(bins) => bins.rows(),
            Self::Sparse(bins) => bins.rows(),
            Self::Cuda(array, _) => array.rows(),
        }
    }

    /// The host's bins, for a backend that takes no other form.
    pub fn on_host(&self) -> Result<&'a Bins> {
        match self {
            Self::Binned(bins) => Ok(bins),
            Self::Sparse(_) => Err(crate::Error::Device("this backend does not take sparse bins".into())),
            Self::Cuda(..) => {
                Err(crate::Error::Device("the features are in CUDA memory, so the device must be cuda".into()))
            }
        }
    }
}

/// All that stays the same through one fit. It has been validated, and may have no bin column at all.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Job<'a> {
    pub features: JobFeatures<'a>,
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub loss: Loss,
    /// Every row's margin before the first tree.
    pub base_margin: f32,
    pub rules: SplitRules,
    pub max_depth: usize,
    pub sampling: Sampling,
    /// The most bytes that histograms may take, though one node's always fit. Past it, nodes are built in batches
    /// and without subtraction; the trees stay the same.
    pub histogram_bytes: usize,
    /// The host threads to use.
    pub threads: Threads,
}

/// A node of a finished tree. The root comes first, then each level from left to right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrownNode {
    /// A node with children.
    Branch {
        /// How it divides its rows.
        split: Split,
        /// The index of its left child. The right one follows it.
        left: u32,
    },
    /// A node without.
    Leaf {
        /// The sums of gradient and hessian that its value comes from.
        sums: [f64; 2],
        /// Exactly what was added to its rows' margins.
        value: f32,
    },
}

/// One fit's state on one device: bins, margins, gradients and the tree in the making.
pub trait Grower: Send {
    /// Computes and quantises the gradients, samples rows by `seed`, and opens a root that may split on the bin
    /// columns marked in `columns`.
    fn start_tree(&mut self, seed: u32, columns: &[bool]) -> Result<()>;

    /// Builds the histograms of the open nodes at `depth`, finds their splits, and divides their rows among their
    /// children. Returns false if it knows, without waiting for a device, that no node split.
    fn split_level(&mut self, depth: usize) -> Result<bool>;

    /// Gives the leaves their values, adds those to the margins of all rows, sampled or not, and returns the tree.
    fn finish_tree(&mut self) -> Result<Vec<GrownNode>>;

    /// The margins of the training rows.
    fn margins(&mut self) -> Result<Vec<f32>>;
}
