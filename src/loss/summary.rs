//! A histogram of margins, which is all that calibration needs of them.

use super::Loss;
use crate::Threads;

/// The bins cover log-odds of up to this much either way.
pub(super) const REACH: f32 = 32.0;
/// The rows that are summarised on their own. It is fixed, so that no thread count changes the rounding.
const BLOCK: usize = 1 << 16;

/// The mean margin and the weight of each bin that has rows.
pub(crate) struct MarginSummary(pub(super) Vec<(f64, f64)>);

impl MarginSummary {
    pub const BINS: usize = 1024;

    /// The slope and intercept that take a margin to its bin. The first and last bins also take all beyond them.
    pub fn line(loss: &Loss) -> (f32, f32) {
        let per_unit = Self::BINS as f32 / (2.0 * REACH);
        (per_unit * (loss.gamma.min(loss.gamma_negative) as f32 + 1.0), per_unit * (REACH - loss.alpha.ln() as f32))
    }

    /// From each bin's weighted sum of margins, and its weight.
    pub fn from_sums(bins: impl Iterator<Item = [f64; 2]>) -> Self {
        Self(bins.filter(|&[_, weight]| weight > 0.0).map(|[sum, weight]| (sum / weight, weight)).collect())
    }

    pub fn new(loss: &Loss, margins: &[f32], weights: Option<&[f32]>, threads: Threads) -> Self {
        let (slope, intercept) = Self::line(loss);
        let blocks = threads.for_work(2 * margins.len()).map(margins.chunks(BLOCK).enumerate(), |(block, margins)| {
            let mut bins = vec![[0.0; 2]; Self::BINS];
            for (row, &margin) in (block * BLOCK..).zip(margins) {
                let weight = weights.map_or(1.0, |weights| f64::from(weights[row]));
                let bin = &mut bins[((slope * margin + intercept) as usize).min(Self::BINS - 1)];
                *bin = [bin[0] + weight * f64::from(margin), bin[1] + weight];
            }
            bins
        });
        Self::from_sums((0..Self::BINS).map(|bin| [0, 1].map(|part| blocks.iter().map(|bins| bins[bin][part]).sum())))
    }
}
