//! Dates and times that are written as text.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::column::{Column, Words};
use super::problems::{Problem, Remedy};
use super::{DateOrder, cell};

/// The integers that may be dates such as 20240131.
pub const COMPACT_DATES: RangeInclusive<f32> = 1.9e7..=2.101e7;
/// So many of a column's words show whether it holds dates.
const SAMPLE_WORDS: usize = 32;

/// The dates that can be read in one way. Those without a day stand for the first of the month.
const DATES: [&str; 23] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d/%b/%Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%a %b %d %H:%M:%S %Y",
    "%Y-%m",
    "%Y/%m",
    "%b-%Y",
    "%b %Y",
    "%B %Y",
];
const DAY_FIRST: [&str; 6] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"];
const MONTH_FIRST: [&str; 6] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%H%M%S", "%H"];
const CLOCKS_OF_12_HOURS: [&str; 3] = ["%I:%M:%S%.f %p", "%I:%M %p", "%I %p"];

/// What a time says of its zone. Only times with the same can be put in order.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Zone<'a> {
    Unsaid,
    /// An offset from UTC, which has been subtracted.
    Offset,
    /// An abbreviation, which does not tell the offset: CST is both in China and in Chicago.
    Named(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Moment<'a> {
    /// From the start of 1970.
    seconds: f64,
    zone: Zone<'a>,
}

struct Parser {
    order: DateOrder,
    /// The format of the last date, which the next most likely has too.
    last: usize,
    /// Whether any date has depended on the order.
    used_order: bool,
}

impl Parser {
    fn new(order: DateOrder) -> Self {
        Self { order, last: 0, used_order: false }
    }

    fn parse<'a>(&mut self, word: &'a str) -> Option<Moment<'a>> {
        if word.len() < 6 || word.bytes().filter(u8::is_ascii_digit).count() < 3 {
            return None;
        }
        let ordered = if self.order == DateOrder::DayFirst { &DAY_FIRST } else { &MONTH_FIRST };
        let format = |at: usize| DATES.get(at).unwrap_or_else(|| &ordered[at - DATES.len()]);
        let mut candidates = [self.last].into_iter().chain(0..DATES.len() + ordered.len());
        let (at, (start, rest)) = candidates.find_map(|at| Some((at, date(format(at), word)?)))?;
        let (time, rest) = if rest.is_empty() { (start.time(), rest) } else { clock(rest)? };
        let (offset, zone) = zone(rest.trim())?;
        (self.last, self.used_order) = (at, self.used_order || at >= DATES.len());
        let seconds = start.date().to_datetime(time).duration_since(jiff::civil::date(1970, 1, 1).into());
        Some(Moment { seconds: seconds.as_secs_f64() - f64::from(offset), zone })
    }
}

/// The date that a word starts with, and what follows the separator after it.
fn date<'a>(format: &str, word: &'a str) -> Option<(DateTime, &'a str)> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, word).ok()?;
    let (year, rest) = (parts.year()?, word.get(length..)?);
    // Codes and version numbers must not pass for dates.
    let is_likely = match (format, parts.day()) {
        ("%Y%m%d", _) => length == 8 && (1900..=2100).contains(&year),
        ("%d.%m.%y" | "%m.%d.%y", _) => length == 8,
        (_, None) => rest.is_empty() && (1900..=2100).contains(&year),
        _ => year >= 1000 || word.starts_with("0001-01-01"),
    };
    let date = Date::new(year, parts.month()?, parts.day().unwrap_or(1)).ok().filter(|_| is_likely)?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(['T', ' ', ',', ':', '_'])?.trim_start() };
    let time = parts.hour().map_or(Ok(Time::midnight()), |_| parts.to_time()).ok()?;
    Some((date.to_datetime(time), rest))
}

/// The time of day that a text starts with, and what follows it.
fn clock(text: &str) -> Option<(Time, &str)> {
    let may_have_12_hours = text.contains(['m', 'M']);
    CLOCKS_OF_12_HOURS.iter().filter(|_| may_have_12_hours).chain(&CLOCKS).find_map(|format| {
        let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((parts.to_time().ok()?, text.get(length..)?))
    })
}

