//! Learns each feature's distribution: quantiles from a sample, then rare values from every row.

mod rare;
mod sparse;

pub(super) use rare::find_rare_values;
pub(super) use sparse::SparseSketch;

use super::cuts::{BINS, LARGEST_VALUE, OTHER_BIN};
use super::{Matrix, Schema};
use crate::random::cap_for_share;
use crate::{Result, Threads, random};

/// Only a feature's most frequent categories, this many, can be split off. The others always go with the rest.
pub(super) const MAX_SPLIT_CATEGORIES: usize = 32 * OTHER_BIN as usize;
/// Each tail of a feature gets at most one bin in this many, and no more than a sample has rows for.
const BINS_PER_TAIL_BIN: usize = 16;
const MAX_TAIL_BINS: usize = 16;
/// Each threshold in a tail has this many times the weight beyond it that the next has.
const TAIL_RATIO: f64 = 1.5;

/// The rows that quantiles are taken from. Rows of weight 0 are never among them.
pub(crate) struct Sample {
    /// `None` stands for every row.
    pub rows: Option<Vec<u32>>,
    /// Whether some row that counts was left out.
    pub is_partial: bool,
    weights: Option<Vec<f32>>,
    /// What one row outside the sample weighs beside it.
    outsider_weight: f32,
}

impl Sample {
    pub fn choose(rows: usize, weights: Option<&[f32]>) -> Self {
        let counted: Option<Vec<u32>> = weights
            .filter(|weights| weights.contains(&0.0))
            .map(|weights| (0..rows as u32).filter(|&row| weights[row as usize] > 0.0).collect());
        let count = counted.as_ref().map_or(rows, Vec::len);
        let size = if count <= 1 << 15 { count } else { (count / 32).clamp(1 << 14, 1 << 17) };
        let row_at = |at: usize| counted.as_ref().map_or(at as u32, |counted| counted[at]);
        let chosen: Vec<u32> = random::spread(0, count, size).map(row_at).collect();
        let weights: Option<Vec<f32>> =
            weights.map(|weights| chosen.iter().map(|&row| weights[row as usize]).collect());
        let total = weights.as_ref().map_or(size as f32, |weights| weights.iter().sum());
        Self {
            rows: (size < rows).then_some(chosen),
            is_partial: size < count,
            weights,
            outsider_weight: total / count as f32,
        }
    }

    /// Summarises every feature of `matrix`, which holds all the rows.
    pub fn summarise_among(
        &self,
        matrix: &Matrix,
        schema: &Schema,
        max_bin: usize,
        threads: Threads,
    ) -> Result<Vec<Summary>> {
        let sampled = self.rows.as_ref().map(|rows| matrix.select_rows(rows, threads)).transpose()?;
        Ok(self.summarise(sampled.as_ref().unwrap_or(matrix), schema, max_bin, threads))
    }

    /// Summarises every feature of `matrix`, which holds just the sampled rows.
    pub fn summarise(&self, matrix: &Matrix, schema: &Schema, max_bin: usize, threads: Threads) -> Vec<Summary> {
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let threads = threads.for_work(10 * rows * columns);
        let width = columns.div_ceil(4 * threads.count()).min(16);
        let groups = threads.map_with(
            (0..columns).step_by(width),
            || vec![0.0; width * rows],
            |block, first| {
                let features = first..columns.min(first + width);
                matrix.read_block(0..rows, features.clone(), block, rows);
                let summarise =
                    |(feature, values)| Summary::new(feature, values, self.weights.as_deref(), schema, max_bin);
                features.zip(block.chunks(rows)).map(summarise).collect::<Vec<_>>()
            },
        );
        groups.into_iter().flatten().collect()
    }
}

/// The value as it is binned: infinities just inside the finite range, and -0 as 0.
pub(crate) fn canonical(value: f32) -> f32 {
    value.clamp(-LARGEST_VALUE, LARGEST_VALUE) + 0.0
}

/// An integer that sorts as the value does.
fn sort_key(value: f32) -> u32 {
    let bits = canonical(value).to_bits();
    bits ^ (((bits as i32) >> 31) as u32 | 1 << 31)
}

fn from_sort_key(key: u32) -> f32 {
    f32::from_bits(key ^ (((!key as i32) >> 31) as u32 | 1 << 31))
}

/// Ascending distinct values, with the weight of each.
#[derive(Default)]
pub(crate) struct ValueCounts {
    pub values: Vec<f32>,
    weights: Vec<f32>,
}

impl ValueCounts {
    fn of(values: &[f32], weights: Option<&[f32]>) -> Self {
        let mut counts = Self::default();
        if let Some(weights) = weights {
            let present = values.iter().zip(weights).filter(|(value, _)| !value.is_nan());
            let mut pairs: Vec<u64> =
                present.map(|(&v, w)| u64::from(sort_key(v)) << 32 | u64::from(w.to_bits())).collect();
            pairs.sort_unstable();
            for run in pairs.chunk_by(|a, b| a >> 32 == b >> 32) {
                let weight: f64 = run.iter().map(|&pair| f64::from(f32::from_bits(pair as u32))).sum();
                counts.push(from_sort_key((run[0] >> 32) as u32), weight as f32);
            }
        } else {
            let mut keys: Vec<u32> =
                values.iter().filter(|value| !value.is_nan()).map(|&value| sort_key(value)).collect();
            keys.sort_unstable();
            keys.chunk_by(|a, b| a == b).for_each(|run| counts.push(from_sort_key(run[0]), run.len() as f32));
        }
        counts
    }

