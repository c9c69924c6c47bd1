//! Vulkan, Metal and Direct3D 12, through wgpu.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};

use pollster::block_on;
use wgpu::{BufferUsages as Usages, DeviceType};

use super::context::Context;
use super::driver::{Args, Fill, Gpu, Kernel, Launch, Limits, PART_BYTES};
use super::process::Owner;
use crate::error::ensure;
use crate::memory::Buffer;
use crate::{Device, Error, Result, Threads};

/// The binding of [`Args`].
const ARGS_BINDING: u32 = 99;
/// The room for one launch's arguments: the coarsest alignment that an adapter may ask of a uniform.
const ARGS_BYTES: usize = 256;
/// Launches are submitted together, up to this many.
const QUEUED_LAUNCHES: usize = 32;
/// Copies to and from the host pass through staging buffers of at most this size.
const STAGING_BYTES: usize = 32 << 20;
/// The workgroup memory that one column's histogram takes.
const COLUMN_BYTES: u32 = 3 * 256 * 4;

static OWNER: Owner = Owner::new();

/// Mesa asks Wayland which GPU drives the screen. On a server there is none to ask, and libwayland says so on standard
/// error unless it has another handler for its messages.
#[cfg(target_os = "linux")]
fn silence_wayland() {
    type Handler = extern "C" fn(*const std::ffi::c_char, *mut std::ffi::c_void);
    extern "C" fn ignore(_format: *const std::ffi::c_char, _arguments: *mut std::ffi::c_void) {}
    if std::env::var_os("XDG_RUNTIME_DIR").is_some_and(|folder| std::path::Path::new(&folder).is_absolute()) {
        return;
    }
    // SAFETY: the library has no initialisers, the function has this signature, and the handler reads neither argument.
    unsafe {
        let Ok(wayland) = libloading::Library::new("libwayland-client.so.0") else { return };
        if let Ok(set_handler) = wayland.get::<unsafe extern "C" fn(Handler)>(b"wl_log_set_handler_client") {
            set_handler(ignore);
        }
        // The handler lasts only while the library stays loaded.
        std::mem::forget(wayland);
    }
}

/// The best adapter: a discrete GPU, then any other, then a software one.
fn adapter() -> Result<&'static wgpu::Adapter> {
    static ADAPTER: OnceLock<Option<wgpu::Adapter>> = OnceLock::new();
    OWNER.check("wgpu")?;
    let find = || {
        #[cfg(target_os = "linux")]
        silence_wayland();
        // wgpu's debug builds would otherwise load the Vulkan validation layers.
        let flags = wgpu::InstanceFlags::empty();
        let settings = wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let adapters = block_on(wgpu::Instance::new(settings.with_env()).enumerate_adapters(wgpu::Backends::all()));
        let usable = adapters.into_iter().filter(|adapter| {
            let limits = adapter.limits();
            limits.max_storage_buffers_per_shader_stage >= 8
                && limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) >= 256
                && limits.max_compute_workgroup_storage_size >= 4 * COLUMN_BYTES
        });
        usable.min_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        })
    };
    let absent = || Error::Device("wgpu found no adapter: install a Vulkan, Metal or Direct3D 12 driver".into());
    ADAPTER.get_or_init(find).as_ref().ok_or_else(absent)
}

/// Whether there is an adapter, and it is more than a program on the CPU.
pub(super) fn has_hardware() -> bool {
    adapter().is_ok_and(|adapter| adapter.get_info().device_type != DeviceType::Cpu)
}

/// Opens the best adapter, once in a process.
pub(super) fn open() -> Result<Context<WebGpu>> {
    static OPENED: OnceLock<Result<Context<WebGpu>, String>> = OnceLock::new();
    let adapter = adapter()?;
    let opened = OPENED
        .get_or_init(|| WebGpu::new(adapter, usize::MAX, u32::MAX).map(Context::new).map_err(|why| why.to_string()));
    opened.clone().map_err(Error::Device)
}

/// Opens the best adapter anew, as though its buffers and its workgroup memory were no larger than this.
#[cfg(test)]
pub(super) fn open_within(buffer_bytes: usize, shared_bytes: u32) -> Result<Context<WebGpu>> {
    WebGpu::new(adapter()?, buffer_bytes, shared_bytes).map(Context::new)
}

/// A buffer that a forked child lets go without touching it.
pub(super) struct Memory(wgpu::Buffer);

impl Drop for Memory {
    fn drop(&mut self) {
        if !OWNER.is_this_process() {
            std::mem::forget(self.0.clone());
        }
    }
}

enum Command {
    Dispatch(wgpu::ComputePipeline, wgpu::BindGroup, u32),
    Clear(wgpu::Buffer, Range<usize>),
    Copy { from: wgpu::Buffer, offset: usize, to: wgpu::Buffer, bytes: usize },
}

#[derive(Default)]
struct State {
    modules: HashMap<&'static str, wgpu::ShaderModule>,
    pipelines: HashMap<&'static str, (wgpu::ComputePipeline, wgpu::BindGroupLayout)>,
    /// What has been asked but not submitted, and the arguments of its launches.
    commands: Vec<Command>,
    args: Vec<u8>,
}

