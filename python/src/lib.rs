//! `focalboost._core`: the Rust core as the Python package sees it. Arguments arrive already converted.

#![warn(clippy::undocumented_unsafe_blocks)]

mod arrays;
mod columns;
mod errors;
mod folds;
mod frames;
mod kernels;
mod metrics;
mod model;
mod settings;
mod train;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::CudaArray,
        columns::Column,
        folds::{Candidate, Folds},
        frames::{Encoded, Encoder, learn_floats, learn_frame},
        kernels::{Loss, devices, histogram},
        metrics::{check_goal, choose_threshold, describe_metric, score},
        model::{Model, Output},
        settings::{check_classes, default_params, positive_class},
        train::{Fit, fit},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const LIBRARY_VARIABLE: &str = focalboost::xgboost::LIBRARY_VARIABLE;

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn run(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| focalboost::cli::run(arguments))
    }
}
