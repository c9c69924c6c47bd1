//! Reading the columns of a later table as those of the training table were read.

use std::collections::BTreeMap;

use super::amounts::{self, Marks};
use super::categories::Index;
use super::column::{Column, Floats, Want};
use super::problems::{Problem, Problems, Remedy};
use super::{DateOrder, Reader, time};
use crate::data::{ColumnKind, Reading};
use crate::{Result, Schema, Threads};

/// A few missing values are no news, however few the rows.
const LEAST_REPORTED: usize = 5;

/// Turns tables into a model's features. Making one takes time in proportion to the categories, and using it does not.
#[derive(Debug)]
pub struct Encoder {
    features: usize,
    /// Empty for a model that was not trained on a table, or that does not say how it read one.
    readings: Vec<Reading>,
    indexes: BTreeMap<usize, Index>,
}

/// A table's features, and what the user should know about them.
#[derive(Default)]
pub(super) struct Applied {
    pub values: Vec<Floats>,
    /// A line for each column with categories that training did not see.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Encoder {
    /// For a model with this schema and so many features.
    pub fn new(schema: &Schema, features: usize) -> Result<Self> {
        schema.check(features)?;
        let indexes = schema.categories.iter().map(|(&feature, all)| (feature, Index::new(all))).collect();
        Ok(Self { features, readings: schema.readings.clone(), indexes })
    }

    pub(super) fn features(&self) -> usize {
        self.features
    }

    /// Whether a word is a category of any feature.
    pub(super) fn is_category(&self, word: &str) -> bool {
        self.indexes.values().any(|index| index.contains(word))
    }

    /// What to read of a table of this width, in which the features are at these positions.
    pub(super) fn wants(&self, width: usize, positions: &[usize]) -> Vec<Want> {
        let mut wants = vec![Want::Skip; width];
        for (feature, &column) in positions.iter().enumerate() {
            wants[column] = match self.readings.get(feature) {
                _ if self.indexes.contains_key(&feature) => Want::Words,
                Some(Reading { kind: ColumnKind::Times, .. }) => Want::Times,
                Some(Reading { kind: ColumnKind::Empty, .. }) => Want::Words,
                reading => Want::Numbers(reading.and_then(|reading| reading.decimal)),
            };
        }
        wants
    }

    /// Takes the features out of the columns. The result is whole only if there are no problems.
    pub(super) fn apply(
        &self,
        reader: &dyn Reader,
        positions: &[usize],
        columns: &mut [Column],
        date_order: Option<DateOrder>,
        problems: &mut Problems,
        threads: Threads,
    ) -> Applied {
        let taken: Vec<Column> = positions.iter().map(|&column| std::mem::take(&mut columns[column])).collect();
        let (marks, work) = (reader.marks(), taken.iter().map(Column::rows).sum());
        let encoded = threads.for_work(work).map(taken.into_iter().enumerate(), |(feature, column)| {
            let (values, unseen) = self.encode(feature, column, marks, date_order)?;
            let view = values.values();
            let absence = self.absence(feature, view.len(), |row| view.get(row));
            Ok((values, unseen, absence))
        });
        let mut applied = Applied::default();
        for (&column, outcome) in positions.iter().zip(encoded) {
            let Some((values, unseen, absence)) = problems.of_column(column, outcome) else { continue };
            let title = || reader.header().title(column);
            let note = || format!("{}: {unseen} values were not seen in training, and count as missing", title());
            applied.notes.extend((unseen > 0).then(note));
            applied.warnings.extend(absence.map(|text| format!("{}: {text}", title())));
            applied.values.push(values);
        }
        applied
    }

    /// A feature's values, and the number of rows with a category that training did not see.
    fn encode(
        &self,
        feature: usize,
        column: Column,
        marks: Marks,
        date_order: Option<DateOrder>,
    ) -> Result<(Floats, usize), Problem> {
        if let Some(index) = self.indexes.get(&feature) {
            return index.encode(column.into_words()?).map(|(values, unseen)| (Floats::Owned(values), unseen));
        }
        let plain = Reading::default();
        let reading = self.readings.get(feature).unwrap_or(&plain);
        let values = match (reading.kind, column) {
            (ColumnKind::Empty, column) => Floats::Owned(vec![f32::NAN; column.into_words()?.codes.len()]),
            (ColumnKind::Times, Column::Seconds(seconds)) => Floats::Shared64(seconds.into()),
            (ColumnKind::Times, Column::Words(words)) => {
                Floats::Shared64(time::seconds(&words, date_order.or(reading.date_order))?.0.into())
            }
            (ColumnKind::Times, other) => return Err(other.mismatch("times as in training")),
            (_, column) => numbers(column, marks, Some(reading))?,
        };
        Ok((values, 0))
    }

    /// Says so if most of a feature's values are missing, and far fewer were in training.
    pub(super) fn absence(&self, feature: usize, rows: usize, value: impl Fn(usize) -> f32) -> Option<String> {
        let before = self.readings.get(feature).filter(|_| rows >= LEAST_REPORTED)?.missing_percent;
        let is_news = |missing: usize, rows: usize| {
            missing >= LEAST_REPORTED && 2 * missing > rows && 100 * missing >= (usize::from(before) + 40) * rows
        };
        // A few rows spare nearly every column the full count.
        if rows > 64 && crate::random::spread(0, rows, 64).filter(|&row| value(row).is_nan()).count() < 8 {
            return None;
        }
        let missing = (0..rows).filter(|&row| value(row).is_nan()).count();
        is_news(missing, rows).then(|| {
            format!("{missing} of {rows} values are missing or were not seen in training, where {before}% were missing")
        })
    }
}

/// A column that must hold numbers.
pub(super) fn numbers(column: Column, marks: Marks, trained: Option<&Reading>) -> Result<Floats, Problem> {
    match column {
        Column::Numbers(numbers) => Ok(numbers.values),
        Column::Words(words) => {
            Ok(Floats::Owned(amounts::read(&words, marks, trained, Remedy::Correct)?.by_row(&words)))
        }
        other => Err(other.mismatch("numbers")),
    }
}
