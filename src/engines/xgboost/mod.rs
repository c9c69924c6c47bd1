//! The XGBoost engine: `libxgboost`, loaded at run time, grows the trees from our gradients.

#[cfg(feature = "xgboost-rs")]
pub mod adapter;
mod cuda;
mod handles;
mod library;
mod settings;

use std::borrow::Cow;

use handles::{DMatrix, Interface, Learner, Source};
pub use library::{LIBRARY_VARIABLE, Library};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::missing;
use crate::backend::{EvalMargins, gpu};
use crate::loss::{Calibration, ClassRows, MarginSummary};
use crate::model::{Document, XgboostTree};
use crate::train::{Booster, RoundLoop, Setup};
use crate::{Backend, Dataset, Device, Error, Features, LossRows, Params, Result};

/// Whether `auto` should give XGBoost this device. It trains on the CPU beside wgpu, so that only adds copies.
pub(super) fn gains_from(device: Device, params: &Params) -> Result<bool> {
    let Device::Cuda(ordinal) = device else { return Ok(false) };
    Ok(settings::suits_cuda(params) && cuda::open(Library::get()?, ordinal).is_ok())
}

pub(super) fn run(setup: &Setup, backend: &Backend, round_loop: RoundLoop) -> Result<Document> {
    let thread = ThreadPoolBuilder::new().num_threads(1).build().map_err(|error| Error::Xgboost(error.to_string()))?;
    let rounds = thread.install(|| Rounds::new(setup, backend))?;
    round_loop(Box::new(OnOwnThread { rounds, thread }))
}

/// Every call of a fit is made from one new thread. XGBoost's CUDA stream belongs to the calling thread, and so do
/// OpenMP's workers, which a forked process would wait for in vain on a thread that it inherited.
struct OnOwnThread<'a> {
    rounds: Rounds<'a>,
    thread: ThreadPool,
}

impl Booster for OnOwnThread<'_> {
    fn boost(&mut self, round: usize, eval_margins: &mut [EvalMargins]) -> Result<Option<Calibration>> {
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

/// Where the training rows' margins and gradients are.
enum Place {
    Host { backend: Backend, grad: Vec<f32>, hess: Vec<f32> },
    Cuda(Box<cuda::Round>),
}

struct Rounds<'a> {
    setup: &'a Setup<'a>,
    /// The training rows, if some had weight 0. Those would still move XGBoost's cuts.
    counted: Option<Dataset<'static>>,
    /// Their weights in the loss.
    weights: Option<Cow<'a, [f32]>>,
    place: Place,
    learner: Learner,
    training: DMatrix,
    eval_sets: Vec<DMatrix>,
    /// The device memory, if it is ours, that `counted` or `place` refers to.
    _table: Option<gpu::Table>,
    /// The features whose missing values go the way of 0.
    like_zero: Vec<bool>,
    done: usize,
    best: Best,
}

