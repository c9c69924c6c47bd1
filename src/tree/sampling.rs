//! Which rows a tree is grown on.

use super::{FixedPair, Scale};
use crate::random;

/// The rows whose scores set the scale of a gradient-based sample.
pub const PROBES: usize = 8192;
/// The weight of the squared hessian in a row's score.
pub const HESSIAN_SHARE: f32 = 0.1;

/// How rows are chosen for one tree. A row's draw is [`random::uniform`] of the tree's seed and its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    /// Every row.
    All,
    /// The rows whose draw is below this rate choose the splits and the leaf values.
    Uniform(f32),
    /// About this share of the rows choose the splits. A row's chance is its [`score`] over the [`certain_score`],
    /// at most 1, and its gradients are divided by that chance, so sums are unbiased. Leaf values come from all rows.
    GradientBased(f32),
}

impl Sampling {
    /// Whether leaf values come from all rows, although only a sample chose the splits.
    pub fn sums_leaves_anew(self) -> bool {
        matches!(self, Self::GradientBased(_))
    }

    /// From every row's gradient and hessian, those that choose the splits. They are zero outside the sample.
    pub fn draw(self, seed: u32, pairs: &[[f32; 2]]) -> (Scale, Vec<FixedPair>) {
        let draws = (0..).map(|row| random::uniform(seed, row));
        match self {
            Self::All => Scale::quantize_all(pairs),
            Self::Uniform(rate) => {
                let (scale, all) = Scale::quantize_all(pairs);
                let keep = |(pair, draw)| if draw < rate { pair } else { FixedPair::default() };
                (scale, all.into_iter().zip(draws).map(keep).collect())
            }
            Self::GradientBased(rate) => {
                let scores: Vec<f32> = probes(seed, pairs.len()).map(|row| score(pairs[row])).collect();
                let certain = certain_score(&scores, rate);
                let keep = |(&pair, draw): (&[f32; 2], f32)| {
                    let chance = (score(pair) / certain).min(1.0);
                    // A chance below the step of the draws counts as none.
                    if draw + 0.5 / 16_777_216.0 < chance { pair.map(|part| part / chance) } else { [0.0; 2] }
                };
                Scale::quantize_all(&pairs.iter().zip(draws).map(keep).collect::<Vec<_>>())
            }
        }
    }
}

/// How much a row with this gradient and hessian matters.
#[inline(always)]
pub fn score([grad, hess]: [f32; 2]) -> f32 {
    // Not the root of squares, which would leave the range of f32 long before the gradients do.
    grad.abs() + HESSIAN_SHARE * hess.abs()
}

/// The rows to pass to [`certain_score`].
pub fn probes(seed: u32, rows: usize) -> impl ExactSizeIterator<Item = usize> {
    random::spread(!seed, rows, PROBES)
}

/// The score from which a row is always kept, such that about `rate` of the rows are. Any value is unbiased.
pub fn certain_score(probe_scores: &[f32], rate: f32) -> f32 {
    (random::cap_for_share(probe_scores, f64::from(rate) * probe_scores.len() as f64) as f32).max(f32::MIN_POSITIVE)
}
