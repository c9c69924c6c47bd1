//! Generated imbalanced data, for the demo, the tests and the benchmarks.

use crate::random::{seed, uniform};
use crate::{Dataset, Matrix, Result, Threads};

/// The shape of a generated data set. Its rule needs deep trees, and its columns include long tails, counts and flags.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Synthetic {
    pub rows: usize,
    pub features: usize,
    pub positive_rate: f64,
    pub missing_rate: f32,
}

impl Synthetic {
    /// Row-major features and their 0 or 1 labels. Seeds differ in the rows, not in the rule.
    pub fn generate(&self, random_state: u64) -> (Vec<f32>, Vec<f32>) {
        const CHUNK: usize = 4096;
        let (mut cells, mut scores) = (vec![0.0; self.rows * self.features], vec![0.0; self.rows]);
        let chunks = cells.chunks_mut(CHUNK * self.features.max(1)).zip(scores.chunks_mut(CHUNK)).enumerate();
        Threads::all().map(chunks, |(chunk, (cells, scores))| {
            for (at, (row, score)) in cells.chunks_mut(self.features).zip(scores).enumerate() {
                *score = self.fill(row, seed(random_state, (chunk * CHUNK + at) as u32));
            }
        });
        let negatives = ((1.0 - self.positive_rate) * self.rows as f64) as usize;
        let mut sorted = scores.clone();
        let least = if negatives < self.rows {
            *sorted.select_nth_unstable_by(negatives, f32::total_cmp).1
        } else {
            f32::INFINITY
        };
        (cells, scores.iter().map(|&score| f32::from(score >= least)).collect())
    }

    /// The same, ready to train on.
    pub fn dataset(&self, random_state: u64) -> Result<Dataset<'static>> {
        let (cells, labels) = self.generate(random_state);
        Dataset::new(Matrix::row_major(cells, self.features)?, labels)
    }

    /// Draws one row, and returns its score.
    fn fill(&self, row: &mut [f32], seed: u32) -> f32 {
        // Logistic draws of variance 1.
        let draw = |index: usize| {
            let share = uniform(seed, index as u32).max(1e-7);
            0.55 * (share / (1.0 - share)).ln()
        };
        row.iter_mut().enumerate().for_each(|(column, value)| *value = draw(2 * column + 1));
        let x = |column: usize| row.get(column).copied().unwrap_or(0.0);
        let linear: f32 = (0..8).map(|at| (0.8 - 0.1 * at as f32) * x(5 + at)).sum();
        let score = 1.5 * x(0) * f32::from(x(1) > 0.0)
            + (x(2) * x(3)).abs()
            + 1.5 * (2.0 * x(4)).sin()
            + linear
            + 0.9 * draw(0);
        for (column, value) in row.iter_mut().enumerate() {
            *value = match column {
                _ if uniform(seed, 2 * column as u32 + 2) < self.missing_rate => f32::NAN,
                _ if column % 16 == 15 => f32::from(*value > 2.0),
                _ if column % 8 == 3 => (2.0 * *value).round(),
                _ if column % 4 == 1 => value.exp(),
                _ => *value,
            };
        }
        score
    }
}
