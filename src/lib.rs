//! Gradient boosting for large, imbalanced data, with focal and class-weighted loss.
//!
//! ```
//! use focalboost::{Dataset, Matrix, Params};
//!
//! let values: Vec<f32> = (0..2000).map(|at| (at * 37 % 1009) as f32).collect();
//! let labels: Vec<f32> = values.chunks(2).map(|row| f32::from(row[0] > 950.0)).collect();
//! let data = Dataset::new(Matrix::row_major(&values, 2)?, &labels)?;
//!
//! let model = focalboost::train(&Params { focal_gamma: 2.0, ..Params::default() }, &data)?;
//! let probabilities = model.probabilities(&Matrix::row_major(vec![1000.0, 0.0, 10.0, 0.0], 2)?.into())?;
//! assert!(probabilities[0] > 0.9 && probabilities[1] < 0.1);
//! # Ok::<(), focalboost::Error>(())
//! ```
//!
//! [`Trainer`] adds evaluation sets and early stopping. [`Backend`] gives the loss and histogram kernels themselves.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

pub mod backend;
#[cfg(feature = "cli")]
pub mod cli;
pub mod data;
mod engines;
mod error;
mod files;
pub mod loss;
mod memory;
pub mod metrics;
pub mod model;
pub mod random;
#[cfg(feature = "cli")]
mod report;
mod simd;
pub mod synthetic;
#[cfg(feature = "cli")]
pub mod table;
mod threads;
pub mod train;
mod tree;
pub mod validation;

pub use backend::{Backend, Device};
pub use data::{BinTiles, Dataset, Features, Label, Matrix, Schema};
pub use engines::xgboost;
pub use error::{Error, Result};
pub use loss::{Hessian, Loss, LossRows};
pub use model::Model;
pub use threads::Threads;
pub use train::{CalibrationMethod, Engine, Fit, Params, SamplingMethod, Trainer};
pub use validation::train;

/// Runs the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;

/// The conformance suite drives the backends directly, so it is compiled with them.
#[cfg(test)]
#[path = "../tests/conformance/mod.rs"]
mod conformance;
