//! Splitting delimited text into fields.
//!
//! A general CSV parser copies each field and takes one byte as the separator. This one lends fields, reads a number
//! in the pass that finds its end, and allows runs of spaces as separators and spaces before quotes.

use std::borrow::Cow;

use fearless_simd::Simd;

use super::short::Short;
use crate::table::MAX_FIELD_BYTES;
use crate::table::input::is_line_end;
use crate::table::number::is_zero_padded;

/// The separator that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

/// The separator of a file that has one column. No text has this character.
pub const NO_SEPARATOR: u8 = 0x1f;

/// A field as it stands in the file, with its quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field<'a>(&'a [u8]);

impl<'a> Field<'a> {
    pub fn text(self) -> Cow<'a, str> {
        let (bytes, quoted) = match self.0 {
            [b'"', inner @ .., b'"'] => (inner, true),
            bare => (bare, false),
        };
        let text = std::str::from_utf8(bytes).expect("the text was decoded, and is cut only beside ASCII bytes");
        if quoted && text.contains(['"', '\r']) {
            text.replace("\"\"", "\"").replace("\r\n", "\n").into()
        } else {
            text.into()
        }
    }

    pub fn is_empty(self) -> bool {
        matches!(self.0, b"" | b"\"\"")
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
    pub separator: u8,
}

impl<'a> Cursor<'a> {
    /// The end of the text reads as a line end.
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    fn ends_field(&self, byte: u8) -> bool {
        (byte == self.separator) | is_line_end(byte) | ((byte == b'\t') & (self.separator == SPACES))
    }

    #[inline(always)]
    fn skip_spaces(&mut self) {
        while self.peek() == b' ' || (self.peek() == b'\t' && self.separator != b'\t') {
            self.at += 1;
        }
    }

    fn skip_line_ends(&mut self) {
        self.at += self.text[self.at..].iter().take_while(|&&byte| is_line_end(byte)).count();
    }

    /// Moves to the next record, and says whether one starts before `end`. A line of bare separators is a record only
    /// with `keep_bare`.
    #[inline]
    pub fn next_record(&mut self, end: usize, keep_bare: bool) -> bool {
        while self.at < end {
            let is_filler = |byte: u8| matches!(byte, b' ' | b'\t' | b'"' | 0x1a) || byte == self.separator;
            let rest = &self.text[self.at..];
            let filler = &rest[..rest.iter().take_while(|&&byte| is_filler(byte)).count()];
            let has_values = rest.get(filler.len()).is_some_and(|&byte| !is_line_end(byte));
            let has_fields = || filler.iter().any(|&byte| byte == b'"' || (byte == self.separator && byte != SPACES));
            let opens_quote = || filler.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
            if has_values || opens_quote() || (keep_bare && has_fields()) {
                return true;
            }
            self.at += filler.len();
            self.skip_line_ends();
        }
        false
    }

    /// The text up to the next separator or line end, if it is short. It is the field unless it has quotes or spaces.
    #[inline(always)]
    pub fn short<S: Simd>(&self, simd: S) -> Option<Short<S>> {
        if self.separator == SPACES { None } else { Short::at_start(simd, &self.text[self.at..], self.separator) }
    }

    /// Reads the field if it is a plain number with a decimal point, and does not start as `038` does.
    #[inline(always)]
    pub fn plain_number<S: Simd>(&mut self, simd: S) -> Option<f64> {
        if let Some(short) = self.short(simd)
            && let Some(number) = short.number()
            // From the text: taking bytes out of the vector would have the compiler load that in pieces.
            && !is_zero_padded(&self.text[self.at..])
        {
            self.at += short.len;
            return Some(number);
        }
        self.skip_spaces();
        let rest = &self.text[self.at..];
        if self.ends_field(self.peek()) {
            return Some(f64::NAN);
        }
        let (value, length) = fast_float2::parse_partial(rest).ok().filter(|_| !is_zero_padded(rest))?;
        rest.get(length).is_none_or(|&byte| self.ends_field(byte)).then(|| {
            self.at += length;
            value
        })
    }

    /// Reads a field, or says what is wrong with it.
    #[inline]
    pub fn field(&mut self) -> Result<Field<'a>, &'static str> {
        const UNCLOSED: &str = "a quote is not closed, or a field is longer than the limit, 1 MiB";
        self.skip_spaces();
        let rest = &self.text[self.at..self.text.len().min(self.at + MAX_FIELD_BYTES + 1)];
        let mut quoted = 0;
        while rest.get(quoted) == Some(&b'"') {
            quoted += 2 + memchr::memchr(b'"', &rest[quoted + 1..]).ok_or(UNCLOSED)?;
        }
        let length = quoted + rest[quoted..].iter().take_while(|&&byte| !self.ends_field(byte)).count();
        if length > MAX_FIELD_BYTES {
            return Err("a field is longer than the limit, 1 MiB");
        }
        let field = rest[..length].trim_ascii_end();
        // Two stray quotes would otherwise swallow the rows between them.
        if quoted > 0 && field.len() > quoted && field.iter().copied().any(is_line_end) {
            return Err(UNCLOSED);
        }
        self.at += length;
        Ok(Field(field))
    }

    /// Steps over what ends a field, and says whether the record has another.
    #[inline(always)]
    pub fn next_field(&mut self) -> bool {
        if self.separator == SPACES {
            self.skip_spaces();
        }
        if is_line_end(self.peek()) {
            self.skip_line_ends();
            return false;
        }
        self.at += usize::from(self.separator != SPACES);
        true
    }

    /// Passes over a record, and says whether it has so many fields, apart from empty ones after them.
    pub fn pass_record(&mut self, width: usize) -> Result<bool, &'static str> {
        let (mut fields, mut has_more) = (0, false);
        loop {
            has_more |= !self.field()?.is_empty() && fields >= width;
            fields += 1;
            if !self.next_field() {
                return Ok(fields >= width && !has_more);
            }
        }
    }

    /// Reads the rest of a record, but no more than `most` fields.
    pub fn record(&mut self, most: usize) -> Result<Vec<Field<'a>>, &'static str> {
        let mut fields = vec![self.field()?];
        while self.next_field() && fields.len() < most {
            fields.push(self.field()?);
        }
        Ok(fields)
    }
}
