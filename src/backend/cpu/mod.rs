//! The CPU backend.

use super::{FixedPair, Scale};

pub(super) fn quantize(scale: Scale, grad: &[f32], hess: &[f32]) -> Vec<FixedPair> {
    grad.iter().zip(hess).map(|(&grad, &hess)| scale.quantize(grad, hess)).collect()
}
