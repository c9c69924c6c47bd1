//! The values of one column in one row group.
//!
//! Most columns are stored as indices into a dictionary. The library would hand out a copy of the entry for every row,
//! so it is given a dictionary of the indices themselves instead, and each entry is mapped only once.

use std::hint::select_unpredictable;
use std::sync::Arc;

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType, Int32Type};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type, TypePtr};

const BATCH: usize = 4096;

/// Turns a row's value, or its absence, into its cell.
pub trait Map<T>: FnMut(Option<&T>) -> u32 {}
impl<T, F: FnMut(Option<&T>) -> u32> Map<T> for F {}

/// Appends the cells of the rows in some pages. `cells` has room for all that the file says it has. `is_dear` says
/// whether mapping or copying a value takes longer than looking it up.
pub fn append<T: DataType>(
    column: &ColumnDescPtr,
    pages: Box<dyn PageReader>,
    cells: &mut Vec<u32>,
    map: &mut impl Map<T::T>,
    is_dear: bool,
) -> Result<()> {
    let mut pages = pages.peekable();
    let dictionary = pages.next_if(|page| is_dear && page.as_ref().is_ok_and(Page::is_dictionary_page)).transpose()?;
    if let Some(dictionary) = &dictionary {
        let entries = entries::<T>(column, dictionary)?;
        let indices: Vec<u8> = (0..dictionary.num_values()).flat_map(u32::to_le_bytes).collect();
        let (num_values, encoding) = (dictionary.num_values(), Encoding::PLAIN);
        let mut indexed =
            vec![Ok(Page::DictionaryPage { buf: indices.into(), num_values, encoding, is_sorted: false })];
        let is_indexed = |page: &Page| matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        indexed.extend(std::iter::from_fn(|| pages.next_if(|page| page.as_ref().is_ok_and(is_indexed))));
        let kind = Type::primitive_type_builder("index", Physical::INT32).build()?;
        let mut mapped = vec![None; entries.len()];
        let mut look_up = |index: Option<&i32>| match index {
            Some(&index) => *mapped[index as usize].get_or_insert_with(|| map(Some(&entries[index as usize]))),
            None => map(None),
        };
        read::<Int32Type>(
            &flat(column, kind.into(), column.max_def_level()),
            indexed.into_iter(),
            cells,
            &mut look_up,
        )?;
    }
    // A writer whose dictionary grows too large goes on with the values themselves.
    if pages.peek().is_some() {
        read::<T>(column, dictionary.map(Ok).into_iter().chain(pages), cells, map)
    } else {
        Ok(())
    }
}

fn flat(column: &ColumnDescriptor, kind: TypePtr, present: i16) -> ColumnDescPtr {
    Arc::new(ColumnDescriptor::new(kind, present, 0, column.path().clone()))
}

/// A dictionary's entries, which are stored as a page of plain values is.
fn entries<T: DataType>(column: &ColumnDescriptor, dictionary: &Page) -> Result<Vec<T::T>> {
    let (buf, num_values, levels) = (dictionary.buffer().clone(), dictionary.num_values(), Encoding::RLE);
    if num_values as usize > 8 * buf.len() {
        return Err(ParquetError::General("a dictionary is shorter than it says".into()));
    }
    let page = Page::DataPage {
        buf,
        num_values,
        encoding: Encoding::PLAIN,
        def_level_encoding: levels,
        rep_level_encoding: levels,
        statistics: None,
    };
    let (column, mut entries) = (flat(column, column.self_type_ptr(), 0), Vec::new());
    let mut reader = ColumnReaderImpl::<T>::new(column, Box::new(Pages([Ok(page)].into_iter())));
    reader.read_records(num_values as usize, None, None, &mut entries)?;
    Ok(entries)
}

fn read<T: DataType>(
    column: &ColumnDescPtr,
    pages: impl Iterator<Item = Result<Page>> + Send + 'static,
    cells: &mut Vec<u32>,
    map: &mut impl Map<T::T>,
) -> Result<()> {
    let mut reader = ColumnReaderImpl::<T>::new(column.clone(), Box::new(Pages(pages)));
    let (present, mut levels, mut values, mut mapped) = (column.max_def_level(), Vec::new(), Vec::new(), Vec::new());
    while let (rows @ 1.., ..) = reader.read_records(BATCH, Some(&mut levels), None, &mut values)? {
        if cells.len() + rows > cells.capacity() {
            return Err(ParquetError::General("a column has more rows than the file".into()));
        }
        if values.len() == rows {
            cells.extend(values.iter().map(|value| map(Some(value))));
        } else {
            mapped.clear();
            mapped.extend(values.iter().map(|value| map(Some(value))));
            let (absent, mut next) = (map(None), 0);
            mapped.push(absent);
            cells.extend(levels.iter().map(|&level| {
                let cell = select_unpredictable(level == present, mapped[next], absent);
                next += usize::from(level == present);
                cell
            }));
        }
        levels.clear();
        values.clear();
    }
    Ok(())
}

/// Pages that are read in order, of a column that holds no lists.
struct Pages<I>(I);

impl<I: Iterator<Item = Result<Page>>> Iterator for Pages<I> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item = Result<Page>> + Send> PageReader for Pages<I> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Err(ParquetError::NYI("looking ahead".into()))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(true)
    }
}
