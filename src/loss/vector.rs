//! The loss in f32 vectors, for the CPU backend, for prediction and for the metrics.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{Hessian, Loss, LossRows, MARGIN_LIMIT, MAX_WEIGHT, SPARE_BITS};
use crate::simd::math::{LEAST_EXPONENT, exp_of_negative, ln_and_inverse_of_1p};
use crate::{Result, Threads};

/// The rows that one task takes.
const CHUNK: usize = 1 << 15;
/// The vectors that pass through one stage of the loss before the next stage begins.
const STAGED: usize = 32;

#[derive(Clone, Copy)]
struct Constants {
    gamma: f32,
    alpha: f32,
    is_safe: bool,
    /// Below this `ln q`, a term and its derivatives underflow.
    least_ln_q: f32,
}

impl Constants {
    /// For the class that has this `gamma`.
    fn new(loss: &Loss, gamma: f64) -> Self {
        let (gamma, alpha) = (gamma as f32, loss.imbalance_alpha() as f32);
        Self { gamma, alpha, is_safe: loss.hessian() == Hessian::Safe, least_ln_q: LEAST_EXPONENT / (gamma + 1.0) }
    }
}

/// What both classes' terms share: the sigmoid of `|margin|`, of `-|margin|`, and minus the logarithm of the first.
#[derive(Clone, Copy)]
struct Tails<S: Simd> {
    near: S::f32s,
    far: S::f32s,
    log: S::f32s,
}

/// With `t = sigmoid(x)` and `q = 1 - t`, the pieces of the term `-q^gamma * ln t`.
struct Term<S: Simd> {
    t: S::f32s,
    q: S::f32s,
    ln_t: S::f32s,
    power: S::f32s,
}

impl<S: Simd> Tails<S> {
    /// From `exp(-|margin|)`.
    #[inline(always)]
    fn new(simd: S, small: S::f32s) -> Self {
        let (log, near) = ln_and_inverse_of_1p(simd, small);
        Self { near, far: small * near, log }
    }

    /// The term at `x`, which is the margin or its negative.
    #[inline(always)]
    fn term(&self, simd: S, constants: &Constants, x: S::f32s) -> Term<S> {
        let (zero, is_right) = (S::f32s::splat(simd, 0.0), x.simd_ge(0.0));
        let ln_q = (-x).min(0.0) - self.log;
        let vanishes = ln_q.simd_lt(constants.least_ln_q);
        let q = vanishes.select(zero, is_right.select(self.far, self.near));
        let power = match constants.gamma {
            0.0 => S::f32s::splat(simd, 1.0),
            2.0 => q * q,
            gamma => vanishes.select(zero, exp_of_negative(simd, ln_q * gamma)),
        };
        Term { t: is_right.select(self.near, self.far), q, ln_t: x.min(0.0) - self.log, power }
    }
}

/// A kernel over the terms of the loss: `N` outputs for each row.
trait Formula<const N: usize> {
    const MARGIN_LIMIT: f32;
    /// The outputs of a term that has this sign and this share of the row.
    fn of<S: Simd>(constants: &Constants, term: Term<S>, sign: S::f32s, share: S::f32s) -> [S::f32s; N];
    fn weigh<S: Simd>(output: S::f32s, weight: S::f32s) -> S::f32s;
}

struct Derivatives;

impl Formula<2> for Derivatives {
    const MARGIN_LIMIT: f32 = MARGIN_LIMIT;

    #[inline(always)]
    fn of<S: Simd>(constants: &Constants, term: Term<S>, sign: S::f32s, share: S::f32s) -> [S::f32s; 2] {
        let (Term { t, q, ln_t, power }, gamma) = (term, constants.gamma);
        let (bend, power) = (ln_t * gamma, power * share);
        let pull = (-t).mul_add(bend, q);
        let exact = bend.mul_add(t.mul_add(-gamma, q), q * (2.0 * gamma + 1.0));
        [-sign * power * pull, t * power * if constants.is_safe { exact.max(pull) } else { exact }]
    }

    #[inline(always)]
    fn weigh<S: Simd>(output: S::f32s, weight: S::f32s) -> S::f32s {
        shorten::<S>(output) * weight
    }
}

/// Rounds off [`SPARE_BITS`].
#[inline(always)]
pub(super) fn shorten<S: Simd>(value: S::f32s) -> S::f32s {
    S::f32s::from_bits((value.to_bits() + (1 << (SPARE_BITS - 1))) & (!0 << SPARE_BITS))
}

struct Value;

impl Formula<1> for Value {
    const MARGIN_LIMIT: f32 = f32::MAX;

    #[inline(always)]
    fn of<S: Simd>(_: &Constants, term: Term<S>, _: S::f32s, share: S::f32s) -> [S::f32s; 1] {
        [-term.ln_t * term.power * share]
    }

    #[inline(always)]
    fn weigh<S: Simd>(output: S::f32s, weight: S::f32s) -> S::f32s {
        (output.min(f32::MAX) * weight).min(f32::MAX)
    }
}

/// A vector from `at`, padded with zeros past the end.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    match values.get(at..at + S::f32s::LEN) {
        Some(whole) => S::f32s::from_slice(simd, whole),
        None => S::f32s::from_slice(simd, &padded(&values[at..])[..S::f32s::LEN]),
    }
}

#[cold]
fn padded(values: &[f32]) -> [f32; 16] {
    std::array::from_fn(|at| values.get(at).copied().unwrap_or(0.0))
}

#[inline(always)]
pub(super) fn store<S: Simd>(vector: S::f32s, out: &mut [f32], at: usize) {
    match out.get_mut(at..at + S::f32s::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => out[at..].iter_mut().zip(vector.to_array()).for_each(|(to, from)| *to = from),
    }
}

