//! Prediction on a CUDA device, for features that are there or on the host.

use bytemuck::Pod;

use super::arrays::table_args;
use super::catalog::PREDICT_MARGINS;
use super::context::{Array, Bindings, Context};
use super::cuda::Cuda;
use super::driver::Slot;
use super::table::Table;
use crate::data::CudaArray;
use crate::error::ensure;
use crate::model::{Forest, Node, check_columns};
use crate::{Matrix, Result, Threads};

/// The kernel keeps its rows in shared memory if they have at most this many features.
pub(crate) const SHARED_FEATURES: usize = 47;

/// A [`Forest`] on the device, which can be replaced by another.
pub(super) struct Trees {
    nodes: Array<Cuda, Node>,
    roots: Array<Cuda, u32>,
    sets: Array<Cuda, u32>,
    count: usize,
    features: usize,
}

impl Trees {
    pub fn new(context: &Context<Cuda>) -> Result<Self> {
        Ok(Self {
            nodes: context.zeros(512)?,
            roots: context.zeros(1)?,
            sets: context.zeros(512)?,
            count: 0,
            features: 0,
        })
    }

    pub fn load(&mut self, context: &Context<Cuda>, forest: &Forest) -> Result<()> {
        fn load<T: Pod>(context: &Context<Cuda>, array: &mut Array<Cuda, T>, values: &[T]) -> Result<()> {
            context.reserve(array, values.len()).and_then(|()| context.write(array, 0, values))
        }
        self.count = 0;
        load(context, &mut self.nodes, forest.nodes())?;
        // The first root is always 0.
        if forest.roots().len() > 1 {
            load(context, &mut self.roots, forest.roots())?;
        }
        load(context, &mut self.sets, forest.sets())?;
        (self.count, self.features) = (forest.roots().len(), forest.features());
        Ok(())
    }
}

impl Context<Cuda> {
    /// [`margins_in_place`](super::margins_in_place) on this device.
    pub(crate) fn margins_in_place(
        &self,
        forest: &Forest,
        base_margin: f32,
        features: &CudaArray,
        out: &CudaArray,
    ) -> Result<()> {
        self.predict_once(forest, features, Some(base_margin), &self.output(features.rows(), out)?)
    }

    /// Adds a forest's output for features on this device to margins on the host.
    pub(crate) fn add_margins(&self, forest: &Forest, features: &CudaArray, margins: &mut [f32]) -> Result<()> {
        let rows = features.rows();
        ensure!(rows == margins.len(), Data, "the lengths differ: {rows} rows, {} margins", margins.len());
        let staged = self.array(margins)?;
        self.predict_once(forest, features, None, &staged)?;
        self.read_into(&staged, 0, margins)
    }

    fn predict_once(
        &self,
        forest: &Forest,
        features: &CudaArray,
        base_margin: Option<f32>,
        margins: &Array<Cuda, f32>,
    ) -> Result<()> {
        let mut trees = Trees::new(self)?;
        trees.load(self, forest)?;
        self.predict(&trees, features, base_margin, margins)?;
        self.wait()
    }

    /// Queues a prediction that starts from `base_margin`, or else from what `margins` holds.
    pub(super) fn predict(
        &self,
        trees: &Trees,
        features: &CudaArray,
        base_margin: Option<f32>,
        margins: &Array<Cuda, f32>,
    ) -> Result<()> {
        check_columns(features.columns(), trees.features)?;
        let (table, mut args) = (self.view::<u8>(features)?, table_args(features, trees.count));
        args.shard.columns = features.columns() as u32;
        args.table.base_margin = base_margin.unwrap_or_default();
        let bound = Bindings::new()
            .with(Slot::Table, &table)
            .with(Slot::Forest, &trees.nodes)
            .with(Slot::Roots, &trees.roots)
            .with(Slot::Sets, &trees.sets)
            .with(Slot::Margins, base_margin.is_none().then_some(margins))
            .with(Slot::Output, margins);
        self.launch(&PREDICT_MARGINS, args.shard.blocks(1), &args, bound)
    }

    /// Writes the margins of features on the host, which pass through the device at most `most_cells` at a time. Between
    /// those batches, an error from `go_on` ends the work.
    pub(crate) fn margins_of_host_rows(
        &self,
        (forest, base_margin): (&Forest, f32),
        matrix: &Matrix,
        margins: &mut [f32],
        most_cells: usize,
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let batch = (most_cells / matrix.columns()).min(matrix.rows()).max(1);
        let (mut trees, mut table) = (Trees::new(self)?, Table::with_capacity(self, batch * matrix.columns())?);
        let staged = self.zeros(batch)?;
        trees.load(self, forest)?;
        (0..).step_by(batch).zip(margins.chunks_mut(batch)).try_for_each(|(start, margins)| {
            table.load(self, matrix, start..start + margins.len(), threads)?;
            self.predict(&trees, &table.view(), Some(base_margin), &staged)?;
            self.read_into(&staged, 0, margins)?;
            go_on()
        })
    }
}
