//! Trees at their plainest: every node's histogram from its own rows, searched by the rules in `tree` themselves.

use std::borrow::Cow;

use super::{gradient_pairs, histogram, softmax_pairs};
use crate::backend::{Builder, Job, Leaves, Level, Rows, Search};
use crate::data::Bins;
use crate::tree::{FixedPair, NodeLimits, Place, Scale, Split, Sums, Tree};
use crate::{LossRows, Result};

pub(super) struct PlainGrower<'a> {
    job: Job<'a>,
    bins: &'a Bins,
    margins: Vec<f32>,
    /// The output whose tree is next, and the round's gradients of all outputs and of that one.
    turn: usize,
    of_round: Vec<[f32; 2]>,
    gradients: Vec<[f32; 2]>,
    limits: NodeLimits,
    /// The gradients that choose the splits.
    sample: (Scale, Vec<FixedPair>),
    /// All the rows of each node, sampled or not.
    nodes: Vec<Vec<u32>>,
    places: Vec<Place>,
    first_open: usize,
}

impl<'a> PlainGrower<'a> {
    pub fn new(job: Job<'a>) -> Result<Self> {
        Ok(Self {
            job,
            bins: job.features.on_host()?,
            margins: job.start.map_or_else(|| vec![job.base_margin; job.outputs * job.labels.len()], <[f32]>::to_vec),
            turn: 0,
            of_round: Vec::new(),
            gradients: Vec::new(),
            limits: NodeLimits::default(),
            sample: Scale::quantize_all(&[]),
            nodes: Vec::new(),
            places: Vec::new(),
            first_open: 0,
        })
    }
}

fn sum(pairs: &[FixedPair], rows: &[u32]) -> Sums {
    rows.iter().map(|&row| Sums::from(pairs[row as usize])).sum()
}

impl Rows for PlainGrower<'_> {
    fn compute_gradients(&mut self) -> Result<()> {
        let Job { loss, labels, weights, outputs, .. } = self.job;
        if outputs == 1 {
            self.of_round = gradient_pairs(&loss, LossRows::new(&self.margins, labels, weights)?);
        } else if self.turn == 0 {
            self.of_round = softmax_pairs(&loss, self.job.class_rows(&self.margins));
        }
        self.gradients = self.of_round[self.turn * labels.len()..][..labels.len()].to_vec();
        Ok(())
    }

    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        let margins = &mut self.margins[self.turn * self.job.labels.len()..];
        for (rows, value) in self.nodes.iter().zip(tree.values()) {
            rows.iter().for_each(|&row| margins[row as usize] += value);
        }
        self.turn = (self.turn + 1) % self.job.outputs;
        Ok(())
    }

    fn margins(&mut self) -> Result<Cow<'_, [f32]>> {
        Ok(self.margins[..].into())
    }
}

impl Builder for PlainGrower<'_> {
    fn open_root(&mut self, seed: u32, limits: &NodeLimits) -> Result<()> {
        (self.sample, self.limits) = (self.job.sampling.draw(seed, &self.gradients), limits.clone());
        (self.nodes, self.first_open) = (vec![(0..self.job.labels.len() as u32).collect()], 0);
        self.places = vec![limits.root()];
        Ok(())
    }

    fn search_level(&mut self, _: Level) -> Result<Search> {
        let ((scale, pairs), columns) = (&self.sample, self.bins.cuts().columns());
        let search = |(node, rows): (usize, &Vec<u32>)| {
            let histograms = histogram(self.bins.tiles(), pairs, rows).into_iter().enumerate();
            let offered =
                |(at, own)| (at, &columns[at], own, self.limits.offered(&self.places[node], at, &columns[at], &own));
            let allowed = histograms.map(offered).filter(|(.., offered)| !offered.is_empty());
            let within = (&*self.limits.constraints, self.places[node].bounds);
            Some((node, self.job.rules.best_split(*scale, sum(pairs, rows), within, allowed)?))
        };
        Ok(Search::Found(self.nodes.iter().enumerate().skip(self.first_open).filter_map(search).collect()))
    }

    fn apply_splits(&mut self, _: Level, splits: &[(usize, Split)]) -> Result<()> {
        self.first_open = self.nodes.len();
        for (node, split) in splits {
            let column = split.column as usize;
            let goes_left = |&row: &u32| {
                split.goes_left(&self.bins.cuts().columns()[column], self.bins.column(column)[row as usize])
            };
            let sides: [Vec<u32>; 2] = std::mem::take(&mut self.nodes[*node]).into_iter().partition(goes_left).into();
            let sums = sides.each_ref().map(|rows| self.sample.0.real(sum(&self.sample.1, rows)));
            self.nodes.extend(sides);
            self.places.extend(self.limits.children(&self.places[*node], split, &self.job.rules, sums));
        }
        Ok(())
    }

    fn sum_leaves(&mut self, _: &Tree) -> Result<Leaves> {
        let all = self.job.sampling.sums_leaves_anew().then(|| Scale::quantize_all(&self.gradients));
        let (scale, pairs) = all.as_ref().unwrap_or(&self.sample);
        let sums = self.nodes.iter().map(|rows| scale.real(sum(pairs, rows)));
        Ok(Leaves::Sums(sums.zip(self.places.iter().map(|place| place.bounds)).collect()))
    }
}
