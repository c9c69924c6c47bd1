//! Work on arrays that another library holds in CUDA memory.
//!
//! Each call first makes our stream follow the owners' streams, and returns when its kernels have finished. So the
//! owners may use or free the arrays at once, on any stream.

use super::catalog::{BIN_VALUES, LOSS_GRADIENTS, LOSS_PROBABILITIES, LOSS_VALUES};
use super::context::{Array, Bindings, Context};
use super::cuda::Cuda;
use super::driver::{Args, Kernel, Slot};
use super::gradients::Inputs;
use super::records::{self, Lookup, Shard, Table};
use crate::data::cuts::Coding;
use crate::data::{CudaArray, Cuts, Element, TILE, check_shape};
use crate::error::ensure;
use crate::{Loss, LossRows, Result};

/// Features with the cuts to bin them at.
pub(super) struct Binning<'a> {
    pub features: &'a CudaArray,
    pub cuts: &'a Cuts,
}

/// [`Lookup`]s, and the values that they point into.
#[derive(Default)]
pub(super) struct Lookups {
    pub entries: Vec<Lookup>,
    pub values: Vec<f32>,
}

impl Lookups {
    pub fn push(&mut self, feature: usize, flags: u32, values: impl IntoIterator<Item = f32>) {
        let first = self.values.len() as u32;
        self.values.extend(values);
        self.entries.push(Lookup { feature: feature as u32, first, count: self.values.len() as u32 - first, flags });
    }
}

/// The arguments for a pass over every row of `features`.
pub(super) fn table_args(features: &CudaArray, items: usize) -> Args {
    let table = Table {
        row_stride: features.strides[0] as u64,
        column_stride: features.strides[1] as u64,
        is_f64: (features.element == Element::F64).into(),
        items: items as u32,
        ..Table::default()
    };
    Args { table, shard: Shard { rows: features.rows() as u32, ..Shard::default() }, ..Args::default() }
}

impl Context<Cuda> {
    /// For a device that also takes features from its own memory.
    pub(crate) fn with_arrays(gpu: Cuda) -> Self {
        Self::with_binner(gpu, Some(Self::bin))
    }

    /// A view of an array that is ready once our stream gets to it. Its length is the array's rows.
    pub(super) fn view<T>(&self, array: &CudaArray) -> Result<Array<Cuda, T>> {
        check_shape(array.rows(), array.columns())?;
        let size = array.element.size() as u64;
        ensure!(
            array.pointer.is_multiple_of(size),
            Data,
            "an array in CUDA memory is not aligned to its {size}-byte cells"
        );
        // SAFETY: `CudaArray::new` has its caller vouch for the stream and the memory.
        let buffer = unsafe { self.gpu().follow(array.stream).map(|()| self.gpu().borrow(array.pointer))? };
        Ok(Array::new(buffer, array.rows()))
    }

    pub(crate) fn vector(&self, array: &CudaArray) -> Result<Array<Cuda, f32>> {
        let is_plain =
            array.element == Element::F32 && array.columns() == 1 && (array.strides[0] == 1 || array.rows() < 2);
        ensure!(
            is_plain,
            Data,
            "margins, labels, weights and outputs in CUDA memory must be contiguous float32 vectors"
        );
        self.view(array)
    }

    pub(super) fn output(&self, rows: usize, array: &CudaArray) -> Result<Array<Cuda, f32>> {
        ensure!(array.rows() == rows, Data, "the lengths differ: {rows} rows, {} outputs", array.rows());
        self.vector(array)
    }

    fn map_arrays(
        &self,
        kernel: &'static Kernel,
        loss: &Loss,
        inputs: Inputs<&CudaArray>,
        outputs: &[&CudaArray],
    ) -> Result<()> {
        let rows = inputs.margins.rows();
        LossRows::check_lengths(
            rows,
            inputs.labels.map_or(rows, CudaArray::rows),
            inputs.weights.map(CudaArray::rows),
        )?;
        let outputs = outputs.iter().map(|array| self.output(rows, array)).collect::<Result<Vec<_>>>()?;
        self.map_rows(kernel, loss, inputs.try_map(|array| self.vector(array))?.as_ref(), &outputs)
    }

    /// [`gradients_in_place`](super::gradients_in_place) on this device.
    pub(crate) fn gradients_in_place(
        &self,
        loss: &Loss,
        margins: &CudaArray,
        labels: &CudaArray,
        weights: Option<&CudaArray>,
        [grad, hess]: [&CudaArray; 2],
    ) -> Result<()> {
        let [rows, classes] = margins.shape;
        if classes <= 1 {
            return self.map_arrays(
                &LOSS_GRADIENTS,
                loss,
                Inputs { margins, labels: Some(labels), weights },
                &[grad, hess],
            );
        }
        LossRows::check_lengths(rows, labels.rows(), weights.map(CudaArray::rows))?;
        let table = |array: &CudaArray| {
            let is_plain =
                array.element == Element::F32 && array.shape == margins.shape && array.strides == [classes, 1];
            ensure!(is_plain, Data, "margins and outputs in CUDA memory must be contiguous float32, and of one shape");
            self.view(array)
        };
        let (labels, weights) = (Some(self.vector(labels)?), weights.map(|weights| self.vector(weights)).transpose()?);
        let inputs = Inputs { margins: table(margins)?, labels, weights };
        self.softmax_rows(loss, margins.shape, [classes, 1], inputs.as_ref(), &[table(grad)?, table(hess)?])
    }

    /// [`values_in_place`](super::values_in_place) on this device.
    pub(crate) fn values_in_place(
        &self,
        loss: &Loss,
        margins: &CudaArray,
        labels: &CudaArray,
        weights: Option<&CudaArray>,
        out: &CudaArray,
    ) -> Result<()> {
        self.map_arrays(&LOSS_VALUES, loss, Inputs { margins, labels: Some(labels), weights }, &[out])
    }

    /// [`probabilities_in_place`](super::probabilities_in_place) on this device.
    pub(crate) fn probabilities_in_place(&self, loss: &Loss, margins: &CudaArray, out: &CudaArray) -> Result<()> {
        self.map_arrays(&LOSS_PROBABILITIES, loss, Inputs { margins, labels: None, weights: None }, &[out])
    }

    fn bin(&self, &Binning { features, cuts }: &Binning, args: &Args, tiles: &Array<Cuda, [u8; TILE]>) -> Result<()> {
        let fits = cuts.columns().iter().all(|column| column.feature < features.columns());
        ensure!(fits, Data, "the cuts are for more features than the data has");
        let mut lookups = Lookups::default();
        for column in cuts.columns() {
            let flags = records::coding(column);
            match &column.coding {
                Coding::Thresholds(thresholds) => lookups.push(column.feature, flags, thresholds.iter().copied()),
                Coding::Categories(categories) => {
                    lookups.push(column.feature, flags, categories.iter().map(|&at| at as f32))
                }
            }
        }
        let (table, entries, values) =
            (self.view::<u8>(features)?, self.array(&lookups.entries)?, self.array(&lookups.values)?);
        let bound = Bindings::new()
            .with(Slot::Table, &table)
            .with(Slot::Lookups, &entries)
            .with(Slot::Cuts, &values)
            .with(Slot::Tiles, tiles);
        let args = Args { shard: args.shard, ..table_args(features, 0) };
        self.launch(&BIN_VALUES, tiles.len().div_ceil(512), &args, bound)?;
        self.wait()
    }
}
