//! The kernels, on each kind of device. Backends only compute: they know nothing of rounds or files.

mod cpu;
mod device;
mod eval_margins;
pub mod gpu;
mod grower;
pub(crate) mod predict;
mod reference;
mod workspace;

use std::any::Any;
use std::sync::{Arc, LazyLock};

pub use device::{Device, Work};
pub(crate) use eval_margins::EvalMargins;
pub(crate) use grower::{Builder, Grower, Job, JobFeatures, Leaves, Level, Rows, Search};
use workspace::WorkspaceKernels;
pub use workspace::{NodeRows, Workspace};

use crate::error::ensure;
use crate::loss::ClassRows;
pub use crate::tree::{FixedPair, Scale, Sums};
use crate::{BinTiles, Loss, LossRows, Result, Threads};

/// What a backend implements. The outputs of the loss kernels are as long as their inputs, and those kernels answer
/// an invalid value with the error of [`LossRows::check`].
trait Kernels: Any + Send + Sync {
    fn device(&self) -> Device;
    fn description(&self) -> String;
    fn gradients(
        &self,
        loss: &Loss,
        rows: LossRows,
        grad: &mut [f32],
        hess: &mut [f32],
        threads: Threads,
    ) -> Result<()>;
    fn softmax_gradients(&self, loss: &Loss, rows: ClassRows, out: [&mut [f32]; 2], threads: Threads) -> Result<()>;
    fn values(&self, loss: &Loss, rows: LossRows, out: &mut [f32], threads: Threads) -> Result<()>;
    fn probabilities(&self, loss: &Loss, margins: &[f32], out: &mut [f32], threads: Threads) -> Result<()>;
    fn workspace<'a>(&self, bins: BinTiles<'a>, threads: Threads) -> Result<Box<dyn WorkspaceKernels + 'a>>;
    fn grower<'a>(&self, job: Job<'a>) -> Result<Box<dyn Grower + 'a>>;
    /// Whether its grower takes [`JobFeatures::Sparse`]. If not, a sparse matrix is binned like a dense one.
    fn takes_sparse_bins(&self) -> bool {
        false
    }
}

/// An open device.
///
/// ```
/// use focalboost::{Backend, Device, Loss, LossRows};
///
/// let rows = LossRows::new(&[-3.0, 0.5], &[1.0, 0.0], None)?;
/// let (mut grad, mut hess) = ([0.0; 2], [0.0; 2]);
/// Backend::open(Device::Cpu)?.gradients(&Loss::new(2.0, 1.0)?, rows, &mut grad, &mut hess)?;
/// assert!(grad[0] < 0.0 && grad[1] > 0.0 && hess[0] > 0.0);
/// # Ok::<(), focalboost::Error>(())
/// ```
#[derive(Clone)]
pub struct Backend {
    kernels: Arc<dyn Kernels>,
    threads: Threads,
}

impl Backend {
    fn new(kernels: Arc<dyn Kernels>) -> Self {
        Self { kernels, threads: Threads::all() }
    }

    /// Opens a device. The first time, a GPU must get a small job right. [`Device::Auto`] takes one that does, whatever
    /// the job, and else the CPU.
    pub fn open(device: Device) -> Result<Self> {
        match device {
            Device::Auto => Ok(gpu::best().and_then(|gpu| gpu::open(gpu).ok()).unwrap_or_else(Self::cpu)),
            Device::Cpu => Ok(Self::cpu()),
            Device::Cuda(_) | Device::Wgpu => gpu::open(device),
        }
    }

    /// Opens a device for a job. [`Device::Auto`] keeps a job that is too small for a GPU on the CPU.
    pub fn open_for(device: Device, work: Work) -> Result<Self> {
        Self::open(if device == Device::Auto && !work.repays_a_gpu() { Device::Cpu } else { device })
    }

    /// Every usable device, the CPU first.
    pub fn available() -> Vec<Self> {
        std::iter::once(Self::cpu()).chain(gpu::available()).collect()
    }

    /// The CPU at its best SIMD level.
    pub fn cpu() -> Self {
        static BEST: LazyLock<Backend> = LazyLock::new(|| Backend::cpu_levels().remove(0));
        BEST.clone()
    }

    /// The CPU at each SIMD level that it has, from the best down.
    pub fn cpu_levels() -> Vec<Self> {
        cpu::Cpu::levels().map(|cpu| Self::new(Arc::new(cpu))).collect()
    }

    /// The plain, slow f64 implementation that the others are checked against.
    pub fn reference() -> Self {
        Self::new(Arc::new(reference::Reference))
    }

    /// The same device with another number of host threads.
    pub fn with_threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// Which device this is; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.kernels.device()
    }

    /// The hardware, in words.
    pub fn description(&self) -> String {
        self.kernels.description()
    }

    /// Writes each row's gradient and hessian.
    pub fn gradients(&self, loss: &Loss, rows: LossRows, grad: &mut [f32], hess: &mut [f32]) -> Result<()> {
        check_output(rows.margins(), grad)?;
        check_output(rows.margins(), hess)?;
        self.kernels.gradients(loss, rows, grad, hess, self.threads)
    }

    /// Writes the gradient and hessian of every margin under the softmax focal loss, which takes from `loss` only its
    /// `focal_gamma` and its kind of hessian. Class weights go into the rows' weights.
    pub fn softmax_gradients(&self, loss: &Loss, rows: ClassRows, grad: &mut [f32], hess: &mut [f32]) -> Result<()> {
        check_output(rows.margins, grad)?;
        check_output(rows.margins, hess)?;
        self.kernels.softmax_gradients(loss, rows, [grad, hess], self.threads)
    }

    /// Writes each row's loss, at most `f32::MAX`.
    pub fn values(&self, loss: &Loss, rows: LossRows, out: &mut [f32]) -> Result<()> {
        check_output(rows.margins(), out)?;
        self.kernels.values(loss, rows, out, self.threads)
    }

    /// Writes each margin's probability, with the focal distortion undone.
    pub fn probabilities(&self, loss: &Loss, margins: &[f32], out: &mut [f32]) -> Result<()> {
        check_output(margins, out)?;
        self.kernels.probabilities(loss, margins, out, self.threads)
    }

    /// Places binned features on the device, to build histograms over.
    pub fn workspace<'a>(&self, bins: BinTiles<'a>) -> Result<Workspace<'a>> {
        Ok(Workspace::new(self.kernels.workspace(bins, self.threads)?, bins.rows()))
    }

    /// Starts a fit of the native engine.
    pub(crate) fn grower<'a>(&self, job: Job<'a>) -> Result<Box<dyn Grower + 'a>> {
        self.kernels.grower(job)
    }

    /// The device, if it runs the CUDA kernels, which can work on features that are not binned.
    pub(crate) fn cuda(&self) -> Option<&gpu::Context<gpu::cuda::Cuda>> {
        (&*self.kernels as &dyn Any).downcast_ref()
    }

    pub(crate) fn takes_sparse_bins(&self) -> bool {
        self.kernels.takes_sparse_bins()
    }
}

fn check_output(margins: &[f32], out: &[f32]) -> Result<()> {
    ensure!(margins.len() == out.len(), Data, "the lengths differ: {} margins, {} outputs", margins.len(), out.len());
    Ok(())
}
