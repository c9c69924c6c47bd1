//! Giving a file's columns their roles, for training.

use std::fmt::Write;
use std::path::Path;

use super::classes::Classes;
use super::column::{Column, Dictionary, Want, Words};
use super::libsvm::Libsvm;
use super::{Dialect, Header, Reader, Table, cell, time, with_table};
use crate::data::FileLayout;
use crate::error::ensure;
use crate::loss::MAX_WEIGHT;
use crate::{Dataset, Error, Matrix, Result, Schema, Threads};

/// From this many values on, a text column in which none comes three times is taken for an identifier.
const LEAST_IDENTIFIERS: usize = 50;

/// What the columns are for. Each is given by its name, or by its position from 0 or back from -1.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The column to predict. By default it is the last.
    pub label: Option<String>,
    /// The labels of the positive class, or one bound such as `>0.5`.
    pub positive: Vec<String>,
    /// The column of row weights.
    pub weight: Option<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// Columns to read as categories, whatever they hold.
    pub categorical: Vec<String>,
    /// The column whose equal values keep rows in one fold.
    pub group: Option<String>,
    /// The column of numbers or dates that orders the folds.
    pub time: Option<String>,
}

/// A file, read for training.
pub struct Examples {
    /// The features, labels and weights.
    pub data: Dataset<'static>,
    /// Where the features stood.
    pub layout: FileLayout,
    /// Each row's group, if a column of them was named.
    pub groups: Option<Vec<u32>>,
    /// Numbers in the order of the rows' times, if a column of them was named.
    pub times: Option<Vec<f64>>,
    /// What was understood, in a few lines.
    pub summary: String,
    pub(super) classes: Classes,
    pub(super) header: Header,
    pub(super) label: usize,
    pub(super) weight: Option<usize>,
}

/// Reads a file to train on.
pub fn read_training(path: &Path, roles: &Roles, dialect: &Dialect, threads: Threads) -> Result<Examples> {
    let mut examples = with_table(path, dialect, &[], threads, |table| match table {
        Table::Dense(reader) => dense(reader, roles, threads),
        Table::Sparse(file) => sparse(file, roles),
    })?;
    examples.summary.insert_str(0, &format!("{}: ", path.display()));
    Ok(examples)
}

fn sparse(file: Libsvm, roles: &Roles) -> Result<Examples> {
    let Roles { label, weight, drop, categorical, group, time, .. } = roles;
    let plain = drop.is_empty() && categorical.is_empty() && [weight, group, time].iter().all(|role| role.is_none());
    ensure!(
        plain && matches!(label.as_deref(), None | Some("0" | "-1")),
        Data,
        "a LIBSVM file has its label first, and no columns to choose from"
    );
    let width = file.span().1;
    let (matrix, labels) = file.into_matrix(0..width)?;
    let place = |row: usize| format!("row {}", row + 1);
    let classes = Classes::new(&labels, &roles.positive, &place)?;
    let schema = Schema { classes: classes.names.clone(), ..Schema::default() };
    let data = Dataset::new(matrix, classes.encode(labels, &place)?)?.with_schema(schema)?;
    let summary =
        format!("{} rows, {width} sparse features (LIBSVM)\n  label: {}", data.labels().len(), class_counts(&data));
    let header = Header { width, names: None };
    Ok(Examples {
        data,
        layout: FileLayout::Libsvm,
        groups: None,
        times: None,
        summary,
        classes,
        header,
        label: 0,
        weight: None,
    })
}

