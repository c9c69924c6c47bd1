//! From Arrow's arrays to columns. Frames and Parquet files both come this way.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, Field, TimeUnit};
use foldhash::HashMap;

use super::cell;
use super::column::{Column, Declared, Floats, Numbers, Origin, Want, Words};
use crate::data::IntegerType;
use crate::memory::try_reserve;
use crate::{Error, Result};

/// The code of a dictionary's entry that no row has had yet.
const UNSEEN: u32 = u32::MAX;

/// What a column's type says that it holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Nulls,
    /// `is_wide` says whether f32 may round them.
    Numbers {
        is_integer: bool,
        is_wide: bool,
    },
    Text,
    Dates,
    /// Durations, or times of day.
    Seconds,
    Other(String),
}

impl Contents {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Nulls,
            Boolean | Float16 | Float32 => Self::Numbers { is_integer: false, is_wide: false },
            Float64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
                Self::Numbers { is_integer: false, is_wide: true }
            }
            Int8 | Int16 | UInt8 | UInt16 => Self::Numbers { is_integer: true, is_wide: false },
            Int32 | Int64 | UInt32 | UInt64 => Self::Numbers { is_integer: true, is_wide: true },
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Text,
            Date32 | Date64 | Timestamp(..) => Self::Dates,
            Duration(_) | Time32(_) | Time64(_) => Self::Seconds,
            Dictionary(_, values) if !matches!(**values, Dictionary(..)) => Self::of(values),
            List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => Self::Other("lists".into()),
            other => Self::Other(format!("values of the type {other}")),
        }
    }

    /// What a column holds whose parts hold these two.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (one, other) if one == other => one,
            (Self::Nulls, one) | (one, Self::Nulls) => one,
            (Self::Numbers { is_integer: a, is_wide: c }, Self::Numbers { is_integer: b, is_wide: d }) => {
                Self::Numbers { is_integer: a && b, is_wide: c || d }
            }
            (Self::Text, Self::Numbers { .. } | Self::Dates) | (Self::Numbers { .. } | Self::Dates, Self::Text) => {
                Self::Text
            }
            _ => Self::Other("values of different types in different files".into()),
        }
    }
}

pub fn declared(field: &Field) -> Declared {
    match field.dict_is_ordered() {
        None => Declared::No,
        Some(false) if field.metadata().contains_key(super::Frame::KEEPS_CODES) => Declared::Coded,
        Some(false) => Declared::Unordered,
        Some(true) => Declared::Ordered,
    }
}

fn integer_type(data_type: &DataType) -> Option<IntegerType> {
    Some(match data_type {
        DataType::Dictionary(_, values) => return integer_type(values),
        DataType::Int8 => IntegerType::I8,
        DataType::UInt8 => IntegerType::U8,
        DataType::Int16 => IntegerType::I16,
        DataType::UInt16 => IntegerType::U16,
        DataType::Int32 => IntegerType::I32,
        DataType::UInt32 => IntegerType::U32,
        DataType::UInt64 => IntegerType::U64,
        _ => return None,
    })
}

/// One value of an array.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value<'a> {
    Null,
    Text(&'a [u8]),
    Bool(bool),
    Integer(i128),
    /// The bits of an f64.
    Float(u64),
    /// A count of so many nanoseconds, which for a date is from 1970.
    Time {
        count: i64,
        unit: i64,
        is_date: bool,
    },
}

impl Value<'_> {
    fn float(value: f64) -> Self {
        if value.is_nan() { Self::Null } else { Self::Float((value + 0.0).to_bits()) }
    }

    fn decimal(digits: i128, scale: i8) -> Self {
        if scale == 0 { Self::Integer(digits) } else { Self::float(digits as f64 / 10_f64.powi(scale.into())) }
    }

    fn number(self) -> f64 {
        match self {
            Self::Null | Self::Text(_) => f64::NAN,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(bits) => f64::from_bits(bits),
            Self::Time { count, unit, .. } => (i128::from(count) * i128::from(unit)) as f64 / 1e9,
        }
    }

    /// Its clean word, and how the array holds it if that differs.
    fn word(self) -> (String, Option<String>) {
        match self {
            Self::Null => (String::new(), None),
            Self::Text(bytes) => {
                let Ok(text) = str::from_utf8(bytes) else { return (bytes.escape_ascii().to_string(), None) };
                let word = cell::clean(text);
                let raw = (word != text || word.is_empty()).then(|| text.into());
                (word, raw)
            }
            Self::Bool(value) => (value.to_string(), None),
            Self::Integer(value) => (value.to_string(), None),
            Self::Float(_) | Self::Time { is_date: false, .. } => (self.number().to_string(), None),
            Self::Time { count, unit, is_date: true } => {
                let instant = jiff::Timestamp::from_nanosecond(i128::from(count) * i128::from(unit));
                let text = instant.map_or_else(|_| count.to_string(), |at| at.strftime("%F %T%.f").to_string());
                (text.trim_end_matches(" 00:00:00").into(), Some(count.to_string()))
            }
        }
    }
}

