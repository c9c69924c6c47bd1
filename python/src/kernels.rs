//! The loss and histogram kernels.

use focalboost::backend::{NodeRows, Work, gpu};
use focalboost::loss::ClassRows;
use focalboost::{Backend, BinTiles, Device, LossRows, Params, Threads};
use numpy::prelude::*;
use numpy::{PyArray2, PyArray3};
use pyo3::prelude::*;

use crate::arrays::{CudaArray, Vector, cells, filled};
use crate::errors::Outcome;
use crate::settings::named;

/// A loss, and where it works on arrays in host memory. The device is opened on first use, by the process that uses it.
#[pyclass(frozen, module = "focalboost._core")]
pub struct Loss {
    loss: focalboost::Loss,
    device: Device,
    threads: Threads,
}

impl Loss {
    fn backend(&self, threads: Threads) -> focalboost::Result<Backend> {
        Ok(Backend::open_for(self.device, Work::HostArrays)?.with_threads(threads))
    }

    /// Arrays in CUDA memory stay where they are, so no other device may have been asked for.
    fn check_holder(&self, margins: &CudaArray) -> Outcome<()> {
        if self.device != Device::Auto && margins.array.rows() > 0 {
            let holder = gpu::device_of(&margins.array)?;
            if holder != self.device {
                let message = format!("device is {}, but the margins are on {holder}", self.device);
                return Err(focalboost::Error::Parameter(message).into());
            }
        }
        Ok(())
    }
}

fn loss_rows<'a>(margins: &'a Vector, labels: &'a Vector, weights: &'a Option<Vector>) -> Outcome<LossRows<'a>> {
    Ok(LossRows::new(cells(margins)?, cells(labels)?, weights.as_ref().map(cells).transpose()?)?)
}

fn class_rows<'a>(
    margins: &'a Vector,
    labels: &'a Vector,
    weights: &'a Option<Vector>,
    classes: usize,
) -> Outcome<ClassRows<'a>> {
    Ok(ClassRows::new(cells(margins)?, cells(labels)?, weights.as_ref().map(cells).transpose()?, classes)?)
}

#[pymethods]
impl Loss {
    #[new]
    fn new(
        focal_gamma: f64,
        imbalance_alpha: f64,
        hessian: &str,
        device: &str,
        n_jobs: Option<i32>,
        scale_pos_weight: f64,
        focal_gamma_negative: Option<f64>,
    ) -> Outcome<Self> {
        let hessian = named("hessian", hessian)?;
        let loss = Params {
            focal_gamma,
            focal_gamma_negative,
            imbalance_alpha,
            scale_pos_weight,
            hessian,
            ..Params::default()
        }
        .loss()?;
        Ok(Self { loss, device: device.parse()?, threads: Threads::from_jobs(n_jobs) })
    }

