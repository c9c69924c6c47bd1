//! Finding a model's features in another file: by name where both have names, and else only where the place is sure.

use std::path::Path;

use super::column::{Column, Floats, Want};
use super::header::{NameIndex, only};
use super::libsvm::Libsvm;
use super::problems::Problems;
use super::training::{locate, weights};
use super::{Dialect, Encoder, Examples, Header, Reader, Table, cell, csv, encoder, with_table};
use crate::data::{FileLayout, LibsvmIndices};
use crate::error::ensure;
use crate::{Dataset, Error, Matrix, Model, Result, Schema, Threads};

/// A file, read for prediction.
pub struct Rows {
    /// The model's features, in its order.
    pub features: Matrix<'static>,
    /// What was understood, in a few lines, with any warnings.
    pub summary: String,
}

/// The features that a file must supply.
struct Target<'a> {
    schema: &'a Schema,
    layout: Option<&'a FileLayout>,
    encoder: Encoder,
    dialect: &'a Dialect,
    threads: Threads,
}

/// Reads a model's features from a file or a folder, without the columns in `drop`.
pub fn read_features(path: &Path, model: &Model, drop: &[String], dialect: &Dialect, threads: Threads) -> Result<Rows> {
    let (schema, encoder) = (model.schema(), Encoder::new(model.schema(), model.features())?);
    let target = Target { schema, layout: model.file_layout(), encoder, dialect, threads };
    let names = NameIndex::new(&Vec::from_iter(schema.feature_names.iter().flatten().map(|name| cell::clean(name))));
    let expected = csv::Expected {
        widths: target.widths(),
        has_names: schema.feature_names.is_some(),
        is_name: &|word| !names.matches(word).is_empty(),
        is_category: &|word| target.encoder.is_category(word),
        decimal: dialect.decimal.or_else(|| schema.readings.first()?.decimal),
    };
    let (features, summary) = with_table(path, dialect, Some(&expected), threads, |table| match table {
        Table::Dense(reader) => {
            let positions = target.positions(reader.header(), &reader.header().find_all(drop)?)?;
            let mut columns = reader.read(&target.encoder.wants(reader.header().width, &positions), threads)?;
            let (features, notes) =
                target.assemble(reader, &positions, &mut columns, Problems::after_reading(reader))?;
            Ok((features, format!("({}){notes}", reader.format())))
        }
        Table::Sparse(file) => {
            ensure!(drop.is_empty(), Data, "a LIBSVM file has no columns to drop");
            let numbering = target.numbering(&file)?;
            Ok((file.into_matrix(numbering, model.features())?.0, "(LIBSVM)".into()))
        }
    })?;
    Ok(Rows { summary: format!("{}: {} rows {summary}", path.display(), features.rows()), features })
}

