//! XGBoost's model, in JSON or UBJSON. What focalboost does not interpret is carried along unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{XgboostTree, ubjson};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Document {
    pub learner: Learner,
    version: [u32; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learner {
    pub attributes: BTreeMap<String, String>,
    pub feature_names: Vec<String>,
    pub feature_types: Vec<String>,
    pub gradient_booster: GradientBooster,
    pub learner_model_param: BTreeMap<String, String>,
    pub objective: Value,
}

/// Trees or linear weights. XGBoost 3.2 nests a dart model's trees in `gbtree`; later versions do not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct GradientBooster {
    #[serde(skip_serializing_if = "Option::is_none")]
    gbtree: Option<Box<GradientBooster>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Contents>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight_drop: Option<Vec<f32>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Contents {
    #[serde(skip_serializing_if = "Option::is_none")]
    trees: Option<Arc<[XgboostTree]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight_drop: Option<Vec<f32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<Vec<f32>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl GradientBooster {
    fn contents(&self) -> Option<&Contents> {
        self.gbtree.as_deref().unwrap_or(self).model.as_ref()
    }

    pub fn trees(&self) -> Option<&[XgboostTree]> {
        self.contents()?.trees.as_deref()
    }

    /// The factor on each tree of a model trained with dropout.
    pub fn tree_weights(&self) -> Option<&[f32]> {
        self.weight_drop.as_deref().or(self.contents()?.weight_drop.as_deref())
    }

    /// A linear model's weight for each feature, then its bias.
    pub fn linear_weights(&self) -> Option<&[f32]> {
        self.contents()?.weights.as_deref()
    }

    /// XGBoost 3.2 would silently ignore tree weights where later versions write them, while all read its own form.
    pub fn nest_dropout(&mut self) {
        if let Some(weights) = self.model.as_mut().and_then(|model| model.weight_drop.take()) {
            let trees = Box::new(std::mem::take(self));
            *self = Self { gbtree: Some(trees), model: None, name: "dart".into(), weight_drop: Some(weights) };
        }
    }
}

impl Document {
    /// Reads either encoding.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let damaged = |error: &dyn std::error::Error| Error::DamagedModel(error.to_string());
        if ubjson::recognises(bytes) {
            ubjson::from_slice(bytes).map_err(|error| damaged(&error))
        } else {
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
                .map_err(|error| damaged(&error))
        }
    }

    pub fn to_ubjson(&self) -> Vec<u8> {
        let mut rest = self.clone();
        let booster = &mut rest.learner.gradient_booster;
        let contents = booster.gbtree.as_mut().map_or(&mut booster.model, |nested| &mut nested.model);
        let trees = contents.as_mut().and_then(|contents| contents.trees.as_mut()).map(std::mem::take);
        ubjson::to_vec(&json!(rest), &trees.unwrap_or_default())
    }

    pub fn from_trees(trees: Vec<XgboostTree>, features: usize) -> Self {
        let count = trees.len();
        let rest = Map::from_iter([
            ("gbtree_model_param".into(), json!({"num_parallel_tree": "1", "num_trees": count.to_string()})),
            ("iteration_indptr".into(), Value::from_iter(0..=count)),
            ("tree_info".into(), vec![0; count].into()),
        ]);
        let model = Some(Contents { trees: Some(trees.into()), rest, ..Contents::default() });
        let shape = [("boost_from_average", 0), ("num_class", 0), ("num_feature", features), ("num_target", 1)];
        let learner = Learner {
            attributes: BTreeMap::new(),
            feature_names: Vec::new(),
            feature_types: Vec::new(),
            gradient_booster: GradientBooster { model, name: "gbtree".into(), ..GradientBooster::default() },
            learner_model_param: shape.map(|(name, value)| (name.into(), value.to_string())).into(),
            objective: json!({"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}),
        };
        Self { learner, version: [3, 2, 0] }
    }

    /// One of the numbers that XGBoost writes as text, in brackets or not.
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        let text = self.learner.learner_model_param.get(name);
        let number = text.and_then(|text| text.trim_matches(['[', ']']).parse().ok());
        number.ok_or_else(|| Error::DamagedModel(format!("{name} is missing or is not a number")))
    }
}
