//! Turns values into bins, for training and for prediction.

use std::ops::Range;

use fearless_simd::Level;

use super::cuts::{Coding, Column, MISSING_BIN, OTHER_BIN};
use super::{Matrix, TILE};
use crate::data::search_tree::SearchTree;

/// A column's coding, ready to apply.
#[derive(Clone, Debug)]
pub(crate) struct BinMapper {
    feature: usize,
    lookup: Lookup,
}

#[derive(Clone, Debug)]
enum Lookup {
    Thresholds(SearchTree),
    /// The bin of each category from `first` on.
    Categories {
        first: u32,
        bins: Vec<u8>,
    },
}

impl BinMapper {
    pub fn new(column: &Column) -> Self {
        let lookup = match &column.coding {
            Coding::Thresholds(thresholds) => Lookup::Thresholds(SearchTree::new(thresholds)),
            Coding::Categories(categories) => {
                let first = categories[0];
                let mut bins = vec![OTHER_BIN; (categories[categories.len() - 1] - first) as usize + 1];
                categories.iter().zip(0..).for_each(|(category, bin)| bins[(category - first) as usize] = bin);
                Lookup::Categories { first, bins }
            }
        };
        Self { feature: column.feature, lookup }
    }

    pub fn map(&self, level: Level, values: &[f32], out: &mut [u8]) {
        match &self.lookup {
            Lookup::Thresholds(tree) => tree.search(level, values, out),
            Lookup::Categories { first, bins } => {
                for (out, &value) in out.iter_mut().zip(values) {
                    let listed = bins.get((value as u32).wrapping_sub(*first) as usize).filter(|_| value >= 0.0);
                    *out = if value.is_nan() { MISSING_BIN } else { listed.copied().unwrap_or(OTHER_BIN) };
                }
            }
        }
    }
}

/// Bins some rows into one output for each mapper. The mappers ascend by feature, and `scratch` holds [`TILE`] columns.
pub(crate) fn bin_rows<'a>(
    matrix: &Matrix,
    rows: Range<usize>,
    mappers: &[BinMapper],
    scratch: &mut [f32],
    outputs: impl Iterator<Item = &'a mut [u8]>,
) {
    let (level, pitch, mut read) = (Level::new(), scratch.len() / TILE, 0..0);
    for (at, (mapper, out)) in mappers.iter().zip(outputs).enumerate() {
        if !read.contains(&mapper.feature) {
            let near =
                mappers[at..].iter().map(|later| later.feature).take_while(|&later| later < mapper.feature + TILE);
            read = mapper.feature..near.last().unwrap_or(mapper.feature) + 1;
            matrix.read_block(rows.clone(), read.clone(), scratch, pitch);
        }
        mapper.map(level, &scratch[(mapper.feature - read.start) * pitch..][..rows.len()], &mut out[..rows.len()]);
    }
}
