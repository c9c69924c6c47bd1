//! One parallel pass over the rows.
//!
//! The text is cut at line ends, and each stretch writes straight into its part of the columns. A cut may fall inside
//! a quoted field; then the stretch before it ends late, and the next is read again from there.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use foldhash::HashMap;

use super::Csv;
use super::cursor::{Cursor, Field};
use crate::memory::try_zeroed;
use crate::table::column::{Dictionary, Want, Words};
use crate::table::input::{self, is_line_end};
use crate::table::{Decimal, cell, check_size};
use crate::{Error, Result, Threads};

/// The least and the most bytes of a stretch. Each has to learn a column's words anew, so longer is quicker.
const STRETCH_BYTES: [usize; 2] = [1 << 20, 16 << 20];

/// The words in a column that was read as numbers.
#[derive(Clone, Copy, Default)]
pub struct Strays<'a> {
    pub count: usize,
    pub first: Option<(usize, Field<'a>)>,
}

/// A column after the pass: the bits of its numbers, or its codes.
pub struct Scanned<'a> {
    pub column: Words,
    pub strays: Strays<'a>,
}

#[derive(Default)]
struct Tally<'a> {
    dictionary: Dictionary<Field<'a>>,
    /// The codes of the short texts that have proved to be whole fields.
    known: HashMap<u128, u32>,
    strays: Strays<'a>,
}

impl<'a> Tally<'a> {
    #[inline(always)]
    fn word<S: Simd>(&mut self, simd: S, cursor: &mut Cursor<'a>) -> Result<u32, &'static str> {
        let Some(short) = cursor.short(simd) else { return Ok(self.dictionary.code(&cursor.field()?)) };
        let (key, end) = (short.key(), cursor.at + short.len);
        if let Some(&code) = self.known.get(&key) {
            cursor.at = end;
            return Ok(code);
        }
        let code = self.dictionary.code(&cursor.field()?);
        self.known.extend((cursor.at == end).then_some((key, code)));
        Ok(code)
    }
}

struct Stretch<'a> {
    rows: usize,
    end: usize,
    tallies: Vec<Tally<'a>>,
}

/// Where a record starts, and what is wrong with it.
type Fault = (usize, String);

/// The most records that can start in a stretch: its lines that are not empty.
fn most_records(text: &[u8], width: usize) -> usize {
    let blocks = text.chunks(128).zip(text[1..].chunks(128));
    let starts = |(a, b): (&[u8], &[u8])| {
        a.iter().zip(b).map(|(&a, &b)| u8::from(is_line_end(a) & !is_line_end(b))).fold(0, u8::wrapping_add)
    };
    1 + blocks.map(|block| usize::from(starts(block))).sum::<usize>().min(text.len() / width)
}

impl<'a> Csv<'a> {
    /// Reads as words the columns that are wanted so, and all others that are wanted as numbers.
    pub(super) fn scan(&self, wants: &[Want], threads: Threads) -> Result<Vec<Scanned<'a>>> {
        let width = wants.len();
        let size = (self.text.len() / (8 * threads.count())).clamp(STRETCH_BYTES[0], STRETCH_BYTES[1]);
        let spans = input::stretches(self.text, self.layout.start, size.max(1024 * width))?;
        let rooms = threads.map(&spans, |span| most_records(&self.text[span.clone()], width));
        let room = rooms.iter().sum();
        check_size(room, width)?;
        let allocate = |&want| try_zeroed(if want == Want::Skip { 0 } else { room });
        let mut columns: Vec<Vec<u32>> = wants.iter().map(allocate).collect::<Result<_>>()?;
        let mut unclaimed: Vec<&mut [u32]> = columns.iter_mut().map(Vec::as_mut_slice).collect();
        let mut claim =
            |&room| unclaimed.iter_mut().map(|rest| rest.split_off_mut(..room).unwrap_or_default()).collect();
        let mut parts: Vec<Vec<&mut [u32]>> = rooms.iter().map(&mut claim).collect();

