//! The automatic fit.

use focalboost::metrics::{Metric, Predictions};
use focalboost::random::{hash, uniform};
use focalboost::train::HeldOut;
use focalboost::{Dataset, Device, Engine, Fit, Model, Params, Threads, Trainer};
use serde_json::{Value, json};

use crate::{ENGINES, Rows, assert_close, params};

fn auto(engine: Engine, changes: Value) -> Params {
    Params { n_estimators: Params::AUTO, ..params(engine, changes) }
}

fn fit(data: &Dataset, changes: Value) -> Fit {
    Trainer::new(&auto(Engine::Native, changes)).fit(data).unwrap()
}

fn score(model: &Model, rows: &Rows, metric: Metric) -> f64 {
    let probabilities = model.probabilities(&rows.features()).unwrap();
    Predictions::from_probabilities(&probabilities, &rows.labels, None, Threads::ONE).unwrap().score(metric)
}

fn held_out_auc(fit: &Fit) -> f64 {
    fit.held_out.as_ref().unwrap().predictions(Threads::ONE).unwrap().score(Metric::RocAuc)
}

#[test]
fn it_beats_a_hundred_rounds_and_predicts_the_true_rate() {
    let (training, test) = (Rows::new(2000, 0.05, 0.05, 1), Rows::new(20_000, 0.05, 0.05, 2));
    let rate = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
    for engine in ENGINES {
        for changes in [json!({}), json!({"imbalance_alpha": 10})] {
            let automatic = auto(engine, changes);
            let [ours, plain] = [Params::AUTO, 100].map(|n_estimators| {
                focalboost::train(&Params { n_estimators, ..automatic.clone() }, &training.dataset()).unwrap()
            });
            assert!(score(&ours, &test, Metric::LogLoss) < score(&plain, &test, Metric::LogLoss), "{automatic:?}");
            let predicted = rate(&ours.probabilities(&test.features()).unwrap());
            assert!((predicted / rate(&training.labels) - 1.0).abs() < 0.12, "{predicted} for {automatic:?}");
            assert_eq!(ours.threshold(), plain.threshold());
        }
    }
}

#[test]
fn every_row_that_counts_is_held_out_once_and_the_others_do_nothing() {
    let mut rows = Rows::new(600, 0.1, 0.1, 1).weighted().categorical(4, 20);
    rows.weights.iter_mut().flatten().step_by(7).for_each(|weight| *weight = 0.0);
    let first = fit(&rows.dataset(), json!({}));
    let HeldOut { rows: Some(mut places), .. } = first.held_out.clone().unwrap() else {
        panic!("they are training rows")
    };
    places.sort_unstable();
    assert!(places.into_iter().eq((0..600).filter(|row| row % 7 != 0)));
    rows.labels.iter_mut().step_by(7).for_each(|label| *label = 1.0 - *label);
    assert!(fit(&rows.dataset(), json!({})).model.to_json() == first.model.to_json());
}

#[test]
fn threads_change_no_bit_and_a_gpu_agrees() {
    let rows = Rows::new(500, 0.2, 0.1, 1).categorical(4, 20);
    let [one, three] = [1, 3].map(|n_jobs| fit(&rows.dataset(), json!({"n_jobs": n_jobs})));
    assert!(one.model.to_json() == three.model.to_json() && one.held_out == three.held_out);
    // Long steps keep the rounds few.
    let [cpu, gpu] = ["cpu", "wgpu"]
        .map(|device| fit(&rows.dataset(), json!({"device": device, "learning_rate": 1, "max_depth": 2})));
    assert!(gpu.device == Device::Wgpu && (held_out_auc(&cpu) - held_out_auc(&gpu)).abs() < 0.02);
}

#[test]
fn a_parameter_that_is_set_is_obeyed_even_at_its_default() {
    let rows = Rows::new(1500, 0.3, 0.0, 1);
    let lightest =
        |model: &Model| model.trees().iter().flat_map(|tree| tree.sum_hessian.clone()).fold(f32::MAX, f32::min);
    assert!(lightest(&fit(&rows.dataset(), json!({})).model) < 0.1);
    let model = fit(&rows.dataset(), json!({"min_child_weight": 1, "max_depth": 2})).model;
    assert!(lightest(&model) >= 1.0 && model.trees().iter().all(|tree| tree.left_children.len() <= 7));
    let stored = Params::of_model(&Model::from_json(&model.to_json()).unwrap()).unwrap().as_given();
    assert_eq!(
        json!([stored["n_estimators"], stored["min_child_weight"], stored["subsample"]]),
        json!(["auto", 1.0, null])
    );
}

