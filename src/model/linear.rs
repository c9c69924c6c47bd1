//! Prediction from XGBoost's `gblinear` models.

use crate::error::ensure;
use crate::{Matrix, Result, Threads};

#[derive(Clone, Debug)]
pub(super) struct Linear {
    weights: Vec<f32>,
    bias: f32,
}

impl Linear {
    pub fn new(weights: &[f32], features: usize) -> Result<Self> {
        ensure!(
            weights.len() == features + 1,
            DamagedModel,
            "it has {} weights for {features} features",
            weights.len()
        );
        ensure!(weights.iter().all(|weight| weight.is_finite()), DamagedModel, "a weight is not finite");
        Ok(Self { weights: weights[..features].to_vec(), bias: weights[features] })
    }

    pub fn add_row(&self, row: &[f32], margin: f32) -> Result<f32> {
        let terms = row.iter().zip(&self.weights).filter(|(value, _)| !value.is_nan());
        let margin = terms.fold(margin + self.bias, |sum, (value, weight)| sum + value * weight);
        ensure!(margin.is_finite(), Data, "a feature is infinite or too large for a linear model");
        Ok(margin)
    }

    /// Turns a row's values, and one more cell, into the terms of its margin and the bias.
    pub fn turn_into_terms(&self, row: &mut [f32], margin: f32) -> Result<()> {
        self.add_row(row, margin)?;
        for (value, weight) in row.iter_mut().zip(&self.weights) {
            *value = if value.is_nan() { 0.0 } else { *value * weight };
        }
        row[self.weights.len()] = margin + self.bias;
        Ok(())
    }

    pub fn add_margins(&self, matrix: &Matrix, margins: &mut [f32], threads: Threads) -> Result<()> {
        const ROWS: usize = 1024;
        super::check_columns(matrix.columns(), self.weights.len())?;
        let (threads, scratch) =
            (threads.for_work(margins.len() * self.weights.len()), || vec![0.0; self.weights.len()]);
        let results = threads.map_with(margins.chunks_mut(ROWS).enumerate(), scratch, |row, (chunk, margins)| {
            margins.iter_mut().enumerate().try_for_each(|(at, margin)| {
                matrix.read_row(chunk * ROWS + at, row);
                self.add_row(row, *margin).map(|sum| *margin = sum)
            })
        });
        results.into_iter().collect()
    }
}
