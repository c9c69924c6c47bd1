//! Data that the tests share.

use crate::random::{hash, uniform};
use crate::synthetic::Synthetic;
use crate::{Dataset, Label, Matrix, Schema};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Tries `check` on the same random cases in every run.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 50, ..Config::default() };
    let outcome =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha)).run(&strategy, |case| {
            check(case);
            Ok(())
        });
    assert!(outcome.is_ok(), "the smallest failing case is the last one above");
}

/// Rows to train on.
#[derive(Clone)]
pub struct Table {
    pub features: usize,
    pub cells: Vec<f32>,
    pub labels: Vec<f32>,
    pub weights: Option<Vec<f32>>,
    pub schema: Schema,
}

impl Table {
    pub fn numeric(rows: usize, features: usize, missing_rate: f32) -> Self {
        let (cells, labels) = Synthetic { rows, features, positive_rate: 0.15, missing_rate }.generate(rows as u64);
        Self { features, cells, labels, weights: None, schema: Schema::default() }
    }

    /// Weights, missing and infinite values, a constant feature, and two categorical ones of which the second takes
    /// three bin columns. The categories bear on the label.
    pub fn mixed(rows: usize) -> Self {
        let mut table = Self::numeric(rows, 9, 0.15);
        for (row, (cells, label)) in (0..).zip(table.cells.chunks_mut(9).zip(&mut table.labels)) {
            let few = if *label > 0.0 && row % 2 == 0 { 3 } else { hash(1, row) % 5 };
            let many =
                if *label > 0.0 && row % 3 == 0 { [7, 300, 590][row as usize / 3 % 3] } else { hash(2, row) % 600 };
            for (cell, value) in cells[6..].iter_mut().zip([few as f32, many as f32]) {
                *cell = if cell.is_nan() { f32::NAN } else { value };
            }
            cells[8] = 1.0;
            cells[2] = [f32::INFINITY, f32::NEG_INFINITY, -0.0].get(row as usize % 61).copied().unwrap_or(cells[2]);
        }
        let names = |count| (0..count).map(Label::Integer).collect();
        table.schema.categories.extend([(6, names(5)), (7, names(600))]);
        table.weighted()
    }

    /// Uneven weights, which also make ties between different splits rare.
    pub fn weighted(self) -> Self {
        let weight = |row| if row % 23 == 0 { 0.0 } else { 0.5 + 2.0 * uniform(3, row) };
        Self { weights: Some((0..self.labels.len() as u32).map(weight).collect()), ..self }
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::row_major(&self.cells, self.features).unwrap()
    }

    /// These labels and weights with the given features.
    pub fn dataset<'a>(&'a self, features: impl Into<crate::Features<'a>>) -> Dataset<'a> {
        let data = Dataset::new(features, &self.labels).unwrap().with_schema(self.schema.clone()).unwrap();
        self.weights.iter().fold(data, |data, weights| data.with_weights(weights).unwrap())
    }
}
