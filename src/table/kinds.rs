//! What a column of a training table is: numbers, categories, or no feature at all. Every source comes here.

use foldhash::HashSet;

use super::amounts::{self, Marks};
use super::column::{Column, Declared, Floats, Numbers, Origin, Want, Words};
use super::problems::{Problem, Remedy};
use super::{DateOrder, categories, cell, identifiers, number, precision, time};
use crate::Label;
use crate::data::{ColumnKind, Reading, Values};

/// So many rows show a column's range and its share of missing values.
const SAMPLE_ROWS: usize = 1024;
/// Up to this many values such as `36 months` or `3+` are categories; more are measurements.
const FEW_VALUES: usize = 20;
const DATES: &str = "dates";

/// What the user has said that a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Nothing,
    Categories,
    Numbers,
}

/// What is known of a column besides its values.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub name: &'a str,
    pub asked: Asked,
    pub marks: Marks,
    pub date_order: Option<DateOrder>,
}

pub struct Feature {
    pub values: Floats,
    pub reading: Reading,
    pub categories: Option<Vec<Label>>,
    pub warning: Option<String>,
}

pub enum Verdict {
    Feature(Feature),
    /// It is no feature, since it holds this.
    Ignored(&'static str),
    /// More must be known than was read. This is never the verdict on what was read so.
    ReadAgain(Want),
}

/// The rows that stand for a column of this length.
pub fn sample_rows(rows: usize) -> impl Iterator<Item = usize> {
    crate::random::spread(0, rows, rows.min(SAMPLE_ROWS))
}

pub fn sample(values: &Values) -> Vec<f32> {
    sample_rows(values.len()).map(|row| values.get(row)).collect()
}

pub fn missing_percent(sample: &[f32]) -> u8 {
    (100 * sample.iter().filter(|value| value.is_nan()).count() / sample.len().max(1)) as u8
}

impl Feature {
    fn new(values: Floats, sample: &[f32], reading: Reading) -> Self {
        let view = values.values();
        let is_empty = reading.kind == ColumnKind::Numbers && (0..view.len()).all(|row| view.get(row).is_nan());
        let kind = if is_empty { ColumnKind::Empty } else { reading.kind };
        let reading = Reading { kind, missing_percent: missing_percent(sample), ..reading };
        Self { values, reading, categories: None, warning: None }
    }
}

pub fn decide(column: Column, context: Context) -> Result<Verdict, Problem> {
    match column {
        Column::Skipped | Column::Unusable(_) => Err(column.mismatch("numbers, text or categories")),
        Column::Dates if context.asked == Asked::Numbers => Ok(Verdict::ReadAgain(Want::Times)),
        Column::Dates => Ok(Verdict::Ignored(DATES)),
        Column::Seconds(seconds) => of_seconds(seconds, None),
        Column::Numbers(numbers) => Ok(of_numbers(numbers, context)),
        Column::Words(words) => of_words(words, context),
    }
}

fn of_seconds(seconds: Vec<f64>, date_order: Option<DateOrder>) -> Result<Verdict, Problem> {
    let sample = sample(&(&seconds).into());
    let exact = seconds.iter().map(|&value| (precision::split(value), 1));
    let warning = if precision::is_suspect(&sample) { precision::check(exact)? } else { None };
    let reading = Reading { kind: ColumnKind::Times, date_order, ..Reading::default() };
    Ok(Verdict::Feature(Feature { warning, ..Feature::new(Floats::Shared64(seconds.into()), &sample, reading) }))
}

fn row_numbers(values: &Values, is_integer: bool, context: Context) -> Option<Verdict> {
    let is_identifier =
        is_integer && context.asked == Asked::Nothing && identifiers::is_row_number(values, context.name);
    is_identifier.then_some(Verdict::Ignored("integers that only number the rows"))
}

fn of_numbers(Numbers { values, is_integer, is_rounded, decimal }: Numbers, context: Context) -> Verdict {
    if let Some(verdict) = row_numbers(&values.values(), is_integer, context) {
        return verdict;
    }
    let sample = sample(&values.values());
    if is_rounded {
        let (low, high) = precision::range(sample.iter().copied());
        let may_be_dates = low <= high && time::COMPACT_DATES.contains(&low) && time::COMPACT_DATES.contains(&high);
        let is_exact = is_integer && high.max(-low) < precision::EXACT_INTEGERS;
        if may_be_dates || (!is_exact && precision::is_suspect(&sample)) {
            return Verdict::ReadAgain(Want::Words);
        }
    }
    Verdict::Feature(Feature::new(values, &sample, Reading { decimal, ..Reading::default() }))
}

fn of_words(words: Words, context: Context) -> Result<Verdict, Problem> {
    let are_numbers = context.asked == Asked::Numbers;
    if context.asked == Asked::Categories || (words.declared == Declared::Ordered && !are_numbers) {
        return Ok(of_categories(words));
    }
    // Asked for as numbers, 20240131 is that number, as it is to XGBoost.
    let are_digits = || words.words.iter().all(|word| cell::amount(word).is_some());
    if time::are_dates(&words) && !(are_numbers && are_digits()) {
        if !are_numbers {
            return Ok(Verdict::Ignored(DATES));
        }
        let (seconds, order) = time::seconds(&words, context.date_order)?;
        return of_seconds(seconds, order);
    }
    let counts = words.counts();
    if are_numbers || (words.declared == Declared::No && Tally::of(&words, &counts).are_measurements()) {
        of_amounts(&words, &counts, context)
    } else if identifiers::is_distinct_text(&words, &counts) {
        Ok(Verdict::Ignored("values that hardly ever repeat"))
    } else {
        Ok(of_categories(words))
    }
}

fn of_categories(words: Words) -> Verdict {
    let kind = if words.declared == Declared::Ordered { ColumnKind::OrderedCategories } else { ColumnKind::Categories };
    let reading = Reading { kind, integer_type: words.integer_type, ..Reading::default() };
    let (categories, values) = categories::learn(words);
    let sample = sample(&(&values).into());
    Verdict::Feature(Feature { categories: Some(categories), ..Feature::new(Floats::Owned(values), &sample, reading) })
}

fn of_amounts(words: &Words, counts: &[usize], context: Context) -> Result<Verdict, Problem> {
    let stray = if context.asked == Asked::Numbers { Remedy::Correct } else { Remedy::CorrectOrCategorical };
    let amounts = amounts::read(words, context.marks, None, stray)?;
    let values = amounts.by_row(words);
    let is_integer = words.origin != Origin::Numbers && words.words.iter().all(|word| word.parse::<i128>().is_ok());
    if let Some(verdict) = row_numbers(&(&values).into(), is_integer, context) {
        return Ok(verdict);
    }
    let sample = sample(&(&values).into());
    // From 2^53 on, f64 too rounds integers.
    let split = |(word, &value): (&String, &f64)| match word.parse::<i128>() {
        Ok(whole) => (value as f32, whole.saturating_sub(value as f32 as i128) as f64),
        Err(_) => precision::split(value),
    };
    let exact = words.words.iter().zip(&amounts.values).map(split).zip(counts.iter().copied());
    let warning = if precision::is_suspect(&sample) { precision::check(exact)? } else { None };
    let has_commas = words.words.iter().any(|word| word.contains(','));
    let decimal = context.marks.to_store(amounts.decimal, has_commas).filter(|_| words.origin != Origin::Numbers);
    let reading = Reading { decimal, symbol: amounts.symbol.map(Into::into), ..Reading::default() };
    Ok(Verdict::Feature(Feature { warning, ..Feature::new(Floats::Owned(values), &sample, reading) }))
}

/// The rows of a column of text that hold each sort of word. Missing values are not counted.
#[derive(Default)]
struct Tally<'a> {
    numbers: usize,
    /// The numbers with a fraction, and the lengths of all numbers' fractions.
    fractions: usize,
    places: HashSet<usize>,
    /// The numbers that start as `038` does: without a fraction, and with one.
    padded: [usize; 2],
    /// Numbers with a unit or a bound, such as `36 months` and `<5`, and the first few of the units.
    with_unit: usize,
    units: HashSet<&'a str>,
    /// The other words, and those of them that are like `V45`.
    words: usize,
    lettered_codes: usize,
    /// How many distinct values there are: in all, with a unit, and among the other words.
    distinct: usize,
    distinct_with_unit: usize,
    distinct_words: usize,
    /// Whether there is a word such as `NA` in a format that has nulls. It is missing only among numbers.
    has_words_for_missing: bool,
}

