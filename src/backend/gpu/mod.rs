//! The GPU backends.

use super::{Backend, Device};
use crate::data::{CudaArray, Cuts, Schema};
use crate::model::Forest;
use crate::{Error, Result, Threads};

fn absent() -> Error {
    Error::Device("this build has no GPU backend".into())
}

/// Opens a CUDA device or the best wgpu adapter, or says why it cannot.
pub(super) fn open(_device: Device) -> Result<Backend> {
    Err(absent())
}

/// CUDA, else a hardware wgpu adapter.
pub(super) fn best() -> Option<Backend> {
    None
}

/// Every usable CUDA device, then the best wgpu adapter.
pub(super) fn available() -> Vec<Backend> {
    Vec::new()
}

/// The device that holds an array.
pub fn device_of(_array: &CudaArray) -> Result<Device> {
    Err(absent())
}

/// [`Cuts::find`] for features in CUDA memory.
pub(crate) fn find_cuts(
    _features: &CudaArray,
    _weights: Option<&[f32]>,
    _schema: &Schema,
    _max_bin: usize,
    _threads: Threads,
) -> Result<Cuts> {
    Err(absent())
}

/// Adds a forest's output for features in CUDA memory to margins on the host.
pub(crate) fn add_margins(_forest: &Forest, _features: &CudaArray, _margins: &mut [f32]) -> Result<()> {
    Err(absent())
}
