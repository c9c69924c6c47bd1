//! A column's categories, and finding a word among them.

use foldhash::{HashMap, HashSet};

use super::column::{Declared, Origin, Words};
use super::problems::{Problem, Remedy};
use super::{cell, number};
use crate::Label;

/// The column's categories, and each row's index among them, or NaN.
///
/// Unless their order or their codes are declared they are sorted, so that they do not depend on the source. They are
/// integers or booleans where all are plainly so.
/// Strings keep the spelling of their frame, by which XGBoost looks them up.
pub fn learn(words: Words) -> (Vec<Label>, Vec<f32>) {
    let present = || words.words.iter().zip(0_u32..).filter(|(word, _)| !words.is_missing(word));
    // A frame's Categorical of strings stays one of strings, and there "1" and "1.0" are two categories.
    let is_text = words.origin == Origin::Strings && words.declared != Declared::No;
    let integer = |word: &str| match cell::numeric_label(word) {
        Some(Label::Integer(value)) if is_plain_number(word) && !is_text => Some(value),
        _ => None,
    };
    let truth = |word: &str| word.to_lowercase().parse::<bool>().ok().filter(|_| !is_text);
    let (categories, indices) = if let Some(all) = present().map(|(word, code)| Some((integer(word)?, code))).collect()
    {
        number_them(&words, all, |value, _| Label::Integer(value))
    } else if let Some(all) = present().map(|(word, code)| Some((truth(word)?, code))).collect() {
        number_them(&words, all, |value, _| Label::Bool(value))
    } else {
        number_them(&words, present().map(|(word, code)| (word.as_str(), code)).collect(), |word, code| {
            Label::Text(words.raw.get(&code).filter(|raw| cell::clean(raw) == word).map_or(word, |raw| raw).into())
        })
    };
    (categories, words.into_values(&indices))
}

/// The distinct keys as categories, and the index of each code's.
fn number_them<K: Copy + Ord + std::hash::Hash>(
    words: &Words,
    mut keys: Vec<(K, u32)>,
    label: impl Fn(K, u32) -> Label,
) -> (Vec<Label>, Vec<f32>) {
    if matches!(words.declared, Declared::No | Declared::Unordered) {
        keys.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| words.raw.get(&a.1).cmp(&words.raw.get(&b.1))));
    }
    let (mut categories, mut indices, mut known) = (Vec::new(), vec![f32::NAN; words.words.len()], HashMap::default());
    for (key, code) in keys {
        indices[code as usize] = *known.entry(key).or_insert_with(|| {
            categories.push(label(key, code));
            (categories.len() - 1) as f32
        });
    }
    (categories, indices)
}

/// Whether a word is a number as a program writes one.
fn is_plain_number(word: &str) -> bool {
    !number::is_zero_padded(word.as_bytes())
        && word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+'))
}

/// The categories of a model's feature, to be found in the time that one word takes.
#[derive(Debug, Default)]
pub struct Index {
    /// Text by its clean word.
    by_word: HashMap<String, u32>,
    /// Text that cleaning changes, or makes like an earlier category.
    by_spelling: HashMap<String, u32>,
    /// Numbers and booleans, by their [keys](cell::key).
    by_value: HashMap<String, u32>,
    /// Text such as `250.10` by the key of its number, which a frame may hold in its place.
    text_by_value: HashMap<String, u32>,
    /// One of the categories, if all are text and none is a number.
    example: Option<String>,
}

impl Index {
    pub fn new(categories: &[Label]) -> Self {
        let (mut index, mut shared_values, mut has_numbers) = (Self::default(), HashSet::default(), false);
        for (category, at) in categories.iter().zip(0..) {
            let Label::Text(spelling) = category else {
                index.by_value.entry(cell::key(&category.to_string())).or_insert(at);
                has_numbers = true;
                continue;
            };
            let word = cell::clean(spelling);
            let is_number = fast_float2::parse::<f64, _>(&word).is_ok_and(f64::is_finite);
            has_numbers |= is_number;
            if is_number && is_plain_number(&word) && index.text_by_value.insert(cell::key(&word), at).is_some() {
                shared_values.insert(cell::key(&word));
            }
            if word.is_empty() || word != *spelling || index.by_word.contains_key(&word) {
                index.by_spelling.insert(spelling.clone(), at);
            }
            if !word.is_empty() {
                index.by_word.entry(word).or_insert(at);
            }
        }
        index.text_by_value.retain(|key, _| !shared_values.contains(key));
        index.example = categories.first().filter(|_| !has_numbers).map(Label::to_string);
        index
    }

    /// Whether a field of a text file is one of the categories.
    pub fn contains(&self, word: &str) -> bool {
        self.by_word.contains_key(word)
    }

    fn find(&self, words: &Words, code: u32) -> Option<u32> {
        let (word, raw) = (&words.words[code as usize], words.raw.get(&code));
        let by_value = |word: &str| self.by_value.get(&cell::key(word));
        let found = match words.origin {
            Origin::Fields => self.by_word.get(word).or_else(|| by_value(word)),
            Origin::Strings if word.is_empty() && raw.is_none() => None,
            Origin::Strings => (self.by_spelling.get(raw.unwrap_or(word)).or_else(|| self.by_word.get(word)))
                .or_else(|| by_value(raw.unwrap_or(word)))
                .or_else(|| by_value(word)),
            Origin::Numbers => {
                by_value(word).or_else(|| self.by_word.get(word)).or_else(|| self.text_by_value.get(&cell::key(word)))
            }
        };
        found.copied()
    }

    /// Each row's index among the categories, or NaN, and the number of rows whose word is not among them.
    pub fn encode(&self, words: Words) -> Result<(Vec<f32>, usize), Problem> {
        let values: Vec<f32> = (0..words.words.len() as u32)
            .map(|code| self.find(&words, code).map_or(f32::NAN, |at| at as f32))
            .collect();
        let is_unseen: Vec<bool> =
            values.iter().zip(&words.words).map(|(value, word)| value.is_nan() && !words.is_missing(word)).collect();
        let rows = if is_unseen.contains(&true) { &words.codes[..] } else { &[] };
        let unseen = rows.iter().filter(|&&code| is_unseen[code as usize]).count();
        if let (Some(example), Origin::Numbers, 1..) = (&self.example, words.origin, unseen)
            && values.iter().all(|value| value.is_nan())
        {
            let text = format!("it holds numbers, but it held categories such as {} in training", cell::quote(example));
            return Err(Problem::new(text, Remedy::Correct));
        }
        Ok((words.into_values(&values), unseen))
    }
}
