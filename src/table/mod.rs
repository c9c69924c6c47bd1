//! Tables as people save them: CSV and its kin, Parquet, LIBSVM and NumPy's `.npz`, gzipped or not.
//!
//! A reader turns a file into columns of numbers or words. [`read_training`] gives the columns their roles, and
//! [`read_features`] matches them to a model's.

mod cell;
mod classes;
mod column;
mod csv;
mod input;
mod libsvm;
mod matching;
mod npz;
mod parquet;
mod time;
mod training;

use std::path::Path;

pub use cell::Decimal;
use column::{Column, Want};
pub use matching::{Rows, read_evaluation, read_features};
pub use training::{Examples, Roles, read_training};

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

/// How a text file is written. Whatever is left unset is worked out from the file.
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
}

/// An open file of one of the dense formats.
trait Reader {
    /// The format, in words.
    fn format(&self) -> String;
    /// Each column's name or position.
    fn header(&self) -> &Header;
    /// One column for each want, all of one length unless skipped.
    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>>;
    /// Where the user finds a row.
    fn place(&self, row: usize) -> String {
        format!("row {}", row + 1)
    }
}

/// The columns of a file.
#[derive(Clone, Debug)]
struct Header {
    width: usize,
    names: Option<Vec<String>>,
}

impl Header {
    /// A column as messages call it.
    fn title(&self, column: usize) -> String {
        match self.names.as_ref().map(|names| &names[column]).filter(|name| !name.is_empty()) {
            Some(name) => format!("column {}", cell::quote(name)),
            None => format!("column {column}"),
        }
    }

    /// The column that the user means by a name, or by a position from 0 or from -1.
    fn find(&self, given: &str) -> Result<usize> {
        if let Some(column) = matching::NameIndex::new(self.names.as_deref().unwrap_or_default()).find(given)? {
            return Ok(column);
        }
        let width = self.width as i64;
        match (given.trim().parse::<i64>(), &self.names) {
            (Ok(position), _) => {
                let within = (-width..width).contains(&position);
                ensure!(within, Data, "there is no column {position}: there are {width} columns, counted from 0");
                Ok(position.rem_euclid(width) as usize)
            }
            (_, Some(names)) => {
                Err(Error::Data(format!("there is no column {given:?}; the columns are {}", cell::list(names))))
            }
            (_, None) => Err(Error::Data(format!(
                "there is no column {given:?}: the file has no header, so give a position from 0"
            ))),
        }
    }

    /// The columns that the user means by names and positions, which may be joined by commas.
    fn find_all(&self, given: &[String]) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for text in given {
            match self.find(text) {
                Ok(column) => columns.push(column),
                Err(_) => text.split(',').try_for_each(|part| self.find(part).map(|column| columns.push(column)))?,
            }
        }
        Ok(columns)
    }
}

enum Table<'a> {
    Dense(&'a dyn Reader),
    Sparse(libsvm::Libsvm),
}

/// Opens a file by its contents, whatever it is called, and hands it to `work`. Errors get the file's name.
/// For prediction, `widths` are the model's number of features and that of its training file's columns.
fn with_table<R>(
    path: &Path,
    dialect: &Dialect,
    widths: &[usize],
    threads: Threads,
    work: impl FnOnce(Table) -> Result<R>,
) -> Result<R> {
    let open = || {
        let bytes = input::load(path)?;
        match input::kind(&bytes)? {
            input::Kind::Parquet => work(Table::Dense(&parquet::Parquet::open(bytes)?)),
            input::Kind::Zip => work(Table::Dense(&npz::Npz::open(&bytes)?)),
            input::Kind::Text => {
                let text = input::decode(&bytes, dialect.encoding)?;
                if dialect.separator.is_none() && libsvm::recognises(&text) {
                    work(Table::Sparse(libsvm::Libsvm::read(&text, threads)?))
                } else {
                    work(Table::Dense(&csv::Csv::open(text.as_bytes(), dialect, widths)?))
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