    /// The ascending indices of the most frequent categories.
    fn commonest(self) -> Vec<u32> {
        let mut seen: Vec<(f32, f32)> =
            self.values.into_iter().zip(self.weights).filter(|(index, _)| *index >= 0.0).collect();
        seen.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut indices: Vec<u32> = seen.iter().take(MAX_SPLIT_CATEGORIES).map(|&(index, _)| index as u32).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    fn push(&mut self, value: f32, weight: f32) {
        self.values.push(value);
        self.weights.push(weight);
    }

    /// The lowest value of each of at most `bins` bins but the first.
    fn quantiles(&self, bins: usize) -> Vec<f32> {
        if self.values.len() <= bins {
            return self.values.iter().skip(1).copied().collect();
        }
        let mut thresholds = self.tails(bins);
        thresholds.extend(self.even_quantiles(bins - thresholds.len()));
        thresholds.sort_unstable_by(f32::total_cmp);
        thresholds.dedup();
        thresholds
    }

    /// Thresholds that cut ever smaller bins off both ends. Rare events often lie there, and a bin of the usual size
    /// would mix them with many other rows.
    fn tails(&self, bins: usize) -> Vec<f32> {
        let (count, widest) =
            ((bins / BINS_PER_TAIL_BIN).min(MAX_TAIL_BINS), 2.0 * cap_for_share(&self.weights, bins as f64));
        let (mut thresholds, last) = (Vec::new(), self.values.len() - 1);
        for is_upper in [false, true] {
            let weight = |from_end: usize| f64::from(self.weights[if is_upper { last - from_end } else { from_end }]);
            let (mut taken, mut beyond) = (0, 0.0);
            for limit in (1..=count as i32).rev().map(|step| widest / TAIL_RATIO.powi(step)) {
                let before = taken;
                while taken < last && beyond + weight(taken) <= limit {
                    (beyond, taken) = (beyond + weight(taken), taken + 1);
                }
                thresholds
                    .extend((taken > before).then(|| self.values[if is_upper { last + 1 - taken } else { taken }]));
            }
        }
        thresholds
    }

    /// Thresholds between bins of equal weight. A value heavier than a bin counts as one bin, so that a spike at zero
    /// does not use up the bins of the other values.
    fn even_quantiles(&self, bins: usize) -> Vec<f32> {
        let share = cap_for_share(&self.weights, bins as f64);
        let (mut thresholds, mut below, mut edge) = (Vec::with_capacity(bins), 0.0, share);
        for (&value, &weight) in self.values.iter().zip(&self.weights) {
            let weight = f64::from(weight).min(share);
            if below + 0.5 * weight >= edge && thresholds.len() + 1 < bins {
                thresholds.push(value);
                edge += share;
            }
            below += weight;
        }
        thresholds
    }
}

/// What is known of one feature.
pub(crate) enum Summary {
    Categorical(Vec<u32>),
    Numeric(Numeric),
}

impl Summary {
    /// From a feature's sampled values, and their weights.
    fn new(feature: usize, values: &[f32], weights: Option<&[f32]>, schema: &Schema, max_bin: usize) -> Self {
        match schema.unordered_categories(feature).map(<[_]>::len) {
            Some(count @ ..=MAX_SPLIT_CATEGORIES) => Self::Categorical((0..count as u32).collect()),
            Some(_) => Self::Categorical(ValueCounts::of(values, weights).commonest()),
            None => Self::Numeric(Numeric::new(ValueCounts::of(values, weights), values, max_bin)),
        }
    }
}

pub(crate) struct Numeric {
    pub has_missing: bool,
    /// The sample's values, if they are so few that rows outside it may add more.
    pub few: Option<ValueCounts>,
    /// Canonical values of rows outside the sample that `few` lacks, in any order. Past `max_bin`, a selection will do.
    pub unseen: Vec<f32>,
    quantiles: Vec<f32>,
}

/// At most `max_bin`, but up to 1% fewer where that saves a column. The missing values take a bin of each column.
fn value_bins(max_bin: usize, has_missing: bool) -> usize {
    let thresholds = BINS - 1 - usize::from(has_missing);
    let filled = (max_bin - 1) / thresholds * thresholds + 1;
    if 100 * filled >= 99 * max_bin { filled } else { max_bin }
}

impl Numeric {
    fn new(counts: ValueCounts, values: &[f32], max_bin: usize) -> Self {
        let has_missing = values.iter().any(|value| value.is_nan());
        let is_few = counts.values.len() <= max_bin;
        let quantiles = if is_few { Vec::new() } else { counts.quantiles(value_bins(max_bin, has_missing)) };
        Self { has_missing, few: is_few.then_some(counts), unseen: Vec::new(), quantiles }
    }

    pub fn into_thresholds(mut self, sample: &Sample, max_bin: usize) -> Vec<f32> {
        let bins = value_bins(max_bin, self.has_missing);
        let mut thresholds = self.quantiles;
        if let Some(few) = self.few {
            self.unseen.sort_unstable_by(f32::total_cmp);
            self.unseen.dedup();
            let mut all: Vec<(f32, f32)> = few.values.into_iter().zip(few.weights).collect();
            all.extend(self.unseen.iter().map(|&value| (value, sample.outsider_weight)));
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (values, weights): (Vec<f32>, _) = all.into_iter().unzip();
            if values.is_empty() {
                return thresholds;
            }
            let bins = if values.len() <= max_bin { max_bin } else { bins };
            thresholds = ValueCounts { values, weights }.quantiles(bins);
        } else {
            // There are too many if the only missing values were outside the sample.
            let excess = (thresholds.len() + 1).saturating_sub(bins);
            (1..=excess).rev().for_each(|part| _ = thresholds.remove(part * bins / (excess + 1)));
        }
        // This last threshold parts the missing values from all the others.
        thresholds.extend(self.has_missing.then_some(f32::MAX));
        thresholds
    }
}
