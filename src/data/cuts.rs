//! Where features may be split, and how they map to columns of one-byte bins.
//!
//! A feature takes as many columns as it needs: none if it is constant, and several if it has more thresholds or
//! categories than a byte can tell apart.

use super::entries::{Entries, Feature};
use super::sketch::{self, Summary};
use super::{Matrix, Schema};
use crate::error::ensure;
use crate::{Result, Threads};

/// The bins of a column.
pub const BINS: usize = 256;
/// The bin of a missing value, in a column that has any.
pub const MISSING_BIN: u8 = 255;
/// In a categorical column, the bin of every category that the column does not list.
pub const OTHER_BIN: u8 = 254;
/// Greater values, infinity too, count as this one, so that `f32::MAX` is a threshold above them all.
pub const LARGEST_VALUE: f32 = f32::MAX.next_down();

/// How a column's bins follow from its feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Coding {
    /// The bin is the number of these ascending thresholds at or below the value. Candidate split `b` sends bins
    /// `0..=b` left, which is `value < thresholds[b]`.
    Thresholds(Vec<f32>),
    /// The bin is the position of the value, rounded toward zero, among these ascending category indices, or else
    /// [`OTHER_BIN`]. Candidate split `b` sends bin `b` right.
    Categories(Vec<u32>),
}

/// One column of bins.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// The feature that it comes from.
    pub feature: usize,
    /// What its bins mean.
    pub coding: Coding,
    /// Whether [`MISSING_BIN`] means missing. If not, it is an ordinary bin.
    pub has_missing: bool,
}

impl Column {
    /// The number of candidate splits, at most 255.
    pub fn candidates(&self) -> usize {
        match &self.coding {
            Coding::Thresholds(thresholds) => thresholds.len(),
            Coding::Categories(categories) => categories.len(),
        }
    }

    /// Whether it is split one category against the rest.
    pub fn is_categorical(&self) -> bool {
        matches!(self.coding, Coding::Categories(_))
    }
}

/// The bin columns of a data set, by ascending feature.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cuts {
    columns: Vec<Column>,
}

impl Cuts {
    /// Weighted quantiles, at most `max_bin` bins a feature. A feature with no more distinct values than that keeps
    /// every one, however rare.
    pub fn find(
        matrix: &Matrix,
        weights: Option<&[f32]>,
        schema: &Schema,
        max_bin: usize,
        threads: Threads,
    ) -> Result<Self> {
        if matrix.entries().is_some() {
            return Ok(Self::of_entries(&Entries::of(matrix, threads)?, weights, schema, max_bin, threads));
        }
        let sample = sketch::Sample::choose(matrix.rows(), weights);
        let mut summaries = sample.summarise_among(matrix, schema, max_bin, threads)?;
        if sample.is_partial {
            sketch::find_rare_values(matrix, weights, &mut summaries, max_bin, threads);
        }
        Ok(Self::from_summaries(summaries, &sample, max_bin, threads))
    }

    /// The same cuts for a sparse matrix, in time that follows its entries.
    pub(super) fn of_entries(
        entries: &Entries,
        weights: Option<&[f32]>,
        schema: &Schema,
        max_bin: usize,
        threads: Threads,
    ) -> Self {
        let sketch = sketch::SparseSketch::new(entries.rows, weights, schema, max_bin);
        let (features, threads) = (entries.features, threads.for_work(10 * entries.count()));
        let length = features.div_ceil(64 * threads.count());
        Self::joined(threads.map_with((0..features).step_by(length), Feature::default, |found, first| {
            let mut cuts = Self::default();
            for feature in first..features.min(first + length) {
                entries.read(feature, found);
                if !found.rows.is_empty() {
                    cuts.push(feature, sketch.summarise(feature, found), &sketch.sample, max_bin);
                }
            }
            cuts
        }))
    }

    /// Cuts from each feature's ascending thresholds, such as those of XGBoost's `get_quantile_cut()` without the
    /// lower bound that opens each feature's list. Features with unordered categories ignore theirs.
    pub fn from_thresholds(thresholds: Vec<Vec<f32>>, schema: &Schema) -> Result<Self> {
        let mut cuts = Self::default();
        for (feature, thresholds) in thresholds.into_iter().enumerate() {
            if let Some(categories) = schema.unordered_categories(feature) {
                cuts.push_categories(feature, &(0..categories.len() as u32).collect::<Vec<_>>());
                continue;
            }
            let valid = thresholds.iter().all(|cut| cut.is_finite()) && thresholds.is_sorted_by(|a, b| a < b);
            ensure!(valid, Data, "the thresholds of feature {feature} must be finite and ascending");
            cuts.push_thresholds(feature, &thresholds, true);
        }
        Ok(cuts)
    }

    pub(crate) fn from_summaries(
        summaries: Vec<Summary>,
        sample: &sketch::Sample,
        max_bin: usize,
        threads: Threads,
    ) -> Self {
        Self::joined(threads.for_work(500 * summaries.len()).map(
            summaries.into_iter().enumerate(),
            |(feature, summary)| {
                let mut cuts = Self::default();
                cuts.push(feature, summary, sample, max_bin);
                cuts
            },
        ))
    }

    fn joined(parts: Vec<Self>) -> Self {
        Self { columns: parts.into_iter().flat_map(|part| part.columns).collect() }
    }

    pub(super) fn of_columns(columns: Vec<Column>) -> Self {
        Self { columns }
    }

    pub(super) fn check_features(&self, features: usize) -> Result<()> {
        let fits = self.columns.iter().all(|column| column.feature < features);
        ensure!(fits, Data, "the cuts are for more than the {features} features of the data");
        Ok(())
    }

    /// The bin columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn push(&mut self, feature: usize, summary: Summary, sample: &sketch::Sample, max_bin: usize) {
        match summary {
            Summary::Categorical(categories) => self.push_categories(feature, &categories),
            Summary::Numeric(numeric) => {
                let has_missing = numeric.has_missing;
                self.push_thresholds(feature, &numeric.into_thresholds(sample, max_bin), has_missing);
            }
        }
    }

    pub(crate) fn push_thresholds(&mut self, feature: usize, thresholds: &[f32], has_missing: bool) {
        let (capacity, mut rest) = (BINS - 1 - usize::from(has_missing), thresholds);
        while !rest.is_empty() {
            // No value reaches f32::MAX, so the bin above that threshold is free for missing values.
            let last_bin_is_free = rest.len() == BINS - 1 && rest.last() == Some(&f32::MAX);
            let (part, later) = rest.split_at(if last_bin_is_free { rest.len() } else { capacity.min(rest.len()) });
            self.columns.push(Column { feature, coding: Coding::Thresholds(part.to_vec()), has_missing });
            rest = later;
        }
    }

    pub(crate) fn push_categories(&mut self, feature: usize, categories: &[u32]) {
        let column = |part: &[u32]| Column { feature, coding: Coding::Categories(part.to_vec()), has_missing: true };
        self.columns.extend(categories.chunks(OTHER_BIN.into()).map(column));
    }
}
