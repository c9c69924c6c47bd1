//! NVIDIA's driver, loaded at run time.
//!
//! Work goes to each device's primary context, which CuPy, PyTorch and XGBoost share, on the calling thread's own
//! stream, which is XGBoost's too. The thread's current context is left as it was.

mod commands;
mod modules;
mod staging;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::result::{self as api, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use self::commands::{Command, Graph};
use super::context::{Array, Context};
use super::driver::{Fill, Gpu, Launch, Limits};
use super::process::Owner;
use crate::data::{CudaArray, Element};
use crate::error::ensure;
use crate::{Device, Error, Result, Threads};

/// The handle of the per-thread stream, in the driver and in `__cuda_array_interface__`.
pub(crate) const OWN_STREAM: u64 = 2;
const STREAM: sys::CUstream = OWN_STREAM as sys::CUstream;
/// The histogram kernel's table with its wrap counts, and without.
const TABLE_BYTES: [u32; 2] = [96 << 10, 64 << 10];

static OWNER: Owner = Owner::new();

fn failed(error: DriverError) -> Error {
    let words = error.error_string().map_or_else(|_| "unknown error".into(), |words| words.to_string_lossy());
    Error::Device(format!("CUDA failed: {words} ({:?})", error.0))
}

/// Starts the driver, and gives a place for each of its devices.
fn devices() -> Result<&'static [Mutex<Option<Context<Cuda>>>]> {
    type Places = Vec<Mutex<Option<Context<Cuda>>>>;
    static DEVICES: OnceLock<Result<Places, String>> = OnceLock::new();
    static IS_PRESENT: OnceLock<bool> = OnceLock::new();
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    let is_present = *IS_PRESENT.get_or_init(|| unsafe { sys::is_culib_present() });
    ensure!(is_present, Device, "CUDA is not available: NVIDIA's driver library (libcuda) was not found");
    OWNER.check("CUDA")?;
    let start = || {
        let count = api::init().and_then(|()| api::device::get_count()).map_err(|error| failed(error).to_string())?;
        Ok((0..count).map(|_| Mutex::default()).collect())
    };
    DEVICES.get_or_init(start).as_deref().map_err(|why| Error::Device(format!("no CUDA device can be used: {why}")))
}

/// The number of devices; 0 without a driver.
pub(super) fn count() -> usize {
    devices().map_or(0, <[_]>::len)
}

static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// Whether this process has already taken the time to start a device.
pub(crate) fn is_started() -> bool {
    IS_STARTED.load(Ordering::Relaxed)
}

/// Opens a device, once in a process.
pub(crate) fn open(ordinal: usize) -> Result<Context<Cuda>> {
    let devices = devices()?;
    ensure!(ordinal < devices.len(), Device, "there is no cuda:{ordinal}: the driver sees {} devices", devices.len());
    let mut place = devices[ordinal].lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match &*place {
        Some(context) => context.clone(),
        None => place.insert(Context::with_arrays(Cuda::new(ordinal)?)).clone(),
    })
}

/// The device that a pointer belongs to.
pub(super) fn ordinal_of(pointer: u64) -> Result<usize> {
    devices()?;
    let (mut ordinal, attribute) = (0_i32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    // SAFETY: this attribute is an int, and the driver only looks the pointer up.
    let found = unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, pointer) }.result();
    ensure!(found.is_ok() && ordinal >= 0, Data, "the array at {pointer:#x} is not in the memory of a CUDA device");
    Ok(ordinal as usize)
}

/// A context, module or function of the driver. None is ever released.
#[derive(Clone, Copy)]
struct Handle<T>(T);

// SAFETY: the driver lets any thread use these handles, and at the same time.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl Handle<sys::CUcontext> {
    /// Makes this context current for the length of `work`.
    fn enter<R>(self, work: impl FnOnce() -> Result<R, DriverError>) -> Result<R> {
        // SAFETY: the context is retained for the life of the process.
        unsafe { sys::cuCtxPushCurrent_v2(self.0) }.result().map_err(failed)?;
        let (outcome, mut popped) = (work(), std::ptr::null_mut());
        // SAFETY: `popped` is a place for the handle that was pushed above.
        let restored = unsafe { sys::cuCtxPopCurrent_v2(&raw mut popped) }.result();
        outcome.and_then(|outcome| restored.map(|()| outcome)).map_err(failed)
    }
}

