//! The device memory of one fit.

use super::arrays::Binning;
use super::catalog::TRANSPOSE_BINS;
use super::context::{Array, Bindings, Context, needing};
use super::driver::{Args, Gpu, Slot};
use super::records::{Candidate, Coding, Level, Node, Shard, Subtraction, Tally, has_byte_nodes};
use super::shards::{self, Binned, ColumnSums, Labelled};
use crate::backend::{Job, JobFeatures, Sums};
use crate::error::ensure;
use crate::loss::MarginSummary;
use crate::tree::MAX_DEPTH;
use crate::tree::sampling::{PROBES, Sampling};
use crate::{LossRows, Result};

/// There is room for this many nodes from the start, since to grow an array takes longer than a small tree does.
const NODES: usize = 512;

/// About what a fit takes for its rows: two copies of the bins, and 21 to 32 bytes more.
pub(crate) fn fit_bytes(rows: usize, columns: usize) -> usize {
    rows * (shards::row_bytes(columns) + columns + 24)
}

/// What a fit keeps for each row of one shard.
pub(super) struct Rows<G: Gpu> {
    pub binned: Binned<G>,
    pub labelled: Labelled<G>,
    by_column: Array<G, u8>,
    node_of: Array<G, u32>,
    pub list: Array<G, u32>,
    pub sample: Option<Array<G, u32>>,
    pub extent: Array<G, u32>,
    /// With several outputs, the round's gradients and hessians. They and the margins then hold `pitch` rows of each.
    of_round: Option<[Array<G, f32>; 2]>,
}

impl<G: Gpu> Rows<G> {
    fn new(context: &Context<G>, job: &Job, shard: Shard) -> Result<Self> {
        let rows = shard.rows as usize;
        let (binned, by_column) =
            (Binned::new(context, shard)?, context.zeros(shard.pitch as usize * shard.columns as usize)?);
        let args = Args { shard, ..Args::default() };
        match (job.features, context.binner()) {
            (JobFeatures::Cuda(features, cuts), Some(bin)) => {
                bin(context, &Binning { features, cuts }, &args, &binned.tiles)?
            }
            (features, _) => binned.upload_bins(context, features.on_host()?.tiles(), job.threads)?,
        }
        let bound = Bindings::new().with(Slot::Tiles, &binned.tiles).with(Slot::ByColumn, &by_column);
        context.launch(&TRANSPOSE_BINS, binned.tiles.len().div_ceil(512), &args, bound)?;
        let (mut labelled, mut of_round) = (Labelled::new(context, shard, job.labels, job.weights, job.threads)?, None);
        if job.outputs > 1 {
            let table = || context.zeros(job.outputs * shard.pitch as usize);
            (labelled.margins, of_round) = (table()?, Some([table()?, table()?]));
        }
        for (output, start) in job.start.unwrap_or_default().chunks(job.labels.len().max(1)).enumerate() {
            context.write(&labelled.margins, output * shard.pitch as usize, &start[shard.range()])?;
        }
        Ok(Self {
            binned,
            labelled,
            of_round,
            by_column,
            node_of: context.zeros(shard.pitch as usize / if has_byte_nodes(job.max_depth) { 4 } else { 1 })?,
            list: context.zeros(rows)?,
            sample: (job.sampling != Sampling::All).then(|| context.zeros(rows)).transpose()?,
            extent: context.array(&[0, shard.rows])?,
        })
    }

    /// The shard, as the kernels that pass over the tree's rows see it.
    pub fn shard(&self) -> Shard {
        Shard { listed: self.sample.is_some().into(), ..self.binned.shard }
    }

    pub fn bind<'a>(&'a self, bound: Bindings<'a, G>) -> Bindings<'a, G> {
        self.labelled
            .bind(bound)
            .with(Slot::ByColumn, &self.by_column)
            .with(Slot::NodeOf, &self.node_of)
            .with(Slot::List, &self.list)
            .with(Slot::Sample, self.sample.as_ref())
            .with(Slot::Extent, &self.extent)
            .with(Slot::Output, self.of_round.as_ref().map(|[grad, _]| grad))
            .with(Slot::SecondOutput, self.of_round.as_ref().map(|[_, hess]| hess))
    }
}

