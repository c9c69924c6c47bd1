//! Splits of categories by groups, on any backend.
//!
//! Each such feature is replaced by its [`CategoryRates`], trees are grown on those numbers, and each threshold on them
//! is then written as the set of categories on one side of it.

use std::borrow::Cow;

use super::missing::zero_category;
use crate::backend::predict;
use crate::data::{CategoryRates, Values};
use crate::error::ensure;
use crate::model::{Document, SetSplit};
use crate::train::{RoundLoop, RunEngine, Setup};
use crate::{Backend, Dataset, Features, Matrix, Result, Schema, Threads, random};

/// Of more classes than this, only the most common lend the categories their rates.
const MOST_RATES: usize = 8;

/// A feature's first rate takes its place. Its weight and its other rates follow all the features.
struct Grouped {
    feature: usize,
    /// Those of the positive class, or of several.
    rates: Vec<CategoryRates>,
}

impl Grouped {
    /// The source of each of its numbers, and which part of that it is.
    fn numbers(&self) -> impl Iterator<Item = (&CategoryRates, usize)> {
        [(&self.rates[0], 0), (&self.rates[0], 1)].into_iter().chain(self.rates[1..].iter().map(|rates| (rates, 0)))
    }
}

/// The labels that rates are taken of.
fn targets<'a>(data: &'a Dataset) -> Vec<Cow<'a, [f32]>> {
    if data.schema().outputs() == 1 {
        return vec![data.labels().into()];
    }
    let mut classes: Vec<(usize, usize)> = data.class_counts().into_iter().zip(0..).collect();
    classes.sort_by(|a, b| b.cmp(a));
    let against_the_rest =
        |&(_, class): &(_, usize)| data.labels().iter().map(|&label| f32::from(label == class as f32)).collect();
    classes.iter().take(MOST_RATES).map(against_the_rest).collect()
}

/// Runs an engine, with the features that have `max_cat_to_onehot` categories or more split by groups.
pub fn run(setup: &Setup, backend: &Backend, rounds: RoundLoop, engine: RunEngine) -> Result<Document> {
    let (Setup { params, data, .. }, threads) = (setup, setup.params.threads());
    let (schema, features) = (data.schema(), data.features().columns());
    let count = |feature| Some((feature, schema.unordered_categories(feature)?.len()));
    let is_grouped = |(_, count): &(usize, usize)| params.max_cat_to_onehot.is_some_and(|least| *count >= least);
    let chosen: Vec<_> = schema.categories.keys().copied().filter_map(count).filter(is_grouped).collect();
    if chosen.is_empty() {
        return engine(setup, backend, rounds);
    }
    ensure!(data.given_cuts().is_none(), Parameter, "max_cat_to_onehot cannot be used with given cuts");

    let matrices: Vec<_> = [*data].iter().chain(setup.eval_sets).map(|set| on_host(set)).collect::<Result<_>>()?;
    let columns = matrices[0].to_columns(threads)?;
    let (targets, seed) = (targets(data), random::seed(params.random_state, u32::MAX - 1));
    let learn = |(feature, count)| {
        let (values, mut rates, mut numbers) = (floats(&columns[feature]), Vec::new(), Vec::new());
        for labels in &targets {
            let (truth, zero) = ((&labels[..], data.training_weights()), zero_category(schema, feature));
            let (own, both) = CategoryRates::learn(&values, count, truth, zero, seed);
            numbers.extend(both.into_iter().take(if rates.is_empty() { 2 } else { 1 }));
            rates.push(own);
        }
        (Grouped { feature, rates }, numbers)
    };
    let (grouped, numbers): (Vec<_>, Vec<_>) = threads.map(chosen, learn).into_iter().unzip();
    let training = encoded(data, columns, &grouped, numbers)?;
    let eval_sets =
        setup.eval_sets.iter().zip(&matrices[1..]).map(|(set, matrix)| for_new_rows(set, matrix, &grouped, threads));
    let eval_sets: Vec<_> = eval_sets.collect::<Result<_>>()?;

    let (mut constraints, mut splits) = (setup.constraints.clone(), Vec::from_iter((0..features).map(|_| None)));
    for one @ &Grouped { feature, .. } in &grouped {
        let mut each = one.numbers().map(|(rates, part)| SetSplit {
            feature,
            order: rates.in_order(part),
            missing: rates.of_value(f32::NAN)[part],
        });
        splits[feature] = each.next();
        let first = splits.len();
        splits.extend(each.map(Some));
        constraints.add_twins(feature, first..splits.len());
    }

    let eval_sets: Vec<_> = eval_sets.iter().collect();
    let mut document = engine(&setup.with_data(&training, &eval_sets, &constraints), backend, rounds)?;
    let mut trees = document.learner.gradient_booster.trees_mut().to_vec();
    threads.map(&mut trees, |tree| tree.turn_into_sets(&splits, features));
    Ok(Document::from_trees(trees, features, setup.outputs()))
}

fn on_host<'a>(set: &'a Dataset) -> Result<Cow<'a, Matrix<'a>>> {
    let is_sparse = matches!(set.features(), Features::Host(matrix) if matrix.is_very_sparse());
    ensure!(!is_sparse, Parameter, "max_cat_to_onehot needs dense features, and these are sparse");
    predict::on_host(set.features())
}

fn floats(column: &Values) -> Vec<f32> {
    (0..column.len()).map(|row| column.get(row)).collect()
}

fn for_new_rows<'a>(
    set: &'a Dataset,
    matrix: &'a Matrix,
    grouped: &[Grouped],
    threads: Threads,
) -> Result<Dataset<'a>> {
    let columns = matrix.to_columns(threads)?;
    let numbers = threads.map(grouped, |one| {
        let values = floats(&columns[one.feature]);
        one.numbers().map(|(rates, part)| values.iter().map(|&value| rates.of_value(value)[part]).collect()).collect()
    });
    encoded(set, columns, grouped, numbers)
}

/// The rows of `set`, with the numbers of each grouped feature among its `columns`.
fn encoded<'a>(
    set: &'a Dataset,
    mut columns: Vec<Values<'a>>,
    grouped: &[Grouped],
    numbers: Vec<Vec<Vec<f32>>>,
) -> Result<Dataset<'a>> {
    let mut categories = set.schema().categories.clone();
    categories.retain(|&feature, _| set.schema().unordered_categories(feature).is_some());
    for (Grouped { feature, .. }, mut numbers) in grouped.iter().zip(numbers) {
        categories.remove(feature);
        columns[*feature] = numbers.remove(0).into();
        columns.extend(numbers.into_iter().map(Values::from));
    }
    let rows = Dataset::of_schema(
        Matrix::from_columns(columns)?,
        set.labels(),
        Schema { categories, classes: set.schema().classes.clone(), ..Schema::default() },
    )?;
    set.weights().into_iter().try_fold(rows, Dataset::with_weights)
}
