//! What XGBoost's format has no place for. It is kept as JSON in one of the model's attributes.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Document;
use crate::data::FileLayout;
use crate::error::ensure;
use crate::loss::Calibration;
use crate::{Error, Result, Schema};

const NAME: &str = "focalboost";
/// In format 1 the margins are as the loss left them, and a probability is the exact inverse of that loss. In format 2
/// it is the sigmoid of the margin.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attributes {
    pub format_version: u32,
    pub focal_gamma: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focal_gamma_negative: Option<f64>,
    pub imbalance_alpha: f64,
    pub schema: Schema,
    pub threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_layout: Option<FileLayout>,
    /// What has been folded into the leaves and the base score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
    /// What has been added to each output's first tree besides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shifts: Vec<f64>,
    /// With more than two classes, the weight of each, if they had weights.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub class_weights: Vec<f64>,
    /// The parameters of the fit, by name.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Value>,
}

impl Attributes {
    pub fn read(document: &Document) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let Some(text) = document.learner.attributes.get(NAME) else {
            return Err(Error::DamagedModel(format!("it lacks the {NAME:?} attribute that names its loss")));
        };
        let damaged = |error| Error::DamagedModel(format!("its {NAME:?} attribute cannot be read: {error}"));
        let version = serde_json::from_str::<Version>(text).map_err(damaged)?.format_version;
        ensure!(
            version <= FORMAT_VERSION,
            Data,
            "the model has format version {version}, which needs a newer focalboost"
        );
        serde_json::from_str(text).map_err(damaged)
    }

    pub fn write(&self, document: &mut Document) {
        let text = serde_json::to_string(self).expect("every key is a string or an integer");
        document.learner.attributes.insert(NAME.into(), text);
    }
}
