//! What one cell says: a number, a word, or nothing.

use unicode_normalization::UnicodeNormalization;

use crate::Label;

/// The ways of writing that a value is missing, in any case.
const MISSING: [&str; 11] = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"];

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    /// A number that is written in this way, with or without marks between its thousands.
    pub(super) fn parse(self, text: &str) -> Option<f64> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let digits = whole.trim_start_matches(['-', '+', '\u{2212}']);
        let is_group_mark = |c: char| c == other || matches!(c, '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}');
        let mut groups = digits.split(is_group_mark);
        let first = groups.next()?;
        let grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3);
        if !grouped && first.len() < digits.len() {
            return None;
        }
        let ungrouped = whole.chars().filter(|&c| !is_group_mark(c)).map(|c| if c == '\u{2212}' { '-' } else { c });
        let mut plain = String::with_capacity(text.len());
        plain.extend(ungrouped);
        if whole.len() < text.len() {
            plain.extend([".", fraction]);
        }
        fast_float2::parse(plain).ok()
    }
}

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

/// A cell's number, NaN if it is missing, or none if it holds a word. Thousands need a known decimal mark.
pub fn number(text: &str, decimal: Option<Decimal>) -> Option<f64> {
    let text = trim(text);
    if is_missing(text) {
        return Some(f64::NAN);
    }
    let truth = || ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)).map(|at| at as f64);
    decimal.map_or_else(|| fast_float2::parse(text).ok(), |decimal| decimal.parse(text)).or_else(truth)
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

/// Whether a word is a number with a currency, a unit or another decimal mark.
pub fn is_dressed_number(word: &str) -> bool {
    let bare = word.trim_start_matches(['$', '€', '£', '¥', '<', '>', '~', ' ']);
    let bare = bare.trim_end_matches(|c: char| !c.is_ascii_digit());
    !bare.is_empty() && any_number(bare).is_some()
}

/// A word for a message: in quotes, with control characters spelt out, and cut short.
pub fn quote(word: &str) -> String {
    match word.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &word[..end]),
        None => format!("{word:?}"),
    }
}

/// The first few of some words, for a message.
pub fn list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut words = words.into_iter();
    let first = words.by_ref().take(12).map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(", ");
    match words.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}
