//! Scores and thresholds from probabilities.

use focalboost::metrics::{Goal, Metric, Predictions};
use focalboost::validation::ThresholdRule;
use focalboost::{Error, Threads};
use pyo3::prelude::*;

use crate::arrays::{Vector, cells};
use crate::errors::Outcome;

fn predictions<'a>(
    labels: &'a Vector,
    probabilities: &'a Vector,
    weights: &'a Option<Vector>,
) -> Outcome<Predictions<'a>> {
    let weights = weights.as_ref().map(cells).transpose()?;
    Ok(Predictions::of_classes(cells(probabilities)?, cells(labels)?, weights, Threads::all())?)
}

#[pyfunction]
pub fn score(
    metric: &str,
    labels: Vector,
    probabilities: Vector,
    weights: Option<Vector>,
    threshold: Option<f64>,
) -> Outcome<f64> {
    let metric: Metric = metric.parse()?;
    if metric == Metric::Loss {
        return Err(Error::Parameter("the training loss needs margins: use Loss.value".into()).into());
    }
    threshold.map(|threshold| threshold.to_string().parse::<ThresholdRule>()).transpose()?;
    let predictions = predictions(&labels, &probabilities, &weights)?.with_threshold(threshold);
    threshold.map_or(Ok(()), |_| focalboost::model::check_two_classes(predictions.outputs()))?;
    Ok(labels.py().detach(|| predictions.score(metric)))
}

#[pyfunction]
pub fn choose_threshold(
    goal: &str,
    labels: Vector,
    probabilities: Vector,
    weights: Option<Vector>,
) -> Outcome<Option<f64>> {
    let (goal, predictions) = (goal.parse()?, predictions(&labels, &probabilities, &weights)?);
    focalboost::model::check_two_classes(predictions.outputs())?;
    Ok(labels.py().detach(|| predictions.choose_threshold(goal)))
}

#[pyfunction]
pub fn check_goal(goal: &str) -> Outcome<()> {
    Ok(goal.parse::<Goal>().map(drop)?)
}

/// The metric's usual name, and whether a higher value is a better one.
#[pyfunction]
pub fn describe_metric(metric: &str) -> Outcome<(String, bool)> {
    let metric: Metric = metric.parse()?;
    Ok((metric.to_string(), metric.higher_is_better()))
}
