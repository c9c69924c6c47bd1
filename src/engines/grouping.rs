//! Splits of categories by groups, on any backend.
//!
//! Each such feature is replaced by its [`CategoryRates`], trees are grown on those numbers, and each threshold on them is
//! then written as the set of categories on one side of it.

use super::missing::zero_category;
use crate::backend::predict;
use crate::data::{CategoryRates, Values};
use crate::error::ensure;
use crate::model::{Document, SetSplit};
use crate::train::{RoundLoop, RunEngine, Setup};
use crate::{Backend, Dataset, Features, Matrix, Result, Schema, Threads, random};

/// A feature's rate takes its place, and its weight follows all the features.
struct Grouped {
    feature: usize,
    rates: CategoryRates,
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
    let learn = |(feature, count)| {
        let (truth, seed) = ((data.labels(), data.training_weights()), random::seed(params.random_state, u32::MAX - 1));
        let values = floats(&columns[feature]);
        let (rates, numbers) = CategoryRates::learn(&values, count, truth, zero_category(schema, feature), seed);
        (Grouped { feature, rates }, numbers)
    };
    let (grouped, numbers): (Vec<_>, Vec<_>) = threads.map(chosen, learn).into_iter().unzip();
    let training = encoded(data, columns, &grouped, numbers)?;
    let eval_sets =
        setup.eval_sets.iter().zip(&matrices[1..]).map(|(set, matrix)| for_new_rows(set, matrix, &grouped, threads));
    let eval_sets: Vec<_> = eval_sets.collect::<Result<_>>()?;

    let mut constraints = setup.constraints.clone();
    (features..).zip(&grouped).for_each(|(extra, one)| constraints.add_twin(one.feature, extra));

    let eval_sets: Vec<_> = eval_sets.iter().collect();
    let mut document = engine(&setup.with_data(&training, &eval_sets, &constraints), backend, rounds)?;
    let mut splits: Vec<Option<SetSplit>> = (0..features + grouped.len()).map(|_| None).collect();
    for (extra, Grouped { feature, rates }) in (features..).zip(&grouped) {
        for (part, column) in [*feature, extra].into_iter().enumerate() {
            let missing = rates.of_value(f32::NAN)[part];
            splits[column] = Some(SetSplit { feature: *feature, order: rates.in_order(part), missing });
        }
    }
    let mut trees = document.learner.gradient_booster.trees_mut().to_vec();
    threads.map(&mut trees, |tree| tree.turn_into_sets(&splits, features));
    Ok(Document::from_trees(trees, features))
}

fn on_host<'a>(set: &'a Dataset) -> Result<std::borrow::Cow<'a, Matrix<'a>>> {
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
    let numbers = threads.map(grouped, |Grouped { feature, rates }| {
        let (first, second) = floats(&columns[*feature]).into_iter().map(|value| rates.of_value(value).into()).unzip();
        [first, second]
    });
    encoded(set, columns, grouped, numbers)
}

/// The rows of `set`, with the numbers of each grouped feature among its `columns`.
fn encoded<'a>(
    set: &'a Dataset,
    mut columns: Vec<Values<'a>>,
    grouped: &[Grouped],
    numbers: Vec<[Vec<f32>; 2]>,
) -> Result<Dataset<'a>> {
    let mut categories = set.schema().categories.clone();
    categories.retain(|&feature, _| set.schema().unordered_categories(feature).is_some());
    for (Grouped { feature, .. }, [rates, weights]) in grouped.iter().zip(numbers) {
        categories.remove(feature);
        columns[*feature] = rates.into();
        columns.push(weights.into());
    }
    let rows = Dataset::new(Matrix::from_columns(columns)?, set.labels())?
        .with_schema(Schema { categories, ..Schema::default() })?;
    set.weights().into_iter().try_fold(rows, Dataset::with_weights)
}
