//! Which device a fit runs on, and whether that can be trusted to grow trees.

use std::sync::{Mutex, PoisonError};

use super::{native, xgboost};
use crate::backend::{Work, gpu};
use crate::error::ensure;
use crate::synthetic::Synthetic;
use crate::{Backend, Dataset, Device, Engine, Features, Params, Result, SamplingMethod, Trainer};

/// The device that the parameters name, or the one that suits the job. It is never [`Device::Auto`].
pub fn choose(params: &Params, data: &Dataset) -> Result<Device> {
    let matrix = match data.features() {
        Features::Host(matrix) => matrix,
        Features::Cuda(array) => {
            let (asked, holder) = (params.device, gpu::device_of(array)?);
            ensure!(
                [Device::Auto, holder].contains(&asked),
                Parameter,
                "device is {asked}, but the features are on {holder}"
            );
            return Ok(holder);
        }
    };
    if params.device != Device::Auto {
        return Ok(params.device);
    }
    let work = Work::Fit { cells: matrix.rows() * matrix.columns(), rounds: params.n_estimators };
    // A GPU holds every cell of a sparse matrix, and the CPU only its entries.
    Ok(match (work.repays_a_gpu() && !matrix.is_very_sparse()).then(gpu::best).flatten() {
        Some(gpu) if params.engine == Engine::Native || xgboost::gains_from(gpu, params)? => gpu,
        _ => Device::Cpu,
    })
}

/// Opens a device. The first time that a GPU is to grow trees, it must grow those of the reference on a small job.
pub fn open(device: Device, engine: Engine) -> Result<Backend> {
    static PROVEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    let (backend, proven) = (Backend::open(device)?, || PROVEN.lock().unwrap_or_else(PoisonError::into_inner));
    if device != Device::Cpu && engine == Engine::Native && !proven().contains(&device) {
        let (found, expected) = (small_fit(&backend)?, small_fit(&Backend::reference())?);
        let agrees = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3);
        ensure!(agrees, Device, "{device} failed its self-check: its trees differ from the CPU reference's");
        proven().push(device);
    }
    Ok(backend)
}

/// The margins after a fit that launches every kernel of the native engine. With so few bins and levels, no two splits
/// gain so nearly the same that a device's rounding could choose between them.
fn small_fit(backend: &Backend) -> Result<Vec<f32>> {
    let data = Synthetic { rows: 1500, features: 4, positive_rate: 0.2, missing_rate: 0.1 }.dataset(0)?;
    let params = Params {
        n_estimators: 2,
        max_depth: 2,
        max_bin: 8,
        learning_rate: 0.5,
        subsample: 0.8,
        sampling_method: SamplingMethod::GradientBased,
        n_jobs: Some(1),
        ..Params::default()
    };
    Trainer::new(&params).run(&params, &data, backend, native::run)?.model.margins(data.features())
}
