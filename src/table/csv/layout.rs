//! Working out from its first lines how a file is written, and where its table starts.

use std::collections::{BTreeMap, HashSet};

use super::Expected;
use super::cursor::{Cursor, NO_SEPARATOR, SPACES};
use crate::error::ensure;
use crate::table::{Decimal, Dialect, Header, MAX_TABLE_COLUMNS, cell, check_size, input, number};
use crate::{Error, Result};

const SAMPLE_RECORDS: usize = 400;
const SAMPLE_CELLS: usize = 40_000;
/// So many records are sampled however wide they are.
const LEAST_RECORDS: usize = 6;

/// What the first lines show.
pub struct Layout {
    pub separator: u8,
    pub decimal: Option<Decimal>,
    pub header: Header,
    /// Where the first row of data starts.
    pub start: usize,
    /// The lines above the header or the data.
    pub lines_above: usize,
    /// What each column holds there.
    pub columns: Vec<Fields>,
}

/// The narrowest kind that all of a column's first fields are of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fields {
    Integers,
    Numbers,
    /// Anything that has to be looked at as a word: also `$5`, `038`, and `1,200` where the decimal mark is unknown.
    Words,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Nothing,
    Number,
    Word,
}

struct Record {
    range: std::ops::Range<usize>,
    cells: Vec<String>,
    contents: Vec<Content>,
}

impl Record {
    fn count(&self, content: Content) -> usize {
        self.contents.iter().filter(|&&found| found == content).count()
    }

    /// The number of fields, without the empty ones at the end.
    fn filled(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Its first number and how many it has, if they count up by one.
    fn run(&self) -> Option<(u32, usize)> {
        let numbers = self.cells.iter().zip(&self.contents).filter(|(_, content)| **content == Content::Number);
        let numbers: Vec<u32> = numbers.map(|(cell, _)| cell.parse().ok()).collect::<Option<_>>()?;
        numbers.is_sorted_by(|a, b| b.checked_sub(*a) == Some(1)).then_some((*numbers.first()?, numbers.len()))
    }
}

/// The first records under one separator.
struct Sample {
    separator: u8,
    records: Vec<Record>,
    /// The commonest number of fields, and how many records have it.
    width: usize,
    agreeing: usize,
    fault: Option<(usize, &'static str)>,
}

impl Sample {
    fn new(text: &[u8], at: usize, separator: u8) -> Self {
        let (mut cursor, mut records, mut cells, mut fault) = (Cursor { text, at, separator }, Vec::new(), 0, None);
        let mut widths: BTreeMap<usize, usize> = BTreeMap::new();
        while (records.len() < LEAST_RECORDS || (records.len() < SAMPLE_RECORDS && cells < SAMPLE_CELLS))
            && cells <= LEAST_RECORDS * MAX_TABLE_COLUMNS
            && cursor.next_record(text.len(), false)
        {
            let start = cursor.at;
            let Ok(fields) = cursor.record(MAX_TABLE_COLUMNS + 1).map_err(|problem| fault = Some((start, problem)))
            else {
                break;
            };
            let words: Vec<String> = fields.iter().map(|field| cell::clean(&field.text())).collect();
            let content = |word: &String| match cell::amount(word) {
                Some(_) if cell::is_missing(word) => Content::Nothing,
                Some(_) => Content::Number,
                None => Content::Word,
            };
            cells += words.len();
            *widths.entry(words.len()).or_default() += 1;
            records.push(Record {
                range: start..cursor.at,
                contents: words.iter().map(content).collect(),
                cells: words,
            });
            if fields.len() > MAX_TABLE_COLUMNS {
                widths = [(fields.len(), usize::MAX / 8)].into();
                break;
            }
        }
        // Titles have one field, and must not outvote a short table.
        let wide = widths.iter().filter(|&(&width, &count)| width > 1 && (count > 1 || records.len() < 3));
        let (width, agreeing) = wide.max_by_key(|(_, count)| **count).map_or((1, 0), |(&width, &count)| (width, count));
        Self { separator, records, width, agreeing, fault }
    }

    /// Of the separators that give most lines one width, the one that leaves most numbers whole.
    fn best(text: &[u8], at: usize) -> Self {
        let mut samples = Vec::from(b",|;\t".map(|separator| Self::new(text, at, separator)));
        samples.retain(|sample| sample.agreeing > 0);
        let most = samples.iter().map(|sample| sample.agreeing).max().unwrap_or(0);
        samples.retain(|sample| 5 * sample.agreeing >= 4 * most);
        let numbers = |sample: &Self| {
            sample.records.iter().take(LEAST_RECORDS * 4).map(|record| record.count(Content::Number)).sum::<usize>()
        };
        match samples.into_iter().max_by_key(|sample| (numbers(sample), sample.agreeing)) {
            Some(best) if 2 * best.agreeing >= best.records.len() => best,
            best => {
                let spaced = Self::new(text, at, SPACES);
                let fits = spaced.agreeing > most && 2 * spaced.agreeing >= spaced.records.len();
                if fits { spaced } else { best.unwrap_or_else(|| Self::new(text, at, b',')) }
            }
        }
    }

