//! The core's errors as Python exceptions, and Python's as the core's.

use focalboost::Error;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// An exception that `?` makes from either kind of error.
pub struct Failure(PyErr);

pub type Outcome<T> = Result<T, Failure>;

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            Error::Device(_) => PyRuntimeError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            // Given a number, `OSError` becomes the subclass for it.
            Error::Io { path, source } => match source.raw_os_error() {
                Some(number) => PyOSError::new_err((number, source.to_string(), path.into_os_string())),
                None => PyOSError::new_err(message),
            },
            Error::Callback(cause) => cause.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |own| *own),
            _ => PyValueError::new_err(message),
        })
    }
}

/// Carries an exception through the core, which hands it back unchanged.
pub fn carry(error: PyErr) -> Error {
    Error::Callback(Box::new(error))
}
