//! What columns and classes are called.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;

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
    /// The negative class, then the positive.
    pub classes: [Label; 2],
}

impl Default for Schema {
    /// Numeric features without names, and the classes 0 and 1.
    fn default() -> Self {
        Self { feature_names: None, categories: BTreeMap::new(), classes: [Label::Integer(0), Label::Integer(1)] }
    }
}

impl Schema {
    /// The feature's name, or `f3` for the fourth one if it has none.
    pub fn name(&self, feature: usize) -> String {
        self.feature_names.as_ref().map_or_else(|| format!("f{feature}"), |names| names[feature].clone())
    }

    pub(crate) fn check(&self, features: usize) -> Result<()> {
        let names = self.feature_names.as_ref().map_or(features, Vec::len);
        ensure!(names == features, Data, "there are {names} feature names for {features} features");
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
