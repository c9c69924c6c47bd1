//! Learns each feature's distribution: quantiles from a sample, then rare values from every row.

use fearless_simd::Level;

use super::cuts::{BINS, LARGEST_VALUE, OTHER_BIN};
use super::{Matrix, Schema};
use crate::simd::search::SearchTree;
use crate::train::sampling::cap_for_share;
use crate::{Threads, random};

/// Only a feature's most frequent categories, this many, can be split off. The others always go with the rest.
const MAX_SPLIT_CATEGORIES: usize = 32 * OTHER_BIN as usize;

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
                let summarise = |(feature, values): (usize, &[f32])| match schema.categories.get(&feature) {
                    Some(categories) => Summary::Categorical(self.commonest(values, categories.len())),
                    None => Summary::Numeric(Numeric::new(self.tally(values), values, max_bin)),
                };
                features.zip(block.chunks(rows)).map(summarise).collect::<Vec<_>>()
            },
        );
        groups.into_iter().flatten().collect()
    }

    fn tally(&self, values: &[f32]) -> Tally {
        let mut tally = Tally::default();
        if let Some(weights) = &self.weights {
            let present = values.iter().zip(weights).filter(|(value, _)| !value.is_nan());
            let mut pairs: Vec<u64> =
                present.map(|(&v, w)| u64::from(sort_key(v)) << 32 | u64::from(w.to_bits())).collect();
            pairs.sort_unstable();
            for run in pairs.chunk_by(|a, b| a >> 32 == b >> 32) {
                let weight: f64 = run.iter().map(|&pair| f64::from(f32::from_bits(pair as u32))).sum();
                tally.push(from_sort_key((run[0] >> 32) as u32), weight as f32);
            }
        } else {
            let mut keys: Vec<u32> =
                values.iter().filter(|value| !value.is_nan()).map(|&value| sort_key(value)).collect();
            keys.sort_unstable();
            keys.chunk_by(|a, b| a == b).for_each(|run| tally.push(from_sort_key(run[0]), run.len() as f32));
        }
        tally
    }

    /// The ascending indices of the categories that get a bin.
    fn commonest(&self, values: &[f32], categories: usize) -> Vec<u32> {
        if categories <= MAX_SPLIT_CATEGORIES {
            return (0..categories as u32).collect();
        }
        let Tally { values, weights } = self.tally(values);
        let mut seen: Vec<(f32, f32)> = values.into_iter().zip(weights).filter(|(index, _)| *index >= 0.0).collect();
        seen.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut indices: Vec<u32> = seen.iter().take(MAX_SPLIT_CATEGORIES).map(|&(index, _)| index as u32).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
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
pub(crate) struct Tally {
    pub values: Vec<f32>,
    weights: Vec<f32>,
}

impl Tally {
    fn push(&mut self, value: f32, weight: f32) {
        self.values.push(value);
        self.weights.push(weight);
    }

    /// The lowest value of each of at most `bins` bins but the first. A value heavier than a bin counts as one bin,
    /// so that a spike at zero does not use up the bins of the other values.
    fn quantiles(&self, bins: usize) -> Vec<f32> {
        if self.values.len() <= bins {
            return self.values.iter().skip(1).copied().collect();
        }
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

pub(crate) struct Numeric {
    pub has_missing: bool,
    /// The sample's values, if they are so few that rows outside it may add more.
    pub few: Option<Tally>,
    /// Canonical values of rows outside the sample that `few` lacks, in any order. Past `max_bin`, a selection will do.
    pub unseen: Vec<f32>,
    quantiles: Vec<f32>,
}

/// One bin fewer, where that lets the values and the missing ones share one column.
fn value_bins(max_bin: usize, has_missing: bool) -> usize {
    max_bin - usize::from(has_missing && max_bin == BINS)
}

impl Numeric {
    fn new(tally: Tally, values: &[f32], max_bin: usize) -> Self {
        let has_missing = values.iter().any(|value| value.is_nan());
        let is_few = tally.values.len() <= max_bin;
        let quantiles = if is_few { Vec::new() } else { tally.quantiles(value_bins(max_bin, has_missing)) };
        Self { has_missing, few: is_few.then_some(tally), unseen: Vec::new(), quantiles }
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
            thresholds = Tally { values, weights }.quantiles(bins);
        } else if thresholds.len() == bins {
            // The only missing values were outside the sample.
            thresholds.remove(bins / 2);
        }
        // This last threshold parts the missing values from all the others.
        thresholds.extend(self.has_missing.then_some(f32::MAX));
        thresholds
    }
}

/// Reads every row for what the sample lacked: missing values, and rare values of features that have few.
pub(crate) fn find_the_unseen(
    matrix: &Matrix,
    weights: Option<&[f32]>,
    summaries: &mut [Summary],
    max_bin: usize,
    threads: Threads,
) {
    // The stretches are fixed, so that which values a full list keeps does not depend on the threads.
    const STRETCH: usize = 1 << 16;
    const BLOCK: usize = 256;
    const WIDTH: usize = 32;
    let (rows, columns, level) = (matrix.rows(), matrix.columns(), Level::new());
    let tasks =
        (0..rows).step_by(STRETCH).flat_map(|start| (0..columns).step_by(WIDTH).map(move |first| (start, first)));
    let found = threads.map(tasks, |(start, first)| {
        let features = first..columns.min(first + WIDTH);
        let mut watches: Vec<Watch> =
            features.clone().filter_map(|feature| Watch::new(feature, &summaries[feature])).collect();
        let mut block = vec![0.0; WIDTH * BLOCK];
        for start in
            (start..rows.min(start + STRETCH)).step_by(BLOCK).take(if watches.is_empty() { 0 } else { usize::MAX })
        {
            let range = start..rows.min(start + BLOCK);
            matrix.read_block(range.clone(), features.clone(), &mut block, BLOCK);
            for watch in &mut watches {
                let values = &block[(watch.feature - first) * BLOCK..][..range.len()];
                watch.read(level, values, weights.map(|weights| &weights[range.clone()]), max_bin);
            }
        }
        watches.into_iter().map(|watch| (watch.feature, watch.has_missing, watch.unseen)).collect::<Vec<_>>()
    });
    for (feature, has_missing, unseen) in found.into_iter().flatten() {
        if let Summary::Numeric(numeric) = &mut summaries[feature] {
            numeric.has_missing |= has_missing;
            numeric.unseen.extend(unseen);
        }
    }
}

/// The search for unseen values in one stretch of one feature.
struct Watch<'a> {
    feature: usize,
    has_missing: bool,
    /// The known values, and a quick look-up of the lowest 256 of them.
    known: Option<(&'a [f32], SearchTree, [f32; BINS])>,
    unseen: Vec<f32>,
}

impl<'a> Watch<'a> {
    fn new(feature: usize, summary: &'a Summary) -> Option<Self> {
        let Summary::Numeric(Numeric { has_missing, few, .. }) = summary else { return None };
        let known = few.as_ref().map(|Tally { values, .. }| {
            let table = std::array::from_fn(|bin| values.get(bin).copied().unwrap_or(f32::NAN));
            (&values[..], SearchTree::new(values.get(1..values.len().min(BINS)).unwrap_or_default()), table)
        });
        (known.is_some() || !has_missing).then_some(Self {
            feature,
            has_missing: *has_missing,
            known,
            unseen: Vec::new(),
        })
    }

    fn read(&mut self, level: Level, values: &[f32], weights: Option<&[f32]>, max_bin: usize) {
        let counted = || values.iter().enumerate().filter(|(at, _)| weights.is_none_or(|weights| weights[*at] > 0.0));
        if !self.has_missing && values.iter().fold(false, |any, value| any | value.is_nan()) {
            self.has_missing = counted().any(|(_, value)| value.is_nan());
        }
        let Some((known, tree, table)) = self.known.as_ref().filter(|_| self.unseen.len() <= max_bin) else { return };
        let mut bins = [0; BINS];
        tree.search(level, values, &mut bins);
        let is_new = |at: usize, value: f32| (table[usize::from(bins[at % BINS])] != value) & !value.is_nan();
        if values.iter().enumerate().fold(false, |any, (at, &value)| any | is_new(at, value)) {
            for value in counted().filter(|&(at, &value)| is_new(at, value)).map(|(_, &value)| canonical(value)) {
                let place = |list: &[f32]| list.binary_search_by(|other| other.total_cmp(&value));
                if let (Err(_), Err(at)) = (place(known), place(&self.unseen)) {
                    self.unseen.insert(at, value);
                }
            }
        }
    }
}
