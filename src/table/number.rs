//! One number as people write it: with either decimal mark, marks between its thousands, and a currency or percent
//! sign.

use super::Decimal;

/// Longer signs come before their endings.
const SYMBOLS: [&str; 36] = [
    "%", "US$", "R$", "A$", "C$", "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "₪", "₫", "₴", "₦", "₱", "฿", "zł",
    "Kč", "kr", "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "BRL", "SEK", "NOK", "DKK",
];
/// No number with marks between its thousands is longer, in bytes.
const LONGEST: usize = 128;
const MINUS: [char; 2] = ['-', '\u{2212}'];

/// A number that is written with this decimal mark, with or without marks between its thousands.
pub fn parse(text: &str, decimal: Decimal) -> Option<f64> {
    let (mark, other) = if decimal == Decimal::Point { (b'.', ',') } else { (b',', '.') };
    let end = text.bytes().position(|byte| byte == mark).unwrap_or(text.len());
    let (whole, fraction) = (&text[..end], text.get(end + 1..));
    let unsigned = whole.strip_prefix(MINUS);
    let digits = unsigned.or_else(|| whole.strip_prefix('+')).unwrap_or(whole);
    let is_group_mark =
        |c: char| c == other || matches!(c, ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}' | '\u{2009}');
    if digits.starts_with(['-', '+']) || (digits.contains(is_group_mark) && !is_grouped(digits.split(is_group_mark))) {
        return None;
    }
    let (mut plain, mut length) = ([0; LONGEST], 0);
    for part in digits.split(is_group_mark).chain(fraction.into_iter().flat_map(|fraction| [".", fraction])) {
        let Some(room) = plain.get_mut(length..length + part.len()) else { return fast_float2::parse(text).ok() };
        room.copy_from_slice(part.as_bytes());
        length += part.len();
    }
    let size: f64 = fast_float2::parse(&plain[..length]).ok()?;
    Some(if unsigned.is_some() { -size } else { size })
}

/// Whether these are the groups of 1,234,567 or of the Indian 12,34,567.
fn is_grouped<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str> + Clone) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let all_have = |size: usize| groups.clone().all(|group| group.len() == size) && (1..=size).contains(&first.len());
    let ends_in_thousand = last.len() == 3 && last.bytes().all(|byte| byte.is_ascii_digit());
    !first.starts_with('0') && ends_in_thousand && (all_have(3) || all_have(2))
}

/// What a word says if it is a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    /// Its value if the decimal mark is a point, and if it is a comma. At least one is there.
    values: [Option<f64>; 2],
    /// Its currency or percent sign.
    pub symbol: Option<&'static str>,
}

impl Amount {
    /// One that has the same value under both marks.
    pub fn plain(value: f64) -> Self {
        Self { values: [Some(value); 2], symbol: None }
    }

    /// Reads `-$1,200.50`, `1 200,50 €`, `(35.00)`, `35.00-` and `13.5%`, which is 13.5.
    pub fn read(word: &str) -> Option<Self> {
        let (mut rest, mut minuses, mut symbol) = (word, 0, None);
        // The signs come in any order.
        for _ in 0..3 {
            if rest.starts_with(|c: char| c.is_ascii_digit()) && rest.ends_with(|c: char| c.is_ascii_digit()) {
                break;
            }
            let beside =
                |&sign: &&'static str| Some((sign, rest.strip_prefix(sign).or_else(|| rest.strip_suffix(sign))?));
            if let Some((sign, inner)) = SYMBOLS.iter().filter(|_| symbol.is_none()).find_map(beside) {
                (rest, symbol) = (inner.trim(), Some(sign));
            } else if symbol.is_some() && minuses == 0 && rest == "-" {
                // A spreadsheet's accounting format writes zero as a dash.
                rest = "0";
            } else if let Some(inner) = (rest.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')))
                .or_else(|| rest.strip_prefix(MINUS))
                .or_else(|| rest.strip_suffix('-').filter(|inner| inner.contains(['.', ','])))
            {
                (rest, minuses) = (inner.trim(), minuses + 1);
            } else if let Some(inner) = rest.strip_prefix('+') {
                rest = inner;
            } else {
                break;
            }
        }
        let sign = *[1.0, -1.0].get(minuses)?;
        let values = [Decimal::Point, Decimal::Comma].map(|decimal| parse(rest, decimal).map(|size| sign * size));
        (values != [None; 2]).then_some(Self { values, symbol })
    }

    pub fn value(self, decimal: Decimal) -> Option<f64> {
        self.values[decimal as usize]
    }

    /// The decimal mark, if only one gives a number.
    pub fn only_mark(self) -> Option<Decimal> {
        match self.values {
            [Some(_), None] => Some(Decimal::Point),
            [None, Some(_)] => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// Whether the two marks give two values, as they do for `1,200`.
    pub fn is_ambiguous(self) -> bool {
        matches!(self.values, [Some(point), Some(comma)] if (point - comma).abs() > 0.0)
    }
}

/// Whether a word starts as `038` does.
#[inline(always)]
pub fn is_zero_padded(word: &[u8]) -> bool {
    word.first_chunk().is_some_and(|&[first, second]| (first == b'0') & second.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_their_values() {
        for (word, point, comma, symbol) in [
            ("$1,200.50", Some(1200.5), None, Some("$")),
            ("1 200,50 €", None, Some(1200.5), Some("€")),
            ("(35.00)", Some(-35.0), None, None),
            ("($35.00)", Some(-35.0), None, Some("$")),
            ("$ (35.00)", Some(-35.0), None, Some("$")),
            ("-£3", Some(-3.0), Some(-3.0), Some("£")),
            ("R$ -3,5", None, Some(-3.5), Some("R$")),
            ("35,00-", None, Some(-35.0), None),
            ("$ -", Some(0.0), Some(0.0), Some("$")),
            ("13.5%", Some(13.5), None, Some("%")),
            ("+2 %", Some(2.0), Some(2.0), Some("%")),
            ("1,200", Some(1200.0), Some(1.2), None),
            ("0,125", None, Some(0.125), None),
            ("12,34,567.5", Some(1_234_567.5), None, None),
            ("CHF 1'200.5", Some(1200.5), None, Some("CHF")),
            ("\u{2212}1,5e3", None, Some(-1500.0), None),
        ] {
            assert_eq!(Amount::read(word), Some(Amount { values: [point, comma], symbol }), "{word}");
        }
        for word in ["", "-", "$", "$$", "--1", "(-1)", "1-", "1,2,3", "1 20", "12 kg", "$5%", "1.2.3", "10-19", "V45"]
        {
            assert_eq!(Amount::read(word), None, "{word}");
        }
    }
}
