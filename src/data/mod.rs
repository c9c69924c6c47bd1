//! Data as the user has it, and its binned form.

pub(crate) mod bin_mapper;
mod bins;
mod category_rates;
mod cuda_array;
pub mod cuts;
mod dataset;
mod entries;
mod matrix;
mod reading;
mod schema;
mod search_tree;
pub(crate) mod sketch;
mod sparse_bins;
mod sparse_column;

pub use bins::BinTiles;
pub(crate) use bins::{Bins, Tile};
pub(crate) use category_rates::CategoryRates;
pub use cuda_array::{CudaArray, Element};
pub use cuts::Cuts;
pub(crate) use dataset::Binned;
pub use dataset::{Dataset, Features};
pub(crate) use matrix::{Layout, check_shape};
pub use matrix::{MAX_COLUMNS, MAX_ROWS, Matrix, Values};
pub use reading::{ColumnKind, DateOrder, Decimal, Ignored, IntegerType, LibsvmIndices, Reading};
pub use schema::{FileLayout, Label, Schema};
pub(crate) use sparse_bins::SparseBins;
pub(crate) use sparse_bins::Storage;
pub(crate) use sparse_column::SparseColumn;

pub(crate) use crate::simd::transpose::TILE;
