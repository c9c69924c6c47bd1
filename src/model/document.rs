//! XGBoost's model, in JSON or UBJSON. What focalboost does not interpret is carried along unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{XgboostTree, ubjson};
use crate::error::ensure;
use crate::loss::{Calibration, base_margin, clamp_base_score, sigmoid};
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

    fn contents_mut(&mut self) -> Option<&mut Contents> {
        self.gbtree.as_mut().map_or(&mut self.model, |nested| &mut nested.model).as_mut()
    }

    pub fn trees_mut(&mut self) -> &mut [XgboostTree] {
        self.contents_mut().and_then(|contents| contents.trees.as_mut()).map(Arc::make_mut).unwrap_or_default()
    }

    pub fn trees(&self) -> Option<&[XgboostTree]> {
        self.contents()?.trees.as_deref()
    }

    /// The output that each tree adds to. It is out of range where the file gives no number.
    pub fn tree_outputs(&self) -> Vec<usize> {
        let listed = self.contents().and_then(|contents| contents.rest.get("tree_info")?.as_array());
        listed
            .into_iter()
            .flatten()
            .map(|output| output.as_u64().map_or(usize::MAX, |output| output as usize))
            .collect()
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
        let contents = rest.learner.gradient_booster.contents_mut();
        let trees = contents.and_then(|contents| contents.trees.as_mut()).map(std::mem::take);
        ubjson::to_vec(&json!(rest), &trees.unwrap_or_default())
    }

    /// The outputs take turns among the trees.
    pub fn from_trees(mut trees: Vec<XgboostTree>, features: usize, outputs: usize) -> Self {
        let (count, classes) = (trees.len(), if outputs > 1 { outputs } else { 0 });
        trees.iter_mut().enumerate().for_each(|(id, tree)| tree.id = id);
        let rest = Map::from_iter([
            ("gbtree_model_param".into(), json!({"num_parallel_tree": "1", "num_trees": count.to_string()})),
            ("iteration_indptr".into(), Value::from_iter((0..=count).step_by(outputs))),
            ("tree_info".into(), (0..count).map(|id| id % outputs).collect()),
        ]);
        let model = Some(Contents { trees: Some(trees.into()), rest, ..Contents::default() });
        let shape = [("boost_from_average", 0), ("num_class", classes), ("num_feature", features), ("num_target", 1)];
        let learner = Learner {
            attributes: BTreeMap::new(),
            feature_names: Vec::new(),
            feature_types: Vec::new(),
            gradient_booster: GradientBooster { model, name: "gbtree".into(), ..GradientBooster::default() },
            learner_model_param: shape.map(|(name, value)| (name.into(), value.to_string())).into(),
            objective: match classes {
                0 => json!({"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}),
                _ => json!({"name": "multi:softprob", "softmax_multiclass_param": {"num_class": classes.to_string()}}),
            },
        };
        Self { learner, version: [3, 2, 0] }
    }

    /// Folds a calibration into the leaves, and into the base score that they were grown from.
    pub fn calibrate(&mut self, mut base_score: f32, calibration: Calibration) {
        if calibration != Calibration::IDENTITY {
            let start = calibration.apply(base_margin(base_score));
            base_score = clamp_base_score(sigmoid(start.into()));
            // A base score is an f32 from 1e-6 to 1 - 1e-6. The first tree, or the bias, takes what that cannot hold.
            let (booster, slope) = (&mut self.learner.gradient_booster, calibration.slope);
            let first_weight = booster.tree_weights().and_then(<[f32]>::first).map_or(1.0, |weight| *weight);
            let mut rest = f64::from((start - base_margin(base_score)) / first_weight);
            booster.trees_mut().iter_mut().for_each(|tree| tree.transform(slope, std::mem::take(&mut rest)));
            for weight in booster.contents_mut().into_iter().flat_map(|model| &mut model.weights).flatten().rev() {
                *weight = (slope * f64::from(*weight) + std::mem::take(&mut rest)) as f32;
            }
        }
        // Without brackets: XGBoost 2.1 silently misreads the bracketed form of later versions.
        self.learner.learner_model_param.insert("base_score".into(), format!("{base_score:E}"));
    }

    /// Multiplies the trees by `slope`, and adds a shift to the first tree of each output. The base score stays.
    pub fn rescale(&mut self, slope: f64, shifts: &[f64]) {
        let (booster, mut shifts) = (&mut self.learner.gradient_booster, shifts.to_vec());
        let (outputs, weights) = (booster.tree_outputs(), booster.tree_weights().unwrap_or_default().to_vec());
        for (at, (tree, output)) in booster.trees_mut().iter_mut().zip(outputs).enumerate() {
            let shift = shifts.get_mut(output).map_or(0.0, std::mem::take);
            tree.transform(slope, shift / weights.get(at).map_or(1.0, |&weight| f64::from(weight)));
        }
    }

    /// Gives the trees XGBoost's category container, if there is one.
    pub fn set_categories(&mut self, container: Option<Value>) {
        if let (Some(container), Some(Contents { trees: Some(_), rest, .. })) =
            (container, self.learner.gradient_booster.contents_mut())
        {
            rest.insert("cats".into(), container);
        }
    }

    /// Holds the counts that the file declares against what it has. XGBoost reserves memory by them unchecked.
    pub fn check_counts(&self, features: usize, outputs: usize) -> Result<()> {
        let Some(Contents { trees: Some(trees), rest, .. }) = self.learner.gradient_booster.contents() else {
            return Ok(());
        };
        let part = |name| rest.get(name).unwrap_or(&Value::Null);
        let declared = |name| part("gbtree_model_param")[name].as_str().and_then(|text| text.parse::<usize>().ok());
        let (groups, rounds) = (self.learner.gradient_booster.tree_outputs(), part("iteration_indptr").as_array());
        let is_whole = declared("num_trees") == Some(trees.len())
            && declared("num_parallel_tree").is_some_and(|count| count <= trees.len().max(1))
            && groups.len() == trees.len()
            && groups.iter().all(|&group| group < outputs)
            && rounds.into_iter().flatten().all(|end| end.as_u64().is_some_and(|end| end <= trees.len() as u64));
        ensure!(is_whole, DamagedModel, "it declares other trees than the {} that it has", trees.len());
        let wrong = (0..).zip(trees.iter()).find(|(id, tree)| !tree.declares_its_size(*id, features));
        wrong.map_or(Ok(()), |(id, _)| {
            Err(Error::DamagedModel(format!("tree {id} declares a count or an index out of range")))
        })
    }

    /// The margin before the first tree, once it is clear that the objective suits this many outputs.
    pub fn base_margin(&self, outputs: usize) -> Result<f32> {
        let objective = if outputs > 1 { "multi:softprob" } else { "binary:logistic" };
        let suits = self.learner.objective["name"] == objective && self.number::<usize>("num_class")?.max(1) == outputs;
        let kind = if outputs > 1 { format!("classifier of {outputs} classes") } else { "binary classifier".into() };
        ensure!(suits && self.number::<u32>("num_target")? == 1, DamagedModel, "it is not a {kind}");
        if outputs > 1 {
            let scores =
                self.learner.learner_model_param.get("base_score").map_or("", |text| text.trim_matches(['[', ']']));
            ensure!(scores.split(',').all(|score| score.parse() == Ok(0.0)), DamagedModel, "base_score is not 0");
            return Ok(0.0);
        }
        let score: f32 = self.number("base_score")?;
        ensure!(score > 0.0 && score < 1.0, DamagedModel, "base_score is {score}, not a probability");
        Ok(base_margin(clamp_base_score(score.into())))
    }

    /// One of the numbers that XGBoost writes as text, in brackets or not.
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<T> {
        let text = self.learner.learner_model_param.get(name);
        let number = text.and_then(|text| text.trim_matches(['[', ']']).parse().ok());
        number.ok_or_else(|| Error::DamagedModel(format!("{name} is missing or is not a number")))
    }
}
