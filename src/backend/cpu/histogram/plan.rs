//! Which columns of a tile a histogram covers, and which of them skip their default bin.

use super::{LANES, Layout};
use crate::data::TILE;
use crate::data::cuts::BINS;
use crate::random;

/// Which columns of a tile are summed, and how.
#[derive(Clone, Debug)]
pub struct TilePlan {
    pub tile: usize,
    columns: usize,
    pub dense: usize,
    /// The [offsets](Self::offsets) as a shuffle, and whether it changes nothing.
    pub order: [u8; TILE],
    pub is_in_order: bool,
    /// The default bin of each sparse column, by its place among the offsets.
    pub default: [u8; TILE],
    pub layout: Layout,
}

/// A column's most frequent bin, and the share of rows that have another.
#[derive(Clone, Copy, Debug)]
pub struct DefaultBin {
    pub bin: u8,
    pub others: f32,
}

impl DefaultBin {
    /// Estimates a column's default bin from runs of rows spread over it.
    pub fn of(bins: &[u8]) -> Self {
        let mut counts = [0_u32; BINS];
        for run in random::spread(0, bins.len().div_ceil(8), 64) {
            bins[8 * run..].iter().take(8).for_each(|&bin| counts[usize::from(bin)] += 1);
        }
        let (bin, most) = (0..=u8::MAX).zip(counts).max_by_key(|&(_, count)| count).unwrap_or_default();
        Self { bin, others: 1.0 - most as f32 / counts.iter().sum::<u32>() as f32 }
    }
}

impl TilePlan {
    /// Plans the columns at the given positions. Each comes with its highest threshold's or category's bin, and
    /// counts as dense if its sparsity is unknown.
    pub fn new(tile: usize, columns: impl Iterator<Item = (u8, u8, Option<DefaultBin>)>) -> Self {
        // In cycles for each row: a listed update costs two, a dense one one, and listing a row's updates six.
        let saving =
            |default: &Option<DefaultBin>| default.map_or(0.0, |default| (1.0 - 2.0 * default.others).max(0.0));
        let columns: Vec<_> = columns.collect();
        let pays = columns.iter().map(|(.., default)| saving(default)).sum::<f32>() > 7.0;
        let (sparse, dense): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|(.., default)| pays && saving(default) > 0.0);
        let (mut order, mut default, slots) = ([0; TILE], [0; TILE], [&dense[..], &sparse].concat());
        for (slot, &(offset, _, column)) in slots.iter().enumerate() {
            (order[slot], default[slot]) = (offset, column.map_or(0, |column| column.bin));
        }
        let (columns, mut layout) = (slots.len(), Layout::default());
        for (first, group) in (0..).step_by(LANES).zip(slots.chunks(LANES)) {
            let skipped = |lane| (dense.len()..columns).contains(&(first + lane)).then(|| default[first + lane]);
            layout.push_full(group.iter().map(|slot| slot.1).fold(0, u8::max), std::array::from_fn(skipped));
        }
        let is_in_order = order[..columns].iter().zip(0..).all(|(&offset, slot)| offset == slot);
        Self { tile, columns, dense: dense.len(), order, is_in_order, default, layout }
    }

    /// The columns' positions in the tile: the dense ones, then the sparse ones.
    pub fn offsets(&self) -> &[u8] {
        &self.order[..self.columns]
    }

    pub fn has_sparse(&self) -> bool {
        self.dense < self.columns
    }
}
