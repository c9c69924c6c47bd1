//! The XGBoost engine: `libxgboost`, loaded at run time, grows the trees from our gradients.

#[cfg(feature = "xgboost-rs")]
pub mod adapter;
mod handles;
mod library;
mod settings;

use handles::{DMatrix, Learner, Source};
pub use library::{LIBRARY_VARIABLE, Library};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::model::Document;
use crate::train::{Booster, Setup};
use crate::{Backend, Dataset, Device, Error, Features, LossRows, Matrix, Params, Result};

/// Whether `auto` should give XGBoost this device. It trains on the CPU beside wgpu, so that only adds copies.
pub(crate) fn gains_from(device: Device, params: &Params) -> Result<bool> {
    Ok(matches!(device, Device::Cuda(_)) && settings::suits_cuda(params) && Library::get()?.has_cuda()?)
}

pub(crate) fn booster<'a>(setup: &'a Setup<'a>) -> Result<Box<dyn Booster + 'a>> {
    let thread = ThreadPoolBuilder::new().num_threads(1).build().map_err(|error| Error::Xgboost(error.to_string()))?;
    let rounds = thread.install(|| Rounds::new(setup))?;
    Ok(Box::new(OnOwnThread { rounds, thread }))
}

/// Every call of a fit is made from one new thread. XGBoost's CUDA stream belongs to the calling thread, and so do
/// OpenMP's workers, which a forked process would wait for in vain on a thread that it inherited.
struct OnOwnThread<'a> {
    rounds: Rounds<'a>,
    thread: ThreadPool,
}

impl Booster for OnOwnThread<'_> {
    fn boost(&mut self, round: usize, eval_margins: &mut [Vec<f32>]) -> Result<()> {
        self.thread.install(|| self.rounds.boost(round, eval_margins))
    }

    fn mark_best(&mut self) -> Result<()> {
        self.thread.install(|| self.rounds.mark_best())
    }

    fn finish(self: Box<Self>) -> Result<Document> {
        let Self { rounds, thread } = *self;
        thread.install(|| rounds.finish())
    }
}

enum Best {
    Last,
    FirstRounds(usize),
    /// Later rounds change the earlier ones of a dart or linear model, so it is saved as it was.
    Saved(Vec<u8>),
}

struct Rounds<'a> {
    setup: &'a Setup<'a>,
    /// The training rows, if some had weight 0. Those would still move XGBoost's cuts.
    counted: Option<Dataset<'static>>,
    backend: Backend,
    learner: Learner,
    training: DMatrix,
    eval_sets: Vec<DMatrix>,
    grad: Vec<f32>,
    hess: Vec<f32>,
    done: usize,
    best: Best,
}

impl<'a> Rounds<'a> {
    fn new(setup: &'a Setup<'a>) -> Result<Self> {
        let (library, &Setup { params, data, .. }, device) = (Library::get()?, setup, setup.backend.device());
        let counted = match data.weights().filter(|weights| weights.contains(&0.0)) {
            Some(weights) => {
                let rows: Vec<u32> = (0..weights.len() as u32).filter(|&row| weights[row as usize] > 0.0).collect();
                Some(data.select_rows(&rows, params.threads())?)
            }
            None => None,
        };
        let (schema, rows) = (data.schema(), counted.as_ref().unwrap_or(data).labels().len());
        let matrix = |set: &Dataset, max_bin| {
            let Features::Host(features) = set.features() else {
                return Err(Error::Data("the XGBoost engine takes features in host memory".into()));
            };
            let source =
                Source { features, schema, labels: set.labels(), weights: set.weights(), threads: params.threads() };
            DMatrix::new(library, &source, max_bin).map_err(|error| name_infinite(features, data).unwrap_or(error))
        };
        let training = matrix(counted.as_ref().unwrap_or(data), settings::uses_bins(params).then_some(params.max_bin))?;
        let eval_sets: Vec<DMatrix> = setup.eval_sets.iter().map(|set| matrix(set, None)).collect::<Result<_>>()?;
        let settings = settings::settings(params, schema, data.features().columns(), setup.base_score, device)?;
        let mut learner = Learner::new(library, std::iter::once(&training).chain(&eval_sets), &settings)?;
        settings::check_config(&learner.config()?, params, device)?;
        // OpenMP's workers spin between XGBoost's calls, so ours would gain only on a long pass.
        let backend = setup.backend.clone().with_threads(params.threads().for_work(rows / 32));
        let (grad, hess) = (vec![0.0; rows], vec![0.0; rows]);
        Ok(Self { setup, counted, backend, learner, training, eval_sets, grad, hess, done: 0, best: Best::Last })
    }

