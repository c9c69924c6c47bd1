//! Evaluation sets that are scored on a CUDA device, against the host's metrics.

use crate::backend::gpu::Context;
use crate::backend::gpu::cuda::Cuda;
use crate::conformance::tables::Table;
use crate::metrics::Metric;
use crate::{Params, Trainer};

pub fn scores_like_the_host(context: &Context<Cuda>) {
    let (plain, mixed) = (Table::numeric(9001, 9, 0.0), Table::mixed(7003));
    let mut soft = Table::numeric(2500, 9, 0.2).weighted();
    soft.labels.iter_mut().step_by(3).for_each(|label| *label = 0.3 + 0.5 * *label);
    let negative = Table { labels: vec![0.0; 2500], ..soft.clone() };
    // The first training set has no missing value, and the sets that it watches have.
    for (training, watched, threshold) in [(&plain, [&plain, &soft, &negative], None), (&mixed, [&mixed; 3], Some(0.2))]
    {
        let (data, sets) = (training.dataset(training.matrix()), watched.map(|set| set.dataset(set.matrix())));
        let eval_metric = Metric::all().map(|metric| metric.to_string()).collect();
        let params = Params { n_estimators: 4, max_depth: 5, learning_rate: 0.5, eval_metric, ..Params::default() };
        let trainer = || {
            let trainer = Trainer::new(&params).backend(context.backend()).threshold(threshold);
            sets.iter().fold(trainer, |trainer, set| trainer.eval_set("set", set))
        };
        // A metric of the caller's own brings the rows to the host.
        let (there, mut here) =
            (trainer().fit(&data).unwrap(), trainer().metric("own", true, |_, _| Ok(0.0)).fit(&data).unwrap());
        here.history.retain(|curve| curve.metric != "own");
        assert!(there.model.to_json() == here.model.to_json() && there.history.len() == here.history.len());
        for (found, expected) in there.history.iter().zip(&here.history) {
            let is_near = |(found, expected): (&f64, &f64)| {
                (found - expected).abs() <= 2e-5 * expected.abs() + 1e-6 || (found.is_nan() && expected.is_nan())
            };
            assert!(found.values.iter().zip(&expected.values).all(is_near), "{found:?}, not {expected:?}");
        }
    }
}
