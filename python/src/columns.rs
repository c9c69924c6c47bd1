//! The columns of a frame as Arrow's arrays: through the Arrow C stream interface, or from NumPy's arrays and Python's
//! objects, in which pandas keeps most columns.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::types::*;
use arrow_array::{
    ArrayReader, ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array, LargeStringArray,
    PrimitiveArray,
};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use focalboost::table::Frame;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyInt, PyList, PySet, PyString};

use crate::arrays::{Vector, cells};

/// One column, without its name.
#[pyclass(frozen, module = "focalboost._core")]
pub struct Column {
    pub field: FieldRef,
    pub arrays: Vec<ArrayRef>,
}

fn unreadable(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!("it cannot be read through Arrow: {error}"))
}

impl Column {
    fn of(array: ArrayRef) -> Self {
        Self { field: Field::new("", array.data_type().clone(), true).into(), arrays: vec![array] }
    }
}

#[pymethods]
impl Column {
    /// From anything that has `__arrow_c_stream__`.
    #[staticmethod]
    fn from_stream(source: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: the interface promises that a capsule of this name holds an ArrowArrayStream. This moves the stream
        // out and marks the capsule's as released, so that it is released only once.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(unreadable)?;
        let field = reader.field().clone();
        // The source's own threads may need the interpreter to make the next array.
        let arrays = source.py().detach(|| reader.collect::<Result<_, _>>()).map_err(unreadable)?;
        Ok(Self { field, arrays })
    }

    /// From the bytes of an aligned array, which are not copied, and NumPy's code for its type.
    #[staticmethod]
    fn from_numpy(bytes: Vector<u8>, dtype: &str, missing: Option<Vector<bool>>) -> PyResult<Self> {
        let nulls = missing.as_ref().map(cells).transpose()?.map(|missing| missing.iter().map(|&it| !it).collect());
        let view = cells(&bytes)?;
        let owner = Arc::new(AssertUnwindSafe(bytes.clone().unbind()));
        // SAFETY: the owner keeps the array, and so these bytes, alive for as long as the buffer lives.
        let buffer = unsafe { Buffer::from_custom_allocation(NonNull::from(view).cast(), view.len(), owner) };
        let convert = match dtype {
            "b1" => |bytes: Buffer, nulls: Option<NullBuffer>| -> Result<ArrayRef, ArrowError> {
                let truths = PrimitiveArray::<UInt8Type>::try_new(bytes.into(), nulls)?;
                Ok(Arc::new(BooleanArray::from_unary(&truths, |byte| byte != 0)))
            },
            "i1" => primitive::<Int8Type>,
            "i2" => primitive::<Int16Type>,
            "i4" => primitive::<Int32Type>,
            "i8" => primitive::<Int64Type>,
            "u1" => primitive::<UInt8Type>,
            "u2" => primitive::<UInt16Type>,
            "u4" => primitive::<UInt32Type>,
            "u8" => primitive::<UInt64Type>,
            "f2" => primitive::<Float16Type>,
            "f4" => primitive::<Float32Type>,
            "f8" => primitive::<Float64Type>,
            "M8[us]" => primitive::<TimestampMicrosecondType>,
            "m8[us]" => primitive::<DurationMicrosecondType>,
            _ => return Err(PyValueError::new_err(format!("it holds {dtype}, not numbers, text or categories"))),
        };
        convert(buffer, nulls).map(Self::of).map_err(unreadable)
    }

    /// From objects, of which None and NaN are missing. Unless they are all numbers or all booleans, they are text.
    #[staticmethod]
    fn from_objects(objects: &Bound<PyList>) -> PyResult<Self> {
        let objects: Vec<Bound<PyAny>> = objects.iter().collect();
        let values: Vec<Object> = objects.iter().map(Object::new).collect::<PyResult<_>>()?;
        let all =
            |is_of_kind: fn(&Object) -> bool| values.iter().all(|it| matches!(it, Object::Missing) || is_of_kind(it));
        let values = values.iter();
        Ok(Self::of(if all(|it| matches!(it, Object::Bool(_))) {
            Arc::new(BooleanArray::from_iter(values.map(|it| if let Object::Bool(it) = *it { Some(it) } else { None })))
        } else if all(|it| matches!(it, Object::Integer(_))) {
            Arc::new(Int64Array::from_iter(
                values.map(|it| if let Object::Integer(it) = *it { Some(it) } else { None }),
            ))
        } else if all(|it| it.number().is_some()) {
            Arc::new(Float64Array::from_iter(values.map(Object::number)))
        } else {
            Arc::new(LargeStringArray::from_iter(values.map(Object::text)))
        }))
    }

