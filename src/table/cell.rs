//! What one cell says: a number, a word, or nothing.

use unicode_normalization::UnicodeNormalization;

use super::Decimal;
use super::number::{self, Amount};
use crate::Label;

/// The ways of writing that a value is missing, in any case.
const MISSING: [&str; 11] = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"];

pub fn is_missing(word: &str) -> bool {
    MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(word))
}

fn trim(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c.is_control());
    text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text)
}

/// A word without the spaces and single quotes around it, and with its accents composed.
pub fn clean(text: &str) -> String {
    let word = trim(text);
    if word.is_ascii() { word.into() } else { word.nfc().collect() }
}

/// NaN for a word that says that the value is missing, 0 for `false` and 1 for `true`.
fn named_value(word: &str) -> Option<f64> {
    let truth = || ["false", "true"].iter().position(|name| name.eq_ignore_ascii_case(word)).map(|at| at as f64);
    if is_missing(word) { Some(f64::NAN) } else { truth() }
}

/// A cell's number, NaN if it is missing, or none if it holds anything else. Thousands need a known decimal mark.
pub fn number(text: &str, decimal: Option<Decimal>) -> Option<f64> {
    let text = trim(text);
    let parsed = decimal.map_or_else(|| fast_float2::parse(text).ok(), |decimal| number::parse(text, decimal));
    parsed.or_else(|| named_value(text))
}

/// A clean word's number, which may have a currency or percent sign, and is NaN if it is missing.
pub fn amount(word: &str) -> Option<Amount> {
    named_value(word).map(Amount::plain).or_else(|| Amount::read(word))
}

/// A cell's number under whichever decimal mark gives one.
pub fn any_number(text: &str) -> Option<f64> {
    [None, Some(Decimal::Comma), Some(Decimal::Point)].into_iter().find_map(|decimal| number(text, decimal))
}

/// A clean word as the number that it spells, so that `1`, `+1` and `1.0` are one value.
pub fn numeric_label(word: &str) -> Option<Label> {
    if let Ok(whole) = word.parse() {
        return Some(Label::Integer(whole));
    }
    // From 2^53 on, an f64 no longer tells neighbouring codes apart.
    let value = any_number(word).filter(|value| value.abs() < 9e15 && !word.starts_with(char::is_alphabetic))?;
    Some(if value.fract() == 0.0 { Label::Integer(value as i64) } else { Label::Float(value) })
}

/// The same for all spellings of one number, or of one clean word in any case.
pub fn key(word: &str) -> String {
    numeric_label(word).map_or_else(|| word.to_lowercase(), |number| number.to_string())
}

/// A word for a message: in quotes, with control characters spelt out, and cut short.
pub fn quote(word: &str) -> String {
    match word.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &word[..end]),
        None => format!("{word:?}"),
    }
}

/// The first few of some items, for a message.
pub fn first_few(mut items: impl Iterator<Item = String>) -> String {
    let first = items.by_ref().take(20).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

/// The first few of some words, in quotes.
pub fn list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    first_few(words.into_iter().map(|word| quote(word.as_ref())))
}
