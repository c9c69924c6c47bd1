//! XGBoost's matrices and boosters as owned values.

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use serde_json::{Value, json};

use super::library::{Handle, Library};
use crate::data::{Layout, Values};
use crate::error::ensure;
use crate::{Error, Matrix, Result, Schema, Threads};

/// Calls one of the library's functions, and returns its failure.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        $library.check(($library.functions.$name)($($argument),*))
    };
}

fn c_text(text: impl ToString) -> Result<CString> {
    CString::new(text.to_string()).map_err(|_| Error::Parameter("an XGBoost parameter holds a NUL character".into()))
}

/// NumPy's array interface for host memory. XGBoost reads through it only during the call that receives it.
fn interface<T>(values: &[T], shape: [usize; 2], strides: [usize; 2]) -> Result<CString> {
    let (size, address) = (size_of::<T>(), values.as_ptr() as usize);
    c_text(
        json!({"data": [address, true], "shape": shape, "strides": strides.map(|stride| stride * size), "typestr": format!("<f{size}"), "version": 3}),
    )
}

fn vector(values: &[f32]) -> Result<CString> {
    interface(values, [values.len(), 1], [1, 1])
}

/// A `DMatrix`.
pub(super) struct DMatrix {
    library: &'static Library,
    handle: Handle,
}

// SAFETY: XGBoost ties no handle to the thread that made it.
unsafe impl Send for DMatrix {}

/// What XGBoost keeps of some rows.
pub(super) struct Source<'a> {
    pub features: &'a Matrix<'a>,
    pub schema: &'a Schema,
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub threads: Threads,
}

impl DMatrix {
    /// A matrix of bins if `max_bin` is given, which is quicker and smaller but serves only `hist`; else of values.
    pub fn new(library: &'static Library, source: &Source, max_bin: Option<usize>) -> Result<Self> {
        let (features, shape) = (source.features, [source.features.rows(), source.features.columns()]);
        let array = match &features.layout {
            Layout::Strided { values: Values::F32(values), strides } => interface(values, shape, *strides)?,
            Layout::Strided { values: Values::F64(values), strides } => interface(values, shape, *strides)?,
            // Dense, because XGBoost would take a sparse matrix's zeros for missing values.
            _ => {
                let dense = features.select_rows(&(0..shape[0] as u32).collect::<Vec<_>>(), source.threads)?;
                return Self::new(library, &Source { features: &dense, ..*source }, max_bin);
            }
        };
        let config = c_text(format!(
            r#"{{"missing": NaN, "nthread": {}, "max_bin": {}}}"#,
            source.threads.count(),
            max_bin.unwrap_or(256)
        ))?;
        let mut matrix = Self { library, handle: null_mut() };
        if max_bin.is_none() {
            // SAFETY: the array describes `features`, which outlives the call.
            unsafe { call!(library, XGDMatrixCreateFromDense(array.as_ptr(), config.as_ptr(), &mut matrix.handle)) }?;
            return matrix.describe(source).map(|()| matrix);
        }
        let mut proxy = Self { library, handle: null_mut() };
        // SAFETY: the handle is a place to write to.
        unsafe { call!(library, XGProxyDMatrixCreate(&mut proxy.handle)) }?;
        let load = || {
            // SAFETY: the array describes `features`, which outlives the proxy.
            unsafe { call!(library, XGProxyDMatrixSetDataDense(proxy.handle, array.as_ptr())) }?;
            proxy.describe(source)
        };
        Self::quantile(&proxy, &load, &config)
    }

    /// Bins the one batch that `load` places in the proxy.
    fn quantile(proxy: &Self, load: &dyn Fn() -> Result<()>, config: &CString) -> Result<Self> {
        struct Batch<'a> {
            load: &'a dyn Fn() -> Result<()>,
            is_spent: bool,
            outcome: Result<()>,
        }
        extern "C" fn reset(batch: Handle) {
            // SAFETY: XGBoost passes back the pointer to the batch below, during the call that received it.
            unsafe { &mut *batch.cast::<Batch>() }.is_spent = false;
        }
        extern "C" fn next(batch: Handle) -> c_int {
            // SAFETY: as in `reset`.
            let batch = unsafe { &mut *batch.cast::<Batch>() };
            if std::mem::replace(&mut batch.is_spent, true) || batch.outcome.is_err() {
                return 0;
            }
            batch.outcome = (batch.load)();
            batch.outcome.is_ok().into()
        }
        let (library, mut batch) = (proxy.library, Batch { load, is_spent: false, outcome: Ok(()) });
        let (state, mut matrix) = ((&raw mut batch).cast(), Self { library, handle: null_mut() });
        // SAFETY: the callbacks match the state, which outlives the call.
        let made = unsafe {
            call!(
                library,
                XGQuantileDMatrixCreateFromCallback(
                    state,
                    proxy.handle,
                    null_mut(),
                    reset,
                    next,
                    config.as_ptr(),
                    &mut matrix.handle
                )
            )
        };
        batch.outcome.and(made).map(|()| matrix)
    }

    /// Attaches labels, the kinds of the features, and the weights, which here shape only the cuts.
    fn describe(&self, source: &Source) -> Result<()> {
        for (field, values) in [(c"label", Some(source.labels)), (c"weight", source.weights)] {
            let Some(array) = values.map(vector).transpose()? else { continue };
            // SAFETY: XGBoost copies the values during the call.
            unsafe { call!(self.library, XGDMatrixSetInfoFromInterface(self.handle, field.as_ptr(), array.as_ptr())) }?;
        }
        if source.schema.categories.is_empty() {
            return Ok(());
        }
        let kind = |feature| if source.schema.categories.contains_key(&feature) { c"c" } else { c"float" }.as_ptr();
        let kinds: Vec<_> = (0..source.features.columns()).map(kind).collect();
        // SAFETY: these are as many static C strings as stated.
        unsafe {
            call!(
                self.library,
                XGDMatrixSetStrFeatureInfo(self.handle, c"feature_type".as_ptr(), kinds.as_ptr(), kinds.len() as u64)
            )
        }
    }
}

