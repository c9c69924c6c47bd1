//! The margins of an evaluation set, on the device that scores it.

use std::borrow::Cow;

use super::gpu::{self, EvalRows, Scoring};
use crate::metrics::Totals;
use crate::model::Forest;
use crate::{Backend, Dataset, Features, Result, Threads};

pub(crate) enum EvalMargins {
    /// Every row is still at this margin.
    Base(f32),
    Host(Vec<f32>),
    Cuda(Box<EvalRows>),
}

impl EvalMargins {
    /// Adds a forest's output for the set's rows. The first call moves them to the backend, if it can score them.
    pub fn add(&mut self, forest: &Forest, set: &Dataset, backend: &Backend, threads: Threads) -> Result<()> {
        match (&mut *self, set.features()) {
            (&mut Self::Base(margin), _) => {
                let rows = backend.cuda().map(|card| EvalRows::new(card, set, margin, threads)).transpose()?.flatten();
                *self =
                    rows.map_or_else(|| Self::Host(vec![margin; set.labels().len()]), |rows| Self::Cuda(rows.into()));
                self.add(forest, set, backend, threads)
            }
            (Self::Host(margins), Features::Host(matrix)) => forest.add_margins(matrix, margins, threads, &|| Ok(())),
            (Self::Host(margins), Features::Cuda(array)) => gpu::add_margins(forest, array, margins),
            (Self::Cuda(rows), _) => rows.add(forest),
        }
    }

    /// The margins of the set's `rows` rows.
    pub fn on_host(&self, rows: usize) -> Result<Cow<'_, [f32]>> {
        Ok(match self {
            &Self::Base(margin) => vec![margin; rows].into(),
            Self::Host(margins) => margins.into(),
            Self::Cuda(rows) => rows.margins()?.into(),
        })
    }

    /// The margins of all outputs, one after another.
    pub fn joined(outputs: &[Self], rows: usize) -> Result<Cow<'_, [f32]>> {
        let mut each = outputs.iter().map(|own| own.on_host(rows)).collect::<Result<Vec<_>>>()?;
        Ok(if each.len() == 1 { each.remove(0) } else { each.concat().into() })
    }

    /// What the metrics follow from, if a device holds the margins.
    pub fn totals(&self, scoring: &Scoring) -> Result<Option<Totals>> {
        if let Self::Cuda(rows) = self { rows.totals(scoring).map(Some) } else { Ok(None) }
    }
}