        let guesses = threads.map(spans.iter().zip(&mut parts), |(span, out)| self.stretch(span.clone(), wants, out));
        let (mut at, mut rows) = (self.layout.start, Vec::new());
        let mut tallies: Vec<Vec<Tally>> = wants.iter().map(|_| Vec::new()).collect();
        for ((span, out), guess) in spans.iter().zip(&mut parts).zip(guesses) {
            let stretch = if at == span.start { guess } else { self.stretch(at..span.end, wants, out) };
            let stretch = stretch
                .map_err(|(at, problem)| Error::Data(format!("line {}: {problem}", input::line_of(self.text, at))))?;
            at = stretch.end;
            rows.push(stretch.rows);
            tallies.iter_mut().zip(stretch.tallies).for_each(|(all, tally)| all.push(tally));
        }
        let join = |((cells, tallies), &want)| join(cells, tallies, want, &rooms, &rows);
        Ok(threads.for_work(room * width).map(columns.into_iter().zip(tallies).zip(wants), join))
    }

    fn stretch(&self, span: Range<usize>, wants: &[Want], out: &mut [&mut [u32]]) -> Result<Stretch<'a>, Fault> {
        dispatch!(Level::new(), simd => self.stretch_with(simd, span, wants, out))
    }

    #[inline(always)]
    fn stretch_with<S: Simd>(
        &self,
        simd: S,
        span: Range<usize>,
        wants: &[Want],
        out: &mut [&mut [u32]],
    ) -> Result<Stretch<'a>, Fault> {
        let (mut cursor, decimal) = (Cursor { at: span.start, ..self.cursor() }, self.layout.decimal);
        let has_points = decimal != Some(Decimal::Comma);
        let mut tallies: Vec<Tally> = wants.iter().map(|_| Tally::default()).collect();
        let mut row = 0;
        while cursor.next_record(span.end, self.keep_bare) {
            let start = cursor.at;
            let fault = |problem: &str| (start, problem.to_owned());
            let mut more = true;
            for ((&want, out), tally) in wants.iter().zip(out.iter_mut()).zip(&mut tallies) {
                if !more {
                    return Err(self.wrong_width(start));
                }
                let value = match want {
                    Want::Skip => cursor.field().map(|_| 0).map_err(fault)?,
                    Want::Words => tally.word(simd, &mut cursor).map_err(fault)?,
                    Want::Numbers | Want::Either => {
                        let plain = if has_points { cursor.plain_number(simd) } else { None };
                        let number = match plain {
                            Some(number) => number,
                            None => tally.strays.number(cursor.field().map_err(fault)?, decimal, row),
                        };
                        (number as f32).to_bits()
                    }
                };
                // Only a record that is too short can lack room, and it ends in an error.
                if let Some(cell) = out.get_mut(row) {
                    *cell = value;
                }
                more = cursor.next_field();
            }
            while more {
                if !cursor.field().map_err(fault)?.is_empty() {
                    return Err(self.wrong_width(start));
                }
                more = cursor.next_field();
            }
            row += 1;
        }
        Ok(Stretch { rows: row, end: cursor.at, tallies })
    }

    #[cold]
    fn wrong_width(&self, at: usize) -> Fault {
        let fields = Cursor { at, ..self.cursor() }.record(crate::table::MAX_TABLE_COLUMNS).unwrap_or_default();
        let first = fields.first().map(|field| cell::quote(&field.text())).unwrap_or_default();
        let (found, width) = (fields.len(), self.layout.header.width);
        (at, format!("the table has {width} columns, but this line, which starts with {first}, has {found}"))
    }
}

impl<'a> Strays<'a> {
    #[inline(never)]
    fn number(&mut self, field: Field<'a>, decimal: Option<Decimal>, row: usize) -> f64 {
        cell::number(&field.text(), decimal).unwrap_or_else(|| {
            self.count += 1;
            self.first.get_or_insert((row, field));
            f64::NAN
        })
    }
}

/// Closes the gaps between the stretches' parts of a column, and gives their words common codes.
fn join<'a>(mut cells: Vec<u32>, tallies: Vec<Tally<'a>>, want: Want, rooms: &[usize], rows: &[usize]) -> Scanned<'a> {
    let (mut from, mut to, mut dictionary, mut strays) = (0, 0, Dictionary::default(), Strays::default());
    for ((tally, room), rows) in tallies.into_iter().zip(rooms).zip(rows).filter(|_| want != Want::Skip) {
        if from != to {
            cells.copy_within(from..from + rows, to);
        }
        if want == Want::Words {
            let codes: Vec<u32> = tally.dictionary.into_keys().map(|field| dictionary.code(&field)).collect();
            cells[to..to + rows].iter_mut().for_each(|code| *code = codes[*code as usize]);
        }
        strays.count += tally.strays.count;
        strays.first = strays.first.or(tally.strays.first.map(|(row, field)| (to + row, field)));
        (from, to) = (from + room, to + rows);
    }
    cells.truncate(to);
    let words = dictionary.into_keys().map(|field: Field| cell::clean(&field.text())).collect();
    Scanned { column: Words { codes: cells, words }, strays }
}
