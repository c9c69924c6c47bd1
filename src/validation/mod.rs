//! All that holds rows out: the automatic fit, and cross-validation with its pooled out-of-fold predictions, thresholds
//! scored on rows that did not choose them, and comparisons on the same folds.
//!
//! ```
//! use focalboost::metrics::{Goal, Metric};
//! use focalboost::synthetic::Synthetic;
//! use focalboost::validation::{Folds, Plan};
//! use focalboost::{Params, Threads};
//!
//! let data = Synthetic { rows: 2000, features: 8, positive_rate: 0.1, missing_rate: 0.0 }.dataset(0)?;
//! let folds = Folds::new(&data, &Plan::stratified(&data, 3, 0)?, Threads::all())?;
//! for max_depth in [2, 4] {
//!     let held_out = folds.run(&Params { max_depth, n_estimators: 20, ..Params::default() }, &|| Ok(()))?;
//!     assert!(held_out.score(Metric::F1, Goal::F1.into())? > 0.2);
//! }
//! # Ok::<(), focalboost::Error>(())
//! ```

mod automatic;
mod compare;
mod folds;
mod holdout;
mod members;
mod plan;
mod pooled;
mod recipe;
#[cfg(test)]
mod tests;

pub use automatic::train;
pub use compare::{Difference, differences, rival_losses};
pub use folds::{FoldFit, Folds, OnRound, cross_validate};
pub use plan::Plan;
pub use pooled::{Decision, OutOfFold, ThresholdRule};

/// One table of many rows from tables of some. Each holds all its rows of one output after another.
fn joined<T: AsRef<[f32]>>(tables: &[T], outputs: usize) -> Vec<f32> {
    let part = |table: &'_ T, output: usize| {
        let rows = table.as_ref().len() / outputs;
        table.as_ref()[output * rows..][..rows].to_vec()
    };
    (0..outputs).flat_map(|output| tables.iter().flat_map(move |table| part(table, output))).collect()
}
