//! Python's parameters and schemas as the core's.

use focalboost::xgboost::Library;
use focalboost::{Engine, Error, Label, Params, Schema};
use pyo3::exceptions::{PyImportError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use serde_json::Value;

use crate::errors::Outcome;

/// A parameter's value. JSON would turn NaN and infinity into null, which for some parameters means the default.
fn to_json(name: &str, value: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let refusal = || PyValueError::new_err(format!("{name} cannot be {value:?}"));
    if depth > 8 {
        Err(refusal())
    } else if value.is_none() {
        Ok(Value::Null)
    } else if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if let Ok(truth) = value.extract::<bool>() {
        Ok(truth.into())
    } else if let Ok(whole) = value.extract::<i128>() {
        serde_json::Number::from_i128(whole).map(Value::Number).ok_or_else(refusal)
    } else if let Ok(entries) = value.cast::<PyDict>() {
        let entry = |(key, item): (Bound<PyAny>, Bound<PyAny>)| {
            Ok((key.to_string(), to_json(&format!("{name}[{key:?}]"), &item, depth + 1)?))
        };
        entries.iter().map(entry).collect::<PyResult<_>>().map(Value::Object)
    } else if let Ok(items) = value.extract::<Vec<Bound<PyAny>>>() {
        items.iter().map(|item| to_json(name, item, depth + 1)).collect()
    } else {
        value.extract().ok().and_then(serde_json::Number::from_f64).map(Value::Number).ok_or_else(refusal)
    }
}

/// Parameters by name, as JSON.
pub fn to_map(given: &Bound<PyDict>) -> PyResult<serde_json::Map<String, Value>> {
    given.iter().map(|(name, value)| Ok((name.to_string(), to_json(name.extract()?, &value, 0)?))).collect()
}

/// The checked parameters. If they ask for the XGBoost engine, it gets this interpreter's XGBoost.
pub fn params(given: &Bound<PyDict>) -> Outcome<Params> {
    let mut params = Params::default();
    let defaults = params.as_given();
    for (name, value) in to_map(given)? {
        if defaults.get(&name) != Some(&value) {
            params.set(&name, value)?;
        }
    }
    let params = params.resolved()?;
    if params.engine == Engine::Xgboost {
        let path = given.py().import("focalboost._xgboost")?.call_method0("library_path")?.extract()?;
        Library::get_or(|| path).map_err(|error| PyImportError::new_err(error.to_string()))?;
    }
    Ok(params)
}

/// Every parameter's default, as JSON.
#[pyfunction]
pub fn default_params() -> String {
    Value::from(Params::auto().as_given()).to_string()
}

/// One of the core's enums by its name.
pub fn named<T: serde::de::DeserializeOwned>(parameter: &str, name: &str) -> Outcome<T> {
    let problem = |error| Error::Parameter(format!("{parameter} cannot be {name:?}: {error}"));
    Ok(serde_json::from_value(name.into()).map_err(problem)?)
}

/// The place of the positive one of two classes, which come as a JSON list, with the rows of each.
#[pyfunction]
pub fn positive_class(classes: &str, rows: [usize; 2]) -> Outcome<usize> {
    let classes: [Label; 2] = serde_json::from_str(classes).map_err(|error| Error::Data(error.to_string()))?;
    Ok(Label::positive_of(classes.each_ref(), rows))
}

/// Refuses more than two distinct labels, which come as a JSON list, if they are plainly no classes.
#[pyfunction]
pub fn check_classes(classes: &str, rows: usize) -> Outcome<()> {
    let classes: Vec<Label> = serde_json::from_str(classes).map_err(|error| Error::Data(error.to_string()))?;
    Ok(Label::check_classes(&classes, rows)?)
}

pub fn schema(json: &str) -> Outcome<Schema> {
    let problem = |error| Error::Data(format!("the names of the features or classes cannot be stored: {error}"));
    Ok(serde_json::from_str(json).map_err(problem)?)
}
