//! From a column of words to its numbers, under one decimal mark and one currency.

use super::column::Words;
use super::number::Amount;
use super::problems::{Problem, Remedy};
use super::{Decimal, cell};
use crate::data::Reading;

/// What is known of the decimal mark from outside a column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// The mark that the user named.
    pub given: Option<Decimal>,
    /// The mark of the table's other numbers.
    pub of_table: Option<Decimal>,
    /// Whether `1.200` could well be 1200, as in a file with semicolons.
    pub points_may_group: bool,
}

impl Marks {
    /// The mark for the model to keep. Plain numbers with a point, as programs write them, say as little about later
    /// files as typed ones do, and so give the same model.
    pub fn to_store(self, decimal: Option<Decimal>, has_commas: bool) -> Option<Decimal> {
        decimal.filter(|&mark| mark == Decimal::Comma || has_commas || self.given.is_some() || self.points_may_group)
    }
}

pub struct Amounts {
    /// The value of each word; NaN where it is missing.
    pub values: Vec<f64>,
    pub decimal: Option<Decimal>,
    pub symbol: Option<&'static str>,
}

/// Reads every word as a number. `trained` is how the column was read for training, if this is a later table.
pub fn read(words: &Words, marks: Marks, trained: Option<&Reading>, stray: Remedy) -> Result<Amounts, Problem> {
    let amounts: Vec<Option<Amount>> = words.words.iter().map(|word| cell::amount(word)).collect();
    let first = |condition: &dyn Fn(Amount, &str) -> bool| {
        words.first_by_code(|code| amounts[code].is_some_and(|amount| condition(amount, &words.words[code])))
    };
    if let Some(cell) = words.first_by_code(|code| amounts[code].is_none()) {
        let text = match words.codes.iter().filter(|&&code| amounts[code as usize].is_none()).count() {
            1 => "is not a number".into(),
            count => format!("is not a number, and is the first of {count} such values"),
        };
        return Err(Problem::at(cell, &text, stray));
    }

    let symbol = amounts.iter().flatten().find_map(|amount| amount.symbol);
    let expected = trained.and_then(|reading| reading.symbol.as_deref()).or(symbol);
    if let Some(cell) = first(&|amount, _| amount.symbol.is_some() && amount.symbol != expected) {
        let text = format!("is not in the column's unit, {}", expected.unwrap_or_default());
        return Err(Problem::at(cell, &text, stray));
    }
    if symbol == Some("%") {
        // Beside 13.5%, a bare 0.2 may be 0.2% or 20%.
        let is_bare = |amount: Amount, word: &str| {
            amount.symbol.is_none() && cell::any_number(word).is_some_and(|value| value.abs() > 0.0)
        };
        if let Some(cell) = first(&is_bare) {
            return Err(Problem::at(cell, "has no percent sign, but others in the column have", stray));
        }
        if trained.is_some_and(|reading| reading.symbol.is_none())
            && let Some(cell) = first(&|amount, _| amount.symbol.is_some())
        {
            return Err(Problem::at(cell, "is a percentage, but the column held plain numbers in training", stray));
        }
    }

    let stored = trained.and_then(|reading| reading.decimal);
    let [points, commas] = [Decimal::Point, Decimal::Comma]
        .map(|mark| amounts.iter().flatten().filter(|amount| amount.only_mark() == Some(mark)).count());
    let own = (points + commas > 0).then_some(if commas > points { Decimal::Comma } else { Decimal::Point });
    let ambiguous = |text: &str, is_doubtful: &dyn Fn(&str) -> bool| {
        let cell = first(&|amount, word| amount.is_ambiguous() && is_doubtful(word));
        cell.map_or(Ok(()), |cell| Err(Problem::at(cell, text, Remedy::Decimal)))
    };
    let decimal = match (marks.given, stored, own.or(marks.of_table)) {
        (Some(given), ..) => Some(given),
        (None, Some(stored), Some(seen)) if stored != seen => {
            ambiguous("can be read in two ways, and other numbers lack the decimal mark of training", &|_| true)?;
            Some(seen)
        }
        (None, None, None) if matches!(symbol, Some("$" | "US$" | "£" | "¥")) => Some(Decimal::Point),
        (None, None, None) => {
            let is_money = symbol.is_some_and(|symbol| symbol != "%");
            ambiguous("can be read in two ways", &|word| word.contains(',') || is_money || marks.points_may_group)?;
            amounts.iter().flatten().any(|amount| amount.is_ambiguous()).then_some(Decimal::Point)
        }
        (None, stored, seen) => stored.or(seen),
    };
    let mark = decimal.unwrap_or(Decimal::Point);
    if let Some(cell) = first(&|amount, _| amount.value(mark).is_none()) {
        let name = if mark == Decimal::Point { "point" } else { "comma" };
        return Err(Problem::at(cell, &format!("is not a number with a decimal {name}"), Remedy::Decimal));
    }
    let value = |amount: &Option<Amount>| amount.and_then(|amount| amount.value(mark)).unwrap_or(f64::NAN);
    Ok(Amounts { values: amounts.iter().map(value).collect(), decimal, symbol })
}

impl Amounts {
    /// Each row's value.
    pub fn by_row(&self, words: &Words) -> Vec<f32> {
        words.codes.iter().map(|&code| self.values[code as usize] as f32).collect()
    }
}
