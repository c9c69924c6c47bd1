//! Sets of rows in the three forms that suit their density.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x16, u8x64};

/// Some rows of a node.
#[derive(Clone, Debug)]
pub(super) enum RowSet<'a> {
    Range(Range<u32>),
    /// Bit `i` of word `w` stands for row `first + 64 * w + i`.
    Mask {
        first: u32,
        words: &'a [u64],
        count: usize,
    },
    List(&'a [u32]),
}

impl RowSet<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Mask { count, .. } => *count,
            Self::List(rows) => rows.len(),
        }
    }

    /// Appends the rows' numbers.
    pub fn append_to(&self, level: Level, out: &mut Vec<u32>) {
        match *self {
            Self::Range(ref range) => out.extend(range.clone()),
            Self::List(rows) => out.extend_from_slice(rows),
            Self::Mask { first, words, count } => {
                let start = out.len();
                out.resize(start + count + 64, 0);
                dispatch!(level, simd => expand(simd, first, words, &mut out[start..]));
                out.truncate(start + count);
            }
        }
    }
}

/// Writes the numbers of the set bits, and up to 64 more of no meaning.
#[inline(always)]
fn expand<S: Simd>(simd: S, first: u32, words: &[u64], out: &mut [u32]) {
    let lanes = u8x64::from_fn(simd, |lane| lane as u8);
    let mut filled = 0;
    for (at, &word) in words.iter().enumerate() {
        let (base, count) = (first + 64 * at as u32, word.count_ones() as usize);
        let packed = lanes.compress(mask8x64::from_bitmask(simd, word)).to_array();
        let out = &mut out[filled..filled + 64];
        widen(simd, base, &packed[..16], &mut out[..16]);
        if count > 16 {
            for part in [16, 32, 48] {
                widen(simd, base, &packed[part..part + 16], &mut out[part..part + 16]);
            }
        }
        filled += count;
    }
}

#[inline(always)]
fn widen<S: Simd>(simd: S, base: u32, bytes: &[u8], out: &mut [u32]) {
    let (low, high) = u8x16::from_slice(simd, bytes).widen();
    let (low, high) = low.combine(high).widen();
    (low.combine(high) + base).store_slice(out);
}
