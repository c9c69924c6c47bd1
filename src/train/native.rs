//! The native engine: the one level loop over a backend's [`Grower`].

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Booster, Setup, sampling};
use crate::backend::{Grower, GrownNode, Job, JobFeatures, gpu};
use crate::data::{Binned, CudaArray, Cuts};
use crate::model::{Document, Forest, Tree};
use crate::{Device, Features, Result, Threads, random};

/// The most memory that a fit's histograms take.
const HISTOGRAM_BYTES: usize = 256 << 20;

/// The features, as far as the host prepares them.
pub(super) enum Prepared {
    Host(Binned),
    Cuda(CudaArray, Cuts),
}

impl Prepared {
    pub fn new(Setup { params, data, backend, .. }: &Setup) -> Result<Self> {
        Ok(match (data.features(), data.given_cuts()) {
            (Features::Host(matrix), _) => {
                Self::Host(data.bins(matrix, params.max_bin, backend.takes_sparse_bins(), params.threads())?)
            }
            (Features::Cuda(array), Some(cuts)) => Self::Cuda(*array, cuts.clone()),
            (Features::Cuda(array), None) => Self::Cuda(
                *array,
                gpu::find_cuts(array, data.weights(), data.schema(), params.max_bin, params.threads())?,
            ),
        })
    }
}

pub(super) struct Native<'a> {
    setup: &'a Setup<'a>,
    job: Job<'a>,
    grower: Box<dyn Grower + 'a>,
    /// The threads that a whole tree is grown inside.
    crew: Threads,
    /// Trees that are grown, but whose rounds the loop has not reached.
    ahead: VecDeque<Vec<GrownNode>>,
    trees: Vec<Tree>,
    best: Option<usize>,
}

impl<'a> Native<'a> {
    pub fn new(setup: &'a Setup<'a>, prepared: &'a Prepared) -> Result<Self> {
        let Setup { params, data, .. } = setup;
        let features = match prepared {
            Prepared::Host(Binned::Dense(bins)) => JobFeatures::Binned(bins),
            Prepared::Host(Binned::Sparse(bins)) => JobFeatures::Sparse(bins),
            Prepared::Cuda(array, cuts) => JobFeatures::Cuda(array, cuts),
        };
        // A tree reads every cell about once, and searches the bins of some dozens of nodes.
        let tree_nanoseconds = (data.labels().len() / 2 + 2000) * (features.cuts().columns().len() + 4);
        let job = Job {
            features,
            labels: data.labels(),
            weights: data.weights(),
            loss: setup.loss,
            base_margin: crate::loss::base_margin(setup.base_score),
            rules: params.split_rules(),
            max_depth: params.max_depth,
            sampling: params.sampling(),
            histogram_bytes: HISTOGRAM_BYTES,
            threads: params.threads().for_work(tree_nanoseconds),
        };
        let crew = if setup.backend.device() == Device::Cpu { job.threads } else { Threads::ONE };
        Ok(Self {
            setup,
            job,
            grower: setup.backend.grower(job)?,
            crew,
            ahead: VecDeque::new(),
            trees: Vec::new(),
            best: None,
        })
    }

    /// Grows the tree of this round and, while trees are quick, those of the next ones: handing the work to the crew
    /// and back takes as long as a small tree does.
    fn grow_ahead(&mut self, first: usize) -> Result<()> {
        let (Setup { params, data, .. }, start) = (self.setup, Instant::now());
        for round in first..params.n_estimators {
            let seed = |stream: usize| random::seed(params.random_state, (2 * round + stream) as u32);
            let columns = sampling::choose_columns(
                seed(1),
                self.job.features.cuts(),
                data.features().columns(),
                params.colsample_bytree,
            );
            self.ahead.push_back(grow_tree(&mut *self.grower, seed(0), &columns, params.max_depth)?);
            if self.crew == Threads::ONE || start.elapsed() > Duration::from_millis(3) {
                break;
            }
        }
        Ok(())
    }
}

/// Grows one tree to at most `max_depth`.
pub fn grow_tree(grower: &mut dyn Grower, seed: u32, columns: &[bool], max_depth: usize) -> Result<Vec<GrownNode>> {
    grower.start_tree(seed, columns)?;
    for depth in 0..max_depth {
        if !grower.split_level(depth)? {
            break;
        }
    }
    grower.finish_tree()
}

impl Booster for Native<'_> {
    fn boost(&mut self, round: usize, eval_margins: &mut [Vec<f32>]) -> Result<()> {
        let Setup { params, data, eval_sets, .. } = self.setup;
        let (cuts, features) = (self.job.features.cuts(), data.features().columns());
        if self.ahead.is_empty() {
            self.crew.enter(|| self.grow_ahead(round))?;
        }
        let nodes = self.ahead.pop_front().unwrap_or_default();
        // With at most a million rounds, such leaves cannot add up to an infinite margin.
        let bounded = nodes
            .iter()
            .all(|node| !matches!(node, GrownNode::Leaf { value, .. } if value.is_nan() || value.abs() > 1e30));
        if !bounded {
            return Err(super::diverged(round));
        }
        let tree = Tree::from_grown(round, &nodes, cuts, features, &self.job.rules);
        if !eval_sets.is_empty() {
            let forest = Forest::new(std::slice::from_ref(&tree), None, features)?;
            for (set, margins) in eval_sets.iter().zip(eval_margins) {
                forest.add_margins(set.features(), margins, params.threads())?;
            }
        }
        self.trees.push(tree);
        Ok(())
    }

    fn mark_best(&mut self) -> Result<()> {
        self.best = Some(self.trees.len());
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Document> {
        self.trees.truncate(self.best.unwrap_or(usize::MAX));
        Ok(Document::from_trees(self.trees, self.setup.data.features().columns()))
    }
}
