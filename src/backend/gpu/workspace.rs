//! The public histogram kernels on a GPU.

use super::catalog::{QUANTIZE, SUBTRACT_HISTOGRAMS, TREE_GRADIENTS};
use super::context::{Array, Bindings, Context, needing};
use super::driver::{Args, Gpu, Slot};
use super::records::{APART, Batch, LossArgs, Shard, Subtraction, Tally};
use super::shards::{self, Binned, ColumnSums, Labelled};
use crate::backend::{FixedPair, NodeRows, Scale, Sums, WorkspaceKernels};
use crate::{BinTiles, Loss, LossRows, Result, Threads};

/// The most rows of one launch's lists, whose starts are 32 bits wide.
const MOST_LISTED: usize = 1 << 30;

/// One launch: some rows of one shard for consecutive nodes of one page.
struct Task<G: Gpu> {
    shard: usize,
    first_node: usize,
    list: Option<Array<G, u32>>,
    starts: Array<G, u32>,
}

pub(super) struct DeviceWorkspace<G: Gpu> {
    context: Context<G>,
    columns: usize,
    shards: Vec<Binned<G>>,
    /// Each shard's gradients in fixed point.
    pairs: Vec<Array<G, FixedPair>>,
    labelled: Vec<Labelled<G>>,
    tasks: Vec<Task<G>>,
    /// The nodes' histograms, as many to a buffer as fit.
    pages: Vec<Array<G, ColumnSums>>,
    tally: Array<G, Tally>,
    total: Array<G, Sums>,
    subtraction: Array<G, Subtraction>,
}

impl<G: Gpu> DeviceWorkspace<G> {
    pub fn new(context: Context<G>, bins: BinTiles, threads: Threads) -> Result<Self> {
        let place = |shard| {
            let binned = Binned::new(&context, shard)?;
            binned.upload_bins(&context, bins, threads)?;
            Ok((binned, context.zeros(shard.rows as usize)?))
        };
        let shards = shards::divide(bins.rows(), bins.columns(), context.limits().buffer_bytes).map(place).collect();
        let (shards, pairs) =
            needing(bins.rows() * (shards::row_bytes(bins.columns()) + size_of::<FixedPair>()), shards)?;
        let workspace = Self {
            shards,
            pairs,
            columns: bins.columns(),
            labelled: Vec::new(),
            tasks: Vec::new(),
            pages: Vec::new(),
            tally: context.zeros(1)?,
            total: context.zeros(1)?,
            subtraction: context.zeros(1)?,
            context,
        };
        workspace.finish().map(|()| workspace)
    }

    /// Every call ends with this, since the next may come from another thread.
    fn finish(&self) -> Result<()> {
        self.context.wait()
    }

    fn page_nodes(&self) -> usize {
        (self.context.limits().buffer_bytes / (self.columns.max(1) * size_of::<ColumnSums>())).max(1)
    }

    /// The page that holds a node's histogram, and its slot there.
    fn place_of(&self, node: usize) -> (&Array<G, ColumnSums>, u32) {
        (&self.pages[node / self.page_nodes()], (node % self.page_nodes()) as u32)
    }

    /// Packs the nodes' rows of one shard into as few launches as the buffers allow.
    fn plan(&self, shard: Shard, nodes: &[NodeRows], tasks: &mut Vec<Task<G>>) -> Result<()> {
        let mut push = |first_node, list: Option<&[u32]>, starts: &[u32]| -> Result<()> {
            if starts.last() > Some(&0) {
                let (list, starts) =
                    (list.map(|list| self.context.array(list)).transpose()?, self.context.array(starts)?);
                tasks.push(Task { shard: shard.index as usize, first_node, list, starts });
            }
            Ok(())
        };
        let most = MOST_LISTED.min(self.context.limits().buffer_bytes / size_of::<u32>());
        let (mut first_node, mut list, mut starts) = (0, Vec::new(), vec![0]);
        for (index, node) in nodes.iter().enumerate() {
            if index % self.page_nodes() == 0 {
                push(first_node, Some(&list), &starts)?;
                (first_node, list, starts) = (index, Vec::new(), vec![0]);
            }
            let rows = match node {
                NodeRows::All => push(index, None, &[0, shard.rows]).map(|()| &[][..])?,
                NodeRows::List(rows) => rows,
            };
            for row in rows.iter().map(|row| row.wrapping_sub(shard.first_row)).filter(|&row| row < shard.rows) {
                if list.len() == most {
                    starts.push(most as u32);
                    push(first_node, Some(&list), &starts)?;
                    (first_node, list, starts) = (index, Vec::new(), vec![0]);
                }
                list.push(row);
            }
            starts.push(list.len() as u32);
        }
        push(first_node, Some(&list), &starts)
    }
}

