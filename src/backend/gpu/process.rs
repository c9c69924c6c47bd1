//! Keeps a forked child away from its parent's driver.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::Result;
use crate::error::ensure;

/// The process that first used a driver. A child inherits the driver's handles and locks but not its threads, so any
/// call from there could hang.
pub(super) struct Owner(AtomicU32);

impl Owner {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Whether this process may use the driver. The first to ask may.
    pub fn is_this_process(&self) -> bool {
        let this = std::process::id();
        self.0.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).err().is_none_or(|owner| owner == this)
    }

    pub fn check(&self, driver: &str) -> Result<()> {
        ensure!(
            self.is_this_process(),
            Device,
            "{driver} cannot be used in a process forked from one that had used it: \
             start workers with spawn or forkserver, or use the cpu device"
        );
        Ok(())
    }
}
