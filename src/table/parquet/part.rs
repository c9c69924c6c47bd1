//! One Parquet file, through the library's Arrow reader, which checks each page that has a checksum.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ParquetStatisticsPolicy;

use crate::error::ensure;
use crate::table::arrow::{self, Builder, Contents};
use crate::table::cell;
use crate::table::column::Declared;
use crate::{Error, Result};

/// The rows that are decoded at a time: few enough to stay in the cache.
const BATCH: usize = 16_384;

/// A column as the file stores it. Each field of a struct is one.
pub struct Leaf {
    pub name: String,
    pub contents: Contents,
    pub declared: Declared,
}

pub struct Part {
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
    pub leaves: Vec<Leaf>,
    pub rows: usize,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Data(format!("it cannot be read as Parquet: {error}"))
}

/// The library trusts some lengths in a file, and panics where they are wrong.
fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged("it is damaged")))
}

impl Part {
    pub fn open(bytes: Bytes) -> Result<Self> {
        guarded(|| {
            let options = ArrowReaderOptions::new()
                .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let stored = ArrowReaderMetadata::load(&bytes, options.clone()).map_err(damaged)?;
            let mut types = Vec::new();
            stored.schema().fields().iter().for_each(|field| describe(field, None, &mut types));
            let columns = stored.parquet_schema().columns();
            ensure!(types.len() == columns.len(), Data, "it cannot be read as Parquet: its schema is damaged");
            let leaf = |((contents, declared), column): (_, &parquet::schema::types::ColumnDescPtr)| Leaf {
                name: cell::clean(&column.path().string()),
                contents,
                declared,
            };
            let leaves = types.into_iter().zip(columns).map(leaf).collect();

            let mut rows = 0_usize;
            for group in stored.metadata().row_groups() {
                rows = rows.saturating_add(usize::try_from(group.num_rows()).map_err(damaged)?);
                let starts_inside = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
                    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) >= 0
                        && chunk.compressed_size() >= 0
                };
                ensure!(group.columns().iter().all(starts_inside), Data, "it is damaged: a column lies outside it");
            }
            let fields: Vec<FieldRef> = stored.schema().fields().iter().map(as_read).collect();
            let metadata = if fields[..] == stored.schema().fields()[..] {
                stored
            } else {
                let options = options.with_schema(Arc::new(Schema::new(fields)));
                ArrowReaderMetadata::try_new(stored.metadata().clone(), options).map_err(damaged)?
            };
            Ok(Self { bytes, metadata, leaves, rows })
        })
    }

    /// Appends these leaves, each to its builder.
    pub fn read(&self, mut targets: Vec<(usize, &mut Builder)>) -> Result<()> {
        if targets.is_empty() {
            return Ok(());
        }
        targets.sort_unstable_by_key(|target| target.0);
        let mask = ProjectionMask::leaves(self.metadata.parquet_schema(), targets.iter().map(|target| target.0));
        guarded(|| {
            // A batch that spanned two row groups would have to merge their dictionaries.
            for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
                let reader =
                    ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone());
                let reader = reader.with_projection(mask.clone()).with_row_groups(vec![index]).with_batch_size(BATCH);
                let mut left = group.num_rows();
                for batch in reader.build().map_err(damaged)? {
                    let (batch, mut arrays) = (batch.map_err(damaged)?, Vec::new());
                    left -= batch.num_rows() as i64;
                    batch.columns().iter().try_for_each(|array| flatten(array.clone(), &mut arrays))?;
                    if left < 0 || arrays.len() != targets.len() {
                        left = -1;
                        break;
                    }
                    targets.iter_mut().zip(arrays).try_for_each(|((_, builder), array)| builder.append(&array))?;
                }
                ensure!(left == 0, Data, "it is damaged: a column and the file differ in their rows");
            }
            Ok(())
        })
    }
}

/// Adds what each of a field's leaves holds. `outer` is what the list or map around it holds.
fn describe(field: &Field, outer: Option<&Contents>, leaves: &mut Vec<(Contents, Declared)>) {
    use DataType::*;
    let own = outer.cloned().unwrap_or_else(|| Contents::of(field.data_type()));
    match field.data_type() {
        Struct(fields) => fields.iter().for_each(|field| describe(field, outer, leaves)),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) | Map(item, _) => {
            describe(item, Some(&own), leaves);
        }
        _ if field.extension_type_name() == Some("pandas.period") => leaves.push((Contents::Dates, Declared::No)),
        _ => leaves.push((own, arrow::declared(field))),
    }
}

/// The field as it is best read. Text stays in its dictionary, so that each entry is looked at once. Only for text does
/// the file keep a dictionary's order, so other values come by themselves.
fn as_read(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => text_dictionary(),
        DataType::Dictionary(_, values) if values.is_string() => text_dictionary(),
        DataType::Dictionary(_, values) => (**values).clone(),
        _ => return field.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

fn text_dictionary() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// Adds an array, or the fields of a struct, which are null wherever it is.
fn flatten(array: ArrayRef, leaves: &mut Vec<ArrayRef>) -> Result<()> {
    let Some(parent) = array.as_struct_opt() else {
        leaves.push(array);
        return Ok(());
    };
    parent.columns().iter().try_for_each(|child| {
        let nulls = NullBuffer::union(parent.nulls(), child.nulls()).filter(|_| *child.data_type() != DataType::Null);
        flatten(make_array(child.to_data().into_builder().nulls(nulls).build().map_err(damaged)?), leaves)
    })
}
