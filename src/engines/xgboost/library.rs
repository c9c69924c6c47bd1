//! Finding and loading `libxgboost`, and the C functions that the engine calls.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde_json::Value;

use crate::error::ensure;
use crate::{Error, Result};

/// The environment variable that names the library's file.
pub const LIBRARY_VARIABLE: &str = "FOCALBOOST_XGBOOST_LIBRARY";

const HOW_TO_INSTALL: &str = "Install XGBoost 3.2 or later with `pip install xgboost` (or `xgboost-cpu`), or set \
    FOCALBOOST_XGBOOST_LIBRARY to the library's file. The native engine needs neither";

pub(super) type Handle = *mut c_void;
type Text = *const c_char;

/// Declares the functions, which all return 0 or a failure, with the signatures of XGBoost's `c_api.h`.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn find(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each symbol has the declared signature in every supported version.
                Ok(Self { $($name: *unsafe { library.get(stringify!($name)) }?,)* })
            }
        }
    };
}

functions! {
    XGBuildInfo(*mut Text);
    XGDMatrixCreateFromDense(Text, Text, *mut Handle);
    XGDMatrixCreateFromCudaArrayInterface(Text, Text, *mut Handle);
    XGDMatrixFree(Handle);
    XGDMatrixSetInfoFromInterface(Handle, Text, Text);
    XGDMatrixSetStrFeatureInfo(Handle, Text, *const Text, u64);
    XGProxyDMatrixCreate(*mut Handle);
    XGProxyDMatrixSetDataDense(Handle, Text);
    XGProxyDMatrixSetDataCudaArrayInterface(Handle, Text);
    XGQuantileDMatrixCreateFromCallback(Handle, Handle, Handle, extern "C" fn(Handle), extern "C" fn(Handle) -> c_int, Text, *mut Handle);
    XGBoosterCreate(*const Handle, u64, *mut Handle);
    XGBoosterFree(Handle);
    XGBoosterSetParam(Handle, Text, Text);
    XGBoosterSaveJsonConfig(Handle, *mut u64, *mut Text);
    XGBoosterTrainOneIter(Handle, Handle, c_int, Text, Text);
    XGBoosterPredictFromDMatrix(Handle, Handle, Text, *mut *const u64, *mut u64, *mut *const f32);
    XGBoosterPredictFromCudaArray(Handle, Text, Text, Handle, *mut *const u64, *mut u64, *mut *const f32);
    XGBoosterSlice(Handle, c_int, c_int, c_int, *mut Handle);
    XGBoosterSaveModelToBuffer(Handle, Text, *mut u64, *mut Text);
}

/// A loaded `libxgboost`.
pub struct Library {
    pub(super) functions: Functions,
    /// From 3.5 on, parameters that depend on each other must be set in one call.
    pub(super) set_params: Option<unsafe extern "C" fn(Handle, Text) -> c_int>,
    last_error: unsafe extern "C" fn() -> Text,
    version: [c_int; 3],
    _file: libloading::Library,
}

static LOADED: OnceLock<Library> = OnceLock::new();

impl Library {
    /// The library of this process: the one that [`LIBRARY_VARIABLE`] names, else that of the installed Python
    /// package, else the system's.
    pub fn get() -> Result<&'static Self> {
        Self::get_or(python_library)
    }

    /// Like [`get`](Self::get), for a caller that knows where the Python package's library is.
    pub fn get_or(python_library: impl FnOnce() -> Option<PathBuf>) -> Result<&'static Self> {
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let named = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let library = Self::load(
            &named.or_else(python_library).unwrap_or_else(|| libloading::library_filename("xgboost").into()),
        )?;
        Ok(LOADED.get_or_init(|| library))
    }

    fn load(path: &Path) -> Result<Self> {
        let unusable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            Error::Xgboost(format!(
                "the XGBoost library {} cannot be loaded ({cause}). {HOW_TO_INSTALL}",
                path.display()
            ))
        };
        // SAFETY: loading XGBoost runs only its own initialisers.
        let file = unsafe { libloading::Library::new(path) }.map_err(unusable)?;
        let mut version = [0; 3];
        // SAFETY: these three have had the same signatures since they were introduced.
        let (last_error, set_params) = unsafe {
            let [major, minor, patch] = &mut version;
            file.get::<unsafe extern "C" fn(*mut c_int, *mut c_int, *mut c_int)>("XGBoostVersion").map_err(unusable)?(
                major, minor, patch,
            );
            (*file.get("XGBGetLastError").map_err(unusable)?, file.get("XGBoosterSetParams").ok().map(|symbol| *symbol))
        };
        let [major, minor, _] = version;
        ensure!(
            (major, minor) >= (3, 2),
            Xgboost,
            "{} is XGBoost {major}.{minor}, which is too old. {HOW_TO_INSTALL}",
            path.display()
        );
        Ok(Self { functions: Functions::find(&file).map_err(unusable)?, set_params, last_error, version, _file: file })
    }

    /// The major, minor and patch version.
    pub fn version(&self) -> [i32; 3] {
        self.version
    }

    /// The major version of the CUDA that it was built with, if any.
    pub fn cuda_version(&self) -> Result<Option<u64>> {
        let mut text = std::ptr::null();
        // SAFETY: on success `text` is a C string that lasts until this thread's next call.
        let info = unsafe { self.check((self.functions.XGBuildInfo)(&mut text)).map(|()| CStr::from_ptr(text)) }?;
        Ok(serde_json::from_slice::<Value>(info.to_bytes()).ok().and_then(|info| info["CUDA_VERSION"][0].as_u64()))
    }

    /// Turns a call's status into a result with XGBoost's message, less its time, source line and stack trace.
    pub(super) fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the last error is a C string that belongs to this thread.
        let report = unsafe { CStr::from_ptr((self.last_error)()) }.to_string_lossy();
        let message = report.split("Stack trace:").next().unwrap_or_default().trim();
        let message = message.split_once(": ").filter(|_| message.starts_with('[')).map_or(message, |(_, rest)| rest);
        Err(Error::Xgboost(format!("XGBoost reports: {message}")))
    }
}

/// Asks Python where the package's library is, without importing the package or anything in the working folder.
fn python_library() -> Option<PathBuf> {
    const SCRIPT: &str = "import sys; sys.path = [p for p in sys.path if p]
import importlib.util
print(importlib.util.find_spec('xgboost').submodule_search_locations[0]); print(sys.base_prefix)";
    ["python3", "python"].into_iter().find_map(|python| {
        let output = Command::new(python).args(["-c", SCRIPT]).stdin(Stdio::null()).output().ok()?;
        let folders = String::from_utf8(output.stdout).ok()?;
        let file = |folder| Path::new(folder).join("lib").join(libloading::library_filename("xgboost"));
        folders.lines().map(file).find(|file| file.is_file())
    })
}
