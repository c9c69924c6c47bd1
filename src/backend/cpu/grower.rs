//! Grows a tree level by level: each pair of siblings and each tile of columns is one task.

use super::histogram::{self, Builder, Group, Histogram, Pool};
use super::partition::Partition;
use super::plan::{TilePlan, Usual};
use super::rows::RowSet;
use super::sample::Sample;
use super::split::{Best, GroupColumns, Search};
use super::{Cpu, workers_for};
use crate::backend::{FixedPair, Grower, GrownNode, Job, Scale, Split, Sums};
use crate::data::{Bins, TILE};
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

/// The root, or two siblings with the smaller first, and their parent's histogram of each tile if it was kept.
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
    bins: &'a Bins,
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
    plans: Vec<(TilePlan, Vec<GroupColumns>)>,
    pool: Pool,
    nodes: Vec<Node>,
    families: Vec<Family>,
}

impl<'a> CpuGrower<'a> {
    pub fn new(cpu: Cpu, job: Job<'a>) -> Result<Self> {
        let (bins, scale) = (job.features.on_host()?, Scale::for_largest(1.0, 1.0));
        let mut margins = Buffer::zeroed(bins.rows())?;
        job.threads.map(margins.chunks_mut(1 << 19), |margins| margins.fill(job.base_margin));
        Ok(Self {
            cpu,
            job,
            bins,
            usual: (0..bins.cuts().columns().len())
                .map(|column| Usual::of(&bins.column(column)[..bins.rows()]))
                .collect(),
            margins,
            pairs: Buffer::zeroed(bins.rows())?,
            all: (scale, Sums::default()),
            partition: Partition::new(cpu.level, job.threads),
            sample: Sample::new(cpu.level, job.threads, job.sampling, bins)?,
            scale,
            columns: Vec::new(),
            plans: Vec::new(),
            pool: Pool::new(job.threads),
            nodes: Vec::new(),
            families: Vec::new(),
        })
    }

    fn plan_columns(&mut self, columns: &[bool]) {
        let plan = |(tile, chosen): (usize, &[bool])| {
            let offsets = (0..chosen.len()).filter(|&offset| chosen[offset]);
            let column = |offset: usize| {
                let index = tile * TILE + offset;
                (offset as u8, self.bins.cuts().columns()[index].candidates() as u8, Some(self.usual[index]))
            };
            let plan = TilePlan::new(tile, offsets.map(column));
            let groups = GroupColumns::of(&plan, self.bins.cuts().columns());
            (!groups.is_empty()).then_some((plan, groups))
        };
        self.plans = columns.chunks(TILE).enumerate().filter_map(plan).collect();
        self.columns = columns.to_vec();
    }

    /// The bins, gradients and partition of the rows that choose the splits.
    fn growing(&self) -> (&Bins, &[FixedPair], &Partition) {
        match &self.sample {
            Some(sample) => (sample.bins.as_ref().unwrap_or(self.bins), &sample.pairs, &sample.partition),
            None => (self.bins, &self.pairs, &self.partition),
        }
    }

    /// Decides which nodes are built from rows, and which keep their histograms: the largest, as far as the cap goes.
    fn assign(&self, families: &[Family], search: &Search, depth: usize) -> Vec<Vec<Member>> {
        let may_split = |node: usize| self.nodes[node].rows > 1 && search.may_split(self.nodes[node].sums);
        let node_bytes = size_of::<Group>() * self.plans.iter().map(|(plan, _)| plan.groups()).sum::<usize>();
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
        let all_rows = self.plans.len() * families.iter().map(rows_read).sum::<usize>();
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

    /// Builds and searches one tile of one family, while its histograms are in the cache.
    fn search_tile(
        &self,
        search: &Search,
        members: &[Member],
        plan: usize,
        mut parent: Option<Histogram>,
    ) -> [(Option<Best>, Option<Histogram>); 2] {
        let ((bins, pairs, partition), (plan, columns)) = (self.growing(), &self.plans[plan]);
        let builder =
            Builder { level: self.cpu.level, tile: bins.tiles().tile(plan.tile), plan, pairs, pool: &self.pool };
        let mut results = [(None, None), (None, None)];
        for (member, (best, kept)) in members.iter().zip(&mut results) {
            let built = member
                .from_rows
                .then(|| builder.build(&partition.sets(member.node), member.sums, member.workers, self.job.threads));
            if let (Some(child), Some(parent), true) = (&built, &mut parent, members[members.len() - 1].may_split) {
                histogram::subtract(self.cpu.level, plan, parent, child);
            }
            let Some(histogram) = built.or_else(|| parent.take()) else { continue };
            if member.may_split {
                *best = search.best(&histogram, columns, member.sums);
            }
            if member.keep { *kept = Some(histogram) } else { self.pool.give(histogram) }
        }
        results
    }

    /// Each open node's best split and kept histograms, by ascending node.
    fn search_level(&self, mut families: Vec<Family>, depth: usize) -> Vec<(usize, Option<Best>, Vec<Histogram>)> {
        let search = Search::new(self.cpu.level, self.job.rules, self.scale);
        let (members, tiles) = (self.assign(&families, &search, depth), self.plans.len());
        // Tile by tile, so that a thread tends to meet the rows and the histograms that it had on the level before.
        let mut parents: Vec<_> =
            families.iter_mut().map(|family| std::mem::take(&mut family.parent).into_iter()).collect();
        let mut tasks = Vec::with_capacity(families.len() * tiles);
        for plan in 0..tiles {
            tasks.extend(members.iter().zip(&mut parents).map(|(members, parent)| (members, plan, parent.next())));
        }
        let mut results =
            self.job.threads.map(tasks, |(members, plan, parent)| self.search_tile(&search, members, plan, parent));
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
            Some(sample) => sample.draw(seed, self.bins, &self.pairs, self.all.0)?,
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
        if self.plans.is_empty() {
            return Ok(false);
        }
        let families = std::mem::take(&mut self.families);
        let mut splits: Vec<(usize, Split)> = Vec::new();
        for (node, best, kept) in self.search_level(families, depth) {
            let Some(Best { split, left: left_sums, .. }) = best else {
                kept.into_iter().for_each(|histogram| self.pool.give(histogram));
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
            Some(sample) => sample.partition.split(sample.bins.as_ref().unwrap_or(self.bins), &splits),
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
