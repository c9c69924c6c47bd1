//! Monotone and interaction constraints, by bin column.

use crate::Result;
use crate::data::Cuts;
use crate::memory::try_zeroed;

/// The least and the greatest weight that a node may have.
pub type Bounds = [f64; 2];
pub const UNBOUNDED: Bounds = [f64::NEG_INFINITY, f64::INFINITY];

/// The constraints of a fit, by feature.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeatureConstraints {
    /// 1 where the margin may only rise with the feature, and -1 where it may only fall. Later features are free.
    pub directions: Vec<i8>,
    /// The features on one path must all be in one of these groups, or all be the same. Without any, they may be any.
    pub groups: Vec<Vec<usize>>,
}

impl FeatureConstraints {
    /// Lets new features be used wherever an old one may be.
    pub fn add_twins(&mut self, old: usize, new: std::ops::Range<usize>) {
        self.groups.iter_mut().filter(|group| group.contains(&old)).for_each(|group| group.extend(new.clone()));
        if !self.groups.is_empty() {
            self.groups.push(new.chain([old]).collect());
        }
    }
}

/// The same, as the search needs them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    /// For each column, or empty if all are 0.
    directions: Vec<i8>,
    /// Empty without groups. Otherwise the length of a record, and then a record for each column: its feature, and a bit
    /// for each group that holds it. The kernels read it as it is.
    pub records: Vec<u32>,
}

impl Constraints {
    pub fn new(FeatureConstraints { directions, groups }: &FeatureConstraints, cuts: &Cuts) -> Result<Self> {
        let (mut found, features) = (Self::default(), || cuts.columns().iter().map(|column| column.feature));
        if directions.iter().any(|&direction| direction != 0) {
            found.directions = features().map(|feature| directions.get(feature).copied().unwrap_or(0)).collect();
        }
        if !groups.is_empty() {
            let shared = || groups.iter().filter(|group| group.len() > 1);
            let length = 1 + shared().count().div_ceil(32);
            found.records = try_zeroed(1 + length * cuts.columns().len())?;
            found.records[0] = length as u32;
            let mut records: Vec<_> = found.records[1..].chunks_mut(length).collect();
            records.iter_mut().zip(features()).for_each(|(record, feature)| record[0] = feature as u32);
            records.sort_by_key(|record| record[0]);
            for (group, &feature) in shared().enumerate().flat_map(|(at, group)| std::iter::repeat(at).zip(group)) {
                let first = records.partition_point(|record| (record[0] as usize) < feature);
                let own = records[first..].iter_mut().take_while(|record| record[0] as usize == feature);
                own.for_each(|record| record[1 + group / 32] |= 1 << (group % 32));
            }
        }
        Ok(found)
    }

    pub fn are_monotone(&self) -> bool {
        !self.directions.is_empty()
    }

    pub fn have_groups(&self) -> bool {
        !self.records.is_empty()
    }

    /// 1 if a split on the column may not give its left child the greater weight, -1 if not the lesser, and else 0.
    pub fn direction(&self, column: usize) -> i8 {
        self.directions.get(column).copied().unwrap_or(0)
    }

    /// Whether a column may be split on below splits on the columns of `path`.
    pub fn allow_below(&self, path: &[u32], column: usize) -> bool {
        let Some(&length) = self.records.first() else { return true };
        let word = |column: usize, at: usize| self.records[1 + column * length as usize + at];
        let above = |at: usize| path.iter().map(move |&column| word(column as usize, at));
        above(0).all(|feature| feature == word(column, 0))
            || (1..length as usize).any(|at| above(at).fold(word(column, at), |shared, more| shared & more) != 0)
    }
}
