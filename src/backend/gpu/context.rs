//! A device with typed arrays and launches by role, on which all the host logic is written.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;

use super::catalog::{BUILD_HISTOGRAMS, SLOTS, WITH_TABLES};
use super::driver::{Args, Gpu, Kernel, Launch, Limits, PART_BYTES, Slot};
use super::grower::DeviceGrower;
use super::workspace::DeviceWorkspace;
use crate::backend::{Grower, Job, Kernels, WorkspaceKernels};
use crate::data::TILE;
use crate::loss::ClassRows;
use crate::{Backend, BinTiles, Device, Error, Loss, LossRows, Result, Threads};

/// Values in device memory.
pub struct Array<G: Gpu, T> {
    pub(super) buffer: G::Buffer,
    len: usize,
    element: PhantomData<T>,
}

impl<G: Gpu, T> Array<G, T> {
    pub(super) fn new(buffer: G::Buffer, len: usize) -> Self {
        Self { buffer, len, element: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    fn bytes(&self, range: Range<usize>) -> Range<usize> {
        assert!(range.end <= self.len, "{range:?} is outside an array of {}", self.len);
        range.start * size_of::<T>()..range.end * size_of::<T>()
    }
}

/// The buffers on offer to a kernel, which takes those that it names.
pub(super) struct Bindings<'a, G: Gpu>([Option<&'a G::Buffer>; SLOTS]);

impl<'a, G: Gpu> Bindings<'a, G> {
    pub fn new() -> Self {
        Self([None; SLOTS])
    }

    pub fn with<T: 'a>(mut self, slot: Slot, array: impl Into<Option<&'a Array<G, T>>>) -> Self {
        self.0[slot as usize] = array.into().map(|array| &array.buffer);
        self
    }
}

/// Fills a shard's tiles from features that are already on the device.
pub(super) type Binner<G> = fn(&Context<G>, &super::arrays::Binning, &Args, &Array<G, [u8; TILE]>) -> Result<()>;

struct Shared<G: Gpu> {
    /// Zeroed words for [`Slot::Invalid`]. Allocating one costs more than a small launch.
    flags: Mutex<Vec<Array<G, u32>>>,
    binner: Option<Binner<G>>,
    has_passed_check: AtomicBool,
    gpu: G,
}

/// The host logic of the GPU backends, over any [`Gpu`].
pub struct Context<G: Gpu> {
    shared: Arc<Shared<G>>,
    graph: Option<Arc<Mutex<G::Graph>>>,
}

impl<G: Gpu> Clone for Context<G> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), graph: self.graph.clone() }
    }
}

impl<G: Gpu> Context<G> {
    /// For a device that takes data only from the host. [`Context::with_arrays`] makes one that takes more.
    pub(crate) fn new(gpu: G) -> Self {
        Self::with_binner(gpu, None)
    }

    pub(super) fn with_binner(gpu: G, binner: Option<Binner<G>>) -> Self {
        let shared = Arc::new(Shared { flags: Mutex::default(), binner, has_passed_check: false.into(), gpu });
        Self { shared, graph: None }
    }

    /// The same device, on which launches and clears wait until the next copy or wait, and are replayed as a graph if
    /// they repeat. Their arrays must live until then.
    pub(super) fn with_graph(&self) -> Self {
        Self { shared: self.shared.clone(), graph: Some(Arc::default()) }
    }