/// Hands on the values in some rows of an array that is no dictionary, and whose [`Contents`] are not `Other`.
#[inline]
fn visit<'a>(array: &'a dyn Array, rows: std::ops::Range<usize>, mut take: impl FnMut(Value<'a>)) {
    let nulls = array.nulls();
    macro_rules! each {
        ($array:expr, $value:expr) => {{
            let array = $array;
            for row in rows {
                take(if nulls.is_some_and(|nulls| nulls.is_null(row)) { Value::Null } else { $value(array.value(row)) })
            }
        }};
    }
    macro_rules! integers {
        ($type:ty) => {
            each!(array.as_primitive::<$type>(), |value| Value::Integer(i128::from(value)))
        };
    }
    macro_rules! times {
        ($type:ty, $unit:expr, $is_date:expr) => {
            each!(array.as_primitive::<$type>(), |count| Value::Time {
                count: i64::from(count),
                unit: $unit,
                is_date: $is_date
            })
        };
    }
    let text = |text: &'a str| Value::Text(text.as_bytes());
    const MICRO: i64 = 1000;
    const MILLI: i64 = 1000 * MICRO;
    const SECOND: i64 = 1000 * MILLI;
    match *array.data_type() {
        DataType::Boolean => each!(array.as_boolean(), Value::Bool),
        DataType::Int8 => integers!(Int8Type),
        DataType::Int16 => integers!(Int16Type),
        DataType::Int32 => integers!(Int32Type),
        DataType::Int64 => integers!(Int64Type),
        DataType::UInt8 => integers!(UInt8Type),
        DataType::UInt16 => integers!(UInt16Type),
        DataType::UInt32 => integers!(UInt32Type),
        DataType::UInt64 => integers!(UInt64Type),
        DataType::Float16 => each!(array.as_primitive::<Float16Type>(), |value| Value::float(f64::from(value))),
        DataType::Float32 => each!(array.as_primitive::<Float32Type>(), |value| Value::float(f64::from(value))),
        DataType::Float64 => each!(array.as_primitive::<Float64Type>(), Value::float),
        DataType::Decimal32(_, scale) => {
            each!(array.as_primitive::<Decimal32Type>(), |digits| Value::decimal(i128::from(digits), scale));
        }
        DataType::Decimal64(_, scale) => {
            each!(array.as_primitive::<Decimal64Type>(), |digits| Value::decimal(i128::from(digits), scale));
        }
        DataType::Decimal128(_, scale) => {
            each!(array.as_primitive::<Decimal128Type>(), |digits| Value::decimal(digits, scale));
        }
        DataType::Decimal256(_, scale) => {
            each!(array.as_primitive::<Decimal256Type>(), |digits: arrow_buffer::i256| {
                let wide = || Value::float(format!("{digits}e{}", -i16::from(scale)).parse().unwrap_or(f64::NAN));
                digits.to_i128().map_or_else(wide, |digits| Value::decimal(digits, scale))
            })
        }
        DataType::Utf8 => each!(array.as_string::<i32>(), text),
        DataType::LargeUtf8 => each!(array.as_string::<i64>(), text),
        DataType::Utf8View => each!(array.as_string_view(), text),
        DataType::Binary => each!(array.as_binary::<i32>(), Value::Text),
        DataType::LargeBinary => each!(array.as_binary::<i64>(), Value::Text),
        DataType::BinaryView => each!(array.as_binary_view(), Value::Text),
        DataType::FixedSizeBinary(_) => each!(array.as_fixed_size_binary(), Value::Text),
        DataType::Date32 => times!(Date32Type, 86_400 * SECOND, true),
        DataType::Date64 => times!(Date64Type, MILLI, true),
        DataType::Timestamp(TimeUnit::Second, _) => times!(TimestampSecondType, SECOND, true),
        DataType::Timestamp(TimeUnit::Millisecond, _) => times!(TimestampMillisecondType, MILLI, true),
        DataType::Timestamp(TimeUnit::Microsecond, _) => times!(TimestampMicrosecondType, MICRO, true),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => times!(TimestampNanosecondType, 1, true),
        DataType::Duration(TimeUnit::Second) => times!(DurationSecondType, SECOND, false),
        DataType::Duration(TimeUnit::Millisecond) => times!(DurationMillisecondType, MILLI, false),
        DataType::Duration(TimeUnit::Microsecond) => times!(DurationMicrosecondType, MICRO, false),
        DataType::Duration(TimeUnit::Nanosecond) => times!(DurationNanosecondType, 1, false),
        DataType::Time32(TimeUnit::Second) => times!(Time32SecondType, SECOND, false),
        DataType::Time32(_) => times!(Time32MillisecondType, MILLI, false),
        DataType::Time64(TimeUnit::Microsecond) => times!(Time64MicrosecondType, MICRO, false),
        DataType::Time64(_) => times!(Time64NanosecondType, 1, false),
        _ => rows.for_each(|_| take(Value::Null)),
    }
}

