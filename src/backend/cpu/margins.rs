//! The training rows' margins, and the gradients that come from them.

use super::gradients::quantize;
use super::{Cpu, at_own_scale};
use crate::backend::Job;
use crate::loss::softmax_vector;
use crate::memory::Buffer;
use crate::tree::{FixedPair, Scale, Sums};
use crate::{LossRows, Result};

pub(super) struct Margins {
    /// Output after output.
    pub all: Buffer<f32>,
    /// The output whose tree is next.
    turn: usize,
    /// With several outputs, the round's gradients and hessians.
    of_round: [Buffer<f32>; 2],
    /// The last scale of each output.
    scales: Vec<Scale>,
}

impl Margins {
    pub fn new(job: &Job) -> Result<Self> {
        let mut all = Buffer::zeroed(job.outputs * job.labels.len())?;
        match job.start {
            Some(start) => all.copy_from_slice(start),
            None => drop(job.threads.map(all.chunks_mut(1 << 19), |margins| margins.fill(job.base_margin))),
        }
        let held = if job.outputs > 1 { all.len() } else { 0 };
        let (of_round, scale) = ([Buffer::zeroed(held)?, Buffer::zeroed(held)?], Scale::for_largest(1.0, 1.0));
        Ok(Self { all, turn: 0, of_round, scales: vec![scale; job.outputs] })
    }

    /// Writes the gradients of the next tree, and returns their scale and sums.
    pub fn gradients(&mut self, cpu: Cpu, job: &Job, out: &mut [FixedPair]) -> Result<(Scale, Sums)> {
        let (guess, [grad, hess]) = (self.scales[self.turn], &mut self.of_round);
        let found = if job.outputs == 1 {
            cpu.fixed_gradients(&job.loss, LossRows::new(&self.all, job.labels, job.weights)?, guess, out, job.threads)
        } else {
            if self.turn == 0 {
                softmax_vector::gradients(cpu.level, &job.loss, job.class_rows(&self.all), grad, hess, job.threads);
            }
            let [grad, hess] = [grad, hess].map(|all| &all[self.turn * out.len()..]);
            at_own_scale(guess, out, job.threads, |range, scale, out| {
                quantize(cpu.level, scale, &grad[range.clone()], &hess[range], out)
            })
        };
        self.scales[self.turn] = found.0;
        Ok(found)
    }

    /// The margins that the tree in hand adds to. After this it is the next output's turn.
    pub fn take_turn(&mut self) -> &mut [f32] {
        let (turn, rows) = (self.turn, self.all.len() / self.scales.len());
        self.turn = (turn + 1) % self.scales.len();
        &mut self.all[turn * rows..][..rows]
    }
}
