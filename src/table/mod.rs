//! Tables as people have them: CSV and its kin, Parquet, LIBSVM and NumPy's `.npz`, and data frames.
//!
//! A reader turns a file or a [`Frame`] into columns of numbers or words. For training, `kinds` decides what each
//! column is, and the model's schema keeps that. An [`Encoder`] reads later tables by it.

mod amounts;
mod arrow;
mod categories;
mod cell;
mod classes;
mod column;
mod csv;
mod encoder;
mod features;
mod floats;
mod frame;
mod header;
mod identifiers;
mod input;
mod kinds;
mod libsvm;
mod matching;
mod npz;
mod number;
mod parquet;
mod precision;
mod problems;
mod time;
mod training;

use std::path::Path;

use amounts::Marks;
use column::{Column, Want};
pub use encoder::Encoder;
pub use floats::FloatColumns;
pub use frame::{Encoded, Frame};
use header::Header;
pub use matching::{Rows, read_evaluation, read_features, read_numbers};
pub use training::{Examples, Roles, read_training};

pub use crate::data::{DateOrder, Decimal};
use crate::error::ensure;
use crate::{Error, Result, Threads};

/// The most columns of a table. A LIBSVM file may have as many as a [`Matrix`](crate::Matrix).
pub const MAX_TABLE_COLUMNS: usize = 1_000_000;
/// The most cells of a table.
pub const MAX_CELLS: usize = 16_000_000_000;
/// The longest field of a text file, in bytes.
pub const MAX_FIELD_BYTES: usize = 1 << 20;
/// The longest line of a text file, in bytes.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// The most bytes that are taken from a pipe or unpacked from gzip.
pub const MAX_STREAM_BYTES: u64 = 16 << 30;

/// How a file is written. Whatever is left unset is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    /// The character between fields. A space stands for any run of spaces and tabs.
    pub separator: Option<u8>,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Whether the table starts with the columns' names.
    pub header: Option<bool>,
    /// The number of lines above the table.
    pub skip_lines: Option<usize>,
    /// The encoding of a file that has no byte-order mark. By default it is UTF-8.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// What comes first in dates such as 01/02/2024.
    pub date_order: Option<DateOrder>,
    /// The index that a LIBSVM file counts from: 0 or 1.
    pub first_index: Option<u8>,
}

/// A table as messages describe it.
trait Source {
    /// Each column's name or position.
    fn header(&self) -> &Header;
    /// Where the user finds a row.
    fn place(&self, row: usize) -> String {
        format!("row {}", row + 1)
    }
    /// Whether it is in the caller's memory. Advice then names parameters, and not the command's flags.
    fn is_frame(&self) -> bool {
        false
    }
}

/// An open table of one of the dense formats.
trait Reader: Source {
    /// The format, in words.
    fn format(&self) -> String;
    /// One column for each want, all of one length unless they were not read.
    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>>;
    /// What is known of the decimal mark of its numbers that are text.
    fn marks(&self) -> Marks {
        Marks::default()
    }
    /// What is wrong with the lines that reading has passed over, if any.
    fn skipped_lines(&self) -> Option<String> {
        None
    }
    /// How many of its columns are in its files. The rest are named by the files' folders.
    fn stored_columns(&self) -> usize {
        self.header().width
    }
}

enum Table<'a> {
    Dense(&'a dyn Reader),
    Sparse(libsvm::Libsvm),
}

/// Opens a file by its contents, whatever it is called, and hands it to `work`. Errors get the file's name.
/// For prediction, `expected` is what the model knows of it.
fn with_table<R>(
    path: &Path,
    dialect: &Dialect,
    expected: Option<&csv::Expected>,
    threads: Threads,
    work: impl FnOnce(Table) -> Result<R>,
) -> Result<R> {
    ensure!(dialect.first_index.is_none_or(|first| first <= 1), Parameter, "first_index must be 0 or 1");
    let open = || {
        if path.is_dir() {
            return work(Table::Dense(&parquet::Parquet::open_folder(path, dialect.decimal, threads)?));
        }
        let bytes = input::load(path)?;
        match input::kind(&bytes)? {
            input::Kind::Parquet => work(Table::Dense(&parquet::Parquet::open(bytes, dialect.decimal)?)),
            input::Kind::Zip => work(Table::Dense(&npz::Npz::open(&bytes)?)),
            input::Kind::Text => {
                let text = input::decode(&bytes, dialect.encoding)?;
                if dialect.separator.is_none() && libsvm::recognises(&text) {
                    work(Table::Sparse(libsvm::Libsvm::read(&text, threads)?))
                } else {
                    work(Table::Dense(&csv::Csv::open(text.as_bytes(), dialect, expected)?))
                }
            }
        }
    };
    open().map_err(|error| match error {
        Error::Data(message) => Error::Data(format!("{}: {message}", path.display())),
        other => other,
    })
}

fn check_size(rows: usize, columns: usize) -> Result<()> {
    ensure!(columns <= MAX_TABLE_COLUMNS, Data, "there are more than {MAX_TABLE_COLUMNS} columns, which is the limit");
    crate::data::check_shape(rows, columns)?;
    let within = rows.saturating_mul(columns) <= MAX_CELLS;
    ensure!(within, Data, "there are {rows} rows of {columns} columns; the limit is {MAX_CELLS} cells");
    Ok(())
}
