//! Large uploads through page-locked memory.
//!
//! The driver stages other memory itself, but on one thread, which is several times slower than the bus. Here each
//! thread fills a part of its own and sends it on its own stream, so that the bus is busy while the others fill theirs.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use cudarc::driver::result::{self as api, DriverError};
use cudarc::driver::sys;

use super::{Handle, STREAM, finish_stream};
use crate::backend::gpu::driver::{Fill, PART_BYTES};
use crate::{Result, Threads};

/// More threads than this would only wait for the bus.
const MOST_THREADS: usize = 16;

/// The parts that no upload is using. They are kept for good, since locking pages takes longer than sending them.
#[derive(Default)]
pub(super) struct Staging(Mutex<Vec<Handle<*mut c_void>>>);

impl Staging {
    /// Runs `work` with a part of page-locked memory, which no copy may still be reading afterwards.
    fn with_part(&self, work: impl FnOnce(&mut [u8]) -> Result<(), DriverError>) -> Result<(), DriverError> {
        let spares = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = spares().pop();
        // SAFETY: the memory is cleared before it is viewed.
        let allocate = || unsafe { api::malloc_host(PART_BYTES, 0).inspect(|part| part.write_bytes(0, PART_BYTES)) };
        let part = spare.map_or_else(|| allocate().map(Handle), Ok)?;
        // SAFETY: it has this size, and is ours alone until it is among the spares again.
        work(unsafe { std::slice::from_raw_parts_mut(part.0.cast(), PART_BYTES) })?;
        spares().push(part);
        Ok(())
    }

    /// Returns when the bytes have arrived.
    ///
    /// # Safety
    /// `to` must address that many bytes of the context's memory, which nothing else is using.
    pub unsafe fn upload(
        &self,
        context: Handle<sys::CUcontext>,
        to: u64,
        bytes: usize,
        threads: Threads,
        fill: Fill,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let send_parts = |part: &mut [u8]| {
            while let at = next.fetch_add(PART_BYTES, Ordering::Relaxed)
                && at < bytes
            {
                let part = &mut part[..PART_BYTES.min(bytes - at)];
                fill(at, part);
                // SAFETY: the range is within `bytes`, and the part is not touched until the wait is over.
                unsafe { api::memcpy_htod_async(to + at as u64, part, STREAM) }.and(finish_stream())?;
            }
            Ok(())
        };
        let senders = threads.count().min(MOST_THREADS).min(bytes.div_ceil(PART_BYTES));
        threads.map(0..senders, |_| context.enter(|| self.with_part(send_parts))).into_iter().collect()
    }
}
