//! CSV, TSV and other delimited text.

mod cursor;
mod layout;
mod scan;
mod short;

use cursor::{Cursor, SPACES};
use layout::Layout;

use super::column::{Column, Want, Words, stray};
use super::{Decimal, Dialect, Header, Reader, cell, input};
use crate::{Result, Threads};

/// Up to this many values such as `36 months` are categories; more are amounts that were saved with their unit.
const DRESSED_CATEGORIES: usize = 20;

pub struct Csv<'a> {
    text: &'a [u8],
    layout: Layout,
    /// Where a file holds nothing but a model's features, bare separators are a row with every value missing.
    keep_bare: bool,
}

impl<'a> Csv<'a> {
    pub fn open(text: &'a [u8], dialect: &Dialect, widths: &[usize]) -> Result<Self> {
        let layout = Layout::new(text, dialect, widths)?;
        Ok(Self { text, keep_bare: widths.first() == Some(&layout.header.width), layout })
    }

    fn cursor(&self) -> Cursor<'a> {
        Cursor { text: self.text, at: self.layout.start, separator: self.layout.separator }
    }

    /// Refuses a column of words that is really one of numbers.
    fn check_words(&self, column: usize, words: &Words) -> Result<()> {
        let (mut numbers, mut dressed, mut others, mut distinct) = (0, 0, 0, 0);
        for (word, count) in words.words.iter().zip(words.counts()) {
            match cell::number(word, self.layout.decimal) {
                Some(number) if number.is_nan() => {}
                Some(_) => numbers += count,
                None if cell::is_dressed_number(word) => (dressed, distinct) = (dressed + count, distinct + 1),
                None => others += count,
            }
        }
        let is_numeric =
            numbers >= dressed + others || (distinct > DRESSED_CATEGORIES && numbers + dressed > 9 * others);
        match is_numeric.then(|| words.first(|word| cell::number(word, self.layout.decimal).is_none())).flatten() {
            Some((row, word)) => Err(stray(self, row, column, Want::Either, word)),
            None => Ok(()),
        }
    }
}

impl Reader for Csv<'_> {
    fn format(&self) -> String {
        let Layout { separator, decimal, header, lines_above, .. } = &self.layout;
        let mut parts = vec![match *separator {
            b'\t' => "text separated by tabs".into(),
            SPACES => "text separated by spaces".into(),
            other => format!("text separated by {:?}", char::from(other)),
        }];
        parts.push(if header.names.is_some() { "with a header" } else { "no header" }.into());
        parts.extend((*decimal == Some(Decimal::Comma)).then(|| "decimal commas".into()));
        parts.extend((*lines_above > 0).then(|| format!("starting on line {}", lines_above + 1)));
        parts.join(", ")
    }

    fn header(&self) -> &Header {
        &self.layout.header
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let guess = |(&want, &wordy)| if want == Want::Either && wordy { Want::Words } else { want };
        let guesses: Vec<Want> = wants.iter().zip(&self.layout.wordy).map(guess).collect();
        let (mut columns, mut again) = (Vec::new(), vec![Want::Skip; wants.len()]);
        for (at, scanned) in self.scan(&guesses, threads)?.into_iter().enumerate() {
            columns.push(match guesses[at] {
                Want::Skip => Column::Skipped,
                Want::Words => Column::Words(scanned.column),
                want => {
                    let numbers: Vec<f32> = bytemuck::cast_vec(scanned.column.codes);
                    if let Some((row, field)) = scanned.strays.first {
                        let mostly_words =
                            scanned.strays.count > numbers.iter().filter(|number| !number.is_nan()).count();
                        if want == Want::Numbers || !mostly_words {
                            return Err(stray(self, row, at, want, &cell::clean(&field.text())));
                        }
                        again[at] = Want::Words;
                    }
                    Column::Numbers(numbers)
                }
            });
        }
        if again.contains(&Want::Words) {
            let scanned = self.scan(&again, threads)?.into_iter().enumerate();
            scanned
                .filter(|(at, _)| again[*at] == Want::Words)
                .for_each(|(at, found)| columns[at] = Column::Words(found.column));
        }
        for (at, column) in columns.iter().enumerate() {
            if let (Want::Either, Column::Words(words)) = (wants[at], column) {
                self.check_words(at, words)?;
            }
        }
        Ok(columns)
    }

    fn place(&self, row: usize) -> String {
        let (mut cursor, mut passed) = (self.cursor(), 0);
        while cursor.next_record(self.text.len(), self.keep_bare) && passed < row {
            while cursor.field().is_ok() && cursor.next_field() {}
            passed += 1;
        }
        format!("line {}", input::line_of(self.text, cursor.at))
    }
}
