//! The checks of a table's numbers, for a dense matrix of floats, which is used where it lies.

use super::problems::Problems;
use super::{Encoder, Header, Source, features, kinds, precision};
use crate::data::{Layout, Reading, Values};
use crate::error::ensure;
use crate::{Matrix, Result, Threads};

/// A dense matrix of floats, with the names of its columns if they have any.
pub struct FloatColumns<'a> {
    header: Header,
    rows: usize,
    values: &'a Values<'a>,
    strides: [usize; 2],
}

impl<'a> FloatColumns<'a> {
    /// The matrix must be one array.
    pub fn new(matrix: &'a Matrix<'a>, names: Option<Vec<String>>) -> Result<Self> {
        let Layout::Strided { values, strides } = &matrix.layout else {
            return Err(crate::Error::Data("the matrix is not one dense array".into()));
        };
        let width = matrix.columns();
        ensure!(
            names.as_ref().is_none_or(|names| names.len() == width),
            Data,
            "the names and columns differ in number"
        );
        Ok(Self { header: Header { width, names }, rows: matrix.rows(), values, strides: *strides })
    }

    fn get(&self, row: usize, column: usize) -> f64 {
        let at = row * self.strides[0] + column * self.strides[1];
        match self.values {
            Values::F32(values) => values[at].into(),
            Values::F64(values) => values[at],
        }
    }

    /// Each column's reading, and the warnings. It is an error if f32 would merge many of a column's numbers.
    pub fn learn(&self, threads: Threads) -> Result<(Vec<Reading>, Vec<String>)> {
        let rows: Vec<usize> = kinds::sample_rows(self.rows).collect();
        let found = threads.for_work(rows.len() * self.header.width).map(0..self.header.width, |column| {
            let split = |row| precision::split(self.get(row, column));
            let (sample, rests): (Vec<f32>, Vec<f64>) = rows.iter().map(|&row| split(row)).unzip();
            let is_suspect = rests.iter().any(|rest| rest.abs() > 0.0) && precision::is_suspect(&sample);
            let warning = if is_suspect { precision::check((0..self.rows).map(|row| (split(row), 1)))? } else { None };
            Ok((Reading { missing_percent: kinds::missing_percent(&sample), ..Reading::default() }, warning))
        });
        let (mut problems, mut readings, mut warnings) = (Problems::new(self), Vec::new(), Vec::new());
        for (column, outcome) in found.into_iter().enumerate() {
            let Some((reading, warning)) = problems.of_column(column, outcome) else { continue };
            readings.push(reading);
            warnings.extend(warning.map(|text| features::rounding_warning(self, column, &text)));
        }
        problems.check().map(|()| (readings, warnings))
    }

    /// A warning for each column in which most values are missing, where few were in training.
    pub fn warnings(&self, encoder: &Encoder) -> Vec<String> {
        let absence = |column| {
            let text = encoder.absence(column, self.rows, |row| self.get(row, column) as f32)?;
            Some(format!("{}: {text}", self.header.title(column)))
        };
        (0..self.header.width).filter_map(absence).collect()
    }
}

impl Source for FloatColumns<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn is_frame(&self) -> bool {
        true
    }
}
