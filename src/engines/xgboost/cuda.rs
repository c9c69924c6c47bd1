//! The round on CUDA, in which no margin, label or gradient leaves the device.
//!
//! XGBoost hands out a matrix's cached margins only on the host. So we keep the margins ourselves, and after each round
//! have it predict in place, from those margins and with the new trees alone. That needs the features on the device.

use super::handles::{DMatrix, Interface, Learner};
use super::library::Library;
use crate::backend::gpu::cuda::{self, Cuda};
use crate::backend::gpu::{self, Array, Context};
use crate::data::{CudaArray, Layout, Values};
use crate::{Dataset, Device, Error, Features, Loss, Matrix, Result, Threads};

/// Host features that are not dense f32 rows are converted this many cells at a time.
const CONVERTED_CELLS: usize = 1 << 24;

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

/// Dense f32 rows in device memory of our own.
pub(super) struct Table {
    cells: Array<Cuda, f32>,
    columns: usize,
}

impl Table {
    pub fn upload(context: &Context<Cuda>, matrix: &Matrix, threads: Threads) -> Result<Self> {
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let cells = context.zeros(rows * columns)?;
        if let Some(values) = borrowed_rows(matrix) {
            context.write(&cells, 0, values)?;
        } else {
            let step = CONVERTED_CELLS.div_ceil(columns);
            for start in (0..rows).step_by(step) {
                context.write(&cells, start * columns, &matrix.dense_rows(start..rows.min(start + step), threads)?)?;
            }
        }
        Ok(Self { cells, columns })
    }

    pub fn select_rows(context: &Context<Cuda>, features: &CudaArray, rows: &[u32]) -> Result<Self> {
        Ok(Self { cells: context.gather(features, Some(rows))?, columns: features.columns() })
    }

    /// Its description, which must not outlive it.
    pub fn view(&self) -> CudaArray {
        self.cells.view(self.columns)
    }
}

/// What [`Matrix::dense_rows`] would copy, if the matrix already holds it.
fn borrowed_rows<'a>(matrix: &'a Matrix) -> Option<&'a [f32]> {
    match &matrix.layout {
        Layout::Strided { values: Values::F32(values), strides } if *strides == [matrix.columns(), 1] => {
            values.get(..matrix.rows() * matrix.columns())
        }
        _ => None,
    }
}

/// The training rows' state on the device.
pub(super) struct Round {
    context: Context<Cuda>,
    features: CudaArray,
    proxy: DMatrix,
    margins: Array<Cuda, f32>,
    labels: Array<Cuda, f32>,
    weights: Option<Array<Cuda, f32>>,
    gradients: [Array<Cuda, f32>; 2],
}

impl Round {
    /// For the labels and weights of `data`, whose features are `features`.
    pub fn new(
        library: &'static Library,
        context: Context<Cuda>,
        features: CudaArray,
        data: &Dataset,
        base_margin: f32,
    ) -> Result<Self> {
        let rows = data.labels().len();
        Ok(Self {
            features,
            proxy: DMatrix::proxy(library)?,
            margins: context.array(&vec![base_margin; rows])?,
            labels: context.array(data.labels())?,
            weights: data.weights().map(|weights| context.array(weights)).transpose()?,
            gradients: [context.zeros(rows)?, context.zeros(rows)?],
            context,
        })
    }

    /// The gradients and hessians of the margins.
    pub fn gradients(&self, loss: &Loss) -> Result<[Interface<'_>; 2]> {
        let [grad, hess] = self.gradients.each_ref().map(|array| array.view(1));
        let weights = self.weights.as_ref().map(|weights| weights.view(1));
        self.context.gradients_in_place(
            loss,
            &self.margins.view(1),
            &self.labels.view(1),
            weights.as_ref(),
            [&grad, &hess],
        )?;
        Ok([Interface::cuda(&grad)?, Interface::cuda(&hess)?])
    }

    /// Adds one round's trees to the margins.
    pub fn advance(&self, learner: &mut Learner, round: usize) -> Result<()> {
        let (features, margins) = (Interface::cuda(&self.features)?, self.margins.view(1));
        let sums = learner.add_round(&self.proxy, &features, &Interface::cuda(&margins)?, round)?;
        // The sums are in XGBoost's own buffer, written on this thread's stream, until its next prediction there.
        self.context.copy(&self.context.vector(&CudaArray { pointer: sums as u64, ..margins })?, &self.margins)
    }
}