/// Applies a formula to every row, and returns whether all were valid.
#[inline(always)]
fn apply<S: Simd, F: Formula<N>, const N: usize>(simd: S, loss: &Loss, rows: LossRows, out: [&mut [f32]; N]) -> bool {
    let (constants, one) = (Constants::new(loss, loss.gamma), S::f32s::splat(simd, 1.0));
    let (of_negatives, is_symmetric) = (Constants::new(loss, loss.gamma_negative), loss.is_symmetric());
    let mut valid = one.simd_eq(one);
    let (count, lanes) = (rows.margins().len(), S::f32s::LEN);
    let (mut smalls, mut all_tails) = ([one; STAGED], [Tails { near: one, far: one, log: one }; STAGED]);
    for first in (0..count).step_by(STAGED * lanes) {
        // One short loop for each stage: a core overlaps the turns of these, but not of one long chain of latencies.
        let staged = (count - first).div_ceil(lanes).min(STAGED);
        for (vector, small) in smalls[..staged].iter_mut().enumerate() {
            *small = exp_of_negative(simd, -load(simd, rows.margins(), first + vector * lanes).abs());
        }
        for (tails, &small) in all_tails.iter_mut().zip(&smalls[..staged]) {
            *tails = Tails::new(simd, small);
        }
        for (vector, tails) in all_tails[..staged].iter().enumerate() {
            let at = first + vector * lanes;
            let (margin, label) = (load(simd, rows.margins(), at), load(simd, rows.labels(), at));
            let weight = if let Some(weights) = rows.weights() { load(simd, weights, at) } else { one };
            valid &= margin.simd_eq(margin) & weight.simd_ge(0.0) & weight.simd_le(MAX_WEIGHT);
            let margin = margin.max(-F::MARGIN_LIMIT).min(F::MARGIN_LIMIT);
            let is_positive = label.simd_eq(1.0);
            let outputs = if is_symmetric && (is_positive | label.simd_eq(0.0)).all_true() {
                let (sign, share) = (is_positive.select(one, -one), is_positive.select(one * constants.alpha, one));
                F::of(&constants, tails.term(simd, &constants, margin * sign), sign, share)
            } else {
                valid &= label.simd_ge(0.0) & label.simd_le(1.0);
                let mut sums = F::of(&constants, tails.term(simd, &constants, margin), one, label * constants.alpha);
                let negative = F::of(&of_negatives, tails.term(simd, &of_negatives, -margin), -one, one - label);
                for part in 0..N {
                    sums[part] += negative[part];
                }
                sums
            };
            for part in 0..N {
                store::<S>(F::weigh::<S>(outputs[part], weight), out[part], at);
            }
        }
    }
    valid.all_true()
}

/// Writes gradients and hessians, and returns whether every row was valid.
pub fn gradients(level: Level, loss: &Loss, rows: LossRows, grad: &mut [f32], hess: &mut [f32]) -> bool {
    dispatch!(level, simd => apply::<_, Derivatives, 2>(simd, loss, rows, [grad, hess]))
}

/// Divides an output among tasks.
pub fn chunks<T>(out: &mut [T]) -> impl Iterator<Item = (std::ops::Range<usize>, &mut [T])> {
    (0..).step_by(CHUNK).zip(out.chunks_mut(CHUNK)).map(|(start, out)| (start..start + out.len(), out))
}

/// Writes each row's loss.
pub fn values(level: Level, loss: &Loss, rows: LossRows, out: &mut [f32], threads: Threads) -> Result<()> {
    let valid = threads.for_work(out.len()).map(
        chunks(out),
        |(range, out)| dispatch!(level, simd => apply::<_, Value, 1>(simd, loss, rows.slice(range), [out])),
    );
    if valid.contains(&false) { rows.check() } else { Ok(()) }
}

/// Writes [`Loss::probability`] of each margin.
pub fn probabilities(level: Level, loss: &Loss, margins: &[f32], out: &mut [f32], threads: Threads) -> Result<()> {
    if !loss.is_symmetric() {
        threads.for_work(100 * out.len()).map(chunks(out), |(range, out)| {
            out.iter_mut().zip(&margins[range]).for_each(|(out, &margin)| *out = loss.probability(margin.into()) as f32)
        });
        return LossRows::check_margins(margins);
    }
    let gamma = loss.focal_gamma() as f32;
    let valid = threads.for_work(out.len()).map(
        chunks(out),
        |(range, out)| dispatch!(level, simd => probabilities_with(simd, gamma, &margins[range], out)),
    );
    if valid.contains(&false) { LossRows::check_margins(margins) } else { Ok(()) }
}

#[inline(always)]
fn probabilities_with<S: Simd>(simd: S, gamma: f32, margins: &[f32], out: &mut [f32]) -> bool {
    let one = S::f32s::splat(simd, 1.0);
    let mut valid = one.simd_eq(one);
    for at in (0..margins.len()).step_by(S::f32s::LEN) {
        let margin = load(simd, margins, at);
        valid &= margin.simd_eq(margin);
        let size = margin.abs().min(MARGIN_LIMIT);
        let Tails { near, far, log } = Tails::new(simd, exp_of_negative(simd, -size));
        // The pulls of the class that the margin favours and of the other one, over their common factor.
        let weak = exp_of_negative(simd, size * -gamma) * (near * log).mul_add(gamma, far);
        let strong = (far * (size + log)).mul_add(gamma, near);
        let unlikely = (weak / (weak + strong)).min(0.5);
        let probability = margin.simd_gt(0.0).select(one - unlikely, unlikely);
        store::<S>(margin.simd_eq(0.0).select(one * 0.5, probability), out, at);
    }
    valid.all_true()
}
