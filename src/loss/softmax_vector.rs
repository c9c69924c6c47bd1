//! The softmax focal loss in f32 vectors, with a row in each lane.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::vector::{load, shorten, store};
use super::{ClassRows, Hessian, Loss, MARGIN_LIMIT};
use crate::Threads;
use crate::simd::math::{exp_of_negative, ln, ln_and_inverse_of_1p};

/// About the cells that one task takes.
const CELLS: usize = 1 << 15;
/// Margins are kept within this, so that their differences are finite.
const LARGEST_MARGIN: f32 = 1e30;

/// Divides a table of `rows` rows among tasks. Each gets its first row, and its part of every class.
fn parts(table: &mut [f32], rows: usize) -> Vec<(usize, Vec<&mut [f32]>)> {
    let length = (CELLS * rows / table.len().max(1)).max(1).next_multiple_of(256);
    let mut parts: Vec<_> = (0..rows).step_by(length).map(|first| (first, Vec::new())).collect();
    for class in table.chunks_mut(rows.max(1)) {
        parts.iter_mut().zip(class.chunks_mut(length)).for_each(|((_, own), part)| own.push(part));
    }
    parts
}

/// Writes the gradient and the hessian of every margin.
pub fn gradients(level: Level, loss: &Loss, rows: ClassRows, grad: &mut [f32], hess: &mut [f32], threads: Threads) {
    let (count, threads) = (rows.labels.len(), threads.for_work(2 * grad.len()));
    threads.map(parts(grad, count).into_iter().zip(parts(hess, count)), |((first, mut grad), (_, mut hess))| {
        dispatch!(level, simd => gradients_with(simd, loss, rows, first, &mut grad, &mut hess))
    });
}

#[inline(always)]
fn gradients_with<S: Simd>(
    simd: S,
    loss: &Loss,
    rows: ClassRows,
    first: usize,
    grad: &mut [&mut [f32]],
    hess: &mut [&mut [f32]],
) {
    let (zero, one, gamma) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0), loss.gamma as f32);
    let (count, mut terms) = (rows.labels.len(), vec![zero; rows.classes]);
    for at in (0..grad[0].len()).step_by(S::f32s::LEN) {
        let label = load(simd, rows.labels, first + at);
        let weight = if let Some(weights) = rows.weights { load(simd, weights, first + at) } else { one };
        let (mut most, mut own) = (one * -LARGEST_MARGIN, zero);
        for (class, term) in terms.iter_mut().enumerate() {
            *term = load(simd, &rows.margins[class * count..][..count], first + at)
                .max(-LARGEST_MARGIN)
                .min(LARGEST_MARGIN);
            (most, own) = (most.max(*term), label.simd_eq(class as f32).select(*term, own));
        }
        // All the terms but one of the greatest, which is 1. No probability near 1 is taken from 1.
        let (mut rest, mut greatest) = (zero, -one);
        for term in &mut terms {
            *term = exp_of_negative(simd, *term - most);
            let is_greatest = term.simd_eq(1.0);
            (rest, greatest) = (rest + is_greatest.select(zero, *term), greatest + is_greatest.select(one, zero));
        }
        rest += greatest;
        let (inverse, gap) = (one / (rest + 1.0), (own - most).max(-MARGIN_LIMIT));
        let ln_p = gap - rest.simd_le(1.0).select(ln_and_inverse_of_1p(simd, rest.min(1.0)).0, ln(simd, rest + 1.0));
        let term = exp_of_negative(simd, gap);
        let p = term * inverse;
        let q = term.simd_eq(1.0).select(rest * inverse, one - p).max(1e-30);
        let power = match gamma {
            0.0 => one,
            2.0 => q * q,
            _ => exp_of_negative(simd, (ln(simd, q) * gamma).min(0.0)),
        };
        let (per_q, scaled) = (one / q, p * gamma);
        let ratio = -ln_p * per_q;
        let pull = power * scaled.mul_add(ratio, 1.0);
        let bend = scaled * power * (p * ratio).mul_add(gamma - 1.0, ln_p + 2.0);
        let (pull_of_hess, bend) =
            if loss.hessian == Hessian::Safe { (pull * 2.0, bend.max(0.0) * 2.0) } else { (pull, bend) };
        for (class, &term) in terms.iter().enumerate() {
            let own = term * inverse;
            let others = term.simd_eq(1.0).select(rest * inverse, one - own);
            let away = label.simd_eq(class as f32).select(-others, own);
            store::<S>(shorten::<S>(pull * away) * weight, grad[class], at);
            store::<S>(
                shorten::<S>(pull_of_hess * own * others + bend * away * (away * per_q)) * weight,
                hess[class],
                at,
            );
        }
    }
}

/// Turns the margins of `rows` rows into their softmax.
pub fn softmax(margins: &mut [f32], rows: usize, threads: Threads) {
    threads.for_work(margins.len()).map(
        parts(margins, rows),
        |(_, mut classes)| dispatch!(Level::new(), simd => softmax_with(simd, &mut classes)),
    );
}

#[inline(always)]
fn softmax_with<S: Simd>(simd: S, classes: &mut [&mut [f32]]) {
    for at in (0..classes[0].len()).step_by(S::f32s::LEN) {
        let (mut most, mut total) = (S::f32s::splat(simd, f32::MIN), S::f32s::splat(simd, 0.0));
        for class in classes.iter() {
            most = most.max(load(simd, class, at));
        }
        for class in classes.iter_mut() {
            let term = exp_of_negative(simd, (load(simd, class, at) - most).min(0.0));
            total += term;
            store::<S>(term, class, at);
        }
        for class in classes.iter_mut() {
            store::<S>(load(simd, class, at) / total, class, at);
        }
    }
}