    fn gradients<'py>(
        &self,
        margins: Vector<'py>,
        labels: Vector<'py>,
        weights: Option<Vector<'py>>,
        beside_openmp: bool,
    ) -> Outcome<Bound<'py, PyArray2<f32>>> {
        let (py, rows, count) = (margins.py(), loss_rows(&margins, &labels, &weights)?, margins.len());
        // OpenMP's workers spin between a booster's calls, so ours would gain only on a long pass.
        let threads = if beside_openmp { self.threads.for_work(count / 32) } else { self.threads };
        filled(py, [count, 2], |out| {
            let (grad, hess) = out.split_at_mut(count);
            Ok(py.detach(|| self.backend(threads)?.gradients(&self.loss, rows, grad, hess))?)
        })
    }

    /// The gradients and hessians of margins that hold one class after another, in the same order.
    fn softmax_gradients<'py>(
        &self,
        margins: Vector<'py>,
        labels: Vector<'py>,
        weights: Option<Vector<'py>>,
        classes: usize,
    ) -> Outcome<Bound<'py, PyArray2<f32>>> {
        let (py, rows, count) = (margins.py(), class_rows(&margins, &labels, &weights, classes)?, margins.len());
        filled(py, [count, 2], |out| {
            let (grad, hess) = out.split_at_mut(count);
            Ok(py.detach(|| {
                self.backend(self.threads.for_work(count / 8))?.softmax_gradients(&self.loss, rows, grad, hess)
            })?)
        })
    }

    fn softmax_values<'py>(
        &self,
        margins: Vector<'py>,
        labels: Vector<'py>,
        weights: Option<Vector<'py>>,
        classes: usize,
    ) -> Outcome<Vector<'py>> {
        let (py, rows) = (margins.py(), class_rows(&margins, &labels, &weights, classes)?);
        Ok(py.detach(|| self.loss.softmax_values(rows)).into_pyarray(py))
    }

    fn softmax_rates<'py>(&self, margins: Vector<'py>, rows: usize, class_weights: Vec<f64>) -> Outcome<Vector<'py>> {
        let (py, margins) = (margins.py(), cells(&margins)?);
        Ok(py.detach(|| self.loss.softmax_rates(margins, rows, &class_weights)).into_pyarray(py))
    }

    fn softmax_intercepts(&self, totals: Vec<f64>) -> Vec<f64> {
        self.loss.softmax_intercepts(&totals)
    }

    fn values<'py>(
        &self,
        margins: Vector<'py>,
        labels: Vector<'py>,
        weights: Option<Vector<'py>>,
    ) -> Outcome<Vector<'py>> {
        let (py, rows) = (margins.py(), loss_rows(&margins, &labels, &weights)?);
        filled(py, margins.len(), |out| Ok(py.detach(|| self.backend(self.threads)?.values(&self.loss, rows, out))?))
    }

    fn probabilities<'py>(&self, margins: Vector<'py>) -> Outcome<Vector<'py>> {
        let (py, margins) = (margins.py(), cells(&margins)?);
        filled(py, margins.len(), |out| {
            Ok(py.detach(|| self.backend(self.threads)?.probabilities(&self.loss, margins, out))?)
        })
    }

    fn log_odds<'py>(&self, margins: Vector<'py>) -> Outcome<Vector<'py>> {
        let (py, margins) = (margins.py(), cells(&margins)?);
        Ok(py
            .detach(|| margins.iter().map(|&margin| self.loss.log_odds(margin.into()) as f32).collect::<Vec<_>>())
            .into_pyarray(py))
    }

    fn intercept(&self, labels: Vector, weights: Option<Vector>) -> Outcome<f64> {
        Ok(self.loss.intercept(cells(&labels)?, weights.as_ref().map(cells).transpose()?)?)
    }

    fn base_score(&self, labels: Vector, weights: Option<Vector>) -> Outcome<f32> {
        Ok(self.loss.base_score(cells(&labels)?, weights.as_ref().map(cells).transpose()?)?)
    }

    fn cuda_gradients(
        &self,
        py: Python,
        margins: &CudaArray,
        labels: &CudaArray,
        weights: Option<&CudaArray>,
        grad: &CudaArray,
        hess: &CudaArray,
    ) -> Outcome<()> {
        self.check_holder(margins)?;
        let (weights, grad, hess) = (weights.map(|weights| &weights.array), &grad.array, &hess.array);
        Ok(py.detach(|| gpu::gradients_in_place(&self.loss, &margins.array, &labels.array, weights, grad, hess))?)
    }

    fn cuda_values(
        &self,
        py: Python,
        margins: &CudaArray,
        labels: &CudaArray,
        weights: Option<&CudaArray>,
        out: &CudaArray,
    ) -> Outcome<()> {
        self.check_holder(margins)?;
        let weights = weights.map(|weights| &weights.array);
        Ok(py.detach(|| gpu::values_in_place(&self.loss, &margins.array, &labels.array, weights, &out.array))?)
    }

    fn cuda_probabilities(&self, py: Python, margins: &CudaArray, out: &CudaArray) -> Outcome<()> {
        self.check_holder(margins)?;
        Ok(py.detach(|| gpu::probabilities_in_place(&self.loss, &margins.array, &out.array))?)
    }
}

/// The sums of gradients and hessians in the first `n_bins` bins of each feature. `bins` is in C order.
#[pyfunction]
pub fn histogram<'py>(
    bins: Bound<'py, PyArray2<u8>>,
    grad: Vector<'py>,
    hess: Vector<'py>,
    rows: Option<Vector<'py, u32>>,
    n_bins: usize,
    device: &str,
) -> Outcome<Bound<'py, PyArray3<f64>>> {
    let (py, device, features) = (bins.py(), device.parse()?, bins.shape()[1]);
    let (tiles, grad, hess) = (BinTiles::row_major(cells(&bins)?, features)?, cells(&grad)?, cells(&hess)?);
    let node = rows.as_ref().map(cells).transpose()?.map_or(NodeRows::All, NodeRows::List);
    let sums = py.detach(|| -> focalboost::Result<Vec<f64>> {
        let mut workspace = Backend::open_for(device, Work::HostArrays)?.workspace(tiles)?;
        let scale = workspace.load_real_gradients(grad, hess)?;
        workspace.load_nodes(&[node])?;
        workspace.build()?;
        let columns = workspace.read(0)?;
        Ok(columns.iter().flat_map(|column| column.iter().take(n_bins)).flat_map(|&sums| scale.real(sums)).collect())
    })?;
    Ok(sums.into_pyarray(py).reshape([features, n_bins, 2])?)
}

/// The name and description of each usable device.
#[pyfunction]
pub fn devices(py: Python) -> Vec<(String, String)> {
    py.detach(|| Backend::available().iter().map(|one| (one.device().to_string(), one.description())).collect())
}
