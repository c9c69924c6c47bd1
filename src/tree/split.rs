//! How a node divides its rows, and the ways in which one column can divide them.

use super::Sums;
use crate::data::cuts::{BINS, Column, MISSING_BIN};

/// Some of a column's bins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BinSet([u64; BINS / 64]);

impl BinSet {
    pub fn contains(&self, bin: u8) -> bool {
        self.0[usize::from(bin / 64)] >> (bin % 64) & 1 == 1
    }

    /// The bins, in ascending order.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(move |&bin| self.contains(bin))
    }
}

impl FromIterator<u8> for BinSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bins: I) -> Self {
        let mut set = Self::default();
        bins.into_iter().for_each(|bin| set.0[usize::from(bin / 64)] |= 1 << (bin % 64));
        set
    }
}

/// Where a split sends the values that are not missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The bins up to this one go left.
    Threshold(u8),
    /// These bins go right.
    Categories(BinSet),
}

impl Condition {
    /// The candidate with this number: a threshold, or one category against the rest.
    pub fn candidate(is_categorical: bool, bin: u8) -> Self {
        if is_categorical { Self::Categories(BinSet::from_iter([bin])) } else { Self::Threshold(bin) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    /// The bin column.
    pub column: u32,
    pub condition: Condition,
    pub missing_left: bool,
    /// The gain, as XGBoost reports it.
    pub gain: f64,
}

impl Split {
    /// Whether a row with this bin in the split's column goes left.
    pub fn goes_left(&self, column: &Column, bin: u8) -> bool {
        match self.condition {
            _ if column.has_missing && bin == MISSING_BIN => self.missing_left,
            Condition::Threshold(last) => bin <= last,
            Condition::Categories(right) => !right.contains(bin),
        }
    }
}

/// Each candidate's bin, whether it sends missing values left, and its left sums, in the order in which ties are won.
///
/// Among thresholds, missing values go right unless left is strictly better; going right the lowest bin wins, and going
/// left the highest. Among categories the lowest bin wins, and missing values go left unless right is strictly better.
pub(super) fn candidates(column: &Column, sums: &[Sums; BINS], total: Sums) -> Vec<(usize, bool, Sums)> {
    let missing = if column.has_missing { sums[usize::from(MISSING_BIN)] } else { Sums::default() };
    let bins = 0..column.candidates();
    if column.is_categorical() {
        return bins
            .flat_map(|bin| [(bin, true, total - sums[bin]), (bin, false, total - sums[bin] - missing)])
            .collect();
    }
    let running = |below: &mut Sums, bin: usize| {
        *below += sums[bin];
        Some((bin, false, *below))
    };
    let missing_right: Vec<_> = bins.scan(Sums::default(), running).collect();
    let missing_left = missing_right.iter().rev().map(|&(bin, _, below)| (bin, true, below + missing));
    missing_right.iter().copied().chain(missing_left).collect()
}
