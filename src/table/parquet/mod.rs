//! Parquet, read a column at a time.

mod chunk;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96Type,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use super::column::{Column, Dictionary, Want, Words, convert};
use super::{Header, Reader, cell, check_size};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Result, Threads};

pub struct Parquet {
    file: SerializedFileReader<Bytes>,
    header: Header,
    rows: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scalar {
    Null,
    Bool(bool),
    Integer(i128),
    /// The bits of an f64.
    Float(u64),
}

impl Scalar {
    fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    fn number(self) -> f32 {
        match self {
            Self::Null => f32::NAN,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => i64::try_from(value).map_or_else(|_| value as f32, |small| small as f32),
            Self::Float(bits) => f64::from_bits(bits) as f32,
        }
    }

    fn word(self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Bool(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(bits) => f64::from_bits(bits).to_string(),
        }
    }
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Data(format!("it cannot be read as Parquet: {error}"))
}

/// The library trusts some lengths in a file, and panics where they are wrong.
fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    crate::table::input::without_panic(work).unwrap_or_else(|| Err(damaged("it is damaged")))
}

impl Parquet {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let file = guarded(|| SerializedFileReader::new(bytes).map_err(damaged))?;
        let metadata = file.metadata().file_metadata();
        let names: Vec<String> =
            metadata.schema_descr().columns().iter().map(|column| cell::clean(&column.path().string())).collect();
        let rows = usize::try_from(metadata.num_rows()).map_err(damaged)?;
        check_size(rows, names.len())?;
        Ok(Self { header: Header { width: names.len(), names: Some(names) }, rows, file })
    }

    fn descriptor(&self, column: usize) -> ColumnDescPtr {
        self.file.metadata().file_metadata().schema_descr().column(column)
    }

    /// Maps each row's value, or its absence.
    fn map<T: DataType>(&self, column: usize, want: Want, mut map: impl chunk::Map<T::T>) -> Result<Vec<u32>> {
        let (descriptor, mut cells) = (self.descriptor(column), Vec::new());
        try_reserve(&mut cells, self.rows)?;
        let is_dear =
            want == Want::Words || matches!(T::get_physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
        for group in 0..self.file.num_row_groups() {
            let pages = self.file.get_row_group(group).and_then(|group| group.get_column_page_reader(column));
            pages
                .and_then(|pages| chunk::append::<T>(&descriptor, pages, &mut cells, &mut map, is_dear))
                .map_err(damaged)?;
        }
        ensure!(cells.len() == self.rows, Data, "it is damaged: a column and the file differ in their rows");
        Ok(cells)
    }

    fn scalars<T: DataType>(&self, column: usize, want: Want, scalar: impl Fn(&T::T) -> Scalar) -> Result<Column> {
        let scalar = |value: Option<&T::T>| value.map_or(Scalar::Null, &scalar);
        if want != Want::Words {
            let bits = self.map::<T>(column, want, |value| scalar(value).number().to_bits())?;
            return Ok(Column::Numbers(bytemuck::cast_vec(bits)));
        }
        let mut dictionary = Dictionary::default();
        let codes = self.map::<T>(column, want, |value| dictionary.code(&scalar(value)))?;
        Ok(Column::Words(Words { codes, words: dictionary.into_keys().map(Scalar::word).collect() }))
    }

    fn texts<T: DataType>(&self, column: usize, want: Want, bytes: fn(&T::T) -> &[u8]) -> Result<Column> {
        let mut dictionary = Dictionary::<Vec<u8>>::default();
        let codes = self.map::<T>(column, want, |value| dictionary.code(value.map_or(&[][..], bytes)))?;
        let word =
            |bytes: Vec<u8>| str::from_utf8(&bytes).map_or_else(|_| bytes.escape_ascii().to_string(), cell::clean);
        convert(self, column, want, Words { codes, words: dictionary.into_keys().map(word).collect() })
    }

    fn column(&self, column: usize, want: Want) -> Result<Column> {
        let descriptor = self.descriptor(column);
        let (logical, converted) = (descriptor.logical_type_ref(), descriptor.converted_type());
        ensure!(
            descriptor.max_rep_level() == 0 && !matches!(logical, Some(LogicalType::Float16)),
            Data,
            "{} holds lists or 16-bit floats; convert it, or leave it out with --drop",
            self.header.title(column)
        );
        // A moment's number depends on the file's unit, and new rows lie beyond all that were trained on. So, like a
        // date in a text file, it is a word.
        let is_moment = matches!(logical, Some(LogicalType::Date | LogicalType::Timestamp { .. }))
            || descriptor.physical_type() == Type::INT96;
        let want = if is_moment && want == Want::Either { Want::Words } else { want };
        let divisor = (converted == ConvertedType::DECIMAL).then(|| 10_f64.powi(descriptor.type_scale()));
        let whole =
            |value: i128| divisor.map_or(Scalar::Integer(value), |divisor| Scalar::float(value as f64 / divisor));
        let big_endian = |bytes: &[u8]| {
            let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
            whole(bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
        };
        let unsigned = matches!(converted, ConvertedType::UINT_32 | ConvertedType::UINT_64);
        match (descriptor.physical_type(), divisor.is_some()) {
            (Type::BOOLEAN, _) => self.scalars::<BoolType>(column, want, |&value| Scalar::Bool(value)),
            (Type::INT32, _) => self.scalars::<Int32Type>(column, want, |&value| {
                whole(if unsigned { value.cast_unsigned().into() } else { value.into() })
            }),
            (Type::INT64, _) => self.scalars::<Int64Type>(column, want, |&value| {
                whole(if unsigned { value.cast_unsigned().into() } else { value.into() })
            }),
            (Type::INT96, _) => self.scalars::<Int96Type>(column, want, |value| whole(value.to_micros().into())),
            (Type::FLOAT, _) => self.scalars::<FloatType>(column, want, |&value| Scalar::float(value.into())),
            (Type::DOUBLE, _) => self.scalars::<DoubleType>(column, want, |&value| Scalar::float(value)),
            (Type::BYTE_ARRAY, true) => self.scalars::<ByteArrayType>(column, want, |value| big_endian(value.data())),
            (Type::BYTE_ARRAY, false) => self.texts::<ByteArrayType>(column, want, |value| value.data()),
            (Type::FIXED_LEN_BYTE_ARRAY, true) => {
                self.scalars::<FixedLenByteArrayType>(column, want, |value| big_endian(value.data()))
            }
            (Type::FIXED_LEN_BYTE_ARRAY, false) => {
                self.texts::<FixedLenByteArrayType>(column, want, |value| value.data())
            }
        }
    }
}

impl Reader for Parquet {
    fn format(&self) -> String {
        "Parquet".into()
    }

    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let read = |(column, &want)| {
            if want == Want::Skip { Ok(Column::Skipped) } else { guarded(|| self.column(column, want)) }
        };
        threads.map(wants.iter().enumerate(), read).into_iter().collect()
    }
}
