//! Trained models: XGBoost's format with our attributes, and prediction from it.

mod attributes;
mod binned;
mod calibrated;
mod categories;
mod continued;
mod document;
mod explain;
mod forest;
mod importance;
mod linear;
mod set_splits;
mod shap;
mod sparse;
mod ubjson;
mod walk;
mod xgboost_tree;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use attributes::{Attributes, FORMAT_VERSION};
pub(crate) use document::Document;
pub use forest::Forest;
pub(crate) use forest::Node;
pub use importance::Importance;
use serde_json::{Map, Value};
pub(crate) use set_splits::SetSplit;
pub use xgboost_tree::XgboostTree;

use crate::data::FileLayout;
use crate::error::ensure;
use crate::loss::Calibration;
use crate::{Error, Loss, Matrix, Result, Schema, Threads};

/// The largest model file.
pub const MAX_MODEL_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug)]
enum Predictor {
    /// A forest for each output.
    Trees(Arc<[Forest]>),
    Linear(linear::Linear),
}

/// A trained classifier. Saved, it is an ordinary XGBoost model.
#[derive(Clone, Debug)]
pub struct Model {
    document: Document,
    attributes: Attributes,
    loss: Loss,
    base_margin: f32,
    features: usize,
    predictor: Predictor,
    threads: Threads,
}

impl Model {
    /// The model of an engine's trees, which started from `base_score`.
    pub(crate) fn from_training(
        mut document: Document,
        loss: Loss,
        base_score: f32,
        calibration: Option<Calibration>,
        schema: Schema,
    ) -> Result<Self> {
        let features: usize = document.number("num_feature")?;
        // The trees of more than two classes hold their own start, since only XGBoost 3.1 and later take one for each.
        document.calibrate(
            if schema.outputs() > 1 { 0.0 } else { base_score },
            calibration.unwrap_or(Calibration::IDENTITY),
        );
        document.set_categories(categories::container(&schema, features));
        let learner = &mut document.learner;
        learner.gradient_booster.nest_dropout();
        // XGBoost's Python package refuses data with other names than these, and data whose names repeat or hold []<.
        let distinct =
            |names: &Vec<String>| names.iter().collect::<std::collections::HashSet<_>>().len() == names.len();
        let usable = |names: &Vec<String>| distinct(names) && !names.iter().any(|name| name.contains(['[', ']', '<']));
        learner.feature_names = schema.feature_names.clone().filter(usable).unwrap_or_default();
        let kind = |feature| if schema.categories.contains_key(&feature) { "c" } else { "float" }.to_owned();
        learner.feature_types = (0..if schema.categories.is_empty() { 0 } else { features }).map(kind).collect();
        let (focal_gamma, imbalance_alpha) = (loss.focal_gamma(), loss.imbalance_alpha());
        Self::new(
            document,
            Attributes {
                format_version: FORMAT_VERSION,
                focal_gamma,
                focal_gamma_negative: (!loss.is_symmetric()).then(|| loss.focal_gamma_negative()),
                imbalance_alpha,
                schema,
                threshold: None,
                file_layout: None,
                calibration,
                shifts: Vec::new(),
                class_weights: Vec::new(),
                params: Map::new(),
            },
        )
    }

    fn new(document: Document, attributes: Attributes) -> Result<Self> {
        let damaged = |error: Error| Error::DamagedModel(error.to_string());
        let (features, outputs): (usize, _) = (document.number("num_feature")?, attributes.schema.outputs());
        crate::data::check_shape(0, features).map_err(damaged)?;
        attributes.schema.check(features).map_err(damaged)?;
        let base_margin = document.base_margin(outputs)?;
        let booster = &document.learner.gradient_booster;
        let predictor = match (booster.trees(), booster.linear_weights()) {
            (Some(trees), _) => {
                let (weights, mut by_output) = (booster.tree_weights(), vec![Vec::new(); outputs]);
                let are_alike = weights.is_none_or(|weights| weights.len() == trees.len());
                ensure!(are_alike, DamagedModel, "the trees and their weights differ in number");
                for (at, (tree, output)) in trees.iter().zip(booster.tree_outputs()).enumerate() {
                    by_output[output.min(outputs - 1)].push((tree, weights.map_or(1.0, |weights| weights[at])));
                }
                let forests = by_output.into_iter().map(|trees| Forest::weighted(trees, features));
                Predictor::Trees(forests.collect::<Result<_>>()?)
            }
            (_, Some(weights)) if outputs == 1 => Predictor::Linear(linear::Linear::new(weights, features)?),
            _ => return Err(Error::DamagedModel("it has neither trees nor weights".into())),
        };
        document.check_counts(features, outputs)?;
        let fits =
            [&attributes.shifts, &attributes.class_weights].iter().all(|each| [0, outputs].contains(&each.len()));
        ensure!(fits, DamagedModel, "its calibration or its class weights are for another number of classes");
        let loss = Loss::new(attributes.focal_gamma, attributes.imbalance_alpha)
            .and_then(|loss| loss.with_focal_gamma_negative(attributes.focal_gamma_negative))
            .map_err(damaged)?;
        let is_rising = attributes.calibration.is_none_or(|calibration| calibration.slope > 0.0);
        ensure!(is_rising, DamagedModel, "the slope of its calibration is not positive");
        let threshold = attributes.threshold;
        let mut model = Self { document, attributes, loss, base_margin, features, predictor, threads: Threads::all() };
        model.set_threshold(threshold).map_err(damaged)?;
        Ok(model)
    }

