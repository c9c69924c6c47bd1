//! The public histogram kernel on the CPU.

use super::histogram::{Columns, Histogram, HistogramBuilder, LANES, Pool, TilePlan};
use super::partition::shard_length;
use super::rows::RowSet;
use super::{Cpu, workers_for};
use crate::backend::reference::OwnedRows;
use crate::backend::{FixedPair, NodeRows, Scale, Sums, WorkspaceKernels};
use crate::data::cuts::BINS;
use crate::memory::Buffer;
use crate::{BinTiles, Loss, LossRows, Result, Threads};

pub(super) struct CpuWorkspace<'a> {
    cpu: Cpu,
    threads: Threads,
    bins: BinTiles<'a>,
    plans: Vec<TilePlan>,
    rows: OwnedRows,
    scale: Scale,
    pairs: Buffer<FixedPair>,
    /// `None` stands for every row.
    nodes: Vec<Option<Vec<u32>>>,
    pool: Pool,
    /// For each node, one for each tile.
    histograms: Vec<Histogram>,
}

impl<'a> CpuWorkspace<'a> {
    pub fn new(cpu: Cpu, bins: BinTiles<'a>, threads: Threads) -> Result<Self> {
        let plan = |tile| TilePlan::new(tile, (0..bins.tile(tile).width as u8).map(|offset| (offset, u8::MAX, None)));
        Ok(Self {
            cpu,
            threads: threads.for_work(bins.rows() * bins.columns() / 2),
            bins,
            plans: (0..bins.count()).map(plan).collect(),
            rows: OwnedRows::default(),
            scale: Scale::for_largest(1.0, 1.0),
            pairs: Buffer::zeroed(bins.rows())?,
            nodes: Vec::new(),
            pool: Pool::new(threads),
            histograms: Vec::new(),
        })
    }

    fn builder<'s>(&'s self, plan: &'s TilePlan) -> HistogramBuilder<'s> {
        let columns = Columns::Tile(self.bins.tile(plan.tile), plan);
        HistogramBuilder { level: self.cpu.level, columns, pairs: &self.pairs, pool: &self.pool }
    }
}

impl WorkspaceKernels for CpuWorkspace<'_> {
    fn load_rows(&mut self, rows: LossRows) -> Result<()> {
        self.rows = OwnedRows::new(rows);
        Ok(())
    }

    fn compute_gradients(&mut self, loss: &Loss) -> Result<Scale> {
        self.scale = self.cpu.fixed_gradients(loss, self.rows.view()?, self.scale, &mut self.pairs, self.threads).0;
        Ok(self.scale)
    }

    fn load_gradients(&mut self, pairs: &[FixedPair]) -> Result<()> {
        self.pairs.copy_from_slice(pairs);
        Ok(())
    }

    fn load_nodes(&mut self, nodes: &[NodeRows]) -> Result<()> {
        self.nodes =
            nodes.iter().map(|node| if let NodeRows::List(rows) = node { Some(rows.to_vec()) } else { None }).collect();
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        self.histograms.drain(..).for_each(|histogram| self.pool.give(histogram));
        let rows = self.bins.rows();
        let count = |node: &Option<Vec<u32>>| node.as_ref().map_or(rows, Vec::len);
        let all_rows = self.plans.len() * self.nodes.iter().map(count).sum::<usize>();
        let tasks = self.nodes.iter().flat_map(|node| self.plans.iter().map(move |plan| (node, plan)));
        self.histograms = self.threads.map(tasks, |(node, plan)| {
            let length = shard_length(count(node), self.threads);
            let sets: Vec<RowSet> = match node {
                Some(list) => list.chunks(length).map(RowSet::List).collect(),
                None => (0..rows)
                    .step_by(length)
                    .map(|start| RowSet::Range(start as u32..rows.min(start + length) as u32))
                    .collect(),
            };
            let workers = workers_for(count(node), all_rows, self.threads);
            self.builder(plan).build(&sets, Sums::default(), workers, self.threads)
        });
        Ok(())
    }

    fn subtract(&mut self, parent: usize, child: usize) -> Result<()> {
        let tiles = self.plans.len();
        for tile in 0..tiles {
            let mut sibling = std::mem::take(&mut self.histograms[parent * tiles + tile]);
            self.builder(&self.plans[tile]).subtract(&mut sibling, &self.histograms[child * tiles + tile]);
            self.histograms[parent * tiles + tile] = sibling;
        }
        Ok(())
    }

    fn read(&mut self, node: usize) -> Result<Vec<[Sums; BINS]>> {
        let tiles = self.histograms[node * self.plans.len()..].iter().zip(&self.plans);
        let groups = tiles.flat_map(|(histogram, plan)| histogram[..plan.layout.len()].chunks(BINS));
        let columns = groups.flat_map(|group| (0..LANES).map(|lane| std::array::from_fn(|bin| group[bin].0[lane])));
        Ok(columns.take(self.bins.columns()).collect())
    }
}