/// The seconds ahead of UTC, and what kind of zone that is.
fn zone(text: &str) -> Option<(i32, Zone<'_>)> {
    let offset = ["UTC", "GMT", "Z", "z"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if offset.is_empty() {
        return Some((0, if text.is_empty() { Zone::Unsaid } else { Zone::Offset }));
    }
    if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'/' || byte == b'_') {
        return (!["am", "pm"].contains(&&*text.to_lowercase())).then_some((0, Zone::Named(text)));
    }
    // A zone's name after its offset adds nothing.
    let offset = offset.split(['[', ' ']).next()?;
    let parts = ["%:::z", "%z"].iter().find_map(|format| BrokenDownTime::parse(format, offset).ok())?;
    Some((parts.offset()?.seconds(), Zone::Offset))
}

/// Whether most of a column's words are dates.
pub fn are_dates(words: &Words) -> bool {
    let spread = words.words.iter().step_by(words.words.len().div_ceil(SAMPLE_WORDS).max(1));
    let sample: Vec<&String> = spread.filter(|word| !cell::is_missing(word)).collect();
    let mut parsers = [DateOrder::DayFirst, DateOrder::MonthFirst].map(Parser::new);
    let dates = sample.iter().filter(|word| parsers.iter_mut().any(|parser| parser.parse(word).is_some())).count();
    2 * dates > sample.len()
}

/// Each row's seconds from 1970, or NaN, and the order of day and month if the dates have one.
pub fn seconds(words: &Words, given: Option<DateOrder>) -> Result<(Vec<f64>, Option<DateOrder>), Problem> {
    let read = |order| {
        let mut parser = Parser::new(order);
        let moments: Vec<Option<Moment>> = words.words.iter().map(|word| parser.parse(word)).collect();
        (moments, parser.used_order.then_some(order))
    };
    let is_unread =
        |moments: &[Option<Moment>], code: usize| moments[code].is_none() && !cell::is_missing(&words.words[code]);
    let failures = |moments: &[Option<Moment>]| (0..moments.len()).filter(|&code| is_unread(moments, code)).count();
    let (mut moments, mut order) = read(given.unwrap_or(DateOrder::DayFirst));
    if given.is_none() && (order.is_some() || failures(&moments) > 0) {
        let (others, other_order) = read(DateOrder::MonthFirst);
        if failures(&others) < failures(&moments) {
            (moments, order) = (others, other_order);
        } else if failures(&others) == 0 {
            if let Some(cell) = words.first_by_code(|code| others[code] != moments[code]) {
                return Err(Problem::at(cell, "may have the day or the month first", Remedy::DateOrder));
            }
            order = None;
        }
    }
    if let Some(cell) = words.first_by_code(|code| is_unread(&moments, code)) {
        return Err(Problem::at(cell, "is not a date that exists, written like 2024-01-31 12:00", Remedy::Correct));
    }
    let zone = moments.iter().flatten().next().map(|moment| moment.zone);
    if let Some(cell) = words.first_by_code(|code| moments[code].is_some_and(|moment| Some(moment.zone) != zone)) {
        let text = "cannot be compared with the other times unless all have an offset such as +01:00";
        return Err(Problem::at(cell, text, Remedy::Correct));
    }
    let values: Vec<f64> = moments.iter().map(|moment| moment.map_or(f64::NAN, |moment| moment.seconds)).collect();
    Ok((words.by_row(&values), order))
}

/// For each row, a number that rises with its time. The column holds numbers, or dates with or without a time of day.
pub fn order(column: Column, given: Option<DateOrder>) -> Result<Vec<f64>, Problem> {
    let has_numbers = |words: &Words| words.words.iter().any(|word| cell::any_number(word).is_some_and(f64::is_finite));
    let times = match column {
        Column::Words(words) if are_dates(&words) || !has_numbers(&words) => seconds(&words, given)?.0,
        Column::Words(words) => {
            if let Some(cell) = words.first(|word| cell::any_number(word).is_none()) {
                let text = "is neither a number nor a date that exists, written like 2024-01-31 12:00";
                return Err(Problem::at(cell, text, Remedy::Correct));
            }
            words.by_row(&words.words.iter().filter_map(|word| cell::any_number(word)).collect::<Vec<_>>())
        }
        Column::Seconds(seconds) => seconds,
        other => return Err(other.mismatch("times")),
    };
    match times.iter().position(|time| time.is_nan()) {
        Some(row) => Err(Problem::in_row(row, "the time is missing")),
        None => Ok(times),
    }
}
