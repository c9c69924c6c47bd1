//! Large zeroed buffers whose allocation can fail with an error.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::{Error, Result};

/// The size of a huge page. Buffers from here on get a mapping of their own.
const HUGE: usize = 2 << 20;

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

enum Storage {
    Heap(Vec<CacheLine>),
    Mapped(MmapMut),
}

/// A zeroed slice that starts on a cache line. Large ones ask for huge pages, since gathering rows from 4 KiB pages
/// spends more time on address translation than on the rows.
pub(crate) struct Buffer<T> {
    storage: Storage,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let storage = if bytes < HUGE {
            Storage::Heap(try_zeroed(bytes.div_ceil(size_of::<CacheLine>()))?)
        } else {
            let map = MmapMut::map_anon(bytes).map_err(|_| out_of_memory(bytes))?;
            #[cfg(target_os = "linux")]
            let _only_a_hint = map.advise(memmap2::Advice::HugePage);
            Storage::Mapped(map)
        };
        Ok(Self { storage, bytes, element: PhantomData })
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let bytes: &[u8] = match &self.storage {
            Storage::Heap(lines) => bytemuck::cast_slice(lines),
            Storage::Mapped(map) => map,
        };
        bytemuck::cast_slice(&bytes[..self.bytes])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = match &mut self.storage {
            Storage::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Storage::Mapped(map) => map,
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.bytes])
    }
}

/// A zeroed vector, or an error with the size needed.
pub(crate) fn try_zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    allocate::<T, _>(len, || bytemuck::try_zeroed_vec(len).ok())
}

/// Makes room for `more` items, or gives an error with the size needed.
pub(crate) fn try_reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let len = items.len().saturating_add(more);
    if len <= items.capacity() { Ok(()) } else { allocate::<T, _>(len, || items.try_reserve(more).ok()) }
}

/// The system is asked first, since an allocator may promise memory that it cannot have.
fn allocate<T, R>(len: usize, attempt: impl FnOnce() -> Option<R>) -> Result<R> {
    let bytes = len.saturating_mul(size_of::<T>());
    check_room(bytes)?;
    attempt().ok_or_else(|| out_of_memory(bytes))
}

/// Refuses at once a job for which the system would not grant this many bytes.
pub(crate) fn check_room(bytes: usize) -> Result<()> {
    if bytes < 16 * HUGE { Ok(()) } else { MmapMut::map_anon(bytes).map(drop).map_err(|_| out_of_memory(bytes)) }
}

fn out_of_memory(bytes: usize) -> Error {
    Error::OutOfMemory { place: "the host".into(), bytes: bytes as u64 }
}