pub(super) struct WebGpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    description: String,
    limits: Limits,
    args: wgpu::Buffer,
    /// Stand for absent buffers. Each position has its own, since writable bindings may not overlap.
    placeholders: Vec<wgpu::Buffer>,
    state: Mutex<State>,
    /// The first failure that no call was told of. After one, no result can be trusted.
    failure: Arc<OnceLock<String>>,
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::Device(format!("wgpu failed: {why}"))
}

fn new_buffer(device: &wgpu::Device, bytes: usize, usage: Usages) -> Result<wgpu::Buffer> {
    let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let (size, usage) = (bytes as u64, usage | Usages::COPY_DST);
    let buffer = device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    block_on(scope.pop()).map_or(Ok(buffer), |_| Err(Error::OutOfMemory { place: "wgpu".into(), bytes: size }))
}

impl WebGpu {
    fn new(adapter: &wgpu::Adapter, buffer_bytes: usize, shared_bytes: u32) -> Result<Self> {
        let (info, mut offered) = (adapter.get_info(), adapter.limits());
        let is_software = info.device_type == DeviceType::Cpu;
        // Shaders count bytes in 32 bits. Mesa's software driver ends a thread's loops after 65,535 turns in all,
        // which no thread reaches with these buffers and this many workgroups.
        let (most_bytes, blocks) = if is_software { (128 << 20, 64) } else { (1 << 31, 2048) };
        let buffer_bytes = offered
            .max_storage_buffer_binding_size
            .min(offered.max_buffer_size)
            .min(buffer_bytes.min(most_bytes) as u64)
            / 16
            * 16;
        let shared_bytes = offered.max_compute_workgroup_storage_size.min(shared_bytes);
        ensure!(shared_bytes >= 4 * COLUMN_BYTES, Device, "the shaders need 12 KiB of workgroup memory");
        (offered.max_storage_buffer_binding_size, offered.max_compute_workgroup_storage_size) =
            (buffer_bytes, shared_bytes);
        let wanted = wgpu::DeviceDescriptor { required_limits: offered, ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&wanted)).map_err(failed)?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(on_error.set(error.to_string()))));
        device.set_device_lost_callback(move |_, why| drop(on_loss.set(format!("the device was lost: {why}"))));
        Ok(Self {
            description: format!("{} ({}{})", info.name, info.backend, if is_software { ", software" } else { "" }),
            limits: Limits {
                buffer_bytes: buffer_bytes as usize,
                blocks,
                table_blocks: blocks.min(1024),
                histogram_blocks: blocks.min(1024),
                shared_bytes,
            },
            args: new_buffer(&device, QUEUED_LAUNCHES * ARGS_BYTES, Usages::UNIFORM)?,
            placeholders: (0..8).map(|_| new_buffer(&device, 256, Usages::STORAGE)).collect::<Result<_>>()?,
            state: Mutex::default(),
            device,
            queue,
            failure,
        })
    }

    fn check(&self) -> Result<()> {
        OWNER.check("wgpu")?;
        self.failure.get().map_or(Ok(()), |why| Err(failed(why)))
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.check()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Compiles a kernel on first use.
    fn pipeline(&self, state: &mut State, kernel: &Kernel) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
        let compile = || {
            let module = state.modules.entry(kernel.stage.name).or_insert_with(|| {
                let group = 1 << (self.limits.shared_bytes / COLUMN_BYTES).min(16).ilog2();
                let source = wgpu::ShaderSource::Wgsl(kernel.stage.wgsl(group).into());
                let module = wgpu::ShaderModuleDescriptor { label: Some(kernel.stage.name), source };
                let checks =
                    wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
                // SAFETY: every loop of ours ends. A counter in each would keep drivers from unrolling the inner ones.
                unsafe { self.device.create_shader_module_trusted(module, checks) }
            });
            let entry = |binding, ty| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            };
            let storage = kernel
                .slots
                .iter()
                .map(|&slot| entry(slot as u32, wgpu::BufferBindingType::Storage { read_only: false }));
            let entries: Vec<_> = storage.chain([entry(ARGS_BINDING, wgpu::BufferBindingType::Uniform)]).collect();
            let group = self
                .device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
            let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&group)], ..Default::default() };
            let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(kernel.name),
                layout: Some(&self.device.create_pipeline_layout(&layout)),
                module,
                entry_point: Some(kernel.name),
                // The shaders clear what they need, with all their threads.
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            (pipeline, group)
        };
        state.pipelines.entry(kernel.name).or_insert_with(compile).clone()
    }

    fn submit(&self, state: &mut State) -> Option<wgpu::SubmissionIndex> {
        // A write takes effect after the earlier submissions and before the next.
        if !state.args.is_empty() {
            self.queue.write_buffer(&self.args, 0, &std::mem::take(&mut state.args));
        }
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = None;
        for command in state.commands.drain(..) {
            if !matches!(command, Command::Dispatch(..)) {
                pass = None;
            }
            match command {
                Command::Dispatch(pipeline, group, blocks) => {
                    let pass =
                        pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                    pass.set_pipeline(&pipeline);
                    pass.set_bind_group(0, &group, &[]);
                    pass.dispatch_workgroups(blocks, 1, 1);
                }
                Command::Clear(buffer, range) => {
                    encoder.clear_buffer(&buffer, range.start as u64, Some(range.len() as u64))
                }
                Command::Copy { from, offset, to, bytes } => {
                    encoder.copy_buffer_to_buffer(&from, offset as u64, &to, 0, bytes as u64)
                }
            }
        }
        drop(pass);
        self.queue.submit([encoder.finish()])
    }

    fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None }).map_err(failed)?;
        self.check()
    }
}

