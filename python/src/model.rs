//! Trained models: prediction, files and pickling.

use std::path::PathBuf;

use focalboost::backend::gpu;
use focalboost::{Backend, Error, Features, Result, Threads};
use numpy::npyffi::NPY_ORDER::NPY_FORTRANORDER;
use numpy::prelude::*;
use numpy::{PyArray2, PyArray3};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::arrays::{CudaArray, Table, Vector, cells, filled, plain_matrix};
use crate::errors::{Outcome, carry};
use crate::settings::named;

/// What a prediction gives.
#[pyclass(frozen, from_py_object, module = "focalboost._core")]
#[derive(Clone, Copy)]
pub enum Output {
    /// A vector of margins, or a column for each of more than two classes.
    Margins,
    /// A column of probabilities for the negative class, and one for the positive; or one for each of more.
    Probabilities,
    /// The number of each row's class. Of two, the positive is 1.
    Classes,
}

fn check_signals() -> Result<()> {
    Python::attach(|py| py.check_signals()).map_err(carry)
}

#[pyclass(frozen, module = "focalboost._core")]
pub struct Model(pub focalboost::Model);

impl Model {
    fn output<'py>(
        &self,
        py: Python<'py>,
        rows: usize,
        output: Output,
        threads: Threads,
        write_margins: impl Fn(&mut [f32]) -> Result<()> + Sync,
    ) -> Outcome<Bound<'py, PyAny>> {
        // Handing the GIL over would take longer than one row does.
        let run = |work: &mut (dyn FnMut() -> Result<()> + Send)| if rows == 1 { work() } else { py.detach(work) };
        if let outputs @ 2.. = self.0.outputs() {
            let mut table = vec![0.0; outputs * rows];
            run(&mut || write_margins(&mut table))?;
            if !matches!(output, Output::Margins) {
                table = py.detach(|| self.0.probabilities_of(table))?;
            }
            return Ok(match output {
                Output::Classes => self.0.classes_of(&table).into_pyarray(py).into_any(),
                _ => table.into_pyarray(py).reshape_with_order([rows, outputs], NPY_FORTRANORDER)?.into_any(),
            });
        }
        if let Output::Margins = output {
            return Ok(filled(py, rows, |out| Ok(run(&mut || write_margins(out))?))?.into_any());
        }
        let both = filled(py, [rows, 2], |out| {
            let (negative, positive) = out.split_at_mut(rows);
            Ok(run(&mut || {
                write_margins(negative)?;
                Backend::cpu().with_threads(threads).probabilities(&self.0.loss(), negative, positive)?;
                negative.iter_mut().zip(&*positive).for_each(|(negative, positive)| *negative = 1.0 - positive);
                Ok(())
            })?)
        })?;
        Ok(match output {
            Output::Classes => {
                let predicted = cells(&both)?[rows..].iter().map(|&probability| self.0.is_positive(probability).into());
                predicted.collect::<Vec<isize>>().into_pyarray(py).into_any()
            }
            _ => both.into_any(),
        })
    }

    fn of_features<'py>(
        &self,
        py: Python<'py>,
        (features, base_margin): (&Features, Option<&[f32]>),
        output: Output,
        device: &str,
        threads: Threads,
    ) -> Outcome<Bound<'py, PyAny>> {
        let device = device.parse()?;
        self.output(py, features.rows(), output, threads, |out| {
            self.0.write_margins_while(features, out, device, threads, &check_signals)?;
            out.iter_mut().zip(base_margin.unwrap_or_default()).for_each(|(margin, base)| *margin += base);
            Ok(())
        })
    }
}

