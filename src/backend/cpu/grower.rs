//! Grows a tree level by level: each pair of siblings and each tile or strip of columns is one task.

use super::histogram::{BinRow, Builder, Cover, Histogram, Pool, Strip, TilePlan, Usual};
use super::partition::Partition;
use super::rows::RowSet;
use super::sample::Sample;
use super::source::Source;
use super::split::{Best, GroupColumns, Search};
use super::{Cpu, workers_for};
use crate::backend::{FixedPair, Grower, GrownNode, Job, Scale, Split, Sums};
use crate::data::TILE;
use crate::memory::Buffer;
use crate::train::sampling::Sampling;
use crate::{LossRows, Result};

/// Both children of a node with fewer rows are built from their rows, which is quicker than subtracting.
const LEAST_ROWS_TO_KEEP: usize = 512;

struct Node {
    sums: Sums,
    rows: usize,
    branch: Option<GrownNode>,
}

/// The root, or two siblings with the smaller first, and their parent's histograms if they were kept.
struct Family {
    nodes: Vec<usize>,
    parent: Vec<Histogram>,
}

/// What a task does for one node of its family.
struct Member {
    node: usize,
    sums: Sums,
    from_rows: bool,
    workers: usize,
    may_split: bool,
    keep: bool,
}

pub(super) struct CpuGrower<'a> {
    cpu: Cpu,
    job: Job<'a>,
    bins: Source<'a>,
    /// For each column that is read from the tiles.
    usual: Vec<Usual>,
    margins: Buffer<f32>,
    /// All rows' gradients, with their scale and sums.
    pairs: Buffer<FixedPair>,
    all: (Scale, Sums),
    partition: Partition,
    sample: Option<Sample>,
    /// The scale of the gradients that choose the splits.
    scale: Scale,
    columns: Vec<bool>,
    /// A node has a histogram for each tile with a chosen column, and then for each strip.
    tiles: Vec<TilePlan>,
    strips: Vec<Strip>,
    /// For each of those histograms.
    searched: Vec<Vec<GroupColumns>>,
    /// For the tiles and for the strips.
    pools: [Pool; 2],
    nodes: Vec<Node>,
    families: Vec<Family>,
}

impl<'a> CpuGrower<'a> {
    pub fn new(cpu: Cpu, job: Job<'a>) -> Result<Self> {
        let (bins, scale) = (Source::new(job.features)?, Scale::for_largest(1.0, 1.0));
        let mut margins = Buffer::zeroed(bins.rows())?;
        job.threads.map(margins.chunks_mut(1 << 19), |margins| margins.fill(job.base_margin));
        let sample = Sample::new(cpu.level, job.threads, job.sampling, bins)?;
        let strips = match bins.sparse {
            Some(sparse) => Strip::deal(sparse, job.threads)?,
            // A sample that is copied together has only tiles.
            None if sample.as_ref().is_some_and(|sample| sample.bins.is_some()) => Vec::new(),
            None => Strip::of_spans(bins.whole, job.threads)?,
        };
        let tiled = if bins.sparse.is_some() || strips.is_empty() { bins.whole.cuts().columns().len() } else { 0 };
        Ok(Self {
            cpu,
            job,
            bins,
            usual: (0..tiled).map(|column| Usual::of(&bins.whole.column(column)[..bins.rows()])).collect(),
            margins,
            pairs: Buffer::zeroed(bins.rows())?,
            all: (scale, Sums::default()),
            partition: Partition::new(cpu.level, job.threads),
            sample,
            scale,
            columns: Vec::new(),
            tiles: Vec::new(),
            strips,
            searched: Vec::new(),
            pools: [Pool::new(job.threads), Pool::new(job.threads)],
            nodes: Vec::new(),
            families: Vec::new(),
        })
    }

    fn plan_columns(&mut self, chosen: &[bool]) {
        let (bins, whole) = (self.bins, self.bins.whole.cuts().columns());
        let plan = |(tile, usual): (usize, &[Usual])| {
            let column = |(offset, &usual): (usize, &Usual)| {
                let (index, usual) = (tile * TILE + offset, Some(usual));
                chosen[bins.members(index)]
                    .contains(&true)
                    .then(|| (offset as u8, whole[index].candidates() as u8, usual))
            };
            Some(TilePlan::new(tile, usual.iter().enumerate().filter_map(column))).filter(|plan| plan.layout.len() > 0)
        };
        self.tiles = self.usual.chunks(TILE).enumerate().filter_map(plan).collect();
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
            .extend(self.job.threads.map(&self.strips, |strip| GroupColumns::of(strip.columns.iter().map(lane))));
        self.columns = chosen.to_vec();
    }

