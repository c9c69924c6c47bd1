//! Gradients in fixed point.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::backend::{FixedPair, Scale, Sums};
use crate::loss::vector::{self, load};
use crate::{Loss, LossRows};

/// The rows whose f32 gradients are held at once, in the first-level cache.
const BLOCK: usize = 512;

/// The totals of some quantised rows, and their largest real magnitudes.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub sums: Sums,
    pub largest: [f32; 2],
}

impl Extent {
    pub fn merge(self, other: Self) -> Self {
        Self { sums: self.sums + other.sums, largest: [0, 1].map(|part| self.largest[part].max(other.largest[part])) }
    }

    pub fn scale(&self) -> Scale {
        Scale::for_largest(self.largest[0], self.largest[1])
    }
}

/// [`Scale::quantize`] for many rows. If the scale does not suit them, only the extent's magnitudes mean anything.
pub(super) fn quantize(level: Level, scale: Scale, grad: &[f32], hess: &[f32], out: &mut [FixedPair]) -> Extent {
    dispatch!(level, simd => quantize_with(simd, scale, grad, hess, out))
}

#[inline(always)]
fn quantize_with<S: Simd>(simd: S, scale: Scale, grad: &[f32], hess: &[f32], out: &mut [FixedPair]) -> Extent {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let mut largest = [zero; 2];
    for (at, out) in (0..).step_by(lanes).zip(out.chunks_mut(lanes)) {
        let (grad, hess) = (load(simd, grad, at), load(simd, hess, at));
        largest = [largest[0].max(grad.abs()), largest[1].max(hess.abs())];
        let scaled = hess * scale.hess;
        let hess: S::i32s = hess.simd_gt(0.0).select(scaled.max(1.0), scaled).round_ties_even().to_int();
        let (low, high) = (grad * scale.grad).round_ties_even().to_int::<S::i32s>().interleave(hess);
        let words: &mut [i32] = bytemuck::cast_slice_mut(out);
        if words.len() == 2 * lanes {
            low.store_slice(&mut words[..lanes]);
            high.store_slice(&mut words[lanes..]);
        } else {
            words.iter_mut().zip(low.to_array().into_iter().chain(high.to_array())).for_each(|(to, from)| *to = from);
        }
    }
    let mut sums = Sums::default();
    for &pair in out.iter() {
        sums += pair.into();
    }
    Extent { sums, largest: [largest[0].reduce_max(), largest[1].reduce_max()] }
}

/// Computes and quantises the gradients of valid rows in one pass.
pub(super) fn fixed_gradients(
    level: Level,
    loss: &Loss,
    rows: LossRows,
    scale: Scale,
    out: &mut [FixedPair],
) -> Extent {
    let (mut grad, mut hess) = ([0.0; BLOCK], [0.0; BLOCK]);
    (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)).fold(Extent::default(), |extent, (start, out)| {
        let (grad, hess) = (&mut grad[..out.len()], &mut hess[..out.len()]);
        vector::gradients(level, loss, rows.slice(start..start + out.len()), grad, hess);
        extent.merge(quantize(level, scale, grad, hess, out))
    })
}
