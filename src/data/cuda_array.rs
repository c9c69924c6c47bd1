//! Descriptions of arrays that another library holds in CUDA memory.

/// The type of the cells of a [`CudaArray`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F64,
}

impl Element {
    /// The bytes of a cell.
    pub fn size(self) -> usize {
        if self == Self::F64 { 8 } else { 4 }
    }
}

/// A matrix in CUDA memory, as `__cuda_array_interface__` describes it. A vector has one column.
#[derive(Clone, Copy, Debug)]
pub struct CudaArray {
    pub(crate) pointer: u64,
    pub(crate) element: Element,
    pub(crate) shape: [usize; 2],
    pub(crate) strides: [usize; 2],
    pub(crate) stream: u64,
}

impl CudaArray {
    /// Describes `shape = [rows, columns]` cells, `strides` cells apart, whose owner works on `stream` (1 is the
    /// legacy default stream and 2 the per-thread one). Our work is ordered after what that stream holds.
    ///
    /// # Safety
    /// `pointer` must address that much memory of a primary CUDA context, and `stream` must be a stream of that
    /// context, for as long as this value or a copy is in use.
    pub unsafe fn new(pointer: u64, element: Element, shape: [usize; 2], strides: [usize; 2], stream: u64) -> Self {
        Self { pointer, element, shape, strides, stream }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.shape[1]
    }
}
