//! Features in CUDA memory of our own.

use std::ops::Range;

use super::context::{Array, Context};
use super::cuda::Cuda;
use crate::data::CudaArray;
use crate::{Matrix, Result, Threads};

/// Dense f32 features.
pub(crate) struct Table {
    cells: Array<Cuda, f32>,
    view: CudaArray,
}

impl Table {
    /// Room for this many cells, of which it holds none yet.
    pub fn with_capacity(context: &Context<Cuda>, cells: usize) -> Result<Self> {
        let cells = context.zeros(cells)?;
        Ok(Self { view: CudaArray { shape: [0, 1], ..cells.view(1) }, cells })
    }

    /// Replaces its cells by some rows of a matrix. They keep their order, so that the host need not transpose them.
    pub fn load(
        &mut self,
        context: &Context<Cuda>,
        matrix: &Matrix,
        rows: Range<usize>,
        threads: Threads,
    ) -> Result<()> {
        let shape @ [count, columns] = [rows.len(), matrix.columns()];
        context
            .fill(&self.cells, 0..count * columns, threads, |first, out| matrix.read_cells(rows.clone(), first, out))?;
        self.view =
            CudaArray { shape, strides: if matrix.is_column_major() { [1, count] } else { [columns, 1] }, ..self.view };
        Ok(())
    }

    /// A copy of a whole matrix.
    pub fn upload(context: &Context<Cuda>, matrix: &Matrix, threads: Threads) -> Result<Self> {
        let mut table = Self::with_capacity(context, matrix.rows() * matrix.columns())?;
        table.load(context, matrix, 0..matrix.rows(), threads).map(|()| table)
    }

    /// The same, unless the matrix is sparse, or the device would not have `spare_bytes` left.
    pub fn upload_if_room(
        context: &Context<Cuda>,
        matrix: &Matrix,
        spare_bytes: usize,
        threads: Threads,
    ) -> Result<Option<Self>> {
        let bytes = size_of::<f32>() * matrix.rows() * matrix.columns();
        let fits = matrix.entries().is_none() && bytes + spare_bytes <= context.free_bytes()?;
        fits.then(|| Self::upload(context, matrix, threads)).transpose()
    }

    pub fn select_rows(context: &Context<Cuda>, features: &CudaArray, rows: &[u32]) -> Result<Self> {
        let cells = context.gather(features, Some(rows))?;
        Ok(Self { view: cells.view(features.columns()), cells })
    }

    /// Its description, which must not outlive it.
    pub fn view(&self) -> CudaArray {
        self.view
    }
}