/// Sets the cells of an array's null rows.
fn fill_nulls<T: Copy>(array: &dyn Array, cells: &mut [T], null: T) {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else { return };
    for (cells, valid) in cells.chunks_mut(64).zip(nulls.inner().bit_chunks().iter_padded()) {
        let mut absent = !valid & (u64::MAX >> (64 - cells.len()));
        while absent != 0 {
            cells[absent.trailing_zeros() as usize] = null;
            absent &= absent - 1;
        }
    }
}

fn append_numbers(numbers: &mut Vec<f32>, array: &dyn Array) {
    let start = numbers.len();
    macro_rules! cast {
        ($type:ty) => {
            numbers.extend(array.as_primitive::<$type>().values().iter().map(|&value| value as f32))
        };
    }
    match array.data_type() {
        DataType::Float32 => numbers.extend_from_slice(array.as_primitive::<Float32Type>().values()),
        DataType::Float64 => cast!(Float64Type),
        DataType::Int8 => cast!(Int8Type),
        DataType::Int16 => cast!(Int16Type),
        DataType::Int32 => cast!(Int32Type),
        DataType::Int64 => cast!(Int64Type),
        DataType::UInt8 => cast!(UInt8Type),
        _ => visit(array, 0..array.len(), |value| numbers.push(value.number() as f32)),
    }
    fill_nulls(array, &mut numbers[start..], f32::NAN);
}

/// Gives each distinct value a code and a word.
#[derive(Default)]
struct Vocabulary {
    column: Words,
    texts: HashMap<Box<[u8]>, u32>,
    others: HashMap<Value<'static>, u32>,
    /// The last dictionary's entries, and the code of each.
    entries: Option<(ArrayRef, Vec<u32>)>,
    /// Whether entries that no row has get a word too.
    keeps_unused: bool,
}

impl Vocabulary {
    #[inline]
    fn code(&mut self, value: Value) -> u32 {
        let Self { column, texts, others, .. } = self;
        let mut add = || {
            let (code, (word, raw)) = (column.words.len() as u32, value.word());
            column.words.push(word);
            column.raw.extend(raw.map(|raw| (code, raw)));
            code
        };
        let key = match value {
            Value::Text(bytes) => {
                return texts.get(bytes).copied().unwrap_or_else(|| *texts.entry(bytes.into()).or_insert(add()));
            }
            Value::Null => Value::Null,
            Value::Bool(value) => Value::Bool(value),
            Value::Integer(value) => Value::Integer(value),
            Value::Float(bits) => Value::Float(bits),
            Value::Time { count, unit, is_date } => Value::Time { count, unit, is_date },
        };
        *others.entry(key).or_insert_with(add)
    }

    fn append(&mut self, array: &dyn Array) -> Result<()> {
        let mut codes = std::mem::take(&mut self.column.codes);
        // The part files of a folder may differ in their types.
        let own_type = integer_type(array.data_type());
        self.column.integer_type = own_type.filter(|_| codes.is_empty() || own_type == self.column.integer_type);
        downcast_dictionary_array! {
            array => self.append_keys(&mut codes, array.keys().values(), array, array.values())?,
            _ => {
                // Labels come in long runs.
                let mut last = None;
                visit(array, 0..array.len(), |value| {
                    let code = match last {
                        Some((known, code)) if known == value => code,
                        _ => last.insert((value, self.code(value))).1,
                    };
                    codes.push(code);
                });
            }
        }
        self.column.codes = codes;
        Ok(())
    }

