//! Binned features: one byte a cell, kept by rows for histograms and by columns for partitioning.

use std::ops::Range;

use super::bin_mapper::{BinMapper, bin_rows};
use super::{Cuts, Matrix, check_shape};
use crate::error::ensure;
use crate::memory::Buffer;
use crate::simd::prefetch;
use crate::simd::transpose::{self, BYTE_ROWS, ByteBlock, TILE};
use crate::{Result, Threads};

/// Rows that are binned at once, so that they stay in the first-level cache.
const BLOCK: usize = 256;

/// A view of binned rows as tiles of 32 columns.
#[derive(Clone, Copy, Debug)]
pub struct BinTiles<'a> {
    bytes: &'a [u8],
    rows: usize,
    columns: usize,
    /// The rows from one tile's start to the next, where each tile is stored whole before the next.
    pitch: Option<usize>,
}

/// The bins of one tile: row `r` has its `width` bins at `bytes[r * stride..]`.
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub width: usize,
}

impl Tile<'_> {
    /// One row's bins. The bytes past the tile's width are arbitrary.
    #[inline(always)]
    pub fn row(&self, row: u32) -> [u8; TILE] {
        #[cold]
        fn padded(bytes: &[u8]) -> [u8; TILE] {
            std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
        }
        let bytes = &self.bytes[row as usize * self.stride..];
        if let Some(whole) = bytes.first_chunk() { *whole } else { padded(bytes) }
    }

    /// Copies the given rows side by side.
    pub fn gather(&self, rows: &[u32], out: &mut [[u8; TILE]]) {
        for (at, (&row, out)) in rows.iter().zip(out).enumerate() {
            prefetch(self.bytes, rows.get(at + 32).map_or(0, |&ahead| ahead as usize * self.stride));
            *out = self.row(row);
        }
    }
}

impl<'a> BinTiles<'a> {
    /// Rows of `columns` bins, one after another.
    pub fn row_major(bytes: &'a [u8], columns: usize) -> Result<Self> {
        check_shape(bytes.len() / columns.max(1), columns)?;
        ensure!(
            bytes.len().is_multiple_of(columns),
            Data,
            "{} bins do not make whole rows of {columns} columns",
            bytes.len()
        );
        Ok(Self { bytes, rows: bytes.len() / columns, columns, pitch: None })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of tiles.
    pub(crate) fn count(&self) -> usize {
        self.columns.div_ceil(TILE)
    }

    /// The tile of the columns from `index * TILE` on.
    #[inline]
    pub(crate) fn tile(&self, index: usize) -> Tile<'a> {
        let width = TILE.min(self.columns - index * TILE);
        let (start, stride) = self.pitch.map_or((index * TILE, self.columns), |pitch| (index * TILE * pitch, width));
        Tile { bytes: self.bytes.get(start..).unwrap_or_default(), stride, width }
    }
}

/// The two copies of some rows' bins.
pub struct Bins {
    cuts: Cuts,
    rows: usize,
    /// The rows, rounded up so that every column starts on a cache line.
    pitch: usize,
    by_row: Buffer<u8>,
    by_column: Buffer<u8>,
}

/// One task's share of [`Bins`]: some rows of one tile.
struct Patch<'a> {
    rows: Range<usize>,
    tile: usize,
    by_row: &'a mut [u8],
    by_column: Vec<&'a mut [u8]>,
}

impl Bins {
    /// Bins a matrix.
    pub fn new(matrix: &Matrix, cuts: Cuts, threads: Threads) -> Result<Self> {
        cuts.check_features(matrix.columns())?;
        let threads = threads.for_work(matrix.rows() * cuts.columns().len());
        let mappers =
            threads.map(cuts.columns().chunks(TILE), |tile| tile.iter().map(BinMapper::new).collect::<Vec<_>>());
        let mut bins = Self::with_capacity(cuts, matrix.rows())?;
        let scratch = || vec![0.0; TILE * BLOCK];
        threads.map_with(bins.patches(threads), scratch, |block, mut patch| {
            patch.bin(matrix, &mappers[patch.tile], block);
        });
        Ok(bins)
    }

    /// `fill` writes the bins of one column, from a row on.
    pub(super) fn filled(
        cuts: Cuts,
        rows: usize,
        threads: Threads,
        fill: impl Fn(usize, usize, &mut [u8]) + Sync,
    ) -> Result<Self> {
        let mut bins = Self::with_capacity(cuts, rows)?;
        threads.map(bins.patches(threads), |mut patch| {
            let columns = (patch.tile * TILE..).zip(&mut patch.by_column);
            columns.for_each(|(column, out)| fill(column, patch.rows.start, out));
            patch.copy_to_rows(0..patch.rows.len());
        });
        Ok(bins)
    }

