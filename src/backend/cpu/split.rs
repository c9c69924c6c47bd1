//! [`SplitRules::best_split`], with one column in each vector lane.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::histogram::{BinRow, Group, LANES, Layout};
use crate::Hessian;
use crate::data::cuts::Column;
use crate::tree::{Bounds, Condition, NodeLimits, Place, Scale, Split, SplitRules, Sums, UNBOUNDED};

/// A node's best split so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Best {
    pub split: Split,
    pub left: Sums,
    /// The children's scores in fixed-point units. Equal sums give equal scores, so ties are seen as ties.
    score: f64,
}

impl Best {
    /// The better of two, or on a tie the one in the lower column.
    pub fn of(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(a), Some(b)) if beats((b.score, b.split.column), (a.score, a.split.column)) => second,
            _ => first.or(second),
        }
    }
}

fn beats((score, column): (f64, u32), (other_score, other_column): (f64, u32)) -> bool {
    score > other_score || (score == other_score && column < other_column)
}

/// What the search must know of a group's columns, lane by lane. A lane with no column has no candidate.
#[derive(Clone, Debug, Default)]
pub(super) struct GroupColumns {
    /// Of the column, or of a bundle's first flag. No other column lies among a bundle's, so this decides ties too.
    index: [u32; LANES],
    /// The number of columns that it holds, which is above 1 in a bundle.
    members: [usize; LANES],
    /// The bins of the first candidate that is offered, and of the one after the last.
    first_candidate: [f64; LANES],
    candidates: [f64; LANES],
    /// That of a monotone feature, or 0.
    direction: [f64; LANES],
    /// All bits set, or none.
    is_numeric: [i64; LANES],
    has_missing: [i64; LANES],
}

impl GroupColumns {
    /// Takes each lane's column, with the indices of those that it holds. A lane that is `None` has no candidate.
    pub fn of<'a>(lanes: impl Iterator<Item = Option<(&'a Column, Range<usize>)>>) -> Vec<Self> {
        let mut groups = Vec::new();
        for (slot, found) in lanes.enumerate() {
            groups.resize_with(slot / LANES + 1, Self::default);
            let (Some((column, members)), group, lane) = (found, &mut groups[slot / LANES], slot % LANES) else {
                continue;
            };
            group.index[lane] = members.start as u32;
            group.members[lane] = members.len();
            group.candidates[lane] = column.candidates() as f64;
            group.is_numeric[lane] = -i64::from(!column.is_categorical());
            group.has_missing[lane] = -i64::from(column.has_missing);
        }
        groups
    }

    /// [`NodeLimits::offered`] for each lane. A flag of a bundle that is not offered, or whose rows would go against its
    /// direction, gets its bin emptied in a copy.
    fn offered<'a>(
        &self,
        node: NodeAt,
        group: &'a [BinRow],
        follows: impl Fn(i8, Sums) -> bool,
    ) -> (Self, Cow<'a, [BinRow]>) {
        let (NodeAt { limits, place }, mut own, mut group) = (node, self.clone(), Cow::from(group));
        for lane in (0..LANES).filter(|&lane| self.candidates[lane] > 0.0) {
            let (index, count) = (self.index[lane] as usize, self.candidates[lane] as usize);
            let offered = if self.members[lane] > 1 {
                for (flag, column) in (index..index + self.members[lane]).enumerate() {
                    let direction = limits.constraints.direction(column);
                    if !limits.allows(place, column) || !follows(direction, group[flag].0[lane]) {
                        group.to_mut()[flag].0[lane] = Sums::default();
                    }
                }
                0..count
            } else if !limits.allows(place, index) {
                0..0
            } else if limits.extra_trees && self.is_numeric[lane] != 0 {
                let (has_rows, has_missing) = (|bin: &BinRow| bin.0[lane].hess != 0, self.has_missing[lane] != 0);
                let values = &group[..=count.min(255 - usize::from(has_missing))];
                let end = values
                    .iter()
                    .rposition(has_rows)
                    .map(|last| last + usize::from(has_missing && has_rows(&group[group.len() - 1])));
                let occupied = values.iter().position(has_rows).unwrap_or(0)..end.unwrap_or(0).min(count);
                NodeLimits::drawn_threshold(place.key, index, occupied)
            } else {
                0..count
            };
            own.direction[lane] = if self.members[lane] > 1 { 0.0 } else { limits.constraints.direction(index).into() };
            (own.first_candidate[lane], own.candidates[lane]) =
                if offered.is_empty() { (0.0, 0.0) } else { (offered.start as f64, offered.end as f64) };
        }
        (own, group)
    }
}