/// Reads a file with the features, label and weight of the training file, and says what was understood.
pub fn read_evaluation(
    path: &Path,
    training: &Examples,
    dialect: &Dialect,
    threads: Threads,
) -> Result<(Dataset<'static>, String)> {
    let (schema, features) = (training.data.schema(), training.data.features().columns());
    let target =
        Target { schema, layout: Some(&training.layout), encoder: Encoder::new(schema, features)?, dialect, threads };
    let (data, notes) = with_table(path, dialect, None, threads, |table| {
        let same_kind = matches!(table, Table::Sparse(_)) == (training.layout == FileLayout::Libsvm);
        ensure!(same_kind, Data, "the training and evaluation files must both be LIBSVM, or both be tables");
        let reader = match table {
            Table::Dense(reader) => reader,
            Table::Sparse(file) => {
                let numbering = target.numbering(&file)?;
                let (features, labels) = file.into_matrix(numbering, features)?;
                let labels = training.classes.encode(labels, &|row| format!("row {}", row + 1))?;
                return Ok((Dataset::of_schema(features, labels, schema.clone())?, String::new()));
            }
        };
        let header = reader.header();
        let find = |column: usize| match (training.header.name(column), &header.names) {
            (Some(name), Some(own)) => NameIndex::new(own)
                .find(&name)?
                .ok_or_else(|| Error::Data(format!("it lacks the training file's {}", training.header.title(column)))),
            _ if header.width == training.header.width => Ok(column),
            _ => Err(Error::Data(format!(
                "it has {} columns, but the training file has {}",
                header.width, training.header.width
            ))),
        };
        let (label, weight) = (find(training.label)?, training.weight.map(find).transpose()?);
        let special: Vec<usize> = [label].into_iter().chain(weight).collect();
        let positions = target.positions(header, &[])?;
        let apart = weight != Some(label) && !positions.iter().any(|column| special.contains(column));
        ensure!(apart, Data, "the names of its label, weight and features differ only in case");
        let mut wants = target.encoder.wants(header.width, &positions);
        special.iter().zip([Want::Words, Want::Numbers(None)]).for_each(|(&column, want)| wants[column] = want);
        let (mut columns, mut problems) = (reader.read(&wants, threads)?, Problems::after_reading(reader));
        let labels = problems.of_column(label, std::mem::take(&mut columns[label]).into_words());
        let labels = labels.and_then(|words| problems.of_table(training.classes.encode(words, &locate(reader, label))));
        let weights = weight.and_then(|at| problems.of_column(at, weights(std::mem::take(&mut columns[at]), reader)));
        let (features, notes) = target.assemble(reader, &positions, &mut columns, problems)?;
        let data = Dataset::of_schema(features, labels.unwrap_or_default(), schema.clone())?;
        Ok((if let Some(weights) = weights { data.with_weights(weights)? } else { data }, notes))
    })?;
    let summary = format!("{}: {} rows to evaluate on{notes}", path.display(), data.labels().len());
    Ok((data, summary))
}

/// Reads some columns of a table as numbers, one column after another.
pub fn read_numbers(path: &Path, columns: &[String], dialect: &Dialect, threads: Threads) -> Result<Vec<f32>> {
    with_table(path, dialect, None, threads, |table| {
        let Table::Dense(reader) = table else {
            return Err(Error::Data("a LIBSVM file has no columns to choose from".into()));
        };
        let (positions, mut wants) = (reader.header().find_all(columns)?, vec![Want::Skip; reader.header().width]);
        positions.iter().for_each(|&column| wants[column] = Want::Numbers(None));
        let (mut read, mut problems) = (reader.read(&wants, threads)?, Problems::after_reading(reader));
        let numbers =
            |at: usize| problems.of_column(at, encoder::numbers(std::mem::take(&mut read[at]), reader.marks(), None));
        let all = positions.into_iter().filter_map(numbers).flat_map(Floats::into_vec).collect();
        problems.check().map(|()| all)
    })
}