fn dense(reader: &dyn Reader, roles: &Roles, threads: Threads) -> Result<Examples> {
    let header = reader.header();
    let find = |role: &Option<String>| role.as_deref().map(|given| header.find(given)).transpose();
    let label =
        find(&roles.label)?.unwrap_or_else(|| (0..header.width).rfind(|&at| !is_row_index(header, at)).unwrap_or(0));
    let (weight, group, time) = (find(&roles.weight)?, find(&roles.group)?, find(&roles.time)?);
    let dropped = header.find_all(&roles.drop)?;

    // Why each column that is not a feature is none.
    let (mut wants, mut reasons) = (vec![Want::Either; header.width], vec![None; header.width]);
    for column in (0..header.width).filter(|&column| is_row_index(header, column)) {
        (wants[column], reasons[column]) = (Want::Skip, Some("a row index"));
    }
    header
        .find_all(&roles.categorical)?
        .into_iter()
        .for_each(|column| (wants[column], reasons[column]) = (Want::Words, None));
    dropped.iter().for_each(|&column| (wants[column], reasons[column]) = (Want::Skip, Some("dropped")));
    ensure!(
        !dropped.contains(&label),
        Data,
        "{} is the label and cannot be dropped; choose another with --label",
        header.title(label)
    );
    let special = [(Some(label), "the label"), (weight, "the weight"), (group, "the group"), (time, "the time")];
    for (at, &(column, role)) in special.iter().enumerate() {
        let Some(column) = column else { continue };
        if let Some((_, other)) = special[..at].iter().find(|(earlier, _)| *earlier == Some(column)) {
            return Err(Error::Data(format!("{} cannot be both {other} and {role}", header.title(column))));
        }
        (wants[column], reasons[column]) =
            (if weight == Some(column) { Want::Numbers } else { Want::Words }, Some(role));
    }

    let mut columns = reader.read(&wants, threads)?;
    let rows = columns[label].rows();
    ensure!(rows > 0, Data, "there are no rows");
    let labels = columns[label].take_words();
    let classes = Classes::new(&labels, &roles.positive, &locate(reader, label))?;
    let labels = classes.encode(labels, &locate(reader, label))?;
    let weights = weight.map(|at| checked_weights(columns[at].take_numbers(), &locate(reader, at))).transpose()?;
    let groups = group.map(|at| group_codes(columns[at].take_words(), &locate(reader, at))).transpose()?;
    let times = time.map(|at| time::order(&columns[at].take_words(), &locate(reader, at))).transpose()?;

    let mut schema = Schema { classes: classes.names.clone(), ..Schema::default() };
    let (mut features, mut positions) = (Vec::new(), Vec::new());
    let encoded =
        threads.for_work(rows * columns.len()).map(columns.into_iter().zip(&wants), |(column, &want)| match column {
            Column::Skipped => None,
            Column::Numbers(numbers) => Some((numbers, None)),
            Column::Words(words) if want == Want::Either && is_identifier(&words) => None,
            Column::Words(words) => {
                let categories = words.categories();
                Some((words.encode(&categories).0, Some(categories)))
            }
        });
    for (at, column) in encoded.into_iter().enumerate() {
        let Some((values, categories)) = column else {
            reasons[at].get_or_insert("text that hardly ever repeats");
            continue;
        };
        schema.categories.extend(categories.map(|categories| (positions.len(), categories)));
        features.push(values);
        positions.push(at);
    }
    schema.feature_names = header.names.as_deref().map(|names| feature_names(names, &positions)).transpose()?;
    let missing: usize =
        threads.map(&features, |column| column.iter().filter(|value| value.is_nan()).count()).iter().sum();
    let mut data = Dataset::new(Matrix::from_columns(features)?, labels)?.with_schema(schema)?;
    if let Some(weights) = weights {
        data = data.with_weights(weights)?;
    }

    let categories = &data.schema().categories;
    let mut summary = format!("{rows} rows, {} columns ({})", header.width, reader.format());
    let _ = write!(summary, "\n  label, {}: {}", header.title(label), class_counts(&data));
    let _ = write!(
        summary,
        "\n  features: {} numeric, {} categorical",
        positions.len() - categories.len(),
        categories.len()
    );
    let _ = write!(summary, "; {missing} values missing");
    let kinds =
        categories.iter().map(|(&at, values)| format!("{} ({} values)", header.title(positions[at]), values.len()));
    add_list(&mut summary, "categorical", kinds);
    let others: Vec<usize> = (0..header.width).filter(|&column| reasons[column].is_some()).collect();
    let why = |&column: &usize| format!("{} ({})", header.title(column), reasons[column].unwrap_or_default());
    add_list(&mut summary, "not features", others.iter().filter(|&&column| column != label).map(why));
    Ok(Examples {
        data,
        layout: FileLayout::Table { others },
        groups,
        times,
        summary,
        classes,
        header: header.clone(),
        label,
        weight,
    })
}