pub struct Memory {
    pointer: sys::CUdeviceptr,
    /// None if the memory is another library's.
    owner: Option<Handle<sys::CUcontext>>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(context) = self.owner.filter(|_| OWNER.is_this_process()) {
            // SAFETY: the pointer came from `malloc_sync`, and after the wait no kernel uses it.
            let free = || api::ctx::synchronize().and_then(|()| unsafe { api::free_sync(self.pointer) });
            let _nobody_to_tell = context.enter(free);
        }
    }
}

/// One CUDA device.
pub struct Cuda {
    ordinal: usize,
    description: String,
    limits: Limits,
    /// The newest major version of CUDA whose programs run on this card and driver.
    newest_toolkit: u64,
    device: sys::CUdevice,
    context: OnceLock<Handle<sys::CUcontext>>,
    modules: modules::Modules,
    staging: staging::Staging,
}

impl Cuda {
    fn new(ordinal: usize) -> Result<Self> {
        let device = api::device::get(ordinal as i32).map_err(failed)?;
        // SAFETY: the driver has just handed out `device`.
        let ask =
            |attribute| unsafe { api::device::get_attribute(device, attribute) }.map(|n| n as u32).map_err(failed);
        let name = api::device::get_name(device).map_err(failed)?;
        let major = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let most_shared = ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let Some(shared_bytes) = TABLE_BYTES.into_iter().find(|&bytes| major >= 7 && bytes <= most_shared) else {
            return Err(Error::Device(format!(
                "{name} has compute capability {major}.{minor}; 7.0 is needed. Try wgpu"
            )));
        };
        let mut version = 0;
        // SAFETY: `version` is a place for an int.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(failed)?;
        ensure!(
            version >= 12_000,
            Device,
            "NVIDIA's driver is too old: it must support CUDA 12 (release 525 or later)"
        );

        let processors = ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        // The driver keeps 1 KiB of each block's shared memory, and the kernel's registers allow two blocks.
        let tables = ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)? / (shared_bytes + 1024);
        // 24 blocks make whole waves whether 3, 4, 6 or 8 of them fit a multiprocessor.
        let (blocks, histogram_blocks) = (24 * processors, tables.clamp(1, 2) * processors);
        Ok(Self {
            ordinal,
            description: format!("{name}, {processors} multiprocessors, compute capability {major}.{minor}"),
            limits: Limits {
                buffer_bytes: usize::MAX,
                blocks,
                table_blocks: 4 * processors,
                histogram_blocks,
                shared_bytes,
            },
            // CUDA 13 dropped the cards before 7.5.
            newest_toolkit: if (major, minor) < (7, 5) { 12 } else { version as u64 / 1000 },
            device,
            context: OnceLock::new(),
            modules: Default::default(),
            staging: Default::default(),
        })
    }

    /// The first device, as though this many blocks filled it and each could have only this much shared memory.
    #[cfg(test)]
    pub(crate) fn within(blocks: u32, shared_bytes: u32) -> Result<Self> {
        devices()?;
        let whole = Self::new(0)?;
        let shared_bytes = shared_bytes.min(whole.limits.shared_bytes);
        Ok(Self {
            limits: Limits { blocks, table_blocks: blocks, histogram_blocks: blocks, shared_bytes, ..whole.limits },
            ..whole
        })
    }

    /// A context takes time and device memory, so a device that is only listed gets none.
    fn context(&self) -> Result<Handle<sys::CUcontext>> {
        OWNER.check("CUDA")?;
        if let Some(&context) = self.context.get() {
            return Ok(context);
        }
        // SAFETY: the driver handed out the device. Two threads that meet here get the same context.
        let context = unsafe { api::primary_ctx::retain(self.device) }.map_err(failed)?;
        IS_STARTED.store(true, Ordering::Relaxed);
        Ok(*self.context.get_or_init(|| Handle(context)))
    }

    fn submit(&self, command: Command, graph: Option<&mut Graph>) -> Result<()> {
        let Some(graph) = graph else {
            // SAFETY: those who clear and launch vouch for the memory, which is freed only after a wait.
            return self.context()?.enter(|| unsafe { command.start(&self.modules) });
        };
        graph.push(command);
        Ok(())
    }

    /// A view of memory that stays its owner's.
    ///
    /// # Safety
    /// `pointer` must address memory of this device for as long as the view is in use.
    pub(super) unsafe fn borrow(&self, pointer: u64) -> Memory {
        Memory { pointer, owner: None }
    }

    /// Makes this thread's later work wait for what `stream` holds now.
    ///
    /// # Safety
    /// `stream` must be a stream of this device.
    pub(super) unsafe fn follow(&self, stream: u64) -> Result<()> {
        if stream == OWN_STREAM {
            return Ok(());
        }
        self.context()?.enter(|| {
            let event = api::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
            // SAFETY: the caller vouches for the stream, and the driver keeps a destroyed event until it has happened.
            unsafe {
                let ordered = api::event::record(event, stream as sys::CUstream)
                    .and_then(|()| api::stream::wait_event(STREAM, event, flags));
                ordered.and(api::event::destroy(event))
            }
        })
    }
}