    /// What each column mostly holds in the later records, which are surely data.
    fn kinds(&self) -> Vec<Content> {
        let full: Vec<&Record> = self.records.iter().filter(|record| record.cells.len() == self.width).collect();
        let later = &full[full.len() / 2..];
        let count = |column: usize, content| later.iter().filter(|record| record.contents[column] == content).count();
        let kind = |column| match (count(column, Content::Number), count(column, Content::Word)) {
            (0, 0) => Content::Nothing,
            (numbers, words) if numbers >= words => Content::Number,
            _ => Content::Word,
        };
        (0..self.width).map(kind).collect()
    }

    /// The record that the table starts with, and whether it is a header.
    fn top(&self, kinds: &[Content]) -> (usize, bool) {
        let in_numeric = |record: &Record, content| {
            record
                .contents
                .iter()
                .zip(kinds)
                .filter(|&(&found, &kind)| kind == Content::Number && found == content)
                .count()
        };
        let ranges = |record: &Record| record.cells.len() + 1 >= self.width && record.filled() > self.width.min(2) - 1;
        if !kinds.contains(&Content::Number) {
            // With only words to go by, a header is a line whose words never come again in their columns.
            let first = self.records.iter().position(ranges).unwrap_or(0);
            let repeats = (0..self.width).any(|column| self.comes_again(first, column));
            return (first, !repeats && self.records[first].count(Content::Word) > 0);
        }
        let is_data = |record: &Record| {
            let (numbers, words) = (in_numeric(record, Content::Number), in_numeric(record, Content::Word));
            let is_whole = record.cells.len() == self.width;
            let is_note = record.contents[0] == Content::Word && kinds[0] != Content::Word && record.filled() <= 2;
            let has_only_gaps = is_whole && words == 0 && (record.filled() > 2 || record.count(Content::Word) == 0);
            (numbers > words && (is_whole || numbers > 1) && !is_note) || has_only_gaps
        };
        let data = self.records.iter().position(is_data).unwrap_or(self.records.len() - 1);
        let distinct =
            |record: &Record| record.cells.iter().filter(|cell| !cell.is_empty()).collect::<HashSet<_>>().len();
        let above = self.records[..data].iter().enumerate().rev();
        let header = above.filter(|(_, record)| ranges(record)).max_by_key(|(_, record)| distinct(record));
        if let Some((at, record)) = header
            && 2 * (record.cells.len() - record.count(Content::Nothing)) > self.records[data].filled()
        {
            // A row with one stray word is no header: its other cells come again below.
            let is_telling = |&column: &usize| kinds.get(column) == Some(&Content::Word) || column + 1 == self.width;
            let is_row = in_numeric(record, Content::Word) <= 1
                && (0..record.filled()).filter(is_telling).any(|column| self.comes_again(at, column));
            return (at, !is_row);
        }
        let is_sparse_row =
            |record: &&Record| record.cells.len() == self.width && in_numeric(record, Content::Word) == 0;
        let first = data - self.records[..data].iter().rev().take_while(is_sparse_row).count();
        // Columns may be numbered, as pandas does where they have no names, or be years before a named label.
        let (record, last) = (&self.records[first], self.records[first].cells.len() - 1);
        let names_label = record.contents[last] == Content::Word && !self.comes_again(first, last);
        let is_header = match record.run() {
            Some((0, 4..)) => true,
            Some((0, 3)) => names_label,
            Some((_, 2..)) => names_label && kinds.get(last) == Some(&Content::Number),
            _ => false,
        };
        (first, is_header)
    }

    /// The same for a file to predict for, of which no line may be passed over if it could be a row.
    fn top_for(&self, expected: &Expected, (top, is_header): (usize, bool), kinds: &[Content]) -> (usize, bool) {
        let is_named = |record: &Record| {
            let mut names = record.cells.iter().zip(&record.contents).filter(|(cell, _)| (expected.is_name)(cell));
            let count = names.clone().count();
            // Names that are numbers could be values, unless they are all there.
            2 * count > expected.widths[0]
                && (count >= expected.widths[0] || names.any(|name| *name.1 == Content::Word))
        };
        let candidates = &self.records[..self.records.len().min(top + LEAST_RECORDS)];
        let could_be_top = |at: usize| candidates[at].count(Content::Word) > 0 || at <= top;
        if let Some(at) = (0..candidates.len()).find(|&at| could_be_top(at) && is_named(&candidates[at])) {
            return (at, true);
        }
        let record = &self.records[top];
        let numeric = || record.contents.iter().zip(kinds).filter(|(_, kind)| **kind == Content::Number);
        let words = numeric().filter(|(content, _)| **content == Content::Word).count();
        let is_whole = |record: &Record| record.cells.iter().all(|cell| cell.parse::<u32>().is_ok());
        let names_numbers = 2 * words > numeric().count()
            || (record.count(Content::Word) <= 1
                && record.run().is_some()
                && !self.records[top + 1..].iter().any(is_whole));
        let is_row = record.cells.iter().any(|cell| (expected.is_category)(cell));
        // Without numbers to go by, only a model with names can tell that a line is no row: by the error it gives.
        let is_sure = names_numbers || (expected.has_names && numeric().count() == 0);
        if is_header && is_sure && !is_row { (top, true) } else { (0, false) }
    }

