//! Parameters, awkward data and early stopping, on both engines.

use focalboost::metrics::{Metric, Predictions};
use focalboost::{Dataset, Engine, Error, Params, Threads, Trainer};
use serde_json::json;

use crate::{ENGINES, Rows, assert_close, assert_fails, params};

/// The share of the positives among as many rows of the highest margins.
fn top_precision(margins: &[f32], labels: &[f32]) -> f32 {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| margins[b].total_cmp(&margins[a]));
    let positives = labels.iter().sum::<f32>();
    order[..positives as usize].iter().map(|&row| labels[row]).sum::<f32>() / positives
}

#[test]
fn bad_parameters_are_named() {
    let rows = Rows::new(50, 0.3, 0.0, 0);
    for engine in ENGINES {
        for (name, value) in [
            ("focal_gamma", json!(-1)),
            ("imbalance_alpha", json!(0)),
            ("scale_pos_weight", json!(-2)),
            ("subsample", json!(1.5)),
            ("learning_rate", json!(-0.1)),
            ("n_estimators", json!(0)),
            ("max_bin", json!(1)),
            ("early_stopping_rounds", json!(5)),
            ("eval_metric", json!("acuracy")),
        ] {
            let result = focalboost::train(&params(engine, json!({ name: value })), &rows.dataset());
            assert_fails(result, if name == "eval_metric" { "acuracy" } else { name });
        }
        assert_fails(
            focalboost::train(&Params { engine, focal_gamma: f64::NAN, ..Params::default() }, &rows.dataset()),
            "focal_gamma",
        );
    }
    assert_fails(Params::default().set("max_dept", json!(3)), "max_dept");
    assert_fails(Params::default().set("max_depth", json!(-3)), "max_depth");
    for changes in
        [json!({"xgboost_params": {"num_parallel_tree": 8}}), json!({"tree_method": "approx"}), json!({"max_depth": 0})]
    {
        assert_fails(params(Engine::Native, changes).resolved(), "engine=\"xgboost\"");
    }
    let resolved =
        params(Engine::Native, json!({"device": "auto", "xgboost_params": {"tree_method": "gpu_hist", "eta": 0.5}}))
            .resolved()
            .unwrap();
    assert_eq!(
        (resolved.device.to_string().as_str(), resolved.tree_method.as_str(), resolved.learning_rate),
        ("cuda:0", "hist", 0.5)
    );
}

#[test]
fn bad_labels_and_weights_are_named() {
    let rows = Rows::new(4, 0.5, 0.0, 0);
    let data = |labels: [f32; 4]| Dataset::new(rows.features(), labels.to_vec());
    let weighted = |weights: [f32; 4]| data([0.0, 1.0, 0.0, 1.0])?.with_weights(weights.to_vec());
    assert_fails(data([0.0, 1.0, f32::NAN, 1.0]), "row 2 is missing");
    assert_fails(data([0.0, 2.0, 0.0, 1.0]), "row 1 is 2");
    assert_fails(Dataset::new(rows.features(), vec![0.0]), "4 rows but 1 labels");
    assert_fails(weighted([1.0, -1.0, 1.0, 1.0]), "weight of row 1");
    assert_fails(weighted([1.0, 1.0, f32::NAN, 1.0]), "weight of row 2");
    assert_fails(weighted([0.0; 4]), "all weights are zero");
    assert_fails(focalboost::train(&Params::default(), &data([1.0; 4]).unwrap()), "only one class");
    assert_fails(
        focalboost::train(&Params::default(), &weighted([1.0, 0.0, 1.0, 0.0]).unwrap()),
        "no positive row with a weight",
    );
}

#[test]
fn a_row_of_weight_zero_has_no_influence() {
    // Enough rows for the cuts to come from a sample.
    let kept = Rows::new(40_000, 0.05, 0.0, 1).weighted();
    let mut padded = Rows::new(5000, 0.5, 0.3, 2);
    padded.values.iter_mut().for_each(|value| *value = 3.0 * *value + 0.123);
    padded.values.extend(&kept.values);
    padded.labels.extend(&kept.labels);
    padded.weights = Some([vec![0.0; 5000], kept.weights.clone().unwrap()].concat());
    for engine in ENGINES {
        let json = |rows: &Rows| {
            focalboost::train(&params(engine, json!({"n_estimators": 3})), &rows.dataset()).unwrap().to_json()
        };
        assert!(json(&padded) == json(&kept), "{engine:?}");
    }
}

#[test]
fn whole_weights_count_as_copies() {
    let mut rows = Rows::new(200, 0.3, 0.1, 7);
    let copies = |row: usize| row % 4 + 1;
    let mut repeated = Rows { values: Vec::new(), labels: Vec::new(), ..rows.clone() };
    for row in (0..200).flat_map(|row| std::iter::repeat_n(row, copies(row))) {
        repeated.values.extend(&rows.values[9 * row..][..9]);
        repeated.labels.push(rows.labels[row]);
    }
    rows.weights = Some((0..200).map(|row| copies(row) as f32).collect());
    for engine in ENGINES {
        let model = focalboost::train(&params(engine, json!({})), &repeated.dataset()).unwrap();
        assert_close(
            &rows.margins(&params(engine, json!({}))),
            &model.margins(&rows.features()).unwrap(),
            1e-6,
            engine,
        );
    }
}

#[test]
fn it_learns_from_very_rare_positives_and_a_low_start() {
    let rows = Rows::new(50_000, 0.0004, 0.0, 2);
    for engine in ENGINES {
        for changes in
            [json!({"n_estimators": 40}), json!({"n_estimators": 40, "base_score": 0.0025, "min_child_weight": 0.01})]
        {
            assert!(top_precision(&rows.margins(&params(engine, changes)), &rows.labels) >= 0.5, "{engine:?}");
        }
    }
}

