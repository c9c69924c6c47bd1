//! Giving a file's columns their roles, for training.

use std::fmt::Write;
use std::path::Path;

use super::classes::Classes;
use super::column::{Column, Dictionary, Floats, Want};
use super::kinds::Asked;
use super::libsvm::Libsvm;
use super::problems::{Problem, Problems};
use super::{Dialect, Header, Reader, Table, cell, encoder, features, identifiers, number, time, with_table};
use crate::data::{FileLayout, LibsvmIndices};
use crate::error::ensure;
use crate::loss::MAX_WEIGHT;
use crate::{Dataset, Error, Matrix, Result, Schema, Threads};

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
    /// Columns to read as numbers, even if they look like codes, row numbers or dates.
    pub numeric: Vec<String>,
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

/// Reads a file, or a folder of Parquet files, to train on.
pub fn read_training(path: &Path, roles: &Roles, dialect: &Dialect, threads: Threads) -> Result<Examples> {
    let mut examples = with_table(path, dialect, None, threads, |table| match table {
        Table::Dense(reader) => dense(reader, roles, dialect, threads),
        Table::Sparse(file) => sparse(file, roles, dialect),
    })?;
    examples.summary.insert_str(0, &format!("{}: ", path.display()));
    Ok(examples)
}

fn sparse(file: Libsvm, roles: &Roles, dialect: &Dialect) -> Result<Examples> {
    let Roles { label, weight, drop, categorical, numeric, group, time, .. } = roles;
    let plain = [drop, categorical, numeric].iter().all(|list| list.is_empty())
        && [weight, group, time].iter().all(|role| role.is_none());
    ensure!(
        plain && matches!(label.as_deref(), None | Some("0" | "-1")),
        Data,
        "a LIBSVM file has its label first, and no columns to choose from"
    );
    // Unless told otherwise, index i is feature i, as it is when XGBoost reads the file.
    let (lowest, end) = file.index_range();
    let indices = match dialect.first_index {
        Some(first_index) => LibsvmIndices { first_index, first_feature: 0 },
        None => LibsvmIndices { first_index: u8::from(lowest > 0), first_feature: u8::from(lowest > 0) },
    };
    let width = end.saturating_sub((indices.first_index - indices.first_feature).into());
    let (matrix, labels) = file.into_matrix(indices, width)?;
    let place = |row: usize| format!("row {}", row + 1);
    let classes = Classes::new(&labels, &roles.positive, "the first column", &place)?;
    let schema = Schema { classes: classes.names.clone(), libsvm_indices: Some(indices), ..Schema::default() };
    let data = Dataset::of_schema(matrix, classes.encode(labels, &place)?, schema)?;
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

fn dense(reader: &dyn Reader, roles: &Roles, dialect: &Dialect, threads: Threads) -> Result<Examples> {
    let header = reader.header();
    let is_row_index = |at: usize| header.names.as_ref().is_some_and(|names| identifiers::is_row_index(&names[at], at));
    let mut problems = Problems::new(reader);
    let [label, weight, group, time] = [&roles.label, &roles.weight, &roles.group, &roles.time]
        .map(|role| problems.of_table(header.find(role.as_ref()?)));
    let [dropped, categorical, numeric] = [&roles.drop, &roles.categorical, &roles.numeric]
        .map(|list| problems.of_table(header.find_all(list)).unwrap_or_default());
    problems.check()?;
    let label = label.unwrap_or_else(|| (0..reader.stored_columns()).rfind(|&at| !is_row_index(at)).unwrap_or(0));

    // Why each column that is not a feature is none.
    let asked = features::asked(reader, &categorical, &numeric)?;
    let (mut wants, mut reasons) = (features::wants(&asked), vec![None; header.width]);
    for column in (0..header.width).filter(|&column| asked[column] == Asked::Nothing && is_row_index(column)) {
        (wants[column], reasons[column]) = (Want::Skip, Some("a row index"));
    }
    dropped.iter().for_each(|&column| (wants[column], reasons[column]) = (Want::Skip, Some("dropped")));
    ensure!(
        !dropped.contains(&label),
        Data,
        "{} is the label and cannot be dropped; choose another with --label",
        header.title(label)
    );
    let special = [
        (Some(label), "the label", Want::Words),
        (weight, "the weight", Want::Numbers(None)),
        (group, "the group", Want::Words),
        (time, "the time", Want::Times),
    ];
    for (at, &(column, role, want)) in special.iter().enumerate() {
        let Some(column) = column else { continue };
        if let Some((_, other, _)) = special[..at].iter().find(|(earlier, ..)| *earlier == Some(column)) {
            return Err(Error::Data(format!("{} cannot be both {other} and {role}", header.title(column))));
        }
        (wants[column], reasons[column]) = (want, Some(role));
    }

    let (mut columns, mut problems) = (reader.read(&wants, threads)?, Problems::after_reading(reader));
    let mut take = |at: usize| std::mem::take(&mut columns[at]);
    let labels = problems.of_column(label, take(label).into_words());
    if labels.as_ref().is_some_and(|labels| labels.codes.is_empty()) {
        problems.check()?;
        return Err(Error::Data("there are no rows".into()));
    }
    let labelled = labels.and_then(|labels| {
        let classes = Classes::new(&labels, &roles.positive, &header.title(label), &locate(reader, label));
        let classes = problems.of_table(classes)?;
        Some((problems.of_table(classes.encode(labels, &locate(reader, label)))?, classes))
    });
    let weights = weight.and_then(|at| problems.of_column(at, weights(take(at), reader)));
    let groups = group.and_then(|at| problems.of_column(at, group_codes(take(at))));
    let times = time.and_then(|at| problems.of_column(at, time::order(take(at), dialect.date_order)));
    let learned = features::learn(reader, columns, &asked, dialect.date_order, &mut problems, threads)?;
    problems.of_table(check_distinct(learned.schema.feature_names.as_deref().unwrap_or_default()));
    problems.check()?;
    learned.check_any(reader)?;
    let (labels, classes) = labelled.expect("a label that cannot be read is a problem");

    let features::Learned { values, positions, ignored, schema, warnings } = learned;
    let (rows, ignored_reasons) = (labels.len(), schema.ignored.clone());
    ignored.iter().zip(&ignored_reasons).for_each(|(&column, ignored)| reasons[column] = Some(&ignored.reason));
    let schema = Schema { classes: classes.names.clone(), ..schema };
    let features: Vec<Vec<f32>> = values.into_iter().map(Floats::into_vec).collect();
    let missing: usize =
        threads.map(&features, |column| column.iter().filter(|value| value.is_nan()).count()).iter().sum();
    let mut data = Dataset::of_schema(Matrix::from_columns(features)?, labels, schema)?;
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
    summary.extend(warnings.iter().map(|warning| format!("\nwarning: {warning}")));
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

pub(super) fn weights(column: Column, reader: &dyn Reader) -> Result<Vec<f32>, Problem> {
    let weights = encoder::numbers(column, reader.marks(), None)?.into_vec();
    match weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
        Some(row) if weights[row].is_nan() => Err(Problem::in_row(row, "the weight is missing")),
        Some(row) => Err(Problem::in_row(row, format!("the weight is {}, not from 0 to {MAX_WEIGHT:e}", weights[row]))),
        None => Ok(weights),
    }
}

fn group_codes(column: Column) -> Result<Vec<u32>, Problem> {
    let groups = column.into_words()?;
    if let Some((row, _)) = groups.first(str::is_empty) {
        return Err(Problem::in_row(row, "the group is missing"));
    }
    let key = |word: &String| if number::is_zero_padded(word.as_bytes()) { word.clone() } else { cell::key(word) };
    let mut dictionary = Dictionary::default();
    Ok(groups.by_row(&groups.words.iter().map(|word| dictionary.code(&key(word))).collect::<Vec<_>>()))
}

fn check_distinct(names: &[String]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::Data(format!(
            "two columns are called {}; rename one, or leave it out with --drop and its position",
            cell::quote(name)
        ))),
        None => Ok(()),
    }
}

fn class_counts(data: &Dataset) -> String {
    let names: Vec<String> = data.schema().classes.iter().map(|class| cell::quote(&class.to_string())).collect();
    let count = |class: usize| data.labels().iter().filter(|&&label| label == class as f32).count();
    let [no, yes] = &names[..] else {
        let each = names.iter().enumerate().map(|(class, name)| format!("{} {name}", count(class)));
        return format!("{} classes: {}", names.len(), cell::first_few(each));
    };
    let (rows, positives) = (data.labels().len(), count(1));
    let share = 100.0 * positives as f64 / rows as f64;
    format!("{positives} positive {yes} ({share:.2}%), {} negative {no}", rows - positives)
}

fn add_list(summary: &mut String, heading: &str, items: impl Iterator<Item = String>) {
    let list = cell::first_few(items);
    if !list.is_empty() {
        let _ = write!(summary, "\n  {heading}: {list}");
    }
}
