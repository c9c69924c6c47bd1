//! XGBoost's matrices and boosters as owned values.

use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{null, null_mut};

use serde_json::{Value, json};

use super::library::{Handle, Library};
use crate::backend::gpu::cuda::OWN_STREAM;
use crate::data::{CudaArray, Layout, Values};
use crate::error::ensure;
use crate::{Error, Features, Matrix, Result, Schema, Threads};

/// Calls one of the library's functions, and returns its failure.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        $library.check(($library.functions.$name)($($argument),*))
    };
}

fn c_text(text: impl ToString) -> Result<CString> {
    CString::new(text.to_string()).map_err(|_| Error::Parameter("an XGBoost parameter holds a NUL character".into()))
}

/// NumPy's array interface, or its CUDA form. XGBoost reads through it only during the call that receives it.
pub(super) struct Interface<'a> {
    text: CString,
    cells: usize,
    is_cuda: bool,
    memory: PhantomData<&'a ()>,
}

impl<'a> Interface<'a> {
    fn new(address: u64, size: usize, shape: [usize; 2], strides: [usize; 2], is_cuda: bool) -> Result<Self> {
        let strides = strides.map(|stride| stride * size);
        let kind = format!("<f{size}");
        let mut fields = json!({"data": [address, true], "shape": shape, "strides": strides, "typestr": kind});
        fields["version"] = 3.into();
        if is_cuda {
            fields["stream"] = OWN_STREAM.into();
        }
        Ok(Self { text: c_text(fields)?, cells: shape[0] * shape[1], is_cuda, memory: PhantomData })
    }

    fn host<T>(values: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Result<Self> {
        Self::new(values.as_ptr() as u64, size_of::<T>(), shape, strides, false)
    }

    pub fn vector(values: &'a [f32]) -> Result<Self> {
        Self::host(values, [values.len(), 1], [1, 1])
    }

    /// A row's value for each output, from all the rows of one output after another.
    pub fn by_output(values: &'a [f32], rows: usize) -> Result<Self> {
        Self::host(values, [rows, values.len() / rows], [1, rows])
    }

    /// For an array that is ready on this thread's stream.
    pub fn cuda(array: &CudaArray) -> Result<Self> {
        Self::new(array.pointer, array.element.size(), array.shape, array.strides, true)
    }

    fn as_ptr(&self) -> *const c_char {
        self.text.as_ptr()
    }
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
    pub features: &'a Features<'a>,
    pub schema: &'a Schema,
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub threads: Threads,
}

impl DMatrix {
    /// A matrix of bins if `max_bin` is given, which is quicker and smaller but serves only `hist`; else of values.
    pub fn new(library: &'static Library, source: &Source, max_bin: Option<usize>) -> Result<Self> {
        let shape = [source.features.rows(), source.features.columns()];
        let array = match source.features {
            Features::Cuda(array) => Interface::cuda(array)?,
            Features::Host(features) => match &features.layout {
                Layout::Strided { values: Values::F32(values), strides } => Interface::host(values, shape, *strides)?,
                Layout::Strided { values: Values::F64(values), strides } => Interface::host(values, shape, *strides)?,
                // Dense, because XGBoost would take a sparse matrix's zeros for missing values.
                _ => {
                    let dense = Matrix::row_major(features.dense_rows(0..shape[0], source.threads)?, shape[1])?;
                    return Self::new(library, &Source { features: &dense.into(), ..*source }, max_bin);
                }
            },
        };
        let functions = &library.functions;
        let (create, set_data) = if array.is_cuda {
            (functions.XGDMatrixCreateFromCudaArrayInterface, functions.XGProxyDMatrixSetDataCudaArrayInterface)
        } else {
            (functions.XGDMatrixCreateFromDense, functions.XGProxyDMatrixSetDataDense)
        };
        let config = c_text(format!(
            r#"{{"missing": NaN, "nthread": {}, "max_bin": {}}}"#,
            source.threads.count(),
            max_bin.unwrap_or(256)
        ))?;
        let mut matrix = Self { library, handle: null_mut() };
        if max_bin.is_none() {
            // SAFETY: the array describes the features, which outlive the call.
            library.check(unsafe { create(array.as_ptr(), config.as_ptr(), &mut matrix.handle) })?;
            return matrix.describe(source).map(|()| matrix);
        }
        let proxy = Self::proxy(library)?;
        let load = || {
            // SAFETY: the array describes the features, which outlive the proxy.
            library.check(unsafe { set_data(proxy.handle, array.as_ptr()) })?;
            proxy.describe(source)
        };
        Self::quantile(&proxy, &load, &config)
    }

