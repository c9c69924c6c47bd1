//! What a backend computes for a fit. It decides nothing: the level loop in `train` does, by the rules in `tree`.

use std::borrow::Cow;

use crate::data::{Bins, CudaArray, Cuts, SparseBins};
use crate::loss::{ClassRows, MarginSummary};
use crate::tree::{Bounds, LeafLimit, NodeLimits, Sampling, Split, SplitRules, Tree};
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
pub struct Job<'a> {
    pub features: JobFeatures<'a>,
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub loss: Loss,
    /// The margins that a row has: 1, or one for each of more than two classes. Their trees take turns, and all those of
    /// a round are grown from the gradients at its start.
    pub outputs: usize,
    /// Every row's margin before the first tree, unless `start` gives them all, output after output.
    pub base_margin: f32,
    pub start: Option<&'a [f32]>,
    pub rules: SplitRules,
    pub max_depth: usize,
    pub leaf_limit: Option<LeafLimit>,
    pub sampling: Sampling,
    /// The most bytes that histograms may take, though one node's always fit. Past it, nodes are built in batches
    /// and without subtraction; the trees stay the same.
    pub histogram_bytes: usize,
    /// The host threads to use.
    pub threads: Threads,
}

impl<'a> Job<'a> {
    /// Its rows at these margins, if it has more than two classes.
    pub fn class_rows(&self, margins: &'a [f32]) -> ClassRows<'a> {
        ClassRows { margins, labels: self.labels, weights: self.weights, classes: self.outputs }
    }
}

/// The training rows on one device: their margins, which start at the job's base margin, and their gradients.
pub trait Rows {
    /// Computes the gradients of the job's loss at the margins, for the next tree.
    fn compute_gradients(&mut self) -> Result<()>;

    /// Adds the tree that was just built to the margins of all rows, sampled or not. Under a limit on the leaves, their
    /// values may differ from those that the builder found.
    fn add_tree(&mut self, tree: &Tree) -> Result<()>;

    /// The margins, on the host.
    fn margins(&mut self) -> Result<Cow<'_, [f32]>>;

    /// What calibration needs of the margins of this job.
    fn summarise_margins(&mut self, job: &Job) -> Result<MarginSummary> {
        Ok(MarginSummary::new(&job.loss, &self.margins()?, job.weights, job.threads))
    }
}

/// The open nodes of the tree in the making, which all have one depth.
#[derive(Clone, Copy)]
pub struct Level {
    pub depth: usize,
    /// Whether their children will be leaves, so that nothing need be kept to search those.
    pub is_last: bool,
}

/// What the search of a level gives.
pub enum Search {
    /// The best split of each open node that has one, by ascending node, whether or not it gains enough.
    Found(Vec<(usize, Split)>),
    /// The search is queued on a GPU. So that the host need not wait, the kernels will make every split that
    /// [`SplitRules::allows_gain`] allows.
    Queued,
}

/// What a builder knows when its tree has all its levels.
pub enum Leaves {
    /// The sums of gradient and hessian of each node, and its bounds. Only the leaves' count.
    Sums(Vec<([f64; 2], Bounds)>),
    /// The tree that the queued searches grew, with the values of [`SplitRules::leaf_value`], and each branch's bounds.
    Grown(Tree, Vec<Bounds>),
}

/// Builds one tree at a time from the gradients in [`Rows`], whatever their source. Nodes are numbered as in [`Tree`].
pub trait Builder {
    /// Samples the rows by `seed`, and opens a root that holds them.
    fn open_root(&mut self, seed: u32, limits: &NodeLimits) -> Result<()>;

    /// Builds the histograms of the open nodes, and searches them.
    fn search_level(&mut self, level: Level) -> Result<Search>;

    /// Divides the rows of some nodes by the splits that were found for them. Their children become the open nodes.
    fn apply_splits(&mut self, level: Level, splits: &[(usize, Split)]) -> Result<()>;

    /// Finds the leaf of every row, sampled or not, in the tree of the applied splits.
    fn sum_leaves(&mut self, tree: &Tree) -> Result<Leaves>;
}

/// One fit's state on one device.
pub trait Grower: Rows + Builder + Send {}

impl<T: Rows + Builder + Send> Grower for T {}
