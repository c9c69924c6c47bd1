//! Tree growing at its plainest: every node's histogram from its own rows, every candidate tried in turn.

use super::{gradient_pairs, histogram, quantize};
use crate::backend::{FixedPair, Grower, GrownNode, Job, Scale, Split, Sums};
use crate::data::Bins;
use crate::data::cuts::{BINS, Column, MISSING_BIN};
use crate::train::sampling::{self, Sampling};
use crate::{LossRows, Result, random};

struct Node {
    /// All its rows, sampled or not.
    rows: Vec<u32>,
    branch: Option<GrownNode>,
}

pub(super) struct PlainGrower<'a> {
    job: Job<'a>,
    bins: &'a Bins,
    margins: Vec<f32>,
    columns: Vec<bool>,
    /// The gradients that choose the splits, zero outside the sample.
    for_splits: (Scale, Vec<FixedPair>),
    /// The gradients that give the leaves their values.
    for_leaves: (Scale, Vec<FixedPair>),
    nodes: Vec<Node>,
    level_start: usize,
}

impl<'a> PlainGrower<'a> {
    pub fn new(job: Job<'a>) -> Result<Self> {
        Ok(Self {
            job,
            bins: job.features.on_host()?,
            margins: vec![job.base_margin; job.labels.len()],
            columns: Vec::new(),
            for_splits: quantize(&[]),
            for_leaves: quantize(&[]),
            nodes: Vec::new(),
            level_start: 0,
        })
    }

    fn best_split(&self, rows: &[u32]) -> Option<Split> {
        let (rules, (scale, pairs)) = (&self.job.rules, &self.for_splits);
        let total = sum(pairs, rows);
        let mut best: Option<Split> = None;
        let columns = self.bins.cuts().columns().iter().zip(histogram(self.bins.tiles(), pairs, rows));
        for (index, (column, sums)) in columns.enumerate().filter(|(index, _)| self.columns[*index]) {
            for (bin, missing_left, left) in candidates(column, &sums, total) {
                let (left, right) = (scale.real(left), scale.real(total - left));
                let gain = rules.score(left) + rules.score(right) - rules.score(scale.real(total));
                if rules.allows_child(left[1])
                    && rules.allows_child(right[1])
                    && best.is_none_or(|best| gain > best.gain)
                {
                    best = Some(Split { column: index as u32, bin: bin as u8, missing_left, gain });
                }
            }
        }
        best.filter(|split| rules.allows_gain(split.gain))
    }
}

fn sum(pairs: &[FixedPair], rows: &[u32]) -> Sums {
    rows.iter().map(|&row| Sums::from(pairs[row as usize])).sum()
}

/// Each candidate's bin, direction for missing values and left sums, in the order in which ties are won.
fn candidates(column: &Column, sums: &[Sums; BINS], total: Sums) -> Vec<(usize, bool, Sums)> {
    let missing = if column.has_missing { sums[usize::from(MISSING_BIN)] } else { Sums::default() };
    let bins = 0..column.candidates();
    if column.is_categorical() {
        return bins
            .flat_map(|bin| [(bin, true, total - sums[bin]), (bin, false, total - sums[bin] - missing)])
            .collect();
    }
    let running = |below: &mut Sums, bin: usize| {
        *below += sums[bin];
        Some((bin, false, *below))
    };
    let missing_right: Vec<_> = bins.scan(Sums::default(), running).collect();
    let missing_left = missing_right.iter().rev().map(|&(bin, _, below)| (bin, true, below + missing));
    missing_right.iter().copied().chain(missing_left).collect()
}

impl Grower for PlainGrower<'_> {
    fn start_tree(&mut self, seed: u32, columns: &[bool]) -> Result<()> {
        let pairs = gradient_pairs(&self.job.loss, LossRows::new(&self.margins, self.job.labels, self.job.weights)?);
        let draw = |row: usize| random::uniform(seed, row as u32);
        (self.for_splits, self.for_leaves) = match self.job.sampling {
            Sampling::All => (quantize(&pairs), quantize(&pairs)),
            Sampling::Uniform(rate) => {
                let (scale, all) = quantize(&pairs);
                let keep = |(row, pair): (usize, FixedPair)| if draw(row) < rate { pair } else { FixedPair::default() };
                let sampled: Vec<_> = all.into_iter().enumerate().map(keep).collect();
                ((scale, sampled.clone()), (scale, sampled))
            }
            Sampling::GradientBased(rate) => {
                let probes: Vec<f32> =
                    sampling::probes(seed, pairs.len()).map(|row| sampling::score(pairs[row])).collect();
                let certain = sampling::certain_score(&probes, rate);
                let keep = |(row, &pair): (usize, &[f32; 2])| {
                    let chance = (sampling::score(pair) / certain).min(1.0);
                    if sampling::is_kept(draw(row), chance) { pair.map(|part| part / chance) } else { [0.0; 2] }
                };
                (quantize(&pairs.iter().enumerate().map(keep).collect::<Vec<_>>()), quantize(&pairs))
            }
        };
        self.columns = columns.to_vec();
        self.nodes = vec![Node { rows: (0..pairs.len() as u32).collect(), branch: None }];
        self.level_start = 0;
        Ok(())
    }

    fn split_level(&mut self, _depth: usize) -> Result<bool> {
        let level = self.level_start..self.nodes.len();
        self.level_start = level.end;
        for node in level {
            let Some(split) = self.best_split(&self.nodes[node].rows) else { continue };
            let (column, bins) =
                (&self.bins.cuts().columns()[split.column as usize], self.bins.column(split.column as usize));
            let (left, right) =
                self.nodes[node].rows.iter().partition(|&&row| split.goes_left(column, bins[row as usize]));
            self.nodes[node].branch = Some(GrownNode::Branch { split, left: self.nodes.len() as u32 });
            self.nodes.extend([left, right].map(|rows| Node { rows, branch: None }));
        }
        Ok(self.nodes.len() > self.level_start)
    }

    fn finish_tree(&mut self) -> Result<Vec<GrownNode>> {
        let (scale, pairs) = &self.for_leaves;
        let finish = |node: &Node| {
            node.branch.unwrap_or_else(|| {
                let sums = scale.real(sum(pairs, &node.rows));
                let value = self.job.rules.leaf_value(sums);
                node.rows.iter().for_each(|&row| self.margins[row as usize] += value);
                GrownNode::Leaf { sums, value }
            })
        };
        Ok(self.nodes.iter().map(finish).collect())
    }

    fn margins(&mut self) -> Result<Vec<f32>> {
        Ok(self.margins.clone())
    }
}
