//! Which rows each fold trains on and holds out.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::ensure;
use crate::{Dataset, Result, random};

#[derive(Clone, Debug)]
enum Training {
    /// The rows of every other fold.
    Others,
    /// These first rows, and those of every earlier fold.
    Earlier(Vec<u32>),
    Given(Vec<Vec<u32>>),
}

/// A division of a data set's rows into folds. Rows of weight 0 are in none.
#[derive(Clone, Debug)]
pub struct Plan {
    held_out: Vec<Vec<u32>>,
    training: Training,
    groups: Option<Vec<u32>>,
}

fn counts(data: &Dataset, row: u32) -> bool {
    data.weights().is_none_or(|weights| weights[row as usize] > 0.0)
}

fn class(data: &Dataset, row: u32) -> usize {
    data.class_of(row as usize)
}

/// The rows that count, once it is clear that `keys` fits them and that they can fill the folds.
fn usable_rows(data: &Dataset, folds: usize, keys: usize) -> Result<Vec<u32>> {
    let all = data.labels().len();
    ensure!(keys == all, Data, "the lengths differ: there are {all} rows but {keys} groups or times");
    data.class_totals()?;
    let rows: Vec<u32> = (0..all as u32).filter(|&row| counts(data, row)).collect();
    ensure!(folds >= 2, Parameter, "cross-validation needs at least 2 folds, not {folds}");
    ensure!(folds <= rows.len(), Data, "there are only {} rows for {folds} folds", rows.len());
    Ok(rows)
}

impl Plan {
    /// The folds that suit the data: ordered by its times if it has any, else grouped if it has groups, else stratified.
    pub fn for_data(data: &Dataset, folds: usize, random_state: u64) -> Result<Self> {
        match (data.times(), data.groups()) {
            (Some(times), _) => Self::time_ordered(data, times, folds),
            (_, Some(groups)) => Self::grouped(data, groups, folds, random_state),
            _ => Self::stratified(data, folds, random_state),
        }
    }

    /// Random folds, each with its share of every class. As many folds as rows is leave-one-out.
    pub fn stratified(data: &Dataset, folds: usize, random_state: u64) -> Result<Self> {
        let rows = usable_rows(data, folds, data.labels().len())?;
        let order = random::permutation(random::seed(random_state, u32::MAX), rows.len());
        let mut by_class = vec![Vec::new(); data.schema().classes.len()];
        order.iter().map(|&at| rows[at as usize]).for_each(|row| by_class[class(data, row)].push(row));
        let mut held_out = vec![Vec::new(); folds];
        by_class.iter().rev().flatten().enumerate().for_each(|(at, &row)| held_out[at % folds].push(row));
        Self::checked(data, held_out, Training::Others, None)
    }

    /// Folds that keep the rows of a group together, with the classes spread as evenly as that allows.
    pub fn grouped(data: &Dataset, groups: &[u32], folds: usize, random_state: u64) -> Result<Self> {
        // Each group's rows, and how many of them each class has, from the last class to the first.
        let mut members: BTreeMap<u32, (Vec<u32>, Vec<usize>)> = BTreeMap::new();
        let totals: Vec<usize> = data.class_counts().into_iter().rev().collect();
        for row in usable_rows(data, folds, groups.len())? {
            let (rows, sizes) =
                members.entry(groups[row as usize]).or_insert_with(|| (Vec::new(), vec![0; totals.len()]));
            rows.push(row);
            sizes[totals.len() - 1 - class(data, row)] += 1;
        }
        ensure!(folds <= members.len(), Data, "there are only {} groups for {folds} folds", members.len());
        let seed = random::seed(random_state, u32::MAX);
        let mut members: Vec<_> = members.into_iter().collect();
        members
            .sort_by_cached_key(|(group, (_, sizes))| (std::cmp::Reverse(sizes.clone()), random::hash(seed, *group)));
        // The largest groups come first, each to the fold that has least of what it brings.
        let (mut held_out, mut shares) = (vec![Vec::new(); folds], vec![vec![0.0; totals.len()]; folds]);
        for (_, (rows, sizes)) in members {
            let brings: Vec<f64> =
                sizes.iter().zip(&totals).map(|(&size, &total)| size as f64 / total.max(1) as f64).collect();
            let load =
                |fold: usize| (brings.iter().zip(&shares[fold]).map(|(a, b)| a * b).sum::<f64>(), held_out[fold].len());
            let fold = (1..folds).fold(0, |best, fold| if load(fold) < load(best) { fold } else { best });
            shares[fold].iter_mut().zip(brings).for_each(|(share, more)| *share += more);
            held_out[fold].extend(rows);
        }
        Self::checked(data, held_out, Training::Others, Some(groups.to_vec()))
    }

