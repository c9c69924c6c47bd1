//! The order of launches that grows a tree.
//!
//! The host does not wait to learn how many nodes a level has. It sets aside room for twice the level above, and the
//! kernels skip what stays empty. Only when that bound grows costly does it ask.

use std::borrow::Cow;
use std::sync::Arc;
use std::thread::ThreadId;

use super::catalog::{
    ADD_LEAVES, CHOOSE_SPLITS, DRAW_SAMPLE, FIND_CERTAIN, LIST_ROWS, PLAN_LISTS, PROBE_SCORES, QUANTIZE, ROUTE_ROWS,
    SEARCH_COLUMNS, SOFTMAX_GRADIENTS, SUBTRACT_HISTOGRAMS, SUM_LEAVES, SUMMARISE_MARGINS, TAKE_GRADIENTS,
    TREE_GRADIENTS, VALUE_LEAVES,
};
use super::context::Context;
use super::driver::{Args, Gpu, Kernel, Slot};
use super::fit::Memory;
use super::records::{
    self, Batch, CATEGORICAL, Coding, Draw, FALLS, FROM_LAST_NODE, FROM_ROOT, Level, Line, LossArgs, MISSING_LEFT,
    Node, NodeCounts, QUANTIZES, RISES, Rules, SUBTRACTS,
};
use crate::backend::{self, Builder, Job, Leaves, Rows, Search};
use crate::error::ensure;
use crate::loss::{MarginSummary, heaviest};
use crate::tree::{Bounds, Condition, Constraints, NodeLimits, Sampling, Scale, Split, Tree, UNBOUNDED};
use crate::{Error, Result};

/// Past this bound on a level's nodes, the host asks for their number.
const WIDEST_GUESS: u32 = 1024;

/// Where the histograms of a whole level are.
#[derive(Clone, Copy)]
struct Kept {
    level: Level,
    first_slot: u32,
}

pub(super) struct DeviceGrower<'a, G: Gpu> {
    /// For the work before and after a tree's levels, which starts at once.
    context: Context<G>,
    /// For the levels. Their launches are the same for every tree, so they are replayed as one graph.
    levels: Context<G>,
    job: Job<'a>,
    memory: Memory<G>,
    /// Its `level` is the deepest that has been opened.
    args: Args,
    parents: Option<Kept>,
    /// What `memory.codings` holds.
    codings: Vec<Coding>,
    /// Whose records `memory.groups` holds.
    constraints: Arc<Constraints>,
    /// The output whose tree is in hand.
    turn: u32,
    /// Whether the gradients are those of the margins, with nothing of a tree tallied yet.
    is_fresh: bool,
    /// Whether every row's entry in `node_of` belongs to this tree.
    is_routed: bool,
    /// The last tree as the device has it, and where each of the host's nodes is in that.
    grown: (Vec<Node>, Vec<usize>),
    thread: ThreadId,
    /// No margin is larger than this.
    reach: f32,
    heaviest: f32,
}

impl<'a, G: Gpu> DeviceGrower<'a, G> {
    pub fn new(context: Context<G>, job: Job<'a>) -> Result<Self> {
        let memory = Memory::new(&context, &job)?;
        let args = Args {
            loss: LossArgs::new(&job.loss, job.weights.is_some()),
            rules: Rules::new(&job.rules, job.max_depth),
            shard: memory.shards[0].shard(),
            draw: Draw::new(job.sampling, job.labels.len()),
            ..Args::default()
        };
        // The base margin is added as a tree of one leaf.
        let base_margin = if job.start.is_some() { 0.0 } else { job.base_margin };
        context.write(&memory.nodes, 0, &[Node { number: base_margin, ..Node::default() }])?;
        let mut grower = Self {
            levels: context.with_graph(),
            context,
            job,
            memory,
            args,
            parents: None,
            codings: Vec::new(),
            constraints: Arc::default(),
            turn: 0,
            is_fresh: false,
            is_routed: false,
            grown: Default::default(),
            thread: std::thread::current().id(),
            reach: job.start.unwrap_or(&[base_margin]).iter().fold(0.0, |most, margin| margin.abs().max(most)),
            heaviest: heaviest(job.weights),
        };
        grower.advance(if job.outputs > 1 { 0 } else { FROM_ROOT }).map(|()| grower)
    }

    /// A device orders only the work of each thread, so a change of thread waits for the last one's.
    fn enter(&mut self) -> Result<()> {
        let thread = std::thread::current().id();
        if std::mem::replace(&mut self.thread, thread) == thread { Ok(()) } else { self.context.wait() }
    }

    fn launch(&self, kernel: &'static Kernel, blocks: usize) -> Result<()> {
        self.levels.launch(kernel, blocks, &self.args, self.memory.bindings())
    }

