//! The round on CUDA, in which no margin, label or gradient leaves the device.
//!
//! XGBoost hands out a matrix's cached margins only on the host. So we keep the margins ourselves, and after each round
//! have it predict in place, from those margins and with the new trees alone. That needs the features on the device.

use std::ops::Range;

use super::handles::{DMatrix, Interface, Learner};
use super::library::Library;
use crate::backend::gpu::cuda::{self, Cuda};
use crate::backend::gpu::{self, Array, Context};
use crate::data::CudaArray;
use crate::{Device, Error, Features, Loss, Result};

/// The most cells in one prediction. With few features, XGBoost's GPU predictor indexes them in 32 bits, and past this
/// it gives wrong margins without a word.
pub(super) const PREDICTED_CELLS: usize = u32::MAX as usize;

/// Opens a device, unless this build of XGBoost cannot train on it.
pub(super) fn open(library: &Library, ordinal: usize) -> Result<Context<Cuda>> {
    let refusal = |why: &str| Error::Device(format!("XGBoost cannot train on cuda:{ordinal}: it was built {why}"));
    let version =
        library.cuda_version()?.ok_or_else(|| refusal("without CUDA, as xgboost-cpu is. Install xgboost instead"))?;
    let context = cuda::open(ordinal)?;
    if !context.runs_toolkit(version) {
        return Err(refusal(&format!(
            "for CUDA {version}, which this driver or card is too old for. Use the native engine"
        )));
    }
    Ok(context)
}

/// Readies the calling thread, which is the fit's own, for XGBoost's work on this device.
pub(super) fn enter(library: &Library, ordinal: usize) -> Result<Context<Cuda>> {
    let context = open(library, ordinal)?;
    // XGBoost predicts in place only on the thread's current device.
    context.make_current()?;
    Ok(context)
}

/// Waits until features in CUDA memory are written. Their owner may have named another thread's own stream.
pub(super) fn settle(features: &Features) -> Result<()> {
    let Features::Cuda(array) = features else { return Ok(()) };
    let Device::Cuda(ordinal) = gpu::device_of(array)? else { return Ok(()) };
    cuda::open(ordinal)?.wait()
}