/// All of a fit's arrays. Those with an entry for each node grow with the largest tree.
pub(super) struct Memory<G: Gpu> {
    pub shards: Vec<Rows<G>>,
    /// The number of nodes whose histograms fit.
    pub slots: u32,
    pub histograms: Array<G, ColumnSums>,
    candidates: Array<G, Candidate>,
    pub codings: Array<G, Coding>,
    /// The records of the interaction constraints, or a 0.
    pub groups: Array<G, u32>,
    pub tally: Array<G, Tally>,
    scores: Array<G, f32>,
    /// Nothing reads it, since a job has been checked.
    invalid: Array<G, u32>,
    pub nodes: Array<G, Node>,
    /// Each node's sums or, between trees, those of the margins' bins.
    pub totals: Array<G, Sums>,
    counts: Array<G, u32>,
    pub starts: Array<G, u32>,
    cursors: Array<G, u32>,
    subtractions: Array<G, Subtraction>,
}

impl<G: Gpu> Memory<G> {
    pub fn new(context: &Context<G>, job: &Job) -> Result<Self> {
        let (rows, columns) = (job.labels.len(), job.features.cuts().columns().len());
        // The kernels trust these, and a job can be put together by hand.
        LossRows::check_lengths(job.features.rows(), rows, job.weights.map(<[f32]>::len))?;
        LossRows::check_lengths(job.start.map_or(rows, |start| start.len() / job.outputs), rows, None)?;
        ensure!(job.max_depth <= MAX_DEPTH, Parameter, "max_depth is at most {MAX_DEPTH}");
        let buffer_bytes = context.limits().buffer_bytes;
        let node_bytes = columns.max(1) * size_of::<ColumnSums>();
        // The last level that is split, and the one above it.
        let useful = (3_usize << job.max_depth).div_ceil(4).min(2 * rows + 2);
        // The kernels number the columns of a batch in 32 bits.
        let slots = (job.histogram_bytes.min(buffer_bytes).min(1 << 40) / node_bytes).clamp(1, useful);
        // The margins of many classes can be wider than a row's bins.
        let shard_bytes = buffer_bytes / (4 * job.outputs).div_ceil(shards::row_bytes(columns.max(1)));
        let allocate = || {
            let place = |shard| Rows::new(context, job, shard);
            Ok(Self {
                slots: slots as u32,
                histograms: context.zeros(slots * columns)?,
                candidates: context.zeros(slots * columns)?,
                codings: context.zeros(columns)?,
                groups: context.zeros(1)?,
                tally: context.zeros(1)?,
                invalid: context.zeros(1)?,
                scores: context.zeros(PROBES)?,
                nodes: context.zeros(NODES)?,
                totals: context.zeros(NODES.max(MarginSummary::BINS))?,
                counts: context.zeros(NODES)?,
                starts: context.zeros(NODES)?,
                cursors: context.zeros(NODES)?,
                subtractions: context.zeros(NODES)?,
                shards: shards::divide(rows, columns, shard_bytes).map(place).collect::<Result<_>>()?,
            })
        };
        needing(fit_bytes(rows, columns) + 12 * (job.outputs - 1) * rows + slots * node_bytes, allocate())
    }

    /// Makes room for a level's lists, and for the nodes of the level below.
    pub fn reserve(&mut self, context: &Context<G>, level: Level, below: Level) -> Result<()> {
        for array in [&mut self.counts, &mut self.starts, &mut self.cursors] {
            context.reserve(array, self.shards.len() * (level.width as usize + 1))?;
        }
        context.reserve(&mut self.subtractions, level.width as usize / 2)?;
        context.reserve(&mut self.nodes, below.end())?;
        context.reserve(&mut self.totals, below.end())
    }

    /// Everything that is not a shard's own.
    pub fn bindings(&self) -> Bindings<'_, G> {
        Bindings::new()
            .with(Slot::Histograms, &self.histograms)
            .with(Slot::Candidates, &self.candidates)
            .with(Slot::Codings, &self.codings)
            .with(Slot::Groups, &self.groups)
            .with(Slot::Tally, &self.tally)
            .with(Slot::Invalid, &self.invalid)
            .with(Slot::Scores, &self.scores)
            .with(Slot::Nodes, &self.nodes)
            .with(Slot::Totals, &self.totals)
            .with(Slot::Counts, &self.counts)
            .with(Slot::Starts, &self.starts)
            .with(Slot::Cursors, &self.cursors)
            .with(Slot::Subtractions, &self.subtractions)
    }
}

impl Level {
    /// The number of nodes down to here.
    pub(super) fn end(&self) -> usize {
        self.first_node as usize + self.width as usize
    }
}
