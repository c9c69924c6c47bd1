//! Sparse matrices, whose truth is their dense form.

use focalboost::data::Cuts;
use focalboost::random::{hash, uniform};
use focalboost::{Backend, Dataset, Engine, Label, Matrix, Schema, Threads, Trainer};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Rows, params};

/// Ever emptier columns of flags, counts, amounts of both signs, missing values and categories. The last
/// quarter are all 1, so that the dense form is not mostly zeros and is binned cell by cell.
fn thinning(rows: usize, columns: usize, seed: u32) -> Rows {
    let cell = |at: usize| {
        let (column, draw) = (at % columns, uniform(!seed, at as u32));
        match column % 5 {
            _ if column > 3 * columns / 4 => 1.0,
            _ if uniform(seed, at as u32) * (1.0 + column as f32 / 3.0).min(14.0 + (column % 7).pow(3) as f32)
                > 1.0 =>
            {
                0.0
            }
            0 => 1.0,
            1 => (draw * 5.0).floor() - 1.0,
            2 => draw * 100.0 - 30.0,
            3 if draw < 0.3 => f32::NAN,
            3 => draw,
            _ => (draw * 300.0).floor(),
        }
    };
    let values: Vec<f32> = (0..rows * columns).map(cell).collect();
    let label = |(row, values): (usize, &[f32])| {
        let votes = values.iter().zip(0..).map(|(&value, column)| {
            if value.is_nan() || value > 0.5 { column % 3 - 1 } else { -i32::from(value < 0.0) }
        });
        f32::from(row == 0 || (row > 1 && (votes.sum::<i32>() > 0) != hash(seed, row as u32).is_multiple_of(20)))
    };
    let (labels, mut schema) = (values.chunks(columns).enumerate().map(label).collect(), Schema::default());
    schema.categories.extend((4..columns).step_by(20).map(|column| (column, (0..300).map(Label::Integer).collect())));
    Rows { values, columns, labels, weights: None, schema }
}

/// One-hot groups of 2, 5, 300 and 9 flags, where some rows set no flag of a group and a few set two. The other half
/// of the columns are all 1, as above.
fn one_hot(rows: usize, seed: u32) -> Rows {
    let (mut values, mut labels) = (vec![0.0; rows * 632], Vec::new());
    for (values, row) in values.chunks_mut(632).zip(0..) {
        values[316..].fill(1.0);
        let mut votes = 0;
        for (first, size) in [(0, 2), (2, 5), (7, 300), (307, 9)] {
            let flag = ((size + 2) as f32).powf(uniform(seed + first, row)) as u32 - 1;
            values[(first + flag % size) as usize] = f32::from(flag < size) * (first + 1) as f32;
            votes += hash(seed, first + flag) % 3;
        }
        values[310] = if row % 500 == 499 { 308.0 } else { values[310] };
        labels.push(f32::from(row == 0 || (row > 1 && votes + hash(!seed, row) % 2 > 5)));
    }
    Rows { values, columns: 632, labels, weights: None, schema: Schema::default() }
}

/// The same rows with their zeros left out, but for a few.
fn sparse(rows: &Rows) -> Matrix<'static> {
    let stored: Vec<usize> = (0..rows.values.len()).filter(|&at| rows.values[at] != 0.0 || at % 997 == 0).collect();
    let start = |row| stored.partition_point(|&at| at < row * rows.columns) as u64;
    let (indices, values): (Vec<u32>, Vec<f32>) =
        stored.iter().map(|&at| ((at % rows.columns) as u32, rows.values[at])).unzip();
    Matrix::sparse((0..=rows.labels.len()).map(start).collect::<Vec<_>>(), indices, values, rows.columns).unwrap()
}

fn dataset(rows: &Rows) -> Dataset<'_> {
    let data = Dataset::new(sparse(rows), &rows.labels).unwrap().with_schema(rows.schema.clone()).unwrap();
    if let Some(weights) = &rows.weights { data.with_weights(weights).unwrap() } else { data }
}

