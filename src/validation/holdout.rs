//! The rows that one fit holds out from its own training data.

use std::collections::HashSet;

use super::Plan;
use crate::backend::gpu;
use crate::{Dataset, Features, Result, Threads};

/// From this many rows on, one fold has positives enough to judge by, and the others would only take time.
pub(super) const MANY_ROWS: usize = 150_000;

/// Some rows to train on, and others to judge that by.
pub(super) struct Holdout<'a> {
    pub training: Dataset<'a>,
    pub held_out: Dataset<'static>,
    pub rows: Vec<u32>,
    /// What holds the features of `held_out`, if they are in CUDA memory.
    _table: Option<gpu::Table>,
}

impl<'a> Holdout<'a> {
    fn new(data: &'a Dataset, training: &[u32], rows: Vec<u32>, threads: Threads) -> Result<Self> {
        let (held_out, table) = match data.features() {
            Features::Host(_) => (data.select_rows(&rows, threads)?, None),
            Features::Cuda(array) => {
                let table = gpu::select_rows(array, &rows)?;
                (data.with_rows(table.view(), &rows)?, Some(table))
            }
        };
        Ok(Self { training: data.only(training)?, held_out, rows, _table: table })
    }

    /// Up to `folds` of them, which between them hold out every row. Many rows, or rows in time order, get only one.
    /// There are none if the second largest class has too few rows, or groups, to be on both sides.
    pub fn all(data: &'a Dataset, folds: usize, random_state: u64, threads: Threads) -> Result<Vec<Self>> {
        let mut counts = data.class_counts();
        counts.sort_unstable();
        let most = folds.min(counts[counts.len() - 2]);
        // The last stretch of time is as long as a fold of the other kinds.
        let counts_to_try = if data.times().is_some() { 2..=(folds - 1).max(2) } else { 2..=most };
        let Some(plan) = counts_to_try.rev().find_map(|folds| Plan::for_data(data, folds, random_state).ok()) else {
            return Ok(Vec::new());
        };
        if data.times().is_none() && data.labels().len() < MANY_ROWS {
            let each = |fold| Self::new(data, &plan.training(fold), plan.held_out(fold).to_vec(), threads);
            return (0..plan.folds()).map(each).collect();
        }
        let fold = if data.times().is_some() { plan.folds() - 1 } else { 0 };
        let (mut training, rows) = (plan.training(fold), plan.held_out(fold).to_vec());
        if let (Some(groups), Some(_)) = (data.groups(), data.times()) {
            let held_out: HashSet<u32> = rows.iter().map(|&row| groups[row as usize]).collect();
            training.retain(|&row| !held_out.contains(&groups[row as usize]));
        }
        if training.is_empty() {
            return Ok(Vec::new());
        }
        let only = Self::new(data, &training, rows, threads)?;
        let has_both = |rows: &Dataset| rows.class_totals().is_ok();
        Ok(if has_both(&only.training) && has_both(&only.held_out) { vec![only] } else { Vec::new() })
    }
}
