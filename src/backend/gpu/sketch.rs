//! Cuts for features in CUDA memory. Only the sampled rows and the rare values come to the host.

use super::arrays::{Lookups, table_args};
use super::catalog::{GATHER_ROWS, SKETCH_VALUES};
use super::context::{Array, Bindings, Context};
use super::cuda::Cuda;
use super::driver::Slot;
use crate::data::sketch::{Numeric, Sample, Summary};
use crate::data::{CudaArray, Cuts, Matrix, Schema};
use crate::error::ensure;
use crate::{Result, Threads};

/// The flag of a lookup whose feature is watched for new values, besides missing ones.
const WATCHES_VALUES: u32 = 1;
/// The kernel scrambles a value as `!bits * 0x9E3779B9`. This is that factor's inverse, modulo 2^32.
const UNSCRAMBLE: u32 = 0x144C_BC89;

impl Context<Cuda> {
    /// [`Cuts::find`] for features on this device. If the host has them too, the sample is taken there.
    pub(crate) fn find_cuts(
        &self,
        features: &CudaArray,
        on_host: Option<&Matrix>,
        weights: Option<&[f32]>,
        schema: &Schema,
        max_bin: usize,
        threads: Threads,
    ) -> Result<Cuts> {
        let (rows, table) = (features.rows(), self.view(features)?);
        ensure!(weights.is_none_or(|weights| weights.len() == rows), Data, "the weights and the rows differ in number");
        let sample = Sample::choose(rows, weights);
        let mut summaries = match on_host {
            Some(matrix) => sample.summarise_among(matrix, schema, max_bin, threads)?,
            None => {
                let cells = self.gather(features, sample.rows.as_deref())?;
                let sampled = Matrix::row_major(self.read(&cells, 0..cells.len())?, features.columns())?;
                sample.summarise(&sampled, schema, max_bin, threads)
            }
        };
        if sample.is_partial {
            let weights = weights.map(|weights| self.array_on(weights, threads)).transpose()?;
            let numeric = summaries.iter_mut().enumerate().filter_map(|(feature, summary)| match summary {
                Summary::Numeric(numeric) if numeric.few.is_some() || !numeric.has_missing => Some((feature, numeric)),
                _ => None,
            });
            let mut open: Vec<_> = numeric.collect();
            open.sort_by_key(|(_, numeric)| numeric.few.is_none());
            while !open.is_empty() {
                open = self.find_rare_values(features, &table, weights.as_ref(), open, max_bin)?;
            }
        }
        Ok(Cuts::from_summaries(summaries, &sample, max_bin, threads))
    }

    /// Queues a copy of the listed rows, which are in range, or of all, as dense f32.
    pub(crate) fn gather(&self, features: &CudaArray, rows: Option<&[u32]>) -> Result<Array<Cuda, f32>> {
        let (count, columns) = (rows.map_or(features.rows(), <[u32]>::len), features.columns());
        let (table, list) = (self.view::<u8>(features)?, rows.map(|rows| self.array(rows)).transpose()?);
        let (cells, mut args) = (self.zeros(count * columns)?, table_args(features, columns));
        args.shard.rows = count as u32;
        let bound =
            Bindings::new().with(Slot::Table, &table).with(Slot::List, list.as_ref()).with(Slot::Output, &cells);
        self.launch(&GATHER_ROWS, cells.len().div_ceil(1024), &args, bound)?;
        Ok(cells)
    }

    /// One pass over every row, for features among which those with few values come first. A new value can hide
    /// another, so this returns the features that showed any and have room for more.
    fn find_rare_values<'a>(
        &self,
        features: &CudaArray,
        table: &Array<Cuda, u8>,
        weights: Option<&Array<Cuda, f32>>,
        open: Vec<(usize, &'a mut Numeric)>,
        max_bin: usize,
    ) -> Result<Vec<(usize, &'a mut Numeric)>> {
        let mut lookups = Lookups::default();
        for (feature, numeric) in &open {
            let mut known: Vec<f32> =
                numeric.few.iter().flat_map(|few| &few.values).chain(&numeric.unseen).copied().collect();
            known.sort_unstable_by(f32::total_cmp);
            lookups.push(*feature, WATCHES_VALUES * u32::from(numeric.few.is_some()), known);
        }
        let slots = (4 * max_bin.max(1)).next_power_of_two();
        let watched = open.iter().filter(|(_, numeric)| numeric.few.is_some()).count();
        let (entries, values) = (self.array(&lookups.entries)?, self.array(&lookups.values)?);
        let found = self.zeros::<u32>(open.len() + watched * slots)?;
        let mut args = table_args(features, open.len());
        args.table.slot_bits = slots.ilog2();
        let bound = Bindings::new()
            .with(Slot::Table, table)
            .with(Slot::Weights, weights)
            .with(Slot::Lookups, &entries)
            .with(Slot::Cuts, &values)
            .with(Slot::Found, &found);
        self.launch(&SKETCH_VALUES, args.shard.blocks(16) * open.len().div_ceil(32), &args, bound)?;

        let found = self.read(&found, 0..found.len())?;
        let (has_missing, tables) = found.split_at(open.len());
        let (mut tables, mut still_open) = (tables.chunks(slots), Vec::new());
        for ((feature, numeric), &has_missing) in open.into_iter().zip(has_missing) {
            numeric.has_missing |= has_missing != 0;
            let (before, kept) =
                (numeric.unseen.len(), tables.next().unwrap_or_default().iter().filter(|&&slot| slot != 0));
            numeric.unseen.extend(kept.map(|slot| f32::from_bits(!slot.wrapping_mul(UNSCRAMBLE))));
            if (before + 1..=max_bin).contains(&numeric.unseen.len()) {
                still_open.push((feature, numeric));
            }
        }
        Ok(still_open)
    }
}
