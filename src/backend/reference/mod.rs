//! The reference backend: one row at a time, in f64, with no tricks.

mod grower;

use super::{Device, FixedPair, Grower, Job, Kernels, NodeRows, Scale, Sums, WorkspaceKernels};
use crate::data::TILE;
use crate::data::cuts::BINS;
use crate::loss::{ClassRows, Derivatives};
use crate::{BinTiles, Loss, LossRows, Result, Threads};

pub(super) struct Reference;

fn derivatives<'a>(loss: &'a Loss, rows: LossRows<'a>) -> impl Iterator<Item = Derivatives> + 'a {
    rows.margins().iter().zip(rows.labels()).enumerate().map(move |(row, (&margin, &label))| {
        let Derivatives { value, grad, hess } = loss.row(margin.clamp(f32::MIN, f32::MAX).into(), label.into());
        let weight = f64::from(rows.weight(row));
        Derivatives { value: weight * value, grad: weight * grad, hess: weight * hess }
    })
}

fn gradient_pairs(loss: &Loss, rows: LossRows) -> Vec<[f32; 2]> {
    derivatives(loss, rows).map(|row| [row.grad as f32, row.hess as f32]).collect()
}

fn softmax_pairs(loss: &Loss, rows: ClassRows) -> Vec<[f32; 2]> {
    let (count, mut pairs) = (rows.labels.len(), vec![[0.0; 2]; rows.margins.len()]);
    for (row, &label) in rows.labels.iter().enumerate() {
        for (class, found) in loss.softmax_row(&rows.row(row), label as usize).into_iter().enumerate() {
            pairs[class * count + row] = [found.grad, found.hess].map(|part| (rows.weight(row) * part) as f32);
        }
    }
    pairs
}

fn histogram(bins: BinTiles, pairs: &[FixedPair], rows: &[u32]) -> Vec<[Sums; BINS]> {
    let mut columns = vec![[Sums::default(); BINS]; bins.columns()];
    for (column, sums) in columns.iter_mut().enumerate() {
        let tile = bins.tile(column / TILE);
        for &row in rows {
            sums[usize::from(tile.bytes[row as usize * tile.stride + column % TILE])] += pairs[row as usize].into();
        }
    }
    columns
}

impl Kernels for Reference {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn description(&self) -> String {
        "f64 reference".into()
    }

    fn gradients(&self, loss: &Loss, rows: LossRows, grad: &mut [f32], hess: &mut [f32], _: Threads) -> Result<()> {
        rows.check()?;
        for (row, pair) in gradient_pairs(loss, rows).into_iter().enumerate() {
            [grad[row], hess[row]] = pair;
        }
        Ok(())
    }

    fn softmax_gradients(&self, loss: &Loss, rows: ClassRows, [grad, hess]: [&mut [f32]; 2], _: Threads) -> Result<()> {
        softmax_pairs(loss, rows).into_iter().enumerate().for_each(|(at, pair)| [grad[at], hess[at]] = pair);
        Ok(())
    }

    fn values(&self, loss: &Loss, rows: LossRows, out: &mut [f32], _: Threads) -> Result<()> {
        rows.check()?;
        out.iter_mut().zip(derivatives(loss, rows)).for_each(|(out, row)| *out = (row.value as f32).min(f32::MAX));
        Ok(())
    }

    fn probabilities(&self, loss: &Loss, margins: &[f32], out: &mut [f32], _: Threads) -> Result<()> {
        LossRows::check_margins(margins)?;
        out.iter_mut().zip(margins).for_each(|(out, &margin)| *out = loss.probability(margin.into()) as f32);
        Ok(())
    }

    fn workspace<'a>(&self, bins: BinTiles<'a>, _: Threads) -> Result<Box<dyn WorkspaceKernels + 'a>> {
        Ok(Box::new(Workspace { bins, rows: OwnedRows::default(), pairs: vec![], nodes: vec![], histograms: vec![] }))
    }

    fn grower<'a>(&self, job: Job<'a>) -> Result<Box<dyn Grower + 'a>> {
        Ok(Box::new(grower::PlainGrower::new(job)?))
    }
}

/// A copy of [`LossRows`], for the workspaces that live in host memory.
#[derive(Default)]
pub(super) struct OwnedRows(Vec<f32>, Vec<f32>, Option<Vec<f32>>);

impl OwnedRows {
    pub fn new(rows: LossRows) -> Self {
        Self(rows.margins().to_vec(), rows.labels().to_vec(), rows.weights().map(<[f32]>::to_vec))
    }

    pub fn view(&self) -> Result<LossRows<'_>> {
        LossRows::new(&self.0, &self.1, self.2.as_deref())
    }
}

struct Workspace<'a> {
    bins: BinTiles<'a>,
    rows: OwnedRows,
    pairs: Vec<FixedPair>,
    nodes: Vec<Vec<u32>>,
    histograms: Vec<Vec<[Sums; BINS]>>,
}

impl WorkspaceKernels for Workspace<'_> {
    fn load_rows(&mut self, rows: LossRows) -> Result<()> {
        self.rows = OwnedRows::new(rows);
        Ok(())
    }

    fn compute_gradients(&mut self, loss: &Loss) -> Result<Scale> {
        let (scale, pairs) = Scale::quantize_all(&gradient_pairs(loss, self.rows.view()?));
        self.pairs = pairs;
        Ok(scale)
    }

    fn load_gradients(&mut self, pairs: &[FixedPair]) -> Result<()> {
        self.pairs = pairs.to_vec();
        Ok(())
    }

    fn load_nodes(&mut self, nodes: &[NodeRows]) -> Result<()> {
        let list = |node: &NodeRows| match node {
            NodeRows::All => (0..self.bins.rows() as u32).collect(),
            NodeRows::List(rows) => rows.to_vec(),
        };
        self.nodes = nodes.iter().map(list).collect();
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        self.histograms = self.nodes.iter().map(|rows| histogram(self.bins, &self.pairs, rows)).collect();
        Ok(())
    }

    fn subtract(&mut self, parent: usize, child: usize) -> Result<()> {
        let child = self.histograms[child].concat();
        self.histograms[parent].as_flattened_mut().iter_mut().zip(child).for_each(|(sums, less)| *sums = *sums - less);
        Ok(())
    }

    fn read(&mut self, node: usize) -> Result<Vec<[Sums; BINS]>> {
        Ok(self.histograms[node].clone())
    }
}