/// What decides a node's candidates.
#[derive(Clone, Copy)]
pub(super) struct NodeAt<'a> {
    pub limits: &'a NodeLimits,
    pub place: &'a Place,
}

/// The rules in the units of one tree's fixed-point sums.
#[derive(Clone, Copy)]
pub(super) struct Searcher {
    level: Level,
    rules: SplitRules,
    scale: Scale,
    lambda: f64,
    alpha: f64,
    largest_step: f64,
    least_hess: f64,
    hessian: Hessian,
    /// Those of the node in hand, and its own score, in a search under monotone constraints.
    bounds: Bounds,
    own_score: f64,
}

/// The formulas for a candidate's score, from the quickest to the most general.
const PLAIN: u8 = 0;
const REGULARISED: u8 = 1;
const MONOTONE: u8 = 2;

/// For each lane, the score and bin of the best candidate that leaves missing values out of its part, and of the best
/// that takes them in. The part is the bins up to the candidate, or for categories that bin alone.
type Winners = [[(f64, f64); 2]; LANES];

impl Searcher {
    pub fn new(level: Level, rules: SplitRules, scale: Scale, hessian: Hessian) -> Self {
        let (grad, hess) = (f64::from(scale.grad), f64::from(scale.hess));
        let largest_step = if rules.max_delta_step > 0.0 { rules.max_delta_step * grad / hess } else { f64::INFINITY };
        let least_hess = rules.least_child(scale);
        Self {
            level,
            rules,
            scale,
            lambda: rules.reg_lambda * hess,
            alpha: rules.reg_alpha * grad,
            largest_step,
            least_hess,
            hessian,
            bounds: UNBOUNDED,
            own_score: 0.0,
        }
    }

    /// The search of a node with these sums and bounds.
    fn within(&self, total: Sums, bounds: Bounds) -> Self {
        let (grad, hess) = (f64::from(self.scale.grad), f64::from(self.scale.hess));
        let own_score = self.rules.score(self.scale.real(total), bounds) * grad * grad / hess;
        let bounds = bounds.map(|bound| (bound * grad / hess).clamp(-self.largest_step, self.largest_step));
        Self { bounds, own_score, ..*self }
    }

    /// Whether a node with these sums could have two children at all.
    pub fn may_split(&self, total: Sums) -> bool {
        total.hess as f64 >= 2.0 * self.least_hess
    }

    /// Whether no column of a group has rows enough outside its default bin for a child. One child of any split holds
    /// only such rows, so this rules all out, unless a hessian can be negative.
    fn is_too_sparse(&self, histogram: &[BinRow], group: &Group, total: Sums) -> bool {
        let outside = |lane: usize, bin| (total.hess - histogram[group.row_of(bin)].0[lane].hess) as f64;
        let mut lanes = group.default.iter().enumerate();
        self.hessian == Hessian::Safe
            && lanes.all(|(lane, default)| default.is_some_and(|bin| outside(lane, bin) < self.least_hess))
    }

