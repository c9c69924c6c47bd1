//! Frames, read by the code that reads files.

use focalboost::table::{self, Decimal, FloatColumns};
use focalboost::{Matrix, Threads};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::plain_matrix;
use crate::columns::Column;
use crate::errors::Outcome;
use crate::settings;

/// A frame's features.
#[pyclass(frozen, module = "focalboost._core")]
pub struct Encoded(pub table::Encoded);

#[pymethods]
impl Encoded {
    #[getter]
    fn warnings(&self) -> &[String] {
        &self.0.warnings
    }
}

fn frame(columns: &[PyRef<Column>], names: Option<Vec<String>>) -> Outcome<table::Frame> {
    let named = |(at, column): (usize, &PyRef<Column>)| {
        let name = names.as_ref().and_then(|names| names.get(at)).map_or("", String::as_str);
        ((*column.field).clone().with_name(name).into(), column.arrays.clone())
    };
    let frame = table::Frame::new(columns.iter().enumerate().map(named).collect())?;
    Ok(if names.is_some() { frame } else { frame.without_names() })
}

fn matrix<'a>(array: &'a Bound<PyAny>) -> Outcome<Matrix<'a>> {
    Ok(plain_matrix(array).ok_or_else(|| PyValueError::new_err("the features are not a matrix of floats"))??)
}

/// The features of a training frame, and its schema as JSON.
#[pyfunction]
pub fn learn_frame(
    py: Python,
    columns: Vec<PyRef<Column>>,
    names: Option<Vec<String>>,
    kinds: (Vec<usize>, Vec<usize>),
    has_decimal_comma: Option<bool>,
    n_jobs: Option<i32>,
) -> Outcome<(Encoded, String)> {
    let decimal = has_decimal_comma.map(|is_comma| if is_comma { Decimal::Comma } else { Decimal::Point });
    let (frame, (categorical, numeric)) = (frame(&columns, names)?.with_decimal(decimal), kinds);
    let (encoded, schema) = py.detach(|| frame.learn(&categorical, &numeric, Threads::from_jobs(n_jobs)))?;
    Ok((Encoded(encoded), serde_json::to_string(&schema).expect("every key is a string or an integer")))
}

/// The readings of a training matrix as JSON, and the warnings.
#[pyfunction]
pub fn learn_floats(
    array: &Bound<PyAny>,
    names: Option<Vec<String>>,
    n_jobs: Option<i32>,
) -> Outcome<(String, Vec<String>)> {
    let matrix = matrix(array)?;
    let columns = FloatColumns::new(&matrix, names)?;
    let (readings, warnings) = array.py().detach(|| columns.learn(Threads::from_jobs(n_jobs)))?;
    Ok((serde_json::to_string(&readings).expect("every key is a string"), warnings))
}

#[pyclass(frozen, module = "focalboost._core")]
pub struct Encoder(table::Encoder);

#[pymethods]
impl Encoder {
    #[new]
    fn new(schema: &str, features: usize) -> Outcome<Self> {
        Ok(Self(table::Encoder::new(&settings::schema(schema)?, features)?))
    }

    /// The features in these columns, which are in the model's order.
    fn encode(
        &self,
        py: Python,
        columns: Vec<PyRef<Column>>,
        names: Option<Vec<String>>,
        n_jobs: Option<i32>,
    ) -> Outcome<Encoded> {
        let frame = frame(&columns, names)?;
        Ok(Encoded(py.detach(|| frame.encode(&self.0, Threads::from_jobs(n_jobs)))?))
    }

    /// The warnings about a matrix of the model's features.
    fn warnings(&self, array: &Bound<PyAny>, names: Option<Vec<String>>) -> Outcome<Vec<String>> {
        Ok(FloatColumns::new(&matrix(array)?, names)?.warnings(&self.0))
    }
}
