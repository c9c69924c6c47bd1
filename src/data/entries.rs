//! The entries of a sparse matrix, feature by feature.

use std::ops::Range;

use super::{Layout, Matrix};
use crate::memory::try_zeroed;
use crate::{Result, Threads};

/// A sparse matrix, transposed. Each thread turns some consecutive rows into a piece of its own.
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

impl Entries {
    /// `None` if the matrix is dense.
    pub fn of(matrix: &Matrix, threads: Threads) -> Result<Option<Self>> {
        let Layout::Sparse { starts, indices, values } = &matrix.layout else { return Ok(None) };
        let (rows, features) = (matrix.rows(), matrix.columns());
        let span = |rows: Range<usize>| starts[rows.start] as usize..starts[rows.end] as usize;
        let transpose = |rows: Range<usize>| {
            // Counted two places on, so that filling a feature moves its cursor to where the next one starts.
            let mut starts: Vec<usize> = try_zeroed(features + 2)?;
            indices[span(rows.clone())].iter().for_each(|&feature| starts[feature as usize + 2] += 1);
            (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
            let mut entries: Vec<(u32, f32)> = try_zeroed(starts[features + 1])?;
            for row in rows {
                for at in span(row..row + 1) {
                    let cursor = &mut starts[indices[at] as usize + 1];
                    entries[*cursor] = (row as u32, values.get(at));
                    *cursor += 1;
                }
            }
            Ok(Piece { starts, entries })
        };
        // Every piece lists every feature, so there are no more pieces than a feature has entries.
        let count = (indices.len() / features).clamp(1, threads.for_work(5 * indices.len()).count());
        let length = rows.div_ceil(count).max(1);
        let pieces = threads.map((0..rows).step_by(length), |start| transpose(start..rows.min(start + length)));
        Ok(Some(Self { rows, features, pieces: pieces.into_iter().collect::<Result<_>>()? }))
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