impl<'a> Tally<'a> {
    /// With more units than this, the text after the numbers is rather the rest of an address or a name.
    const MOST_UNITS: usize = 4;

    fn of(words: &'a Words, counts: &[usize]) -> Self {
        let has_words_for_missing = words.words.iter().any(|word| cell::is_missing(word) && !words.is_missing(word));
        let mut tally = Self { has_words_for_missing, ..Self::default() };
        for (word, &rows) in words.words.iter().zip(counts).filter(|(word, _)| !cell::is_missing(word)) {
            tally.distinct += 1;
            if cell::amount(word).is_some() {
                let places = word.rfind(['.', ',']).map_or(0, |mark| word.len() - mark);
                tally.numbers += rows;
                tally.fractions += if places > 0 { rows } else { 0 };
                tally.places.insert(places);
                tally.padded[usize::from(places > 0)] += if number::is_zero_padded(word.as_bytes()) { rows } else { 0 };
            } else if let Some(unit) = unit(word) {
                (tally.with_unit, tally.distinct_with_unit) = (tally.with_unit + rows, tally.distinct_with_unit + 1);
                tally.units.extend((tally.units.len() <= Self::MOST_UNITS).then_some(unit));
            } else {
                (tally.words, tally.distinct_words) = (tally.words + rows, tally.distinct_words + 1);
                tally.lettered_codes += if is_lettered_code(word) { rows } else { 0 };
            }
        }
        tally
    }

