//! Finding a model's features in another file: by name where both have names, and else only where the place is sure.

use std::path::Path;

use foldhash::HashMap;

use super::column::{Column, Want};
use super::libsvm::Libsvm;
use super::training::{checked_weights, locate, name_of};
use super::{Dialect, Examples, Header, Reader, Table, cell, with_table};
use crate::data::FileLayout;
use crate::error::ensure;
use crate::{Dataset, Error, Matrix, Model, Result, Schema, Threads};

/// Column names, to be found exactly or else in any case.
pub(super) struct NameIndex([HashMap<String, Vec<usize>>; 2]);

impl NameIndex {
    pub fn new(names: &[String]) -> Self {
        let mut index = Self(Default::default());
        for column in 0..names.len() {
            let name = name_of(names, column);
            index.0[1].entry(name.to_lowercase()).or_default().push(column);
            index.0[0].entry(name).or_default().push(column);
        }
        index
    }

    fn matches(&self, name: &str) -> &[usize] {
        let name = cell::clean(name);
        self.0[0].get(&name).or_else(|| self.0[1].get(&name.to_lowercase())).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        only(name, self.matches(name))
    }
}

fn only(name: &str, columns: &[usize]) -> Result<Option<usize>> {
    ensure!(columns.len() < 2, Data, "columns {} and {} are both called {}", columns[0], columns[1], cell::quote(name));
    Ok(columns.first().copied())
}

/// A file, read for prediction.
pub struct Rows {
    /// The model's features, in its order.
    pub features: Matrix<'static>,
    /// What was understood, in a few lines.
    pub summary: String,
}

/// The features that a file must supply.
struct Target<'a> {
    schema: &'a Schema,
    features: usize,
    layout: Option<&'a FileLayout>,
}

/// Reads a model's features from a file, without the columns in `drop`.
pub fn read_features(path: &Path, model: &Model, drop: &[String], dialect: &Dialect, threads: Threads) -> Result<Rows> {
    let target = Target { schema: model.schema(), features: model.features(), layout: model.file_layout() };
    let (features, summary) = with_table(path, dialect, &target.widths(), threads, |table| match table {
        Table::Dense(reader) => {
            let positions = target.positions(reader.header(), &reader.header().find_all(drop)?)?;
            let mut columns = reader.read(&target.wants(reader, &positions), threads)?;
            let (features, notes) = target.assemble(reader, &positions, &mut columns)?;
            Ok((features, format!("({}){notes}", reader.format())))
        }
        Table::Sparse(file) => {
            ensure!(drop.is_empty(), Data, "a LIBSVM file has no columns to drop");
            let indices = target.indices(&file)?;
            Ok((file.into_matrix(indices)?.0, "(LIBSVM)".into()))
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
    let schema = training.data.schema();
    let target = Target { schema, features: training.data.features().columns(), layout: Some(&training.layout) };
    let (data, notes) = with_table(path, dialect, &[], threads, |table| {
        let same_kind = matches!(table, Table::Sparse(_)) == (training.layout == FileLayout::Libsvm);
        ensure!(same_kind, Data, "the training and evaluation files must both be LIBSVM, or both be tables");
        let reader = match table {
            Table::Dense(reader) => reader,
            Table::Sparse(file) => {
                let (features, labels) = file.into_matrix(0..target.features)?;
                let labels = training.classes.encode(labels, &|row| format!("row {}", row + 1))?;
                return Ok((Dataset::new(features, labels)?, String::new()));
            }
        };
        let header = reader.header();
        let find = |column: usize| match (&training.header.names, &header.names) {
            (Some(names), Some(own)) => NameIndex::new(own)
                .find(&name_of(names, column))?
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
        let mut wants = target.wants(reader, &positions);
        special.iter().zip([Want::Words, Want::Numbers]).for_each(|(&column, want)| wants[column] = want);
        let mut columns = reader.read(&wants, threads)?;
        let (features, notes) = target.assemble(reader, &positions, &mut columns)?;
        let data =
            Dataset::new(features, training.classes.encode(columns[label].take_words(), &locate(reader, label))?)?;
        Ok(match weight {
            Some(at) => (data.with_weights(checked_weights(columns[at].take_numbers(), &locate(reader, at))?)?, notes),
            None => (data, notes),
        })
    })?;
    let summary = format!("{}: {} rows to evaluate on{notes}", path.display(), data.labels().len());
    Ok((data.with_schema(schema.clone())?, summary))
}

impl Target<'_> {
    /// The columns of the training file that were not features.
    fn others(&self) -> &[usize] {
        match self.layout {
            Some(FileLayout::Table { others }) => others,
            _ => &[],
        }
    }

    fn widths(&self) -> [usize; 2] {
        [self.features, self.features + self.others().len()]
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
        let mut positions: Vec<usize> = (0..header.width).filter(|column| !dropped.contains(column)).collect();
        let [features, trained] = self.widths();
        if header.width == trained && positions.len() != features {
            let others: std::collections::HashSet<_> = self.others().iter().collect();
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

    fn wants(&self, reader: &dyn Reader, positions: &[usize]) -> Vec<Want> {
        let mut wants = vec![Want::Skip; reader.header().width];
        for (feature, &column) in positions.iter().enumerate() {
            wants[column] = if self.schema.categories.contains_key(&feature) { Want::Words } else { Want::Numbers };
        }
        wants
    }

    /// The features, and lines on what the user should know about them.
    fn assemble(
        &self,
        reader: &dyn Reader,
        positions: &[usize],
        columns: &mut [Column],
    ) -> Result<(Matrix<'static>, String)> {
        let mut notes = String::new();
        if self.schema.feature_names.is_some() != reader.header().names.is_some() {
            notes.push_str("\n  columns are taken by position, since the model and the file do not both name them");
        }
        let feature = |(feature, &column): (usize, &usize)| {
            let Some(categories) = self.schema.categories.get(&feature) else { return columns[column].take_numbers() };
            let (values, unseen) = columns[column].take_words().encode(categories);
            if unseen > 0 {
                notes += &format!(
                    "\n  {}: {unseen} values were not seen in training, and count as missing",
                    reader.header().title(column)
                );
            }
            values
        };
        let features = Matrix::from_columns(positions.iter().enumerate().map(feature))?;
        ensure!(features.rows() > 0, Data, "there are no rows");
        Ok((features, notes))
    }

    /// The indices of a LIBSVM file that are the features. Those beyond were zero throughout a LIBSVM training file.
    fn indices(&self, file: &Libsvm) -> Result<std::ops::Range<usize>> {
        let (features, (lowest, end)) = (self.features, file.span());
        ensure!(
            self.schema.categories.is_empty(),
            Data,
            "the model has categorical features, which LIBSVM cannot name"
        );
        if self.layout == Some(&FileLayout::Libsvm) || (lowest == 0 && end <= features) {
            return Ok(0..features);
        }
        ensure!(
            lowest > 0 && end == features + 1,
            Data,
            "its indices run from {lowest} to {}, so it is not clear how they stand for the model's {features} features",
            end - 1
        );
        Ok(1..end)
    }
}
