//! Writing the files that the tests read.

use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::sync::Arc;

use npyz::WriterBuilder;
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, DoubleType, Int32Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

/// The table that every format and spelling must give.
pub const CLEAN: &str = "amount,city,count,label\n1234.5,Zürich,1,yes\n3.25,Paris,2,no\n,Zürich,3,no\n-0.5,,4,no\n";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// [`CLEAN`] as Parquet, with `count` as a decimal.
pub fn parquet(compression: Compression) -> Vec<u8> {
    fn column<T: DataType>(group: &mut SerializedRowGroupWriter<Vec<u8>>, values: &[T::T], present: [i16; 4]) {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(values, Some(&present), None).unwrap();
        column.close().unwrap();
    }
    let schema = "message table { optional double amount; optional binary city (STRING); \
                  optional int32 count (DECIMAL(5, 2)); optional binary label (STRING); }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut group = writer.next_row_group().unwrap();
    column::<DoubleType>(&mut group, &[1234.5, 3.25, -0.5], [1, 1, 0, 1]);
    column::<ByteArrayType>(&mut group, &["Zürich", "Paris", "Zürich"].map(Into::into), [1, 1, 1, 0]);
    column::<Int32Type>(&mut group, &[100, 200, 300, 400], [1; 4]);
    column::<ByteArrayType>(&mut group, &["yes", "no", "no", "no"].map(Into::into), [1; 4]);
    group.close().unwrap();
    writer.into_inner().unwrap()
}

/// The rows (1, 4), (2, 5) and (3, 6) in Fortran order, with the labels 0, 1 and 0.
pub fn npz() -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, shape, values) in [("X.npy", &[3, 2][..], &[1_i16, 2, 3, 4, 5, 6][..]), ("y.npy", &[3], &[0, 1, 0])] {
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, options).unwrap();
        let array = npyz::WriteOptions::<i16>::new().default_dtype().shape(shape).order(npyz::Order::Fortran);
        let mut array = array.writer(&mut archive).begin_nd().unwrap();
        array.extend(values.iter().copied()).unwrap();
        array.finish().unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// 400 rows in which the label follows `size` and `colour`, with a few exceptions.
pub fn orders() -> String {
    let row = |at: usize| {
        let (size, colour) = (at * 37 % 100, ["red", "green", "blue"][at % 3]);
        let label = if (size >= 70 && colour == "red") || at.is_multiple_of(97) { "=fraud" } else { "<b>fine" };
        format!("A{at},{size},{colour},{},2024-{:02}-{:02},{label}\n", 1 + at % 2, 1 + at / 34, 1 + at % 28)
    };
    (0..400).map(row).fold("id,<script>size,colour,weight,day,label\n".into(), |all, row| all + &row)
}
