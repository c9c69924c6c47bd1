//! Class weights, and the parameters that are only for two classes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::ensure;
use crate::{Dataset, Error, Loss, Params, Result};

/// The weight of each class. It shapes the trees and the predicted classes, and probabilities stay true rates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected balanced, or a weight for each of some classes")]
pub enum ClassWeight {
    /// Every class weighs the same in all.
    Balanced,
    /// The weights of some classes, by their labels. The others weigh 1.
    #[serde(untagged)]
    ByLabel(BTreeMap<String, f64>),
}

impl ClassWeight {
    /// Reads JSON, `rare=10,rarer=50`, or a word.
    pub(super) fn from_text(text: &str) -> Value {
        let pair = |pair: &str| {
            let (label, weight) = pair.rsplit_once('=')?;
            Some((label.trim().to_owned(), weight.trim().parse::<f64>().ok()?))
        };
        serde_json::from_str(text).ok().or_else(|| text.split(',').map(pair).collect()).unwrap_or_else(|| text.into())
    }
}

impl Params {
    /// The loss on this data and, with more than two classes, their weights if they have any. Those of two classes go
    /// into the loss. `totals` are the data's weights by class.
    pub(crate) fn loss_for(&self, data: &Dataset, totals: &[f64]) -> Result<(Loss, Vec<f64>)> {
        let classes = &data.schema().classes;
        let mut weights = vec![1.0; classes.len()];
        match &self.class_weight {
            None => weights.clear(),
            Some(ClassWeight::Balanced) => {
                let mean = totals.iter().sum::<f64>() / totals.iter().filter(|&&total| total > 0.0).count() as f64;
                weights = totals.iter().map(|&total| if total > 0.0 { (mean / total).min(1e9) } else { 1.0 }).collect();
            }
            Some(ClassWeight::ByLabel(given)) => {
                for (label, &weight) in given {
                    let lacks =
                        || Error::Parameter(format!("class_weight names the class {label:?}, which the data lacks"));
                    ensure!(
                        (1e-9..=1e9).contains(&weight),
                        Parameter,
                        "a class_weight must be from 1e-9 to 1e9, not {weight}"
                    );
                    weights[classes.iter().position(|class| class.is_spelt(label)).ok_or_else(lacks)?] = weight;
                }
            }
        }
        if let [negative, positive] = weights[..] {
            let scale_pos_weight = (self.scale_pos_weight * positive / negative).clamp(1e-9, 1e9);
            return Ok((Self { scale_pos_weight, ..self.clone() }.loss()?, Vec::new()));
        }
        if classes.len() > 2 {
            self.check_many_classes(classes.len())?;
        }
        Ok((self.loss()?, weights))
    }

    fn check_many_classes(&self, count: usize) -> Result<()> {
        let (own, usual) = (self.to_map(), Self::default().to_map());
        let for_two =
            ["imbalance_alpha", "scale_pos_weight", "focal_gamma_negative", "base_score", "monotone_constraints"];
        if let Some(name) = for_two.into_iter().find(|name| own[*name] != usual[*name]) {
            let cure = if for_two[..2].contains(&name) { "; use class_weight" } else { "" };
            return Err(Error::Parameter(format!("{name} needs two classes, and there are {count}{cure}")));
        }
        for (name, value) in [("booster", "gblinear"), ("multi_strategy", "multi_output_tree")] {
            let is_set = self.xgboost_params.get(name).is_some_and(|given| given == value);
            ensure!(!is_set, Parameter, "{name} {value} needs two classes, and there are {count}");
        }
        Ok(())
    }
}
