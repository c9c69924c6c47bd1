//! Reading UBJSON.

use serde::de::value::{BorrowedStrDeserializer, Error, SeqDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

/// The deepest nesting. A model needs eight levels.
const MAX_DEPTH: usize = 64;

type Result<T> = std::result::Result<T, Error>;

pub fn from_slice<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    let mut reader = Reader { rest: bytes, depth: 0 };
    let value = T::deserialize(&mut reader)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(Error::custom("more follows the end of the UBJSON")) }
}

struct Reader<'de> {
    rest: &'de [u8],
    depth: usize,
}

impl<'de> Reader<'de> {
    fn take(&mut self, bytes: usize) -> Result<&'de [u8]> {
        self.rest.split_off(..bytes).ok_or_else(|| Error::custom("the UBJSON is cut off"))
    }

    /// Steps over this marker, if it is next.
    fn skip(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn length(&mut self) -> Result<usize> {
        match *self.take(9)? {
            [b'L', a, b, c, d, e, f, g, h] => usize::try_from(i64::from_be_bytes([a, b, c, d, e, f, g, h])).ok(),
            _ => None,
        }
        .ok_or_else(|| Error::custom("a length in the UBJSON is not one"))
    }

    fn text(&mut self) -> Result<&'de str> {
        let length = self.length()?;
        str::from_utf8(self.take(length)?).map_err(Error::custom)
    }

    /// One number of the type that `marker` names, or an array of `count`.
    fn numbers<V: Visitor<'de>>(&mut self, marker: u8, count: Option<usize>, visitor: V) -> Result<V::Value> {
        macro_rules! read {
            ($kind:ty, $visit:ident) => {{
                let bytes = self.take(count.unwrap_or(1).saturating_mul(size_of::<$kind>()))?.as_chunks().0;
                let numbers = || bytes.iter().map(|&bytes| <$kind>::from_be_bytes(bytes));
                // As in JSON, where such a model could not be saved.
                if !numbers().fold(true, |all, number| all & (number as f32).is_finite()) {
                    return Err(Error::custom("a number is not finite"));
                }
                match count {
                    Some(_) => SeqDeserializer::new(numbers()).deserialize_any(visitor),
                    None => visitor.$visit(<$kind>::from_be_bytes(bytes[0])),
                }
            }};
        }
        match marker {
            b'i' => read!(i8, visit_i8),
            b'U' => read!(u8, visit_u8),
            b'I' => read!(i16, visit_i16),
            b'l' => read!(i32, visit_i32),
            b'L' => read!(i64, visit_i64),
            b'd' => read!(f32, visit_f32),
            b'D' => read!(f64, visit_f64),
            _ => Err(Error::custom(format!("{:?} is no type of UBJSON", char::from(marker)))),
        }
    }

    /// Reads an array or an object up to its end.
    fn nested<T>(&mut self, left: Option<usize>, visit: impl FnOnce(&mut Items<'_, 'de>) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::custom("the UBJSON is nested too deeply"));
        }
        self.depth += 1;
        let mut items = Items { reader: self, left };
        let value = visit(&mut items)?;
        if items.left != Some(0) && items.has_next(b']') {
            return Err(Error::custom("an array is too long"));
        }
        self.depth -= 1;
        Ok(value)
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.take(1)?[0] {
            b'Z' => visitor.visit_unit(),
            marker @ (b'T' | b'F') => visitor.visit_bool(marker == b'T'),
            b'S' => visitor.visit_borrowed_str(self.text()?),
            b'{' => self.nested(None, |fields| visitor.visit_map(fields)),
            b'[' => {
                let marker = if self.skip(b'$') { Some(self.take(1)?[0]) } else { None };
                let count = if self.skip(b'#') || marker.is_some() { Some(self.length()?) } else { None };
                match marker {
                    Some(marker) => self.numbers(marker, count, visitor),
                    None => self.nested(count, |items| visitor.visit_seq(items)),
                }
            }
            marker => self.numbers(marker, None, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skip(b'Z') { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The items of an array or the fields of an object. Without a count, they run up to a closing marker.
struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: Option<usize>,
}

impl Items<'_, '_> {
    fn has_next(&mut self, end: u8) -> bool {
        let has_next = self.left.map_or_else(|| !self.reader.skip(end), |left| left > 0);
        self.left = if has_next { self.left.map(|left| left - 1) } else { Some(0) };
        has_next
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.has_next(b']').then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.has_next(b'}').then(|| seed.deserialize(BorrowedStrDeserializer::new(self.reader.text()?))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.reader)
    }
}
