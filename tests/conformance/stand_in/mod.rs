//! A third kind of GPU, which runs the real CUDA source on the host. It checks logic, not a card's rounding or speed.

pub mod build;

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use crate::backend::gpu::driver::{Args, CudaGpu, Gpu, Launch, Limits};
use crate::{Device, Error, Result};

struct Runner {
    launch: unsafe extern "C" fn(*const c_char, u32, u32, u32, *const Args, *const usize),
    allocate: extern "C" fn(usize) -> usize,
    release: unsafe extern "C" fn(usize, usize),
}

static RUNNER: LazyLock<Runner> = LazyLock::new(|| {
    // A card faults on a misaligned access, so the stand-in does too.
    let flags = ["-O1", "-shared", "-fPIC", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"];
    let folder = build::compile("fibres.cpp", &build::kernels(), &flags);
    // SAFETY: the library is our own, its functions have these types, and it is never unloaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(folder.path().join("program")).unwrap()));
        Runner {
            launch: *library.get("launch").unwrap(),
            allocate: *library.get("allocate").unwrap(),
            release: *library.get("release").unwrap(),
        }
    }
});

/// The end of each allocation, by its start.
static ALLOCATIONS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub struct Memory {
    span: Range<usize>,
    is_own: bool,
}

impl Memory {
    fn part(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset + bytes <= self.span.len() && (offset | bytes).is_multiple_of(4));
        (self.span.start + offset) as *mut u8
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_own {
            ALLOCATIONS.lock().unwrap().remove(&self.span.start);
            // SAFETY: this is what `allocate` gave, and every launch has ended.
            unsafe { (RUNNER.release)(self.span.start, self.span.len()) }
        }
    }
}

/// What a stand-in has been asked to do.
#[derive(Default)]
pub struct Log {
    /// The kernels' names.
    pub launches: Vec<&'static str>,
    /// The size of each copy to the host.
    pub downloads: Vec<usize>,
    /// The streams that it was told to follow.
    pub followed: Vec<u64>,
    pub allocated: usize,
    /// If present, it receives the first launches of each kernel, as `threads.cpp` reads them.
    pub recording: Option<Vec<u8>>,
}

pub struct StandIn {
    pub limits: Limits,
    /// All that may ever be allocated.
    pub memory_bytes: usize,
    pub log: Arc<Mutex<Log>>,
}

impl StandIn {
    /// Like a card whose blocks may have this much shared memory.
    pub fn new(shared_bytes: u32) -> Self {
        let limits = Limits { buffer_bytes: usize::MAX, blocks: 2, histogram_blocks: 2, shared_bytes };
        Self { limits, memory_bytes: usize::MAX, log: Arc::default() }
    }

    fn note(&self, launch: &Launch<Memory>, name: &CString) {
        let mut log = self.log.lock().unwrap();
        log.launches.push(launch.kernel.name);
        let Log { recording: Some(recording), launches, .. } = &mut *log else { return };
        if launches.iter().filter(|&&name| name == launch.kernel.name).count() > 2 {
            return;
        }
        let shape = [launch.blocks, launch.kernel.threads, launch.buffers.len() as u32];
        let contents = launch.buffers.iter().map(|buffer| {
            // SAFETY: the span is live memory that nothing is writing.
            buffer.map_or(&[][..], |buffer| unsafe { std::slice::from_raw_parts(buffer.part(0, 0), buffer.span.len()) })
        });
        let header = [name.as_bytes_with_nul(), bytemuck::bytes_of(&shape), bytemuck::bytes_of(launch.args)];
        for field in header.into_iter().chain(contents) {
            recording.extend((field.len() as u64).to_ne_bytes());
            recording.extend(field);
        }
    }
}

impl Gpu for StandIn {
    type Buffer = Memory;

    fn device(&self) -> Device {
        Device::Cuda(0)
    }

    fn description(&self) -> String {
        format!("the CUDA stand-in with {} KiB of shared memory", self.limits.shared_bytes >> 10)
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let mut log = self.log.lock().unwrap();
        log.allocated += bytes;
        let start = if log.allocated <= self.memory_bytes { (RUNNER.allocate)(bytes) } else { 0 };
        if start == 0 {
            return Err(Error::OutOfMemory { place: self.device().to_string(), bytes: bytes as u64 });
        }
        ALLOCATIONS.lock().unwrap().insert(start, start + bytes);
        Ok(Memory { span: start..start + bytes, is_own: true })
    }

    fn upload(&self, to: &Memory, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: `part` checks the range.
        unsafe { to.part(offset, from.len()).copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    fn download(&self, from: &Memory, offset: usize, to: &mut [u8]) -> Result<()> {
        self.log.lock().unwrap().downloads.push(to.len());
        // SAFETY: `part` checks the range.
        unsafe { from.part(offset, to.len()).copy_to(to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        // SAFETY: `part` checks the ranges.
        unsafe { from.part(0, bytes).copy_to(to.part(0, bytes), bytes) };
        Ok(())
    }

    fn clear(&self, buffer: &Memory, range: Range<usize>) -> Result<()> {
        // SAFETY: `part` checks the range.
        unsafe { buffer.part(range.start, range.len()).write_bytes(0, range.len()) };
        Ok(())
    }

    unsafe fn launch(&self, launch: Launch<Memory>) -> Result<()> {
        let name = CString::new(launch.kernel.name).unwrap();
        self.note(&launch, &name);
        let Launch { kernel, blocks, shared_bytes, args, buffers } = launch;
        let pointers: Vec<usize> = buffers.iter().map(|buffer| buffer.map_or(0, |buffer| buffer.span.start)).collect();
        // SAFETY: the caller vouches for the buffers; where it is wrong, their fences end the test.
        unsafe { (RUNNER.launch)(name.as_ptr(), blocks, kernel.threads, shared_bytes, args, pointers.as_ptr()) };
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

impl CudaGpu for StandIn {
    fn address(buffer: &Memory) -> u64 {
        buffer.span.start as u64
    }

    unsafe fn borrow(&self, pointer: u64) -> Memory {
        let start = pointer as usize;
        let end = ALLOCATIONS.lock().unwrap().range(..=start).next_back().map_or(start, |(_, &end)| end.max(start));
        Memory { span: start..end, is_own: false }
    }

    unsafe fn follow(&self, stream: u64) -> Result<()> {
        self.log.lock().unwrap().followed.push(stream);
        Ok(())
    }
}
