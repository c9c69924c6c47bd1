//! An evaluation set in CUDA memory. A round brings back only sums and, to rank the rows, the positive rows' scores.

use super::catalog::{COUNT_RANKS, LIST_PROBABILITIES, SUM_METRICS};
use super::context::{Array, Bindings, Context};
use super::cuda::Cuda;
use super::driver::{Args, Slot};
use super::predict::Trees;
use super::records::{Line, LossArgs, Shard};
use super::table::Table;
use crate::data::CudaArray;
use crate::loss::Calibration;
use crate::metrics::{Confusion, Ranking, Totals, is_positive};
use crate::model::Forest;
use crate::tree::{Scale, Sums};
use crate::{Dataset, Features, Loss, Result, Threads};

/// Each of at most this many blocks sums its own rows, and the host adds those sums in order.
const SUMMING_BLOCKS: usize = 512;
/// What is left free for the fit, whose arrays may still grow.
const SPARE_BYTES: usize = 64 << 20;

/// How margins are scored.
pub(crate) struct Scoring {
    pub loss: Loss,
    pub calibration: Calibration,
    pub threshold: Option<f64>,
    /// Whether a metric depends on the order of the rows.
    pub ranks: bool,
}

pub(crate) struct EvalRows {
    context: Context<Cuda>,
    features: CudaArray,
    _table: Option<Table>,
    trees: Trees,
    margins: Array<Cuda, f32>,
    labels: Array<Cuda, f32>,
    weights: Option<Array<Cuda, f32>>,
    /// Turns class weights into fixed point.
    scale: Scale,
    /// The rows that count for the positive class, and room for their probabilities.
    positives: Array<Cuda, u32>,
    probabilities: Array<Cuda, f32>,
    ranks: Array<Cuda, Sums>,
    block_sums: Array<Cuda, [f64; 8]>,
}

impl EvalRows {
    /// None if the features are sparse, are on another device, or do not fit.
    pub fn new(context: &Context<Cuda>, set: &Dataset, margin: f32, threads: Threads) -> Result<Option<Self>> {
        let (labels, weights) = (set.labels(), set.weights());
        let counts = |&row: &u32| labels[row as usize] > 0.0 && weights.is_none_or(|all| all[row as usize] > 0.0);
        let positives: Vec<u32> = (0..labels.len() as u32).filter(counts).collect();
        let spare_bytes = 12 * labels.len() + 40 * positives.len() + SPARE_BYTES;
        let (features, table) = match set.features() {
            Features::Cuda(array) if super::device_of(array)? == context.backend().device() => (*array, None),
            Features::Host(matrix)
                if let Some(table) = Table::upload_if_room(context, matrix, spare_bytes, threads)? =>
            {
                (table.view(), Some(table))
            }
            _ => return Ok(None),
        };
        let (margins, heaviest) = (context.zeros(labels.len())?, crate::loss::heaviest(weights));
        context.fill(&margins, 0..labels.len(), threads, |_, out| out.fill(margin))?;
        Ok(Some(Self {
            context: context.clone(),
            features,
            _table: table,
            trees: Trees::new(context)?,
            margins,
            labels: context.array_on(labels, threads)?,
            weights: weights.map(|weights| context.array_on(weights, threads)).transpose()?,
            scale: Scale::for_largest(heaviest, heaviest),
            probabilities: context.zeros(positives.len())?,
            ranks: context.zeros(2 * positives.len() + 1)?,
            positives: context.array(&positives)?,
            block_sums: context.zeros(SUMMING_BLOCKS)?,
        }))
    }

    /// Queues the addition of a forest's output to the margins.
    pub fn add(&mut self, forest: &Forest) -> Result<()> {
        self.trees.load(&self.context, forest)?;
        self.context.predict(&self.trees, &self.features, None, &self.margins)
    }

    pub fn margins(&self) -> Result<Vec<f32>> {
        self.context.read(&self.margins, 0..self.margins.len())
    }

    fn bindings(&self) -> Bindings<'_, Cuda> {
        Bindings::new()
            .with(Slot::Margins, &self.margins)
            .with(Slot::Labels, &self.labels)
            .with(Slot::Weights, self.weights.as_ref())
            .with(Slot::List, &self.positives)
            .with(Slot::Scores, &self.probabilities)
            .with(Slot::Totals, &self.ranks)
            .with(Slot::Output, &self.block_sums)
    }

    pub fn totals(&self, &Scoring { loss, calibration, threshold, ranks }: &Scoring) -> Result<Totals> {
        let near = threshold.unwrap_or(0.5) as f32;
        let line = Line {
            slope: calibration.slope as f32,
            intercept: calibration.intercept as f32,
            scale: self.scale,
            threshold: if is_positive(near, threshold) { near } else { near.next_up() },
            ..Line::default()
        };
        let shard = Shard { rows: self.margins.len() as u32, ..Shard::default() };
        let args = Args { loss: LossArgs::new(&loss, false), line, shard, ..Args::default() };
        let blocks = shard.blocks(8).min(SUMMING_BLOCKS).min(self.context.limits().blocks as usize);
        self.context.launch(&SUM_METRICS, blocks, &args, self.bindings())?;
        let ranking = ranks.then(|| self.ranking(args)).transpose()?;
        let sums = self.context.read(&self.block_sums, 0..blocks)?;
        let [loss, log_loss, brier, weight, true_negatives, false_negatives, false_positives, true_positives] =
            std::array::from_fn(|at| sums.iter().map(|block| block[at]).sum::<f64>());
        let confusion = Confusion { true_positives, false_positives, false_negatives, true_negatives };
        Ok(Totals { loss: loss / weight, log_loss: log_loss / weight, brier: brier / weight, confusion, ranking })
    }

    /// The host sorts the positive rows' probabilities, and the device counts every row into its place among them.
    fn ranking(&self, mut args: Args) -> Result<Ranking> {
        let Self { context, probabilities, .. } = self;
        args.line.count = probabilities.len() as u32;
        context.launch(&LIST_PROBABILITIES, probabilities.len().div_ceil(256), &args, self.bindings())?;
        let steps = Ranking::steps_of(context.read(probabilities, 0..probabilities.len())?);
        context.write(probabilities, 0, &steps)?;
        context.clear(&self.ranks, 0..2 * steps.len() + 1)?;
        args.line.count = steps.len() as u32;
        context.launch(&COUNT_RANKS, args.shard.blocks(32), &args, self.bindings())?;
        let sums = context.read(&self.ranks, 0..2 * steps.len() + 1)?;
        Ok(Ranking::from_sums(&steps, &sums.iter().rev().map(|&sums| self.scale.real(sums)).collect::<Vec<_>>()))
    }
}
