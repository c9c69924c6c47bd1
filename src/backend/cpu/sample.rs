//! Draws the rows that one tree's splits are chosen on.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, u32x16};

use super::gradients::Extent;
use super::partition::{Partition, shard_length};
use super::rows::RowSet;
use super::source::Source;
use crate::backend::{FixedPair, Scale, Sums};
use crate::data::Bins;
use crate::memory::Buffer;
use crate::random::MULTIPLIERS;
use crate::tree::sampling::{self, HESSIAN_SHARE, Sampling};
use crate::{Result, Threads};

/// A sample up to this share of the rows is copied together. A larger one, or one of sparse bins, is read where it lies.
const COMPACT_RATE: f32 = 0.25;

/// One tree's sample.
pub(super) struct Sample {
    level: Level,
    threads: Threads,
    rate: f32,
    by_gradient: bool,
    /// The sampled rows of each shard.
    rows: Vec<Vec<u32>>,
    /// The sampled rows' bins, if they are copied together. `pairs` and `partition` then number the rows of the copy.
    pub bins: Option<Bins>,
    pub pairs: Buffer<FixedPair>,
    pub partition: Partition,
}

/// Each row's chance to be drawn.
#[derive(Clone, Copy)]
enum Chance {
    Equal(f32),
    /// The score of its fixed-point gradients times these factors.
    ByScore([f32; 2]),
}

impl Sample {
    /// `None` if every row is used.
    pub fn new(level: Level, threads: Threads, sampling: Sampling, bins: Source) -> Result<Option<Self>> {
        let (Sampling::Uniform(rate) | Sampling::GradientBased(rate)) = sampling else { return Ok(None) };
        let is_compact = rate <= COMPACT_RATE && bins.sparse.is_none();
        Ok(Some(Self {
            level,
            threads,
            rate,
            by_gradient: matches!(sampling, Sampling::GradientBased(_)),
            rows: Vec::new(),
            bins: is_compact.then(|| Bins::with_capacity(bins.cuts().clone(), 0)).transpose()?,
            pairs: Buffer::zeroed(bins.rows())?,
            partition: Partition::new(level, threads),
        }))
    }

