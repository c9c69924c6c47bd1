//! The margins that a fit starts from: a constant, an earlier model's, or the user's base margins.

use crate::error::ensure;
use crate::loss::{Calibration, MarginSummary, base_margin, clamp_base_score, sigmoid};
use crate::model::Document;
use crate::{CalibrationMethod, Dataset, Loss, Model, Params, Result, Schema};

pub(crate) struct Start {
    /// The sigmoid of the margin that every row starts from, unless [`margins`](Self::margins) gives others.
    pub base_score: f32,
    /// What each output's first tree must hold besides its own leaves.
    intercepts: Vec<f64>,
    /// The model to go on from, as its loss left it.
    earlier: Option<Model>,
    /// Where the rows have base margins: the line from the loss's margins to their log-odds. It is fixed beforehand,
    /// because a calibration may not scale them.
    pub line: Option<Calibration>,
}

impl Start {
    /// `totals` are the classes' weights in the data, and `class_weights` those of the loss.
    pub fn new(
        params: &Params,
        data: &Dataset,
        (loss, class_weights): (Loss, &[f64]),
        totals: &[f64],
        init_model: Option<&Model>,
    ) -> Result<Self> {
        let mut start = Self { base_score: 0.5, intercepts: Vec::new(), earlier: None, line: None };
        let is_raw = params.calibration == CalibrationMethod::None || loss.is_logistic() && class_weights.is_empty();
        for (given, is_given) in [("init_model", init_model.is_some()), ("base_margin", data.base_margin().is_some())] {
            let mut own = ["booster", "num_parallel_tree", "rate_drop", "one_drop"].into_iter();
            let other =
                own.find(|name| params.xgboost_params.contains_key(*name)).or(params.base_score.map(|_| "base_score"));
            ensure!(
                !is_given || other.is_none(),
                Parameter,
                "{given} cannot be used with {}",
                other.unwrap_or_default()
            );
        }
        if let [negative, positive] = *totals {
            start.base_score = clamp_base_score(
                params.base_score.unwrap_or_else(|| sigmoid(loss.intercept_for([negative, positive]))),
            );
            let only_margin = MarginSummary::from_sums([[base_margin(start.base_score).into(), 1.0]].into_iter());
            let tangent = || Calibration::fit(&loss, &only_margin, positive / (negative + positive));
            start.line = data.base_margin().map(|_| if is_raw { Calibration::IDENTITY } else { tangent() });
        } else if data.base_margin().is_some() {
            ensure!(
                is_raw,
                Parameter,
                "with more than two classes, base_margin needs focal_gamma=0 and no class_weight, or calibration=\"none\""
            );
            start.line = Some(Calibration::IDENTITY);
        } else if init_model.is_none() {
            let weighted =
                totals.iter().enumerate().map(|(class, total)| total * class_weights.get(class).unwrap_or(&1.0));
            start.intercepts = loss.softmax_intercepts(&weighted.collect::<Vec<_>>());
        }
        if let Some(model) = init_model {
            let mut earlier = model.to_continue(data.schema(), data.features().columns())?;
            earlier.set_threads(params.threads());
            (start.base_score, start.earlier) = (earlier.base_score(), Some(earlier));
        }
        if start.line.is_some() {
            // XGBoost drops the base score where it is given base margins.
            start.intercepts = start.earlier.iter().map(|earlier| earlier.base_margin().into()).collect();
            start.base_score = 0.5;
        }
        Ok(start)
    }

    /// The rounds of the earlier model.
    pub fn rounds(&self) -> usize {
        self.earlier.as_ref().map_or(0, |model| model.trees().len() / model.outputs())
    }

    /// The margins of some rows before the first new tree, unless they all follow from the base score.
    pub fn margins(&self, name: &str, set: &Dataset) -> Result<Option<Vec<f32>>> {
        let is_alike = set.base_margin().is_some() == self.line.is_some();
        ensure!(is_alike, Data, "the training rows and {name} must both have a base_margin, or neither");
        let rows = set.labels().len();
        let mut margins = match (&self.earlier, set.base_margin()) {
            (Some(model), _) => model.margins(set.features())?,
            (None, Some(given)) => vec![0.0; given.len()],
            (None, None) => {
                self.intercepts.iter().flat_map(|&margin| std::iter::repeat_n(margin as f32, rows)).collect()
            }
        };
        if let Some((line, given)) = self.line.zip(set.base_margin()) {
            margins.iter_mut().zip(given).for_each(|(margin, &base)| *margin += line.undo(base));
        }
        Ok(Some(margins).filter(|margins| !margins.is_empty()))
    }

    /// The whole model, from the new trees and the calibration of the training margins.
    pub fn model(
        &self,
        mut new: Document,
        loss: Loss,
        calibration: Option<Calibration>,
        schema: &Schema,
    ) -> Result<Model> {
        if let Some(earlier) = &self.earlier {
            let trees = [earlier.trees(), new.learner.gradient_booster.trees().unwrap_or_default()].concat();
            new = Document::from_trees(trees, earlier.features(), earlier.outputs());
        }
        if !self.intercepts.is_empty() {
            new.rescale(1.0, &self.intercepts);
        }
        let schema = self.earlier.as_ref().map_or(schema, Model::schema).clone();
        let (Some(line), Some(Calibration { slope, intercept }), 1) = (self.line, calibration, schema.outputs()) else {
            return Model::from_training(new, loss, self.base_score, calibration, schema);
        };
        Model::from_training(new, loss, self.base_score, None, schema)?
            .recalibrated(Calibration { slope, intercept: 0.0 }, &[intercept - line.intercept])
    }
}
