//! The little that a kind of GPU has to implement: allocate, copy, launch.

use std::ops::Range;

pub use super::catalog::{Kernel, Slot};
pub use super::records::Args;
#[cfg(test)]
pub use super::{catalog::KERNELS, records::layouts};
use crate::{Device, Result, Threads};

/// What a device can hold and run.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest buffer. Rows are divided into shards to stay within it.
    pub buffer_bytes: usize,
    /// The blocks of 256 threads that keep the device busy. No launch has more threads.
    pub blocks: u32,
    /// The most blocks of a kernel in which each sets up and empties a table of its own: as many as run at once.
    pub table_blocks: u32,
    /// The blocks that a histogram launch has.
    pub histogram_blocks: u32,
    /// The shared memory of each of those.
    pub shared_bytes: u32,
}

/// One run of a kernel.
pub struct Launch<'a, Buffer> {
    /// What to run.
    pub kernel: &'static Kernel,
    /// The number of blocks, at least one.
    pub blocks: u32,
    /// The shared memory that a CUDA block gets beyond what the kernel declares.
    pub shared_bytes: u32,
    /// The kernel's first parameter.
    pub args: &'a Args,
    /// A buffer for each of the kernel's slots, or none where the arguments tell it not to look.
    pub buffers: &'a [Option<&'a Buffer>],
}

/// Writes the bytes that start at the given offset of an upload.
pub type Fill<'a> = &'a (dyn Fn(usize, &mut [u8]) + Sync);

/// An upload is filled in parts of this many bytes, the last perhaps fewer. They are aligned for any element.
pub const PART_BYTES: usize = 1 << 20;

/// A device. What one thread asks of it happens in order, and may still be under way when a call returns.
/// Offsets and sizes are in bytes, and multiples of four.
pub trait Gpu: Send + Sync + 'static {
    /// Device memory, which is freed on drop once no queued work needs it.
    type Buffer: Send + Sync;
    /// Launches and clears that the device may hold back until [`run`](Self::run), to replay them if they repeat.
    type Graph: Default + Send;

    /// Which device this is.
    fn device(&self) -> Device;
    /// The hardware, in words.
    fn description(&self) -> String;
    /// What it can hold and run.
    fn limits(&self) -> Limits;
    /// Zeroed memory, or [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    fn allocate(&self, bytes: usize) -> Result<Self::Buffer>;
    /// Copies to the device.
    fn upload(&self, to: &Self::Buffer, offset: usize, from: &[u8]) -> Result<()>;
    /// Fills a range of a buffer with what the threads write into the driver's own memory.
    fn upload_parts(&self, to: &Self::Buffer, range: Range<usize>, threads: Threads, fill: Fill) -> Result<()>;
    /// Copies from the device, and waits for that.
    fn download(&self, from: &Self::Buffer, offset: usize, to: &mut [u8]) -> Result<()>;
    /// Copies the start of one buffer to another.
    fn copy(&self, from: &Self::Buffer, to: &Self::Buffer, bytes: usize) -> Result<()>;
    /// Zeroes part of a buffer.
    fn clear(&self, buffer: &Self::Buffer, range: Range<usize>, graph: Option<&mut Self::Graph>) -> Result<()>;
    /// Runs a kernel.
    ///
    /// # Safety
    /// The buffers must hold what the kernel, given these arguments, reads and writes.
    unsafe fn launch(&self, launch: Launch<Self::Buffer>, graph: Option<&mut Self::Graph>) -> Result<()>;
    /// Starts what a graph holds back.
    ///
    /// # Safety
    /// The buffers that it was given must still exist.
    unsafe fn run(&self, graph: &mut Self::Graph) -> Result<()>;
    /// Waits for all that any thread has asked.
    fn wait(&self) -> Result<()>;
}
