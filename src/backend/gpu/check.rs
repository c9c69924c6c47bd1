//! The small job that a GPU must get right before it is used. A broken driver may compute nothing and report success.

use crate::backend::{NodeRows, Sums};
use crate::error::ensure;
use crate::random::{hash, uniform};
use crate::{Backend, BinTiles, Loss, LossRows, Result};

const ROWS: u32 = 700;
const COLUMNS: u32 = 3;

/// Some gradients, and a histogram of other gradients that are the same on every device.
fn small_job(backend: &Backend) -> Result<(Vec<f32>, Vec<[Sums; 256]>)> {
    let (margins, labels): (Vec<f32>, Vec<f32>) =
        (0..ROWS).map(|row| (8.0 * uniform(1, row) - 4.0, f32::from(row % 5 == 0))).unzip();
    let (mut grad, mut hess) = (vec![0.0; labels.len()], vec![0.0; labels.len()]);
    backend.gradients(&Loss::default(), LossRows::new(&margins, &labels, None)?, &mut grad, &mut hess)?;

    let bins: Vec<u8> = (0..ROWS * COLUMNS).map(|cell| hash(2, cell) as u8).collect();
    let mut workspace = backend.workspace(BinTiles::row_major(&bins, COLUMNS as usize)?)?;
    workspace.load_real_gradients(&margins, &labels)?;
    workspace.load_nodes(&[NodeRows::All])?;
    workspace.build()?;
    Ok(([grad, hess].concat(), workspace.read(0)?))
}

/// Holds the loss and histogram kernels of a backend against the reference.
pub fn against_the_reference(backend: &Backend) -> Result<()> {
    let ((gradients, histogram), (true_gradients, true_histogram)) =
        (small_job(backend)?, small_job(&Backend::reference())?);
    let is_near = |(found, expected): (&f32, f32)| (found - expected).abs() <= 1e-3 * expected.abs();
    ensure!(
        gradients.iter().zip(true_gradients).all(is_near) && histogram == true_histogram,
        Device,
        "{} failed its self-check: its kernels do not compute what the CPU reference does",
        backend.device()
    );
    Ok(())
}
