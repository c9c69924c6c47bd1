//! From the words of a label column to the two classes.

use std::collections::BTreeMap;

use super::cell;
use super::column::Words;
use crate::error::ensure;
use crate::{Error, Label, Result};

#[derive(Clone, Debug)]
enum Positive {
    /// The labels with these [keys](cell::key).
    Values(Vec<String>),
    /// The numbers above or below a bound.
    Beyond { bound: f64, above: bool, inclusive: bool },
}

impl Positive {
    fn comparison(text: &str) -> Option<Self> {
        let rest = text.strip_prefix(['>', '<'])?;
        let bound = rest.trim_start_matches('=').trim().parse().ok()?;
        Some(Self::Beyond { bound, above: text.starts_with('>'), inclusive: rest.starts_with('=') })
    }

    /// None for a word that cannot be compared.
    fn holds(&self, key: &str) -> Option<bool> {
        match *self {
            Self::Values(ref keys) => Some(keys.iter().any(|known| known == key)),
            Self::Beyond { bound, above, inclusive } => {
                key.parse().ok().map(|value: f64| if value == bound { inclusive } else { (value > bound) == above })
            }
        }
    }
}

/// How labels become 0 and 1.
#[derive(Clone, Debug)]
pub struct Classes {
    /// The negative class, then the positive.
    pub names: [Label; 2],
    positive: Positive,
    /// The key of the negative class, where it is one value.
    negative: Option<String>,
}

/// One value of the label, in all its spellings.
#[derive(Default)]
struct Value<'a> {
    rows: usize,
    /// The commonest spelling, after its count.
    spelling: (usize, &'a str),
    is_positive: bool,
}

/// Refuses a missing label. `place` says where a row's label stands.
fn check_present(labels: &Words, place: &dyn Fn(usize) -> String) -> Result<()> {
    // As a label, `None` is a class beside one such as `Fraud`.
    let is_missing = |word: &str| cell::is_missing(word) && !word.eq_ignore_ascii_case("none");
    match labels.first(is_missing) {
        Some((row, _)) => Err(Error::Data(format!("{}: the label is missing", place(row)))),
        None => Ok(()),
    }
}

impl Classes {
    /// The classes of a training file: the positive is the one that is `given`, or else as [`Label::positive_of`] says.
    pub fn new(labels: &Words, given: &[String], place: &dyn Fn(usize) -> String) -> Result<Self> {
        check_present(labels, place)?;
        let mut values: BTreeMap<String, Value> = BTreeMap::new();
        for (word, count) in labels.words.iter().zip(labels.counts()) {
            let value = values.entry(cell::key(word)).or_default();
            value.rows += count;
            value.spelling = value.spelling.max((count, word));
        }
        let spellings = |values: &BTreeMap<String, Value>| cell::list(values.values().map(|value| value.spelling.1));
        ensure!(values.len() > 1, Data, "the label has only one class, {}", spellings(&values));
        let given: Vec<String> = given.iter().map(|text| cell::clean(text)).collect();
        let keys: Vec<String> = given.iter().map(|word| cell::key(word)).collect();
        let positive = match (keys.iter().find(|key| !values.contains_key(*key)), &given[..]) {
            (_, []) => Positive::Values(vec![positive_of(&values, labels, place)?]),
            (None, _) => Positive::Values(keys),
            (Some(absent), _) => Positive::comparison(absent).filter(|_| given.len() == 1).ok_or_else(|| {
                Error::Data(format!("no row has the label {absent:?}; the labels are {}", spellings(&values)))
            })?,
        };
        for (key, value) in &mut values {
            let problem =
                || Error::Data(format!("the label {} is no number to compare", cell::quote(value.spelling.1)));
            value.is_positive = positive.holds(key).ok_or_else(problem)?;
        }
        let [negatives, positives] = [false, true]
            .map(|class| values.iter().filter(|(_, value)| value.is_positive == class).collect::<Vec<_>>());
        ensure!(!negatives.is_empty() && !positives.is_empty(), Data, "--positive leaves the label only one class");
        Ok(if let ([(negative, no)], [(_, yes)]) = (&negatives[..], &positives[..]) {
            let words = [no.spelling.1, yes.spelling.1];
            let names = match words.map(cell::numeric_label) {
                [Some(no), Some(yes)] => [no, yes],
                _ => words.map(|word| Label::Text(word.into())),
            };
            Self { names, negative: matches!(positive, Positive::Values(_)).then(|| (*negative).clone()), positive }
        } else {
            let name = given.join(" or ");
            Self { names: [Label::Text(format!("not {name}")), Label::Text(name)], positive, negative: None }
        })
    }

    /// Each row's class, as 0 or 1.
    pub fn encode(&self, labels: Words, place: &dyn Fn(usize) -> String) -> Result<Vec<f32>> {
        check_present(&labels, place)?;
        let class = |word: &str| {
            let key = cell::key(word);
            self.positive
                .holds(&key)
                .filter(|&positive| positive || self.negative.as_ref().is_none_or(|only| *only == key))
        };
        if let Some((row, word)) = labels.first(|word| class(word).is_none()) {
            let [no, yes] = self.names.each_ref().map(|name| cell::quote(&name.to_string()));
            return Err(Error::Data(format!(
                "{}: the label {} is neither {no} nor {yes}",
                place(row),
                cell::quote(word)
            )));
        }
        let values: Vec<f32> = labels.words.iter().map(|word| f32::from(class(word) == Some(true))).collect();
        Ok(labels.into_values(&values))
    }
}

/// The key of the positive one of two values.
fn positive_of(values: &BTreeMap<String, Value>, labels: &Words, place: &dyn Fn(usize) -> String) -> Result<String> {
    let value = values.values().rev().min_by_key(|value| value.rows).expect("there are values");
    ensure!(
        values.len() == 2,
        Data,
        "the label has {} classes, not two: {}; the rarest is first on {}. Choose the label with --label, or the positive class with --positive",
        values.len(),
        cell::list(values.values().map(|value| value.spelling.1)),
        place(labels.first(|word| word == value.spelling.1).map_or(0, |(row, _)| row))
    );
    let both: Vec<_> = values.iter().collect();
    let class = |at: usize| {
        cell::numeric_label(both[at].1.spelling.1).unwrap_or_else(|| Label::Text(both[at].1.spelling.1.into()))
    };
    Ok(both[Label::positive_of([&class(0), &class(1)], [0, 1].map(|at| both[at].1.rows))].0.clone())
}