    /// Launches a kernel on each shard, with `items` rows to a thread.
    fn launch_on_rows(&self, context: &Context<G>, kernel: &'static Kernel, items: usize, args: Args) -> Result<()> {
        self.memory.shards.iter().try_for_each(|rows| {
            let loss = args.loss.of_classes(self.job.outputs, [1, rows.shard().pitch as usize]);
            let args = Args { shard: rows.shard(), loss, ..args };
            context.launch(kernel, args.shard.blocks(items), &args, rows.bind(self.memory.bindings()))
        })
    }

    /// Adds the tree to the margins, unless `walk` is 0, and computes their gradients.
    fn advance(&mut self, walk: u32) -> Result<()> {
        self.args.level.walk = walk;
        self.context.clear(&self.memory.tally, 0..1)?;
        self.is_fresh = true;
        if self.job.outputs == 1 {
            return self.launch_on_rows(&self.context, &TREE_GRADIENTS, 8, self.args);
        } else if walk != 0 {
            self.launch_on_rows(&self.context, &ADD_LEAVES, 8, self.in_turn())?;
            self.turn = (self.turn + 1) % self.job.outputs as u32;
        }
        if self.turn == 0 {
            self.launch_on_rows(&self.context, &SOFTMAX_GRADIENTS, 1, self.args)?;
        }
        self.launch_on_rows(&self.context, &TAKE_GRADIENTS, 8, self.in_turn())
    }

    /// The turn is kept out of `args`, so that the levels' launches are the same for every output.
    fn in_turn(&self) -> Args {
        Args { loss: LossArgs { turn: self.turn, ..self.args.loss }, ..self.args }
    }

    /// The tree down to the open level, and each branch's bounds.
    fn read_tree(&mut self) -> Result<(Tree, Vec<Bounds>)> {
        let nodes = self.levels.read(&self.memory.nodes, 0..self.args.level.end())?;
        let damaged = || Error::Device(format!("{} returned a damaged tree", self.context.gpu().device()));
        let (tree, order) = in_order(&nodes).ok_or_else(damaged)?;
        let bounds = |&at: &usize| if at == 0 { UNBOUNDED } else { nodes[at].bounds_or_scale.map(f64::from) };
        let bounds = order.iter().map(bounds).collect();
        self.grown = (nodes, order);
        Ok((tree, bounds))
    }

    fn sample(&self, seed: u32) -> Result<()> {
        let (context, args) = (&self.context, Args { draw: Draw { seed, ..self.args.draw }, ..self.args });
        if let Sampling::GradientBased(_) = self.job.sampling {
            self.launch_on_rows(
                context,
                &PROBE_SCORES,
                (self.job.labels.len() / args.draw.probes as usize).max(1),
                args,
            )?;
            context.launch(&FIND_CERTAIN, 1, &args, self.memory.bindings())?;
        }
        if self.job.sampling != Sampling::All {
            self.memory.shards.iter().try_for_each(|rows| context.clear(&rows.extent, 0..2))?;
            self.launch_on_rows(context, &DRAW_SAMPLE, 8, args)?;
        }
        Ok(())
    }

    /// Sends the rows to the open level, and lists those of the nodes whose histograms are to be built.
    fn partition(&mut self) -> Result<()> {
        let shards = self.memory.shards.len();
        ensure!(
            shards <= self.context.limits().blocks as usize,
            Device,
            "the data needs too many of the device's buffers"
        );
        self.launch_on_rows(&self.levels, &ROUTE_ROWS, 8, self.args)?;
        self.is_routed = self.job.sampling == Sampling::All;
        self.launch(&PLAN_LISTS, shards)?;
        self.launch_on_rows(&self.levels, &LIST_ROWS, 16, self.args)
    }

    /// Builds the histograms of `args.batch`, and splits its nodes.
    fn split_batch(&self) -> Result<()> {
        let Self { levels: context, memory, args, .. } = self;
        let (columns, nodes, first_slot) =
            (self.codings.len(), args.batch.nodes as usize, args.batch.first_slot as usize);
        context.clear(&memory.histograms, first_slot * columns..(first_slot + nodes) * columns)?;
        for rows in &memory.shards {
            let mut args = *args;
            let (list, starts) = if args.level.depth == 0 {
                (rows.sample.as_ref(), &rows.extent)
            } else {
                args.batch.first_start = rows.shard().index * (args.level.width + 1) + args.batch.first;
                (Some(&rows.list), &memory.starts)
            };
            rows.binned.build_histograms(
                context,
                args,
                list,
                starts,
                memory.bindings().with(Slot::Pairs, &rows.labelled.reals),
            )?;
        }
        if args.batch.flags & SUBTRACTS != 0 {
            let pairs = Args { batch: Batch { nodes: args.batch.nodes / 2, ..args.batch }, ..*args };
            context.launch(&SUBTRACT_HISTOGRAMS, nodes / 2 * columns, &pairs, memory.bindings())?;
        }
        self.launch(&SEARCH_COLUMNS, nodes * columns)?;
        self.launch(&CHOOSE_SPLITS, nodes)
    }

