//! The order of the predictions, as far as any metric depends on it.
//!
//! Curves bend, and a threshold is worth moving, only at the probability of a positive row. So only those are sorted,
//! and each negative row is counted into a gap between them: for rare positives, little more than one pass.

use super::{Confusion, OperatingPoint, Predictions, STRETCH};

/// A probability that some positive row has.
struct Step {
    probability: f32,
    /// The weight of the positive rows at it.
    positive: f64,
    /// The weight of the negative rows at it.
    tied: f64,
    /// The predictions when it is the threshold.
    confusion: Confusion,
}

/// The steps, from the highest down.
pub(crate) struct Ranking {
    steps: Vec<Step>,
    /// The weight of the negative and of the positive class.
    pub totals: [f64; 2],
}

/// An integer that falls as the probability rises.
fn key(probability: f32) -> u32 {
    1.0_f32.to_bits().saturating_sub(probability.abs().to_bits())
}

/// Ascending distinct keys, with a table from a key's high bits to the few that share them.
struct Ladder {
    keys: Vec<u32>,
    shift: u32,
    starts: Vec<u32>,
}

impl Ladder {
    fn new(keys: Vec<u32>) -> Self {
        let last = keys.last().copied().unwrap_or(0);
        let shift = (last / (8 * keys.len() + 1).min(1 << 20) as u32 + 1).next_power_of_two().ilog2();
        let mut starts = vec![0; (last >> shift) as usize + 3];
        keys.iter().for_each(|key| starts[(key >> shift) as usize + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        Self { keys, shift, starts }
    }

    /// `2 * i + 1` for key number `i`, and `2 * i` for the gap before it.
    #[inline]
    fn slot(&self, key: u32) -> u32 {
        let bucket = ((key >> self.shift) as usize).min(self.starts.len() - 2);
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        let at = start + self.keys[start..end].partition_point(|&other| other < key);
        2 * at as u32 + u32::from(self.keys.get(at) == Some(&key))
    }
}

impl Ranking {
    pub fn new(predictions: &Predictions) -> Self {
        let probabilities = predictions.probabilities();
        let of_positives = predictions.stretches(|rows| {
            let positive = rows.filter(|&row| predictions.labels[row] > 0.0 && predictions.weight(row) > 0.0);
            positive.map(|row| probabilities[row]).collect::<Vec<_>>()
        });
        let steps = Self::steps_of(of_positives.concat());
        let ladder = Ladder::new(steps.iter().copied().map(key).collect());
        let slots = predictions.stretches(|rows| {
            probabilities[rows].iter().map(|&probability| ladder.slot(key(probability))).collect::<Vec<_>>()
        });
        let mut sums = vec![[0.0; 2]; 2 * ladder.keys.len() + 1];
        for (stretch, slots) in slots.iter().enumerate() {
            for (at, &slot) in slots.iter().enumerate() {
                let ([negative, positive], sum) =
                    (predictions.class_weights(stretch * STRETCH + at), &mut sums[slot as usize]);
                *sum = [sum[0] + negative, sum[1] + positive];
            }
        }
        Self::from_sums(&steps, &sums)
    }

    /// The distinct probabilities of the positive rows, from the highest down.
    pub fn steps_of(probabilities: Vec<f32>) -> Vec<f32> {
        let mut keys: Vec<u32> = probabilities.into_iter().map(key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.into_iter().map(|key| f32::from_bits(1.0_f32.to_bits() - key)).collect()
    }

    /// From the weight of the negative and the positive class above the first step, at it, between it and the second,
    /// and so on to below the last.
    pub fn from_sums(probabilities: &[f32], sums: &[[f64; 2]]) -> Self {
        // Each side of a step is summed from its own end, since a difference from the total could be negative.
        let (mut predicted, mut steps) = (Confusion::default(), Vec::with_capacity(probabilities.len()));
        for (&probability, pair) in probabilities.iter().zip(sums.as_chunks::<2>().0) {
            let [tied, positive] = pair[1];
            predicted.true_positives += positive;
            predicted.false_positives += pair[0][0] + tied;
            steps.push(Step { probability, positive, tied, confusion: predicted });
        }
        let mut below = sums[sums.len() - 1];
        for (step, pair) in steps.iter_mut().zip(sums.as_chunks::<2>().0).rev() {
            [step.confusion.true_negatives, step.confusion.false_negatives] = below;
            below = [below[0] + pair[0][0] + step.tied, below[1] + step.positive];
        }
        Self { steps, totals: below }
    }

    pub fn average_precision(&self) -> f64 {
        self.steps.iter().map(|step| step.positive * step.confusion.precision()).sum::<f64>() / self.totals[1]
    }

    pub fn roc_auc(&self) -> f64 {
        let wins = self.steps.iter().map(|step| step.positive * (step.confusion.true_negatives + 0.5 * step.tied));
        wins.sum::<f64>() / (self.totals[0] * self.totals[1])
    }

    pub fn points(&self) -> impl Iterator<Item = OperatingPoint> {
        self.steps.iter().map(|step| OperatingPoint { threshold: step.probability.into(), confusion: step.confusion })
    }
}
