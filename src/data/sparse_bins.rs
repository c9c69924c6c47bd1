//! The bins of a matrix that is sparse or mostly zeros, in memory that follows its entries and not its cells.
//!
//! Neighbouring flags that are never set in the same row, as one-hot encoding makes them, form a bundle: one
//! categorical column, whose bin says which of them is set. Columns that are still mostly empty are kept as lists.

use std::ops::Range;

use super::bin_mapper::BinMapper;
use super::cuts::{Coding, Column, OTHER_BIN};
use super::entries::{Entries, Feature};
use super::{Bins, Cuts, SparseColumn};
use crate::{Result, Threads};

/// A column is kept whole if more than one in this many rows differ from its default bin. That is then both smaller
/// and quicker than listing them.
const WHOLE_FROM: usize = 5;
/// This many columns are quicker whole than as the only lists, however empty they are.
const FEWEST_LISTS: usize = 8;

/// How one column is kept.
pub(crate) enum Storage {
    /// As this column of [`SparseBins::whole`].
    Whole(usize),
    /// As the rows that have this bin in this column of `whole`.
    Bundled(usize, u8),
    Sparse(SparseColumn),
}

/// Binned features whose columns are each kept whole, in a bundle or as a list.
pub struct SparseBins {
    cuts: Cuts,
    pub(crate) columns: Vec<Storage>,
    pub(crate) whole: Bins,
    /// For each column of `whole`, the columns that it holds. Several are a bundle, with a bin each.
    pub(crate) members: Vec<Range<usize>>,
}

impl SparseBins {
    pub(crate) fn new(entries: Entries, cuts: Cuts, threads: Threads) -> Result<Self> {
        let (rows, threads) = (entries.rows, threads.for_work(3 * entries.count()));
        let listed = threads.map_with(cuts.columns(), Feature::default, |feature, column| {
            entries.read(column.feature, feature);
            SparseColumn::new(&BinMapper::new(column), feature)
        });
        drop(entries);
        let mut members = bundles(cuts.columns(), &listed, rows, threads);
        let is_full = |run: &Range<usize>| WHOLE_FROM * count(&listed[run.clone()]) > rows;
        if members.iter().filter(|run| !is_full(run)).count() > FEWEST_LISTS {
            members.retain(is_full);
        }

        let column = |run: &Range<usize>| match &cuts.columns()[run.clone()] {
            [alone] => alone.clone(),
            flags => Column { coding: Coding::Categories((0..flags.len() as u32).collect()), ..flags[0] },
        };
        let whole_cuts = Cuts::of_columns(members.iter().map(column).collect());
        let whole =
            Bins::filled(whole_cuts, rows, threads, |column, first, out| match &listed[members[column].clone()] {
                [alone] => alone.expand(first, out),
                flags => {
                    out.fill(OTHER_BIN);
                    for (flag, bin) in flags.iter().zip(0..) {
                        flag.within(first..first + out.len()).0.iter().for_each(|&row| out[row as usize - first] = bin);
                    }
                }
            })?;
        let mut columns: Vec<Storage> = listed.into_iter().map(Storage::Sparse).collect();
        for (column, run) in members.iter().enumerate() {
            for (kept, bin) in columns[run.clone()].iter_mut().zip(0..) {
                *kept = if run.len() == 1 { Storage::Whole(column) } else { Storage::Bundled(column, bin) };
            }
        }
        Ok(Self { cuts, columns, whole, members })
    }

    /// The cuts that the bins were made with.
    pub fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.whole.rows()
    }
}

fn count(columns: &[SparseColumn]) -> usize {
    columns.iter().map(|column| column.rows.len()).sum()
}

/// Divides the columns into bundles and single ones.
fn bundles(columns: &[Column], listed: &[SparseColumn], rows: usize, threads: Threads) -> Vec<Range<usize>> {
    let is_flag = |at: usize| {
        let column = &columns[at];
        !column.is_categorical() && column.candidates() == 1 && !column.has_missing && listed[at].default == 0
    };
    // For each stretch of rows and each flag, the first column from which none up to it shares a row with it.
    let length = rows.div_ceil((count(listed) / (16 * columns.len()).max(1)).clamp(1, 4 * threads.count()));
    let apart_from = threads.map((0..rows).step_by(length), |first| {
        let mut after_last = vec![0_u32; length];
        let mut apart_from = |at: usize| {
            let rows = listed[at].within(first..first + length).0.iter();
            rows.map(|&row| std::mem::replace(&mut after_last[row as usize - first], at as u32 + 1)).fold(0, u32::max)
        };
        (0..columns.len()).map(|at| if is_flag(at) { apart_from(at) } else { u32::MAX }).collect::<Vec<_>>()
    });
    let mut runs: Vec<Range<usize>> = Vec::new();
    for at in 0..columns.len() {
        let may_join = |run: &&mut Range<usize>| {
            let is_apart = apart_from.iter().all(|stretch| stretch[at] as usize <= run.start);
            is_apart && is_flag(run.start) && run.len() < OTHER_BIN.into()
        };
        match runs.last_mut().filter(may_join) {
            Some(run) => run.end += 1,
            None => runs.push(at..at + 1),
        }
    }
    runs
}
