//! The two engines, and the choice of an engine and a device for a fit.

mod device;
mod grouping;
mod missing;
mod native;
pub mod xgboost;

use crate::train::{RoundLoop, RunEngine, Setup};
use crate::{Backend, Dataset, Device, Engine, Error, Features, Fit, Params, Result, Trainer};

impl Trainer<'_> {
    /// Runs the rounds of resolved parameters. Where [`Device::Auto`] takes a GPU and that fails, they start again on
    /// the CPU, and a warning says why.
    pub(crate) fn fit_rounds(&mut self, params: &Params, data: &Dataset) -> Result<Fit> {
        let engine: RunEngine = match params.engine {
            Engine::Native => {
                |setup: &Setup, backend: &Backend, rounds: RoundLoop| grouping::run(setup, backend, rounds, native::run)
            }
            Engine::Xgboost => xgboost::run,
        };
        if let Some(backend) = self.backend.clone() {
            return self.run(params, data, &backend, engine);
        }
        let device = device::choose(params, data)?;
        let has_choice = params.device == Device::Auto && matches!(data.features(), Features::Host(_));
        match device::open(device, params.engine).and_then(|backend| self.run(params, data, &backend, engine)) {
            Err(why @ (Error::Device(_) | Error::OutOfMemory { .. } | Error::Xgboost(_)))
                if has_choice && device != Device::Cpu =>
            {
                let mut fit = self.run(params, data, &Backend::cpu(), engine)?;
                let why = why.to_string();
                fit.warnings.insert(0, format!("training on the CPU instead of {device}: {}", why.replace('\n', " ")));
                Ok(fit)
            }
            outcome => outcome,
        }
    }
}
