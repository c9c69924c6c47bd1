//! Features with their labels, weights and names: what training takes.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::entries::Entries;
use super::{Bins, CudaArray, Cuts, Matrix, Schema, SparseBins, check_shape};
use crate::error::ensure;
use crate::loss::{check_classes, check_labels, check_weights, class_weights};
use crate::memory::check_room;
use crate::{Result, Threads};

/// Features wherever they are. Those on a GPU stay there.
#[derive(Clone, Debug)]
pub enum Features<'a> {
    /// In host memory.
    Host(Matrix<'a>),
    /// In CUDA memory.
    Cuda(CudaArray),
}

impl Features<'_> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Host(matrix) => matrix.rows(),
            Self::Cuda(array) => array.rows(),
        }
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        match self {
            Self::Host(matrix) => matrix.columns(),
            Self::Cuda(array) => array.columns(),
        }
    }
}

impl<'a> From<Matrix<'a>> for Features<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Host(matrix)
    }
}

impl From<CudaArray> for Features<'_> {
    fn from(array: CudaArray) -> Self {
        Self::Cuda(array)
    }
}

/// The binned form of features in host memory.
#[derive(Clone)]
pub(crate) enum Binned {
    Dense(Arc<Bins>),
    Sparse(Arc<SparseBins>),
}

/// Rows to train or evaluate on. It keeps its binned form, so that later fits with the same `max_bin` skip binning.
pub struct Dataset<'a> {
    features: Features<'a>,
    labels: Cow<'a, [f32]>,
    weights: Option<Cow<'a, [f32]>>,
    /// The weights scaled up, if they need that.
    scaled: OnceLock<Option<Vec<f32>>>,
    groups: Option<Cow<'a, [u32]>>,
    times: Option<Cow<'a, [f64]>>,
    base_margin: Option<Cow<'a, [f32]>>,
    schema: Schema,
    given_cuts: Option<Cuts>,
    binned: Mutex<Option<(usize, Binned)>>,
}

impl<'a> Dataset<'a> {
    /// Features with one label each: 1 for the positive class, 0 for the negative, or a value between.
    pub fn new(features: impl Into<Features<'a>>, labels: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        Self::of_schema(features, labels, Schema::default())
    }

    /// The same with names and categories. Where the schema has more than two classes, a label is its class's number.
    pub fn of_schema(
        features: impl Into<Features<'a>>,
        labels: impl Into<Cow<'a, [f32]>>,
        schema: Schema,
    ) -> Result<Self> {
        let (features, labels) = (features.into(), labels.into());
        let rows = features.rows();
        check_shape(rows, features.columns())?;
        ensure!(rows > 0, Data, "there are no rows");
        ensure!(rows == labels.len(), Data, "the lengths differ: there are {rows} rows but {} labels", labels.len());
        check_schema(&schema, features.columns(), &labels)?;
        Ok(Self {
            features,
            labels,
            weights: None,
            scaled: OnceLock::new(),
            groups: None,
            times: None,
            base_margin: None,
            schema,
            given_cuts: None,
            binned: Mutex::default(),
        })
    }

    /// Adds row weights. They scale gradients, the intercept, the cuts and the metrics. Where those above zero
    /// average under 1, training scales them up to that.
    pub fn with_weights(self, weights: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let weights = weights.into();
        check_weights(self.labels.len(), Some(&weights))?;
        ensure!(
            weights.iter().any(|&weight| weight > 0.0),
            Data,
            "all weights are zero; at least one must be non-zero"
        );
        Ok(Self { weights: Some(weights), scaled: OnceLock::new(), binned: Mutex::default(), ..self })
    }

    /// Adds each row's group. Whatever holds rows out keeps a group on one side.
    pub fn with_groups(self, groups: impl Into<Cow<'a, [u32]>>) -> Result<Self> {
        let (groups, rows) = (groups.into(), self.labels.len());
        ensure!(groups.len() == rows, Data, "the lengths differ: there are {rows} rows but {} groups", groups.len());
        Ok(Self { groups: Some(groups), ..self })
    }

