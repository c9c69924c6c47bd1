//! Everything that is wrong with a table, told at once, each with the flag or parameter that settles it.

use super::{Reader, Source, cell};
use crate::{Error, Result};

/// No more problems than this are spelt out. Finding a row's line takes a pass over the file.
const MOST_SHOWN: usize = 50;

/// What the user can do about a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    Correct,
    /// For a word among the numbers of a training table.
    CorrectOrCategorical,
    Decimal,
    DateOrder,
    Subtract,
    Convert,
}

impl Remedy {
    /// The advice for a file, which the command line reads, or for a frame.
    pub fn advice(self, is_frame: bool) -> &'static str {
        match (self, is_frame) {
            (Self::Correct, _) => "Correct it",
            (Self::CorrectOrCategorical, false) => {
                "Correct it, or leave the column out with --drop, or read it as text with --categorical"
            }
            (Self::CorrectOrCategorical, true) => "Correct it, or drop the column, or name it in categorical_features",
            (Self::Decimal, false) => "Say which decimal mark the file uses, with --decimal point or --decimal comma",
            (Self::Decimal, true) => {
                "Convert the column to numbers, or say which decimal mark it uses, with decimal=\".\" or decimal=\",\""
            }
            (Self::DateOrder, false) => "Say which comes first, with --date-order dmy or --date-order mdy",
            (Self::DateOrder, true) => "Convert the column to a type of dates",
            (Self::Subtract, false) => {
                "Subtract a constant from the column, or leave it out with --drop, or read codes with --categorical"
            }
            (Self::Subtract, true) => {
                "Subtract a constant from the column, or drop it, or if it holds codes, name it in categorical_features"
            }
            (Self::Convert, false) => "Convert it, or leave it out with --drop",
            (Self::Convert, true) => "Convert it, or drop it",
        }
    }
}

/// What is wrong with one column.
#[derive(Clone, Debug)]
pub struct Problem {
    row: Option<usize>,
    text: String,
    remedy: Remedy,
}

impl Problem {
    pub fn new(text: impl Into<String>, remedy: Remedy) -> Self {
        Self { row: None, text: text.into(), remedy }
    }

    /// A problem with the word in a row. The text follows the word.
    pub fn at((row, word): (usize, &str), text: &str, remedy: Remedy) -> Self {
        Self { row: Some(row), text: format!("{} {text}", cell::quote(word)), remedy }
    }

    pub fn in_row(row: usize, text: impl Into<String>) -> Self {
        Self { row: Some(row), text: text.into(), remedy: Remedy::Correct }
    }
}

pub struct Problems<'a> {
    source: &'a dyn Source,
    shown: Vec<String>,
    count: usize,
}

impl<'a> Problems<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, shown: Vec::new(), count: 0 }
    }

    /// Starts with the lines that the reader has had to pass over.
    pub fn after_reading(reader: &'a dyn Reader) -> Self {
        let shown = Vec::from_iter(reader.skipped_lines());
        Self { source: reader, count: shown.len(), shown }
    }

    fn add(&mut self, message: impl FnOnce(&dyn Source) -> String) {
        self.shown.extend((self.count < MOST_SHOWN).then(|| message(self.source)));
        self.count += 1;
    }

    /// The value, or none once the column's problem is noted.
    pub fn of_column<T>(&mut self, column: usize, outcome: Result<T, Problem>) -> Option<T> {
        let describe = |source: &dyn Source, Problem { row, text, remedy }| {
            let place = row.map(|row| source.place(row) + ", ").unwrap_or_default();
            let may_be_header = row == Some(0) && source.header().names.is_none() && !source.is_frame();
            let advice = if may_be_header && matches!(remedy, Remedy::Correct | Remedy::CorrectOrCategorical) {
                "If this line names the columns, add --header yes; if it is a title, add --skip-lines"
            } else {
                remedy.advice(source.is_frame())
            };
            format!("{place}{}: {text}. {advice}", source.header().title(column))
        };
        outcome.map_err(|problem| self.add(|source| describe(source, problem))).ok()
    }

    /// The value, or none once the error is noted.
    pub fn of_table<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(|_| error.to_string())).ok()
    }

    /// An error with every problem so far, if there are any.
    pub fn check(&self) -> Result<()> {
        let rest =
            if self.count > MOST_SHOWN { format!("\n  and {} more", self.count - MOST_SHOWN) } else { String::new() };
        match &self.shown[..] {
            [] => Ok(()),
            [one] => Err(Error::Data(one.clone())),
            all => Err(Error::Data(format!("there are {} problems:\n  {}{rest}", self.count, all.join("\n  ")))),
        }
    }
}