    /// The best split among a histogram's columns, whether or not it gains enough.
    pub fn best(
        &self,
        histogram: &[BinRow],
        layout: &Layout,
        columns: &[GroupColumns],
        total: Sums,
        node: NodeAt,
    ) -> Option<Best> {
        let (mut best, mut place, bounds) = ((0.0, 0), None, node.place.bounds);
        let search = if node.limits.constraints.are_monotone() { &self.within(total, bounds) } else { self };
        let follows = |direction, right| self.rules.follows(direction, self.scale, total - right, total, bounds);
        let groups = layout.groups().iter().zip(columns);
        for (group, columns) in groups.filter(|(group, _)| !self.is_too_sparse(histogram, group, total)) {
            let group = &histogram[group.rows.clone()];
            let offered = node.limits.vary_by_node().then(|| columns.offered(node, group, follows));
            let (own, sums) = offered.as_ref().map_or((columns, group), |(own, sums)| (own, sums));
            let winners = dispatch!(self.level, simd => search.scan_group(simd, sums, own, total, node.limits));
            for (lane, [without, with]) in winners.into_iter().enumerate() {
                let is_earlier = columns.is_numeric[lane] == 0 && with.1 < without.1;
                let takes_missing = with.0 > without.0 || (with.0 == without.0 && is_earlier);
                let (score, bin) = if takes_missing { with } else { without };
                if beats((score, columns.index[lane]), best) {
                    (best, place) =
                        ((score, columns.index[lane]), Some((group, columns, lane, bin as usize, takes_missing)));
                }
            }
        }
        let (group, columns, lane, bin, takes_missing) = place?;
        let is_numeric = columns.is_numeric[lane] != 0;
        let missing = takes_missing.then(|| &group[group.len() - 1]);
        let part: Sums =
            group[if is_numeric { 0 } else { bin }..=bin].iter().chain(missing).map(|bin| bin.0[lane]).sum();
        let left = if is_numeric { part } else { total - part };
        let gain = self.rules.gain(self.scale, left, total, bounds);
        let split = if columns.members[lane] > 1 {
            Split { column: best.1 + bin as u32, condition: Condition::Threshold(0), missing_left: false, gain }
        } else {
            let condition = Condition::candidate(!is_numeric, bin as u8);
            Split { column: best.1, condition, missing_left: takes_missing == is_numeric, gain }
        };
        Some(Best { split, left, score: best.0 })
    }

    #[inline(always)]
    fn scan_group<S: Simd>(
        &self,
        simd: S,
        group: &[BinRow],
        columns: &GroupColumns,
        total: Sums,
        limits: &NodeLimits,
    ) -> Winners {
        let mut winners = [[(0.0, 0.0); 2]; LANES];
        let is_plain = self.alpha == 0.0 && self.largest_step == f64::INFINITY;
        let (is_drawn, is_monotone) = (limits.extra_trees, limits.constraints.are_monotone());
        for first in (0..LANES).step_by(S::f64s::LEN) {
            let missing = &group[group.len() - 1].0;
            let any_missing = (first..first + S::f64s::LEN)
                .any(|lane| columns.has_missing[lane] != 0 && missing[lane] != Sums::default());
            let found = match (is_plain, any_missing) {
                (_, false) if is_monotone && !is_drawn => {
                    self.scan::<S, MONOTONE, false, false>(simd, group, columns, first, total)
                }
                _ if is_monotone => self.scan::<S, MONOTONE, true, true>(simd, group, columns, first, total),
                _ if is_drawn => self.scan::<S, REGULARISED, true, true>(simd, group, columns, first, total),
                (true, false) => self.scan::<S, PLAIN, false, false>(simd, group, columns, first, total),
                (true, true) => self.scan::<S, PLAIN, true, false>(simd, group, columns, first, total),
                (false, false) => self.scan::<S, REGULARISED, false, false>(simd, group, columns, first, total),
                (false, true) => self.scan::<S, REGULARISED, true, false>(simd, group, columns, first, total),
            };
            for lane in 0..S::f64s::LEN {
                winners[first + lane] = [(found[0][lane], found[1][lane]), (found[2][lane], found[3][lane])];
            }
        }
        winners
    }

