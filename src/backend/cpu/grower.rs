//! Builds a tree on the CPU. In the search of a level, each pair of siblings and each tile or block of columns is one
//! task.

use std::borrow::Cow;

use super::histogram::{BinRow, ColumnBlock, Columns, DefaultBin, Histogram, HistogramBuilder, Pool, TilePlan};
use super::margins::Margins;
use super::partition::Partition;
use super::rows::RowSet;
use super::sample::Sample;
use super::source::Source;
use super::split::{Best, GroupColumns, NodeAt, Searcher};
use super::{Cpu, workers_for};
use crate::Result;
use crate::backend::{Builder, Job, Leaves, Level, Rows, Search};
use crate::data::TILE;
use crate::memory::Buffer;
use crate::tree::{FixedPair, NodeLimits, Place, Scale, Split, Sums, Tree};

/// Both children of a node with fewer rows are built from their rows, which is quicker than subtracting.
const LEAST_ROWS_TO_KEEP: usize = 512;

struct Node {
    sums: Sums,
    rows: usize,
    place: Place,
}

/// The root, or two siblings with the smaller first, and their parent's histograms if they were kept.
struct Siblings {
    nodes: Vec<usize>,
    parent: Vec<Histogram>,
}

/// What a task does for one of two siblings.
struct NodeTask {
    node: usize,
    sums: Sums,
    from_rows: bool,
    workers: usize,
    may_split: bool,
    keep: bool,
}

type Found = (usize, Option<Best>, Vec<Histogram>);

pub(super) struct CpuGrower<'a> {
    cpu: Cpu,
    job: Job<'a>,
    bins: Source<'a>,
    /// For each column that is read from the tiles.
    default: Vec<DefaultBin>,
    margins: Margins,
    /// All rows' gradients, with their scale and sums.
    pairs: Buffer<FixedPair>,
    all: (Scale, Sums),
    partition: Partition,
    sample: Option<Sample>,
    /// The scale of the gradients that choose the splits.
    scale: Scale,
    limits: NodeLimits,
    /// A node has a histogram for each tile with a chosen column, and then for each block.
    tiles: Vec<TilePlan>,
    blocks: Vec<ColumnBlock>,
    /// For each of those histograms.
    searched: Vec<Vec<GroupColumns>>,
    /// For the tiles and for the blocks.
    pools: [Pool; 2],
    nodes: Vec<Node>,
    open: Vec<Siblings>,
    /// From the search of a level to its splits: each node's best split and kept histograms, by ascending node.
    found: Vec<Found>,
}

impl<'a> CpuGrower<'a> {
    pub fn new(cpu: Cpu, job: Job<'a>) -> Result<Self> {
        let (bins, scale) = (Source::new(job.features)?, Scale::for_largest(1.0, 1.0));
        let sample = Sample::new(cpu.level, job.threads, job.sampling, bins)?;
        let blocks = match bins.sparse {
            Some(sparse) => ColumnBlock::of_sparse(sparse, job.threads)?,
            // A sample that is copied together has only tiles.
            None if sample.as_ref().is_some_and(|sample| sample.bins.is_some()) => Vec::new(),
            None => ColumnBlock::of_ranges(bins.whole, job.threads)?,
        };
        let tiled = if bins.sparse.is_some() || blocks.is_empty() { bins.whole.cuts().columns().len() } else { 0 };
        Ok(Self {
            cpu,
            job,
            bins,
            default: (0..tiled).map(|column| DefaultBin::of(&bins.whole.column(column)[..bins.rows()])).collect(),
            margins: Margins::new(&job)?,
            pairs: Buffer::zeroed(bins.rows())?,
            all: (scale, Sums::default()),
            partition: Partition::new(cpu.level, job.threads),
            sample,
            scale,
            limits: NodeLimits::default(),
            tiles: Vec::new(),
            blocks,
            searched: Vec::new(),
            pools: [Pool::new(job.threads), Pool::new(job.threads)],
            nodes: Vec::new(),
            open: Vec::new(),
            found: Vec::new(),
        })
    }

