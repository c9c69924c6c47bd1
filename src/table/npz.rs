//! NumPy's `.npz`: a matrix `X` and, if there are labels, a vector `y`, which becomes the last column.

use std::io::{BufReader, Cursor, Read};

use npyz::{DType, NpyFile, Order, TypeChar};

use super::column::{Column, Dictionary, Want, Words};
use super::{Header, Reader, check_size};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Result, Threads};

struct Array {
    values: Vec<f64>,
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

fn values<T: npyz::Deserialize>(file: NpyFile<impl Read>, widen: fn(T) -> f64) -> Result<Vec<f64>> {
    // The vector grows with the data, since the shape may promise more than there is.
    let mut values = Vec::new();
    for value in file.data().map_err(damaged)? {
        try_reserve(&mut values, 1)?;
        values.push(widen(value.map_err(damaged)?));
    }
    Ok(values)
}

impl Array {
    fn read(stream: impl Read) -> Result<Self> {
        let file = NpyFile::new(BufReader::new(stream)).map_err(damaged)?;
        let [rows, columns] = match *file.shape() {
            [rows] => [rows as usize, 1],
            [rows, columns] => [rows as usize, columns as usize],
            _ => return Err(damaged("an array is neither a vector nor a matrix")),
        };
        check_size(rows, columns)?;
        let strides = if file.order() == Order::C { [columns, 1] } else { [1, rows] };
        let DType::Plain(element) = file.dtype() else { return Err(damaged("an array holds records")) };
        let values = match (element.type_char(), element.size_field()) {
            (TypeChar::Bool, _) => values::<bool>(file, f64::from),
            (TypeChar::Int, 1) => values::<i8>(file, f64::from),
            (TypeChar::Int, 2) => values::<i16>(file, f64::from),
            (TypeChar::Int, 4) => values::<i32>(file, f64::from),
            (TypeChar::Int, 8) => values::<i64>(file, |value| value as f64),
            (TypeChar::Uint, 1) => values::<u8>(file, f64::from),
            (TypeChar::Uint, 2) => values::<u16>(file, f64::from),
            (TypeChar::Uint, 4) => values::<u32>(file, f64::from),
            (TypeChar::Uint, 8) => values::<u64>(file, |value| value as f64),
            (TypeChar::Float, 4) => values::<f32>(file, f64::from),
            (TypeChar::Float, 8) => values::<f64>(file, f64::from),
            _ => Err(damaged(format!("an array holds {element}, not integers or 32- or 64-bit floats"))),
        }?;
        Ok(Self { values, shape: [rows, columns], strides })
    }
}

impl Npz {
    pub fn open(bytes: &[u8]) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let mut arrays = Vec::new();
        for names in [["X.npy", "x.npy"], ["y.npy", "Y.npy"]] {
            match names.iter().find_map(|name| archive.index_for_name(name)) {
                Some(index) => arrays.push(Array::read(archive.by_index(index).map_err(damaged)?)?),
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

impl Reader for Npz {
    fn format(&self) -> String {
        "NumPy arrays".into()
    }

    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let columns = self.arrays.iter().flat_map(|array| (0..array.shape[1]).map(move |column| (array, column)));
        let read = |((array, column), want): ((&Array, usize), &Want)| {
            let values =
                (0..array.shape[0]).map(|row| array.values[row * array.strides[0] + column * array.strides[1]]);
            Ok(match want {
                Want::Skip => Column::Skipped,
                Want::Either | Want::Numbers => {
                    let mut numbers = Vec::new();
                    try_reserve(&mut numbers, values.len())?;
                    numbers.extend(values.map(|value| value as f32));
                    Column::Numbers(numbers)
                }
                Want::Words => {
                    let mut dictionary = Dictionary::default();
                    let codes = values.map(|value| dictionary.code(&value.to_bits())).collect();
                    Column::Words(Words {
                        codes,
                        words: dictionary.into_keys().map(|bits| f64::from_bits(bits).to_string()).collect(),
                    })
                }
            })
        };
        threads.map(columns.zip(wants), read).into_iter().collect()
    }
}
