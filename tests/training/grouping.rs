//! Categories that are split by groups.

use focalboost::metrics::{Metric, Predictions};
use focalboost::random::{hash, uniform};
use focalboost::{Device, Engine, Label, Threads, Trainer};
use serde_json::json;

use crate::{Rows, params};

/// The first feature has this many categories. If they matter, a fifth of them hold nearly all the positives.
fn coded(rows: u32, categories: u32, matters: bool, seed: u32) -> Rows {
    let mut table = Rows::new(rows as usize, 0.1, 0.05, seed.into());
    for (row, (values, label)) in (0..).zip(table.values.chunks_mut(9).zip(&mut table.labels)) {
        let category = hash(seed, row) % categories;
        values[0] = if row % 50 == 0 { f32::NAN } else { category as f32 };
        if matters {
            *label = f32::from(uniform(seed + 1, row) < if hash(7, category).is_multiple_of(5) { 0.5 } else { 0.01 });
        }
    }
    table.schema.categories.insert(0, (1..=categories).map(|index| Label::Integer(index.into())).collect());
    table
}

fn average_precision(training: &Rows, test: &Rows, max_cat_to_onehot: Option<usize>) -> f64 {
    let params =
        params(Engine::Native, json!({"n_estimators": 30, "max_depth": 4, "max_cat_to_onehot": max_cat_to_onehot}));
    let probabilities =
        focalboost::train(&params, &training.dataset()).unwrap().probabilities(&test.features()).unwrap();
    Predictions::from_probabilities(&probabilities, &test.labels, None, Threads::ONE)
        .unwrap()
        .score(Metric::AveragePrecision)
}

#[test]
fn groups_find_what_single_categories_cannot() {
    let [training, test] = [1, 3].map(|seed| coded(20_000, 1000, true, seed));
    let [grouped, single] = [Some(4), None].map(|least| average_precision(&training, &test, least));
    assert!(grouped > 0.45 && single < 0.35, "{grouped} against {single}");
}

#[test]
fn a_hundred_thousand_categories_that_mean_nothing_do_no_harm() {
    let [training, test] = [1, 3].map(|seed| coded(30_000, 100_000, false, seed));
    let [grouped, single] = [Some(4), None].map(|least| average_precision(&training, &test, least));
    assert!(grouped > single - 0.01, "{grouped} against {single}");
}

#[test]
fn the_sets_give_the_margins_that_training_scored_on_every_device() {
    // A second feature with few categories stays one against the rest, in the same trees.
    let [training, watched] = [1, 3].map(|seed| coded(3000, 200, true, seed).categorical(5, 3).weighted());
    let (data, set) = (training.dataset(), watched.dataset());
    for device in [Device::Cpu, Device::Wgpu] {
        let changes =
            json!({"max_cat_to_onehot": 4, "min_child_weight": 0, "eval_metric": "logloss", "device": device});
        let fit = Trainer::new(&params(Engine::Native, changes)).eval_set("new", &set).fit(&data).unwrap();
        let probabilities = fit.model.probabilities(set.features()).unwrap();
        let found = Predictions::from_probabilities(&probabilities, set.labels(), set.weights(), Threads::ONE).unwrap();
        assert!((found.score(Metric::LogLoss) - fit.history[0].values[9]).abs() < 1e-6);
        let sizes = || fit.model.trees().iter().flat_map(|tree| &tree.categories_sizes);
        assert!(sizes().any(|&size| size == 1) && sizes().any(|&size| size > 20) && fit.model.features() == 9);
        let one_by_one = watched.values.chunks(9).map(|row| fit.model.margin_of_row(row).unwrap());
        assert!(one_by_one.eq(fit.model.margins(set.features()).unwrap()));
    }
}