    fn plan_columns(&mut self, chosen: &[bool]) {
        let (bins, whole) = (self.bins, self.bins.whole.cuts().columns());
        let plan = |(tile, default): (usize, &[DefaultBin])| {
            let column = |(offset, &default): (usize, &DefaultBin)| {
                let (index, default) = (tile * TILE + offset, Some(default));
                chosen[bins.members(index)]
                    .contains(&true)
                    .then(|| (offset as u8, whole[index].candidates() as u8, default))
            };
            Some(TilePlan::new(tile, default.iter().enumerate().filter_map(column)))
                .filter(|plan| plan.layout.len() > 0)
        };
        self.tiles = self.default.chunks(TILE).enumerate().filter_map(plan).collect();
        self.searched.clear();
        for plan in &mut self.tiles {
            let indices: Vec<usize> =
                plan.offsets().iter().map(|&offset| plan.tile * TILE + usize::from(offset)).collect();
            self.searched
                .push(GroupColumns::of(indices.iter().map(|&index| Some((&whole[index], bins.members(index))))));
            for (slot, &index) in indices.iter().enumerate() {
                let left_out = chosen[bins.members(index)].iter().zip(0..).filter(|(is_chosen, _)| !**is_chosen);
                left_out.for_each(|(_, bin)| plan.layout.hide(slot, bin));
            }
        }
        let lane = |&index: &usize| chosen[index].then(|| (&bins.cuts().columns()[index], index..index + 1));
        self.searched
            .extend(self.job.threads.map(&self.blocks, |block| GroupColumns::of(block.columns.iter().map(lane))));
    }

    /// The bins, gradients and partition of the rows that choose the splits.
    fn growing(&self) -> (Source<'_>, &[FixedPair], &Partition) {
        match &self.sample {
            Some(sample) => (sample.bins.as_ref().map_or(self.bins, Source::from), &sample.pairs, &sample.partition),
            None => (self.bins, &self.pairs, &self.partition),
        }
    }