    /// The bins, gradients and partition of the rows that choose the splits.
    fn growing(&self) -> (Source<'_>, &[FixedPair], &Partition) {
        match &self.sample {
            Some(sample) => (sample.bins.as_ref().map_or(self.bins, Source::from), &sample.pairs, &sample.partition),
            None => (self.bins, &self.pairs, &self.partition),
        }
    }

    /// The builder of one of a node's histograms.
    fn builder(&self, part: usize) -> Builder<'_> {
        let (bins, pairs, _) = self.growing();
        let (cover, pool) = match self.tiles.get(part) {
            Some(plan) => (Cover::Tile(bins.whole.tiles().tile(plan.tile), plan), &self.pools[0]),
            None => (Cover::Strip(&self.strips[part - self.tiles.len()]), &self.pools[1]),
        };
        Builder { level: self.cpu.level, cover, pairs, pool }
    }

    /// Decides which nodes are built from rows, and which keep their histograms: the largest, as far as the cap goes.
    fn assign(&self, families: &[Family], search: &Search, depth: usize) -> Vec<Vec<Member>> {
        let may_split = |node: usize| self.nodes[node].rows > 1 && search.may_split(self.nodes[node].sums);
        let parts = self.searched.len();
        let node_bytes = size_of::<BinRow>() * (0..parts).map(|part| self.builder(part).layout().len()).sum::<usize>();
        // Parents and children are held at once.
        let room = if depth + 1 < self.job.max_depth { self.job.histogram_bytes / (2 * node_bytes) } else { 0 };
        let open = families.iter().flat_map(|family| &family.nodes).filter(|&&node| may_split(node));
        let mut sizes: Vec<_> =
            open.map(|&node| (self.nodes[node].rows, node)).filter(|size| size.0 >= LEAST_ROWS_TO_KEEP).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let least_kept = sizes.iter().take(room).next_back().copied();

        let from_rows = |family: &Family, at: usize| match (family.parent.is_empty(), at) {
            (true, _) => may_split(family.nodes[at]),
            (false, 0) => family.nodes.iter().any(|&node| may_split(node)),
            (false, _) => false,
        };
        let rows_read = |family: &Family| -> usize {
            (0..family.nodes.len())
                .filter(|&at| from_rows(family, at))
                .map(|at| self.nodes[family.nodes[at]].rows)
                .sum()
        };
        let all_rows = parts * families.iter().map(rows_read).sum::<usize>();
        let member = |family: &Family, at: usize| {
            let node = family.nodes[at];
            let Node { sums, rows, .. } = self.nodes[node];
            let keep = may_split(node) && least_kept.is_some_and(|least| (rows, node) >= least);
            Member {
                node,
                sums,
                from_rows: from_rows(family, at),
                workers: workers_for(rows, all_rows, self.job.threads),
                may_split: may_split(node),
                keep,
            }
        };
        families.iter().map(|family| (0..family.nodes.len()).map(|at| member(family, at)).collect()).collect()
    }

    /// Builds and searches one tile or strip of one family, while its histograms are in the cache.
    fn search_part(
        &self,
        search: &Search,
        members: &[Member],
        part: usize,
        mut parent: Option<Histogram>,
    ) -> [(Option<Best>, Option<Histogram>); 2] {
        let (builder, partition) = (self.builder(part), self.growing().2);
        let mut results = [(None, None), (None, None)];
        for (member, (best, kept)) in members.iter().zip(&mut results) {
            let built = member
                .from_rows
                .then(|| builder.build(&partition.sets(member.node), member.sums, member.workers, self.job.threads));
            if let (Some(child), Some(parent), true) = (&built, &mut parent, members[members.len() - 1].may_split) {
                builder.subtract(parent, child);
            }
            let Some(histogram) = built.or_else(|| parent.take()) else { continue };
            if member.may_split {
                *best = search.best(&histogram, builder.layout(), &self.searched[part], member.sums);
            }
            if member.keep { *kept = Some(histogram) } else { builder.pool.give(histogram) }
        }
        results
    }

    /// Each open node's best split and kept histograms, by ascending node.
    fn search_level(&self, mut families: Vec<Family>, depth: usize) -> Vec<(usize, Option<Best>, Vec<Histogram>)> {
        let search = Search::new(self.cpu.level, self.job.rules, self.scale, self.job.loss.hessian());
        let (members, parts) = (self.assign(&families, &search, depth), self.searched.len());
        // Part by part, so that a thread tends to meet the rows and the histograms that it had on the level before.
        let mut parents: Vec<_> =
            families.iter_mut().map(|family| std::mem::take(&mut family.parent).into_iter()).collect();
        let mut tasks = Vec::with_capacity(families.len() * parts);
        for part in 0..parts {
            tasks.extend(members.iter().zip(&mut parents).map(|(members, parent)| (members, part, parent.next())));
        }
        let mut results =
            self.job.threads.map(tasks, |(members, part, parent)| self.search_part(&search, members, part, parent));
        let mut found = Vec::new();
        for (index, family) in families.iter().enumerate() {
            for (at, &node) in family.nodes.iter().enumerate() {
                let best = results[index..]
                    .iter()
                    .step_by(families.len())
                    .fold(None, |best, result| Best::of(best, result[at].0));
                let kept = results[index..]
                    .iter_mut()
                    .step_by(families.len())
                    .filter_map(|result| result[at].1.take())
                    .collect();
                found.push((node, best.filter(|best| self.job.rules.allows_gain(best.split.gain)), kept));
            }
        }
        found.sort_by_key(|(node, ..)| *node);
        found
    }
}