    /// Draws from all rows' gradients, and returns the scale and the sums of the sample's.
    pub fn draw(&mut self, seed: u32, bins: &Bins, pairs: &[FixedPair], scale: Scale) -> Result<(Scale, Sums)> {
        let real = |pair: FixedPair| [pair.grad as f32 / scale.grad, pair.hess as f32 / scale.hess];
        let chance = if self.by_gradient {
            let probes: Vec<FixedPair> = sampling::probes(seed, pairs.len()).map(|row| pairs[row]).collect();
            let scores: Vec<f32> = probes.into_iter().map(|pair| sampling::score(real(pair))).collect();
            let certain = sampling::certain_score(&scores, self.rate);
            Chance::ByScore([scale.grad, scale.hess].map(|scale| (1.0 / (scale * certain)).min(1e9)))
        } else {
            Chance::Equal(self.rate)
        };
        // The drawn rows' gradients over their chances. Equal chances leave the gradients as they are.
        let scaled_up = |rows: &[u32]| -> Vec<[f32; 2]> {
            let Chance::ByScore(factors) = chance else { return Vec::new() };
            let scale_up = |pair: FixedPair| {
                let chance = sampling::score([pair.grad as f32 * factors[0], pair.hess as f32 * factors[1]]).min(1.0);
                real(pair).map(|part| part / chance)
            };
            rows.iter().map(|&row| scale_up(pairs[row as usize])).collect()
        };

        let length = shard_length(pairs.len(), self.threads);
        self.rows.resize_with(pairs.len().div_ceil(length), Vec::new);
        let drawn =
            self.threads.map(self.rows.iter_mut().zip(pairs.chunks(length)).enumerate(), |(shard, (rows, own))| {
                let (first, mut words) = ((shard * length) as u32, vec![0; own.len().div_ceil(64)]);
                let count = dispatch!(self.level, simd => mark(simd, seed, chance, first, own, &mut words));
                rows.clear();
                RowSet::Mask { first, words: &words, count }.append_to(self.level, rows);
                let drawn = scaled_up(rows);
                let largest = drawn
                    .iter()
                    .fold([0; 2], |most, pair| [0, 1].map(|part| pair[part].abs().to_bits().max(most[part])));
                (drawn, Extent { largest: largest.map(f32::from_bits), ..Extent::default() })
            });
        let extent = drawn.iter().fold(Extent::default(), |all, (_, extent)| all.merge(*extent));
        let scale = if self.by_gradient { extent.scale() } else { scale };

        let (is_compact, mut rest) = (self.bins.is_some(), &mut self.pairs[..]);
        let outputs = self.rows.iter().zip(pairs.chunks(length)).map(|(rows, own)| {
            rest.split_off_mut(..if is_compact { rows.len() } else { own.len() }).unwrap_or_default()
        });
        let sums = self.threads.map(outputs.zip(&self.rows).zip(&drawn).enumerate(), |(shard, ((out, rows), (drawn, _)))| {
            dispatch!(self.level, _ => {
                let mut sums = Sums::default();
                for (at, &row) in rows.iter().enumerate() {
                    let pair = if let Some(&[grad, hess]) = drawn.get(at) { scale.quantize(grad, hess) } else { pairs[row as usize] };
                    out[if is_compact { at } else { row as usize - shard * length }] = pair;
                    sums += pair.into();
                }
                sums
            })
        });
        match &mut self.bins {
            Some(copy) => {
                copy.copy_rows(bins, &self.rows.concat(), self.threads)?;
                self.partition.reset(copy.rows());
            }
            None => self.partition.reset_to(pairs.len(), &self.rows),
        }
        Ok((scale, sums.into_iter().sum()))
    }
}

/// Sets the bits of the rows that are drawn, and counts them.
#[inline(always)]
fn mark<S: Simd>(simd: S, seed: u32, chance: Chance, first: u32, pairs: &[FixedPair], words: &mut [u64]) -> usize {
    let (whole, rest) = pairs.as_chunks::<16>();
    let last: [FixedPair; 16] = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
    let mut counter = (u32x16::from_fn(simd, |lane| lane as u32) + first) * MULTIPLIERS[0] + seed;
    let mut count = 0;
    for at in 0..pairs.len().div_ceil(16) {
        // This is `random::uniform` in each lane.
        let mixed = (counter ^ (counter >> 16)) * MULTIPLIERS[1];
        let mixed = (mixed ^ (mixed >> 15)) * MULTIPLIERS[2];
        let draw = ((mixed ^ (mixed >> 16)) >> 8).cast_signed().to_float::<f32x16<S>>() * (1.0 / 16_777_216.0);
        counter += MULTIPLIERS[0].wrapping_mul(16);
        let kept = match chance {
            Chance::Equal(rate) => draw.simd_lt(rate),
            Chance::ByScore(factors) => {
                let (low, high) = bytemuck::cast_slice(whole.get(at).unwrap_or(&last)).split_at(16);
                let (grad, hess) = i32x16::from_slice(simd, low).deinterleave(i32x16::from_slice(simd, high));
                let (grad, hess) =
                    (grad.to_float::<f32x16<S>>() * factors[0], hess.to_float::<f32x16<S>>() * factors[1]);
                (draw + 0.5 / 16_777_216.0).simd_lt(grad.abs() + hess.abs() * HESSIAN_SHARE)
            }
        };
        let bits = kept.to_bitmask() & if at < whole.len() { !0 } else { (1 << rest.len()) - 1 };
        words[at / 4] |= bits << (16 * (at % 4));
        count += bits.count_ones() as usize;
    }
    count
}