impl<G: Gpu> WorkspaceKernels for DeviceWorkspace<G> {
    fn load_rows(&mut self, rows: LossRows) -> Result<()> {
        let place = |&Binned { shard, .. }: &Binned<G>| {
            let labelled = Labelled::new(&self.context, shard, rows.labels(), rows.weights(), Threads::ONE)?;
            self.context.write(&labelled.margins, 0, &rows.margins()[shard.range()]).map(|()| labelled)
        };
        self.labelled = self.shards.iter().map(place).collect::<Result<_>>()?;
        self.finish()
    }

    fn compute_gradients(&mut self, loss: &Loss) -> Result<Scale> {
        self.context.clear(&self.tally, 0..1)?;
        for kernel in [&TREE_GRADIENTS, &QUANTIZE] {
            for ((binned, pairs), rows) in self.shards.iter().zip(&self.pairs).zip(&self.labelled) {
                let args =
                    Args { loss: LossArgs::new(loss, rows.is_weighted()), shard: binned.shard, ..Args::default() };
                let bound = rows
                    .bind(Bindings::new())
                    .with(Slot::Tally, &self.tally)
                    .with(Slot::Pairs, pairs)
                    .with(Slot::Totals, &self.total);
                self.context.launch(kernel, binned.shard.blocks(16), &args, bound)?;
            }
        }
        let [grad, hess] = self.context.read(&self.tally, 0..1)?[0].largest;
        Ok(Scale::for_largest(grad, hess))
    }

    fn load_gradients(&mut self, pairs: &[FixedPair]) -> Result<()> {
        for (binned, own) in self.shards.iter().zip(&self.pairs) {
            self.context.write(own, 0, &pairs[binned.shard.range()])?;
        }
        self.finish()
    }

    fn load_nodes(&mut self, nodes: &[NodeRows]) -> Result<()> {
        (self.tasks, self.pages) = (Vec::new(), Vec::new());
        let pages = nodes.chunks(self.page_nodes()).map(|page| self.context.zeros(page.len() * self.columns)).collect();
        self.pages = needing(nodes.len() * self.columns * size_of::<ColumnSums>(), pages)?;
        let mut tasks = Vec::new();
        self.shards.iter().try_for_each(|binned| self.plan(binned.shard, nodes, &mut tasks))?;
        self.tasks = tasks;
        self.finish()
    }

    fn build(&mut self) -> Result<()> {
        self.pages.iter().try_for_each(|page| self.context.clear(page, 0..page.len()))?;
        for Task { shard, first_node, list, starts } in &self.tasks {
            let (page, first_slot) = self.place_of(*first_node);
            let batch = Batch { nodes: starts.len() as u32 - 1, first_slot, ..Batch::default() };
            let args = Args { batch, ..Args::default() };
            let bound = Bindings::new()
                .with(Slot::Pairs, &self.pairs[*shard])
                .with(Slot::Tally, &self.tally)
                .with(Slot::Histograms, page);
            self.shards[*shard].build_histograms(&self.context, args, list.as_ref(), starts, bound)?;
        }
        self.finish()
    }

    fn subtract(&mut self, parent: usize, child: usize) -> Result<()> {
        let ((page, parent), (other_page, child)) = (self.place_of(parent), self.place_of(child));
        let apart = !std::ptr::eq(page, other_page);
        self.context.write(&self.subtraction, 0, &[Subtraction { sibling: parent, parent, child }])?;
        let batch = Batch { nodes: 1, flags: APART * u32::from(apart), ..Batch::default() };
        let bound = Bindings::new()
            .with(Slot::Subtractions, &self.subtraction)
            .with(Slot::Histograms, page)
            .with(Slot::OtherHistograms, apart.then_some(other_page));
        let args = Args { shard: self.shards[0].shard, batch, ..Args::default() };
        self.context.launch(&SUBTRACT_HISTOGRAMS, self.columns, &args, bound)?;
        self.finish()
    }

    fn read(&mut self, node: usize) -> Result<Vec<ColumnSums>> {
        let (page, slot) = self.place_of(node);
        self.context.read(page, slot as usize * self.columns..(slot as usize + 1) * self.columns)
    }
}
