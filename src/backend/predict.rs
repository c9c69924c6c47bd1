//! Prediction on the device that holds the features.

use super::gpu;
use crate::error::ensure;
use crate::model::Forest;
use crate::{Error, Features, Model, Result, Threads};

impl Model {
    /// Each row's margin: what plain XGBoost gives with `output_margin`.
    pub fn margins(&self, features: &Features) -> Result<Vec<f32>> {
        let mut margins = vec![0.0; features.rows()];
        self.write_margins(features, &mut margins, self.threads())?;
        Ok(margins)
    }

    /// Each row's probability of the positive class: what plain XGBoost gives.
    pub fn probabilities(&self, features: &Features) -> Result<Vec<f32>> {
        self.loss().probabilities(&self.margins(features)?, self.threads())
    }

    /// [`margins`](Self::margins) into the caller's memory, on these threads.
    pub fn write_margins(&self, features: &Features, margins: &mut [f32], threads: Threads) -> Result<()> {
        self.write_margins_while(features, margins, threads, &|| Ok(()))
    }

    /// [`write_margins`](Self::write_margins), which asks `go_on` about ten times a second, on the calling thread. An
    /// error from it ends the work with that error.
    pub fn write_margins_while(
        &self,
        features: &Features,
        margins: &mut [f32],
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (rows, outputs) = (features.rows(), margins.len());
        ensure!(rows == outputs, Data, "the lengths differ: {rows} rows, {outputs} outputs");
        margins.fill(self.base_margin());
        match (features, self.forest()) {
            (Features::Host(matrix), _) => self.add_margins(matrix, margins, threads, go_on),
            (Features::Cuda(array), Some(forest)) => gpu::add_margins(forest, array, margins),
            _ => Err(Error::Data("a gblinear model predicts only from features in host memory".into())),
        }
    }
}

/// Adds a forest's output to the margins, of which there is one for each row.
pub(crate) fn add_margins(forest: &Forest, features: &Features, margins: &mut [f32], threads: Threads) -> Result<()> {
    match features {
        Features::Host(matrix) => forest.add_margins(matrix, margins, threads, &|| Ok(())),
        Features::Cuda(array) => gpu::add_margins(forest, array, margins),
    }
}
