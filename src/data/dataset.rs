//! Features with their labels, weights and names: what training takes.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Bins, CudaArray, Cuts, Matrix, Schema, check_shape};
use crate::error::ensure;
use crate::loss::check_labels;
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

/// Rows to train or evaluate on. It keeps its binned form, so that later fits with the same `max_bin` skip binning.
pub struct Dataset<'a> {
    features: Features<'a>,
    labels: Cow<'a, [f32]>,
    weights: Option<Cow<'a, [f32]>>,
    schema: Schema,
    given_cuts: Option<Cuts>,
    binned: Mutex<Option<(usize, Arc<Bins>)>>,
}

impl<'a> Dataset<'a> {
    /// Features with one label each: 1 for the positive class, 0 for the negative, or a value between.
    pub fn new(features: impl Into<Features<'a>>, labels: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let (features, labels) = (features.into(), labels.into());
        let rows = features.rows();
        check_shape(rows, features.columns())?;
        ensure!(rows > 0, Data, "there are no rows");
        ensure!(rows == labels.len(), Data, "the lengths differ: there are {rows} rows but {} labels", labels.len());
        check_labels(&labels, None)?;
        Ok(Self {
            features,
            labels,
            weights: None,
            schema: Schema::default(),
            given_cuts: None,
            binned: Mutex::default(),
        })
    }

    /// Adds row weights. They scale gradients, the intercept, the cuts and the metrics.
    pub fn with_weights(self, weights: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let weights = weights.into();
        check_labels(&self.labels, Some(&weights))?;
        ensure!(
            weights.iter().any(|&weight| weight > 0.0),
            Data,
            "all weights are zero; at least one must be non-zero"
        );
        Ok(Self { weights: Some(weights), binned: Mutex::default(), ..self })
    }

    /// Adds names and categories.
    pub fn with_schema(self, schema: Schema) -> Result<Self> {
        schema.check(self.features.columns())?;
        Ok(Self { schema, binned: Mutex::default(), ..self })
    }

    /// Makes the native engine split at these cuts instead of finding its own.
    pub fn with_cuts(self, cuts: Cuts) -> Result<Self> {
        let columns = self.features.columns();
        let fits = cuts.columns().iter().all(|column| column.feature < columns);
        ensure!(fits, Data, "the cuts are for more than the {columns} features of the data");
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
        let pick = |values: &[f32]| rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>();
        let selected = Dataset::new(features, pick(&self.labels))?.with_schema(self.schema.clone())?;
        match self.weights() {
            Some(weights) => selected.with_weights(pick(weights)),
            None => Ok(selected),
        }
    }

    pub(crate) fn given_cuts(&self) -> Option<&Cuts> {
        self.given_cuts.as_ref()
    }

    /// The binned form of `matrix`, which is this data set's own.
    pub(crate) fn bins(&self, matrix: &Matrix, max_bin: usize, threads: Threads) -> Result<Arc<Bins>> {
        // The lock is not held while binning: a worker that waits inside it may pick up another fit of this data.
        let cache = || self.binned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bins)) = cache().as_ref().filter(|(made_for, _)| *made_for == max_bin) {
            return Ok(bins.clone());
        }
        // Two bytes a cell, and what a fit holds for each row and each feature.
        crate::memory::check_room(2 * (matrix.rows() + 256) * (matrix.columns() + 16))?;
        let cuts = match &self.given_cuts {
            Some(cuts) => cuts.clone(),
            None => Cuts::find(matrix, self.weights(), &self.schema, max_bin, threads)?,
        };
        let bins = Arc::new(Bins::new(matrix, cuts, threads)?);
        *cache() = Some((max_bin, bins.clone()));
        Ok(bins)
    }
}
