//! Feature matrices in whatever layout the caller has, read without a copy.

use std::borrow::Cow;
use std::ops::Range;

use super::TILE;
use crate::error::ensure;
use crate::memory::try_zeroed;
use crate::simd::transpose;
use crate::{Result, Threads, random};

/// The most rows of a data set: row numbers are 32 bits wide.
pub const MAX_ROWS: usize = 4_000_000_000;
/// The most columns of a data set.
pub const MAX_COLUMNS: usize = 10_000_000;

/// Where no more than one cell in this many is an entry, the entries are smaller and quicker to train on than the cells.
const FEW: usize = 8;

/// Borrowed or owned numbers of either width. NaN means missing.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Values<'a> {
            fn from(values: $source) -> Self {
                Self::$variant(values.into())
            }
        }
    )*};
}
values_from!(&'a [f32] => F32, &'a Vec<f32> => F32, Vec<f32> => F32, &'a [f64] => F64, &'a Vec<f64> => F64, Vec<f64> => F64);

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    fn borrowed(&self) -> Values<'_> {
        match self {
            Self::F32(values) => Values::F32(Cow::Borrowed(values)),
            Self::F64(values) => Values::F64(Cow::Borrowed(values)),
        }
    }

    #[inline]
    pub(crate) fn get(&self, at: usize) -> f32 {
        match self {
            Self::F32(values) => values[at],
            Self::F64(values) => values[at] as f32,
        }
    }

    /// Fills `out` from every `stride`-th value, starting at `start`.
    #[inline]
    fn read(&self, start: usize, stride: usize, out: &mut [f32]) {
        match (self, stride) {
            (Self::F32(values), 1) => out.copy_from_slice(&values[start..][..out.len()]),
            (Self::F64(values), 1) => out.iter_mut().zip(&values[start..]).for_each(|(to, &from)| *to = from as f32),
            _ => out.iter_mut().enumerate().for_each(|(at, to)| *to = self.get(start + at * stride)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Layout<'a> {
    Strided { values: Values<'a>, strides: [usize; 2] },
    Columns(Vec<Values<'a>>),
    Sparse { starts: Cow<'a, [u64]>, indices: Cow<'a, [u32]>, values: Values<'a> },
}

/// Features in host memory, one row for each example. They are compared as f32, as XGBoost compares them.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    pub(crate) layout: Layout<'a>,
}

pub(crate) fn check_shape(rows: usize, columns: usize) -> Result<()> {
    ensure!(rows <= MAX_ROWS, Data, "there are {rows} rows; the limit is {MAX_ROWS}");
    ensure!(columns <= MAX_COLUMNS, Data, "there are {columns} columns; the limit is {MAX_COLUMNS}");
    ensure!(columns > 0, Data, "there are no feature columns");
    Ok(())
}

impl<'a> Matrix<'a> {
    /// Rows of `columns` values, one after another.
    pub fn row_major(values: impl Into<Values<'a>>, columns: usize) -> Result<Self> {
        let values = values.into();
        check_shape(0, columns)?;
        let cells = values.len();
        ensure!(cells % columns == 0, Data, "{cells} values do not make whole rows of {columns} columns");
        Self::strided(values, [cells / columns, columns], [columns, 1])
    }

    /// A matrix of `shape = [rows, columns]` whose cell (r, c) is `values[r * strides[0] + c * strides[1]]`.
    pub fn strided(values: impl Into<Values<'a>>, shape: [usize; 2], strides: [usize; 2]) -> Result<Self> {
        let (values, [rows, columns]) = (values.into(), shape);
        check_shape(rows, columns)?;
        let last =
            rows.saturating_sub(1).saturating_mul(strides[0]).saturating_add((columns - 1).saturating_mul(strides[1]));
        ensure!(rows == 0 || last < values.len(), Data, "the shape and strides reach past the {} values", values.len());
        Ok(Self { rows, columns, layout: Layout::Strided { values, strides } })
    }

    /// One array for each column, as data frames hold them.
    pub fn from_columns<V: Into<Values<'a>>>(columns: impl IntoIterator<Item = V>) -> Result<Self> {
        let columns: Vec<Values> = columns.into_iter().map(Into::into).collect();
        let rows = columns.first().map_or(0, Values::len);
        check_shape(rows, columns.len())?;
        ensure!(columns.iter().all(|column| column.len() == rows), Data, "the columns differ in length");
        Ok(Self { rows, columns: columns.len(), layout: Layout::Columns(columns) })
    }

    /// Compressed sparse rows: row r holds the entries `starts[r]..starts[r + 1]`, by ascending column.
    /// An absent cell is 0, as in the dense form of the same matrix; store NaN for a missing one.
    pub fn sparse(
        starts: impl Into<Cow<'a, [u64]>>,
        indices: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Values<'a>>,
        columns: usize,
    ) -> Result<Self> {
        let (starts, indices, values) = (starts.into(), indices.into(), values.into());
        let rows = starts.len().saturating_sub(1);
        check_shape(rows, columns)?;
        let whole =
            indices.len() == values.len() && starts.is_sorted() && starts.last() <= Some(&(values.len() as u64));
        ensure!(whole, Data, "the row starts of the sparse matrix do not fit its entries");
        for (row, ends) in starts.windows(2).enumerate() {
            let row_indices = &indices[ends[0] as usize..ends[1] as usize];
            let valid = row_indices.is_sorted_by(|a, b| a < b) && row_indices.last() < Some(&(columns as u32));
            ensure!(valid, Data, "row {row} of the sparse matrix has a column index out of order or out of range");
        }
        Ok(Self { rows, columns, layout: Layout::Sparse { starts, indices, values } })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of entries of a sparse matrix.
    pub(crate) fn entries(&self) -> Option<usize> {
        if let Layout::Sparse { indices, .. } = &self.layout { Some(indices.len()) } else { None }
    }

    /// The number of entries, if the matrix is sparse. Or an estimate of the cells that are not 0, if they are few and
    /// a row fills more than one tile.
    pub(crate) fn few_entries(&self) -> Option<usize> {
        if self.entries().is_some() || self.columns <= TILE {
            return self.entries();
        }
        let (mut values, probes) = (vec![0.0; self.columns], random::spread(0, self.rows, 64));
        let (count, mut found) = (probes.len(), 0);
        for row in probes {
            self.read_row(row, &mut values);
            found += values.iter().filter(|&&value| value != 0.0).count();
        }
        (FEW * found < count * self.columns).then(|| found * self.rows / count)
    }

    /// Whether it is sparse, and an entry is missing.
    pub(crate) fn stores_nan_sparsely(&self) -> bool {
        let Layout::Sparse { values, .. } = &self.layout else { return false };
        (0..values.len()).fold(false, |any, at| any | values.get(at).is_nan())
    }

    /// Whether it is sparse, and has entries for at most one cell in eight.
    pub(crate) fn is_very_sparse(&self) -> bool {
        self.entries().is_some_and(|count| FEW * count < self.rows * self.columns)
    }

    /// A copy of the given rows, in that order. It is dense, unless this matrix is sparse and that takes less memory.
    pub fn select_rows(&self, rows: &[u32], threads: Threads) -> Result<Matrix<'static>> {
        if let Some(row) = rows.iter().find(|&&row| row as usize >= self.rows) {
            return Err(crate::Error::Data(format!("row {row} is out of range: there are {} rows", self.rows)));
        }
        if let Layout::Sparse { starts, indices, values } = &self.layout {
            let entries = || rows.iter().map(|&row| starts[row as usize] as usize..starts[row as usize + 1] as usize);
            let count: usize = entries().map(|row| row.len()).sum();
            if 2 * count < rows.len() * self.columns {
                let (mut own_indices, mut own_values) = (try_zeroed::<u32>(count)?, try_zeroed::<f32>(count)?);
                for (to, from) in entries().flatten().enumerate() {
                    (own_indices[to], own_values[to]) = (indices[from], values.get(from));
                }
                let mut own_starts = vec![0];
                entries().for_each(|row| own_starts.push(own_starts[own_starts.len() - 1] + row.len() as u64));
                return Matrix::sparse(own_starts, own_indices, own_values, self.columns);
            }
        }
        Matrix::row_major(self.copy_rows(rows.len(), |at| rows[at] as usize, threads)?, self.columns)
    }

    /// Consecutive rows as dense f32 values, one row after another.
    pub(crate) fn dense_rows(&self, rows: Range<usize>, threads: Threads) -> Result<Vec<f32>> {
        self.copy_rows(rows.len(), |at| rows.start + at, threads)
    }

    fn copy_rows(&self, count: usize, row: impl Fn(usize) -> usize + Sync, threads: Threads) -> Result<Vec<f32>> {
        let mut cells: Vec<f32> = try_zeroed(count * self.columns)?;
        threads.for_work(cells.len()).map(
            (0..).step_by(256).zip(cells.chunks_mut(256 * self.columns)),
            |(first, out)| {
                (first..).zip(out.chunks_mut(self.columns)).for_each(|(at, out)| self.read_row(row(at), out));
            },
        );
        Ok(cells)
    }

    /// The same matrix, with no copy of what it owns.
    pub(crate) fn borrowed(&self) -> Matrix<'_> {
        let layout = match &self.layout {
            Layout::Strided { values, strides } => Layout::Strided { values: values.borrowed(), strides: *strides },
            Layout::Columns(columns) => Layout::Columns(columns.iter().map(Values::borrowed).collect()),
            Layout::Sparse { starts, indices, values } => {
                Layout::Sparse { starts: starts[..].into(), indices: indices[..].into(), values: values.borrowed() }
            }
        };
        Matrix { layout, ..*self }
    }

    /// Each column, borrowed where the matrix holds it whole.
    pub(crate) fn to_columns(&self, threads: Threads) -> Result<Vec<Values<'_>>> {
        if let Layout::Columns(columns) = &self.layout {
            return Ok(columns.iter().map(Values::borrowed).collect());
        }
        let copy = |column| {
            let mut values = try_zeroed(self.rows)?;
            self.read_block(0..self.rows, column..column + 1, &mut values, self.rows.max(1));
            Ok(Values::F32(values.into()))
        };
        threads.for_work(self.rows * self.columns).map(0..self.columns, copy).into_iter().collect()
    }

    /// Whether a column's cells lie closer together than a row's.
    pub(crate) fn is_column_major(&self) -> bool {
        match &self.layout {
            Layout::Strided { strides, .. } => strides[0] < strides[1],
            Layout::Columns(_) => true,
            Layout::Sparse { .. } => false,
        }
    }

    /// Fills `out` with the cells of some rows from number `first` on, counted column by column if
    /// [that is their order](Self::is_column_major), and else row by row.
    pub(crate) fn read_cells(&self, rows: Range<usize>, mut first: usize, mut out: &mut [f32]) {
        if let Layout::Strided { values, strides } = &self.layout
            && *strides == [self.columns, 1]
        {
            return values.read(rows.start * self.columns + first, 1, out);
        }
        let by_column = self.is_column_major();
        let length = if by_column { rows.len() } else { self.columns };
        while !out.is_empty() {
            let (line, start) = (first / length, first % length);
            let count = out.len().min(length - start);
            let part = out.split_off_mut(..count).expect("it is no longer than the rest");
            let row = rows.start + if by_column { start } else { line };
            match count {
                _ if by_column => self.read_block(row..row + count, line..line + 1, part, count),
                _ if count == length => self.read_row(row, part),
                _ => self.read_block(row..row + 1, start..start + count, part, 1),
            }
            first += count;
        }
    }

    /// Fills `out` with one row's values.
    #[inline]
    pub(crate) fn read_row(&self, row: usize, out: &mut [f32]) {
        match &self.layout {
            Layout::Strided { values, strides } => values.read(row * strides[0], strides[1], out),
            Layout::Columns(columns) => out.iter_mut().zip(columns).for_each(|(to, from)| *to = from.get(row)),
            Layout::Sparse { starts, indices, values } => {
                out.fill(0.0);
                (starts[row] as usize..starts[row + 1] as usize)
                    .for_each(|at| out[indices[at] as usize] = values.get(at));
            }
        }
    }

    /// Copies a block so that each column is contiguous: column number `i` of it starts at `out[i * pitch]`.
    pub(crate) fn read_block(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f32], pitch: usize) {
        let outputs = out.chunks_mut(pitch).map(|column| &mut column[..rows.len()]).zip(columns.clone());
        match &self.layout {
            Layout::Strided { values, strides: [stride, 1] } if *stride > 1 => {
                let (start, shape) = (rows.start * stride + columns.start, [rows.len(), columns.len()]);
                match values {
                    Values::F32(values) => transpose::floats(&values[start..], *stride, shape, out, pitch),
                    Values::F64(values) => transpose::floats(&values[start..], *stride, shape, out, pitch),
                }
            }
            Layout::Strided { values, strides } => {
                outputs.for_each(|(out, column)| {
                    values.read(rows.start * strides[0] + column * strides[1], strides[0], out)
                });
            }
            Layout::Columns(all) => outputs.for_each(|(out, column)| all[column].read(rows.start, 1, out)),
            Layout::Sparse { starts, indices, values } => {
                outputs.for_each(|(out, _)| out.fill(0.0));
                for (at, row) in rows.enumerate() {
                    let (start, end) = (starts[row] as usize, starts[row + 1] as usize);
                    let skipped = indices[start..end].partition_point(|&index| (index as usize) < columns.start);
                    for entry in (start + skipped..end).take_while(|&entry| (indices[entry] as usize) < columns.end) {
                        out[(indices[entry] as usize - columns.start) * pitch + at] = values.get(entry);
                    }
                }
            }
        }
    }
}
