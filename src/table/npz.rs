//! NumPy's `.npz`: a matrix `X` and, if there are labels, a vector `y`, which becomes the last column.

use std::io::{Cursor, Read};

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use zip::{CompressionMethod, ZipArchive};

use super::column::{Column, Dictionary, Floats, Numbers, Origin, Want, Words};
use super::{Header, Reader, Source, check_size};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Result, Threads};

/// The rows that some neighbouring columns take from an array while those are in the cache.
const BLOCK: usize = 64;

/// Fills a slice from every so many of the elements in some bytes, from a first one on.
type Decode = fn(&[u8], usize, usize, &mut [f64]);

struct Array {
    elements: Bytes,
    decode: Decode,
    is_integer: bool,
    /// Whether f32 may round the elements.
    is_wide: bool,
    shape: [usize; 2],
    strides: [usize; 2],
}

pub struct Npz {
    arrays: Vec<Array>,
    header: Header,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Data(format!("it cannot be read as an .npz file: {error}"))
}

/// The contents of a member. One that is not compressed is not copied.
fn unpack(archive: &mut ZipArchive<Cursor<Bytes>>, whole: &Bytes, index: usize) -> Result<Bytes> {
    let mut member = archive.by_index(index).map_err(damaged)?;
    let size = member.size() as usize;
    if let (CompressionMethod::Stored, Some(start)) = (member.compression(), member.data_start()) {
        let contents =
            whole.get(start as usize..).and_then(|rest| rest.get(..size)).ok_or_else(|| damaged("it is cut off"))?;
        let mut checksum = flate2::Crc::new();
        checksum.update(contents);
        return (checksum.sum() == member.crc32())
            .then(|| whole.slice_ref(contents))
            .ok_or_else(|| damaged("a checksum is wrong"));
    }
    let mut contents = Vec::new();
    try_reserve(&mut contents, size.saturating_add(1))?;
    member.by_ref().take(size as u64 + 1).read_to_end(&mut contents).map_err(damaged)?;
    Ok(contents.into())
}

impl Array {
    fn new(file: &Bytes) -> Result<Self> {
        let mut rest = &file[..];
        let header = NpyHeader::from_reader(&mut rest).map_err(damaged)?;
        let [rows, columns] = match *header.shape() {
            [rows] => [rows as usize, 1],
            [rows, columns] => [rows as usize, columns as usize],
            _ => return Err(damaged("an array is neither a vector nor a matrix")),
        };
        check_size(rows, columns)?;
        let strides = if header.order() == Order::C { [columns, 1] } else { [1, rows] };
        let DType::Plain(element) = header.dtype() else { return Err(damaged("an array holds records")) };
        macro_rules! decode {
            ($kind:ty, $from:ident) => {
                |bytes, first, step, out| {
                    let elements = &bytes.as_chunks().0[first..];
                    out.iter_mut().enumerate().for_each(|(at, out)| *out = <$kind>::$from(elements[at * step]) as f64);
                }
            };
            ($kind:ty) => {
                if element.endianness() == Endianness::Big {
                    decode!($kind, from_be_bytes)
                } else {
                    decode!($kind, from_le_bytes)
                }
            };
        }
        let decode: Decode = match (element.type_char(), element.size_field()) {
            (TypeChar::Int, 1) => decode!(i8),
            (TypeChar::Int, 2) => decode!(i16),
            (TypeChar::Int, 4) => decode!(i32),
            (TypeChar::Int, 8) => decode!(i64),
            (TypeChar::Uint | TypeChar::Bool, 1) => decode!(u8),
            (TypeChar::Uint, 2) => decode!(u16),
            (TypeChar::Uint, 4) => decode!(u32),
            (TypeChar::Uint, 8) => decode!(u64),
            (TypeChar::Float, 4) => decode!(f32),
            (TypeChar::Float, 8) => decode!(f64),
            _ => return Err(damaged(format!("an array holds {element}, not integers or 32- or 64-bit floats"))),
        };
        if rest.len() < rows * columns * element.size_field() as usize {
            return Err(damaged("an array is cut off"));
        }
        let is_integer = matches!(element.type_char(), TypeChar::Int | TypeChar::Uint);
        let is_wide = element.size_field() >= if is_integer { 4 } else { 8 };
        Ok(Self { elements: file.slice_ref(rest), decode, is_integer, is_wide, shape: [rows, columns], strides })
    }