#[test]
fn a_single_positive_row_is_trained_on() {
    let rows = Rows::new(300, 0.003, 0.0, 2);
    assert_eq!(rows.labels.iter().sum::<f32>(), 1.0);
    for engine in ENGINES {
        assert_eq!(top_precision(&rows.margins(&params(engine, json!({"min_child_weight": 0}))), &rows.labels), 1.0);
    }
}

#[test]
fn a_fit_with_no_split_says_why() {
    let rows = Rows::new(500, 0.1, 0.0, 3);
    let light = Rows { weights: Some(vec![0.001; 500]), ..rows.clone() };
    let constant = Rows { values: vec![1.5; rows.values.len()], ..rows.clone() };
    for engine in ENGINES {
        let warnings = |rows: &Rows, changes| {
            Trainer::new(&params(engine, changes)).fit(&rows.dataset()).unwrap().warnings.concat()
        };
        assert!(warnings(&rows, json!({"focal_gamma": 50})).contains("min_child_weight"));
        assert!(warnings(&light, json!({})).is_empty());
        assert!(warnings(&constant, json!({})).contains("features vary"));
        assert_eq!(warnings(&rows, json!({})), "");
    }
}

#[test]
fn long_fits_at_rate_one_stay_finite() {
    let noisy = Rows::new(200, 0.2, 0.0, 4);
    let separable =
        Rows { labels: noisy.values.chunks(9).map(|row| f32::from(row[0] > 0.7)).collect(), ..noisy.clone() };
    for (engine, gamma) in ENGINES.into_iter().flat_map(|engine| [(engine, 0.5), (engine, 2.0)]) {
        for rows in [&noisy, &separable] {
            let changes = json!({"learning_rate": 1, "n_estimators": 500, "focal_gamma": gamma, "min_child_weight": 0, "n_jobs": 1});
            let margins = rows.margins(&params(engine, changes));
            assert!(margins.iter().all(|margin| margin.is_finite()) && top_precision(&margins, &rows.labels) == 1.0);
        }
    }
}

#[test]
fn any_thread_count_gives_the_same_file() {
    let rows = Rows::new(70_000, 0.02, 0.1, 5);
    for engine in ENGINES {
        // XGBoost 3.2's own gradient-based sample depends on its threads.
        for method in ["uniform", "gradient_based"].into_iter().take(if engine == Engine::Native { 2 } else { 1 }) {
            let json = |n_jobs: i32| {
                let changes = json!({"n_jobs": n_jobs, "n_estimators": 3, "subsample": 0.5, "sampling_method": method, "colsample_bytree": 0.8});
                focalboost::train(&params(engine, changes), &rows.dataset()).unwrap().to_json()
            };
            assert!(json(1) == json(3), "{engine:?} {method}");
        }
    }
}

#[test]
fn early_stopping_keeps_the_best_round_and_logs_what_it_predicts() {
    let (rows, held) = (Rows::new(800, 0.2, 0.1, 6), Rows::new(500, 0.2, 0.1, 7).weighted());
    let dart = json!({"booster": "dart", "rate_drop": 0.2});
    for (engine, extra) in [(Engine::Native, json!({})), (Engine::Xgboost, json!({})), (Engine::Xgboost, dart)] {
        let params = params(
            engine,
            json!({"n_estimators": 300, "learning_rate": 0.6, "early_stopping_rounds": 4, "xgboost_params": extra}),
        );
        let validation = held.dataset();
        let fit = Trainer::new(&params).eval_set("held", &validation).fit(&rows.dataset()).unwrap();
        let (curve, best) = (&fit.history[0].values, fit.best_round.unwrap());
        assert_eq!((curve.len(), fit.model.trees().len()), (best + 5, best + 1));
        assert!(curve.iter().all(|&value| value >= curve[best]));
        let (margins, calibration) = (fit.model.margins(&held.features()).unwrap(), fit.model.calibration().unwrap());
        let margins: Vec<f32> = margins.into_iter().map(|margin| calibration.undo(margin)).collect();
        let afterwards = Predictions::from_margins(
            &margins,
            &held.labels,
            held.weights.as_deref(),
            fit.model.training_loss(),
            Threads::ONE,
        )
        .unwrap();
        assert!((afterwards.score(Metric::Loss) - curve[best]).abs() < 1e-6, "{engine:?}");
    }
}

#[test]
fn the_observer_can_end_a_fit() {
    let rows = Rows::new(200, 0.2, 0.0, 8);
    for engine in ENGINES {
        let (params, mut seen) = (params(engine, json!({})), 0);
        let observer = |progress: focalboost::train::Progress| {
            seen = progress.rounds;
            if seen == 3 { Err(Error::Callback("enough".into())) } else { Ok(()) }
        };
        assert_fails(Trainer::new(&params).on_round(observer).fit(&rows.dataset()), "enough");
        assert_eq!(seen, 3);
    }
}

#[test]
fn infinite_values_are_ordered_or_refused_by_name() {
    let mut rows = Rows::new(400, 0.2, 0.0, 9);
    for (row, values) in rows.values.chunks_mut(9).enumerate().filter(|(row, _)| rows.labels[*row] == 1.0) {
        values[2] = if row % 2 == 0 { f32::INFINITY } else { f32::NEG_INFINITY };
    }
    assert_eq!(top_precision(&rows.margins(&params(Engine::Native, json!({"max_bin": 512}))), &rows.labels), 1.0);
    assert_fails(focalboost::train(&params(Engine::Xgboost, json!({})), &rows.dataset()), "feature f2 is infinite");
}
