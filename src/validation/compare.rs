//! Losses side by side, and how far their differences can be trusted.

use super::{OutOfFold, Plan, ThresholdRule};
use crate::error::ensure;
use crate::metrics::Metric;
use crate::train::ClassWeight;
use crate::{Dataset, Params, Result, Threads, random};

const RESAMPLES: u32 = 200;

/// How much higher a metric is than the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Difference {
    /// The difference on the held-out rows.
    pub difference: f64,
    /// Half the width of its 95% interval.
    pub margin_of_error: f64,
}

impl Difference {
    /// Whether the interval leaves out zero.
    pub fn is_clear(&self) -> bool {
        self.difference.abs() > self.margin_of_error
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:+.4} ±{:.4}", self.difference, self.margin_of_error)
    }
}

/// The losses worth comparing, by name, with all other parameters alike. Logistic loss comes first. It also comes
/// with capped leaves, since a cap alone can bring what looks like a gain from focal loss.
pub fn rival_losses(params: &Params, data: &Dataset) -> Result<Vec<(&'static str, Params)>> {
    let params = params.resolved()?;
    let totals = data.class_totals()?;
    let (imbalance_alpha, class_weight) = match (&totals[..], params.loss_for(data, &totals)?.0.imbalance_alpha()) {
        ([negative, positive], 1.0) => ((negative / positive).clamp(1e-9, 1e9), None),
        ([_, _], given) => (given, None),
        _ => (1.0, params.class_weight.clone().or(Some(ClassWeight::Balanced))),
    };
    let focal_gamma_negative = params.focal_gamma_negative;
    let is_focal = params.focal_gamma.max(focal_gamma_negative.unwrap_or(0.0)) > 0.0;
    let focal_gamma = if is_focal { params.focal_gamma } else { Params::default().focal_gamma };
    let logistic = Params {
        focal_gamma: 0.0,
        focal_gamma_negative: None,
        imbalance_alpha: 1.0,
        scale_pos_weight: 1.0,
        class_weight: None,
        ..params
    };
    let mut rivals = vec![
        ("logistic", logistic.clone()),
        ("weighted", Params { imbalance_alpha, class_weight, ..logistic.clone() }),
        ("focal", Params { focal_gamma, focal_gamma_negative, ..logistic.clone() }),
    ];
    if logistic.max_delta_step == 0.0 {
        rivals.push(("capped", Params { max_delta_step: 3.0, ..logistic }));
    }
    Ok(rivals)
}

/// For each result, each metric's difference from the first result's.
///
/// The intervals come from a paired Bayesian bootstrap of the held-out rows, or of whole groups. They cover the luck
/// of which rows were scored, but not that of which rows were trained on.
pub fn differences(
    results: &[OutOfFold],
    plan: &Plan,
    metrics: &[Metric],
    rule: ThresholdRule,
    threads: Threads,
) -> Result<Vec<Vec<Difference>>> {
    let Some(baseline) = results.first() else { return Ok(Vec::new()) };
    let rows = baseline.rows();
    let planned = rows.iter().eq((0..plan.folds()).flat_map(|fold| plan.held_out(fold)));
    let alike = results.iter().all(|result| result.rows() == rows);
    ensure!(planned && alike, Data, "only results on all the same folds can be compared");
    let decisions = results.iter().map(|result| result.decide(rule)).collect::<Result<Vec<_>>>()?;
    let scores = |weights: Option<&[f32]>| {
        let each =
            results.iter().zip(&decisions).map(|(result, decision)| result.weighted_scores(metrics, decision, weights));
        each.collect::<Result<Vec<Vec<f64>>>>()
    };
    let given = baseline.predictions()?.weights();
    let heaviest = given.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f32::max));
    let resampled = threads.map(0..RESAMPLES, |resample| {
        let seed = random::seed(0, resample);
        let weight = |(at, &row): (usize, &u32)| {
            -random::uniform(seed, plan.unit(row)).max(1e-8).ln() * given.map_or(1.0, |weights| weights[at] / heaviest)
        };
        scores(Some(&rows.iter().enumerate().map(weight).collect::<Vec<_>>()))
    });
    let (observed, resampled) = (scores(given)?, resampled.into_iter().collect::<Result<Vec<_>>>()?);
    let difference = |result: usize, metric: usize| {
        let gap = |scores: &Vec<Vec<f64>>| scores[result][metric] - scores[0][metric];
        let mean = resampled.iter().map(gap).sum::<f64>() / f64::from(RESAMPLES);
        let squares: f64 = resampled.iter().map(|scores| (gap(scores) - mean).powi(2)).sum();
        Difference { difference: gap(&observed), margin_of_error: 1.96 * (squares / f64::from(RESAMPLES - 1)).sqrt() }
    };
    Ok((0..results.len()).map(|result| (0..metrics.len()).map(|metric| difference(result, metric)).collect()).collect())
}