    /// The [`Winners`] of one vector of lanes from `first` on, as scores, bins, scores and bins.
    #[inline(always)]
    fn scan<S: Simd, const FORMULA: u8, const MISSING: bool, const DRAWN: bool>(
        &self,
        simd: S,
        group: &[BinRow],
        columns: &GroupColumns,
        first: usize,
        total: Sums,
    ) -> [S::f64s; 4] {
        let lanes = first..first + S::f64s::LEN;
        let candidates = S::f64s::from_slice(simd, &columns.candidates[lanes.clone()]);
        let is_numeric = S::i64s::from_slice(simd, &columns.is_numeric[lanes.clone()]);
        let has_missing = S::i64s::from_slice(simd, &columns.has_missing[lanes]);
        let (missing_grad, missing_hess) = load(simd, &group[group.len() - 1], first);
        let missing: [S::f64s; 2] = [(missing_grad & has_missing).to_float(), (missing_hess & has_missing).to_float()];
        let total = [S::f64s::splat(simd, total.grad as f64), S::f64s::splat(simd, total.hess as f64)];
        let (zero, later_wins_ties) = (S::f64s::splat(simd, 0.0), is_numeric.simd_lt(0));
        let (mut grad, mut hess) = (S::i64s::splat(simd, 0), S::i64s::splat(simd, 0));
        let (mut found, mut bin) = ([zero; 4], zero);
        let first_candidate = S::f64s::from_slice(simd, &columns.first_candidate[first..first + S::f64s::LEN]);
        let direction = S::f64s::from_slice(simd, &columns.direction[first..first + S::f64s::LEN]);
        for sums in &group[..candidates.reduce_max() as usize] {
            let (more_grad, more_hess) = load(simd, sums, first);
            (grad, hess) = ((grad & is_numeric) + more_grad, (hess & is_numeric) + more_hess);
            let mut exists = bin.simd_lt(candidates);
            if DRAWN {
                exists &= bin.simd_ge(first_candidate);
                if !exists.any_true() {
                    bin += 1.0;
                    continue;
                }
            }
            let part: [S::f64s; 2] = [grad.to_float(), hess.to_float()];
            let score = self.score::<S, FORMULA>(simd, part, total, exists, direction);
            (found[0], found[1]) = (found[0].max(score), score.simd_gt(found[0]).select(bin, found[1]));
            if MISSING {
                let score = self.score::<S, FORMULA>(
                    simd,
                    [part[0] + missing[0], part[1] + missing[1]],
                    total,
                    exists,
                    direction,
                );
                let wins = score.simd_gt(found[2]) | (score.simd_eq(found[2]) & later_wins_ties);
                (found[2], found[3]) = (found[2].max(score), wins.select(bin, found[3]));
            }
            bin += 1.0;
        }
        found
    }

    /// The two sides' scores, or 0 where the candidate is not allowed. It is the same with the sides exchanged.
    /// Bounds can make scores negative, so under monotone constraints the node's own is taken off.
    #[inline(always)]
    fn score<S: Simd, const FORMULA: u8>(
        &self,
        simd: S,
        part: [S::f64s; 2],
        total: [S::f64s; 2],
        exists: S::mask64s,
        direction: S::f64s,
    ) -> S::f64s {
        let rest = [total[0] - part[0], total[1] - part[1]];
        let mut allowed = exists & part[1].min(rest[1]).simd_ge(self.least_hess);
        let (part_hess, rest_hess) = (part[1] + self.lambda, rest[1] + self.lambda);
        let score = if FORMULA == PLAIN {
            (part[0] * part[0] * rest_hess + rest[0] * rest[0] * part_hess) / (part_hess * rest_hess)
        } else if FORMULA == MONOTONE {
            let (left, right) = (self.bounded::<S>(part[0], part_hess), self.bounded::<S>(rest[0], rest_hess));
            allowed &= (direction * (right.0 - left.0)).simd_ge(0.0);
            left.1 + right.1 - self.own_score
        } else {
            self.side_score::<S>(part[0], part_hess) + self.side_score::<S>(rest[0], rest_hess)
        };
        allowed.select(score, S::f64s::splat(simd, 0.0))
    }

    /// One side's share of [`SplitRules::gain`], with lambda already in the hessian.
    #[inline(always)]
    fn side_score<S: Simd>(&self, grad: S::f64s, hess: S::f64s) -> S::f64s {
        let size = (grad.abs() - self.alpha).max(0.0);
        let step = (size / hess).min(self.largest_step);
        step * (size + size - hess * step)
    }

    /// One side's weight within the node's bounds, and its score at that weight.
    #[inline(always)]
    fn bounded<S: Simd>(&self, grad: S::f64s, hess: S::f64s) -> (S::f64s, S::f64s) {
        let free = (grad.max(-self.alpha).min(self.alpha) - grad) / hess;
        let weight = free.max(self.bounds[0]).min(self.bounds[1]);
        (weight, -weight * (grad + grad + hess * weight) - weight.abs() * (2.0 * self.alpha))
    }
}

/// The gradients and the hessians of a vector of lanes.
#[inline(always)]
fn load<S: Simd>(simd: S, bin: &BinRow, first: usize) -> (S::i64s, S::i64s) {
    let (low, high) = bytemuck::cast_slice(&bin.0[first..first + S::i64s::LEN]).split_at(S::i64s::LEN);
    S::i64s::from_slice(simd, low).deinterleave(S::i64s::from_slice(simd, high))
}