    /// An entry is looked at when a row first has it, so that one row does not pay for a large dictionary.
    fn append_keys<K: ArrowNativeType>(
        &mut self,
        codes: &mut Vec<u32>,
        keys: &[K],
        array: &dyn Array,
        entries: &ArrayRef,
    ) -> Result<()> {
        let is_same =
            |(last, _): &(ArrayRef, _)| Arc::ptr_eq(last, entries) || last.to_data().ptr_eq(&entries.to_data());
        let mut known = match self.entries.take().filter(is_same) {
            Some((_, known)) => known,
            None if self.keeps_unused => {
                let mut known = Vec::with_capacity(entries.len());
                visit(entries, 0..entries.len(), |value| known.push(self.code(value)));
                known
            }
            None => vec![UNSEEN; entries.len()],
        };
        let start = codes.len();
        codes.extend(keys.iter().map(|key| known.get(key.as_usize()).copied().unwrap_or(UNSEEN)));
        let codes = &mut codes[start..];
        if array.null_count() > 0 {
            fill_nulls(array, codes, self.code(Value::Null));
        }
        if codes.iter().fold(false, |any, &code| any | (code == UNSEEN)) {
            for (code, key) in codes.iter_mut().zip(keys).filter(|(code, _)| **code == UNSEEN) {
                let key = key.as_usize();
                let entry =
                    known.get_mut(key).ok_or_else(|| Error::Data("a category's code is out of range".into()))?;
                if *entry == UNSEEN {
                    visit(entries, key..key + 1, |value| *entry = self.code(value));
                }
                *code = *entry;
            }
        }
        self.entries = Some((entries.clone(), known));
        Ok(())
    }
}

/// Gathers a column from its arrays.
pub struct Builder(State);

enum State {
    /// There is nothing to read.
    Done(Column),
    Numbers {
        values: Vec<f32>,
        shared: Option<Floats>,
        rows: usize,
        is_integer: bool,
        is_rounded: bool,
    },
    Seconds(Vec<f64>),
    Words(Box<Vocabulary>),
}

impl Builder {
    pub fn new(contents: &Contents, declared: Declared, want: Want, rows: usize) -> Result<Self> {
        let numbers =
            |is_integer, is_rounded| State::Numbers { values: Vec::new(), shared: None, rows, is_integer, is_rounded };
        let is_typed = declared == Declared::No;
        Ok(Self(match (contents, want) {
            (_, Want::Skip) => State::Done(Column::Skipped),
            (Contents::Other(contents), _) => State::Done(Column::Unusable(contents.clone())),
            (Contents::Dates, Want::Any) if is_typed => State::Done(Column::Dates),
            (Contents::Dates | Contents::Seconds, Want::Numbers(_)) => State::Done(Column::Dates),
            (Contents::Dates | Contents::Seconds, Want::Any | Want::Times) if is_typed => {
                let mut seconds = Vec::new();
                try_reserve(&mut seconds, rows)?;
                State::Seconds(seconds)
            }
            (Contents::Nulls, Want::Any | Want::Numbers(_)) if is_typed => numbers(false, false),
            (&Contents::Numbers { is_integer, is_wide }, Want::Any | Want::Numbers(_)) if is_typed => {
                numbers(is_integer, is_wide)
            }
            _ => {
                let origin =
                    if matches!(contents, Contents::Numbers { .. }) { Origin::Numbers } else { Origin::Strings };
                let mut column = Words { origin, declared, ..Words::default() };
                try_reserve(&mut column.codes, rows)?;
                let keeps_unused = !is_typed && matches!(want, Want::Any | Want::Categories);
                State::Words(Box::new(Vocabulary { column, keeps_unused, ..Vocabulary::default() }))
            }
        }))
    }

    /// Whether it has any use for the arrays.
    pub fn is_open(&self) -> bool {
        !matches!(self.0, State::Done(_))
    }

    pub fn append(&mut self, array: &dyn Array) -> Result<()> {
        match &mut self.0 {
            State::Done(_) => {}
            State::Numbers { values, shared, rows, .. } => {
                let is_whole = array.len() == *rows && array.null_count() == 0;
                match array.data_type() {
                    DataType::Float32 if is_whole => {
                        *shared = Some(Floats::Shared32(array.as_primitive::<Float32Type>().values().clone()));
                    }
                    DataType::Float64 if is_whole => {
                        *shared = Some(Floats::Shared64(array.as_primitive::<Float64Type>().values().clone()));
                    }
                    _ => {
                        try_reserve(values, rows.saturating_sub(values.len()))?;
                        append_numbers(values, array);
                    }
                }
            }
            State::Seconds(seconds) => visit(array, 0..array.len(), |value| seconds.push(value.number())),
            State::Words(vocabulary) => vocabulary.append(array)?,
        }
        Ok(())
    }

    pub fn finish(self) -> Column {
        match self.0 {
            State::Done(column) => column,
            State::Numbers { values, shared, is_integer, is_rounded, .. } => {
                let values = shared.unwrap_or(Floats::Owned(values));
                Column::Numbers(Numbers { values, is_integer, is_rounded, decimal: None })
            }
            State::Seconds(seconds) => Column::Seconds(seconds),
            State::Words(vocabulary) => Column::Words(vocabulary.column),
        }
    }
}