    fn graph(&self) -> Option<MutexGuard<'_, G::Graph>> {
        self.graph.as_ref().map(|graph| graph.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The device, once it has been given all that was held back.
    fn flushed(&self) -> Result<&G> {
        // SAFETY: `with_graph` asks that the arrays live, and `reserve` copies before it drops one.
        self.graph().map_or(Ok(()), |mut graph| unsafe { self.gpu().run(&mut graph) }).map(|()| self.gpu())
    }

    pub(super) fn gpu(&self) -> &G {
        &self.shared.gpu
    }

    /// This device as a backend.
    pub fn backend(&self) -> Backend {
        Backend::new(Arc::new(self.clone()))
    }

    /// This device, once it has got a small job right. A failure is not remembered, since a full card may empty.
    pub(crate) fn checked(self) -> Result<Self> {
        if !self.shared.has_passed_check.load(Ordering::Relaxed) {
            super::check::against_the_reference(&self.backend())?;
            self.shared.has_passed_check.store(true, Ordering::Relaxed);
        }
        Ok(self)
    }

    /// Waits for all that any thread has asked of the device.
    pub fn wait(&self) -> Result<()> {
        self.flushed()?.wait()
    }

    pub(super) fn binner(&self) -> Option<Binner<G>> {
        self.shared.binner
    }

    pub(super) fn limits(&self) -> Limits {
        self.gpu().limits()
    }

    /// Allocates zeroed values.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Array<G, T>> {
        let (bytes, most) = (len.saturating_mul(size_of::<T>()), self.limits().buffer_bytes);
        if bytes > most {
            let place = format!("{}, whose buffers hold {:.1} MiB", self.gpu().device(), most as f64 / 1_048_576.0);
            return Err(Error::OutOfMemory { place, bytes: bytes as u64 });
        }
        // A shader's array has at least one element, even if it is not read, and kernels load 16 bytes at a time.
        Ok(Array::new(self.gpu().allocate(bytes.max(size_of::<T>()).next_multiple_of(16))?, len))
    }

    /// Places values on the device.
    pub fn array<T: Pod>(&self, values: &[T]) -> Result<Array<G, T>> {
        let array = self.zeros(values.len())?;
        self.write(&array, 0, values)?;
        Ok(array)
    }

    /// [`array`](Self::array), with these threads to copy a large one.
    pub(crate) fn array_on<T: Pod + Sync>(&self, values: &[T], threads: Threads) -> Result<Array<G, T>> {
        if size_of_val(values) <= PART_BYTES {
            return self.array(values);
        }
        let array = self.zeros(values.len())?;
        self.fill(&array, 0..values.len(), threads, |at, out| out.copy_from_slice(&values[at..][..out.len()]))?;
        Ok(array)
    }

    /// Overwrites a range with what the threads write, part by part. `write` is told where in the range a part starts.
    pub(super) fn fill<T: Pod>(
        &self,
        to: &Array<G, T>,
        range: Range<usize>,
        threads: Threads,
        write: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let write = |at: usize, part: &mut [u8]| write(at / size_of::<T>(), bytemuck::cast_slice_mut(part));
        self.flushed()?.upload_parts(&to.buffer, to.bytes(range), threads, &write)
    }

    /// Makes room for `len` values, keeping those that are there.
    pub(super) fn reserve<T: Pod>(&self, array: &mut Array<G, T>, len: usize) -> Result<()> {
        if len > array.len {
            let larger = self.zeros(len.max((2 * array.len).min(self.limits().buffer_bytes / size_of::<T>())))?;
            self.copy(array, &larger)?;
            *array = larger;
        }
        Ok(())
    }

    /// Queues a copy of one array to the start of another.
    ///
    /// # Panics
    /// If that is shorter.
    pub fn copy<T: Pod>(&self, from: &Array<G, T>, to: &Array<G, T>) -> Result<()> {
        let bytes = to.bytes(0..from.len).end;
        if bytes == 0 { Ok(()) } else { self.flushed()?.copy(&from.buffer, &to.buffer, bytes) }
    }

    /// Overwrites values from position `at` on.
    ///
    /// # Panics
    /// If they pass the array's end.
    pub fn write<T: Pod>(&self, to: &Array<G, T>, at: usize, values: &[T]) -> Result<()> {
        let bytes = to.bytes(at..at + values.len());
        if bytes.is_empty() {
            Ok(())
        } else {
            self.flushed()?.upload(&to.buffer, bytes.start, bytemuck::cast_slice(values))
        }
    }

    pub(crate) fn read_into<T: Pod>(&self, from: &Array<G, T>, at: usize, out: &mut [T]) -> Result<()> {
        let bytes = from.bytes(at..at + out.len());
        if bytes.is_empty() {
            return Ok(());
        }
        self.flushed()?.download(&from.buffer, bytes.start, bytemuck::cast_slice_mut(out))
    }

    /// Fetches values from the device, once this thread's earlier work is done.
    ///
    /// # Panics
    /// If the range passes the array's end.
    pub fn read<T: Pod>(&self, from: &Array<G, T>, range: Range<usize>) -> Result<Vec<T>> {
        let mut out = crate::memory::try_zeroed(range.len())?;
        self.read_into(from, range.start, &mut out)?;
        Ok(out)
    }

