//! Rows on the device, divided so that every array fits one buffer. On CUDA there is a single shard.

use std::ops::Range;

use super::catalog::BUILD_HISTOGRAMS;
use super::context::{Array, Bindings, Context};
use super::driver::{Args, Gpu, Slot};
use super::records::Shard;
use crate::backend::Sums;
use crate::data::TILE;
use crate::data::cuts::BINS;
use crate::{BinTiles, Result, Threads};

/// The histogram of one column.
pub(super) type ColumnSums = [Sums; BINS];

/// Tiles and columns start on multiples of this many rows.
const ALIGNMENT: usize = 128;

/// Divides the rows. There is always at least one shard.
pub(super) fn divide(rows: usize, columns: usize, buffer_bytes: usize) -> impl Iterator<Item = Shard> {
    let most = (buffer_bytes / row_bytes(columns).max(TILE) / ALIGNMENT).max(1) * ALIGNMENT;
    let count = rows.div_ceil(most).max(1);
    (0..count).map(move |index| {
        let own = most.min(rows - index * most);
        Shard {
            index: index as u32,
            count: count as u32,
            first_row: (index * most) as u32,
            rows: own as u32,
            pitch: own.next_multiple_of(ALIGNMENT) as u32,
            columns: columns as u32,
            all_rows: rows as u32,
            listed: 0,
        }
    })
}

/// What one row takes in the tiles.
pub(super) fn row_bytes(columns: usize) -> usize {
    columns.next_multiple_of(TILE)
}

impl Shard {
    /// Its rows' numbers in the whole data.
    pub(super) fn range(&self) -> Range<usize> {
        self.first_row as usize..self.first_row as usize + self.rows as usize
    }

    /// The blocks that give each thread `items` of its rows.
    pub(super) fn blocks(&self, items: usize) -> usize {
        (self.rows as usize).div_ceil(256 * items)
    }
}

/// A shard's bins, as histograms are built from them.
pub(super) struct Binned<G: Gpu> {
    pub shard: Shard,
    /// `[tile][row]`.
    pub tiles: Array<G, [u8; TILE]>,
}

impl<G: Gpu> Binned<G> {
    pub fn new(context: &Context<G>, shard: Shard) -> Result<Self> {
        let tiles = context.zeros(shard.pitch as usize * (shard.columns as usize).div_ceil(TILE))?;
        Ok(Self { shard, tiles })
    }

    pub fn upload_bins(&self, context: &Context<G>, bins: BinTiles, threads: Threads) -> Result<()> {
        (0..bins.count()).try_for_each(|index| {
            let (tile, start) = (bins.tile(index), index * self.shard.pitch as usize);
            context.fill(&self.tiles, start..start + self.shard.rows as usize, threads, |at, out| {
                out.iter_mut().zip(self.shard.first_row + at as u32..).for_each(|(out, row)| *out = tile.row(row));
            })
        })
    }

    /// Adds to the histograms of `args.batch`, which are bound with the tally and the pairs. Without a list, `starts`
    /// divides the rows themselves.
    pub fn build_histograms<'a>(
        &'a self,
        context: &Context<G>,
        mut args: Args,
        list: Option<&'a Array<G, u32>>,
        starts: &'a Array<G, u32>,
        bound: Bindings<'a, G>,
    ) -> Result<()> {
        args.shard = Shard { listed: list.is_some().into(), ..self.shard };
        let bound = bound.with(Slot::Tiles, &self.tiles).with(Slot::List, list).with(Slot::Starts, starts);
        context.launch(&BUILD_HISTOGRAMS, usize::MAX, &args, bound)
    }
}

/// A shard's margins, labels and weights, and the gradients that come from them.
pub(super) struct Labelled<G: Gpu> {
    pub margins: Array<G, f32>,
    labels: Array<G, f32>,
    weights: Option<Array<G, f32>>,
    pub reals: Array<G, [f32; 2]>,
}

impl<G: Gpu> Labelled<G> {
    /// Takes the shard's part of all the labels and weights. The margins are zero.
    pub fn new(
        context: &Context<G>,
        shard: Shard,
        labels: &[f32],
        weights: Option<&[f32]>,
        threads: Threads,
    ) -> Result<Self> {
        Ok(Self {
            margins: context.zeros(shard.rows as usize)?,
            labels: context.array_on(&labels[shard.range()], threads)?,
            weights: weights.map(|weights| context.array_on(&weights[shard.range()], threads)).transpose()?,
            reals: context.zeros(shard.pitch as usize)?,
        })
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    pub fn bind<'a>(&'a self, bound: Bindings<'a, G>) -> Bindings<'a, G> {
        bound
            .with(Slot::Margins, &self.margins)
            .with(Slot::Labels, &self.labels)
            .with(Slot::Weights, self.weights.as_ref())
            .with(Slot::Reals, &self.reals)
    }
}
