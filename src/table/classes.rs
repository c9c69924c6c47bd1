//! From the words of a label column to the classes.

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

/// How labels become the numbers of classes.
#[derive(Clone, Debug)]
pub struct Classes {
    /// The negative class, then the positive; or more than two, in order.
    pub names: Vec<Label>,
    rule: Rule,
}

#[derive(Clone, Debug)]
enum Rule {
    /// With the key of the negative class, where that is one value.
    Two(Positive, Option<String>),
    /// The number of each key's class.
    Many(BTreeMap<String, usize>),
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
    /// If none is given and there are more than two values, each is a class.
    pub fn new(labels: &Words, given: &[String], column: &str, place: &dyn Fn(usize) -> String) -> Result<Self> {
        check_present(labels, place)?;
        let mut values: BTreeMap<String, Value> = BTreeMap::new();
        for (word, count) in labels.words.iter().zip(labels.counts()) {
            let value = values.entry(cell::key(word)).or_default();
            value.rows += count;
            value.spelling = value.spelling.max((count, word));
        }
        let spellings = |values: &BTreeMap<String, Value>| cell::list(values.values().map(|value| value.spelling.1));
        ensure!(values.len() > 1, Data, "the label has only one class, {}", spellings(&values));
        if given.is_empty() && values.len() > 2 {
            return Self::many(&values, labels.codes.len(), column);
        }
        let given: Vec<String> = given.iter().map(|text| cell::clean(text)).collect();
        let keys: Vec<String> = given.iter().map(|word| cell::key(word)).collect();
        let positive = match (keys.iter().find(|key| !values.contains_key(*key)), &given[..]) {
            (_, []) => Positive::Values(vec![positive_of(&values)]),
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
            let negative = matches!(positive, Positive::Values(_)).then(|| (*negative).clone());
            Self { names: names.into(), rule: Rule::Two(positive, negative) }
        } else {
            let name = given.join(" or ");
            Self { names: vec![Label::Text(format!("not {name}")), Label::Text(name)], rule: Rule::Two(positive, None) }
        })
    }

    /// Classes in the order that Python sorts them in.
    fn many(values: &BTreeMap<String, Value>, rows: usize, column: &str) -> Result<Self> {
        let words = || values.values().map(|value| value.spelling.1);
        let numbers: Option<Vec<Label>> = words().map(cell::numeric_label).collect();
        let names = numbers.unwrap_or_else(|| words().map(|word| Label::Text(word.into())).collect());
        let cure = "Choose the label with --label, or the positive class with --positive";
        Label::check_classes(&names, rows).map_err(|error| Error::Data(format!("{column}: {error}. {cure}")))?;
        let mut all: Vec<_> = names.into_iter().zip(values.keys()).collect();
        all.sort_by_cached_key(|(name, _)| {
            (if let Label::Integer(number) = name { *number } else { 0 }, name.to_string())
        });
        let numbers = all.iter().zip(0..).map(|(&(_, key), class)| (key.clone(), class)).collect();
        Ok(Self { names: all.into_iter().map(|(name, _)| name).collect(), rule: Rule::Many(numbers) })
    }

    /// The number of each row's class.
    pub fn encode(&self, labels: Words, place: &dyn Fn(usize) -> String) -> Result<Vec<f32>> {
        check_present(&labels, place)?;
        let class = |word: &str| match (&self.rule, cell::key(word)) {
            (Rule::Many(numbers), key) => numbers.get(&key).copied(),
            (Rule::Two(positive, negative), key) => {
                let is_known = |&is_positive: &bool| is_positive || negative.as_ref().is_none_or(|only| *only == key);
                positive.holds(&key).filter(is_known).map(usize::from)
            }
        };
        if let Some((row, word)) = labels.first(|word| class(word).is_none()) {
            let known = match &Vec::from_iter(self.names.iter().map(|name| cell::quote(&name.to_string())))[..] {
                [no, yes] => format!("neither {no} nor {yes}"),
                all => format!("none of {}", cell::first_few(all.iter().cloned())),
            };
            return Err(Error::Data(format!("{}: the label {} is {known}", place(row), cell::quote(word))));
        }
        let values: Vec<f32> = labels.words.iter().map(|word| class(word).unwrap_or(0) as f32).collect();
        Ok(labels.into_values(&values))
    }
}

/// The key of the positive one of two values.
fn positive_of(values: &BTreeMap<String, Value>) -> String {
    let both: Vec<_> = values.iter().collect();
    let class = |at: usize| {
        cell::numeric_label(both[at].1.spelling.1).unwrap_or_else(|| Label::Text(both[at].1.spelling.1.into()))
    };
    both[Label::positive_of([&class(0), &class(1)], [0, 1].map(|at| both[at].1.rows))].0.clone()
}
