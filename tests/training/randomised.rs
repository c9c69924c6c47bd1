//! Random features and thresholds, as the trees show them.

use std::collections::BTreeSet;

use focalboost::model::XgboostTree;
use focalboost::{Engine, Model};
use serde_json::{Value, json};

use crate::{Rows, params};

fn fit(rows: &Rows, changes: Value) -> Model {
    focalboost::train(&params(Engine::Native, changes), &rows.dataset()).unwrap()
}

/// The features that each level of a tree splits on.
fn levels(tree: &XgboostTree) -> Vec<BTreeSet<u32>> {
    let (mut levels, mut open) = (Vec::new(), vec![0]);
    while let branches @ [_, ..] =
        &open.into_iter().filter(|&node| tree.left_children[node] >= 0).collect::<Vec<_>>()[..]
    {
        levels.push(branches.iter().map(|&node| tree.split_indices[node]).collect());
        open = branches
            .iter()
            .flat_map(|&node| [tree.left_children[node] as usize, tree.right_children[node] as usize])
            .collect();
    }
    levels
}

#[test]
fn each_share_is_taken_of_the_one_before() {
    let rows = Rows::new(3000, 0.4, 0.0, 1);
    let model = fit(&rows, json!({"colsample_bytree": 0.7, "colsample_bylevel": 0.5, "min_child_weight": 0}));
    let trees: Vec<_> = model.trees().iter().map(levels).collect();
    assert_eq!(trees.iter().flatten().map(BTreeSet::len).max(), Some(3));
    assert_eq!(trees.iter().map(|levels| levels.iter().flatten().collect::<BTreeSet<_>>().len()).max(), Some(6));
}

#[test]
fn a_node_with_one_feature_gets_each_equally_often() {
    // Every feature gains something, so a node splits on the one that it is given.
    let changes = json!({"colsample_bynode": 0.01, "n_estimators": 450, "max_depth": 2, "learning_rate": 0, "min_child_weight": 0});
    let (model, mut counts) = (fit(&Rows::new(600, 0.4, 0.0, 2), changes), [0; 9]);
    let mut differing = 0;
    for levels in model.trees().iter().map(levels) {
        levels[0].iter().for_each(|&feature| counts[feature as usize] += 1);
        differing += usize::from(levels[1].len() == 2);
    }
    assert!(counts.iter().all(|count| (28..75).contains(count)), "{counts:?}");
    assert!(differing > 300, "the two children have different features in only {differing} trees");
}

#[test]
fn extra_trees_draw_thresholds_evenly_among_a_nodes_own_values() {
    let values: Vec<f32> = (0..1000).map(|row| (row % 10) as f32).collect();
    let labels = values.iter().map(|value| value / 10.0).collect();
    let rows = Rows { values, columns: 1, labels, ..Rows::new(1, 0.5, 0.0, 0) };
    let changes = json!({"extra_trees": true, "n_estimators": 450, "max_depth": 2, "learning_rate": 0});
    let (model, mut counts) = (fit(&rows, changes), [0; 10]);
    for tree in model.trees() {
        let root = tree.split_conditions[0];
        counts[root as usize] += 1;
        // A child with two values or more always has a threshold between them.
        assert_eq!([1, 2].map(|child| tree.left_children[child] >= 0), [root > 1.0, root < 9.0]);
    }
    assert!(counts[1..].iter().all(|count| (28..75).contains(count)), "{counts:?}");
}