#[test]
fn groups_keep_copies_of_a_row_from_being_held_out() {
    let mut rows = Rows::new(900, 0.5, 0.0, 1);
    let groups: Vec<u32> = (0..900).map(|row| row / 6).collect();
    rows.values = groups.iter().flat_map(|&group| (0..9).map(move |at| uniform(at, group))).collect();
    rows.labels = groups.iter().map(|&group| (hash(77, group) % 2) as f32).collect();
    assert!(held_out_auc(&fit(&rows.dataset(), json!({}))) > 0.95);
    assert!(held_out_auc(&fit(&rows.dataset().with_groups(&groups).unwrap(), json!({}))) < 0.65);
}

#[test]
fn with_times_the_last_rows_are_held_out_and_then_learned_from_too() {
    // Only in the latest rows, which come first, does the last feature tell the label.
    let mut rows = Rows::new(1000, 0.2, 0.0, 1);
    for (row, (values, label)) in rows.values.chunks_mut(9).zip(&rows.labels).enumerate() {
        values[8] = if row < 200 { *label } else { 0.0 };
    }
    let times: Vec<f64> = (0..1000).map(|row| -f64::from(row)).collect();
    let Fit { model, held_out, .. } = fit(&rows.dataset().with_times(&times).unwrap(), json!({}));
    assert!(held_out.unwrap().rows.unwrap().into_iter().eq(0..200));
    assert!(model.trees().iter().any(|tree| tree.split_indices.contains(&8)));
}

#[test]
fn an_evaluation_set_decides_the_rounds_and_the_calibration() {
    let (training, watched) = (Rows::new(2000, 0.1, 0.0, 1), Rows::new(4000, 0.3, 0.0, 2));
    let (data, set, params) = (training.dataset(), watched.dataset(), auto(Engine::Native, json!({})));
    let fit = Trainer::new(&params).eval_set("new", &set).fit(&data).unwrap();
    assert_eq!(fit.best_round, Some(fit.model.trees().len() - 1));
    let (held_out, probabilities) = (fit.held_out.unwrap(), fit.model.probabilities(set.features()).unwrap());
    assert_close(&held_out.probabilities, &probabilities, 1e-5, "the evaluation set");
    let excess = probabilities.iter().sum::<f32>() / watched.labels.iter().sum::<f32>();
    assert!(held_out.rows.is_none() && (excess - 1.0).abs() < 0.01, "{excess}");
}

#[test]
fn it_works_down_to_one_positive_row() {
    for (count, positives) in [(2, 1), (30, 3), (300, 1), (300, 2), (300, 3), (300, 299)] {
        let mut rows = Rows::new(count, 0.5, 0.0, 1);
        for (row, (values, label)) in rows.values.chunks_mut(9).zip(&mut rows.labels).enumerate() {
            (values[0], *label) = (f32::from(row < positives), f32::from(row < positives));
        }
        let fit = fit(&rows.dataset(), json!({}));
        assert_eq!(score(&fit.model, &rows, Metric::RocAuc), 1.0, "{positives} of {count}");
        assert_eq!(fit.held_out.is_some(), positives.min(count - positives) > 1);
    }
}

#[test]
fn many_rows_are_held_out_once_and_sampled() {
    let (rows, test) = (Rows::new(150_000, 0.02, 0.0, 1), Rows::new(30_000, 0.02, 0.0, 2));
    let fit = fit(&rows.dataset(), json!({"learning_rate": 0.5, "max_depth": 4}));
    assert_eq!(fit.held_out.as_ref().unwrap().labels.len(), 30_000);
    assert!((score(&fit.model, &test, Metric::RocAuc) - held_out_auc(&fit)).abs() < 0.02);
    let predicted: f32 = fit.model.probabilities(&test.features()).unwrap().iter().sum();
    assert!((predicted / test.labels.iter().sum::<f32>() - 1.0).abs() < 0.1);
}

#[test]
fn xgboosts_other_boosters_are_stopped_and_calibrated_too() {
    let (training, test) = (Rows::new(500, 0.2, 0.0, 1), Rows::new(3000, 0.2, 0.0, 2));
    for own in [json!({"booster": "gblinear", "lambda": 0}), json!({"num_parallel_tree": 2})] {
        let params = auto(Engine::Xgboost, json!({"xgboost_params": own, "learning_rate": 0.5}));
        let model = focalboost::train(&params, &training.dataset()).unwrap();
        assert!(score(&model, &test, Metric::LogLoss) < 0.45, "{own}");
    }
}
