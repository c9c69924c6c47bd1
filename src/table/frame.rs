//! Data frames, which arrive as Arrow's arrays.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::FieldRef;

use super::amounts::Marks;
use super::arrow::{self, Builder, Contents};
use super::column::{Column, Floats, Want};
use super::problems::Problems;
use super::{Decimal, Encoder, Header, Reader, Source, cell, check_size, features};
use crate::error::ensure;
use crate::{Matrix, Result, Schema, Threads};

/// Columns in memory that are read as those of a file are.
#[derive(Clone, Debug)]
pub struct Frame {
    header: Header,
    columns: Vec<(FieldRef, Vec<ArrayRef>)>,
    rows: usize,
    decimal: Option<Decimal>,
}

/// A frame's features. Floats that it holds in one piece with no nulls are not copied.
#[derive(Debug)]
pub struct Encoded {
    columns: Vec<Floats>,
    /// What the user should know, such as which columns were left out.
    pub warnings: Vec<String>,
}

impl Encoded {
    /// The features as a matrix.
    pub fn matrix(&self) -> Result<Matrix<'_>> {
        Matrix::from_columns(self.columns.iter().map(Floats::values))
    }
}

impl Frame {
    /// With this key in its field's metadata, a dictionary's codes stay the model's. Otherwise the categories of an
    /// unordered dictionary are sorted, since most writers list them as the rows happen to come.
    pub const KEEPS_CODES: &str = "focalboost.keeps_codes";

    /// Each column is a field, which gives its name, and its arrays in order.
    pub fn new(columns: Vec<(FieldRef, Vec<ArrayRef>)>) -> Result<Self> {
        let length = |arrays: &[ArrayRef]| arrays.iter().map(|array| array.len()).sum::<usize>();
        let rows = columns.first().map_or(0, |(_, arrays)| length(arrays));
        check_size(rows, columns.len())?;
        ensure!(rows > 0, Data, "there are no rows");
        for (field, arrays) in &columns {
            ensure!(length(arrays) == rows, Data, "the columns differ in length");
            let is_typed = arrays.iter().all(|array| array.data_type() == field.data_type());
            ensure!(is_typed, Data, "column {} has an array of another type than its own", cell::quote(field.name()));
        }
        let names = Some(columns.iter().map(|(field, _)| field.name().clone()).collect());
        Ok(Self { header: Header { width: columns.len(), names }, columns, rows, decimal: None })
    }

    /// The rows of record batches that have one schema.
    pub fn from_batches(batches: &[RecordBatch]) -> Result<Self> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else {
            return Err(crate::Error::Data("there are no rows".into()));
        };
        ensure!(batches.iter().all(|batch| batch.schema() == schema), Data, "the batches differ in their columns");
        let arrays = |at: usize| batches.iter().map(|batch| batch.column(at).clone()).collect();
        Self::new(schema.fields().iter().enumerate().map(|(at, field)| (field.clone(), arrays(at))).collect())
    }

    /// Makes the columns go by their positions.
    pub fn without_names(mut self) -> Self {
        self.header.names = None;
        self
    }

    /// Names the decimal mark of the numbers that are text.
    pub fn with_decimal(self, decimal: Option<Decimal>) -> Self {
        Self { decimal, ..self }
    }

    /// Reads it for training. The columns at the given positions are categories or numbers, whatever they look like.
    /// The schema has the default classes.
    pub fn learn(&self, categorical: &[usize], numeric: &[usize], threads: Threads) -> Result<(Encoded, Schema)> {
        let asked = features::asked(self, categorical, numeric)?;
        let (columns, mut problems) = (self.read(&features::wants(&asked), threads)?, Problems::new(self));
        let mut learned = features::learn(self, columns, &asked, None, &mut problems, threads)?;
        problems.check()?;
        learned.check_any(self)?;
        if !learned.ignored.is_empty() {
            let names = cell::first_few(learned.left_out(self));
            let advice = "To keep one, name it in numeric_features or categorical_features";
            learned.warnings.push(format!("these columns are not features: {names}. {advice}"));
        }
        Ok((Encoded { columns: learned.values, warnings: learned.warnings }, learned.schema))
    }

    /// Reads it as the training table was read. Its columns are the model's features, in their order.
    pub fn encode(&self, encoder: &Encoder, threads: Threads) -> Result<Encoded> {
        let (width, features) = (self.header.width, encoder.features());
        ensure!(width == features, Data, "there are {width} columns, but the model has {features} features");
        let positions: Vec<usize> = (0..width).collect();
        let (mut columns, mut problems) = (self.read(&encoder.wants(width, &positions), threads)?, Problems::new(self));
        let applied = encoder.apply(self, &positions, &mut columns, None, &mut problems, threads);
        problems.check()?;
        Ok(Encoded { columns: applied.values, warnings: applied.warnings })
    }
}

impl Source for Frame {
    fn header(&self) -> &Header {
        &self.header
    }

    fn place(&self, row: usize) -> String {
        format!("row {row}")
    }

    fn is_frame(&self) -> bool {
        true
    }
}

impl Reader for Frame {
    fn format(&self) -> String {
        "a frame".into()
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let read = |((field, arrays), &want): (&(FieldRef, Vec<ArrayRef>), &Want)| {
            let mut builder = Builder::new(&Contents::of(field.data_type()), arrow::declared(field), want, self.rows)?;
            arrays.iter().try_for_each(|array| builder.append(array))?;
            Ok(builder.finish())
        };
        threads.for_work(self.rows * wants.len()).map(self.columns.iter().zip(wants), read).into_iter().collect()
    }

    fn marks(&self) -> Marks {
        Marks { given: self.decimal, ..Marks::default() }
    }
}