    /// Cuts the rows by time into one stretch more than there are folds. Each fold holds out a stretch and trains on
    /// all before it, so the first stretch is never scored. Rows of equal time stay together.
    pub fn time_ordered(data: &Dataset, times: &[f64], folds: usize) -> Result<Self> {
        let mut rows = usable_rows(data, folds, times.len())?;
        ensure!(!times.iter().any(|time| time.is_nan()), Data, "a row's time is missing");
        let time = |row: &u32| times[*row as usize];
        rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let moments: Vec<&[u32]> = rows.chunk_by(|a, b| time(a) == time(b)).collect();
        ensure!(folds < moments.len(), Data, "there are only {} distinct times for {folds} folds", moments.len());
        let (mut stretches, mut at, mut before) = (vec![Vec::new(); folds + 1], 0, 0);
        for (index, moment) in moments.iter().enumerate() {
            let due = before * (folds + 1) >= (at + 1) * rows.len() || moments.len() - index == folds - at;
            at += usize::from(due);
            stretches[at].extend(*moment);
            before += moment.len();
        }
        let first = stretches.remove(0);
        Self::checked(data, stretches, Training::Earlier(first), None)
    }

    /// Folds of the caller's own: for each, the rows to train on and the rows to hold out.
    pub fn given(data: &Dataset, folds: Vec<(Vec<u32>, Vec<u32>)>) -> Result<Self> {
        let all = data.labels().len();
        usable_rows(data, folds.len().min(2), all)?;
        let (mut training, mut held_out): (Vec<_>, Vec<_>) = folds.into_iter().unzip();
        for rows in training.iter_mut().chain(&mut held_out) {
            ensure!(rows.iter().all(|&row| (row as usize) < all), Data, "a fold names a row past the {all} there are");
            rows.retain(|&row| counts(data, row));
            rows.sort_unstable();
            ensure!(!rows.is_empty(), Data, "a fold has no rows to train on or none to hold out");
        }
        for (training, held_out) in training.iter().zip(&held_out) {
            let apart = held_out.iter().all(|row| training.binary_search(row).is_err());
            ensure!(apart, Data, "a fold trains on a row that it also holds out");
        }
        Self::checked(data, held_out, Training::Given(training), None)
    }

    fn checked(
        data: &Dataset,
        mut held_out: Vec<Vec<u32>>,
        training: Training,
        groups: Option<Vec<u32>>,
    ) -> Result<Self> {
        held_out.iter_mut().for_each(|rows| rows.sort_unstable());
        let plan = Self { held_out, training, groups };
        if data.schema().outputs() > 1 {
            // A fold may lack one of many classes.
            let is_mixed = |rows: Vec<u32>| rows.iter().any(|&row| class(data, row) != class(data, rows[0]));
            let are_mixed = (0..plan.folds()).all(|fold| is_mixed(plan.training(fold)));
            ensure!(are_mixed, Data, "there are too few rows for {plan}: each fold must train on two classes");
            return Ok(plan);
        }
        for (wanted, name) in [(1, "positive"), (0, "negative")] {
            let has = |rows: &&Vec<u32>| rows.iter().any(|&row| class(data, row) == wanted);
            let trains_on_it = match &plan.training {
                Training::Others => plan.held_out.iter().filter(has).nth(1).is_some(),
                Training::Earlier(first) => has(&first),
                Training::Given(training) => training.iter().all(|rows| has(&rows)),
            };
            ensure!(
                trains_on_it && plan.held_out.iter().any(|rows| has(&rows)),
                Data,
                "there are too few {name} rows for {plan}: each fold must train on one, and one must be held out"
            );
        }
        Ok(plan)
    }

    /// The number of folds.
    pub fn folds(&self) -> usize {
        self.held_out.len()
    }

    /// The rows that a fold holds out, ascending.
    pub fn held_out(&self, fold: usize) -> &[u32] {
        &self.held_out[fold]
    }

    /// The rows that a fold trains on, ascending.
    pub fn training(&self, fold: usize) -> Vec<u32> {
        let (before, after) = (self.held_out[..fold].iter(), &self.held_out[fold + 1..]);
        let mut rows: Vec<u32> = match &self.training {
            Training::Others => before.chain(after).flatten().copied().collect(),
            Training::Earlier(first) => before.chain([first]).flatten().copied().collect(),
            Training::Given(training) => training[fold].clone(),
        };
        rows.sort();
        rows
    }

    /// What is independent of all else: a row's group, or else the row itself.
    pub(super) fn unit(&self, row: u32) -> u32 {
        self.groups.as_ref().map_or(row, |groups| groups[row as usize])
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.training {
            Training::Others if self.groups.is_some() => "grouped",
            Training::Others => "stratified",
            Training::Earlier(_) => "time-ordered",
            Training::Given(_) => "given",
        };
        write!(out, "{} {kind} folds", self.folds())
    }
}
