//! Finds what the sample lacked: missing values, and rare values of features that have few.

use fearless_simd::Level;

use super::{Numeric, Summary, ValueCounts, canonical};
use crate::data::cuts::BINS;
use crate::data::search_tree::SearchTree;
use crate::{Matrix, Threads};

/// The rows that are searched on their own. It is fixed, so that which values a full list keeps does not depend on the
/// threads.
pub(super) const STRETCH: usize = 1 << 16;

/// Reads every row of a dense matrix.
pub fn find_rare_values(
    matrix: &Matrix,
    weights: Option<&[f32]>,
    summaries: &mut [Summary],
    max_bin: usize,
    threads: Threads,
) {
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
        let known = few.as_ref().map(|ValueCounts { values, .. }| {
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
            let new = counted().filter(|&(at, &value)| is_new(at, value));
            note(new.map(|(_, &value)| value), known, &mut self.unseen, max_bin);
        }
    }
}

/// Adds to the ascending `unseen` the values that are neither there nor `known`, until it has more than `max_bin`.
pub(super) fn note(values: impl Iterator<Item = f32>, known: &[f32], unseen: &mut Vec<f32>, max_bin: usize) {
    let mut last = f32::NAN;
    for value in values.filter(|&value| std::mem::replace(&mut last, value) != value).map(canonical) {
        let place = |list: &[f32]| list.binary_search_by(|other| other.total_cmp(&value));
        if let Some(Err(at)) = place(known).is_err().then(|| place(unseen)) {
            unseen.insert(at, value);
            if unseen.len() > max_bin {
                break;
            }
        }
    }
}