impl Grower for CpuGrower<'_> {
    fn start_tree(&mut self, seed: u32, columns: &[bool]) -> Result<()> {
        let rows = LossRows::new(&self.margins, self.job.labels, self.job.weights)?;
        self.all = self.cpu.fixed_gradients(&self.job.loss, rows, self.all.0, &mut self.pairs, self.job.threads);
        self.partition.reset(self.bins.rows());
        let (scale, sums) = match &mut self.sample {
            Some(sample) => sample.draw(seed, self.bins.whole, &self.pairs, self.all.0)?,
            None => self.all,
        };
        if self.columns != columns {
            self.plan_columns(columns);
        }
        self.scale = scale;
        self.nodes = vec![Node { sums, rows: self.growing().2.sets(0).iter().map(RowSet::len).sum(), branch: None }];
        self.families = vec![Family { nodes: vec![0], parent: Vec::new() }];
        Ok(())
    }

    fn split_level(&mut self, depth: usize) -> Result<bool> {
        if self.searched.is_empty() {
            return Ok(false);
        }
        let families = std::mem::take(&mut self.families);
        let mut splits: Vec<(usize, Split)> = Vec::new();
        for (node, best, kept) in self.search_level(families, depth) {
            let Some(Best { split, left: left_sums, .. }) = best else {
                kept.into_iter().enumerate().for_each(|(part, histogram)| self.builder(part).pool.give(histogram));
                continue;
            };
            let (left, right_sums) = (self.nodes.len(), self.nodes[node].sums - left_sums);
            self.nodes[node].branch = Some(GrownNode::Branch { split, left: left as u32 });
            self.nodes.extend([left_sums, right_sums].map(|sums| Node { sums, rows: 0, branch: None }));
            self.families.push(Family { nodes: vec![left, left + 1], parent: kept });
            splits.push((node, split));
        }
        let counts = match &mut self.sample {
            Some(_) if depth + 1 == self.job.max_depth => Vec::new(),
            Some(sample) => sample.partition.split(sample.bins.as_ref().map_or(self.bins, Source::from), &splits),
            None => self.partition.split(self.bins, &splits),
        };
        for (family, counts) in self.families.iter_mut().zip(counts.chunks(2)) {
            family.nodes.iter().zip(counts).for_each(|(&node, &rows)| self.nodes[node].rows = rows);
            family.nodes.sort_by_key(|&node| self.nodes[node].rows);
        }
        Ok(!splits.is_empty())
    }

    fn finish_tree(&mut self) -> Result<Vec<GrownNode>> {
        let mut counts = vec![self.bins.rows()];
        if self.sample.is_some() {
            // All rows pass through the whole tree at once, so that a shard's columns stay in the cache.
            let split = |(at, node): (usize, &Node)| {
                if let Some(GrownNode::Branch { split, .. }) = node.branch { Some((at, split)) } else { None }
            };
            counts.extend(
                self.partition.split(self.bins, &self.nodes.iter().enumerate().filter_map(split).collect::<Vec<_>>()),
            );
        }
        let (scale, sums) = match self.job.sampling {
            Sampling::GradientBased(_) => {
                let leaves = (0..counts.len()).filter(|&node| self.nodes[node].branch.is_none());
                (
                    self.all.0,
                    self.partition.sums(&self.pairs, self.all.1, leaves.max_by_key(|&leaf| counts[leaf]).unwrap_or(0)),
                )
            }
            _ => (self.scale, self.nodes.iter().map(|node| node.sums).collect()),
        };
        let values: Vec<f32> = sums.iter().map(|&sums| self.job.rules.leaf_value(scale.real(sums))).collect();
        self.partition.add_values(&values, &mut self.margins);
        let finish = |(at, node): (usize, &Node)| {
            node.branch.unwrap_or(GrownNode::Leaf { sums: scale.real(sums[at]), value: values[at] })
        };
        Ok(self.nodes.iter().enumerate().map(finish).collect())
    }

    fn margins(&mut self) -> Result<Vec<f32>> {
        Ok(self.margins.to_vec())
    }
}
