//! The sketch of a sparse matrix. It finds what that of the dense form would, from the entries alone.

use super::rare::{STRETCH, note};
use super::{Sample, Summary};
use crate::Schema;
use crate::data::entries::Feature;

pub struct SparseSketch<'a> {
    pub sample: Sample,
    weights: Option<&'a [f32]>,
    schema: &'a Schema,
    max_bin: usize,
    /// Each row's weight in the sample; 0 outside it.
    sampled: Vec<f32>,
    /// The rows in the sample, their weight, and the rows whose weight is not 0.
    size: usize,
    total: f64,
    counted: usize,
}

impl<'a> SparseSketch<'a> {
    pub fn new(rows: usize, weights: Option<&'a [f32]>, schema: &'a Schema, max_bin: usize) -> Self {
        let (sample, mut sampled) = (Sample::choose(rows, weights), vec![0.0; rows]);
        let (size, mut total) = (sample.rows.as_ref().map_or(rows, Vec::len), 0.0);
        for row in (0..size).map(|at| sample.rows.as_ref().map_or(at, |rows| rows[at] as usize)) {
            sampled[row] = weights.map_or(1.0, |weights| weights[row]);
            total += f64::from(sampled[row]);
        }
        let counted = weights.map_or(rows, |weights| weights.iter().filter(|&&weight| weight > 0.0).count());
        Self { sample, weights, schema, max_bin, sampled, size, total, counted }
    }

    /// Summarises a feature from its entries, of which only those that count are left in `found`.
    pub fn summarise(&self, feature: usize, found: &mut Feature) -> Summary {
        if let Some(weights) = self.weights.filter(|weights| self.counted < weights.len()) {
            let counted = found.rows.iter().zip(&found.values).filter(|(row, _)| weights[**row as usize] > 0.0);
            (found.rows, found.values) = counted.unzip();
        }
        let weighed = found.rows.iter().zip(&found.values).map(|(&row, &value)| (value, self.sampled[row as usize]));
        let (mut values, mut weights): (Vec<f32>, Vec<f32>) = weighed.filter(|&(_, weight)| weight > 0.0).unzip();
        if values.len() < self.size {
            let rest = self.total - weights.iter().copied().map(f64::from).sum::<f64>();
            values.push(0.0);
            weights.push((rest as f32).max(f32::MIN_POSITIVE));
        }
        let mut summary = Summary::new(feature, &values, Some(&weights), self.schema, self.max_bin);

        if let (Summary::Numeric(numeric), true) = (&mut summary, self.sample.is_partial) {
            numeric.has_missing = found.values.iter().any(|value| value.is_nan());
            let Some(few) = &numeric.few else { return summary };
            let (mut rest, mut unseen) = (&found.values[..], Vec::new());
            for stretch in found.rows.chunk_by(|&a, &b| a as usize / STRETCH == b as usize / STRETCH) {
                let present = rest.split_off(..stretch.len()).into_iter().flatten().filter(|value| !value.is_nan());
                note(present.copied(), &few.values, &mut unseen, self.max_bin);
                numeric.unseen.append(&mut unseen);
            }
            note((found.rows.len() < self.counted).then_some(0.0).into_iter(), &few.values, &mut unseen, self.max_bin);
            numeric.unseen.append(&mut unseen);
        }
        summary
    }
}