/// Divides the rows into stretches of at most `most_cells` cells, or of one row.
fn chunks([rows, columns]: [usize; 2], most_cells: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (most_cells / columns.max(1)).max(1);
    (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
}

fn rows_of(array: &CudaArray, rows: &Range<usize>) -> CudaArray {
    let skipped_bytes = rows.start * array.strides[0] * array.element.size();
    CudaArray { pointer: array.pointer + skipped_bytes as u64, shape: [rows.len(), array.columns()], ..*array }
}

/// The training rows' state on the device.
pub(super) struct Round {
    context: Context<Cuda>,
    features: CudaArray,
    /// The rows of each prediction. Each has its own proxy, since a proxy refuses margins of another length than its
    /// last.
    chunks: Vec<(Range<usize>, DMatrix)>,
    outputs: usize,
    /// Row after row, as the gradients are.
    margins: Array<Cuda, f32>,
    labels: Array<Cuda, f32>,
    weights: Option<Array<Cuda, f32>>,
    gradients: [Array<Cuda, f32>; 2],
}

impl Round {
    /// For rows with these labels and weights, which start from `margins`, in predictions of at most `most_cells`.
    pub fn new(
        library: &'static Library,
        context: Context<Cuda>,
        features: CudaArray,
        (labels, weights): (&[f32], Option<&[f32]>),
        margins: &[f32],
        most_cells: usize,
    ) -> Result<Self> {
        let outputs = margins.len() / labels.len();
        Ok(Self {
            features,
            outputs,
            chunks: chunks([features.rows(), features.columns().max(outputs)], most_cells)
                .map(|rows| Ok((rows, DMatrix::proxy(library)?)))
                .collect::<Result<_>>()?,
            margins: context.array(margins)?,
            labels: context.array(labels)?,
            weights: weights.map(|weights| context.array(weights)).transpose()?,
            gradients: [context.zeros(margins.len())?, context.zeros(margins.len())?],
            context,
        })
    }

    /// The gradients and hessians of the margins.
    pub fn gradients(&self, loss: &Loss) -> Result<[Interface<'_>; 2]> {
        let [grad, hess] = self.gradients.each_ref().map(|array| array.view(self.outputs));
        let weights = self.weights.as_ref().map(|weights| weights.view(1));
        self.context.gradients_in_place(
            loss,
            &self.margins.view(self.outputs),
            &self.labels.view(1),
            weights.as_ref(),
            [&grad, &hess],
        )?;
        Ok([Interface::cuda(&grad)?, Interface::cuda(&hess)?])
    }

    /// Copies the margins to the host.
    pub fn margins(&self) -> Result<Vec<f32>> {
        self.context.read(&self.margins, 0..self.margins.len())
    }

    /// Adds one round's trees to the margins.
    pub fn advance(&self, learner: &mut Learner, round: usize) -> Result<()> {
        for (rows, proxy) in &self.chunks {
            let (features, margins) = (rows_of(&self.features, rows), rows_of(&self.margins.view(self.outputs), rows));
            let sums = learner.add_round(proxy, &Interface::cuda(&features)?, &Interface::cuda(&margins)?, round)?;
            let margins = CudaArray { shape: [rows.len() * self.outputs, 1], strides: [1, 1], ..margins };
            // The sums are in XGBoost's own buffer, written on this thread's stream, until its next prediction there.
            let sums = self.context.vector(&CudaArray { pointer: sums as u64, ..margins })?;
            self.context.copy(&sums, &self.context.vector(&margins)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::handles::Source;
    use super::super::settings::settings;
    use super::*;
    use crate::data::Element;
    use crate::synthetic::Synthetic;
    use crate::{Dataset, LossRows, Matrix, Params, Threads};

    #[test]
    fn no_prediction_reaches_2_to_the_32_cells() {
        let found: Vec<_> = chunks([1 << 27, 64], PREDICTED_CELLS).collect();
        assert_eq!(found, [0..(1 << 26) - 1, (1 << 26) - 1..(1 << 27) - 2, (1 << 27) - 2..1 << 27]);
    }

    #[test]
    #[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
    fn rounds_in_chunks_of_any_size_give_the_model_of_the_host_loop() -> Result<()> {
        const SHAPE: [usize; 2] = [1000, 5];
        const BASE_SCORE: f32 = 0.3;
        let ([rows, columns], library, loss) = (SHAPE, Library::get()?, Loss::default());
        let context = enter(library, 0)?;
        let (cells, labels) = Synthetic { rows, features: columns, positive_rate: 0.2, missing_rate: 0.1 }.generate(1);
        let data = Dataset::new(Matrix::row_major(&cells, columns)?, &labels)?;
        let transposed = (0..cells.len()).map(|at| f64::from(cells[at % rows * columns + at / rows]));
        let (narrow, wide) = (context.array(&cells)?, context.array(&transposed.collect::<Vec<_>>())?);
        let by_row = narrow.view(columns);
        let by_column = CudaArray { pointer: wide.address(), element: Element::F64, strides: [1, rows], ..by_row };

        let (features, schema) = (&by_row.into(), data.schema());
        let source = Source { features, schema, labels: &labels, weights: None, threads: Threads::ONE };
        let matrix = DMatrix::new(library, &source, Some(256))?;
        let params = Params { n_jobs: Some(1), ..Params::default() };
        let settings = settings(&params, schema, columns, BASE_SCORE, Device::Cuda(0))?;
        let fit = |boost: &dyn Fn(&mut Learner, usize) -> Result<()>| {
            let mut learner = Learner::new(library, [&matrix].into_iter(), &settings)?;
            (0..5).try_for_each(|round| boost(&mut learner, round)).and_then(|()| learner.json())
        };

        let expected = fit(&|learner, round| {
            let (mut grad, mut hess) = (vec![0.0; rows], vec![0.0; rows]);
            let margins = learner.margins(&matrix, rows, true)?;
            context.backend().gradients(&loss, LossRows::new(margins, &labels, None)?, &mut grad, &mut hess)?;
            learner.boost(&matrix, round, [Interface::vector(&grad)?, Interface::vector(&hess)?])
        })?;
        for (features, most_cells, count) in [(by_row, PREDICTED_CELLS, 1), (by_row, 1667, 4), (by_column, 1500, 4)] {
            let base_margin = crate::loss::base_margin(BASE_SCORE);
            let state =
                Round::new(library, context.clone(), features, (&labels, None), &[base_margin; SHAPE[0]], most_cells)?;
            assert_eq!(state.chunks.len(), count);
            let found = fit(&|learner, round| {
                learner.boost(&matrix, round, state.gradients(&loss)?)?;
                state.advance(learner, round)
            })?;
            assert!(found == expected, "in chunks of {most_cells} cells");
        }
        Ok(())
    }
}
