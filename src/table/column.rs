//! Columns as the readers deliver them.

use std::borrow::Borrow;
use std::hash::Hash;

use arrow_buffer::ScalarBuffer;
use foldhash::HashMap;

use super::problems::{Problem, Remedy};
use super::{Decimal, cell};
use crate::data::{IntegerType, Values};

/// What a column is to be read as. A reader may answer any want with words, which keep all that was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Skip,
    /// Whatever it holds.
    Any,
    /// Numbers, which in training had this decimal mark.
    Numbers(Option<Decimal>),
    Words,
    /// Words, with the categories that the source declares and no row has.
    Categories,
    /// Seconds, if its type is one of time.
    Times,
}

#[derive(Clone, Debug, Default)]
pub enum Column {
    #[default]
    Skipped,
    Numbers(Numbers),
    Words(Words),
    Seconds(Vec<f64>),
    /// Its type is one of dates, and it was not read.
    Dates,
    /// It cannot be read as it was wanted, since it holds this.
    Unusable(String),
}

impl Column {
    pub fn rows(&self) -> usize {
        match self {
            Self::Skipped | Self::Dates | Self::Unusable(_) => 0,
            Self::Numbers(numbers) => numbers.values.len(),
            Self::Words(words) => words.codes.len(),
            Self::Seconds(seconds) => seconds.len(),
        }
    }

    /// The problem of a column that is not what was `wanted`.
    pub fn mismatch(&self, wanted: &str) -> Problem {
        let contents = match self {
            Self::Unusable(contents) => contents,
            Self::Dates | Self::Seconds(_) => "dates or times",
            Self::Numbers(_) => "numbers",
            Self::Words(_) => "text",
            Self::Skipped => "nothing",
        };
        Problem::new(format!("it holds {contents}, not {wanted}"), Remedy::Convert)
    }

    /// A column that was wanted as words.
    pub fn into_words(self) -> Result<Words, Problem> {
        match self {
            Self::Words(words) => Ok(words),
            other => Err(other.mismatch("numbers or text")),
        }
    }
}

/// A feature's values. Floats that a frame holds in one piece are shared with it.
#[derive(Clone, Debug)]
pub enum Floats {
    Owned(Vec<f32>),
    Shared32(ScalarBuffer<f32>),
    Shared64(ScalarBuffer<f64>),
}

impl Floats {
    pub fn len(&self) -> usize {
        self.values().len()
    }

    pub fn values(&self) -> Values<'_> {
        match self {
            Self::Owned(values) => values.into(),
            Self::Shared32(values) => values[..].into(),
            Self::Shared64(values) => values[..].into(),
        }
    }

    pub fn into_vec(self) -> Vec<f32> {
        match self {
            Self::Owned(values) => values,
            Self::Shared32(values) => values.into(),
            Self::Shared64(values) => values.iter().map(|&value| value as f32).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Numbers {
    pub values: Floats,
    /// Whether the source has them as integers.
    pub is_integer: bool,
    /// Whether the source may have more digits than f32 keeps.
    pub is_rounded: bool,
    /// The decimal mark that they were read with, if they were text.
    pub decimal: Option<Decimal>,
}

/// What the words of a column were in their source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// The fields of a text file, where words such as `NA` stand for missing values.
    #[default]
    Fields,
    /// The strings of a format that has nulls. Only the empty word is missing.
    Strings,
    /// The numbers of such a format.
    Numbers,
}

/// Whether the source declares a column to be categorical.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Declared {
    #[default]
    No,
    Unordered,
    /// They have no order either, but the caller knows them by their codes, which the model therefore keeps.
    Coded,
    /// The words are in the categories' order.
    Ordered,
}

/// A column of text: each row is an index into the clean words, of which two may be alike.
#[derive(Clone, Debug, Default)]
pub struct Words {
    pub codes: Vec<u32>,
    pub words: Vec<String>,
    pub origin: Origin,
    pub declared: Declared,
    pub integer_type: Option<IntegerType>,
    /// By their codes, the values that a format with types holds otherwise than as their clean word.
    pub raw: HashMap<u32, String>,
}

impl Words {
    pub fn is_missing(&self, word: &str) -> bool {
        if self.origin == Origin::Fields { cell::is_missing(word) } else { word.is_empty() }
    }

    /// How many rows hold each word.
    pub fn counts(&self) -> Vec<usize> {
        // One counter for a common word would make each row wait for the row before.
        let mut counts = vec![[0_u32; 4]; self.words.len()];
        self.codes.iter().enumerate().for_each(|(row, &code)| counts[code as usize][row % 4] += 1);
        counts.iter().map(|parts| parts.iter().sum::<u32>() as usize).collect()
    }

    /// The first row whose word meets a condition, with that word.
    pub fn first(&self, condition: impl Fn(&str) -> bool) -> Option<(usize, &str)> {
        self.first_by_code(|code| condition(&self.words[code]))
    }

    /// The first row whose code meets a condition, with its word.
    pub fn first_by_code(&self, condition: impl Fn(usize) -> bool) -> Option<(usize, &str)> {
        let meets: Vec<bool> = (0..self.words.len()).map(condition).collect();
        let row = meets.contains(&true).then(|| self.codes.iter().position(|&code| meets[code as usize]))??;
        Some((row, &self.words[self.codes[row] as usize]))
    }

    /// Replaces each row by the value of its word.
    pub fn into_values(self, values: &[f32]) -> Vec<f32> {
        self.codes.into_iter().map(|code| values[code as usize]).collect()
    }

    /// For each row, the value of its word.
    pub fn by_row<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.codes.iter().map(|&code| values[code as usize]).collect()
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