    pub(crate) fn with_capacity(cuts: Cuts, rows: usize) -> Result<Self> {
        // An odd number of cache lines keeps the columns out of each other's cache sets.
        let pitch = (rows.div_ceil(BYTE_ROWS) | 1) * BYTE_ROWS;
        let cells = pitch * cuts.columns().len();
        Ok(Self { cuts, rows, pitch, by_row: Buffer::zeroed(cells + TILE)?, by_column: Buffer::zeroed(cells)? })
    }

    /// Replaces the contents by the given rows of `source`, which has the same cuts.
    pub(crate) fn copy_rows(&mut self, source: &Self, rows: &[u32], threads: Threads) -> Result<()> {
        if rows.len() > self.pitch {
            *self = Self::with_capacity(std::mem::take(&mut self.cuts), rows.len() + rows.len() / 8)?;
        }
        self.rows = rows.len();
        let scratch = || vec![[0; TILE]; 16 * BYTE_ROWS];
        threads.map_with(self.patches(threads), scratch, |gathered, mut patch| {
            let tile = source.tiles().tile(patch.tile);
            let mut start = 0;
            for rows in rows[patch.rows.clone()].chunks(gathered.len()) {
                tile.gather(rows, gathered);
                for block in &mut bytemuck::cast_slice_mut(gathered)[..rows.len().div_ceil(BYTE_ROWS)] {
                    patch.store_rows(start, block);
                    transpose::to_columns(block);
                    for (to, from) in patch.by_column.iter_mut().zip(block) {
                        to[start..][..BYTE_ROWS].copy_from_slice(from);
                    }
                    start += BYTE_ROWS;
                }
            }
        });
        Ok(())
    }

    /// The cuts that the bins were made with.
    pub fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The copy by rows.
    pub fn tiles(&self) -> BinTiles<'_> {
        BinTiles { bytes: &self.by_row, rows: self.rows, columns: self.cuts.columns().len(), pitch: Some(self.pitch) }
    }

    /// One column, padded with arbitrary bins to a multiple of 64 rows.
    #[inline]
    pub fn column(&self, column: usize) -> &[u8] {
        &self.by_column[column * self.pitch..][..self.rows.next_multiple_of(BYTE_ROWS)]
    }

    /// Divides both copies into patches, with those of the same rows next to each other.
    fn patches(&mut self, threads: Threads) -> Vec<Patch<'_>> {
        let (rows, pitch, columns) = (self.rows, self.pitch, self.cuts.columns().len());
        let length = rows.div_ceil(2 * threads.count()).clamp(1, 1 << 14).next_multiple_of(BLOCK);
        let tiles =
            self.by_row[..pitch * columns].chunks_mut(TILE * pitch).zip(self.by_column.chunks_mut(TILE * pitch));
        let mut patches = Vec::new();
        for (tile, (by_row, by_column)) in tiles.enumerate() {
            let mut columns: Vec<_> = by_column.chunks_mut(pitch).map(|column| column.chunks_mut(length)).collect();
            for (start, by_row) in (0..rows).step_by(length).zip(by_row.chunks_mut(length * columns.len())) {
                let by_column = columns.iter_mut().filter_map(Iterator::next).collect();
                patches.push(Patch { rows: start..rows.min(start + length), tile, by_row, by_column });
            }
        }
        patches.sort_by_key(|patch| patch.rows.start);
        patches
    }
}

impl Patch<'_> {
    fn bin(&mut self, matrix: &Matrix, mappers: &[BinMapper], block: &mut [f32]) {
        for start in (0..self.rows.len()).step_by(BLOCK) {
            let count = BLOCK.min(self.rows.len() - start);
            let rows = self.rows.start + start..self.rows.start + start + count;
            bin_rows(matrix, rows, mappers, block, self.by_column.iter_mut().map(|column| &mut column[start..]));
            self.copy_to_rows(start..start + count);
        }
    }

    /// Copies some of the patch's own rows from its columns.
    fn copy_to_rows(&mut self, rows: Range<usize>) {
        let mut bytes = [[0; BYTE_ROWS]; TILE];
        for start in rows.step_by(BYTE_ROWS) {
            for (to, from) in bytes.iter_mut().zip(&self.by_column) {
                to.copy_from_slice(&from[start..][..BYTE_ROWS]);
            }
            transpose::to_rows(&mut bytes);
            self.store_rows(start, &bytes);
        }
    }

    fn store_rows(&mut self, start: usize, block: &ByteBlock) {
        let (width, rows) = (self.by_column.len(), block.as_flattened());
        let out = &mut self.by_row[start * width..][..BYTE_ROWS * width];
        // Whole rows overlap in a narrow tile; each one's excess is overwritten by the next.
        for (at, row) in rows.as_chunks::<TILE>().0.iter().enumerate() {
            match out[at * width..].first_chunk_mut() {
                Some(whole) => *whole = *row,
                None => out[at * width..][..width].copy_from_slice(&row[..width]),
            }
        }
    }
}