impl Target<'_> {
    /// The columns of the training table that were not features.
    fn others(&self) -> Vec<usize> {
        match self.layout {
            Some(FileLayout::Table { others }) => others.clone(),
            _ => self.schema.ignored.iter().map(|column| column.position).collect(),
        }
    }

    fn widths(&self) -> [usize; 2] {
        [self.encoder.features(), self.encoder.features() + self.others().len()]
    }

    /// The column of each feature.
    fn positions(&self, header: &Header, dropped: &[usize]) -> Result<Vec<usize>> {
        if let (Some(wanted), Some(names)) = (&self.schema.feature_names, &header.names) {
            let (index, mut positions, mut absent) = (NameIndex::new(names), Vec::new(), Vec::new());
            let mut taken = vec![false; header.width];
            for name in wanted {
                let kept: Vec<usize> = index.matches(name).iter().copied().filter(|at| !dropped.contains(at)).collect();
                match only(name, &kept)?.filter(|&column| !std::mem::replace(&mut taken[column], true)) {
                    Some(column) => positions.push(column),
                    None => absent.push(name),
                }
            }
            ensure!(
                absent.is_empty(),
                Data,
                "the model needs {}, but the columns are {}",
                cell::list(absent),
                cell::list(names)
            );
            return Ok(positions);
        }
        ensure!(
            self.schema.libsvm_indices.is_none_or(|indices| indices.first_feature == 0),
            Data,
            "the model's features are the indices of a LIBSVM file that counted from 1, so its feature 0 is unused. \
             To predict for a table, train it with --first-index 1"
        );
        let mut positions: Vec<usize> = (0..header.width).filter(|column| !dropped.contains(column)).collect();
        let [features, trained] = self.widths();
        if header.width == trained && positions.len() != features {
            let others: std::collections::HashSet<_> = self.others().into_iter().collect();
            positions.retain(|column| !others.contains(column));
        }
        ensure!(
            positions.len() == features,
            Data,
            "there are {} columns, but the model has {features} features{}. Without names on both sides it is not clear which are which; leave out those that are not features with --drop",
            header.width - dropped.len().min(header.width),
            if trained > features { format!(" and was trained on a file of {trained} columns") } else { String::new() }
        );
        Ok(positions)
    }

    /// The features, and lines on what the user should know about them. It is an error if there are any problems.
    fn assemble(
        &self,
        reader: &dyn Reader,
        positions: &[usize],
        columns: &mut [Column],
        mut problems: Problems,
    ) -> Result<(Matrix<'static>, String)> {
        let applied =
            self.encoder.apply(reader, positions, columns, self.dialect.date_order, &mut problems, self.threads);
        problems.check()?;
        let features = Matrix::from_columns(applied.values.into_iter().map(Floats::into_vec))?;
        ensure!(features.rows() > 0, Data, "there are no rows");
        let mut notes = String::new();
        if self.schema.feature_names.is_some() != reader.header().names.is_some() {
            notes.push_str("\n  columns are taken by position, since the model and the file do not both name them");
        }
        notes.extend(applied.notes.iter().map(|note| format!("\n  {note}")));
        notes.extend(applied.warnings.iter().map(|warning| format!("\nwarning: {warning}")));
        Ok((features, notes))
    }

    /// How the indices of a LIBSVM file stand for the features. Any beyond them were zero throughout a LIBSVM
    /// training file.
    fn numbering(&self, file: &Libsvm) -> Result<LibsvmIndices> {
        let (features, (lowest, end)) = (self.encoder.features(), file.index_range());
        let is_plain = self.schema.categories.is_empty() && self.schema.ignored.is_empty();
        ensure!(is_plain, Data, "the model has categorical or ignored columns, which LIBSVM cannot name");
        let from = |first_index| LibsvmIndices { first_index, first_feature: 0 };
        let is_from_libsvm = self.layout == Some(&FileLayout::Libsvm);
        let trained = self.schema.libsvm_indices.unwrap_or(from(0));
        let numbering = match (self.dialect.first_index, self.schema.libsvm_indices) {
            (Some(first_index), _) => Some(LibsvmIndices { first_index, ..trained }),
            (None, Some(LibsvmIndices { first_index: 1, .. })) => (lowest > 0).then_some(trained),
            // A file without the first index and with one past the last may well count from 1.
            (None, Some(_)) => (lowest == 0 || end != features + 1).then_some(trained),
            (None, None) if is_from_libsvm || lowest == 0 || end == 0 => Some(from(0)),
            (None, None) => (end == features + 1).then_some(from(1)),
        };
        let found = format!("its indices run from {lowest} to {}", end.saturating_sub(1));
        let Some(numbering) = numbering else {
            return Err(Error::Data(format!(
                "{found}, so it is not clear how they stand for the model's {features} features. Say which index it \
                 counts from, with --first-index 0 or --first-index 1"
            )));
        };
        let fits = is_from_libsvm || end <= features + usize::from(numbering.first_index);
        ensure!(
            fits,
            Data,
            "{found}, but the model has {features} features, and --first-index is {}",
            numbering.first_index
        );
        Ok(numbering)
    }
}