    /// The level above, if its histograms are there and leave room for the open level's.
    fn usable_parents(&self) -> Option<Kept> {
        self.parents.filter(|kept| kept.level.width + self.args.level.width <= self.memory.slots)
    }

    fn level_below(&self) -> Result<Level> {
        let level = self.args.level;
        // Every node has a row, and nodes come in pairs.
        let width = (2 * level.width as usize).min(self.job.labels.len().next_multiple_of(2));
        ensure!(level.end() + width < 1 << 31, Parameter, "a tree has too many nodes: lower max_depth");
        Ok(Level { depth: level.depth + 1, first_node: level.end() as u32, width: width as u32, walk: 0 })
    }
}

impl<G: Gpu> Rows for DeviceGrower<'_, G> {
    fn compute_gradients(&mut self) -> Result<()> {
        self.enter()?;
        if self.is_fresh { Ok(()) } else { self.advance(0) }
    }

    /// The device has the tree already. This is only queued, so the device is busy while the host deals with it.
    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        self.enter()?;
        if self.job.leaf_limit.is_some() {
            let (nodes, order) = &mut self.grown;
            order.iter().zip(tree.values()).for_each(|(&at, value)| nodes[at].number = value);
            self.context.write(&self.memory.nodes, 0, nodes)?;
        }
        self.reach += tree.values().map(f32::abs).fold(0.0, f32::max);
        self.advance(if self.is_routed { FROM_LAST_NODE } else { FROM_ROOT })
    }

    fn margins(&mut self) -> Result<Cow<'_, [f32]>> {
        self.enter()?;
        let mut margins = vec![0.0; self.job.outputs * self.job.labels.len()];
        for (output, own) in margins.chunks_mut(self.job.labels.len()).enumerate() {
            for (rows, shard) in self.memory.shards.iter().map(|rows| (rows, rows.shard())) {
                self.context.read_into(
                    &rows.labelled.margins,
                    output * shard.pitch as usize,
                    &mut own[shard.range()],
                )?;
            }
        }
        Ok(margins.into())
    }

    fn summarise_margins(&mut self, job: &Job) -> Result<MarginSummary> {
        self.enter()?;
        let (Self { context, memory, .. }, (slope, intercept)) = (&*self, MarginSummary::line(&job.loss));
        let scale = Scale::for_largest((self.reach * self.heaviest).min(f32::MAX), self.heaviest);
        context.clear(&memory.totals, 0..MarginSummary::BINS)?;
        let args = Args { line: Line { slope, intercept, scale, ..Line::default() }, ..self.args };
        self.launch_on_rows(context, &SUMMARISE_MARGINS, 64, args)?;
        let sums = context.read(&memory.totals, 0..MarginSummary::BINS)?;
        Ok(MarginSummary::from_sums(sums.into_iter().map(|sums| scale.real(sums))))
    }
}

