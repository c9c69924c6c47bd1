//! Data as the user has it, and its binned form.

mod bins;
pub(crate) mod coder;
mod cuda_array;
pub mod cuts;
mod dataset;
mod entries;
mod listed;
mod matrix;
mod schema;
mod sparse_bins;
pub(crate) mod survey;

pub use bins::{BinTiles, Bins, TILE, Tile};
pub use cuda_array::{CudaArray, Element};
pub use cuts::Cuts;
pub(crate) use dataset::Binned;
pub use dataset::{Dataset, Features};
pub(crate) use listed::Listed;
pub(crate) use matrix::{Layout, check_shape};
pub use matrix::{MAX_COLUMNS, MAX_ROWS, Matrix, Values};
pub use schema::{FileLayout, Label, Schema};
pub(crate) use sparse_bins::Kept;
pub use sparse_bins::SparseBins;