    /// Whether a later record has the same value in this column.
    fn comes_again(&self, record: usize, column: usize) -> bool {
        let mut cells = self.records.iter().skip(record).map(|record| record.cells.get(column));
        cells.next().flatten().is_some_and(|first| !first.is_empty() && cells.any(|cell| cell == Some(first)))
    }
}

/// The decimal mark of the numbers that can be read in only one way, if they agree.
fn decimal(rows: &[Record], kinds: &[Content]) -> Option<Decimal> {
    let numeric = rows.iter().flat_map(|row| row.cells.iter().zip(kinds)).filter(|(_, kind)| **kind == Content::Number);
    let marked = numeric.filter(|(cell, _)| cell.contains(['.', ',']));
    let mut marks = marked.filter_map(|(cell, _)| cell::amount(cell)?.only_mark());
    marks.next().filter(|&first| marks.all(|mark| mark == first))
}

fn fields(cell: &str, decimal: Option<Decimal>, separator: u8) -> Fields {
    let is_doubtful =
        || decimal.is_none() && separator == b';' && cell::amount(cell).is_some_and(|it| it.is_ambiguous());
    if cell::number(cell, decimal).is_none() || number::is_zero_padded(cell.as_bytes()) || is_doubtful() {
        Fields::Words
    } else if cell.parse::<i128>().is_ok() || cell::is_missing(cell) {
        Fields::Integers
    } else {
        Fields::Numbers
    }
}

/// Whether the first line shows that the file is nothing but a model's one feature. Its commas and spaces are then
/// parts of the values.
fn is_one_column(text: &[u8], at: usize, expected: &Expected) -> bool {
    let mut cursor = Cursor { text, at, separator: NO_SEPARATOR };
    let first =
        (expected.widths[0] == 1 && cursor.next_record(text.len(), false)).then(|| cursor.field().ok()).flatten();
    first.map(|field| cell::clean(&field.text())).is_some_and(|word| {
        let has_commas = expected.decimal == Some(Decimal::Comma) && cell::number(&word, expected.decimal).is_some();
        has_commas || (expected.is_name)(&word) || (expected.is_category)(&word)
    })
}

impl Layout {
    pub fn new(text: &[u8], dialect: &Dialect, expected: Option<&Expected>) -> Result<Self> {
        let skipped = dialect.skip_lines.unwrap_or(0);
        let from = std::iter::once(0).chain(input::line_starts(text)).nth(skipped).unwrap_or(text.len());
        let lone = expected.is_some_and(|expected| is_one_column(text, from, expected)).then_some(NO_SEPARATOR);
        let sample = (dialect.separator.or(lone))
            .map_or_else(|| Sample::best(text, from), |given| Sample::new(text, from, given));
        if let (Some((at, problem)), ..LEAST_RECORDS) = (sample.fault, sample.records.len()) {
            return Err(Error::Data(format!("line {}: {problem}", input::line_of(text, at))));
        }
        ensure!(!sample.records.is_empty(), Data, "there are no rows: the file is empty");
        check_size(0, sample.width)?;
        let kinds = sample.kinds();
        let guess = sample.top(&kinds);
        let (mut top, found) = match expected {
            Some(expected) if dialect.header != Some(true) => sample.top_for(expected, guess, &kinds),
            _ => guess,
        };
        let has_header = dialect.header.unwrap_or(found);
        if dialect.skip_lines.is_some() || has_header != found {
            top = 0;
        }
        let (first, rows) = (&sample.records[top], &sample.records[top + usize::from(has_header)..]);

        let filled = rows.iter().map(Record::filled).max().unwrap_or(0).min(sample.width);
        let header = if has_header {
            let mut names = first.cells[..first.filled().max(1)].to_vec();
            // R gives the column of row names no field in the header.
            if first.cells.len() + 1 == sample.width && filled == sample.width {
                names.insert(0, String::new());
            }
            names.resize(names.len().max(filled), String::new());
            Header { width: names.len(), names: Some(names) }
        } else {
            let is_expected = expected.is_some_and(|expected| expected.widths.contains(&sample.width));
            let ends_in_separator = filled < sample.width && sample.width > 1 && !is_expected;
            Header { width: sample.width - usize::from(ends_in_separator), names: None }
        };
        check_size(0, header.width)?;
        let decimal = dialect.decimal.or_else(|| decimal(rows, &kinds));
        let widest = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.cells.get(column));
            cells.map(|cell| fields(cell, decimal, sample.separator)).max().unwrap_or(Fields::Numbers)
        };
        Ok(Self {
            separator: sample.separator,
            decimal,
            // Without a header, rows of bare separators may come before the first that was sampled.
            start: if has_header {
                first.range.end
            } else {
                top.checked_sub(1).map_or(from, |above| sample.records[above].range.end)
            },
            lines_above: input::line_of(text, first.range.start) - 1,
            columns: (0..header.width).map(widest).collect(),
            header,
        })
    }
}
