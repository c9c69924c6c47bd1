//! Moves between row-major and column-major blocks. Interleaving vector `i` with vector `i + N/2`, log2 N times
//! over, transposes N vectors of any width.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8, u8x64};

use super::prefetch;
/// The columns of a tile: a row's bins for these lie side by side.
pub const TILE: usize = 32;

/// The rows that [`to_rows`] and [`to_columns`] move at once.
pub(crate) const BYTE_ROWS: usize = 64;

#[inline(always)]
fn shuffle<S: Simd, V: SimdBase<S>, const N: usize>(vectors: [V; N]) -> [V; N] {
    let mut out = vectors;
    for at in 0..N / 2 {
        (out[2 * at], out[2 * at + 1]) = vectors[at].interleave(vectors[at + N / 2]);
    }
    out
}

/// A type of input cell.
pub(crate) trait Float: Copy {
    fn narrow(self) -> f32;
    fn load<S: Simd>(simd: S, values: &[Self]) -> f32x16<S>;
}

impl Float for f32 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[f32]) -> f32x16<S> {
        f32x16::from_slice(simd, &values[..16])
    }
}

impl Float for f64 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self as f32
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[f64]) -> f32x16<S> {
        f64x8::from_slice(simd, &values[..8]).narrow(f64x8::from_slice(simd, &values[8..16]))
    }
}

/// Copies `shape = [rows, columns]` cells, whose rows lie `stride` apart, into columns that lie `pitch` apart.
pub(crate) fn floats<T: Float>(values: &[T], stride: usize, shape: [usize; 2], out: &mut [f32], pitch: usize) {
    dispatch!(Level::new(), simd => floats_with(simd, values, stride, shape, out, pitch));
}

#[inline(always)]
fn floats_with<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    stride: usize,
    shape: [usize; 2],
    out: &mut [f32],
    pitch: usize,
) {
    let [rows, columns] = shape;
    let mut row = 0;
    // A square may read past the last column, into the next row, as long as it stays inside `values`.
    while row + 16 <= rows && (row + 15) * stride + columns.next_multiple_of(16) <= values.len() {
        for column in (0..columns).step_by(16) {
            let mut square = [f32x16::splat(simd, 0.0); 16];
            for (at, vector) in square.iter_mut().enumerate() {
                prefetch(values, (row + at + 32) * stride + column + 15);
                *vector = T::load(simd, &values[(row + at) * stride + column..]);
            }
            let square = shuffle(shuffle(shuffle(shuffle(square))));
            for (at, vector) in square.iter().enumerate() {
                if column + at < columns {
                    vector.store_slice(&mut out[(column + at) * pitch + row..][..16]);
                }
            }
        }
        row += 16;
    }
    for row in row..rows {
        for (column, value) in values[row * stride..][..columns].iter().enumerate() {
            out[column * pitch + row] = value.narrow();
        }
    }
}

/// A tile's bins for [`BYTE_ROWS`] rows, in either order.
pub(crate) type ByteBlock = [[u8; BYTE_ROWS]; TILE];

/// Turns [`TILE`] columns into rows of that many bytes.
pub(crate) fn to_rows(block: &mut ByteBlock) {
    dispatch!(Level::new(), simd => shuffle_bytes::<_, 5>(simd, block));
}

/// Turns rows of [`TILE`] bytes into columns.
pub(crate) fn to_columns(block: &mut ByteBlock) {
    dispatch!(Level::new(), simd => shuffle_bytes::<_, 6>(simd, block));
}

/// Each round rotates the 11 bits of a byte's position by one.
#[inline(always)]
fn shuffle_bytes<S: Simd, const ROUNDS: usize>(simd: S, block: &mut ByteBlock) {
    let mut vectors = [u8x64::splat(simd, 0); TILE];
    for (vector, bytes) in vectors.iter_mut().zip(block.iter()) {
        *vector = u8x64::load_array_ref(simd, bytes);
    }
    for _ in 0..ROUNDS {
        vectors = shuffle(vectors);
    }
    for (vector, bytes) in vectors.iter().zip(block) {
        vector.store_array(bytes);
    }
}
