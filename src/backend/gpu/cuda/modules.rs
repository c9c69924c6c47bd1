//! Loads the kernels into a device's context.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::result::{self as api, DriverError};
use cudarc::driver::sys;

use super::Handle;
use crate::backend::gpu::driver::Kernel;

#[derive(Default)]
struct Loaded {
    modules: HashMap<&'static str, Handle<sys::CUmodule>>,
    functions: HashMap<&'static str, Handle<sys::CUfunction>>,
}

#[derive(Default)]
pub(super) struct Modules(Mutex<Loaded>);

impl Modules {
    /// Has the driver compile the kernel's stage on first use. The context is current.
    pub fn function(&self, kernel: &Kernel, shared_bytes: u32) -> Result<sys::CUfunction, DriverError> {
        let text = |text: &str| CString::new(text).map_err(|_| DriverError(sys::CUresult::CUDA_ERROR_INVALID_PTX));
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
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
