//! Whatever the loss, a model's margins are the log-odds of the true rate.

use focalboost::{CalibrationMethod, Engine, Model, Params};
use proptest::prelude::*;
use serde_json::json;

use crate::{Rows, assert_close, params};

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_mean_probability_is_the_rate_and_the_trees_are_those_of_the_loss(
        gamma in prop_oneof![0.1..6.0, Just(50.0)], ln_alpha in -8.0..8.0_f64, rate in 0.01..0.9, rounds in 1..30, seed: u64
    ) {
        let rows = Rows::new(900, rate, 0.1, seed).weighted();
        let changes = json!({"focal_gamma": gamma, "imbalance_alpha": ln_alpha.exp(), "n_estimators": rounds, "min_child_weight": 0.01});
        let params = params(Engine::Native, changes);
        let model = Model::from_json(&focalboost::train(&params, &rows.dataset()).unwrap().to_ubjson()).unwrap();
        let weigh = |values: &[f32]| values.iter().zip(rows.weights.iter().flatten()).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        prop_assert!((weigh(&model.probabilities(&rows.features()).unwrap()) / weigh(&rows.labels) - 1.0).abs() < 1e-3);
        prop_assert_eq!(model.threshold(), Some(1.0 / (1.0 + ln_alpha.exp())));
        prop_assert_eq!(Params::of_model(&model).unwrap(), Params { device: Params::default().device, ..params.clone() });

        let calibration = model.calibration().unwrap();
        let raw = rows.margins(&Params { calibration: CalibrationMethod::None, ..params });
        let expected: Vec<f32> = raw.into_iter().map(|margin| calibration.apply(margin)).collect();
        assert_close(&model.margins(&rows.features()).unwrap(), &expected, 1e-4, calibration);
    }
}

#[test]
fn a_rate_below_the_least_base_score_goes_into_the_first_tree() {
    let mut rows = Rows::new(500, 0.1, 0.0, 1);
    rows.weights = Some(rows.labels.iter().map(|&label| if label > 0.0 { 1.0 } else { 1e7 }).collect());
    let model = focalboost::train(&params(Engine::Native, json!({"n_estimators": 2})), &rows.dataset()).unwrap();
    let probabilities = model.probabilities(&rows.features()).unwrap();
    let expected: f32 = probabilities.iter().zip(rows.weights.iter().flatten()).map(|(p, weight)| p * weight).sum();
    assert!((expected / rows.labels.iter().sum::<f32>() - 1.0).abs() < 1e-3, "{expected} positives are expected");
}
