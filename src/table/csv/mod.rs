//! CSV, TSV and other delimited text.

mod cursor;
mod layout;
mod scan;
mod short;

use std::borrow::Cow;
use std::sync::OnceLock;

use cursor::{Cursor, NO_SEPARATOR, SPACES};
use layout::{Fields, Layout};
use scan::{Plan, Spelling};

use super::column::{Column, Floats, Numbers, Want};
use super::{Decimal, Dialect, Header, MAX_TABLE_COLUMNS, Marks, Reader, Source, cell, input};
use crate::{Result, Threads};

/// What a model knows of a file that it is to predict for.
pub struct Expected<'a> {
    /// The number of its features, and that of its training file's columns.
    pub widths: [usize; 2],
    pub has_names: bool,
    pub is_name: &'a dyn Fn(&str) -> bool,
    pub is_category: &'a dyn Fn(&str) -> bool,
    /// The decimal mark of its first feature.
    pub decimal: Option<Decimal>,
}

pub struct Csv<'a> {
    text: Cow<'a, [u8]>,
    layout: Layout,
    given_decimal: Option<Decimal>,
    /// In a file to predict for, bare separators are a row with every value missing.
    keep_bare: bool,
    /// Where the records start that have too few or too many fields.
    ragged: OnceLock<Vec<usize>>,
}

impl<'a> Csv<'a> {
    pub fn open(text: &'a [u8], dialect: &Dialect, expected: Option<&Expected>) -> Result<Self> {
        let (mut layout, keep_bare) = (Layout::new(text, dialect, expected)?, expected.is_some());
        let mut text = Cow::Borrowed(text);
        if keep_bare && layout.header.width == 1 {
            (text, layout.start) = (quote_empty_lines(&text, &layout).into(), 0);
        }
        Ok(Self { text, layout, given_decimal: dialect.decimal, keep_bare, ragged: OnceLock::new() })
    }

    fn cursor(&self) -> Cursor<'_> {
        Cursor { text: &self.text, at: self.layout.start, separator: self.layout.separator }
    }

    fn plan(&self, want: Want, fields: Fields) -> Plan {
        let decimal = self.layout.decimal;
        match want {
            Want::Skip => Plan::Skip,
            Want::Any if fields != Fields::Words => {
                Plan::Numbers(Spelling { decimal, rival: None, may_be_codes: true })
            }
            Want::Numbers(stored) if fields != Fields::Words || stored.or(decimal).is_some() => {
                let rival =
                    stored.filter(|&stored| self.given_decimal.is_none() && decimal.is_some_and(|own| own != stored));
                Plan::Numbers(Spelling { decimal: decimal.or(stored), rival, may_be_codes: false })
            }
            _ => Plan::Words,
        }
    }
}

/// With one column, a row whose value is missing is an empty line. This gives each such row an empty field, and
/// empties the lines above the rows, so that every line keeps its number.
fn quote_empty_lines(text: &[u8], layout: &Layout) -> Vec<u8> {
    let has_names = layout.header.names.is_some();
    let above = if has_names { layout.lines_above + 1 } else { input::line_of(text, layout.start) - 1 };
    let starts: Vec<usize> = [0].into_iter().chain(input::line_starts(text)).chain([text.len()]).collect();
    let mut quoted = vec![b'\n'; above];
    for line in starts.windows(2).skip(above).map(|ends| &text[ends[0]..ends[1]]).filter(|line| !line.is_empty()) {
        quoted.extend_from_slice(if line.trim_ascii().is_empty() { b"\"\"\n" } else { line });
    }
    quoted
}

impl Source for Csv<'_> {
    fn header(&self) -> &Header {
        &self.layout.header
    }

    fn place(&self, row: usize) -> String {
        let (mut cursor, mut passed) = (self.cursor(), 0);
        while cursor.next_record(self.text.len(), self.keep_bare) {
            let start = cursor.at;
            let Ok(is_row) = cursor.pass_record(self.layout.header.width) else { break };
            if is_row && passed == row {
                cursor.at = start;
                break;
            }
            passed += usize::from(is_row);
        }
        format!("line {}", input::line_of(&self.text, cursor.at))
    }
}

impl Reader for Csv<'_> {
    fn format(&self) -> String {
        let Layout { separator, decimal, header, lines_above, .. } = &self.layout;
        let mut parts = vec![match *separator {
            b'\t' => "text separated by tabs".into(),
            SPACES => "text separated by spaces".into(),
            NO_SEPARATOR => "one column of text".into(),
            other => format!("text separated by {:?}", char::from(other)),
        }];
        parts.push(if header.names.is_some() { "with a header" } else { "no header" }.into());
        parts.extend((*decimal == Some(Decimal::Comma)).then(|| "decimal commas".into()));
        parts.extend((*lines_above > 0).then(|| format!("starting on line {}", lines_above + 1)));
        parts.join(", ")
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let plans: Vec<Plan> =
            wants.iter().zip(&self.layout.columns).map(|(&want, &kind)| self.plan(want, kind)).collect();
        let (mut columns, mut again) = (Vec::new(), vec![Want::Skip; wants.len()]);
        for (at, scanned) in self.scan(&plans, threads)?.into_iter().enumerate() {
            columns.push(match plans[at] {
                Plan::Skip => Column::Skipped,
                Plan::Words => Column::Words(scanned.column),
                Plan::Numbers(_) if scanned.seen.word => {
                    again[at] = Want::Words;
                    Column::Skipped
                }
                Plan::Numbers(Spelling { decimal, .. }) => {
                    let is_integer = self.layout.columns[at] == Fields::Integers;
                    Column::Numbers(Numbers {
                        values: Floats::Owned(bytemuck::cast_vec(scanned.column.codes)),
                        is_integer,
                        is_rounded: scanned.seen.long_number,
                        decimal: self
                            .marks()
                            .to_store(decimal.or((!is_integer).then_some(Decimal::Point)), scanned.seen.comma),
                    })
                }
            });
        }
        if again.contains(&Want::Words) {
            let words = self.read(&again, threads)?.into_iter().enumerate().filter(|(at, _)| again[*at] == Want::Words);
            words.for_each(|(at, column)| columns[at] = column);
        }
        Ok(columns)
    }

    fn marks(&self) -> Marks {
        Marks {
            given: self.given_decimal,
            of_table: self.layout.decimal,
            points_may_group: self.layout.separator == b';',
        }
    }

    fn skipped_lines(&self) -> Option<String> {
        let (&at, later) = self.ragged.get()?.split_first()?;
        let fields = Cursor { at, ..self.cursor() }.record(MAX_TABLE_COLUMNS).unwrap_or_default();
        let first = fields.first().map(|field| cell::quote(&field.text())).unwrap_or_default();
        let (line, found, width) = (input::line_of(&self.text, at), fields.len(), self.layout.header.width);
        let mut text = format!(
            "line {line}: the table has {width} columns, but this line, which starts with {first}, has {found}"
        );
        if at == self.layout.start && self.layout.header.names.is_none() {
            text += ". If it is a title, add --skip-lines";
        }
        if let Some(&next) = later.first() {
            text +=
                &format!(". {} more lines do not fit, from line {} on", later.len(), input::line_of(&self.text, next));
        }
        Some(text)
    }
}
