//! The native engine: it bins the features, and has the level loop grow each round's tree on a backend.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::backend::{EvalMargins, Grower, Job, JobFeatures, gpu};
use crate::data::{Binned, Cuts};
use crate::loss::Calibration;
use crate::model::{Document, Forest, XgboostTree};
use crate::train::{Booster, RoundLoop, Setup, diverged, grow_tree};
use crate::tree::{Constraints, NodeLimits, Tree};
use crate::{Backend, Device, Features, Result, Threads, random};

/// The most memory that a fit's histograms take.
const HISTOGRAM_BYTES: usize = 256 << 20;
/// Trees are grown together until they add up to this much [`work`], which is a few milliseconds.
const WORK_AT_ONCE: usize = 10_000_000;

pub(super) fn run(setup: &Setup, backend: &Backend, rounds: RoundLoop) -> Result<Document> {
    let Setup { params, data, .. } = setup;
    let (threads, weights) = (params.threads(), data.training_weights());
    let table = match (data.features(), backend.cuda()) {
        (Features::Host(matrix), Some(card)) => {
            let spare_bytes = gpu::fit_bytes(matrix.rows(), matrix.columns() * params.max_bin.div_ceil(256));
            gpu::Table::upload_if_room(card, matrix, spare_bytes + 2 * HISTOGRAM_BYTES, threads)?
        }
        _ => None,
    };
    let (bins, cuts, uploaded);
    let given_or = |find: &dyn Fn() -> Result<Cuts>| data.given_cuts().cloned().map_or_else(find, Ok);
    let features = match (data.features(), table.as_ref().zip(backend.cuda())) {
        (Features::Host(matrix), Some((table, card))) => {
            uploaded = table.view();
            cuts =
                given_or(&|| card.find_cuts(&uploaded, Some(matrix), weights, data.schema(), params.max_bin, threads))?;
            JobFeatures::Cuda(&uploaded, &cuts)
        }
        (Features::Host(matrix), None) => {
            bins = data.bins(matrix, params.max_bin, backend.takes_sparse_bins(), threads)?;
            match &bins {
                Binned::Dense(bins) => JobFeatures::Binned(bins),
                Binned::Sparse(bins) => JobFeatures::Sparse(bins),
            }
        }
        (Features::Cuda(array), _) => {
            cuts = given_or(&|| gpu::find_cuts(array, weights, data.schema(), params.max_bin, threads))?;
            JobFeatures::Cuda(array, &cuts)
        }
    };
    let job = Job {
        features,
        labels: data.labels(),
        weights: setup.weights,
        loss: setup.loss,
        outputs: setup.outputs(),
        base_margin: crate::loss::base_margin(setup.start.base_score),
        start: setup.start_margins[0].as_deref(),
        rules: params.split_rules(),
        max_depth: params.levels(),
        leaf_limit: params.leaf_limit(),
        sampling: params.sampling(),
        histogram_bytes: HISTOGRAM_BYTES,
        threads: threads.for_work(work(features, 63)),
    };
    let pool = if backend.device() == Device::Cpu { job.threads } else { Threads::ONE };
    let (grower, like_zero) = (backend.grower(job)?, super::missing::like_zero(setup, Some(features.cuts()))?);
    // The grower has its bins, and reads the features no more.
    drop(table);
    rounds(Box::new(Native {
        setup,
        backend,
        job,
        grower,
        like_zero,
        constraints: Constraints::new(setup.constraints, features.cuts())?.into(),
        pool,
        ahead: VecDeque::new(),
        trees: Vec::new(),
        best: None,
    }))
}

/// At most about how many nanoseconds a tree takes: it reads every cell once, and searches the bins of each node.
fn work(features: JobFeatures, nodes: usize) -> usize {
    (features.rows() / 2 + 32 * nodes) * (features.cuts().columns().len() + 4)
}

struct Native<'a> {
    setup: &'a Setup<'a>,
    backend: &'a Backend,
    job: Job<'a>,
    grower: Box<dyn Grower + 'a>,
    /// The features whose missing values go the way of 0.
    like_zero: Vec<bool>,
    constraints: Arc<Constraints>,
    /// The threads that a whole tree is grown inside.
    pool: Threads,
    /// Trees that are grown, but that the loop has not reached.
    ahead: VecDeque<(Tree, Option<Calibration>)>,
    trees: Vec<XgboostTree>,
    best: Option<usize>,
}

impl Native<'_> {
    /// Grows the tree with this number and, while trees are small, the next ones: handing the work to the thread
    /// pool and back takes as long as a small tree does.
    fn grow_ahead(&mut self, first: usize) -> Result<()> {
        let (Setup { params, data, .. }, mut done) = (self.setup, 0);
        for number in first..params.n_estimators * self.job.outputs {
            let (round, earlier) = (number / self.job.outputs, self.setup.start.rounds() * self.job.outputs);
            let seed = |stream: usize| random::seed(params.random_state, (2 * (earlier + number) + stream) as u32);
            let (cuts, features) = (self.job.features.cuts(), data.features().columns());
            let mut limits = NodeLimits::new(seed(1), cuts, features, params.randomness());
            limits.constraints = self.constraints.clone();
            let tree = grow_tree(&mut *self.grower, &self.job, seed(0), &limits)?;
            done += work(self.job.features, tree.len());
            let margins = self.setup.calibrates(round).then(|| self.grower.summarise_margins(&self.job)).transpose()?;
            self.ahead.push_back((tree, margins.map(|margins| self.setup.calibration(&margins))));
            if self.pool == Threads::ONE || done > WORK_AT_ONCE {
                break;
            }
        }
        Ok(())
    }
}

impl Booster for Native<'_> {
    fn boost(&mut self, round: usize, eval_margins: &mut [EvalMargins]) -> Result<Option<Calibration>> {
        let Setup { params, data, eval_sets, .. } = self.setup;
        let (cuts, features, mut calibration) = (self.job.features.cuts(), data.features().columns(), None);
        for output in 0..self.job.outputs {
            let number = self.trees.len();
            if self.ahead.is_empty() {
                self.pool.enter(|| self.grow_ahead(number))?;
            }
            let nodes;
            (nodes, calibration) = self.ahead.pop_front().unwrap_or_default();
            // With at most a million rounds, such leaves cannot add up to an infinite margin.
            if !nodes.values().all(|value| value.abs() <= 1e30) {
                return Err(diverged(round));
            }
            let mut tree = XgboostTree::from_grown(number, &nodes, cuts, features, &self.job.rules);
            tree.send_missing_with_zero(&self.like_zero);
            if !eval_sets.is_empty() {
                let forest = Forest::new([&tree], features)?;
                for (set, margins) in eval_sets.iter().zip(eval_margins.chunks_mut(self.job.outputs)) {
                    margins[output].add(&forest, set, self.backend, params.threads())?;
                }
            }
            self.trees.push(tree);
        }
        Ok(calibration)
    }

    fn mark_best(&mut self) -> Result<()> {
        self.best = Some(self.trees.len());
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Document> {
        self.trees.truncate(self.best.unwrap_or(usize::MAX));
        Ok(Document::from_trees(self.trees, self.setup.data.features().columns(), self.job.outputs))
    }
}