impl Context<Cuda> {
    /// Whether a library that was built with this major version of CUDA can run here.
    pub(crate) fn runs_toolkit(&self, major: u64) -> bool {
        major <= self.gpu().newest_toolkit
    }

    /// The memory that nothing has taken.
    pub(crate) fn free_bytes(&self) -> Result<usize> {
        self.gpu().context()?.enter(|| api::mem_get_info().map(|(free, _)| free))
    }

    /// Makes this the calling thread's device for good, for other libraries too.
    pub(crate) fn make_current(&self) -> Result<()> {
        let context = self.gpu().context()?;
        // SAFETY: the context is retained for the life of the process.
        unsafe { api::ctx::set_current(context.0) }.map_err(failed)
    }
}

impl<T> Array<Cuda, T> {
    /// Where it starts in CUDA memory.
    pub fn address(&self) -> u64 {
        self.buffer.pointer
    }
}

impl Array<Cuda, f32> {
    /// Describes the values as rows of `columns`. The description must not outlive them.
    pub(crate) fn view(&self, columns: usize) -> CudaArray {
        let (shape, strides) = ([self.len() / columns, columns], [columns, 1]);
        CudaArray { pointer: self.address(), element: Element::F32, shape, strides, stream: OWN_STREAM }
    }
}

fn finish_stream() -> Result<(), DriverError> {
    // SAFETY: every context has a per-thread stream.
    unsafe { api::stream::synchronize(STREAM) }
}

impl Gpu for Cuda {
    type Buffer = Memory;
    type Graph = Graph;

    fn device(&self) -> Device {
        Device::Cuda(self.ordinal)
    }

    fn description(&self) -> String {
        self.description.clone()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: the memory is cleared before anything reads it.
        let pointer = self.context()?.enter(|| match unsafe { api::malloc_sync(bytes) } {
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            other => other.map(Some),
        })?;
        let pointer =
            pointer.ok_or_else(|| Error::OutOfMemory { place: self.device().to_string(), bytes: bytes as u64 })?;
        let memory = Memory { pointer, owner: Some(self.context()?) };
        self.clear(&memory, 0..bytes, None).map(|()| memory)
    }

    fn upload(&self, to: &Memory, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: `Context` checks the range, and `from` outlives the wait, which matters if it is page-locked.
        self.context()?
            .enter(|| unsafe { api::memcpy_htod_async(to.pointer + offset as u64, from, STREAM) }.and(finish_stream()))
    }

    fn upload_parts(&self, to: &Memory, range: Range<usize>, threads: Threads, fill: Fill) -> Result<()> {
        // The other threads' streams do not wait for this one's.
        let context = self.context()?;
        context.enter(finish_stream)?;
        // SAFETY: `Context` checks the range.
        unsafe { self.staging.upload(context, to.pointer + range.start as u64, range.len(), threads, fill) }
    }

    fn download(&self, from: &Memory, offset: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: as in `upload`.
        self.context()?
            .enter(|| unsafe { api::memcpy_dtoh_async(to, from.pointer + offset as u64, STREAM) }.and(finish_stream()))
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        // SAFETY: `Context` checks the sizes, and memory is freed only after a wait.
        self.context()?.enter(|| unsafe { api::memcpy_dtod_async(to.pointer, from.pointer, bytes, STREAM) })
    }

    fn clear(&self, buffer: &Memory, range: Range<usize>, graph: Option<&mut Graph>) -> Result<()> {
        self.submit(Command::Clear { pointer: buffer.pointer + range.start as u64, words: range.len() / 4 }, graph)
    }

    unsafe fn launch(&self, launch: Launch<Memory>, graph: Option<&mut Graph>) -> Result<()> {
        let Launch { kernel, blocks, shared_bytes, args, buffers } = launch;
        let pointers = std::array::from_fn(|at| buffers.get(at).copied().flatten().map_or(0, |buffer| buffer.pointer));
        self.submit(Command::Launch { kernel, blocks, shared_bytes, args: *args, pointers }, graph)
    }

    unsafe fn run(&self, graph: &mut Graph) -> Result<()> {
        // SAFETY: the caller vouches for the buffers.
        unsafe { graph.run(self.context()?, &self.modules) }
    }

    fn wait(&self) -> Result<()> {
        self.context()?.enter(api::ctx::synchronize)
    }
}
