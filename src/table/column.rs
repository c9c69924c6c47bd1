//! Columns as the readers deliver them.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

use super::{Reader, cell};
use crate::{Error, Label};

/// What a column is to be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Skip,
    /// Numbers or words, as the file has it.
    Either,
    Numbers,
    Words,
}

#[derive(Clone, Debug, Default)]
pub enum Column {
    #[default]
    Skipped,
    Numbers(Vec<f32>),
    Words(Words),
}

impl Column {
    pub fn rows(&self) -> usize {
        match self {
            Self::Skipped => 0,
            Self::Numbers(numbers) => numbers.len(),
            Self::Words(words) => words.codes.len(),
        }
    }

    /// Takes a column that was asked for as [`Want::Numbers`].
    pub fn take_numbers(&mut self) -> Vec<f32> {
        let Self::Numbers(numbers) = std::mem::take(self) else { unreachable!("readers deliver what was wanted") };
        numbers
    }

    /// Takes a column that was asked for as [`Want::Words`].
    pub fn take_words(&mut self) -> Words {
        let Self::Words(words) = std::mem::take(self) else { unreachable!("readers deliver what was wanted") };
        words
    }
}

/// A column of text: each row is an index into the clean words, of which two may be alike.
#[derive(Clone, Debug, Default)]
pub struct Words {
    pub codes: Vec<u32>,
    pub words: Vec<String>,
}

impl Words {
    /// How many rows hold each word.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.words.len()];
        self.codes.iter().for_each(|&code| counts[code as usize] += 1);
        counts
    }

    /// The first row whose word meets a condition, with that word.
    pub fn first(&self, condition: impl Fn(&str) -> bool) -> Option<(usize, &str)> {
        let meets: Vec<bool> = self.words.iter().map(|word| condition(word)).collect();
        let row = meets.contains(&true).then(|| self.codes.iter().position(|&code| meets[code as usize]))??;
        Some((row, &self.words[self.codes[row] as usize]))
    }

    /// Replaces each row by the value of its word.
    pub fn into_values(self, values: &[f32]) -> Vec<f32> {
        self.codes.into_iter().map(|code| values[code as usize]).collect()
    }

    /// The distinct values in order, as integers if all are plainly so.
    pub fn categories(&self) -> Vec<Label> {
        let mut present: Vec<&String> = self.words.iter().filter(|word| !cell::is_missing(word)).collect();
        let integer = |word: &&String| match (word.as_bytes(), cell::numeric_label(word)) {
            ([b'0', b'0'..=b'9', ..], _) => None,
            (_, Some(Label::Integer(value))) => Some(value),
            _ => None,
        };
        if let Some(integers) = present.iter().map(integer).collect::<Option<std::collections::BTreeSet<_>>>() {
            return integers.into_iter().map(Label::Integer).collect();
        }
        present.sort_unstable();
        present.dedup();
        present.into_iter().cloned().map(Label::Text).collect()
    }

    /// Each row's index among the categories, or NaN, and the number of rows whose word is not among them.
    pub fn encode(self, categories: &[Label]) -> (Vec<f32>, usize) {
        let (mut by_name, mut by_value) = (HashMap::default(), HashMap::default());
        for (index, category) in categories.iter().enumerate() {
            match category {
                Label::Text(name) => by_name.entry(cell::clean(name)).or_insert(index),
                value => by_value.entry(cell::key(&value.to_string())).or_insert(index),
            };
        }
        let index = |word: &String| by_name.get(word).or_else(|| by_value.get(&cell::key(word)));
        let values: Vec<f32> = self.words.iter().map(|word| index(word).map_or(f32::NAN, |&at| at as f32)).collect();
        let is_unseen: Vec<bool> =
            values.iter().zip(&self.words).map(|(value, word)| value.is_nan() && !cell::is_missing(word)).collect();
        let rows = if is_unseen.contains(&true) { &self.codes[..] } else { &[] };
        let unseen = rows.iter().filter(|&&code| is_unseen[code as usize]).count();
        (self.into_values(&values), unseen)
    }
}

/// Gives each distinct key the next code.
#[derive(Clone, Debug)]
pub struct Dictionary<K>(HashMap<K, u32>);

impl<K> Default for Dictionary<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq> Dictionary<K> {
    #[inline]
    pub fn code<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> u32
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or_else(|| {
            let code = self.0.len() as u32;
            self.0.insert(key.to_owned(), code);
            code
        })
    }

    /// The keys, by their codes.
    pub fn into_keys(self) -> impl Iterator<Item = K> {
        let mut entries: Vec<(K, u32)> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|entry| entry.1);
        entries.into_iter().map(|entry| entry.0)
    }
}

/// The error for a word where a number belongs.
pub fn stray(reader: &dyn Reader, row: usize, column: usize, want: Want, word: &str) -> Error {
    let advice = if cell::any_number(word).is_some() {
        "Say which decimal mark the file uses, with --decimal point or --decimal comma"
    } else if want == Want::Numbers {
        "This column must hold numbers"
    } else if row == 0 && reader.header().names.is_none() {
        "If this line names the columns, add --header yes; if it is a title, add --skip-lines"
    } else {
        "Correct it, or leave the column out with --drop, or read it as text with --categorical"
    };
    let (place, title, word) = (reader.place(row), reader.header().title(column), cell::quote(word));
    Error::Data(format!("{place}, {title}: {word} is not a number. {advice}"))
}

/// A column of a typed file as it was wanted.
pub fn convert(reader: &dyn Reader, column: usize, want: Want, words: Words) -> crate::Result<Column> {
    if want != Want::Numbers {
        return Ok(Column::Words(words));
    }
    if let Some((row, word)) = words.first(|word| cell::number(word, None).is_none()) {
        return Err(stray(reader, row, column, want, word));
    }
    let values: Vec<f32> = words.words.iter().map(|word| cell::number(word, None).unwrap_or(f64::NAN) as f32).collect();
    Ok(Column::Numbers(words.into_values(&values)))
}
