//! One parallel pass over the rows.
//!
//! The text is cut at line ends, and each chunk writes straight into its part of the columns. A cut may fall inside
//! a quoted field; then the chunk before it ends late, and the next is read again from there.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use foldhash::HashMap;

use super::Csv;
use super::cursor::{Cursor, Field};
use crate::memory::try_zeroed;
use crate::table::column::{Dictionary, Words};
use crate::table::input::{self, is_line_end};
use crate::table::{Decimal, cell, check_size, number};
use crate::{Error, Result, Threads};

/// The least and the most bytes of a chunk. Each has to learn a column's words anew, so longer is quicker.
const CHUNK_BYTES: [usize; 2] = [1 << 20, 16 << 20];

/// A number of more bytes than this may have more digits than f32 keeps.
const SHORT_NUMBER_BYTES: usize = 7;

/// How a column's fields are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    Skip,
    Words,
    Numbers(Spelling),
}

/// Which fields are numbers beyond doubt. With any other, the column has to be read as words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spelling {
    /// Without one, numbers have a point and no marks between their thousands.
    pub decimal: Option<Decimal>,
    /// Another mark, under which a number must not have another value.
    pub rival: Option<Decimal>,
    /// Whether `038` may be a code.
    pub may_be_codes: bool,
}

impl Spelling {
    /// NaN for a word.
    #[inline(never)]
    fn read(self, field: Field, seen: &mut Seen) -> f64 {
        if seen.word {
            return f64::NAN;
        }
        let text = field.text();
        let number = self.number(&text);
        (seen.word, seen.comma) = (number.is_none(), seen.comma || text.contains(','));
        number.unwrap_or(f64::NAN)
    }

    fn number(self, text: &str) -> Option<f64> {
        let is_code = self.may_be_codes && number::is_zero_padded(text.trim_start_matches([' ', '\'']).as_bytes());
        let value = cell::number(text, self.decimal).filter(|_| !is_code)?;
        let other = self.rival.and_then(|rival| cell::number(text, Some(rival)));
        other.is_none_or(|other| other.total_cmp(&value).is_eq()).then_some(value)
    }
}

/// What the fields of a column of numbers were like.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// Whether any was no number.
    pub word: bool,
    /// Whether any was long.
    pub long_number: bool,
    /// Whether any had a comma.
    pub comma: bool,
}

/// A column after the pass: the bits of its numbers, or its codes.
pub struct Scanned {
    pub column: Words,
    pub seen: Seen,
}

#[derive(Default)]
struct Tally<'a> {
    dictionary: Dictionary<Field<'a>>,
    /// The codes of the short texts that have proved to be whole fields.
    known: HashMap<u128, u32>,
    seen: Seen,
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

struct Chunk<'a> {
    rows: usize,
    end: usize,
    tallies: Vec<Tally<'a>>,
    /// Where the records start that were passed over for their number of fields.
    ragged: Vec<usize>,
}

enum Fault {
    /// A record has too few or too many fields.
    Ragged,
    /// Where a record starts that cannot be split into fields, and why.
    Unreadable(usize, &'static str),
}

/// The most records that can start in a chunk: its lines that are not empty.
fn most_records(text: &[u8], width: usize) -> usize {
    let blocks = text.chunks(128).zip(text[1..].chunks(128));
    let starts = |(a, b): (&[u8], &[u8])| {
        a.iter().zip(b).map(|(&a, &b)| u8::from(is_line_end(a) & !is_line_end(b))).fold(0, u8::wrapping_add)
    };
    1 + blocks.map(|block| usize::from(starts(block))).sum::<usize>().min(text.len() / width)
}

impl Csv<'_> {
    pub(super) fn scan(&self, plans: &[Plan], threads: Threads) -> Result<Vec<Scanned>> {
        let width = plans.len();
        let size = (self.text.len() / (8 * threads.count())).clamp(CHUNK_BYTES[0], CHUNK_BYTES[1]);
        let ranges = input::chunks(&self.text, self.layout.start, size.max(1024 * width))?;
        let capacities = threads.map(&ranges, |range| most_records(&self.text[range.clone()], width));
        let capacity = capacities.iter().sum();
        check_size(capacity, width)?;
        let allocate = |&plan| try_zeroed(if plan == Plan::Skip { 0 } else { capacity });
        let mut columns: Vec<Vec<u32>> = plans.iter().map(allocate).collect::<Result<_>>()?;
        let mut unclaimed: Vec<&mut [u32]> = columns.iter_mut().map(Vec::as_mut_slice).collect();
        let mut claim =
            |&capacity| unclaimed.iter_mut().map(|rest| rest.split_off_mut(..capacity).unwrap_or_default()).collect();
        let mut parts: Vec<Vec<&mut [u32]>> = capacities.iter().map(&mut claim).collect();

        let guesses =
            threads.map(ranges.iter().zip(&mut parts), |(range, out)| self.read_chunk(range.clone(), plans, out));
        let (mut at, mut rows, mut ragged) = (self.layout.start, Vec::new(), Vec::new());
        let mut tallies: Vec<Vec<Tally>> = plans.iter().map(|_| Vec::new()).collect();
        for ((range, out), guess) in ranges.iter().zip(&mut parts).zip(guesses) {
            let chunk = if at == range.start { guess } else { self.read_chunk(at..range.end, plans, out) };
            let chunk = chunk.map_err(|fault| {
                let Fault::Unreadable(at, problem) = fault else { unreachable!("ragged records are passed over") };
                Error::Data(format!("line {}: {problem}", input::line_of(&self.text, at)))
            })?;
            ragged.extend(chunk.ragged);
            at = chunk.end;
            rows.push(chunk.rows);
            tallies.iter_mut().zip(chunk.tallies).for_each(|(all, tally)| all.push(tally));
        }
        self.ragged.get_or_init(|| ragged);
        let join = |((cells, tallies), &plan)| join(cells, tallies, plan, &capacities, &rows);
        Ok(threads.for_work(capacity * width).map(columns.into_iter().zip(tallies).zip(plans), join))
    }