    pub(super) fn clear<T: Pod>(&self, array: &Array<G, T>, range: Range<usize>) -> Result<()> {
        if range.is_empty() {
            Ok(())
        } else {
            self.gpu().clear(&array.buffer, array.bytes(range), self.graph().as_deref_mut())
        }
    }

    /// Launches a kernel that has work for this many blocks. It gets no more than fill the device, and strides.
    pub(super) fn launch(&self, kernel: &'static Kernel, wanted: usize, args: &Args, bound: Bindings<G>) -> Result<()> {
        let limits = self.limits();
        let (most, shared_bytes) = if *kernel == BUILD_HISTOGRAMS {
            (limits.histogram_blocks, limits.shared_bytes)
        } else if WITH_TABLES.contains(&kernel) {
            (limits.table_blocks, 0)
        } else {
            (limits.blocks * 256 / kernel.threads, 0)
        };
        let mut args = *args;
        args.batch.shared_bytes = shared_bytes;
        let buffers: Vec<_> = kernel.slots.iter().map(|&slot| bound.0[slot as usize]).collect();
        let blocks = wanted.clamp(1, most as usize) as u32;
        let launch = Launch { kernel, blocks, shared_bytes, args: &args, buffers: &buffers };
        // SAFETY: each caller in this module sizes its arrays by the rows, columns and nodes that it puts in `args`,
        // and indices from outside have been checked. The simulated driver checks every access of the tests.
        unsafe { self.gpu().launch(launch, self.graph().as_deref_mut()) }
    }

    /// Runs `work` with a word for [`Slot::Invalid`], waits for it, and says whether the word stayed clear.
    pub(super) fn is_valid(&self, work: impl FnOnce(&Array<G, u32>) -> Result<()>) -> Result<bool> {
        let flags = || self.shared.flags.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = flags().pop();
        let flag = spare.map_or_else(|| self.zeros(1), Ok)?;
        work(&flag)?;
        let is_clear = self.read(&flag, 0..1)? == [0];
        flags().extend(is_clear.then_some(flag));
        Ok(is_clear)
    }
}

/// Turns a failure to get one buffer into one that states the whole job's size.
pub(super) fn needing<T>(total: usize, result: Result<T>) -> Result<T> {
    result.map_err(|error| match error {
        Error::OutOfMemory { place, bytes } => Error::OutOfMemory { place, bytes: bytes.max(total as u64) },
        other => other,
    })
}

impl<G: Gpu> Kernels for Context<G> {
    fn device(&self) -> Device {
        self.gpu().device()
    }

    fn description(&self) -> String {
        self.gpu().description()
    }

    fn gradients(&self, loss: &Loss, rows: LossRows, grad: &mut [f32], hess: &mut [f32], _: Threads) -> Result<()> {
        self.map_host_rows(&super::catalog::LOSS_GRADIENTS, loss, rows.into(), &mut [grad, hess])
    }

    fn softmax_gradients(&self, loss: &Loss, rows: ClassRows, out: [&mut [f32]; 2], _: Threads) -> Result<()> {
        self.softmax_of_host_rows(loss, rows, out)
    }

    fn values(&self, loss: &Loss, rows: LossRows, out: &mut [f32], _: Threads) -> Result<()> {
        self.map_host_rows(&super::catalog::LOSS_VALUES, loss, rows.into(), &mut [out])
    }

    fn probabilities(&self, loss: &Loss, margins: &[f32], out: &mut [f32], _: Threads) -> Result<()> {
        let inputs = super::gradients::Inputs { margins, labels: None, weights: None };
        self.map_host_rows(&super::catalog::LOSS_PROBABILITIES, loss, inputs, &mut [out])
    }

    fn workspace<'a>(&self, bins: BinTiles<'a>, threads: Threads) -> Result<Box<dyn WorkspaceKernels + 'a>> {
        Ok(Box::new(DeviceWorkspace::new(self.clone(), bins, threads)?))
    }

    fn grower<'a>(&self, job: Job<'a>) -> Result<Box<dyn Grower + 'a>> {
        Ok(Box::new(DeviceGrower::new(self.clone(), job)?))
    }
}