    fn boost(&mut self, round: usize, eval_margins: &mut [Vec<f32>]) -> Result<()> {
        let data = self.counted.as_ref().unwrap_or(self.setup.data);
        let rows =
            LossRows::new(self.learner.margins(&self.training, self.grad.len(), true)?, data.labels(), data.weights())?;
        self.backend.gradients(&self.setup.loss, rows, &mut self.grad, &mut self.hess).map_err(
            |error| match error {
                Error::Data(_) => crate::train::diverged(round),
                other => other,
            },
        )?;
        self.learner.boost(&self.training, round, &self.grad, &self.hess)?;
        self.done += 1;
        for (set, margins) in self.eval_sets.iter().zip(eval_margins) {
            let rows = margins.len();
            margins.copy_from_slice(self.learner.margins(set, rows, false)?);
        }
        Ok(())
    }

    fn mark_best(&mut self) -> Result<()> {
        self.best = if settings::is_additive(self.setup.params) {
            Best::FirstRounds(self.done)
        } else {
            Best::Saved(self.learner.json()?)
        };
        Ok(())
    }

    fn finish(mut self) -> Result<Document> {
        let json = match self.best {
            Best::Last => self.learner.json()?,
            Best::FirstRounds(rounds) => self.learner.first_rounds(rounds)?.json()?,
            Best::Saved(json) => json,
        };
        // XGBoost writes these words, which are not JSON, for numbers that are not finite.
        let holds = |word: &[u8]| json.windows(word.len()).any(|window| window == word);
        Document::parse(&json).map_err(|error| {
            if holds(b"NaN") || holds(b"Infinity") { crate::train::diverged(self.done - 1) } else { error }
        })
    }
}

/// The error for the first infinite value, which XGBoost refuses without saying where it is.
fn name_infinite(features: &Matrix, training: &Dataset) -> Option<Error> {
    let mut values = vec![0.0; features.columns()];
    (0..features.rows()).find_map(|row| {
        features.read_row(row, 0, &mut values);
        let name = training.schema().name(values.iter().position(|value| value.is_infinite())?);
        Some(Error::Data(format!(
            "feature {name} is infinite in row {row}. The XGBoost engine refuses that; the native engine takes it"
        )))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    #[test]
    fn a_fall_back_from_cuda_is_an_error() {
        let (library, params, schema) = (Library::get().unwrap(), Params::default(), Schema::default());
        let features = &Matrix::row_major(vec![1.0_f32, 2.0], 1).unwrap();
        let source =
            Source { features, schema: &schema, labels: &[0.0, 1.0], weights: None, threads: crate::Threads::ONE };
        let matrix = DMatrix::new(library, &source, None).unwrap();
        // No machine has this GPU. XGBoost takes the CPU or another GPU instead, with a warning.
        let device = Device::Cuda(999);
        let settings = settings::settings(&params, &schema, 1, 0.5, device).unwrap();
        let config = Learner::new(library, [&matrix].into_iter(), &settings).unwrap().config().unwrap();
        let message = settings::check_config(&config, &params, device).unwrap_err().to_string();
        assert!(message.contains("not on cuda:999"), "{message}");
    }
}