    /// Adds numbers in the order of the rows' times. Whatever holds rows out takes the later ones.
    pub fn with_times(self, times: impl Into<Cow<'a, [f64]>>) -> Result<Self> {
        let (times, rows) = (times.into(), self.labels.len());
        ensure!(times.len() == rows, Data, "the lengths differ: there are {rows} rows but {} times", times.len());
        ensure!(!times.iter().any(|time| time.is_nan()), Data, "a row's time is missing");
        Ok(Self { times: Some(times), ..self })
    }

    /// Adds log-odds that the trees are added to: one for each row or, class after class, for each row and class. The
    /// model then gives only what is added.
    pub fn with_base_margin(self, margins: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let (margins, wanted) = (margins.into(), self.labels.len() * self.schema.outputs());
        ensure!(margins.len() == wanted, Data, "base_margin has {} values, where {wanted} are needed", margins.len());
        ensure!(margins.iter().all(|margin| margin.abs() < 1e30), Data, "a base_margin is missing or is not finite");
        Ok(Self { base_margin: Some(margins), ..self })
    }

    /// Adds names and categories.
    pub fn with_schema(self, schema: Schema) -> Result<Self> {
        check_schema(&schema, self.features.columns(), &self.labels)?;
        let fits = self.base_margin.is_none() || schema.outputs() == self.schema.outputs();
        ensure!(fits, Data, "the base_margin is for another number of classes");
        Ok(Self { schema, binned: Mutex::default(), ..self })
    }

    /// Makes the native engine split at these cuts instead of finding its own.
    pub fn with_cuts(self, cuts: Cuts) -> Result<Self> {
        cuts.check_features(self.features.columns())?;
        Ok(Self { given_cuts: Some(cuts), binned: Mutex::default(), ..self })
    }

