//! How the columns of a table were read for training. A model keeps this, so that prediction reads them alike.

use serde::{Deserialize, Serialize};

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// What comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// It is in February.
    DayFirst,
    /// It is in January.
    MonthFirst,
}

/// What a feature's column holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnKind {
    /// Numbers.
    #[default]
    Numbers,
    /// Categories with no order.
    Categories,
    /// Categories in the order of the schema's list. They are split at a position in it.
    OrderedCategories,
    /// Dates, times or durations. The feature is their seconds, which for a date count from 1970.
    Times,
    /// Nothing: every value was missing, so no model uses it.
    Empty,
}

/// The type of integer categories that were not `i64`. XGBoost matches categories only of the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum IntegerType {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    U64,
}

/// How one feature was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// What its column holds.
    pub kind: ColumnKind,
    /// The decimal mark, if its numbers were text and not plain ones such as `1.5` in a file with commas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<Decimal>,
    /// The currency or percent sign beside its numbers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The order of day and month, if its dates were text that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    /// The type that its categories had, if they are integers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integer_type: Option<IntegerType>,
    /// The percentage of missing values in a sample of the rows.
    #[serde(default)]
    pub missing_percent: u8,
}

/// A column that was left out unasked. None of its values is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ignored {
    /// Where it stood among the features and the other ignored columns.
    pub position: usize,
    /// Its name, if it had one.
    pub name: Option<String>,
    /// What it held, in words.
    pub reason: String,
}

/// How the indices of a LIBSVM training file stood for the features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibsvmIndices {
    /// The index that the file counted from: 0 or 1.
    pub first_index: u8,
    /// The feature that this index became: 0, or 1 if feature 0 is unused.
    pub first_feature: u8,
}
