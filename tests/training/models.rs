//! Saving, loading and predicting.

use focalboost::model::{Importance, XgboostTree};
use focalboost::{Engine, Label, Loss, Matrix, Model};
use serde_json::{Value, json};

use crate::{ENGINES, Rows, assert_fails, params};

fn small_model() -> (Rows, Model) {
    let mut rows = Rows::new(600, 0.2, 0.1, 1).categorical(8, 12);
    rows.schema.feature_names = Some((0..9).map(|feature| format!("größe \"{feature}\"")).collect());
    rows.schema.classes = vec![Label::Text("no".into()), Label::Bool(true)];
    let model = focalboost::train(&params(Engine::Native, json!({"imbalance_alpha": 3})), &rows.dataset()).unwrap();
    (rows, model)
}

#[test]
fn a_saved_model_comes_back_whole() {
    let (rows, mut model) = small_model();
    model.set_threshold(Some(0.25)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in [("m.json", model.to_json()), ("m.model", model.to_json()), ("m.UBJ", model.to_ubjson())] {
        model.save(folder.path().join(name)).unwrap();
        assert_eq!(std::fs::read(folder.path().join(name)).unwrap(), contents);
        let loaded = Model::load(folder.path().join(name)).unwrap();
        assert_eq!(loaded.probabilities(&rows.features()).unwrap(), model.probabilities(&rows.features()).unwrap());
        assert_eq!(
            (loaded.schema(), loaded.training_loss(), loaded.threshold()),
            (&rows.schema, model.training_loss(), Some(0.25))
        );
        assert_eq!(loaded.to_json(), model.to_json());
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 3);
    std::fs::write(folder.path().join("misnamed.ubj"), model.to_json()).unwrap();
    assert_eq!(Model::load(folder.path().join("misnamed.ubj")).unwrap().to_json(), model.to_json());
}

/// This file must open, as it is, in every later release.
#[test]
fn a_model_of_format_version_1_opens() {
    let model = Model::from_json(include_bytes!("model-v1.json")).unwrap();
    assert_eq!((model.loss().focal_gamma(), model.loss().imbalance_alpha(), model.threshold()), (2.0, 3.0, Some(0.25)));
    assert_eq!(model.schema().classes, [Label::Text("ok".into()), Label::Text("fraud".into())]);
    assert_eq!((model.schema().name(1), &model.schema().categories[&1][2]), ("shop".into(), &Label::Integer(30)));
    let rows = Matrix::row_major(vec![1.0, 2.0, 9.0, 2.0, 9.0, 0.0, f32::NAN, 2.0], 2).unwrap();
    assert_eq!(model.margins(&rows.clone().into()).unwrap(), [-0.5, 0.75, 0.25, -0.5]);
    let exact = Loss::default().probability(-0.5);
    assert!((f64::from(model.probabilities(&rows.into()).unwrap()[0]) - exact).abs() < 1e-6);
}

#[test]
fn saving_replaces_the_file_in_one_step() {
    let (folder, (_, model)) = (tempfile::tempdir().unwrap(), small_model());
    let (path, old) = (folder.path().join("m.json"), folder.path().join("old.json"));
    std::fs::write(&path, "old").unwrap();
    std::fs::hard_link(&path, &old).unwrap();
    model.save(&path).unwrap();
    // Had the old file been written to, its second name would show it.
    assert_eq!((std::fs::read(old).unwrap(), std::fs::read(path).unwrap()), (b"old".to_vec(), model.to_json()));
    assert_fails(model.save(folder.path().join("absent/m.json")), "absent");
}

#[test]
fn damaged_files_are_refused() {
    let json = small_model().1.to_json();
    for text in [&json[..json.len() / 2], b"", b"{}", b"[1, 2]", b"a,b\n1,2\n", "[".repeat(100_000).as_bytes()] {
        assert_fails(Model::from_json(text), "damaged");
    }
    let changed = |place: &str, value: Value| {
        let mut document: Value = serde_json::from_slice(&json).unwrap();
        *document.pointer_mut(&format!("/learner/{place}")).unwrap() = value;
        Model::from_json(document.to_string().as_bytes())
    };
    for (place, value, words) in [
        ("left_children/1", json!(0), "cycle"),
        ("right_children/0", json!(1), "two parents"),
        ("right_children/0", json!(9999), "out of range"),
        ("right_children/0", json!(-1), "out of range"),
        ("split_indices/0", json!(9), "out of range"),
        ("split_conditions", json!([0.5]), "unequal length"),
        ("categories", json!([]), "out of range"),
    ] {
        assert_fails(changed(&format!("gradient_booster/model/trees/0/{place}"), value), words);
    }
    assert_fails(changed("attributes", json!({})), "damaged");
    assert_fails(changed("objective/name", json!("reg:squarederror")), "damaged");
    assert_fails(changed("learner_model_param/base_score", json!("7")), "damaged");
    assert_fails(changed("attributes/focalboost", json!("{\"format_version\": 3}")), "newer focalboost");
}

#[test]
fn damaged_ubjson_is_refused() {
    let whole = small_model().1.to_ubjson();
    (2..whole.len()).step_by(7).for_each(|end| assert_fails(Model::from_json(&whole[..end]), "cut off"));
    let field = |contents: &[u8]| [b"{L\0\0\0\0\0\0\0\x01a", contents].concat();
    let first_gain = whole.windows(17).position(|text| text == b"loss_changes[$d#L").unwrap() + 25;
    for (bytes, words) in [
        ([&whole, &b"Z"[..]].concat(), "more follows"),
        (field(&[b'['; 100_000]), "nested too deeply"),
        (field(b"[$d#L\x7f\xff\xff\xff\xff\xff\xff\xff"), "cut off"),
        (field(b"[#L\xff\xff\xff\xff\xff\xff\xff\xff"), "length"),
        (field(b"[$Z#L\x7f\xff\xff\xff\xff\xff\xff\xff"), "no type"),
        ([&whole[..first_gain], &f32::NAN.to_be_bytes(), &whole[first_gain + 4..]].concat(), "not finite"),
    ] {
        assert_fails(Model::from_json(&bytes), words);
    }
}

/// A tree's output by the letter of XGBoost's format.
fn walk(tree: &XgboostTree, row: &[f32]) -> f32 {
    let mut at = 0;
    while tree.left_children[at] >= 0 {
        let value = row[tree.split_indices[at] as usize];
        let left = match tree.categories_nodes.iter().position(|&node| node as usize == at) {
            _ if value.is_nan() => tree.default_left[at] == 1,
            Some(set) => {
                let listed =
                    &tree.categories[tree.categories_segments[set] as usize..][..tree.categories_sizes[set] as usize];
                value < 0.0 || !listed.contains(&(value as u32))
            }
            None => value.min(1e38) < tree.split_conditions[at],
        };
        at = if left { tree.left_children[at] } else { tree.right_children[at] } as usize;
    }
    tree.split_conditions[at]
}

#[test]
fn bulk_and_single_rows_follow_the_trees_exactly() {
    let rows = Rows::new(20_000, 0.4, 0.1, 2).categorical(7, 6).categorical(8, 700);
    let mut asked = Rows::new(1111, 0.4, 0.2, 3).categorical(7, 9).categorical(8, 800);
    for (at, odd) in [f32::INFINITY, f32::NEG_INFINITY, -1.0, 0.5, 1e30].into_iter().enumerate() {
        asked.values[9 * at..][..9].fill(odd);
    }
    for (engine, depth, rounds) in
        ENGINES.into_iter().flat_map(|engine| [(engine, 1, 3), (engine, 6, 70), (engine, 13, 5)])
    {
        let mut params = params(
            engine,
            json!({"max_depth": depth, "n_estimators": rounds, "min_child_weight": 0.05, "max_bin": 1000}),
        );
        params.xgboost_params.extend((engine == Engine::Xgboost).then(|| ("max_cat_to_onehot".into(), json!(1))));
        let model = focalboost::train(&params, &rows.dataset()).unwrap();
        let by_the_letter =
            |row: &[f32]| model.trees().iter().fold(model.base_margin(), |margin, tree| margin + walk(tree, row));
        let expected: Vec<f32> = asked.values.chunks(9).map(by_the_letter).collect();
        assert_eq!(asked.values.chunks(9).map(|row| model.margin_of_row(row).unwrap()).collect::<Vec<_>>(), expected);
        for count in [0, 1, 17, 100, 513, 1111] {
            let features = Matrix::row_major(&asked.values[..9 * count], 9).unwrap().into();
            assert_eq!(model.margins(&features).unwrap(), expected[..count], "{engine:?}, depth {depth}, {count} rows");
        }
    }
}

#[test]
fn other_numbers_of_columns_are_refused() {
    let model = small_model().1;
    assert_fails(
        model.margins(&Matrix::row_major(vec![0.0_f32; 16], 8).unwrap().into()),
        "8 features, but the model was trained on 9",
    );
    assert_fails(model.margin_of_row(&[0.0; 10]), "10 features");
}

#[test]
fn importances_are_shares_of_the_splits() {
    let model = Model::from_json(include_bytes!("model-v1.json")).unwrap();
    assert_eq!(model.importances(Importance::TotalGain), [0.75, 0.25]);
    assert_eq!(model.importances(Importance::Weight), [0.5, 0.5]);
    assert_eq!(model.importances(Importance::Cover), [0.625, 0.375]);
}

#[test]
fn a_long_prediction_can_be_stopped() {
    let rows = Rows::new(2000, 0.4, 0.1, 2);
    let model = focalboost::train(&params(Engine::Native, json!({"n_estimators": 300})), &rows.dataset()).unwrap();
    let many = Matrix::strided(&rows.values, [20_000_000, 9], [0, 1]).unwrap().into();
    let (mut margins, stop) = (vec![0.0; 20_000_000], || Err(focalboost::Error::Data("stopped".into())));
    assert_fails(
        model.write_margins_while(&many, &mut margins, focalboost::Device::Cpu, focalboost::Threads::ONE, &stop),
        "stopped",
    );
    let done = margins.iter().take_while(|&&margin| margin == margins[0]).count();
    assert!(margins[0] == model.margin_of_row(&rows.values[..9]).unwrap() && done < 2_000_000, "{done} rows were done");
}
