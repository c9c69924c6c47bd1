//! Which rows and features a tree is grown on.

use crate::data::Cuts;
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

/// How much a row with this gradient and hessian matters.
#[inline(always)]
pub fn score([grad, hess]: [f32; 2]) -> f32 {
    // Not the root of squares, which would leave the range of f32 long before the gradients do.
    grad.abs() + HESSIAN_SHARE * hess.abs()
}

/// Whether a row is in a gradient-based sample. A chance below the step of the draws counts as none.
#[inline(always)]
pub fn is_kept(draw: f32, chance: f32) -> bool {
    draw + 0.5 / 16_777_216.0 < chance
}

/// The rows to pass to [`certain_score`].
pub fn probes(seed: u32, rows: usize) -> impl ExactSizeIterator<Item = usize> {
    random::spread(!seed, rows, PROBES)
}

/// The score from which a row is always kept, such that about `rate` of the rows are. Any value is unbiased.
pub fn certain_score(probe_scores: &[f32], rate: f32) -> f32 {
    (cap_for_share(probe_scores, f64::from(rate) * probe_scores.len() as f64) as f32).max(f32::MIN_POSITIVE)
}

/// The cap at which the values, each counted as `min(value / cap, 1)`, add up to `share`; 0 if too few are positive.
pub(crate) fn cap_for_share(values: &[f32], share: f64) -> f64 {
    // Newton's method on a piecewise linear function: the cap only falls, and settles in a few steps.
    let (mut cap, mut capped_before) = (f64::INFINITY, usize::MAX);
    for _ in 0..32 {
        let (mut below, mut capped, limit) = ([0.0_f64; 8], 0, cap as f32);
        for group in values.chunks(8) {
            for (below, &value) in below.iter_mut().zip(group) {
                *below += f64::from(if value < limit { value } else { 0.0 });
                capped += usize::from(value >= limit);
            }
        }
        if capped == capped_before || capped as f64 >= share {
            break;
        }
        (cap, capped_before) = (below.iter().sum::<f64>() / (share - capped as f64), capped);
    }
    cap
}

/// Marks the bin columns of `rate` of the `features`, and of at least one.
pub(crate) fn choose_columns(seed: u32, cuts: &Cuts, features: usize, rate: f64) -> Vec<bool> {
    if rate >= 1.0 {
        return vec![true; cuts.columns().len()];
    }
    let (order, count) = (random::permutation(seed, features), ((rate * features as f64) as u32).max(1));
    cuts.columns().iter().map(|column| order[column.feature] < count).collect()
}