    /// Reads what [`to_json`](Self::to_json) or [`to_ubjson`](Self::to_ubjson) wrote, also after XGBoost has loaded
    /// and saved it again.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let document = Document::parse(json)?;
        let attributes = Attributes::read(&document)?;
        Self::new(document, attributes)
    }

    /// The model in XGBoost's JSON format.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.document).expect("every key is a string")
    }

    /// The same in Universal Binary JSON, which is much quicker to write and read.
    pub fn to_ubjson(&self) -> Vec<u8> {
        self.document.to_ubjson()
    }

    /// Reads a model file in either encoding, whatever it is called.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = std::fs::File::open(path).map_err(Error::io(path))?;
        let size = file.metadata().map_err(Error::io(path))?.len();
        ensure!(size <= MAX_MODEL_BYTES, Data, "{} is larger than the limit for a model, 4 GiB", path.display());
        let mut json = Vec::new();
        crate::memory::try_reserve(&mut json, size as usize + 1)?;
        file.take(MAX_MODEL_BYTES).read_to_end(&mut json).map_err(Error::io(path))?;
        Self::from_json(&json)
    }

    /// Writes a model file: in UBJSON if its name ends in `.ubj`, as XGBoost then expects, and else in JSON. If that
    /// fails, a file that was there is still whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let is_binary = path.as_ref().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ubj"));
        let json = if is_binary { self.to_ubjson() } else { self.to_json() };
        ensure!(json.len() as u64 <= MAX_MODEL_BYTES, Data, "the model is larger than the limit, 4 GiB");
        crate::files::write_atomically(path.as_ref(), &json)
    }

    /// The loss whose [`probability`](Loss::probability) reads its margins. That is the logistic loss, except in a file
    /// of format 1, where it is the training loss.
    pub fn loss(&self) -> Loss {
        if self.attributes.format_version == 1 { self.loss } else { Loss::LOGISTIC }
    }

    /// The loss that it was trained on, with `scale_pos_weight` in its alpha.
    pub fn training_loss(&self) -> Loss {
        self.loss
    }

    /// What was folded into its leaves to make its margins log-odds; none if they are as the loss left them.
    pub fn calibration(&self) -> Option<Calibration> {
        self.attributes.calibration
    }

    /// The parameters of its fit by name, apart from those about the machine. A file of format 1 has none.
    pub fn params(&self) -> &Map<String, Value> {
        &self.attributes.params
    }

    /// Adds to the stored parameters.
    pub fn add_params(&mut self, params: Map<String, Value>) {
        self.attributes.params.extend(params);
        self.attributes.write(&mut self.document);
    }

    /// Its feature names, categories and classes.
    pub fn schema(&self) -> &Schema {
        &self.attributes.schema
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.features
    }

    /// Its trees; none if it is linear.
    pub fn trees(&self) -> &[XgboostTree] {
        self.document.learner.gradient_booster.trees().unwrap_or_default()
    }

    /// The margins that it gives a row: 1 for two classes, and else one for each. A table of them holds all the rows of
    /// one output after another.
    pub fn outputs(&self) -> usize {
        self.schema().outputs()
    }

    /// Each output's trees, laid out for prediction; none if it is linear.
    pub fn forests(&self) -> &[Forest] {
        match &self.predictor {
            Predictor::Trees(forests) => forests,
            Predictor::Linear(_) => &[],
        }
    }

    /// The one forest of a model of two classes, unless it is linear.
    pub fn forest(&self) -> Option<&Forest> {
        self.forests().first().filter(|_| self.outputs() == 1)
    }

    /// With more than two classes, the weights that they were trained with, if any. A row is predicted to be of the
    /// class whose probability times its weight is greatest.
    pub fn class_weights(&self) -> &[f64] {
        &self.attributes.class_weights
    }

    pub(crate) fn set_class_weights(&mut self, weights: Vec<f64>) {
        self.attributes.class_weights = weights;
        self.attributes.write(&mut self.document);
    }

    /// The number of each row's predicted class, from its probabilities.
    pub fn classes_of(&self, probabilities: &[f32]) -> Vec<u32> {
        match self.outputs() {
            1 => probabilities.iter().map(|&probability| self.is_positive(probability).into()).collect(),
            outputs => likeliest(probabilities, outputs, self.class_weights()),
        }
    }

    /// The margin before the first tree.
    pub fn base_margin(&self) -> f32 {
        self.base_margin
    }

    /// The stored probability from which a row is predicted positive, if any.
    pub fn threshold(&self) -> Option<f64> {
        self.attributes.threshold
    }

    /// The threshold of a model that was given none.
    pub fn default_threshold(&self) -> Option<f64> {
        default_threshold(self.loss, self.calibration().is_some())
    }

    /// Stores a threshold, or goes back to [the default](Self::default_threshold).
    pub fn set_threshold(&mut self, threshold: Option<f64>) -> Result<()> {
        check_threshold(threshold, self.outputs())?;
        self.attributes.threshold = threshold.or(self.default_threshold());
        self.attributes.write(&mut self.document);
        Ok(())
    }

    /// Where its features stood in the file that it was trained on, if it came from one.
    pub fn file_layout(&self) -> Option<&FileLayout> {
        self.attributes.file_layout.as_ref()
    }

    /// Stores the layout of the training file.
    pub fn set_file_layout(&mut self, layout: FileLayout) {
        self.attributes.file_layout = Some(layout);
        self.attributes.write(&mut self.document);
    }

    /// Whether a row of this probability is predicted positive: from the stored threshold on, or else above one half.
    pub fn is_positive(&self, probability: f32) -> bool {
        is_positive(probability, self.threshold())
    }

    /// Sets the threads that prediction uses. They are those of `n_jobs` after a fit, and all after loading.
    pub fn set_threads(&mut self, threads: Threads) {
        self.threads = threads;
    }

    pub(crate) fn threads(&self) -> Threads {
        self.threads
    }

    /// Adds the output of the trees or weights to the margins.
    pub(crate) fn add_margins(
        &self,
        matrix: &Matrix,
        margins: &mut [f32],
        threads: Threads,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        match &self.predictor {
            Predictor::Trees(forests) => {
                let rows = matrix.rows();
                let mut each = forests.iter().enumerate();
                each.try_for_each(|(at, forest)| {
                    forest.add_margins(matrix, &mut margins[at * rows..][..rows], threads, go_on)
                })
            }
            Predictor::Linear(linear) => linear.add_margins(matrix, margins, threads),
        }
    }

    /// One row's margin in a model of two classes, with no allocation and no threads.
    pub fn margin_of_row(&self, row: &[f32]) -> Result<f32> {
        check_columns(row.len(), self.features)?;
        ensure!(self.outputs() == 1, Data, "a row has {} margins, not one", self.outputs());
        match &self.predictor {
            Predictor::Trees(forests) => Ok(forests[0].add_row(row, self.base_margin)),
            Predictor::Linear(linear) => linear.add_row(row, self.base_margin),
        }
    }

    /// Whether it has trees and none of them splits.
    pub(crate) fn is_constant(&self) -> bool {
        !self.forests().is_empty() && self.forests().iter().all(|forest| forest.nodes().len() == forest.roots().len())
    }
}