    /// The builder of one of a node's histograms.
    fn builder(&self, part: usize) -> HistogramBuilder<'_> {
        let (bins, pairs, _) = self.growing();
        let (columns, pool) = match self.tiles.get(part) {
            Some(plan) => (Columns::Tile(bins.whole.tiles().tile(plan.tile), plan), &self.pools[0]),
            None => (Columns::Block(&self.blocks[part - self.tiles.len()]), &self.pools[1]),
        };
        HistogramBuilder { level: self.cpu.level, columns, pairs, pool }
    }

    /// Decides which nodes are built from rows, and which keep their histograms: the largest, as far as the cap goes.
    fn assign(&self, open: &[Siblings], search: &Searcher, level: Level) -> Vec<Vec<NodeTask>> {
        let may_split = |node: usize| self.nodes[node].rows > 1 && search.may_split(self.nodes[node].sums);
        let parts = self.searched.len();
        let node_bytes = size_of::<BinRow>() * (0..parts).map(|part| self.builder(part).layout().len()).sum::<usize>();
        // Parents and children are held at once.
        let room = if level.is_last { 0 } else { self.job.histogram_bytes / (2 * node_bytes) };
        let nodes = open.iter().flat_map(|siblings| &siblings.nodes).filter(|&&node| may_split(node));
        let mut sizes: Vec<_> =
            nodes.map(|&node| (self.nodes[node].rows, node)).filter(|size| size.0 >= LEAST_ROWS_TO_KEEP).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let least_kept = sizes.iter().take(room).next_back().copied();

        let from_rows = |siblings: &Siblings, at: usize| match (siblings.parent.is_empty(), at) {
            (true, _) => may_split(siblings.nodes[at]),
            (false, 0) => siblings.nodes.iter().any(|&node| may_split(node)),
            (false, _) => false,
        };
        let rows_read = |siblings: &Siblings| -> usize {
            (0..siblings.nodes.len())
                .filter(|&at| from_rows(siblings, at))
                .map(|at| self.nodes[siblings.nodes[at]].rows)
                .sum()
        };
        let all_rows = parts * open.iter().map(rows_read).sum::<usize>();
        let task = |siblings: &Siblings, at: usize| {
            let node = siblings.nodes[at];
            let Node { sums, rows, .. } = self.nodes[node];
            let keep = may_split(node) && least_kept.is_some_and(|least| (rows, node) >= least);
            NodeTask {
                node,
                sums,
                from_rows: from_rows(siblings, at),
                workers: workers_for(rows, all_rows, self.job.threads),
                may_split: may_split(node),
                keep,
            }
        };
        open.iter().map(|siblings| (0..siblings.nodes.len()).map(|at| task(siblings, at)).collect()).collect()
    }

    /// Builds and searches one tile or block of two siblings, while its histograms are in the cache.
    fn search_part(
        &self,
        search: &Searcher,
        nodes: &[NodeTask],
        part: usize,
        mut parent: Option<Histogram>,
    ) -> [(Option<Best>, Option<Histogram>); 2] {
        let (builder, partition) = (self.builder(part), self.growing().2);
        let mut results = [(None, None), (None, None)];
        for (task, (best, kept)) in nodes.iter().zip(&mut results) {
            let built = task
                .from_rows
                .then(|| builder.build(&partition.sets(task.node), task.sums, task.workers, self.job.threads));
            if let (Some(child), Some(parent), true) = (&built, &mut parent, nodes[nodes.len() - 1].may_split) {
                builder.subtract(parent, child);
            }
            let Some(histogram) = built.or_else(|| parent.take()) else { continue };
            if task.may_split {
                let node = NodeAt { limits: &self.limits, place: &self.nodes[task.node].place };
                *best = search.best(&histogram, builder.layout(), &self.searched[part], task.sums, node);
            }
            if task.keep { *kept = Some(histogram) } else { builder.pool.give(histogram) }
        }
        results
    }

    fn search(&self, mut open: Vec<Siblings>, level: Level) -> Vec<Found> {
        let search = Searcher::new(self.cpu.level, self.job.rules, self.scale, self.job.loss.hessian());
        let (nodes, parts) = (self.assign(&open, &search, level), self.searched.len());
        // Part by part, so that a thread tends to meet the rows and the histograms that it had on the level before.
        let mut parents: Vec<_> =
            open.iter_mut().map(|siblings| std::mem::take(&mut siblings.parent).into_iter()).collect();
        let mut tasks = Vec::with_capacity(open.len() * parts);
        for part in 0..parts {
            tasks.extend(nodes.iter().zip(&mut parents).map(|(nodes, parent)| (nodes, part, parent.next())));
        }
        let mut results =
            self.job.threads.map(tasks, |(nodes, part, parent)| self.search_part(&search, nodes, part, parent));
        let mut found = Vec::new();
        for (index, siblings) in open.iter().enumerate() {
            for (at, &node) in siblings.nodes.iter().enumerate() {
                let best =
                    results[index..].iter().step_by(open.len()).fold(None, |best, result| Best::of(best, result[at].0));
                let kept =
                    results[index..].iter_mut().step_by(open.len()).filter_map(|result| result[at].1.take()).collect();
                found.push((node, best, kept));
            }
        }
        found.sort_by_key(|(node, ..)| *node);
        found
    }
}

impl Rows for CpuGrower<'_> {
    fn compute_gradients(&mut self) -> Result<()> {
        self.all = self.margins.gradients(self.cpu, &self.job, &mut self.pairs)?;
        Ok(())
    }

    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        self.partition.add_values(&tree.values().collect::<Vec<_>>(), self.margins.take_turn());
        Ok(())
    }

    fn margins(&mut self) -> Result<Cow<'_, [f32]>> {
        Ok(self.margins.all[..].into())
    }
}

