//! NumPy and CUDA arrays as the core's types, without a copy.
//!
//! Arrays are read as NumPy's own functions read them: with the GIL released and no lock, so another thread that
//! writes to one meanwhile gets what it asked for.

use focalboost::data::{Element, Values};
use focalboost::{Dataset, Features, Matrix, Result, Schema};
use numpy::prelude::*;
use numpy::{PyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::frames::Encoded;

/// A vector in host memory.
pub type Vector<'py, T = f32> = Bound<'py, PyArray1<T>>;

/// The cells of a contiguous array.
pub fn cells<'a, T: numpy::Element, D: numpy::ndarray::Dimension>(
    array: &'a Bound<PyArray<T, D>>,
) -> PyResult<&'a [T]> {
    // SAFETY: the reference keeps the array alive, and this crate writes only to arrays that it has just made.
    Ok(unsafe { array.as_slice() }?)
}

/// A new array, with the cells that `fill` writes.
pub fn filled<'py, D: numpy::ndarray::Dimension>(
    py: Python<'py>,
    shape: impl numpy::ndarray::IntoDimension<Dim = D>,
    fill: impl FnOnce(&mut [f32]) -> Outcome<()>,
) -> Outcome<Bound<'py, PyArray<f32, D>>> {
    let array = PyArray::zeros(py, shape, true);
    // SAFETY: nobody else has the array yet.
    fill(unsafe { array.as_slice_mut() }.map_err(PyErr::from)?)?;
    Ok(array)
}

/// A matrix over the array's own memory, unless its strides are negative or its cells are not aligned.
fn strided<'a, T: numpy::Element>(array: &'a Bound<PyArray2<T>>) -> Option<Result<Matrix<'a>>>
where
    &'a [T]: Into<Values<'a>>,
{
    let shape = [array.shape()[0], array.shape()[1]];
    let step = |axis: usize| match usize::try_from(array.strides()[axis]) {
        _ if shape[axis] < 2 => Some(1),
        bytes => bytes.ok().filter(|bytes| bytes % size_of::<T>() == 0).map(|bytes| bytes / size_of::<T>()),
    };
    let strides = [step(0)?, step(1)?];
    let cells = if shape.contains(&0) { 0 } else { (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] + 1 };
    array.data().is_aligned().then(|| {
        // SAFETY: with strides that are not negative, the array's buffer reaches from its first cell to its last.
        Matrix::strided(unsafe { std::slice::from_raw_parts(array.data().cast_const(), cells) }, shape, strides)
    })
}

/// The matrix in an array of f32 or f64 that can be read where it is. A subclass, such as a masked array, is not one.
pub fn plain_matrix<'a>(object: &'a Bound<PyAny>) -> Option<Result<Matrix<'a>>> {
    match object.cast_exact::<PyArray2<f32>>() {
        Ok(array) => strided(array),
        Err(_) => strided(object.cast_exact::<PyArray2<f64>>().ok()?),
    }
}

/// A contiguous vector of either width.
#[derive(FromPyObject)]
pub enum Numbers<'py> {
    F32(Vector<'py>),
    F64(Vector<'py, f64>),
}

impl Numbers<'_> {
    fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::F32(array) => cells(array)?.into(),
            Self::F64(array) => cells(array)?.into(),
        })
    }
}

/// An array in CUDA memory, with the object that keeps it alive.
#[pyclass(frozen, module = "focalboost._core")]
pub struct CudaArray {
    pub array: focalboost::data::CudaArray,
    _owner: Py<PyAny>,
}

#[pymethods]
impl CudaArray {
    #[new]
    fn new(owner: Py<PyAny>, pointer: u64, is_f64: bool, shape: [usize; 2], strides: [usize; 2], stream: u64) -> Self {
        let element = if is_f64 { Element::F64 } else { Element::F32 };
        // SAFETY: these come from the owner's `__cuda_array_interface__`, which promises them while the owner lives.
        let array = unsafe { focalboost::data::CudaArray::new(pointer, element, shape, strides, stream) };
        Self { array, _owner: owner }
    }
}

/// Features in one of the forms that `_features.py` makes.
pub enum Table<'py> {
    Dense(Bound<'py, PyAny>),
    Frame(Bound<'py, Encoded>),
    Sparse((Vector<'py, u64>, Vector<'py, u32>, Numbers<'py>, usize)),
    Cuda(Bound<'py, CudaArray>),
}

impl<'py> FromPyObject<'_, 'py> for Table<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(if let Ok(array) = object.cast::<CudaArray>() {
            Self::Cuda(array.to_owned())
        } else if let Ok(frame) = object.cast::<Encoded>() {
            Self::Frame(frame.to_owned())
        } else if object.is_instance_of::<pyo3::types::PyTuple>() {
            Self::Sparse(object.extract()?)
        } else {
            Self::Dense(object.to_owned())
        })
    }
}

impl Table<'_> {
    pub fn features(&self) -> Outcome<Features<'_>> {
        let matrix = match self {
            Self::Dense(array) => {
                plain_matrix(array).ok_or_else(|| PyValueError::new_err("the features are not a matrix of floats"))?
            }
            Self::Frame(frame) => frame.get().0.matrix(),
            Self::Sparse((starts, indices, values, columns)) => {
                Matrix::sparse(cells(starts)?, cells(indices)?, values.values()?, *columns)
            }
            Self::Cuda(array) => return Ok(array.get().array.into()),
        };
        Ok(matrix?.into())
    }
}

/// Features, labels, and optional weights and base margins.
#[derive(FromPyObject)]
pub struct Examples<'py>(Table<'py>, Vector<'py>, Option<Vector<'py>>, Option<Vector<'py>>);

impl Examples<'_> {
    pub fn dataset(&self, schema: &Schema) -> Outcome<Dataset<'_>> {
        let mut data = Dataset::of_schema(self.0.features()?, cells(&self.1)?, schema.clone())?;
        data = self.2.as_ref().map(cells).transpose()?.into_iter().try_fold(data, Dataset::with_weights)?;
        Ok(self.3.as_ref().map(cells).transpose()?.into_iter().try_fold(data, Dataset::with_base_margin)?)
    }
}
