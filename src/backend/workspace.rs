//! Gradients and histograms on data that stays on a device between calls.

use super::{FixedPair, Scale, Sums};
use crate::data::cuts::BINS;
use crate::error::ensure;
use crate::{Error, Loss, LossRows, Result};

/// The rows of one node.
#[derive(Clone, Copy, Debug)]
pub enum NodeRows<'a> {
    /// Every row.
    All,
    /// These rows, in any order. A row that is listed twice counts twice.
    List(&'a [u32]),
}

/// A backend's side of a [`Workspace`], which has checked every argument and the order of the calls.
pub(super) trait WorkspaceKernels: Send {
    fn load_rows(&mut self, rows: LossRows) -> Result<()>;
    fn compute_gradients(&mut self, loss: &Loss) -> Result<Scale>;
    fn load_gradients(&mut self, pairs: &[FixedPair]) -> Result<()>;
    fn load_nodes(&mut self, nodes: &[NodeRows]) -> Result<()>;
    fn build(&mut self) -> Result<()>;
    fn subtract(&mut self, parent: usize, child: usize) -> Result<()>;
    fn read(&mut self, node: usize) -> Result<Vec<[Sums; BINS]>>;
}

/// Binned features on a device, with their gradients and the histograms of any number of nodes.
///
/// Only the `load_` calls and [`read`](Self::read) move data to or from the device. The others return when the
/// device has finished.
///
/// ```
/// use focalboost::backend::{FixedPair, NodeRows, Sums};
/// use focalboost::{Backend, BinTiles, Device};
///
/// let bins = [0, 7, 1, 7, 0, 9]; // three rows of two features
/// let mut workspace = Backend::open(Device::Cpu)?.workspace(BinTiles::row_major(&bins, 2)?)?;
/// workspace.load_gradients(&[10, 20, 40].map(|grad| FixedPair { grad, hess: 1 }))?;
/// workspace.load_nodes(&[NodeRows::All, NodeRows::List(&[1])])?;
/// workspace.build()?;
/// workspace.subtract(0, 1)?; // node 0 is now rows 0 and 2
/// assert_eq!(workspace.read(0)?[0][0], Sums { grad: 50, hess: 2 });
/// # Ok::<(), focalboost::Error>(())
/// ```
pub struct Workspace<'a> {
    kernels: Box<dyn WorkspaceKernels + 'a>,
    rows: usize,
    nodes: usize,
    has_rows: bool,
    has_gradients: bool,
    is_built: bool,
}

impl<'a> Workspace<'a> {
    pub(super) fn new(kernels: Box<dyn WorkspaceKernels + 'a>, rows: usize) -> Self {
        Self { kernels, rows, nodes: 0, has_rows: false, has_gradients: false, is_built: false }
    }

    fn check_length(&self, length: usize, what: &str) -> Result<()> {
        ensure!(
            length == self.rows,
            Data,
            "the lengths differ: there are {length} {what} for {} rows of bins",
            self.rows
        );
        Ok(())
    }

    /// Places margins, labels and weights on the device.
    pub fn load_rows(&mut self, rows: LossRows) -> Result<()> {
        self.check_length(rows.margins().len(), "margins")?;
        rows.check()?;
        self.kernels.load_rows(rows)?;
        self.has_rows = true;
        Ok(())
    }

    /// Computes the loaded rows' gradients in fixed point, and returns the scale that their sums are in.
    pub fn compute_gradients(&mut self, loss: &Loss) -> Result<Scale> {
        ensure!(self.has_rows, Data, "load_rows must come before compute_gradients");
        let scale = self.kernels.compute_gradients(loss)?;
        self.has_gradients = true;
        Ok(scale)
    }

    /// Places fixed-point gradients on the device.
    pub fn load_gradients(&mut self, pairs: &[FixedPair]) -> Result<()> {
        self.check_length(pairs.len(), "gradients")?;
        self.kernels.load_gradients(pairs)?;
        self.has_gradients = true;
        Ok(())
    }

    /// Quantises gradients and hessians from any source, places them on the device, and returns their scale.
    pub fn load_real_gradients(&mut self, grad: &[f32], hess: &[f32]) -> Result<Scale> {
        self.check_length(grad.len(), "gradients")?;
        self.check_length(hess.len(), "hessians")?;
        let largest =
            |values: &[f32]| f32::from_bits(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)));
        let (most_grad, most_hess) = (largest(grad), largest(hess));
        ensure!(most_grad.is_finite() && most_hess.is_finite(), Data, "a gradient or hessian is NaN or infinite");
        let scale = Scale::for_largest(most_grad, most_hess);
        self.load_gradients(&super::cpu::quantize(scale, grad, hess))?;
        Ok(scale)
    }

    /// Places the nodes' row lists on the device. A node's number is its position here.
    pub fn load_nodes(&mut self, nodes: &[NodeRows]) -> Result<()> {
        for node in nodes {
            let NodeRows::List(list) = node else { continue };
            crate::data::check_shape(list.len(), 1)?;
            if let Some(row) = list.iter().copied().max().filter(|&row| row as usize >= self.rows) {
                return Err(Error::Data(format!("the row index {row} is out of range: there are {} rows", self.rows)));
            }
        }
        (self.nodes, self.is_built) = (0, false);
        self.kernels.load_nodes(nodes)?;
        self.nodes = nodes.len();
        Ok(())
    }

    /// Builds the histograms of all the nodes in one launch.
    pub fn build(&mut self) -> Result<()> {
        ensure!(self.has_gradients && self.nodes > 0, Data, "gradients and nodes must be loaded before build");
        self.kernels.build()?;
        self.is_built = true;
        Ok(())
    }

    /// Takes the histogram of `child` from that of `parent`, which becomes the histogram of the child's sibling.
    pub fn subtract(&mut self, parent: usize, child: usize) -> Result<()> {
        self.check_built(parent.max(child))?;
        ensure!(parent != child, Data, "node {parent} cannot be its own child");
        self.kernels.subtract(parent, child)
    }

    /// One node's histogram: for each column, the sums in each bin.
    pub fn read(&mut self, node: usize) -> Result<Vec<[Sums; BINS]>> {
        self.check_built(node)?;
        self.kernels.read(node)
    }

    fn check_built(&self, node: usize) -> Result<()> {
        ensure!(self.is_built, Data, "the histograms have not been built");
        ensure!(node < self.nodes, Data, "node {node} is out of range: there are {} nodes", self.nodes);
        Ok(())
    }
}
