//! The entries of a matrix that is sparse or mostly zeros, feature by feature.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::{Layout, Matrix, TILE, Values};
use crate::memory::{try_reserve, try_zeroed};
use crate::{Result, Threads};

/// The rows of a dense matrix that are read at once.
const BLOCK: usize = 256;

/// Each thread lists some consecutive rows in a piece of its own.
pub(crate) struct Entries {
    pub rows: usize,
    pub features: usize,
    pieces: Vec<Piece>,
}

struct Piece {
    /// Feature `f` has the entries `starts[f]..starts[f + 1]`, by ascending row.
    starts: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

/// One feature's entries: ascending rows, and their values.
#[derive(Default)]
pub(crate) struct Feature {
    pub rows: Vec<u32>,
    pub values: Vec<f32>,
}

impl Piece {
    fn of_sparse(rows: Range<usize>, features: usize, ends: &[u64], indices: &[u32], values: &Values) -> Result<Self> {
        let range = |rows: Range<usize>| ends[rows.start] as usize..ends[rows.end] as usize;
        // Counted two places on, so that filling a feature moves its cursor to where the next one starts.
        let mut starts: Vec<usize> = try_zeroed(features + 2)?;
        indices[range(rows.clone())].iter().for_each(|&feature| starts[feature as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut entries: Vec<(u32, f32)> = try_zeroed(starts[features + 1])?;
        for row in rows {
            for at in range(row..row + 1) {
                let cursor = &mut starts[indices[at] as usize + 1];
                entries[*cursor] = (row as u32, values.get(at));
                *cursor += 1;
            }
        }
        Ok(Self { starts, entries })
    }

    fn of_dense(rows: Range<usize>, matrix: &Matrix) -> Result<Self> {
        let (mut starts, mut entries) = (vec![0], Vec::new());
        let (mut block, mut lists) = (vec![0.0; TILE * BLOCK], vec![Vec::new(); TILE]);
        for first in (0..matrix.columns()).step_by(TILE) {
            let features = first..matrix.columns().min(first + TILE);
            for start in rows.clone().step_by(BLOCK) {
                let count = BLOCK.min(rows.end - start);
                matrix.read_block(start..start + count, features.clone(), &mut block, BLOCK);
                for (values, list) in block.as_chunks_mut().0.iter_mut().zip(&mut lists[..features.len()]) {
                    dispatch!(Level::new(), simd => list_nonzero(simd, start, values, count, list));
                }
            }
            for list in &mut lists[..features.len()] {
                try_reserve(&mut entries, list.len())?;
                entries.append(list);
                starts.push(entries.len());
            }
        }
        Ok(Self { starts, entries })
    }
}

/// Lists those of the first `count` values that are not 0, with their rows.
#[inline(always)]
fn list_nonzero<S: Simd>(simd: S, first: usize, values: &mut [f32; BLOCK], count: usize, list: &mut Vec<(u32, f32)>) {
    values[count..].fill(0.0);
    for (first, values) in (first..).step_by(64).zip(values.as_chunks::<64>().0) {
        let mut found = !0;
        for (quarter, values) in values.as_chunks().0.iter().enumerate() {
            found ^= f32x16::load_array_ref(simd, values).simd_eq(0.0).to_bitmask() << (16 * quarter);
        }
        while found != 0 {
            let at = found.trailing_zeros() as usize;
            list.push(((first + at) as u32, values[at]));
            found &= found - 1;
        }
    }
}

impl Entries {
    pub fn of(matrix: &Matrix, threads: Threads) -> Result<Self> {
        let (rows, features) = (matrix.rows(), matrix.columns());
        let stored = matrix.entries().unwrap_or(rows * features);
        // Every piece lists every feature, so there are no more pieces than a feature has entries.
        let length = rows.div_ceil((stored / features).clamp(1, threads.for_work(stored).count())).max(1);
        let pieces =
            threads.map((0..rows).step_by(length), |start| match (start..rows.min(start + length), &matrix.layout) {
                (rows, Layout::Sparse { starts, indices, values }) => {
                    Piece::of_sparse(rows, features, starts, indices, values)
                }
                (rows, _) => Piece::of_dense(rows, matrix),
            });
        Ok(Self { rows, features, pieces: pieces.into_iter().collect::<Result<_>>()? })
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.pieces.iter().map(|piece| piece.entries.len()).sum()
    }

    pub fn read(&self, feature: usize, out: &mut Feature) {
        out.rows.clear();
        out.values.clear();
        for Piece { starts, entries } in &self.pieces {
            let own = &entries[starts[feature]..starts[feature + 1]];
            out.rows.extend(own.iter().map(|entry| entry.0));
            out.values.extend(own.iter().map(|entry| entry.1));
        }
    }
}
