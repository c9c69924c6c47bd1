//! Universal Binary JSON as XGBoost uses it. A marker byte names each value's type, numbers are big-endian, and every
//! length is an `L`, a 64-bit integer. An array of one type of number names that type once.

mod read;
mod write;

pub use read::from_slice;
pub use write::to_vec;

/// Whether these are the first bytes of an object, whose first key starts with its length.
pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"{L")
}
