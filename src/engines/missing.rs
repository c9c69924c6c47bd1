//! The features in which training saw no missing value. There, a missing value goes the way of 0, so that XGBoost gets
//! our answers from a sparse matrix, whose absent cells it takes for missing.

use crate::backend::gpu;
use crate::data::Cuts;
use crate::train::Setup;
use crate::{Dataset, Features, Label, Matrix, Result, Schema, Threads};

fn with_missing(cuts: &Cuts, features: usize) -> Vec<bool> {
    let mut found = vec![false; features];
    cuts.columns().iter().for_each(|column| found[column.feature] |= column.has_missing);
    found
}

/// Whether each feature has a missing value in a row that counts. The sketch reads every row for those.
fn scan(data: &Dataset, threads: Threads) -> Result<Vec<bool>> {
    let cuts = match data.features() {
        Features::Host(matrix) => Cuts::find(matrix, data.weights(), &Schema::default(), 2, threads)?,
        Features::Cuda(array) => gpu::find_cuts(array, data.weights(), &Schema::default(), 2, threads)?,
    };
    Ok(with_missing(&cuts, data.features().columns()))
}

/// The place of a feature's category 0. Others have no 0, and an unknown one should go with the rest and not the first.
pub fn zero_category(schema: &Schema, feature: usize) -> Option<usize> {
    (schema.categories.get(&feature)?.first()? == &Label::Integer(0)).then_some(0)
}

/// Marks the features whose missing values go the way of 0. The fit's own cuts, if it has them, save a scan.
pub fn like_zero(setup: &Setup, cuts: Option<&Cuts>) -> Result<Vec<bool>> {
    let (data, categories) = (setup.data, &setup.data.schema().categories);
    let has_zero = |feature: usize| zero_category(data.schema(), feature).is_some();
    let has_missing = match cuts.filter(|_| data.given_cuts().is_none() && !categories.keys().any(|&at| has_zero(at))) {
        Some(cuts) => with_missing(cuts, data.features().columns()),
        None => scan(data, setup.params.threads())?,
    };
    Ok((0..)
        .zip(has_missing)
        .map(|(at, has_missing)| !has_missing && (has_zero(at) || !categories.contains_key(&at)))
        .collect())
}

/// A copy of the features with 0 for the missing values of the marked ones; none if there is no such value.
pub fn filled(set: &Dataset, marked: &[bool], threads: Threads) -> Result<Option<Features<'static>>> {
    if !scan(set, threads)?.iter().zip(marked).any(|(&has_missing, &is_marked)| has_missing && is_marked) {
        return Ok(None);
    }
    let mut cells = match set.features() {
        Features::Host(matrix) => matrix.dense_rows(0..matrix.rows(), threads)?,
        Features::Cuda(array) => gpu::download(array)?,
    };
    let to_fill = cells.iter_mut().zip(marked.iter().cycle()).filter(|(cell, is_marked)| **is_marked && cell.is_nan());
    to_fill.for_each(|(cell, _)| *cell = 0.0);
    Ok(Some(Matrix::row_major(cells, marked.len())?.into()))
}
