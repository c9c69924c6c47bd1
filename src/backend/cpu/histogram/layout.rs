//! Where the sums of each column and bin lie in a histogram.

use std::ops::Range;

use crate::backend::Sums;
use crate::data::cuts::{BINS, OTHER_BIN};

/// The columns that are summed and searched together.
pub const LANES: usize = 8;

/// One bin of [`LANES`] columns.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct BinRow(pub [Sums; LANES]);

/// The rows of [`LANES`] columns: first the bins from 0, and at the end those up to the missing bin. Rows between
/// them are neither cleared nor read.
#[derive(Clone, Debug)]
pub struct Group {
    pub rows: Range<usize>,
    low: usize,
    high: usize,
    /// For each lane, the bin that is skipped, since its sums follow from the node's.
    pub default: [Option<u8>; LANES],
}

impl Group {
    #[inline(always)]
    pub fn used(&self) -> [Range<usize>; 2] {
        [self.rows.start..self.rows.start + self.low, self.rows.end - self.high..self.rows.end]
    }

    #[inline(always)]
    pub fn row_of(&self, bin: u8) -> usize {
        let bin = usize::from(bin);
        if bin < self.low { self.rows.start + bin } else { self.rows.end + bin - BINS }
    }
}

/// Groups, one after another.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    groups: Vec<Group>,
    used: Vec<Range<usize>>,
    hidden: Vec<(usize, usize)>,
}

impl Layout {
    /// Adds a group with a row for every byte, so that a bin needs no bounds check. Apart from the last two, no bin
    /// above `highest` occurs.
    pub fn push_full(&mut self, highest: u8, default: [Option<u8>; LANES]) {
        self.push(highest, 2, true, default);
    }

    /// Adds a group with rows only for the bins up to `highest` and for the last `high` bins, which are at most two.
    pub fn push_packed(&mut self, highest: u8, high: usize, default: [Option<u8>; LANES]) {
        self.push(highest, if highest >= OTHER_BIN { 2 } else { high }, false, default);
    }

    fn push(&mut self, highest: u8, high: usize, is_full: bool, default: [Option<u8>; LANES]) {
        let low = usize::from(highest.min(OTHER_BIN - 1)) + 1;
        let group =
            Group { rows: self.len()..self.len() + if is_full { BINS } else { low + high }, low, high, default };
        for rows in group.used() {
            match self.used.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => self.used.push(rows),
            }
        }
        self.groups.push(group);
    }

    /// Has one bin of a column stay empty, so that a flag of a bundle cannot be split on.
    pub fn hide(&mut self, slot: usize, bin: u8) {
        self.hidden.push((self.groups[slot / LANES].row_of(bin), slot % LANES));
    }

    /// The row and the lane of each such bin.
    pub fn hidden(&self) -> &[(usize, usize)] {
        &self.hidden
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.groups.last().map_or(0, |group| group.rows.end)
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The rows that are in use.
    pub fn used(&self) -> &[Range<usize>] {
        &self.used
    }
}
