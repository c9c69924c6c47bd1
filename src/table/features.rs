//! From the columns of a training table to a model's features and its schema.

use super::column::{Column, Floats, Want};
use super::kinds::{self, Asked, Context, Verdict};
use super::problems::{Problems, Remedy};
use super::{DateOrder, Reader, Source, identifiers};
use crate::data::Ignored;
use crate::error::ensure;
use crate::{Result, Schema, Threads};

/// What the user has said of each of so many columns.
pub fn asked(reader: &dyn Reader, categorical: &[usize], numeric: &[usize]) -> Result<Vec<Asked>> {
    let mut asked = vec![Asked::Nothing; reader.header().width];
    for (columns, kind) in [(categorical, Asked::Categories), (numeric, Asked::Numbers)] {
        for &column in columns {
            ensure!(column < asked.len(), Parameter, "there is no column {column}, only {} columns", asked.len());
            let is_new = [Asked::Nothing, kind].contains(&std::mem::replace(&mut asked[column], kind));
            ensure!(is_new, Parameter, "{} cannot be both categorical and numeric", reader.header().title(column));
        }
    }
    Ok(asked)
}

/// What to read of columns that may be features.
pub fn wants(asked: &[Asked]) -> Vec<Want> {
    asked.iter().map(|&asked| if asked == Asked::Categories { Want::Categories } else { Want::Any }).collect()
}

#[derive(Default)]
pub struct Learned {
    pub values: Vec<Floats>,
    /// The column of each feature.
    pub positions: Vec<usize>,
    /// The column of each of the schema's ignored ones.
    pub ignored: Vec<usize>,
    /// All but the classes.
    pub schema: Schema,
    pub warnings: Vec<String>,
}

/// Decides what each column is, apart from those that were skipped. The result is whole only if there are no problems.
pub fn learn(
    reader: &dyn Reader,
    columns: Vec<Column>,
    asked: &[Asked],
    date_order: Option<DateOrder>,
    problems: &mut Problems,
    threads: Threads,
) -> Result<Learned> {
    let (header, marks) = (reader.header(), reader.marks());
    let decide = |columns: Vec<Column>| {
        let work = columns.iter().map(|column| 2000 + column.rows()).sum();
        threads.for_work(work).map(columns.into_iter().enumerate(), |(at, column)| {
            let name = header.names.as_ref().map(|names| &*names[at]);
            if matches!(column, Column::Skipped) {
                None
            } else if asked[at] == Asked::Nothing && name.is_some_and(|name| identifiers::is_row_index(name, at)) {
                Some(Ok(Verdict::Ignored("a row index")))
            } else {
                Some(kinds::decide(column, Context { name: name.unwrap_or(""), asked: asked[at], marks, date_order }))
            }
        })
    };
    let mut verdicts = decide(columns);
    let again = |verdict: &_| if let Some(Ok(Verdict::ReadAgain(want))) = verdict { *want } else { Want::Skip };
    let wants: Vec<Want> = verdicts.iter().map(again).collect();
    if wants.iter().any(|&want| want != Want::Skip) {
        let later = decide(reader.read(&wants, threads)?);
        verdicts = verdicts.into_iter().zip(later).map(|(first, later)| later.or(first)).collect();
    }

    let mut learned = Learned::default();
    for (at, verdict) in verdicts.into_iter().enumerate() {
        let (schema, count) = (&mut learned.schema, learned.positions.len());
        match verdict.and_then(|verdict| problems.of_column(at, verdict)) {
            Some(Verdict::Feature(feature)) => {
                schema.categories.extend(feature.categories.map(|categories| (count, categories)));
                schema.readings.push(feature.reading);
                learned.values.push(feature.values);
                learned.positions.push(at);
                learned.warnings.extend(feature.warning.map(|text| rounding_warning(reader, at, &text)));
            }
            Some(Verdict::Ignored(reason)) => {
                let (position, name) = (count + schema.ignored.len(), header.name(at));
                schema.ignored.push(Ignored { position, name, reason: reason.into() });
                learned.ignored.push(at);
            }
            Some(Verdict::ReadAgain(_)) => unreachable!("words and seconds are never read again"),
            None => {}
        }
    }
    learned.schema.feature_names =
        header.names.as_ref().and_then(|_| learned.positions.iter().map(|&at| header.name(at)).collect());
    Ok(learned)
}

pub fn rounding_warning(source: &dyn Source, column: usize, text: &str) -> String {
    format!("{}: {text}. {}", source.header().title(column), Remedy::Subtract.advice(source.is_frame()))
}

impl Learned {
    /// The ignored columns, each with the reason.
    pub fn left_out<'a>(&'a self, reader: &'a dyn Reader) -> impl Iterator<Item = String> + 'a {
        let named = self.ignored.iter().zip(&self.schema.ignored);
        named.map(|(&column, ignored)| format!("{} ({})", reader.header().title(column), ignored.reason))
    }

    /// Refuses a table of which nothing is left.
    pub fn check_any(&self, reader: &dyn Reader) -> Result<()> {
        ensure!(
            !self.values.is_empty() || self.ignored.is_empty(),
            Data,
            "there are no feature columns besides {}. To keep one, name it in {}",
            super::cell::first_few(self.left_out(reader)),
            if reader.is_frame() { "numeric_features or categorical_features" } else { "--numeric or --categorical" }
        );
        Ok(())
    }
}
