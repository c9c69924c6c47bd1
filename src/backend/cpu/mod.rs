//! The CPU backend: every stage in vectors of the widest instruction set there is, spread over threads.

mod gradients;
mod grower;
mod histogram;
mod margins;
mod partition;
mod route;
mod rows;
mod sample;
mod source;
mod split;
mod workspace;

use fearless_simd::Level;
use gradients::Extent;

use super::{Device, FixedPair, Grower, Job, Kernels, Scale, Sums, WorkspaceKernels};
use crate::loss::vector::{self, chunks};
use crate::loss::{ClassRows, softmax_vector};
use crate::{BinTiles, Loss, LossRows, Result, Threads};

#[derive(Clone, Copy)]
pub(super) struct Cpu {
    name: &'static str,
    level: Level,
}

impl Cpu {
    /// One for each SIMD level of this CPU, from the best down.
    pub fn levels() -> impl Iterator<Item = Self> {
        crate::simd::levels().into_iter().map(|(name, level)| Self { name, level })
    }

    /// Computes fixed-point gradients at the scale that suits them.
    fn fixed_gradients(
        &self,
        loss: &Loss,
        rows: LossRows,
        guess: Scale,
        out: &mut [FixedPair],
        threads: Threads,
    ) -> (Scale, Sums) {
        at_own_scale(guess, out, threads, |range, scale, out| {
            gradients::fixed_gradients(self.level, loss, rows.slice(range), scale, out)
        })
    }
}

/// Has `quantize` fill each part of `out` at the scale that suits all. That is nearly always the last round's, so it is
/// tried first, and only a wrong guess costs a second pass.
fn at_own_scale(
    guess: Scale,
    out: &mut [FixedPair],
    threads: Threads,
    quantize: impl Fn(std::ops::Range<usize>, Scale, &mut [FixedPair]) -> Extent + Sync,
) -> (Scale, Sums) {
    let mut pass = |scale| {
        let extents = threads.for_work(4 * out.len()).map(chunks(out), |(range, out)| quantize(range, scale, out));
        extents.into_iter().fold(Extent::default(), Extent::merge)
    };
    let extent = pass(guess);
    let scale = extent.scale();
    (scale, if scale == guess { extent.sums } else { pass(scale).sums })
}

/// How many threads share a task that reads `rows` rows, when all tasks together read `all_rows`.
fn workers_for(rows: usize, all_rows: usize, threads: Threads) -> usize {
    // Each worker clears and adds a histogram of its own, which takes as long as some hundred rows.
    (4 * threads.count() * rows).div_ceil(all_rows.max(1)).min(rows / 2048).clamp(1, threads.count())
}

/// [`Scale::quantize`] for many rows.
pub(super) fn quantize(scale: Scale, grad: &[f32], hess: &[f32]) -> Vec<FixedPair> {
    let mut pairs = bytemuck::zeroed_vec(grad.len());
    gradients::quantize(Level::new(), scale, grad, hess, &mut pairs);
    pairs
}

impl Kernels for Cpu {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn description(&self) -> String {
        format!("CPU with {}", self.name)
    }

    fn gradients(
        &self,
        loss: &Loss,
        rows: LossRows,
        grad: &mut [f32],
        hess: &mut [f32],
        threads: Threads,
    ) -> Result<()> {
        let valid = threads.for_work(grad.len()).map(chunks(grad).zip(chunks(hess)), |((range, grad), (_, hess))| {
            vector::gradients(self.level, loss, rows.slice(range), grad, hess)
        });
        if valid.contains(&false) { rows.check() } else { Ok(()) }
    }

    fn softmax_gradients(
        &self,
        loss: &Loss,
        rows: ClassRows,
        [grad, hess]: [&mut [f32]; 2],
        threads: Threads,
    ) -> Result<()> {
        softmax_vector::gradients(self.level, loss, rows, grad, hess, threads);
        Ok(())
    }

    fn values(&self, loss: &Loss, rows: LossRows, out: &mut [f32], threads: Threads) -> Result<()> {
        vector::values(self.level, loss, rows, out, threads)
    }

    fn probabilities(&self, loss: &Loss, margins: &[f32], out: &mut [f32], threads: Threads) -> Result<()> {
        vector::probabilities(self.level, loss, margins, out, threads)
    }

    fn workspace<'a>(&self, bins: BinTiles<'a>, threads: Threads) -> Result<Box<dyn WorkspaceKernels + 'a>> {
        Ok(Box::new(workspace::CpuWorkspace::new(*self, bins, threads)?))
    }

    fn takes_sparse_bins(&self) -> bool {
        true
    }

    fn grower<'a>(&self, job: Job<'a>) -> Result<Box<dyn Grower + 'a>> {
        Ok(Box::new(grower::CpuGrower::new(*self, job)?))
    }
}