impl Gpu for WebGpu {
    type Buffer = Memory;
    type Graph = ();

    fn device(&self) -> Device {
        Device::Wgpu
    }

    fn description(&self) -> String {
        self.description.clone()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.check()?;
        new_buffer(&self.device, bytes, Usages::STORAGE | Usages::COPY_SRC).map(Memory)
    }

    fn upload(&self, to: &Memory, offset: usize, from: &[u8]) -> Result<()> {
        for (part, offset) in from.chunks(STAGING_BYTES).zip((offset..).step_by(STAGING_BYTES)) {
            let mut state = self.state()?;
            let before = self.submit(&mut state);
            self.queue.write_buffer(&to.0, offset as u64, part);
            drop(state);
            // Staging memory is freed only as submissions end.
            if part.len() > 1 << 20 {
                self.wait_for(before)?;
            }
        }
        Ok(())
    }

    fn upload_parts(&self, to: &Memory, range: Range<usize>, threads: Threads, fill: Fill) -> Result<()> {
        let mut staging = Buffer::<u8>::zeroed(range.len().min(STAGING_BYTES))?;
        for done in (0..range.len()).step_by(STAGING_BYTES) {
            let staged = &mut staging[..STAGING_BYTES.min(range.len() - done)];
            threads.map((done..).step_by(PART_BYTES).zip(staged.chunks_mut(PART_BYTES)), |(at, part)| fill(at, part));
            self.upload(to, range.start + done, staged)?;
        }
        Ok(())
    }

    fn download(&self, from: &Memory, offset: usize, to: &mut [u8]) -> Result<()> {
        self.check()?;
        let staging = new_buffer(&self.device, to.len().min(STAGING_BYTES), Usages::MAP_READ)?;
        for (part, offset) in to.chunks_mut(STAGING_BYTES).zip((offset..).step_by(STAGING_BYTES)) {
            let mut state = self.state()?;
            state.commands.push(Command::Copy { from: from.0.clone(), offset, to: staging.clone(), bytes: part.len() });
            let submission = self.submit(&mut state);
            let (range, (sender, mapped)) = (..part.len() as u64, mpsc::channel());
            staging.map_async(wgpu::MapMode::Read, range, move |outcome| drop(sender.send(outcome)));
            drop(state);
            self.wait_for(submission)?;
            // Another thread's wait may be the one that runs the callback.
            mapped.recv().map_err(failed)?.map_err(failed)?;
            part.copy_from_slice(&staging.get_mapped_range(range).map_err(failed)?);
            staging.unmap();
        }
        Ok(())
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        self.state()?.commands.push(Command::Copy { from: from.0.clone(), offset: 0, to: to.0.clone(), bytes });
        Ok(())
    }

    fn clear(&self, buffer: &Memory, range: Range<usize>, _: Option<&mut ()>) -> Result<()> {
        self.state()?.commands.push(Command::Clear(buffer.0.clone(), range));
        Ok(())
    }

    unsafe fn launch(
        &self,
        Launch { kernel, blocks, args, buffers, .. }: Launch<Memory>,
        _: Option<&mut ()>,
    ) -> Result<()> {
        let mut state = self.state()?;
        let (pipeline, layout) = self.pipeline(&mut state, kernel);
        let offset = state.args.len();
        state.args.extend(bytemuck::bytes_of::<Args>(args));
        state.args.resize(offset + ARGS_BYTES, 0);
        let storage = kernel.slots.iter().zip(buffers).zip(&self.placeholders).map(|((&slot, buffer), placeholder)| {
            (slot as u32, buffer.map_or(placeholder, |buffer| &buffer.0).as_entire_binding())
        });
        let uniform = wgpu::BufferBinding {
            buffer: &self.args,
            offset: offset as u64,
            size: wgpu::BufferSize::new(ARGS_BYTES as u64),
        };
        let resources = storage.chain([(ARGS_BINDING, wgpu::BindingResource::Buffer(uniform))]);
        let entries: Vec<_> = resources.map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &entries,
        });
        state.commands.push(Command::Dispatch(pipeline, group, blocks));
        if state.args.len() == QUEUED_LAUNCHES * ARGS_BYTES {
            self.submit(&mut state);
        }
        Ok(())
    }

    /// Every command is submitted with its neighbours anyway.
    unsafe fn run(&self, (): &mut ()) -> Result<()> {
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        let submission = self.submit(&mut *self.state()?);
        self.wait_for(submission)
    }
}
