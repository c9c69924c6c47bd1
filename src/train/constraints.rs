//! Constraints as a user gives them, and the features that they mean.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::ensure;
use crate::tree::FeatureConstraints;
use crate::{Error, Label, Params, Result, Schema};

const MONOTONE: &str = "monotone_constraints";
const INTERACTION: &str = "interaction_constraints";

/// Which way the probability may go as a feature rises: 1 is only up, -1 only down, and 0 either way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected -1, 0 or 1 for each feature, as a list or by name")]
pub enum Monotone {
    /// One direction for each feature.
    Each(Vec<i8>),
    /// The directions of some features, by name or by position.
    Some(BTreeMap<String, i8>),
}

/// Reads a constraint that is given as text: JSON, XGBoost's `(1,0,-1)`, `1,0,-1`, `age=1,income=-1`, or groups as
/// `a,b;c,d`. Any other parameter's text stays as it is.
pub(super) fn from_text(name: &str, text: &str) -> Value {
    let word = |word: &str| word.trim().parse::<i64>().map_or(word.trim().into(), Value::from);
    let words = |text: &str| text.split(',').filter(|one| !one.trim().is_empty()).map(word).collect::<Value>();
    match (name, serde_json::from_str::<Value>(text)) {
        (MONOTONE | INTERACTION, Ok(json @ (Value::Array(_) | Value::Object(_)))) => json,
        (MONOTONE, _) if text.contains('=') => {
            let pairs = text.split(',').map(|pair| pair.rsplit_once('=').unwrap_or((pair, "")));
            pairs.map(|(feature, direction)| (feature.trim(), word(direction))).collect()
        }
        (MONOTONE, _) => words(text.trim().trim_matches(['(', ')'])),
        (INTERACTION, _) => text.split(';').map(words).collect(),
        _ => text.into(),
    }
}

/// The columns that the user gave, which are the features and those that were left out unasked.
struct Columns {
    /// Each one's feature.
    features: Vec<Option<usize>>,
    positions: HashMap<String, usize>,
}

impl Columns {
    fn new(schema: &Schema, count: usize) -> Self {
        let mut features: Vec<_> = (0..count).map(Some).collect();
        schema.ignored.iter().for_each(|column| features.insert(column.position, None));
        let kept = features.iter().zip(0..).filter_map(|(feature, at)| Some((schema.name((*feature)?), at)));
        let ignored = schema.ignored.iter().filter_map(|column| Some((column.name.clone()?, column.position)));
        Self { positions: kept.chain(ignored).collect(), features }
    }

    /// The feature that a name or a position means. A column that was left out meets every constraint, and has none.
    fn feature(&self, parameter: &str, column: &Label) -> Result<Option<usize>> {
        let position = match column {
            Label::Text(name) => self.positions.get(name).copied().or_else(|| name.parse().ok()),
            Label::Integer(position) => usize::try_from(*position).ok(),
            Label::Bool(_) | Label::Float(_) => None,
        };
        let lacks = || format!("{parameter} names the feature {:?}, which the data lacks", column.to_string());
        position.and_then(|at| self.features.get(at).copied()).ok_or_else(|| Error::Parameter(lacks()))
    }
}

impl Params {
    /// The constraints on data with this many `features`.
    pub(crate) fn constraints(&self, schema: &Schema, features: usize) -> Result<FeatureConstraints> {
        let mut found = FeatureConstraints::default();
        if self.monotone_constraints.is_none() && self.interaction_constraints.is_none() {
            return Ok(found);
        }
        let columns = Columns::new(schema, features);
        let given: Vec<(Option<usize>, i8)> = match &self.monotone_constraints {
            Some(Monotone::Each(all)) if !all.is_empty() => {
                let (given, count) = (all.len(), columns.features.len());
                ensure!(given == count, Parameter, "{MONOTONE} has {given} directions for {count} features");
                columns.features.iter().copied().zip(all.iter().copied()).collect()
            }
            Some(Monotone::Some(some)) => some
                .iter()
                .map(|(name, &direction)| Ok((columns.feature(MONOTONE, &Label::Text(name.clone()))?, direction)))
                .collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        for (feature, direction) in given {
            ensure!((-1..=1).contains(&direction), Parameter, "{MONOTONE} takes -1, 0 and 1, not {direction}");
            let Some(feature) = feature.filter(|_| direction != 0) else { continue };
            let (is_ordered, name) = (schema.unordered_categories(feature).is_none(), schema.name(feature));
            ensure!(is_ordered, Parameter, "{MONOTONE} cannot hold for {name:?}, whose categories have no order");
            found.directions.resize(features, 0);
            found.directions[feature] = direction;
        }
        for group in self.interaction_constraints.iter().flatten() {
            let each = group.iter().filter_map(|column| columns.feature(INTERACTION, column).transpose());
            let group: Vec<usize> = each.collect::<Result<_>>()?;
            // XGBoost takes no empty group, and one feature alone is always allowed.
            found.groups.push(if group.is_empty() { vec![0] } else { group });
        }
        Ok(found)
    }
}