impl<'a> Rounds<'a> {
    fn new(setup: &'a Setup<'a>, backend: &Backend) -> Result<Self> {
        let (library, &Setup { params, data, .. }, device) = (Library::get()?, setup, backend.device());
        let card = if let Device::Cuda(ordinal) = device { Some(cuda::enter(library, ordinal)?) } else { None };
        setup.eval_sets.iter().chain([&data]).try_for_each(|set| cuda::settle(set.features()))?;
        let (mut counted, mut table) = (None, None);
        if let Some(weights) = data.training_weights().filter(|weights| weights.contains(&0.0)) {
            let rows: Vec<u32> = (0..weights.len() as u32).filter(|&row| weights[row as usize] > 0.0).collect();
            counted = Some(match (data.features(), &card) {
                (Features::Cuda(array), Some(card)) => {
                    data.with_rows(table.insert(gpu::Table::select_rows(card, array, &rows)?).view(), &rows)?
                }
                _ => data.select_rows(&rows, params.threads())?,
            });
        }
        let (schema, kept) = (data.schema(), counted.as_ref().unwrap_or(data));
        // Dropout and linear models need XGBoost's full prediction, which it gives only on the host.
        let card = card.filter(|_| settings::is_additive(params) && settings::suits_cuda(params));
        let uploaded;
        let features = match (kept.features(), &card) {
            (Features::Host(matrix), Some(card)) => {
                uploaded = table.insert(gpu::Table::upload(card, matrix, params.threads())?).view().into();
                &uploaded
            }
            (features, _) => features,
        };
        let matrix = |set: &Dataset, features: &Features, max_bin| {
            let source = Source {
                features,
                schema,
                labels: set.labels(),
                weights: set.training_weights(),
                threads: params.threads(),
            };
            DMatrix::new(library, &source, max_bin)
                .map_err(|error| name_infinite(set.features(), data).unwrap_or(error))
        };
        let training = matrix(kept, features, settings::uses_bins(params).then_some(params.max_bin))?;
        // XGBoost's own trees score the evaluation sets, and theirs are not yet the directions of the finished model.
        let like_zero = missing::like_zero(setup, None)?;
        let eval_set = |set: &&Dataset| {
            let filled = missing::filled(set, &like_zero, params.threads())?;
            matrix(set, filled.as_ref().unwrap_or(set.features()), None)
        };
        let eval_sets: Vec<DMatrix> = setup.eval_sets.iter().map(eval_set).collect::<Result<_>>()?;
        let (rows, base_score) = (kept.labels().len(), setup.start.base_score);
        let (weights, start) = (
            setup.weights.map(|all| that_count(all, data)),
            setup.start_margins[0].as_deref().map(|all| that_count(all, data)),
        );
        let starts = [start.as_deref()].into_iter().chain(setup.start_margins[1..].iter().map(Option::as_deref));
        for (matrix, start) in std::iter::once(&training).chain(&eval_sets).zip(starts) {
            start.map_or(Ok(()), |start| {
                matrix.set(c"base_margin", &Interface::by_output(start, start.len() / setup.outputs())?)
            })?;
        }
        let settings = settings::settings(params, schema, data.features().columns(), base_score, device)?;
        let mut learner = Learner::new(library, std::iter::once(&training).chain(&eval_sets), &settings)?;
        settings::check_config(&learner.config()?, params, device)?;
        let place = if let (Some(card), &Features::Cuda(features)) = (card, features) {
            let margins = start.map_or_else(
                || vec![crate::loss::base_margin(base_score); rows],
                |start| transposed(&start, rows).into_owned(),
            );
            let truth = (kept.labels(), weights.as_deref());
            Place::Cuda(Box::new(cuda::Round::new(library, card, features, truth, &margins, cuda::PREDICTED_CELLS)?))
        } else {
            // OpenMP's workers spin between XGBoost's calls, so ours would gain only on a long pass.
            let backend = backend.clone().with_threads(params.threads().for_work(rows / 32));
            Place::Host { backend, grad: vec![0.0; rows * setup.outputs()], hess: vec![0.0; rows * setup.outputs()] }
        };
        Ok(Self {
            setup,
            counted,
            weights,
            place,
            learner,
            training,
            eval_sets,
            _table: table,
            like_zero,
            done: 0,
            best: Best::Last,
        })
    }