/// Says where a row's cell of this column stands.
pub(super) fn locate(reader: &dyn Reader, column: usize) -> impl Fn(usize) -> String {
    move |row| format!("{}, {}", reader.place(row), reader.header().title(column))
}

pub(super) fn checked_weights(weights: Vec<f32>, place: &dyn Fn(usize) -> String) -> Result<Vec<f32>> {
    match weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
        Some(row) if weights[row].is_nan() => Err(Error::Data(format!("{}: the weight is missing", place(row)))),
        Some(row) => {
            Err(Error::Data(format!("{}: the weight is {}, not from 0 to {MAX_WEIGHT:e}", place(row), weights[row])))
        }
        None => Ok(weights),
    }
}

fn group_codes(groups: Words, place: &dyn Fn(usize) -> String) -> Result<Vec<u32>> {
    if let Some((row, _)) = groups.first(str::is_empty) {
        return Err(Error::Data(format!("{}: the group is missing", place(row))));
    }
    let mut dictionary = Dictionary::default();
    let codes: Vec<u32> = groups.words.iter().map(|word| dictionary.code(&cell::key(word))).collect();
    Ok(groups.codes.iter().map(|&code| codes[code as usize]).collect())
}

/// What pandas and R write beside the data: first in a text file, and last in Parquet.
fn is_row_index(header: &Header, column: usize) -> bool {
    let name = header.names.as_ref().map(|names| &*names[column]);
    name.is_some_and(|name| (column == 0 && matches!(name, "" | "Unnamed: 0")) || name.starts_with("__index_level_"))
}

/// No tree can learn from such a column, and its words, often names or account numbers, would be saved in the model.
fn is_identifier(column: &Words) -> bool {
    let mut counts = vec![0_u32; column.words.len()];
    let mut is_rare = |code: usize| {
        counts[code] += 1;
        counts[code] <= 2 || cell::is_missing(&column.words[code])
    };
    column.words.len() >= LEAST_IDENTIFIERS && column.codes.iter().all(|&code| is_rare(code as usize))
}

fn feature_names(names: &[String], positions: &[usize]) -> Result<Vec<String>> {
    let names: Vec<String> = positions.iter().map(|&column| name_of(names, column)).collect();
    let mut seen = std::collections::HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::Data(format!(
            "two columns are called {}; rename one, or leave it out with --drop and its position",
            cell::quote(name)
        ))),
        None => Ok(names),
    }
}

/// A column's name, or what pandas calls one that has none.
pub(super) fn name_of(names: &[String], column: usize) -> String {
    if names[column].is_empty() { format!("Unnamed: {column}") } else { names[column].clone() }
}

fn class_counts(data: &Dataset) -> String {
    let (rows, positives) = (data.labels().len(), data.labels().iter().filter(|&&label| label == 1.0).count());
    let [no, yes] = data.schema().classes.each_ref().map(|class| cell::quote(&class.to_string()));
    let share = 100.0 * positives as f64 / rows as f64;
    format!("{positives} positive {yes} ({share:.2}%), {} negative {no}", rows - positives)
}

fn add_list(summary: &mut String, heading: &str, mut items: impl Iterator<Item = String>) {
    let first: Vec<String> = items.by_ref().take(20).collect();
    if !first.is_empty() {
        let _ = write!(summary, "\n  {heading}: {}", first.join(", "));
    }
    if let rest @ 1.. = items.count() {
        let _ = write!(summary, " and {rest} more");
    }
}