pub(crate) fn check_columns(columns: usize, expected: usize) -> Result<()> {
    ensure!(columns == expected, Data, "there are {columns} features, but the model was trained on {expected}");
    Ok(())
}

/// Calibration takes the class weight out of the probabilities, so the threshold carries it: a missed positive costs
/// alpha false alarms.
pub(crate) fn default_threshold(loss: Loss, is_calibrated: bool) -> Option<f64> {
    (is_calibrated && loss.imbalance_alpha() != 1.0).then(|| 1.0 / (1.0 + loss.imbalance_alpha()))
}

/// Whether a probability is predicted positive: from the threshold on, or without one, above one half.
pub fn is_positive(probability: f32, threshold: Option<f64>) -> bool {
    threshold.map_or(probability > 0.5, |threshold| f64::from(probability) >= threshold)
}

/// For each row, the first class whose probability times its weight, if there are weights, is greatest.
pub(crate) fn likeliest(probabilities: &[f32], classes: usize, weights: &[f64]) -> Vec<u32> {
    let rows = probabilities.len() / classes;
    let score =
        |row: usize, class: usize| f64::from(probabilities[class * rows + row]) * weights.get(class).unwrap_or(&1.0);
    let best =
        |row| (1..classes).fold(0, |best, class| if score(row, class) > score(row, best) { class } else { best });
    (0..rows).map(|row| best(row) as u32).collect()
}

/// Refuses a threshold that a model of this many outputs cannot store.
pub(crate) fn check_threshold(threshold: Option<f64>, outputs: usize) -> Result<()> {
    if let Some(threshold) = threshold {
        check_two_classes(outputs)?;
        ensure!((0.0..=1.0).contains(&threshold), Parameter, "threshold must be from 0 to 1, not {threshold}");
    }
    Ok(())
}

/// Refuses a threshold for a model of several outputs, which has more than two classes.
pub fn check_two_classes(outputs: usize) -> Result<()> {
    ensure!(outputs == 1, Parameter, "a threshold needs two classes, and there are {outputs}");
    Ok(())
}