impl<G: Gpu> Builder for DeviceGrower<'_, G> {
    fn open_root(
        &mut self,
        seed: u32,
        limits @ NodeLimits { columns, ranks, constraints, .. }: &NodeLimits,
    ) -> Result<()> {
        self.enter()?;
        let count = self.job.features.cuts().columns().len();
        ensure!(columns.len() == count, Data, "{} columns are marked, but there are {count}", columns.len());
        let offered = self.job.features.cuts().columns().iter().zip(columns).zip(ranks);
        let coding = |(at, ((column, &is_on), &rank))| {
            let direction = [FALLS, 0, RISES][(constraints.direction(at) + 1) as usize];
            Coding { flags: if is_on { records::coding(column) | direction } else { 0 }, rank }
        };
        let codings: Vec<Coding> = offered.enumerate().map(coding).collect();
        if self.constraints != *constraints {
            let records = if constraints.have_groups() { &constraints.records[..] } else { &[0] };
            ensure!(records.len() == 1 + records[0] as usize * count, Data, "the constraints are for other columns");
            self.context.reserve(&mut self.memory.groups, records.len())?;
            self.context.write(&self.memory.groups, 0, records)?;
            self.constraints = constraints.clone();
        }
        if self.codings != codings {
            self.context.write(&self.memory.codings, 0, &codings)?;
            self.codings = codings;
        }
        (self.args.limits, self.args.rules) =
            (NodeCounts::new(limits), Rules::new(&self.job.rules, self.job.max_depth));
        self.args.level = Level { width: 1, ..Level::default() };
        (self.parents, self.is_fresh, self.is_routed) = (None, false, false);
        self.sample(seed)?;
        if limits.vary_by_node() {
            return self.context.write(&self.memory.nodes, 0, &[Node { key: limits.key, ..Node::default() }]);
        }
        self.levels.clear(&self.memory.nodes, 0..1)
    }

    fn search_level(&mut self, backend::Level { depth, .. }: backend::Level) -> Result<Search> {
        self.enter()?;
        let slots = self.memory.slots;
        let limit = self.job.leaf_limit.filter(|limit| limit.most <= 1 << depth);
        if depth > 0 && (self.args.level.width > WIDEST_GUESS || self.usable_parents().is_none() || limit.is_some()) {
            self.args.level.width = self.levels.read(&self.memory.tally, 0..1)?[0].opened[depth];
        }
        if let Some(limit) = limit.filter(|_| depth > 0) {
            // The kernels then spare themselves most of the splits that would be pruned.
            let least = limit.least_gain(&self.read_tree()?.0).min(1e37);
            self.args.rules.gamma = self.args.rules.gamma.max(least as f32);
        }
        let level = self.args.level;
        if level.width == 0 {
            return Ok(Search::Found(Vec::new()));
        }
        let below = self.level_below()?;
        self.memory.reserve(&self.levels, level, below)?;

        // Levels take turns at the two ends of the histograms.
        self.args.batch =
            self.usable_parents().map_or(Batch { flags: QUANTIZES, ..Batch::default() }, |parents| Batch {
                first_slot: if parents.first_slot == 0 { slots - level.width } else { 0 },
                flags: QUANTIZES | SUBTRACTS,
                parent_offset: parents.first_slot.wrapping_sub(parents.level.first_node),
                ..Batch::default()
            });
        if depth > 0 {
            self.partition()?;
        }
        for first in (0..level.width).step_by(slots as usize) {
            (self.args.batch.first, self.args.batch.nodes) = (first, slots.min(level.width - first));
            self.split_batch()?;
        }
        self.parents = (level.width <= slots).then_some(Kept { level, first_slot: self.args.batch.first_slot });
        self.args.level = below;
        Ok(Search::Queued)
    }

    /// No search here hands the host a split.
    fn apply_splits(&mut self, _: backend::Level, _: &[(usize, Split)]) -> Result<()> {
        Ok(())
    }

    fn sum_leaves(&mut self, _: &Tree) -> Result<Leaves> {
        self.enter()?;
        let count = self.args.level.end();
        if self.job.sampling.sums_leaves_anew() {
            self.levels.clear(&self.memory.totals, 0..count)?;
            self.launch_on_rows(&self.levels, &SUM_LEAVES, 16, self.args)?;
            self.is_routed = true;
        } else if self.args.level.depth == 0 {
            // No search has added up the root.
            self.levels.clear(&self.memory.totals, 0..1)?;
            let batch = Batch { flags: QUANTIZES, ..Batch::default() };
            self.launch_on_rows(&self.levels, &QUANTIZE, 8, Args { batch, ..self.args })?;
        }
        self.launch(&VALUE_LEAVES, count.div_ceil(256))?;
        self.read_tree().map(|(tree, bounds)| Leaves::Grown(tree, bounds))
    }
}

/// Renumbers the device's nodes level by level, from left to right, and gives each one's number on the device.
fn in_order(nodes: &[Node]) -> Option<(Tree, Vec<usize>)> {
    let (mut order, mut tree) = (vec![0], Tree::default());
    for at in 0..nodes.len() {
        let Some(node) = order.get(at).map(|&at| nodes[at]).filter(|node| node.left != 0) else { continue };
        let (condition, missing_left) =
            (Condition::candidate(node.test & CATEGORICAL != 0, node.test as u8), node.test & MISSING_LEFT != 0);
        tree.split(at, Split { column: node.column, condition, missing_left, gain: node.number.into() });
        let left = Some(node.left as usize).filter(|left| left + 1 < nodes.len())?;
        order.extend([left, left + 1]);
    }
    let leaf = |at: usize| {
        let Node { sums, number, bounds_or_scale: [grad, hess], .. } = nodes[order[at]];
        (Scale { grad, hess }.real(sums), number)
    };
    let tree = tree.with_leaves(leaf);
    // More nodes than the device has can only come from a cycle.
    (order.len() <= nodes.len()).then_some((tree, order))
}
