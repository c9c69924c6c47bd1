//! What the round loop and an engine give each other.

use super::start::Start;
use crate::backend::EvalMargins;
use crate::loss::{Calibration, MarginSummary};
use crate::model::Document;
use crate::tree::FeatureConstraints;
use crate::{Backend, CalibrationMethod, Dataset, Loss, Params, Result};

/// What the round loop asks of an engine.
pub(crate) trait Booster {
    /// Adds one round's trees, and brings the margins of each evaluation set's outputs up to date. Where
    /// [`Setup::calibrates`] says so, it returns the calibration of the model so far.
    fn boost(&mut self, round: usize, eval_margins: &mut [EvalMargins]) -> Result<Option<Calibration>>;
    /// Notes that the model, as it is now, is the best so far.
    fn mark_best(&mut self) -> Result<()>;
    /// The model as it was last marked, or else as it is now.
    fn finish(self: Box<Self>) -> Result<Document>;
}

/// The round loop, as an engine is handed it.
pub(crate) type RoundLoop<'a> = &'a mut dyn FnMut(Box<dyn Booster + '_>) -> Result<Document>;

/// An engine: it makes a booster, and gives it to the round loop.
pub(crate) type RunEngine = fn(&Setup, &Backend, RoundLoop) -> Result<Document>;

/// What an engine starts from. The parameters are resolved.
pub(crate) struct Setup<'a> {
    pub params: &'a Params,
    pub data: &'a Dataset<'a>,
    pub eval_sets: &'a [&'a Dataset<'a>],
    pub constraints: &'a FeatureConstraints,
    pub loss: Loss,
    /// Those of more than two classes, if they have any.
    pub class_weights: &'a [f64],
    /// The training weights, times those.
    pub weights: Option<&'a [f32]>,
    pub start: &'a Start,
    /// What [`Start::margins`] gives for the training rows, and then for each evaluation set.
    pub start_margins: &'a [Option<Vec<f32>>],
    /// The weighted share of positives.
    pub(super) rate: f64,
    /// The model's threshold.
    pub(super) threshold: Option<f64>,
    /// Whether the probabilities of every round are needed, and not only those of the last.
    pub(super) watches_probabilities: bool,
}

impl Setup<'_> {
    /// The same fit, on other features of the same rows.
    pub fn with_data<'b>(
        &'b self,
        data: &'b Dataset<'b>,
        eval_sets: &'b [&'b Dataset<'b>],
        constraints: &'b FeatureConstraints,
    ) -> Setup<'b> {
        Setup { data, eval_sets, constraints, ..*self }
    }

    pub fn outputs(&self) -> usize {
        self.data.schema().outputs()
    }

    /// Whether the training margins must be calibrated after this round. Those of more than two classes wait for the
    /// end.
    pub fn calibrates(&self, round: usize) -> bool {
        let is_needed =
            self.params.calibration == CalibrationMethod::Auto && !self.loss.is_logistic() && self.outputs() == 1;
        is_needed && (self.watches_probabilities || round + 1 == self.params.n_estimators)
    }

    /// The calibration of the training rows' margins.
    pub fn calibration(&self, margins: &MarginSummary) -> Calibration {
        match self.start.line {
            Some(line) => line.at_rate(&self.loss, margins, self.rate),
            None => Calibration::fit(&self.loss, margins, self.rate),
        }
    }
}
