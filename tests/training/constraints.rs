//! Monotone and interaction constraints hold exactly, whatever else is set.

use std::collections::BTreeSet;

use focalboost::model::XgboostTree;
use focalboost::random::hash;
use focalboost::{Engine, Model};
use serde_json::{Value, json};

use crate::{ENGINES, Rows, assert_fails, params};

/// Each with its engine. Feature 8 has categories, which some of these split by groups.
fn variants() -> impl Iterator<Item = (Engine, Value)> {
    let native = [
        json!({"max_depth": 9, "min_child_weight": 0.01, "learning_rate": 0.7, "max_bin": 700}),
        json!({"subsample": 0.2, "sampling_method": "gradient_based", "min_child_weight": 0.01}),
        json!({"extra_trees": true, "colsample_bynode": 0.6, "subsample": 0.6, "max_cat_to_onehot": 4}),
        json!({"reg_alpha": 0.4, "max_delta_step": 0.5, "imbalance_alpha": 5, "hessian": "exact"}),
        json!({"device": "wgpu", "n_estimators": 4, "subsample": 0.5, "sampling_method": "gradient_based"}),
        json!({"n_estimators": "auto", "learning_rate": 0.8}),
    ];
    native.into_iter().map(|changes| (Engine::Native, changes)).chain([(Engine::Xgboost, json!({}))])
}

fn fit(rows: &Rows, engine: Engine, changes: &Value, name: &str, constraints: Value) -> Model {
    let mut params = params(engine, changes.clone());
    params.set(name, constraints).unwrap();
    focalboost::train(&params, &rows.dataset()).unwrap()
}

#[test]
fn a_margin_moves_only_in_each_features_direction() {
    for (seed, (engine, changes)) in (0..).zip(variants()) {
        let rows = Rows::new(800, 0.3, 0.05, seed.into()).categorical(8, 20);
        let directions: Vec<i32> = (0..9).map(|at| if at < 8 { (hash(seed, at) % 3) as i32 - 1 } else { 0 }).collect();
        // The least and the greatest step of a margin along a constrained feature, times its direction.
        let steps = |model: Model| {
            let mut extremes = [0.0_f32; 2];
            for (row, feature) in rows.values.chunks(9).zip((0..8).cycle()).take(160) {
                let mut row = row.to_vec();
                let margin = |step: i32| {
                    row[feature] = step as f32 / 8.0;
                    directions[feature] as f32 * model.margin_of_row(&row).unwrap()
                };
                for [before, after] in (-32..32).map(margin).collect::<Vec<_>>().array_windows() {
                    extremes = [extremes[0].min(after - before), extremes[1].max(after - before)];
                }
            }
            extremes
        };
        let [least, most] = steps(fit(&rows, engine, &changes, "monotone_constraints", json!(directions)));
        assert!(least == 0.0 && most > 0.0, "steps from {least} to {most} with {changes}");
        assert!(steps(fit(&rows, engine, &changes, "monotone_constraints", Value::Null))[0] < 0.0, "{changes}");
    }
}

/// The features on each path from this node down, together with those `above`.
fn paths(tree: &XgboostTree, node: usize, mut above: BTreeSet<u32>) -> Vec<BTreeSet<u32>> {
    if tree.left_children[node] < 0 {
        return vec![above];
    }
    above.insert(tree.split_indices[node]);
    [tree.left_children[node], tree.right_children[node]]
        .map(|child| paths(tree, child as usize, above.clone()))
        .concat()
}

#[test]
fn a_path_stays_within_one_group() {
    let groups = [&[0, 1, 2][..], &[2, 3, 8], &[4, 8], &[5]].map(|group| BTreeSet::from_iter(group.iter().copied()));
    for (seed, (engine, changes)) in (0..).zip(variants()) {
        let rows = Rows::new(800, 0.3, 0.05, seed).categorical(8, 20);
        let model = fit(&rows, engine, &changes, "interaction_constraints", json!(groups));
        let all = model.trees().iter().flat_map(|tree| paths(tree, 0, BTreeSet::new()));
        let mixed: BTreeSet<_> = all.filter(|path| path.len() > 1).collect();
        let is_allowed = |path: &BTreeSet<u32>| groups.iter().any(|group| path.is_subset(group));
        assert!(!mixed.is_empty() && mixed.iter().all(is_allowed), "{mixed:?} with {changes}");
    }
}

#[test]
fn every_spelling_means_the_same_and_a_wrong_one_is_named() {
    let mut rows = Rows::new(500, 0.3, 0.0, 1).categorical(8, 5);
    rows.schema.feature_names = Some("abcdefghi".chars().map(String::from).collect());
    let monotone = json!([{"b": 1, "2": -1}, [0, 1, -1, 0, 0, 0, 0, 0, 0], "b=1, c=-1", "(0,1,-1,0,0,0,0,0,0)"]);
    let interaction = json!([[["a", 1], ["c", "d"]], "a,b; 2,3", "[[0, 1], [2, 3]]"]);
    for engine in ENGINES {
        let free = rows.margins(&params(engine, json!({})));
        for (name, spellings) in [("monotone_constraints", &monotone), ("interaction_constraints", &interaction)] {
            let margins = |spelling| rows.margins(&params(engine, json!({name: spelling})));
            let all: Vec<_> = spellings.as_array().unwrap().iter().map(margins).collect();
            assert!(all.iter().all(|margins| *margins == all[0] && *margins != free), "{name} in {engine:?}");
        }
        for (changes, words) in [
            (json!({"monotone_constraints": [1, 0]}), "2 directions for 9 features"),
            (json!({"monotone_constraints": {"a": 2}}), "takes -1, 0 and 1"),
            (json!({"monotone_constraints": {"i": 1}}), "\"i\", whose categories have no order"),
            (json!({"interaction_constraints": [["a", "z"]]}), "\"z\", which the data lacks"),
            (json!({"interaction_constraints": [[9]]}), "\"9\", which the data lacks"),
        ] {
            assert_fails(focalboost::train(&params(engine, changes), &rows.dataset()), words);
        }
    }
}
