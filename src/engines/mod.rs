//! The two engines, and the choice of an engine and a device for a fit.

mod device;
mod missing;
mod native;
pub mod xgboost;

use crate::{Backend, Dataset, Device, Engine, Error, Features, Fit, Model, Params, Result, Trainer};

/// Trains a model. [`Trainer`] adds evaluation sets and progress, and says more about the fit.
pub fn train(params: &Params, data: &Dataset) -> Result<Model> {
    Ok(Trainer::new(params).fit(data)?.model)
}

impl Trainer<'_> {
    /// Runs the fit. Where [`Device::Auto`] takes a GPU and that fails, the fit starts again on the CPU, and a warning
    /// says why.
    pub fn fit(mut self, data: &Dataset) -> Result<Fit> {
        let params = &self.params.resolved()?;
        let engine = match params.engine {
            Engine::Native => native::run,
            Engine::Xgboost => xgboost::run,
        };
        if let Some(backend) = self.backend.take() {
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
