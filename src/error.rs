//! Every way in which a call can fail.

use std::path::PathBuf;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message names the cause and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is unknown, out of range, or not available on the chosen engine.
    #[error("{0}")]
    Parameter(String),
    /// Features, labels, weights, margins or indices cannot be used.
    #[error("{0}")]
    Data(String),
    /// A model file is cut off, inconsistent or of another kind.
    #[error("the model file is damaged or was not saved by focalboost: {0}")]
    DamagedModel(String),
    /// A device is absent or failed.
    #[error("{0}")]
    Device(String),
    /// Host or device memory is too small for the job.
    #[error("not enough memory on {place}: {:.1} MiB are needed", *bytes as f64 / 1_048_576.0)]
    OutOfMemory {
        /// The device's name.
        place: String,
        /// The size that could not be had.
        bytes: u64,
    },
    /// `libxgboost` is absent, too old, or reported a failure.
    #[error("{0}")]
    Xgboost(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: std::io::Error,
    },
    /// The caller's own callback failed, or asked to abandon the work.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// For `map_err`: attaches the file's path to an I/O failure.
    pub fn io(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }
}

/// Returns the given [`Error`] variant, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$variant(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
