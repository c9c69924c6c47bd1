//! Fixed-point gradients. Integer sums are exact, so they depend on no order and siblings can be subtracted.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::{Pod, Zeroable};

/// One row's gradient and hessian in fixed point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct FixedPair {
    pub grad: i32,
    pub hess: i32,
}

/// The exact sums of some rows' [`FixedPair`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Sums {
    pub grad: i64,
    pub hess: i64,
}

impl From<FixedPair> for Sums {
    #[inline(always)]
    fn from(pair: FixedPair) -> Self {
        Self { grad: pair.grad.into(), hess: pair.hess.into() }
    }
}

impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { grad: self.grad + other.grad, hess: self.hess + other.hess }
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { grad: self.grad - other.grad, hess: self.hess - other.hess }
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(sums: I) -> Self {
        sums.fold(Self::default(), Add::add)
    }
}

/// The powers of two that turn gradients and hessians into fixed point.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Scale {
    pub grad: f32,
    pub hess: f32,
}

impl Scale {
    /// The bits of the largest value, without its sign.
    pub const BITS: u32 = 30;

    /// The scale that puts these largest magnitudes in [2^29, 2^30), or as near as f32 reaches.
    pub fn for_largest(grad: f32, hess: f32) -> Self {
        let scale = |largest: f32| {
            let exponent = largest.abs().to_bits() >> 23;
            f32::from_bits((253 + Self::BITS - exponent).min(253) << 23)
        };
        Self { grad: scale(grad), hess: scale(hess) }
    }

    /// Rounds to the nearest, ties to even, except that a positive hessian never becomes zero.
    pub fn quantize(self, grad: f32, hess: f32) -> FixedPair {
        let rounded = (hess * self.hess).round_ties_even() as i32;
        FixedPair {
            grad: (grad * self.grad).round_ties_even() as i32,
            hess: if hess > 0.0 { rounded.max(1) } else { rounded },
        }
    }

    /// Gradients and hessians in fixed point, at the scale that suits them.
    pub(crate) fn quantize_all(pairs: &[[f32; 2]]) -> (Self, Vec<FixedPair>) {
        let largest = |part: usize| pairs.iter().fold(0.0_f32, |most, pair| most.max(pair[part].abs()));
        let scale = Self::for_largest(largest(0), largest(1));
        (scale, pairs.iter().map(|&[grad, hess]| scale.quantize(grad, hess)).collect())
    }

    /// The sums of the gradient and of the hessian as real numbers.
    pub fn real(self, sums: Sums) -> [f64; 2] {
        [sums.grad as f64 / f64::from(self.grad), sums.hess as f64 / f64::from(self.hess)]
    }
}