    /// A matrix that only refers to data elsewhere.
    pub fn proxy(library: &'static Library) -> Result<Self> {
        let mut proxy = Self { library, handle: null_mut() };
        // SAFETY: the handle is a place to write to.
        unsafe { call!(library, XGProxyDMatrixCreate(&mut proxy.handle)) }.map(|()| proxy)
    }

    pub fn set(&self, field: &CStr, values: &Interface) -> Result<()> {
        // SAFETY: XGBoost copies the values during the call, or queues that on this thread's stream.
        unsafe { call!(self.library, XGDMatrixSetInfoFromInterface(self.handle, field.as_ptr(), values.as_ptr())) }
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
            values.map_or(Ok(()), |values| self.set(field, &Interface::vector(values)?))?;
        }
        if source.schema.categories.is_empty() {
            return Ok(());
        }
        let kind =
            |feature| if source.schema.unordered_categories(feature).is_some() { c"c" } else { c"float" }.as_ptr();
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

    /// Makes one of XGBoost's predictions of `wanted` margins. `call` receives the settings and the places for the
    /// shape, its length and the result, which last until this booster's next call.
    fn predict(
        &self,
        wanted: usize,
        rounds: Range<usize>,
        training: bool,
        call: impl FnOnce(*const c_char, &mut *const u64, &mut u64, &mut *const f32) -> c_int,
    ) -> Result<*const f32> {
        let Range { start, end } = rounds;
        let config = c_text(format!(
            r#"{{"type": 1, "training": {training}, "iteration_begin": {start}, "iteration_end": {end},
                "strict_shape": false, "missing": NaN, "cache_id": 0}}"#
        ))?;
        let (mut shape, mut dimensions, mut margins) = (null(), 0, null());
        self.library.check(call(config.as_ptr(), &mut shape, &mut dimensions, &mut margins))?;
        // SAFETY: on success the shape is on the host, and has this length.
        let count: u64 = unsafe { std::slice::from_raw_parts(shape, dimensions as usize) }.iter().product();
        ensure!(count == wanted as u64, Parameter, "these XGBoost parameters give another number of margins a row");
        Ok(margins)
    }

    /// The `count` margins of a matrix, row after row. `training` applies dropout.
    pub fn margins(&mut self, matrix: &DMatrix, count: usize, training: bool) -> Result<&[f32]> {
        let predict = self.library.functions.XGBoosterPredictFromDMatrix;
        // SAFETY: two live handles, and the arguments that `predict` provides.
        let margins = self.predict(count, 0..0, training, |config, shape, dimensions, out| unsafe {
            predict(self.handle, matrix.handle, config, shape, dimensions, out)
        })?;
        // SAFETY: the length has been checked, and the borrow rules out another call.
        Ok(unsafe { std::slice::from_raw_parts(margins, count) })
    }

    /// The margins plus one round's trees, for features in CUDA memory. The sums are there too, until the next call.
    pub fn add_round(
        &mut self,
        proxy: &DMatrix,
        features: &Interface,
        margins: &Interface,
        round: usize,
    ) -> Result<*const f32> {
        proxy.set(c"base_margin", margins)?;
        let predict = self.library.functions.XGBoosterPredictFromCudaArray;
        // SAFETY: two live handles, an array that outlives the call, and the arguments that `predict` provides.
        self.predict(margins.cells, round..round + 1, false, |config, shape, dimensions, out| unsafe {
            predict(self.handle, features.as_ptr(), config, proxy.handle, shape, dimensions, out)
        })
    }

    /// Adds one round from these gradients and hessians.
    pub fn boost(&mut self, matrix: &DMatrix, round: usize, [grad, hess]: [Interface; 2]) -> Result<()> {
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
