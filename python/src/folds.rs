//! Cross-validation of many candidates on folds that are binned once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use focalboost::metrics::Metric;
use focalboost::validation::{self, FoldFit, OnRound, OutOfFold, Plan, ThresholdRule};
use focalboost::{Params, Result};
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Examples, Vector, cells};
use crate::errors::{Outcome, carry};
use crate::settings;
use crate::train::SIGNAL_INTERVAL;

/// How the rows are divided.
#[derive(FromPyObject)]
pub enum Division<'py> {
    /// The number of folds, each row's group if there are groups, and a seed.
    Count(usize, Option<Vector<'py, u32>>, u64),
    /// For each fold, the rows to train on and to hold out.
    Given(Vec<(Vector<'py, u32>, Vector<'py, u32>)>),
}

#[pyclass(frozen, module = "focalboost._core")]
pub struct Folds {
    folds: validation::Folds,
    metric: Metric,
    rule: ThresholdRule,
}

#[pymethods]
impl Folds {
    #[new]
    fn new(
        params: &Bound<PyDict>,
        schema: &str,
        examples: Examples,
        division: Division,
        metric: &str,
        rule: Option<&str>,
    ) -> Outcome<Self> {
        let (py, threads) = (params.py(), settings::params(params)?.threads());
        let (metric, rule) = (metric.parse()?, rule.map_or(Ok(ThresholdRule::Fixed(None)), str::parse)?);
        let mut data = examples.dataset(&settings::schema(schema)?)?;
        if let Division::Count(_, Some(groups), _) = &division {
            data = data.with_groups(cells(groups)?.to_vec())?;
        }
        let plan = match division {
            Division::Count(folds, _, seed) => Plan::for_data(&data, folds, seed),
            Division::Given(folds) => {
                let copied =
                    folds.iter().map(|(training, held_out)| Ok((cells(training)?.into(), cells(held_out)?.into())));
                Plan::given(&data, copied.collect::<PyResult<_>>()?)
            }
        }?;
        Ok(Self { folds: py.detach(|| validation::Folds::new(&data, &plan, threads))?, metric, rule })
    }

    fn __len__(&self) -> usize {
        self.folds.count()
    }
}

/// One candidate on its way through the folds.
#[pyclass(module = "focalboost._core")]
pub struct Candidate {
    folds: Py<Folds>,
    params: Params,
    pooled: OutOfFold,
    /// The number of folds in `pooled`.
    scored: usize,
    /// The folds after those, which spare threads have fitted already.
    ahead: Vec<FoldFit>,
}

#[pymethods]
impl Candidate {
    #[new]
    fn new(folds: Py<Folds>, params: &Bound<PyDict>) -> Outcome<Self> {
        let params = settings::params(params)?;
        Ok(Self { folds, params, pooled: OutOfFold::default(), scored: 0, ahead: Vec::new() })
    }

    /// How many folds are fitted at once.
    #[getter]
    fn width(&self) -> Outcome<usize> {
        Ok(self.folds.get().folds.width(&self.params)?)
    }

    /// The score over the first `count` folds, which grows from call to call. `TimeoutError` if `seconds` run out.
    fn score(&mut self, py: Python, count: usize, seconds: f64) -> Outcome<f64> {
        let Folds { folds, metric, rule } = self.folds.get();
        let fitted = self.scored + self.ahead.len();
        if count > fitted {
            let next = fitted..count.next_multiple_of(self.width()?).min(folds.count());
            self.ahead.extend(py.detach(|| watched(seconds, |on_round| folds.fit(next, &self.params, on_round)))?);
        }
        self.ahead.drain(..count - self.scored).for_each(|fit| self.pooled.push(fit));
        self.scored = count;
        Ok(py.detach(|| self.pooled.score(*metric, *rule))?)
    }

    /// The threshold that the rule gives on all folds so far.
    fn threshold(&self, py: Python) -> Outcome<Option<f64>> {
        Ok(py.detach(|| self.pooled.decide(self.folds.get().rule))?.threshold)
    }
}

/// Runs `work` on another thread. Its rounds end on the workers, and only this thread can see Ctrl-C.
fn watched<R: Send>(seconds: f64, work: impl FnOnce(OnRound) -> Result<R> + Send) -> Result<R> {
    let (start, interrupted) = (Instant::now(), AtomicBool::new(false));
    let on_round = || match interrupted.load(Ordering::Relaxed) || start.elapsed().as_secs_f64() > seconds {
        true => Err(carry(PyTimeoutError::new_err("the time ran out"))),
        false => Ok(()),
    };
    std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let worker = scope.spawn(|| (work(&on_round), drop(running)).0);
        while ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if let Err(signal) = Python::attach(|py| py.check_signals()) {
                interrupted.store(true, Ordering::Relaxed);
                return Err(carry(signal));
            }
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
