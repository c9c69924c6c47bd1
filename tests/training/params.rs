//! The declared parameters, against the manual and against XGBoost.

use std::collections::BTreeMap;

use focalboost::{Engine, Params};
use serde_json::{Value, json};

use crate::{Rows, assert_fails, params};

#[test]
fn the_manual_lists_every_parameter_with_its_default() {
    let mut listed = BTreeMap::new();
    let (tables, _) = include_str!("../../docs/parameters.md").split_once("## The engines").unwrap();
    for row in tables.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<&str> = row.split(" | ").collect();
        let words = |cell: &'static str| cell.split(", ").map(|word| word.trim_matches(['|', ' ', '`']));
        listed.extend(words(cells[0]).zip(words(cells[1])));
    }
    let in_words = |default: Value| match default {
        Value::String(text) => text,
        Value::Number(number) => number.as_f64().unwrap().to_string(),
        Value::Bool(truth) => truth.to_string(),
        _ => "none".into(),
    };
    let mut declared = Params::default().to_map();
    declared["n_estimators"] = "auto".into();
    let declared = declared.into_iter().map(|(name, default)| (name, in_words(default)));
    let listed = listed.into_iter().map(|(name, default)| (name.to_owned(), default.to_owned()));
    assert_eq!(listed.collect::<BTreeMap<_, _>>(), declared.collect());
}

#[test]
fn every_parameter_that_shapes_a_model_shapes_those_of_both_engines() {
    let changes = json!({
        "focal_gamma": 1, "focal_gamma_negative": 4, "imbalance_alpha": 2, "hessian": "exact", "calibration": "none", "n_estimators": 3, "learning_rate": 0.2,
        "max_depth": 2, "min_child_weight": 9, "reg_lambda": 5, "reg_alpha": 2, "gamma": 3, "max_delta_step": 0.1,
        "max_leaves": 3, "grow_policy": "lossguide", "class_weight": "balanced", "max_bin": 7, "subsample": 0.4, "sampling_method": "gradient_based", "colsample_bytree": 0.5,
        "colsample_bylevel": 0.5, "colsample_bynode": 0.5, "extra_trees": true, "max_cat_to_onehot": 2,
        "monotone_constraints": "0=1,1=1,2=-1,3=1,4=-1", "interaction_constraints": "0,1;2,3",
        "scale_pos_weight": 2, "base_score": 0.05, "random_state": 1,
    });
    let of_the_run =
        ["early_stopping_rounds", "eval_metric", "engine", "device", "tree_method", "n_jobs", "xgboost_params"];
    let rows = Rows::new(800, 0.2, 0.0, 1).categorical(8, 30);
    for engine in [Engine::Native, Engine::Xgboost] {
        let base =
            params(engine, json!({"subsample": 0.7, "base_score": 0.1, "max_cat_to_onehot": 100, "max_leaves": 12}));
        let unchanged = rows.margins(&base);
        for name in base.to_map().keys().filter(|name| !of_the_run.contains(&name.as_str())) {
            let mut changed = base.clone();
            changed.set(name, changes.get(name).expect("a new parameter needs a value here").clone()).unwrap();
            if (engine, name.as_str()) == (Engine::Xgboost, "extra_trees") {
                assert_fails(changed.resolved(), "extra_trees needs engine");
                continue;
            }
            assert!(rows.margins(&changed) != unchanged, "{name} does nothing in {engine:?}");
        }
    }
}
