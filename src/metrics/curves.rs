//! The points of the precision-recall, threshold and calibration curves.

use serde::Serialize;

use super::{Confusion, Predictions};

/// A threshold with the predictions that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct OperatingPoint {
    /// Rows are predicted positive from this probability on.
    pub threshold: f64,
    /// The outcome, which gives the precision, the recall and the rest.
    pub confusion: Confusion,
}

/// Rows of similar probability.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CalibrationBin {
    /// Their mean probability.
    pub predicted: f64,
    /// The share of positives among them.
    pub observed: f64,
    /// Their weight.
    pub weight: f64,
}

impl Predictions<'_> {
    /// One point for each probability that a positive row has, from the highest down. They make the precision-recall
    /// curve, and the curve of any metric against the threshold.
    pub fn operating_points(&self) -> Vec<OperatingPoint> {
        self.ranking().points().collect()
    }

    /// At most `bins` bins, by rising probability. They hold equal shares of the positives that the model expects:
    /// with a rare class, bins of equal width or equal rows would nearly all be empty of them.
    pub fn calibration(&self, bins: usize) -> Vec<CalibrationBin> {
        let probabilities = self.probabilities();
        let mut rows: Vec<(f32, u32)> = probabilities.iter().copied().zip(0..).collect();
        rows.retain(|&(_, row)| self.weight(row as usize) > 0.0);
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let expected = |&(probability, row): &(f32, u32)| f64::from(probability) * self.weight(row as usize);
        let (total, mut before) = (rows.iter().map(expected).sum::<f64>(), 0.0);
        let mut sums = vec![[0.0; 3]; bins.max(1)];
        for ties in rows.chunk_by(|a, b| a.0 == b.0) {
            let bin = ((before / total * bins as f64) as usize).min(sums.len() - 1);
            for entry in ties {
                let ([negative, positive], sum) = (self.class_weights(entry.1 as usize), &mut sums[bin]);
                *sum = [sum[0] + expected(entry), sum[1] + positive, sum[2] + negative + positive];
                before += expected(entry);
            }
        }
        let filled = sums.into_iter().filter(|sum| sum[2] > 0.0);
        filled
            .map(|[expected, found, weight]| CalibrationBin {
                predicted: expected / weight,
                observed: found / weight,
                weight,
            })
            .collect()
    }
}
