//! The GPU backends: CUDA and wgpu.
//!
//! All host logic is written once, in [`Context`], over the small trait in `driver.rs`. The `_in_place` functions work
//! on arrays that CuPy or PyTorch hold in CUDA memory: they start after what the arrays' streams hold, and return when
//! the outputs are written. Their vectors are contiguous f32, all on one device.

mod arrays;
mod catalog;
mod check;
mod context;
pub(crate) mod cuda;
pub(crate) mod driver;
mod evaluation;
mod fit;
mod gradients;
mod grower;
mod predict;
mod process;
mod records;
mod shards;
mod sketch;
mod table;
mod webgpu;
mod workspace;

pub use context::{Array, Context};
pub(crate) use evaluation::{EvalRows, Scoring};
pub(crate) use fit::fit_bytes;
pub(crate) use predict::SHARED_FEATURES;
pub(crate) use table::Table;

use super::{Backend, Device};
use crate::data::{CudaArray, Cuts, Schema};
use crate::error::ensure;
use crate::model::Forest;
use crate::{Loss, Result, Threads};

/// Opens a CUDA device or the best wgpu adapter and checks it, or says why it cannot be used.
pub(super) fn open(device: Device) -> Result<Backend> {
    match device {
        Device::Cuda(ordinal) => Ok(cuda::open(ordinal)?.checked()?.backend()),
        _ => Ok(webgpu::open()?.checked()?.backend()),
    }
}

fn usable_cuda() -> impl Iterator<Item = Backend> {
    (0..cuda::count()).filter_map(|ordinal| Some(cuda::open(ordinal).ok()?.backend()))
}

/// The first CUDA device that is new enough, else a hardware wgpu adapter.
pub(crate) fn best() -> Option<Device> {
    usable_cuda().next().map(|card| card.device()).or_else(|| webgpu::has_hardware().then_some(Device::Wgpu))
}

/// Every CUDA device that is new enough, then the best wgpu adapter. None is checked, which would take its memory.
pub(super) fn available() -> Vec<Backend> {
    usable_cuda().chain(webgpu::open().map(|adapter| adapter.backend())).collect()
}

/// The best wgpu adapter, as though its buffers and its workgroup memory were no larger than this.
#[cfg(test)]
pub(crate) fn wgpu_within(buffer_bytes: usize, workgroup_bytes: u32) -> Result<Backend> {
    Ok(webgpu::open_within(buffer_bytes, workgroup_bytes)?.backend())
}

/// A CUDA device, with the calls that allocate and copy its memory.
pub fn cuda_context(ordinal: usize) -> Result<Context<cuda::Cuda>> {
    cuda::open(ordinal)
}

/// The device that holds an array.
pub fn device_of(array: &CudaArray) -> Result<Device> {
    cuda::ordinal_of(array.pointer).map(Device::Cuda)
}

/// The one device that holds all the arrays. An empty one may point nowhere.
fn holder<'a>(arrays: impl IntoIterator<Item = &'a CudaArray>) -> Result<Context<cuda::Cuda>> {
    let mut holder = None;
    for array in arrays.into_iter().filter(|array| array.rows() > 0 && array.columns() > 0) {
        let ordinal = cuda::ordinal_of(array.pointer)?;
        let first = *holder.get_or_insert(ordinal);
        ensure!(first == ordinal, Data, "the arrays are on different devices: cuda:{first} and cuda:{ordinal}");
    }
    cuda::open(holder.unwrap_or(0))?.checked()
}

/// [`Backend::gradients`] for arrays in CUDA memory, or if the margins have a column for each class,
/// [`Backend::softmax_gradients`].
pub fn gradients_in_place(
    loss: &Loss,
    margins: &CudaArray,
    labels: &CudaArray,
    weights: Option<&CudaArray>,
    grad: &CudaArray,
    hess: &CudaArray,
) -> Result<()> {
    holder([margins, labels, grad, hess].into_iter().chain(weights))?.gradients_in_place(
        loss,
        margins,
        labels,
        weights,
        [grad, hess],
    )
}

/// [`Backend::values`] for arrays in CUDA memory.
pub fn values_in_place(
    loss: &Loss,
    margins: &CudaArray,
    labels: &CudaArray,
    weights: Option<&CudaArray>,
    out: &CudaArray,
) -> Result<()> {
    holder([margins, labels, out].into_iter().chain(weights))?.values_in_place(loss, margins, labels, weights, out)
}

/// [`Backend::probabilities`] for arrays in CUDA memory.
pub fn probabilities_in_place(loss: &Loss, margins: &CudaArray, out: &CudaArray) -> Result<()> {
    holder([margins, out])?.probabilities_in_place(loss, margins, out)
}

/// Writes the base margin plus the forest's output for each row. The features may be f32 or f64, with any strides.
pub fn margins_in_place(forest: &Forest, base_margin: f32, features: &CudaArray, out: &CudaArray) -> Result<()> {
    holder([features, out])?.margins_in_place(forest, base_margin, features, out)
}

/// [`Cuts::find`] for features in CUDA memory.
pub(crate) fn find_cuts(
    features: &CudaArray,
    weights: Option<&[f32]>,
    schema: &Schema,
    max_bin: usize,
    threads: Threads,
) -> Result<Cuts> {
    holder([features])?.find_cuts(features, None, weights, schema, max_bin, threads)
}

/// A copy of some rows, on the device that holds them.
pub(crate) fn select_rows(features: &CudaArray, rows: &[u32]) -> Result<Table> {
    Table::select_rows(&holder([features])?, features, rows)
}

/// Copies features from CUDA memory, as dense rows.
pub(crate) fn download(features: &CudaArray) -> Result<Vec<f32>> {
    let context = holder([features])?;
    let cells = context.gather(features, None)?;
    context.read(&cells, 0..cells.len())
}

/// Adds a forest's output for features in CUDA memory to margins on the host.
pub(crate) fn add_margins(forest: &Forest, features: &CudaArray, margins: &mut [f32]) -> Result<()> {
    holder([features])?.add_margins(forest, features, margins)
}
