//! Both engines beside plain XGBoost.

use std::process::{Command, Stdio};

use focalboost::data::Cuts;
use focalboost::model::XgboostTree;
use focalboost::{Backend, CalibrationMethod, Engine, Model, Params, Trainer};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{ENGINES, Rows, assert_close, assert_fails, params};

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    cuts: Vec<Vec<f32>>,
    margins: Vec<f32>,
    probabilities: Vec<f32>,
    /// In JSON and in UBJSON.
    models: [Vec<u8>; 2],
}

fn ask(rows: &Rows, mut question: Value) -> Answer {
    question["features"] = json!(rows.values);
    question["labels"] = json!(rows.labels);
    question["weights"] = json!(rows.weights);
    question["categorical"] = rows.schema.categories.keys().copied().collect();
    let mut python = Command::new("python3")
        .args(["-c", include_str!("oracle.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(std::io::BufWriter::new(python.stdin.take().unwrap()), &question).unwrap();
    serde_json::from_slice(&python.wait_with_output().unwrap().stdout).expect("python3 with XGBoost answers")
}

fn built_in(rows: &Rows, mut changes: Value) -> Answer {
    (changes["eta"], changes["max_bin"], changes["max_cat_to_onehot"]) = (json!(0.1), json!(256), json!(100_000));
    ask(rows, json!({"params": changes, "rounds": 10}))
}

#[test]
fn gamma_zero_is_the_built_in_logistic_and_alpha_is_scale_pos_weight() {
    let (plain, weighted) = (Rows::new(3000, 0.1, 0.1, 1), Rows::new(3000, 0.1, 0.0, 2).weighted());
    for (rows, alpha, scale) in [(&plain, 1.0, 1.0), (&weighted, 1.0, 1.0), (&plain, 5.0, 1.0), (&weighted, 2.0, 3.0)] {
        // With a class weight, XGBoost's own start is only a step toward the least loss.
        let mut theirs = json!({"scale_pos_weight": alpha * scale});
        if alpha > 1.0 {
            let loss = focalboost::Loss::new(0.0, alpha * scale).unwrap();
            theirs["base_score"] = json!(loss.base_score(&rows.labels, rows.weights.as_deref()).unwrap());
        }
        let truth = built_in(rows, theirs);
        for engine in ENGINES {
            let data =
                rows.dataset().with_cuts(Cuts::from_thresholds(truth.cuts.clone(), &rows.schema).unwrap()).unwrap();
            let ours = params(
                engine,
                json!({"focal_gamma": 0, "imbalance_alpha": alpha, "scale_pos_weight": scale, "calibration": if alpha > 1.0 { "none" } else { "auto" }}),
            );
            let model = focalboost::train(&ours, &data).unwrap();
            assert_close(&model.margins(&rows.features()).unwrap(), &truth.margins, 2e-5, (engine, alpha, scale));
            assert_close(&model.probabilities(&rows.features()).unwrap(), &truth.probabilities, 1e-5, engine);
        }
    }
}

/// Compares two trees from these nodes down, and returns how many splits were the same. Where the splits differ they
/// must be a true tie: the same gain from the same sums.
fn compare(ours: &XgboostTree, theirs: &XgboostTree, [a, b]: [usize; 2]) -> [usize; 2] {
    let near = |x: f32, y: f32| (x - y).abs() <= 1e-4 * (1.0 + y.abs());
    assert!(near(ours.sum_hessian[a], theirs.sum_hessian[b]));
    assert_eq!(ours.left_children[a] < 0, theirs.left_children[b] < 0);
    if ours.left_children[a] < 0 {
        assert!(near(ours.split_conditions[a], theirs.split_conditions[b]));
        return [0, 0];
    }
    assert!(
        near(ours.loss_changes[a], theirs.loss_changes[b]),
        "{} is not {}",
        ours.loss_changes[a],
        theirs.loss_changes[b]
    );
    let split = |tree: &XgboostTree, at: usize| {
        let category =
            tree.categories_nodes.iter().position(|&node| node as usize == at).map(|set| tree.categories[set] as f32);
        (tree.split_indices[at], category.unwrap_or(tree.split_conditions[at]), tree.default_left[at])
    };
    if split(ours, a) != split(theirs, b) {
        return [0, 1];
    }
    let children =
        [[ours.left_children[a], theirs.left_children[b]], [ours.right_children[a], theirs.right_children[b]]];
    let [left, right] = children.map(|pair| compare(ours, theirs, pair.map(|node| node as usize)));
    [1 + left[0] + right[0], left[1] + right[1]]
}

#[test]
fn the_same_cuts_and_gradients_give_the_same_trees() {
    let rows = Rows::new(6000, 0.15, 0.15, 3).weighted().categorical(7, 5).categorical(8, 300);
    let cuts = Cuts::from_thresholds(built_in(&rows, json!({})).cuts, &rows.schema).unwrap();
    let data = rows.dataset().with_cuts(cuts).unwrap();
    for changes in [
        json!({"min_child_weight": 2}),
        json!({"focal_gamma": 0.5, "imbalance_alpha": 3, "reg_alpha": 0.7, "gamma": 0.4, "max_depth": 8}),
        json!({"max_delta_step": 0.6, "reg_lambda": 4, "min_child_weight": 5, "learning_rate": 0.4}),
    ] {
        let [ours, mut theirs] =
            ENGINES.map(|engine| Params { calibration: CalibrationMethod::None, ..params(engine, changes.clone()) });
        theirs.xgboost_params.insert("max_cat_to_onehot".into(), json!(1000));
        let theirs = focalboost::train(&theirs, &data).unwrap();
        for backend in [Backend::cpu(), Backend::reference()] {
            let native = Trainer::new(&ours).backend(backend).fit(&data).unwrap().model;
            let counts: Vec<_> =
                native.trees().iter().zip(theirs.trees()).map(|(ours, theirs)| compare(ours, theirs, [0, 0])).collect();
            let [same, ties] = [0, 1].map(|part| counts.iter().map(|counts| counts[part]).sum::<usize>());
            assert!(same > 200 && ties * 20 < same, "{same} splits are the same and {ties} are ties");
            assert!(native.trees().iter().any(|tree| !tree.categories.is_empty()));
        }
    }
}

#[test]
fn plain_xgboost_gives_our_probabilities_from_our_files() {
    let rows = Rows::new(1500, 0.1, 0.2, 4).categorical(6, 4).categorical(8, 600);
    let numeric = Rows::new(1500, 0.1, 0.2, 4);
    let xgboost = |extra: Value| params(Engine::Xgboost, json!({"xgboost_params": extra}));
    for (rows, params) in [
        (&rows, params(Engine::Native, json!({"min_child_weight": 0.1, "max_depth": 10}))),
        (&rows, xgboost(json!({"max_cat_to_onehot": 1}))),
        (&rows, xgboost(json!({"booster": "dart", "rate_drop": 0.3}))),
        (&rows, xgboost(json!({"tree_method": "approx", "num_parallel_tree": 3, "subsample": 0.7}))),
        (&numeric, xgboost(json!({"tree_method": "exact", "gamma": 1}))),
        (&numeric, xgboost(json!({"booster": "gblinear", "lambda": 0}))),
    ] {
        let model = focalboost::train(&params, &rows.dataset()).unwrap();
        let margins = model.margins(&rows.features()).unwrap();
        assert!(margins.iter().any(|margin| (margin - margins[0]).abs() > 0.05));
        for file in [model.to_json(), model.to_ubjson()] {
            let truth = ask(rows, json!({"model": file}));
            assert_close(&margins, &truth.margins, 1e-5, &params.xgboost_params);
            assert_close(
                &model.probabilities(&rows.features()).unwrap(),
                &truth.probabilities,
                1e-5,
                &params.xgboost_params,
            );
            for returned in truth.models.map(|file| Model::from_json(&file).unwrap()) {
                assert_eq!(
                    (&returned.margins(&rows.features()).unwrap(), returned.schema()),
                    (&margins, model.schema())
                );
            }
        }
    }
}

#[test]
fn constraints_pass_through_by_position_and_by_name() {
    let mut rows = Rows::new(2000, 0.2, 0.0, 5);
    rows.schema.feature_names = Some("abcdefghi".chars().map(String::from).collect());
    let fit =
        |extra: Value| focalboost::train(&params(Engine::Xgboost, json!({"xgboost_params": extra})), &rows.dataset());
    for constraints in [json!([0, 0, 0, 0, 1, 0, 0, 0, 0]), json!("(0,0,0,0,1,0,0,0,0)"), json!({"e": 1})] {
        let model = fit(json!({"monotone_constraints": constraints})).unwrap();
        let margin =
            |step: i32| model.margin_of_row(&[1.0, 2.0, 1.0, 2.0, step as f32 / 10.0, 2.0, 1.0, 1.0, 1.0]).unwrap();
        assert!((-30..30).map(margin).is_sorted() && margin(-30) < margin(30));
    }
    let model = fit(json!({"interaction_constraints": [["a", "b"], [2, 3, 4, 5, 6, 7, 8]]})).unwrap();
    for tree in model.trees() {
        let mut features = tree.split_indices.iter().zip(&tree.left_children).filter(|(_, left)| **left > 0);
        assert!(features.all(|(&feature, _)| (feature < 2) == (tree.split_indices[0] < 2)));
    }
    assert_fails(fit(json!({"monotone_constraints": {"z": 1}})), "\"z\"");
    assert_fails(fit(json!({"max_dept": 3})), "max_dept");
    assert_fails(fit(json!({"grow_policy": "sideways"})), "sideways");
}