    fn boost(&mut self, round: usize, eval_margins: &mut [EvalMargins]) -> Result<Option<Calibration>> {
        let (data, loss) = (self.counted.as_ref().unwrap_or(self.setup.data), &self.setup.loss);
        let (labels, weights, outputs) = (data.labels(), self.weights.as_deref(), self.setup.outputs());
        let diverged = |error| if let Error::Data(_) = error { crate::train::diverged(round) } else { error };
        match &mut self.place {
            Place::Host { backend, grad, hess } => {
                let margins = &transposed(self.learner.margins(&self.training, grad.len(), true)?, outputs);
                match outputs {
                    1 => backend.gradients(loss, LossRows::new(margins, labels, weights)?, grad, hess),
                    _ => ClassRows::new(margins, labels, weights, outputs)
                        .and_then(|rows| backend.softmax_gradients(loss, rows, grad, hess)),
                }
                .map_err(diverged)?;
                let both = [Interface::by_output(grad, labels.len())?, Interface::by_output(hess, labels.len())?];
                self.learner.boost(&self.training, round, both)?;
            }
            Place::Cuda(rows) => {
                self.learner.boost(&self.training, round, rows.gradients(loss).map_err(diverged)?)?;
                rows.advance(&mut self.learner, round)?;
            }
        }
        self.done += 1;
        for ((matrix, set), margins) in
            self.eval_sets.iter().zip(self.setup.eval_sets).zip(eval_margins.chunks_mut(outputs))
        {
            let rows = set.labels().len();
            let all = transposed(self.learner.margins(matrix, rows * outputs, false)?, outputs);
            margins
                .iter_mut()
                .zip(all.chunks(rows))
                .for_each(|(margins, own)| *margins = EvalMargins::Host(own.to_vec()));
        }
        let threads = self.setup.params.threads();
        let calibration =
            |margins: &[f32]| Some(self.setup.calibration(&MarginSummary::new(loss, margins, weights, threads)));
        Ok(match &self.place {
            _ if !self.setup.calibrates(round) => None,
            Place::Host { grad, .. } => calibration(self.learner.margins(&self.training, grad.len(), false)?),
            Place::Cuda(rows) => calibration(&rows.margins()?),
        })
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
        // XGBoost writes these words, which are not JSON, for numbers that are not finite. Only one is no sign of
        // trouble: the threshold of a split that sends nothing but missing values left.
        let json = String::from_utf8_lossy(&json).replace("-Infinity", &format!("{:E}", f32::MIN));
        let diverged = crate::train::diverged(self.done - 1);
        let mut document = match Document::parse(json.as_bytes()) {
            Err(_) if json.contains("NaN") || json.contains("Infinity") => return Err(diverged),
            outcome => outcome?,
        };
        let booster = &document.learner.gradient_booster;
        let leaves = booster.trees().into_iter().flatten().flat_map(XgboostTree::leaf_values);
        if leaves.chain(booster.linear_weights().into_iter().flatten()).any(|&value| value == f32::MIN) {
            return Err(diverged);
        }
        let trees = document.learner.gradient_booster.trees_mut();
        trees.iter_mut().for_each(|tree| tree.send_missing_with_zero(&self.like_zero));
        Ok(document)
    }
}

/// The values of the rows whose weight is above zero, from one or more values for each row, output after output.
fn that_count<'a>(values: &'a [f32], data: &Dataset) -> Cow<'a, [f32]> {
    let Some(weights) = data.training_weights().filter(|weights| weights.contains(&0.0)) else { return values.into() };
    values.iter().zip(weights.iter().cycle()).filter(|(_, weight)| **weight > 0.0).map(|(&value, _)| value).collect()
}

/// A table with this many `columns`, column after column.
fn transposed(table: &[f32], columns: usize) -> Cow<'_, [f32]> {
    if columns == 1 {
        table.into()
    } else {
        (0..columns).flat_map(|first| table[first..].iter().step_by(columns)).copied().collect()
    }
}

/// The error for the first infinite value, which XGBoost refuses without saying where it is.
fn name_infinite(features: &Features, training: &Dataset) -> Option<Error> {
    let Features::Host(features) = features else { return None };
    let mut values = vec![0.0; features.columns()];
    (0..features.rows()).find_map(|row| {
        features.read_row(row, &mut values);
        let name = training.schema().name(values.iter().position(|value| value.is_infinite())?);
        Some(Error::Data(format!(
            "feature {name} is infinite in row {row}. The XGBoost engine refuses that; the native engine takes it"
        )))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Matrix, Schema};

    #[test]
    fn the_cuda_version_is_the_one_that_the_python_package_reports() {
        let script = "import xgboost; print(xgboost.build_info().get('CUDA_VERSION', [0])[0], end='')";
        let reported = std::process::Command::new("python3").args(["-c", script]).output().unwrap().stdout;
        assert_eq!(Library::get().unwrap().cuda_version().unwrap().unwrap_or(0).to_string().as_bytes(), reported);
    }

    #[test]
    fn a_fall_back_from_cuda_is_an_error() {
        let (library, params, schema) = (Library::get().unwrap(), Params::default(), Schema::default());
        let features = &Matrix::row_major(vec![1.0_f32, 2.0], 1).unwrap().into();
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