    /// Whether the column is one of numbers, in which anything else is a mistake.
    fn are_measurements(&self) -> bool {
        let (others, rows) = (self.with_unit + self.words, self.numbers + self.with_unit + self.words);
        if rows == 0 {
            return !self.has_words_for_missing;
        }
        if self.numbers < others {
            let has_few_units = self.units.len() <= Self::MOST_UNITS;
            return self.distinct_with_unit > FEW_VALUES && has_few_units && rows > 10 * self.words;
        }
        // Amounts of a fixed width, such as 007.50, lose nothing with their zeros. Nor does a slip among fractions.
        let padded = self.padded[0] + if self.places.len() > 1 { self.padded[1] } else { 0 };
        let are_padded_codes = padded > 0 && (2 * self.fractions <= self.numbers || 100 * padded >= self.numbers);
        let are_lettered_codes = self.lettered_codes >= 2 && self.lettered_codes == others && 2 * self.distinct <= rows;
        let are_levels = self.distinct <= FEW_VALUES && others >= 3 && 20 * others >= rows;
        let is_text = self.distinct_words > FEW_VALUES && 10 * self.words >= rows;
        !(are_padded_codes || are_lettered_codes || are_levels || is_text)
    }
}

/// What follows the number in `36 months`, `3+` or `<5`.
fn unit(word: &str) -> Option<&str> {
    let rest = word.trim_start_matches(['<', '>', '=', '~', ' ']);
    let number = rest.trim_end_matches(|c: char| !c.is_ascii_digit());
    (!number.is_empty() && cell::amount(number).is_some()).then(|| rest[number.len()..].trim())
}

/// Whether a word is up to three letters and then digits, as `V45` and `E878.1` are.
fn is_lettered_code(word: &str) -> bool {
    let digits = word.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    (1..=3).contains(&(word.len() - digits.len()))
        && digits.bytes().filter(u8::is_ascii_digit).count() >= 2
        && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b'-')
}
