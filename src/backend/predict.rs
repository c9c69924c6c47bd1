//! Prediction on the device that holds the features or, for many rows on the host, on the quicker one.

use std::borrow::Cow;

use super::gpu;
use crate::error::ensure;
use crate::memory::try_zeroed;
use crate::model::Forest;
use crate::{Dataset, Device, Error, Features, Matrix, Model, Result, Threads};

/// Fewer rows than this stay on the CPU.
const LEAST_ROWS: usize = 1 << 16;
/// The cells that are on the device at a time.
const BATCH_CELLS: usize = 1 << 26;

/// Whether a CUDA device would be done sooner than the threads, copies included. The constants are estimates.
fn repays_a_gpu(forest: &Forest, matrix: &Matrix, threads: Threads) -> bool {
    if matrix.rows() < LEAST_ROWS || matrix.entries().is_some() {
        return false;
    }
    let (rows, cores) = (matrix.rows() as f64, threads.count().min(Threads::all().count()) as f64);
    let start = if gpu::cuda::is_started() { 5e6 } else { 1e9 };
    let copies = 1.0 + matrix.columns() as f64 * (0.8 / cores).max(0.15);
    let steps = forest.levels() as f64 * if matrix.columns() <= gpu::SHARED_FEATURES { 0.002 } else { 0.006 };
    start + rows * (copies + steps) < forest.cycles(matrix.rows()) as f64 / 3.0 / cores
}

/// The features in host memory, copied there if need be.
pub(crate) fn on_host<'a>(features: &'a Features) -> Result<Cow<'a, Matrix<'a>>> {
    Ok(match features {
        Features::Host(matrix) => Cow::Borrowed(matrix),
        Features::Cuda(array) => Cow::Owned(Matrix::row_major(gpu::download(array)?, array.columns())?),
    })
}

impl Model {
    /// Each row's margin: what plain XGBoost gives with `output_margin`. With more than two classes, all the rows of
    /// one class come after another, here and in the probabilities and contributions.
    pub fn margins(&self, features: &Features) -> Result<Vec<f32>> {
        let mut margins = try_zeroed(features.rows() * self.outputs())?;
        self.write_margins(features, &mut margins, self.threads())?;
        Ok(margins)
    }

    /// Each row's probability of the positive class, or of each of more than two: what plain XGBoost gives.
    pub fn probabilities(&self, features: &Features) -> Result<Vec<f32>> {
        self.probabilities_of(self.margins(features)?)
    }

    /// The probabilities of its margins, to which the caller may have added a base margin.
    pub fn probabilities_of(&self, margins: Vec<f32>) -> Result<Vec<f32>> {
        let (count, outputs) = (margins.len(), self.outputs());
        ensure!(count.is_multiple_of(outputs), Data, "there are {count} margins for {outputs} classes");
        self.loss().probabilities_of(margins, count / outputs, self.threads())
    }

    /// The margins of some rows, with their base margins if they have any.
    pub fn margins_of(&self, data: &Dataset) -> Result<Vec<f32>> {
        let mut margins = self.margins(data.features())?;
        margins.iter_mut().zip(data.base_margin().unwrap_or_default()).for_each(|(margin, base)| *margin += base);
        Ok(margins)
    }

    /// For each row in turn, each feature's SHAP value and then the bias. They add up to its margin, and are what plain
    /// XGBoost gives with `pred_contribs`.
    pub fn contributions(&self, features: &Features) -> Result<Vec<f32>> {
        self.contributions_while(features, self.threads(), &|| Ok(()))
    }

    /// [`contributions`](Self::contributions) on these threads, for as long as `go_on` gives no error.
    pub fn contributions_while(
        &self,
        features: &Features,
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<f32>> {
        let mut out = try_zeroed(self.outputs() * features.rows() * (self.features() + 1))?;
        self.write_contributions(&*on_host(features)?, &mut out, (threads, go_on))?;
        Ok(out)
    }

    /// For each row in turn, the number of its leaf in each tree: what plain XGBoost gives with `pred_leaf`.
    pub fn leaves(&self, features: &Features) -> Result<Vec<u32>> {
        self.leaves_while(features, self.threads(), &|| Ok(()))
    }

    /// [`leaves`](Self::leaves) on these threads, for as long as `go_on` gives no error.
    pub fn leaves_while(
        &self,
        features: &Features,
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<u32>> {
        let mut out = try_zeroed(features.rows() * self.trees().len())?;
        self.write_leaves(&*on_host(features)?, &mut out, (threads, go_on))?;
        Ok(out)
    }

    /// [`margins`](Self::margins) into the caller's memory, on these threads.
    pub fn write_margins(&self, features: &Features, margins: &mut [f32], threads: Threads) -> Result<()> {
        self.write_margins_while(features, margins, Device::Auto, threads, &|| Ok(()))
    }

    /// [`write_margins`](Self::write_margins), which asks `go_on` about ten times a second, on the calling thread. An
    /// error from it ends the work with that error. Features on the host go to a CUDA device only if `device` allows
    /// that, and it is quicker. The margins have the same bits either way.
    pub fn write_margins_while(
        &self,
        features: &Features,
        margins: &mut [f32],
        device: Device,
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (rows, outputs) = (features.rows(), margins.len());
        ensure!(rows * self.outputs() == outputs, Data, "the lengths differ: {rows} rows, {outputs} outputs");
        if let (Features::Host(matrix), Some(forest), Device::Auto | Device::Cuda(_)) =
            (features, self.forest(), device)
            && repays_a_gpu(forest, matrix, threads)
        {
            let on_a_card = |card: gpu::Context<_>| {
                card.margins_of_host_rows((forest, self.base_margin()), matrix, margins, BATCH_CELLS, threads, go_on)
            };
            let ordinal = if let Device::Cuda(ordinal) = device { ordinal } else { 0 };
            match gpu::cuda::open(ordinal).and_then(gpu::Context::checked).and_then(on_a_card) {
                Err(Error::Device(_) | Error::OutOfMemory { .. }) => {}
                outcome => return outcome,
            }
        }
        margins.fill(self.base_margin());
        match (features, self.forests()) {
            (Features::Host(matrix), _) => self.add_margins(matrix, margins, threads, go_on),
            (Features::Cuda(array), forests @ [_, ..]) => (0..)
                .zip(forests)
                .try_for_each(|(at, forest)| gpu::add_margins(forest, array, &mut margins[at * rows..][..rows])),
            _ => Err(Error::Data("a gblinear model predicts only from features in host memory".into())),
        }
    }
}