/// Returns the highest feature that the model splits on.
fn assert_like_the_dense_form(rows: &Rows, changes: Value, backend: Backend) -> u32 {
    let (params, data) = (params(Engine::Native, changes.clone()), dataset(rows));
    let fit = |data: &Dataset| Trainer::new(&params).backend(backend.clone()).fit(data).unwrap().model;
    let (model, truth) = (fit(&data), fit(&rows.dataset()));
    assert!(model.to_json() == truth.to_json(), "{changes}");
    let expected = truth.margins(&rows.features()).unwrap();
    for count in [1, 20, 600, usize::MAX].map(|count| count.min(expected.len())) {
        let some = sparse(rows).select_rows(&(0..count as u32).collect::<Vec<_>>(), Threads::ONE).unwrap();
        assert!(model.margins(&some.into()).unwrap() == expected[..count], "{changes}, {count} rows");
    }
    model.trees().iter().flat_map(|tree| tree.split_indices.clone()).max().unwrap()
}

fn variants() -> [Value; 8] {
    [
        json!({"max_depth": 12, "min_child_weight": 0.05}),
        json!({"max_bin": 700, "min_child_weight": 4}),
        json!({"hessian": "exact", "learning_rate": 2, "min_child_weight": 0.3}),
        json!({"subsample": 0.2, "colsample_bytree": 0.5, "min_child_weight": 0}),
        json!({"subsample": 0.1, "sampling_method": "gradient_based", "max_bin": 16}),
        json!({"reg_alpha": 0.5, "max_delta_step": 1, "n_jobs": 1}),
        json!({"colsample_bylevel": 0.7, "colsample_bynode": 0.5, "min_child_weight": 0.1}),
        json!({"extra_trees": true, "max_bin": 300, "min_child_weight": 0.1}),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 36, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_shape_gives_the_model_of_its_dense_form(rows in 2..3000_usize, columns in 1..90_usize, variant in 0..6_usize, seed: u32) {
        let backends = Backend::cpu_levels();
        let backend = backends[seed as usize % backends.len()].clone();
        assert_like_the_dense_form(&thinning(rows, columns, seed), variants()[variant].clone(), backend.clone());
        assert_like_the_dense_form(&one_hot(rows, seed / 2), variants()[variant].clone(), backend);
    }
}

#[test]
fn strips_bundles_and_threads_give_the_model_of_the_dense_form() {
    let tables = [thinning(20_000, 1300, 1).weighted(), one_hot(20_000, 1)];
    for mut changes in variants() {
        (changes["n_jobs"], changes["n_estimators"]) = (json!(5), json!(3));
        assert!(tables.iter().all(|rows| assert_like_the_dense_form(rows, changes.clone(), Backend::cpu()) > 100));
    }
}

#[test]
fn a_dense_matrix_of_mostly_zeros_gives_the_same_margins() {
    let rows = thinning(3001, 400, 4);
    let params = params(Engine::Native, json!({"n_jobs": 3}));
    let by_column: Vec<Vec<f32>> =
        (0..301).map(|at| rows.values[at..].iter().step_by(400).copied().collect()).collect();
    assert!(by_column.iter().flatten().filter(|&&value| value != 0.0).count() < 3001 * 301 / 10);
    for matrix in [Matrix::strided(&rows.values, [3001, 301], [400, 1]), Matrix::from_columns(by_column.clone())] {
        let mut schema = rows.schema.clone();
        schema.categories.retain(|&feature, _| feature < 301);
        let data = Dataset::new(matrix.unwrap(), &rows.labels).unwrap().with_schema(schema).unwrap();
        assert!(focalboost::train(&params, &data).unwrap().margins(data.features()).unwrap() == rows.margins(&params));
    }
}

/// Here it is the dense form that takes the short cut, of one update for all the columns of a feature.
#[test]
fn features_of_many_columns_give_the_same_model_in_both_forms() {
    let tables = [Rows::new(5000, 0.3, 0.0, 1), Rows::new(5000, 0.3, 0.1, 2).weighted().categorical(8, 1500)];
    for (at, mut changes) in variants().into_iter().enumerate() {
        (changes["max_bin"], changes["n_jobs"]) = (json!([1024, 256, 4096][at % 3]), json!(3));
        changes["subsample"] = json!([1.0, 0.6][at / 3 % 2]);
        assert!(tables.iter().all(|rows| assert_like_the_dense_form(rows, changes.clone(), Backend::cpu()) > 4));
    }
}

#[test]
fn constraints_give_the_same_model_in_both_forms() {
    for rows in [one_hot(3000, 1), thinning(3000, 80, 2)] {
        let is_free = |feature: &usize| feature % 3 == 2 || rows.schema.categories.contains_key(feature);
        let direction = |feature| if is_free(&feature) { 0 } else { 1 - 2 * (feature % 3) as i32 };
        let (directions, groups): (Vec<_>, _) =
            ((0..rows.columns).map(direction).collect(), [0..9, 5..60].map(Vec::from_iter));
        let changes =
            json!({"monotone_constraints": directions, "interaction_constraints": groups, "min_child_weight": 0.1});
        assert!(assert_like_the_dense_form(&rows, changes, Backend::cpu()) > 9);
    }
}

#[test]
fn cuts_from_a_sample_are_those_of_the_dense_form() {
    let mut rows = thinning(150_000, 60, 2).weighted();
    // A feature that is 0 in a single row, which the sample lacks.
    rows.values.iter_mut().step_by(60).enumerate().for_each(|(row, value)| *value = f32::from(row != 70_001));
    let mut weights = rows.weights.take().unwrap();
    weights.iter_mut().step_by(3).for_each(|weight| *weight = 0.0);
    for (weights, max_bin) in [(None, 256), (Some(&weights[..]), 256), (None, 7), (Some(&weights[..]), 1000)] {
        let cuts = |matrix: &Matrix| Cuts::find(matrix, weights, &rows.schema, max_bin, Threads::all()).unwrap();
        let found = cuts(&sparse(&rows));
        assert!(found == cuts(&Matrix::row_major(&rows.values, 60).unwrap()) && found.columns()[0].feature == 0);
    }
}

#[test]
fn one_data_set_serves_backends_with_and_without_sparse_bins() {
    let rows = thinning(500, 40, 3);
    let (params, data) = (params(Engine::Native, json!({"n_estimators": 2})), dataset(&rows));
    for backend in [Backend::cpu(), Backend::reference(), Backend::cpu()] {
        let fit = |data: &Dataset| Trainer::new(&params).backend(backend.clone()).fit(data).unwrap().model.to_json();
        assert!(fit(&data) == fit(&rows.dataset()));
    }
}

#[test]
fn a_trillion_cells_cost_only_their_entries() {
    let (rows, columns) = (200_000_u32, 5_000_000);
    let labels: Vec<f32> = (0..rows).map(|row| f32::from(row % 50 == 0)).collect();
    let indices = (0..rows).flat_map(|row| [hash(1, row) % 4_000_000, 4_999_999 - row % 50]).collect::<Vec<_>>();
    let starts: Vec<u64> = (0..=rows).map(|row| 2 * u64::from(row)).collect();
    let matrix = Matrix::sparse(starts, indices, vec![1.0_f32; 2 * rows as usize], columns).unwrap();
    let data = Dataset::new(matrix, &labels).unwrap();
    let model = focalboost::train(&params(Engine::Native, json!({"device": "auto"})), &data).unwrap();
    let margins = model.margins(data.features()).unwrap();
    assert!(margins.iter().zip(&labels).all(|(&margin, &label)| (margin > model.base_margin()) == (label == 1.0)));
}
