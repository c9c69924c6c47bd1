//! `exp` and `ln(1 + x)` on the narrow ranges that the loss needs, to about 2e-7 relative.

use fearless_simd::prelude::*;

/// Below `exp` of this, f32 is subnormal, which is slow on many CPUs. Such results are flushed to zero.
pub(crate) const LEAST_EXPONENT: f32 = -87.0;

#[inline(always)]
fn horner<S: Simd, const N: usize>(simd: S, x: S::f32s, highest_first: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, highest_first[0]);
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `exp(x)` for `x <= 0`.
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let clamped = x.max(LEAST_EXPONENT);
    let shifted = clamped.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let whole = shifted - ROUNDER;
    let rest = whole.mul_add(-LN_2[1], whole.mul_add(-LN_2[0], clamped));
    let series = horner(simd, rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    let result = series * S::f32s::from_bits(shifted.to_bits() << 23);
    x.simd_lt(LEAST_EXPONENT).select(S::f32s::splat(simd, 0.0), result)
}

/// `ln(1 + x)` and `1 / (1 + x)` for `x` in [0, 1], from one division.
#[inline(always)]
pub(crate) fn ln_and_inverse_of_1p<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    let (one_more, two_more) = (x + 1.0, x + 2.0);
    let inverse = S::f32s::splat(simd, 1.0) / (one_more * two_more);
    // ln(1 + x) = 2 atanh(x / (2 + x)). The floor keeps the square from going subnormal.
    let ratio = x * one_more * inverse;
    let floored = ratio.max(1e-10);
    // The first coefficient is raised by a tenth, for the terms that are left out.
    let series = horner(simd, floored * floored, [2.2 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    (ratio * series, two_more * inverse)
}

/// `ln(x)` for a positive normal `x`, to about 2e-7 absolute and relative.
#[inline(always)]
pub(crate) fn ln<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Under the exponent of 2^23, the low bits of a float are a whole number.
    let exponent = S::f32s::from_bits((x.to_bits() >> 23) | (150 << 23)) - (8_388_608.0 + 127.0);
    let fraction = S::f32s::from_bits((x.to_bits() & 0x7F_FFFF) | (127 << 23)) - 1.0;
    exponent.mul_add(std::f32::consts::LN_2, ln_and_inverse_of_1p(simd, fraction).0)
}
