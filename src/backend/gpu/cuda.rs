//! NVIDIA's driver, loaded at run time.
//!
//! Work goes to each device's primary context, which CuPy, PyTorch and XGBoost share, on the calling thread's own
//! stream, which is XGBoost's too. The thread's current context is left as it was.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::result::{self as api, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::context::{Array, Context};
use super::driver::{CudaGpu, Gpu, Kernel, Launch, Limits};
use super::process::Owner;
use crate::data::{CudaArray, Element};
use crate::error::ensure;
use crate::{Device, Error, Result};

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

pub(crate) struct Memory {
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

#[derive(Default)]
struct Loaded {
    modules: HashMap<&'static str, Handle<sys::CUmodule>>,
    functions: HashMap<&'static str, Handle<sys::CUfunction>>,
}

pub(crate) struct Cuda {
    ordinal: usize,
    description: String,
    limits: Limits,
    /// The newest major version of CUDA whose programs run on this card and driver.
    newest_toolkit: u64,
    device: sys::CUdevice,
    context: OnceLock<Handle<sys::CUcontext>>,
    loaded: Mutex<Loaded>,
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
            limits: Limits { buffer_bytes: usize::MAX, blocks, histogram_blocks, shared_bytes },
            // CUDA 13 dropped the cards before 7.5.
            newest_toolkit: if (major, minor) < (7, 5) { 12 } else { version as u64 / 1000 },
            device,
            context: OnceLock::new(),
            loaded: Mutex::default(),
        })
    }

    /// The first device, as though this many blocks filled it and each could have only this much shared memory.
    #[cfg(test)]
    pub(crate) fn within(blocks: u32, shared_bytes: u32) -> Result<Self> {
        devices()?;
        let whole = Self::new(0)?;
        let shared_bytes = shared_bytes.min(whole.limits.shared_bytes);
        Ok(Self { limits: Limits { blocks, histogram_blocks: blocks, shared_bytes, ..whole.limits }, ..whole })
    }

    /// A context takes time and device memory, so a device that is only listed gets none.
    fn context(&self) -> Result<Handle<sys::CUcontext>> {
        OWNER.check("CUDA")?;
        if let Some(&context) = self.context.get() {
            return Ok(context);
        }
        // SAFETY: the driver handed out the device. Two threads that meet here get the same context.
        let context = unsafe { api::primary_ctx::retain(self.device) }.map_err(failed)?;
        Ok(*self.context.get_or_init(|| Handle(context)))
    }

    /// Has the driver compile the kernel's stage on first use. The context is current.
    fn function(&self, kernel: &Kernel, shared_bytes: u32) -> Result<sys::CUfunction, DriverError> {
        let text = |text: &str| CString::new(text).map_err(|_| DriverError(sys::CUresult::CUDA_ERROR_INVALID_PTX));
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = loaded.functions.get(kernel.name) {
            return Ok(function.0);
        }
        if !loaded.modules.contains_key(kernel.stage.name) {
            let ptx = text(kernel.stage.ptx)?;
            // SAFETY: the image is PTX that ends in a NUL.
            let module = unsafe { api::module::load_data(ptx.as_ptr().cast()) }?;
            loaded.modules.insert(kernel.stage.name, Handle(module));
        }
        // SAFETY: modules are never unloaded.
        let function = unsafe { api::module::get_function(loaded.modules[kernel.stage.name].0, text(kernel.name)?) }?;
        if shared_bytes > 0 {
            let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded. Without this, a block gets at most 48 KiB.
            unsafe { api::function::set_function_attribute(function, attribute, shared_bytes as i32) }?;
        }
        loaded.functions.insert(kernel.name, Handle(function));
        Ok(function)
    }
}

impl Context<Cuda> {
    /// Whether a library that was built with this major version of CUDA can run here.
    pub(crate) fn runs_toolkit(&self, major: u64) -> bool {
        major <= self.gpu().newest_toolkit
    }

    /// Makes this the calling thread's device for good, for other libraries too.
    pub(crate) fn make_current(&self) -> Result<()> {
        let context = self.gpu().context()?;
        // SAFETY: the context is retained for the life of the process.
        unsafe { api::ctx::set_current(context.0) }.map_err(failed)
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
        self.clear(&memory, 0..bytes).map(|()| memory)
    }

    fn upload(&self, to: &Memory, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: `Context` checks the range, and `from` outlives the wait, which matters if it is page-locked.
        self.context()?
            .enter(|| unsafe { api::memcpy_htod_async(to.pointer + offset as u64, from, STREAM) }.and(finish_stream()))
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

    fn clear(&self, buffer: &Memory, range: Range<usize>) -> Result<()> {
        // SAFETY: as in `copy`.
        self.context()?
            .enter(|| unsafe { api::memset_d8_async(buffer.pointer + range.start as u64, 0, range.len(), STREAM) })
    }

    unsafe fn launch(&self, Launch { kernel, blocks, shared_bytes, args, buffers }: Launch<Memory>) -> Result<()> {
        let pointers: Vec<sys::CUdeviceptr> =
            buffers.iter().map(|buffer| buffer.map_or(0, |buffer| buffer.pointer)).collect();
        let mut parameters = vec![std::ptr::from_ref(args).cast_mut().cast::<c_void>()];
        parameters.extend(pointers.iter().map(|pointer| std::ptr::from_ref(pointer).cast_mut().cast::<c_void>()));
        self.context()?.enter(|| {
            let (function, grid, block) =
                (self.function(kernel, shared_bytes)?, (blocks, 1, 1), (kernel.threads, 1, 1));
            // SAFETY: the kernel takes `Args` and a pointer for each slot, which the driver copies before it returns.
            unsafe { api::launch_kernel(function, grid, block, shared_bytes, STREAM, &mut parameters) }
        })
    }

    fn wait(&self) -> Result<()> {
        self.context()?.enter(api::ctx::synchronize)
    }
}

impl CudaGpu for Cuda {
    fn address(buffer: &Memory) -> u64 {
        buffer.pointer
    }

    unsafe fn borrow(&self, pointer: u64) -> Memory {
        Memory { pointer, owner: None }
    }

    unsafe fn follow(&self, stream: u64) -> Result<()> {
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
