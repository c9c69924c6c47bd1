//! Launches and clears, started one by one or replayed as a CUDA graph.
//!
//! A graph is built node by node. Capturing a stream would make other threads' waits fail for as long as it lasts.

use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};

use cudarc::driver::result::{self as api, DriverError};
use cudarc::driver::sys;

use super::modules::Modules;
use super::{Handle, OWNER, STREAM};
use crate::Result;
use crate::backend::gpu::driver::{Args, Kernel};

#[derive(Clone, Copy, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly all are launches")]
pub(super) enum Command {
    Launch { kernel: &'static Kernel, blocks: u32, shared_bytes: u32, args: Args, pointers: [u64; 8] },
    Clear { pointer: u64, words: usize },
}

/// The addresses of a kernel's parameters. The driver reads as many as the kernel has, before its call returns.
fn parameters(args: &Args, pointers: &[u64; 8]) -> [*mut c_void; 9] {
    std::array::from_fn(|at| match at {
        0 => from_ref(args).cast_mut().cast(),
        _ => from_ref(&pointers[at - 1]).cast_mut().cast(),
    })
}

impl Command {
    /// # Safety
    /// The context must be current, and the memory must hold what the command reaches.
    pub unsafe fn start(&self, modules: &Modules) -> Result<(), DriverError> {
        match self {
            // SAFETY: the caller vouches for the range.
            &Self::Clear { pointer, words } => unsafe { api::memset_d8_async(pointer, 0, 4 * words, STREAM) },
            Self::Launch { kernel, blocks, shared_bytes, args, pointers } => {
                let (function, grid, block) =
                    (modules.function(kernel, *shared_bytes)?, (*blocks, 1, 1), (kernel.threads, 1, 1));
                // SAFETY: the kernel takes `Args` and a pointer for each slot.
                unsafe {
                    api::launch_kernel(function, grid, block, *shared_bytes, STREAM, &mut parameters(args, pointers))
                }
            }
        }
    }

    /// Adds it to a graph of the current context, after the given node if there is one.
    fn add_to(
        &self,
        graph: sys::CUgraph,
        after: Option<sys::CUgraphNode>,
        context: sys::CUcontext,
        modules: &Modules,
    ) -> Result<sys::CUgraphNode, DriverError> {
        let (mut node, before, count) = (null_mut(), after.as_ref().map_or(null(), from_ref), after.iter().len());
        let status = match self {
            &Self::Clear { pointer: dst, words: width } => {
                let clear = sys::CUDA_MEMSET_NODE_PARAMS { dst, pitch: 0, value: 0, elementSize: 4, width, height: 1 };
                // SAFETY: every pointer is to a local, and the driver copies what it needs.
                unsafe { sys::cuGraphAddMemsetNode(&raw mut node, graph, before, count, &raw const clear, context) }
            }
            Self::Launch { kernel, blocks, shared_bytes, args, pointers } => {
                let mut parameters = parameters(args, pointers);
                let launch = sys::CUDA_KERNEL_NODE_PARAMS {
                    func: modules.function(kernel, *shared_bytes)?,
                    gridDimX: *blocks,
                    gridDimY: 1,
                    gridDimZ: 1,
                    blockDimX: kernel.threads,
                    blockDimY: 1,
                    blockDimZ: 1,
                    sharedMemBytes: *shared_bytes,
                    kernelParams: parameters.as_mut_ptr(),
                    extra: null_mut(),
                    kern: null_mut(),
                    ctx: null_mut(),
                };
                // SAFETY: as above.
                unsafe { sys::cuGraphAddKernelNode_v2(&raw mut node, graph, before, count, &raw const launch) }
            }
        };
        status.result().map(|()| node)
    }
}

struct Executable {
    graph: Handle<sys::CUgraphExec>,
    context: Handle<sys::CUcontext>,
}

impl Executable {
    /// The context is current.
    fn new(commands: &[Command], context: Handle<sys::CUcontext>, modules: &Modules) -> Result<Self, DriverError> {
        let (mut plan, mut graph) = (null_mut(), null_mut());
        // SAFETY: `plan` is a place for the handle.
        unsafe { sys::cuGraphCreate(&raw mut plan, 0) }.result()?;
        let added = commands.iter().try_fold(None, |last, next| next.add_to(plan, last, context.0, modules).map(Some));
        // SAFETY: `graph` is a place for the handle.
        let made = added.and_then(|_| unsafe { sys::cuGraphInstantiateWithFlags(&raw mut graph, plan, 0) }.result());
        // SAFETY: the executable graph does not need its plan.
        let destroyed = unsafe { api::graph::destroy(plan) };
        made.map(|()| Self { graph: Handle(graph), context }).and_then(|made| destroyed.map(|()| made))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if OWNER.is_this_process() {
            // SAFETY: nothing else has the handle, and the driver lets a run that is under way finish.
            let _nobody_to_tell = self.context.enter(|| unsafe { api::graph::exec_destroy(self.graph.0) });
        }
    }
}

/// Commands that are held back. The second time in a row that they are the same, they become a graph.
#[derive(Default)]
pub struct Graph {
    waiting: Vec<Command>,
    last: Vec<Command>,
    /// The graph of `last`.
    executable: Option<Executable>,
}

impl Graph {
    pub(super) fn push(&mut self, command: Command) {
        self.waiting.push(command);
    }

    /// # Safety
    /// The memory must hold what the waiting commands reach.
    pub(super) unsafe fn run(&mut self, context: Handle<sys::CUcontext>, modules: &Modules) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let repeats = self.waiting == self.last;
        std::mem::swap(&mut self.waiting, &mut self.last);
        self.waiting.clear();
        context.enter(|| {
            let executable = match self.executable.take() {
                // SAFETY: the caller vouches for the memory.
                _ if !repeats => return self.last.iter().try_for_each(|command| unsafe { command.start(modules) }),
                Some(executable) => executable,
                None => Executable::new(&self.last, context, modules)?,
            };
            // SAFETY: the graph holds just those commands.
            unsafe { api::graph::launch(self.executable.insert(executable).graph.0, STREAM) }
        })
    }
}
