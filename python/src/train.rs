//! A fit with the GIL released. It is taken again only for callbacks and to look for Ctrl-C.

use std::time::{Duration, Instant};

use focalboost::metrics::Predictions;
use focalboost::train::HeldOut;
use focalboost::{Dataset, Trainer};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Examples, Vector, cells};
use crate::errors::{Outcome, carry};
use crate::model::Model;
use crate::settings;

/// How often Ctrl-C is looked for. Where other threads want the GIL, taking it after every short round would cost more
/// than the rounds.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(FromPyObject)]
pub enum Scorer {
    BuiltIn(String),
    /// A name, whether higher is better, and a function of the evaluation set's position and its probabilities.
    Own(String, bool, Py<PyAny>),
}

type Floats = Py<PyArray1<f32>>;
type HeldOutArrays = (Option<Py<PyArray1<u32>>>, Floats, Floats, Option<Floats>);

/// How rows are held out: each one's group and time, and whether to do so even with a given number of rounds.
type Holding<'py> = (Option<Vector<'py, u32>>, Option<Vector<'py, f64>>, bool);

#[pyclass(frozen, get_all, module = "focalboost._core")]
pub struct Fit {
    model: Py<Model>,
    /// The set, the metric and its values.
    history: Vec<(String, String, Vec<f64>)>,
    best_round: Option<usize>,
    /// The held-out rows unless they are an evaluation set, their probabilities, their labels and their weights.
    held_out: Option<HeldOutArrays>,
    device: String,
    warnings: Vec<String>,
}

/// The first receives the rounds so far, and the latest value of the last metric, if there is one. The second receives
/// the rounds, and each set's name with each metric's name and latest value, and says whether to stop.
type Callbacks = (Option<Py<PyAny>>, Option<Py<PyAny>>);

/// Trains a model, or goes on from one. `to_store` is its threshold and the classifier's own parameters.
#[pyfunction]
pub fn fit(
    params: &Bound<PyDict>,
    schema: &str,
    training: (Examples, Holding, Option<Py<Model>>),
    eval_sets: Vec<Examples>,
    scorers: Vec<Scorer>,
    to_store: (Option<f64>, Bound<PyDict>),
    callbacks: Callbacks,
) -> Outcome<Fit> {
    let (py, params, schema) = (params.py(), settings::params(params)?, settings::schema(schema)?);
    let ((training, (groups, times, holds_out), init_model), (on_round, is_done)) = (&training, callbacks);
    let mut data = training.dataset(&schema)?;
    data = groups.as_ref().map(cells).transpose()?.into_iter().try_fold(data, Dataset::with_groups)?;
    data = times.as_ref().map(cells).transpose()?.into_iter().try_fold(data, Dataset::with_times)?;
    let eval_sets = eval_sets.iter().map(|set| set.dataset(&schema)).collect::<Outcome<Vec<_>>>()?;
    let (threshold, own_params) = (to_store.0, settings::to_map(&to_store.1)?);
    let mut fit = py.detach(|| {
        let mut trainer = Trainer::new(&params).threshold(threshold);
        if *holds_out {
            trainer = trainer.holding_out(5);
        }
        trainer = init_model.iter().fold(trainer, |trainer, model| trainer.init_model(&model.get().0));
        if let Some(is_done) = is_done {
            trainer = trainer.stop_when(move |progress| {
                let latest: Vec<_> =
                    progress.history.iter().map(|curve| (&curve.set, &curve.metric, curve.values.last())).collect();
                Python::attach(|py| is_done.call1(py, (progress.rounds, latest))?.is_truthy(py)).map_err(carry)
            });
        }
        for (index, set) in eval_sets.iter().enumerate() {
            trainer = trainer.eval_set(format!("validation_{index}"), set);
        }
        for scorer in &scorers {
            trainer = match scorer {
                Scorer::BuiltIn(name) => trainer.built_in_metric(name)?,
                Scorer::Own(name, higher_is_better, function) => {
                    trainer
                        .metric(name, *higher_is_better, move |set, predictions| own_score(function, set, predictions))
                }
            };
        }
        let mut looked = Instant::now();
        let trainer = trainer.on_round(move |progress| {
            if on_round.is_none() && looked.elapsed() < SIGNAL_INTERVAL {
                return Ok(());
            }
            looked = Instant::now();
            let latest = progress.history.last().and_then(|curve| curve.values.last());
            Python::attach(|py| {
                py.check_signals()?;
                on_round.iter().try_for_each(|callback| callback.call1(py, (progress.rounds, latest)).map(drop))
            })
            .map_err(carry)
        });
        trainer.fit(&data)
    })?;
    fit.model.add_params(own_params);
    let floats = |values| PyArray1::from_vec(py, values).unbind();
    let held_out = fit.held_out.map(|HeldOut { rows, probabilities, labels, weights }| {
        (
            rows.map(|rows| PyArray1::from_vec(py, rows).unbind()),
            floats(probabilities),
            floats(labels),
            weights.map(floats),
        )
    });
    Ok(Fit {
        held_out,
        model: Py::new(py, Model(fit.model))?,
        history: fit.history.into_iter().map(|curve| (curve.set, curve.metric, curve.values)).collect(),
        best_round: fit.best_round,
        device: fit.device.to_string(),
        warnings: fit.warnings,
    })
}

fn own_score(function: &Py<PyAny>, set: usize, predictions: &Predictions) -> focalboost::Result<f64> {
    let probabilities = predictions.probabilities();
    Python::attach(|py| function.call1(py, (set, PyArray1::from_slice(py, probabilities)))?.extract(py)).map_err(carry)
}