impl Builder for CpuGrower<'_> {
    fn open_root(&mut self, seed: u32, limits: &NodeLimits) -> Result<()> {
        self.partition.reset(self.bins.rows());
        let (scale, sums) = match &mut self.sample {
            Some(sample) => sample.draw(seed, self.bins.whole, &self.pairs, self.all.0)?,
            None => self.all,
        };
        if self.limits.columns != limits.columns {
            self.plan_columns(&limits.columns);
        }
        self.limits.clone_from(limits);
        self.scale = scale;
        self.nodes =
            vec![Node { sums, rows: self.growing().2.sets(0).iter().map(RowSet::len).sum(), place: limits.root() }];
        self.open = vec![Siblings { nodes: vec![0], parent: Vec::new() }];
        Ok(())
    }

    fn search_level(&mut self, level: Level) -> Result<Search> {
        let open = std::mem::take(&mut self.open);
        self.found = if self.searched.is_empty() { Vec::new() } else { self.search(open, level) };
        Ok(Search::Found(self.found.iter().filter_map(|(node, best, _)| Some((*node, best.as_ref()?.split))).collect()))
    }

    fn apply_splits(&mut self, level: Level, splits: &[(usize, Split)]) -> Result<()> {
        for (node, best, kept) in std::mem::take(&mut self.found) {
            let Some(best) = best.filter(|_| splits.binary_search_by_key(&node, |(node, _)| *node).is_ok()) else {
                kept.into_iter().enumerate().for_each(|(part, histogram)| self.builder(part).pool.give(histogram));
                continue;
            };
            self.open.push(Siblings { nodes: vec![self.nodes.len(), self.nodes.len() + 1], parent: kept });
            let sums = [best.left, self.nodes[node].sums - best.left];
            let reals = sums.map(|sums| self.scale.real(sums));
            let places = self.limits.children(&self.nodes[node].place, &best.split, &self.job.rules, reals);
            self.nodes.extend(sums.into_iter().zip(places).map(|(sums, place)| Node { sums, rows: 0, place }));
        }
        let counts = match &mut self.sample {
            Some(_) if level.is_last => Vec::new(),
            Some(sample) => sample.partition.split(sample.bins.as_ref().map_or(self.bins, Source::from), splits),
            None => self.partition.split(self.bins, splits),
        };
        for (siblings, counts) in self.open.iter_mut().zip(counts.chunks(2)) {
            siblings.nodes.iter().zip(counts).for_each(|(&node, &rows)| self.nodes[node].rows = rows);
            siblings.nodes.sort_by_key(|&node| self.nodes[node].rows);
        }
        Ok(())
    }

    fn sum_leaves(&mut self, tree: &Tree) -> Result<Leaves> {
        let mut counts = vec![self.bins.rows()];
        if self.sample.is_some() {
            // All rows pass through the whole tree at once, so that a shard's columns stay in the cache.
            counts.extend(self.partition.split(self.bins, &tree.splits().collect::<Vec<_>>()));
        }
        let bounds = self.nodes.iter().map(|node| node.place.bounds);
        if !self.job.sampling.sums_leaves_anew() {
            return Ok(Leaves::Sums(self.nodes.iter().map(|node| self.scale.real(node.sums)).zip(bounds).collect()));
        }
        let leaves = (0..counts.len()).filter(|&node| matches!(tree[node], crate::tree::Node::Leaf { .. }));
        let sums = self.partition.sums(&self.pairs, self.all.1, leaves.max_by_key(|&leaf| counts[leaf]).unwrap_or(0));
        Ok(Leaves::Sums(sums.into_iter().map(|sums| self.all.0.real(sums)).zip(bounds).collect()))
    }
}