    /// From each row's position among the categories, or -1.
    #[staticmethod]
    fn from_codes(codes: Vector<i32>, categories: &Self, is_ordered: bool) -> PyResult<Self> {
        let codes = cells(&codes)?;
        let keys = Int32Array::new(codes.to_vec().into(), Some(codes.iter().map(|&code| code >= 0).collect()));
        let [values] = &categories.arrays[..] else {
            return Err(PyValueError::new_err("its categories are in pieces"));
        };
        let column = Self::of(Arc::new(DictionaryArray::try_new(keys, values.clone()).map_err(unreadable)?));
        // Tools that take no names are given these codes.
        let metadata = HashMap::from([(Frame::KEEPS_CODES.to_owned(), String::new())]);
        Ok(Self {
            field: (*column.field).clone().with_dict_is_ordered(is_ordered).with_metadata(metadata).into(),
            ..column
        })
    }

    /// The named columns in the stream of a table.
    fn fields(&self) -> PyResult<Vec<(String, Self)>> {
        let DataType::Struct(fields) = self.field.data_type() else {
            return Err(PyValueError::new_err("X must be a table of rows and features, not one column"));
        };
        let arrays = |at: usize| self.arrays.iter().map(|batch| batch.as_struct().column(at).clone()).collect();
        let named =
            |(at, field): (usize, &FieldRef)| (field.name().clone(), Self { field: field.clone(), arrays: arrays(at) });
        Ok(fields.iter().enumerate().map(named).collect())
    }
}

fn primitive<T: ArrowPrimitiveType>(bytes: Buffer, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
    let length = bytes.len() / size_of::<T::Native>();
    // NumPy does not align an empty array.
    let is_aligned = bytes.as_ptr().cast::<T::Native>().is_aligned();
    let bytes = if is_aligned { bytes } else { Buffer::from_slice_ref(bytes.as_slice()) };
    Ok(Arc::new(PrimitiveArray::<T>::try_new(ScalarBuffer::new(bytes, 0, length), nulls)?))
}

enum Object<'a> {
    Missing,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(std::borrow::Cow<'a, str>),
}

impl<'a> Object<'a> {
    fn new(object: &'a Bound<PyAny>) -> PyResult<Self> {
        let is_container = || {
            object.is_instance_of::<PyList>()
                || object.is_instance_of::<PyDict>()
                || object.is_instance_of::<PySet>()
                || object.is_instance_of::<numpy::PyUntypedArray>()
        };
        Ok(if let Ok(text) = object.cast::<PyString>() {
            Self::Text(text.to_string_lossy())
        } else if object.is_none() {
            Self::Missing
        } else if let Ok(float) = object.cast::<pyo3::types::PyFloat>() {
            Self::float(float.value())
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Self::Text(String::from_utf8_lossy(bytes.as_bytes()))
        } else if is_container() {
            let kind = object.get_type().name()?;
            return Err(PyValueError::new_err(format!("it holds a {kind}, not numbers, text or categories")));
        } else if let Ok(truth) = object.extract() {
            Self::Bool(truth)
        } else if let Ok(integer) = object.extract() {
            Self::Integer(integer)
        } else if let (false, Ok(float)) = (object.is_instance_of::<PyInt>(), object.extract()) {
            Self::float(float)
        } else {
            Self::Text(object.str()?.to_string_lossy().into_owned().into())
        })
    }

    fn float(value: f64) -> Self {
        if value.is_nan() { Self::Missing } else { Self::Float(value) }
    }

    fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    fn text(&self) -> Option<std::borrow::Cow<'_, str>> {
        match self {
            Self::Missing => None,
            Self::Bool(value) => Some(value.to_string().into()),
            Self::Integer(value) => Some(value.to_string().into()),
            Self::Float(value) => Some(value.to_string().into()),
            Self::Text(text) => Some(text.as_ref().into()),
        }
    }
}