    /// The features.
    pub fn features(&self) -> &Features<'a> {
        &self.features
    }

    /// The labels.
    pub fn labels(&self) -> &[f32] {
        &self.labels
    }

    /// The weights, if any.
    pub fn weights(&self) -> Option<&[f32]> {
        self.weights.as_deref()
    }

    /// The groups, if any.
    pub fn groups(&self) -> Option<&[u32]> {
        self.groups.as_deref()
    }

    /// The times, if any.
    pub fn times(&self) -> Option<&[f64]> {
        self.times.as_deref()
    }

    /// The base margins, if any.
    pub fn base_margin(&self) -> Option<&[f32]> {
        self.base_margin.as_deref()
    }

    /// The number of a row's class, or of the one that its label is nearer to.
    pub(crate) fn class_of(&self, row: usize) -> usize {
        self.labels[row].round() as usize
    }

    /// How many rows that count each class has.
    pub(crate) fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.schema.classes.len()];
        let counted = (0..self.labels.len()).filter(|&row| self.weights().is_none_or(|weights| weights[row] > 0.0));
        counted.for_each(|row| counts[self.class_of(row)] += 1);
        counts
    }

    /// Each class's total of the training weights. It is an error unless two are above zero.
    pub(crate) fn class_totals(&self) -> Result<Vec<f64>> {
        let (weights, mut totals) = (self.training_weights(), vec![0.0; self.schema.classes.len()]);
        if self.schema.outputs() == 1 {
            return class_weights(&self.labels, weights).map(Vec::from);
        }
        for (row, &label) in self.labels.iter().enumerate() {
            totals[label as usize] += weights.map_or(1.0, |weights| f64::from(weights[row]));
        }
        ensure!(
            totals.iter().filter(|&&total| total > 0.0).count() > 1,
            Data,
            "the rows that count hold only one class"
        );
        Ok(totals)
    }

    /// The weights that a fit uses. `min_child_weight` and `reg_lambda` count in rows, so against weights that add up to
    /// 1 they would allow no split.
    pub(crate) fn training_weights(&self) -> Option<&[f32]> {
        let weights = self.weights()?;
        let scaled = self.scaled.get_or_init(|| {
            let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
            let mean = weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / counted as f64;
            (mean < 1.0).then(|| weights.iter().map(|&weight| (f64::from(weight) / mean) as f32).collect())
        });
        Some(scaled.as_deref().unwrap_or(weights))
    }

    /// The names and categories.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// A copy of the given rows, such as one fold of a cross-validation.
    pub fn select_rows(&self, rows: &[u32], threads: Threads) -> Result<Dataset<'static>> {
        let Features::Host(matrix) = &self.features else {
            return Err(crate::Error::Data("rows can be selected only from features in host memory".into()));
        };
        self.with_rows(matrix.select_rows(rows, threads)?, rows)
    }

    /// The given rows' labels and weights, with features that hold just those rows.
    pub(crate) fn with_rows(&self, features: impl Into<Features<'static>>, rows: &[u32]) -> Result<Dataset<'static>> {
        fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let mut selected = Dataset::of_schema(features, pick(&self.labels, rows), self.schema.clone())?;
        let of_each_output = |all: &[f32]| all.chunks(self.labels.len()).flat_map(|own| pick(own, rows)).collect();
        selected.base_margin = self.base_margin().map(of_each_output);
        selected.groups = self.groups().map(|groups| pick(groups, rows).into());
        selected.times = self.times().map(|times| pick(times, rows).into());
        self.weights().into_iter().try_fold(selected, |selected, weights| selected.with_weights(pick(weights, rows)))
    }

    /// The same rows with no copy of their features, of which only the given ones count.
    pub(crate) fn only(&self, rows: &[u32]) -> Result<Dataset<'_>> {
        let mut weights = vec![0.0; self.labels.len()];
        let own = self.training_weights();
        rows.iter().for_each(|&row| weights[row as usize] = own.map_or(1.0, |own| own[row as usize]));
        let features = match &self.features {
            Features::Host(matrix) => Features::Host(matrix.borrowed()),
            Features::Cuda(array) => Features::Cuda(*array),
        };
        let part = Dataset::of_schema(features, self.labels(), self.schema.clone())?.with_weights(weights)?;
        Ok(Dataset { given_cuts: self.given_cuts.clone(), base_margin: self.base_margin().map(Cow::from), ..part })
    }

    pub(crate) fn given_cuts(&self) -> Option<&Cuts> {
        self.given_cuts.as_ref()
    }

    /// The binned form of `matrix`, which is this data set's own. It is sparse if it may be, and that pays.
    pub(crate) fn bins(
        &self,
        matrix: &Matrix,
        max_bin: usize,
        may_be_sparse: bool,
        threads: Threads,
    ) -> Result<Binned> {
        let count = may_be_sparse.then(|| matrix.few_entries()).flatten();
        // The lock is not held while binning: a worker that waits inside it may pick up another fit of this data.
        let cache = || self.binned.lock().unwrap_or_else(PoisonError::into_inner);
        let suits =
            |(made_for, bins): &&(_, _)| *made_for == max_bin && matches!(bins, Binned::Sparse(_)) == count.is_some();
        if let Some((_, bins)) = cache().as_ref().filter(suits) {
            return Ok(bins.clone());
        }
        // What the cells or the entries take, and what a fit holds for each row and each feature.
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let of_entries = |count: usize| 16 * (count + 2 * rows + columns) + 400 * columns.min(count);
        check_room(count.map_or(2 * (rows + 256) * (columns + 16), of_entries))?;
        let (given, weights, schema) = (self.given_cuts.clone(), self.training_weights(), &self.schema);
        let bins = if count.is_some() {
            let entries = Entries::of(matrix, threads)?;
            let cuts = given.unwrap_or_else(|| Cuts::of_entries(&entries, weights, schema, max_bin, threads));
            Binned::Sparse(SparseBins::new(entries, cuts, threads)?.into())
        } else {
            let cuts = given.map_or_else(|| Cuts::find(matrix, weights, schema, max_bin, threads), Ok)?;
            Binned::Dense(Bins::new(matrix, cuts, threads)?.into())
        };
        *cache() = Some((max_bin, bins.clone()));
        Ok(bins)
    }
}

fn check_schema(schema: &Schema, features: usize, labels: &[f32]) -> Result<()> {
    schema.check(features)?;
    if schema.outputs() > 1 { check_classes(labels, None, schema.outputs()) } else { check_labels(labels, None) }
}
