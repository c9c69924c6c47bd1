//! Training and models through the public API. They need a `python3` that has XGBoost.

mod against_xgboost;
mod automatic;
mod binning;
mod calibration;
mod constraints;
mod grouping;
mod models;
mod params;
mod randomised;
mod rounds;
mod sparse;

use focalboost::random::hash;
use focalboost::synthetic::Synthetic;
use focalboost::{Dataset, Engine, Features, Label, Matrix, Params, Schema};
use serde_json::Value;

const ENGINES: [Engine; 2] = [Engine::Native, Engine::Xgboost];

/// Row-major features and all that goes with them.
#[derive(Clone)]
struct Rows {
    values: Vec<f32>,
    columns: usize,
    labels: Vec<f32>,
    weights: Option<Vec<f32>>,
    schema: Schema,
}

impl Rows {
    fn new(rows: usize, positive_rate: f64, missing_rate: f32, seed: u64) -> Self {
        let (values, labels) = Synthetic { rows, features: 9, positive_rate, missing_rate }.generate(seed);
        Self { values, columns: 9, labels, weights: None, schema: Schema::default() }
    }

    fn weighted(self) -> Self {
        Self {
            weights: Some(
                (0..self.labels.len() as u32).map(|row| 0.25 + (hash(3, row) % 1000) as f32 / 400.0).collect(),
            ),
            ..self
        }
    }

    /// Makes a column categorical, with every seventh category leaning positive. Missing cells stay missing.
    fn categorical(mut self, column: usize, categories: u32) -> Self {
        for (row, values) in
            self.values.chunks_mut(self.columns).enumerate().filter(|(_, values)| !values[column].is_nan())
        {
            let draw = hash(column as u32, row as u32) % categories;
            values[column] = if self.labels[row] > 0.5 && row % 3 > 0 { draw - draw % 7 } else { draw } as f32;
        }
        self.schema
            .categories
            .insert(column, (0..categories).map(|index| Label::Text(format!("kind {index}"))).collect());
        self
    }

    fn features(&self) -> Features<'_> {
        Matrix::row_major(&self.values, self.columns).unwrap().into()
    }

    fn dataset(&self) -> Dataset<'_> {
        let data = Dataset::new(self.features(), &self.labels).unwrap().with_schema(self.schema.clone()).unwrap();
        if let Some(weights) = &self.weights { data.with_weights(weights).unwrap() } else { data }
    }

    fn margins(&self, params: &Params) -> Vec<f32> {
        focalboost::train(params, &self.dataset()).unwrap().margins(&self.features()).unwrap()
    }
}

/// Ten rounds on the CPU, with the changes in a JSON object.
fn params(engine: Engine, changes: Value) -> Params {
    let mut params = Params { engine, n_estimators: 10, device: focalboost::Device::Cpu, ..Params::default() };
    for (name, value) in changes.as_object().unwrap() {
        params.set(name, value.clone()).unwrap();
    }
    params
}

#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32, what: impl std::fmt::Debug) {
    assert_eq!(ours.len(), theirs.len());
    for (row, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert!((ours - theirs).abs() <= tolerance, "{what:?}: row {row} has {ours}, not {theirs}");
    }
}

#[track_caller]
fn assert_fails<T>(result: focalboost::Result<T>, words: &str) {
    let message = result.err().unwrap_or_else(|| panic!("no error with {words:?}")).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
