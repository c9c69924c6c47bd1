//! What columns and classes are called.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ColumnKind, Ignored, LibsvmIndices, Reading};
use crate::error::ensure;
use crate::loss::MAX_CLASSES;
use crate::{Error, Result};

/// A class or a category, as the user wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Label {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(out),
            Self::Integer(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
            Self::Text(value) => value.fmt(out),
        }
    }
}

impl Label {
    /// Whether text spells it, as a user would type it: `1.0` is 1, and `True` is true.
    pub(crate) fn is_spelt(&self, text: &str) -> bool {
        let (own, is_text) = (self.to_string(), matches!(self, Self::Text(_)));
        let is_same_number = || text.parse::<f64>().is_ok_and(|number| own.parse() == Ok(number));
        own == text || !is_text && (own.eq_ignore_ascii_case(text) || is_same_number())
    }

    /// Refuses more than two distinct labels of some `rows` that are plainly no classes.
    pub fn check_classes(distinct: &[Self], rows: usize) -> Result<()> {
        let count = distinct.len();
        if let Some(number) = distinct.iter().find(|label| matches!(label, Self::Float(value) if value.fract() != 0.0))
        {
            return Err(Error::Data(format!("the label is a number such as {number}, not a class")));
        }
        ensure!(
            count < 50 || 2 * count <= rows,
            Data,
            "the label is an identifier or a number, not a class: it has {count} values in {rows} rows"
        );
        ensure!(count <= MAX_CLASSES, Data, "the label has {count} classes, which is above the limit of 1,000");
        let wholes = || distinct.iter().filter_map(|label| label.to_string().parse::<i64>().ok());
        let range = wholes().max().zip(wholes().min()).map_or(0, |(most, least)| most.abs_diff(least));
        let is_amount = count > 100 && !matches!(distinct[0], Self::Text(_)) && range > 2 * count as u64;
        ensure!(!is_amount, Data, "the label is a number, not a class: it has {count} values over a range of {range}");
        Ok(())
    }

    /// Which of two classes is the positive one when the user names none, given the rows of each. Of 0 and 1, -1 and 1,
    /// or false and true it is 1 or true. Otherwise it is the rarer class, and in a tie the greater.
    pub fn positive_of(classes: [&Self; 2], rows: [usize; 2]) -> usize {
        let numbers = classes.map(|class| match class {
            Self::Bool(value) => Some(f64::from(*value)),
            Self::Integer(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(1.0),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(0.0),
            Self::Text(text) => text.parse().ok(),
        });
        usize::from(match numbers {
            [Some(0.0 | -1.0), Some(1.0)] => true,
            [Some(1.0), Some(0.0 | -1.0)] => false,
            _ if rows[0] != rows[1] => rows[1] < rows[0],
            [Some(first), Some(second)] => second > first,
            _ => classes[1].to_string() > classes[0].to_string(),
        })
    }
}

/// The names behind the numbers of a data set. A model keeps the schema that it was trained with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The name of each feature, if they have names.
    pub feature_names: Option<Vec<String>>,
    /// The categories of each categorical feature, by its position. A cell holds an index into the list, or NaN.
    pub categories: BTreeMap<usize, Vec<Label>>,
    /// The negative class, then the positive; or more than two classes, in the order of their numbers.
    pub classes: Vec<Label>,
    /// How each feature was read from a table. It is empty if they came as numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readings: Vec<Reading>,
    /// The table's columns that were left out unasked, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<Ignored>,
    /// How the features were numbered, if they came from a LIBSVM file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub libsvm_indices: Option<LibsvmIndices>,
}

impl Default for Schema {
    /// Numeric features without names, and the classes 0 and 1.
    fn default() -> Self {
        Self {
            feature_names: None,
            categories: BTreeMap::new(),
            classes: vec![Label::Integer(0), Label::Integer(1)],
            readings: Vec::new(),
            ignored: Vec::new(),
            libsvm_indices: None,
        }
    }
}

impl Schema {
    /// The feature's name, or `f3` for the fourth one if it has none.
    pub fn name(&self, feature: usize) -> String {
        self.feature_names.as_ref().map_or_else(|| format!("f{feature}"), |names| names[feature].clone())
    }

    /// The margins that a row has: 1 for two classes, and else one for each.
    pub fn outputs(&self) -> usize {
        if self.classes.len() > 2 { self.classes.len() } else { 1 }
    }

    /// A feature's categories, if it is split by which of them a row has. Ordered ones are split as numbers are.
    pub(crate) fn unordered_categories(&self, feature: usize) -> Option<&[Label]> {
        let is_ordered =
            self.readings.get(feature).is_some_and(|reading| reading.kind == ColumnKind::OrderedCategories);
        self.categories.get(&feature).filter(|_| !is_ordered).map(Vec::as_slice)
    }

    pub(crate) fn check(&self, features: usize) -> Result<()> {
        crate::loss::check_classes(&[], None, self.classes.len())?;
        let names = self.feature_names.as_ref().map_or(features, Vec::len);
        ensure!(names == features, Data, "there are {names} feature names for {features} features");
        let readings = self.readings.len();
        ensure!([0, features].contains(&readings), Data, "there are {readings} readings for {features} features");
        let is_in_place = |column: &Ignored| {
            column.position < features + self.ignored.len() && column.name.is_some() == self.feature_names.is_some()
        };
        let are_in_order = self.ignored.is_sorted_by(|a, b| a.position < b.position);
        ensure!(
            are_in_order && self.ignored.iter().all(is_in_place),
            Data,
            "the ignored columns do not fit the features"
        );
        let is_numbered =
            |indices: LibsvmIndices| indices.first_feature <= indices.first_index && indices.first_index <= 1;
        ensure!(self.libsvm_indices.is_none_or(is_numbered), Data, "LIBSVM's indices must count from 0 or 1");
        for (&feature, categories) in &self.categories {
            ensure!(
                feature < features,
                Data,
                "feature {feature} has categories, but there are only {features} features"
            );
            // Past 2^24 an f32 no longer holds every index.
            ensure!(categories.len() <= 1 << 24, Data, "{} has more than 16,777,216 categories", self.name(feature));
        }
        Ok(())
    }
}

/// Where the features stood in the training file, so that a file like it can be read without a header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileLayout {
    /// A table whose columns were the features, in order, apart from these ascending positions.
    Table {
        /// The label, the weight and whatever else was left out.
        others: Vec<usize>,
    },
    /// A LIBSVM file, whose indices are the features' positions.
    Libsvm,
}