impl Model {
    /// The command keeps the spelling of a file's `True` and `False`, which in a frame of that file are booleans. A
    /// model of format 1, which has no parameters, goes on predicting the words.
    fn classes(&self) -> Vec<serde_json::Value> {
        let classes = &self.0.schema().classes;
        let is_from_a_file = self.0.file_layout().is_some() && !self.0.params().is_empty();
        match Vec::from_iter(classes.iter().map(|class| class.to_string().to_lowercase().parse::<bool>()))[..] {
            [Ok(negative), Ok(positive)] if is_from_a_file => vec![negative.into(), positive.into()],
            _ => classes.iter().map(|class| serde_json::json!(class)).collect(),
        }
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_json(py: Python, json: &[u8]) -> Outcome<Self> {
        Ok(Self(py.detach(|| focalboost::Model::from_json(json))?))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> Outcome<Self> {
        Ok(Self(py.detach(|| focalboost::Model::load(path))?))
    }

    fn save(&self, py: Python, path: PathBuf) -> Outcome<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    fn to_ubjson<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.to_ubjson()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Bound<'py, PyBytes>,)) {
        (py.get_type::<Self>(), (self.to_ubjson(py),))
    }

    #[getter]
    fn schema(&self) -> String {
        let mut schema = serde_json::json!(self.0.schema());
        schema["classes"] = self.classes().into();
        schema.to_string()
    }

    #[getter]
    fn trees(&self) -> usize {
        self.0.trees().len()
    }

    #[getter]
    fn features(&self) -> usize {
        self.0.features()
    }

    /// The parameters of its fit as JSON, the classifier's own among them.
    #[getter]
    fn params(&self) -> Outcome<String> {
        let mut all = focalboost::Params::of_model(&self.0)?.as_given();
        all.extend(self.0.params().clone());
        if let Some(pos_label) = all.get_mut("pos_label") {
            *pos_label = self.classes().remove(1);
        }
        Ok(serde_json::Value::from(all).to_string())
    }

    #[getter]
    fn default_threshold(&self) -> Option<f64> {
        self.0.default_threshold()
    }

    /// The gamma and alpha of the loss that turns its margins into probabilities.
    #[getter]
    fn loss(&self) -> (f64, f64) {
        (self.0.loss().focal_gamma(), self.0.loss().imbalance_alpha())
    }

    #[getter]
    fn threshold(&self) -> Option<f64> {
        self.0.threshold()
    }

    fn with_threshold(&self, threshold: Option<f64>) -> Outcome<Self> {
        let mut model = self.0.clone();
        model.set_threshold(threshold)?;
        Ok(Self(model))
    }

    fn importances<'py>(&self, py: Python<'py>, kind: &str) -> Outcome<Vector<'py, f64>> {
        Ok(self.0.importances(named("importance_type", kind)?).into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: Table<'py>,
        output: Output,
        device: &str,
        n_jobs: Option<i32>,
        base_margin: Option<Vector<'py>>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let (features, base_margin) = (table.features()?, base_margin.as_ref().map(cells).transpose()?);
        let wanted = features.rows() * self.0.outputs();
        if base_margin.is_some_and(|all| all.len() != wanted || !all.iter().all(|base| base.is_finite())) {
            return Err(Error::Data(format!("base_margin must hold {wanted} finite values")).into());
        }
        self.of_features(py, (&features, base_margin), output, device, Threads::from_jobs(n_jobs))
    }

    /// The same for an array that needs no conversion and draws no complaint. For anything else, none.
    fn predict_plain<'py>(
        &self,
        array: &Bound<'py, PyAny>,
        output: Output,
        device: &str,
        n_jobs: Option<i32>,
    ) -> Outcome<Option<Bound<'py, PyAny>>> {
        let (py, threads, columns) = (array.py(), Threads::from_jobs(n_jobs), self.0.features());
        let one_row = array
            .cast_exact::<PyArray2<f32>>()
            .ok()
            .filter(|array| array.shape() == [1, columns] && self.0.outputs() == 1);
        if let Some(row) = one_row.and_then(|array| cells(array).ok()) {
            let write = |out: &mut [f32]| self.0.margin_of_row(row).map(|margin| out[0] = margin);
            return self.output(py, 1, output, threads, write).map(Some);
        }
        let matrix = plain_matrix(array).and_then(Result::ok);
        let matrix = matrix.filter(|matrix| matrix.rows() > 0 && matrix.columns() == columns);
        matrix.map(|matrix| self.of_features(py, (&matrix.into(), None), output, device, threads)).transpose()
    }

    fn contributions<'py>(
        &self,
        py: Python<'py>,
        table: Table<'py>,
        n_jobs: Option<i32>,
    ) -> Outcome<Bound<'py, PyArray3<f32>>> {
        let features = table.features()?;
        let all = py.detach(|| self.0.contributions_while(&features, Threads::from_jobs(n_jobs), &check_signals))?;
        Ok(all.into_pyarray(py).reshape([self.0.outputs(), features.rows(), self.0.features() + 1])?)
    }

    fn leaves<'py>(
        &self,
        py: Python<'py>,
        table: Table<'py>,
        n_jobs: Option<i32>,
    ) -> Outcome<Bound<'py, PyArray2<u32>>> {
        let features = table.features()?;
        let all = py.detach(|| self.0.leaves_while(&features, Threads::from_jobs(n_jobs), &check_signals))?;
        Ok(all.into_pyarray(py).reshape([features.rows(), self.0.trees().len()])?)
    }

    fn cuda_margins(&self, py: Python, features: &CudaArray, out: &CudaArray) -> Outcome<()> {
        let linear = || Error::Data("a linear model takes features in host memory".into());
        let forest = self.0.forest().ok_or_else(linear)?;
        Ok(py.detach(|| gpu::margins_in_place(forest, self.0.base_margin(), &features.array, &out.array))?)
    }
}