    /// Some neighbouring columns, from `first` on.
    fn columns(&self, first: usize, wants: &[Want]) -> Result<Vec<Column>> {
        let ([rows, _], [down, across], mut values) = (self.shape, self.strides, [0.0; BLOCK]);
        let mut columns = vec![(Vec::new(), Dictionary::default()); wants.len()];
        for ((cells, _), &want) in columns.iter_mut().zip(wants) {
            try_reserve(cells, if want == Want::Skip { 0 } else { rows })?;
        }
        for start in (0..rows).step_by(BLOCK) {
            let values = &mut values[..BLOCK.min(rows - start)];
            for (((cells, dictionary), &want), column) in columns.iter_mut().zip(wants).zip(first..) {
                (self.decode)(&self.elements, start * down + column * across, down, values);
                match want {
                    Want::Skip => {}
                    Want::Any | Want::Numbers(_) => cells.extend(values.iter().map(|&value| (value as f32).to_bits())),
                    _ => cells.extend(values.iter().map(|value| dictionary.code(&value.to_bits()))),
                }
            }
        }
        let finish = |((cells, dictionary), want): ((Vec<u32>, Dictionary<u64>), &Want)| match want {
            Want::Skip => Column::Skipped,
            Want::Any | Want::Numbers(_) => {
                let values = Floats::Owned(bytemuck::cast_vec(cells));
                Column::Numbers(Numbers {
                    values,
                    is_integer: self.is_integer,
                    is_rounded: self.is_wide,
                    decimal: None,
                })
            }
            _ => {
                let word = |value: f64| if value.is_nan() { String::new() } else { value.to_string() };
                let words = dictionary.into_keys().map(f64::from_bits).map(word).collect();
                Column::Words(Words { codes: cells, words, origin: Origin::Numbers, ..Words::default() })
            }
        };
        Ok(columns.into_iter().zip(wants).map(finish).collect())
    }
}

impl Npz {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes.clone())).map_err(damaged)?;
        let mut arrays = Vec::new();
        for names in [["X.npy", "x.npy"], ["y.npy", "Y.npy"]] {
            match names.iter().find_map(|name| archive.index_for_name(name)) {
                Some(index) => arrays.push(Array::new(&unpack(&mut archive, bytes, index)?)?),
                None => {
                    ensure!(
                        !arrays.is_empty(),
                        Data,
                        "it is a zip archive without a NumPy array X. Unpack it or, if it is a spreadsheet, save it as CSV"
                    );
                }
            }
        }
        if let [features, labels] = &arrays[..] {
            ensure!(labels.shape == [features.shape[0], 1], Data, "y must have one value for each row of X");
        }
        Ok(Self { header: Header { width: arrays.iter().map(|array| array.shape[1]).sum(), names: None }, arrays })
    }
}

impl Source for Npz {
    fn header(&self) -> &Header {
        &self.header
    }
}

impl Reader for Npz {
    fn format(&self) -> String {
        "NumPy arrays".into()
    }

    fn read(&self, mut wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let width = (self.arrays[0].shape[1] / threads.count()).clamp(1, 16);
        let groups = self.arrays.iter().flat_map(|array| {
            let own = wants.split_off(..array.shape[1]).unwrap_or_default();
            (0..).step_by(width).zip(own.chunks(width)).map(move |(first, wants)| (array, first, wants))
        });
        let groups = threads.map(groups, |(array, first, wants)| array.columns(first, wants));
        Ok(groups.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