impl Drop for DMatrix {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is ours, and is not used again.
            unsafe { (self.library.functions.XGDMatrixFree)(self.handle) };
        }
    }
}

/// A `Booster`.
pub(super) struct Learner {
    library: &'static Library,
    handle: Handle,
}

// SAFETY: as for `DMatrix`.
unsafe impl Send for Learner {}

impl Learner {
    /// A booster that caches its margins on the given matrices.
    pub fn new<'a>(
        library: &'static Library,
        cached: impl Iterator<Item = &'a DMatrix>,
        params: &[(String, String)],
    ) -> Result<Self> {
        let (handles, mut learner) =
            (cached.map(|matrix| matrix.handle).collect::<Vec<_>>(), Self { library, handle: null_mut() });
        // SAFETY: these are as many live handles as stated.
        unsafe { call!(library, XGBoosterCreate(handles.as_ptr(), handles.len() as u64, &mut learner.handle)) }?;
        if let Some(set_params) = library.set_params {
            let all = c_text(json!({ "params": params }))?;
            // SAFETY: a live handle and a C string.
            return library.check(unsafe { set_params(learner.handle, all.as_ptr()) }).map(|()| learner);
        }
        for (name, value) in params {
            let (name, value) = (c_text(name)?, c_text(value)?);
            // SAFETY: a live handle and two C strings.
            unsafe { call!(library, XGBoosterSetParam(learner.handle, name.as_ptr(), value.as_ptr())) }?;
        }
        Ok(learner)
    }

    /// Every parameter as it takes effect.
    pub fn config(&mut self) -> Result<Value> {
        let (mut length, mut text) = (0, null());
        // SAFETY: on success `text` has `length` bytes until this thread's next call.
        let json = unsafe {
            call!(self.library, XGBoosterSaveJsonConfig(self.handle, &mut length, &mut text))?;
            std::slice::from_raw_parts(text.cast(), length as usize)
        };
        serde_json::from_slice(json)
            .map_err(|error| Error::Xgboost(format!("XGBoost's configuration cannot be read: {error}")))
    }

    /// The margins of a matrix of `rows` rows. `training` applies dropout.
    pub fn margins(&mut self, matrix: &DMatrix, rows: usize, training: bool) -> Result<&[f32]> {
        let config = c_text(
            json!({"type": 1, "training": training, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false}),
        )?;
        let (mut shape, mut dimensions, mut margins) = (null(), 0, null());
        // SAFETY: on success the outputs last until this booster's next call, which the borrow rules out.
        let shape = unsafe {
            call!(
                self.library,
                XGBoosterPredictFromDMatrix(
                    self.handle,
                    matrix.handle,
                    config.as_ptr(),
                    &mut shape,
                    &mut dimensions,
                    &mut margins
                )
            )?;
            std::slice::from_raw_parts(shape, dimensions as usize)
        };
        ensure!(
            shape.iter().product::<u64>() == rows as u64,
            Parameter,
            "these XGBoost parameters give more than one margin a row"
        );
        // SAFETY: as above, with the length just checked.
        Ok(unsafe { std::slice::from_raw_parts(margins, rows) })
    }

    /// Adds one round from these gradients.
    pub fn boost(&mut self, matrix: &DMatrix, round: usize, grad: &[f32], hess: &[f32]) -> Result<()> {
        let (grad, hess) = (vector(grad)?, vector(hess)?);
        // SAFETY: XGBoost checks the arrays' lengths against the matrix, and copies them during the call.
        unsafe {
            call!(
                self.library,
                XGBoosterTrainOneIter(self.handle, matrix.handle, round as c_int, grad.as_ptr(), hess.as_ptr())
            )
        }
    }

    /// A booster of the first rounds.
    pub fn first_rounds(&mut self, rounds: usize) -> Result<Self> {
        let mut slice = Self { library: self.library, handle: null_mut() };
        // SAFETY: a live handle, and a place to write to.
        unsafe { call!(self.library, XGBoosterSlice(self.handle, 0, rounds as c_int, 1, &mut slice.handle)) }
            .map(|()| slice)
    }

    /// The model as JSON.
    pub fn json(&mut self) -> Result<Vec<u8>> {
        let (mut length, mut text) = (0, null());
        // SAFETY: on success `text` has `length` bytes until this thread's next call.
        unsafe {
            call!(
                self.library,
                XGBoosterSaveModelToBuffer(self.handle, cr#"{"format": "json"}"#.as_ptr(), &mut length, &mut text)
            )?;
            Ok(std::slice::from_raw_parts(text.cast(), length as usize).to_vec())
        }
    }
}

impl Drop for Learner {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is ours, and is not used again.
            unsafe { (self.library.functions.XGBoosterFree)(self.handle) };
        }
    }
}