    fn read_chunk(&self, range: Range<usize>, plans: &[Plan], out: &mut [&mut [u32]]) -> Result<Chunk<'_>, Fault> {
        let mut read = |counts_fields| dispatch!(Level::new(), simd => self.read_chunk_with(simd, range.clone(), plans, out, counts_fields));
        match read(false) {
            Err(Fault::Ragged) => read(true),
            outcome => outcome,
        }
    }

    /// If it `counts_fields` first, it passes over the ragged ones.
    #[inline(always)]
    fn read_chunk_with<S: Simd>(
        &self,
        simd: S,
        range: Range<usize>,
        plans: &[Plan],
        out: &mut [&mut [u32]],
        counts_fields: bool,
    ) -> Result<Chunk<'_>, Fault> {
        let (mut cursor, mut row, mut ragged) = (Cursor { at: range.start, ..self.cursor() }, 0, Vec::new());
        let mut tallies: Vec<Tally> = plans.iter().map(|_| Tally::default()).collect();
        while cursor.next_record(range.end, self.keep_bare) {
            let start = cursor.at;
            let fault = |problem| Fault::Unreadable(start, problem);
            if counts_fields {
                if !cursor.pass_record(plans.len()).map_err(fault)? {
                    ragged.push(start);
                    continue;
                }
                cursor.at = start;
            }
            let mut more = true;
            for ((plan, out), tally) in plans.iter().zip(out.iter_mut()).zip(&mut tallies) {
                if !more {
                    return Err(Fault::Ragged);
                }
                let value = match *plan {
                    Plan::Skip => cursor.field().map(|_| 0).map_err(fault)?,
                    Plan::Words => tally.word(simd, &mut cursor).map_err(fault)?,
                    Plan::Numbers(spelling) => {
                        let (from, has_points) = (cursor.at, spelling.decimal != Some(Decimal::Comma));
                        let plain =
                            if has_points & spelling.rival.is_none() { cursor.plain_number(simd) } else { None };
                        let number = match plain {
                            Some(number) => number,
                            None => spelling.read(cursor.field().map_err(fault)?, &mut tally.seen),
                        };
                        tally.seen.long_number |= cursor.at - from > SHORT_NUMBER_BYTES;
                        (number as f32).to_bits()
                    }
                };
                // Only a record that is too short can lack room.
                if let Some(cell) = out.get_mut(row) {
                    *cell = value;
                }
                more = cursor.next_field();
            }
            while more {
                if !cursor.field().map_err(fault)?.is_empty() {
                    return Err(Fault::Ragged);
                }
                more = cursor.next_field();
            }
            row += 1;
        }
        Ok(Chunk { rows: row, end: cursor.at, tallies, ragged })
    }
}

/// Closes the gaps between the chunks' parts of a column, and gives their words common codes.
fn join(mut cells: Vec<u32>, tallies: Vec<Tally>, plan: Plan, capacities: &[usize], rows: &[usize]) -> Scanned {
    let (mut from, mut to, mut dictionary, mut seen) = (0, 0, Dictionary::default(), Seen::default());
    for ((tally, capacity), rows) in tallies.into_iter().zip(capacities).zip(rows).filter(|_| plan != Plan::Skip) {
        if from != to {
            cells.copy_within(from..from + rows, to);
        }
        if plan == Plan::Words {
            let codes: Vec<u32> = tally.dictionary.into_keys().map(|field| dictionary.code(&field)).collect();
            cells[to..to + rows].iter_mut().for_each(|code| *code = codes[*code as usize]);
        }
        seen.word |= tally.seen.word;
        seen.long_number |= tally.seen.long_number;
        seen.comma |= tally.seen.comma;
        (from, to) = (from + capacity, to + rows);
    }
    cells.truncate(to);
    let words = dictionary.into_keys().map(|field: Field| cell::clean(&field.text())).collect();
    Scanned { column: Words { codes: cells, words, ..Words::default() }, seen }
}
