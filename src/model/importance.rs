//! How much each feature counts in a model.

use serde::{Deserialize, Serialize};

use super::Model;

/// How the importance of a feature is measured, with XGBoost's meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Importance {
    /// The mean gain of its splits.
    Gain,
    /// The total gain of its splits.
    #[default]
    TotalGain,
    /// The number of its splits.
    Weight,
    /// The mean sum of hessians at its splits.
    Cover,
    /// The total sum of hessians at its splits.
    TotalCover,
}

impl Model {
    /// Each feature's share of the importance; all zero if none is used. A linear model gives its weights' sizes.
    pub fn importances(&self, kind: Importance) -> Vec<f64> {
        let (mut totals, mut counts) = (vec![0.0; self.features], vec![0.0_f64; self.features]);
        for tree in self.trees() {
            for at in tree.branches() {
                counts[tree.split_indices[at] as usize] += 1.0;
                totals[tree.split_indices[at] as usize] += f64::from(match kind {
                    Importance::Gain | Importance::TotalGain => tree.loss_changes[at],
                    Importance::Cover | Importance::TotalCover => tree.sum_hessian[at],
                    Importance::Weight => 1.0,
                });
            }
        }
        if matches!(kind, Importance::Gain | Importance::Cover) {
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total /= count.max(1.0));
        }
        let weights = self.document.learner.gradient_booster.linear_weights().unwrap_or_default();
        totals.iter_mut().zip(weights).for_each(|(total, weight)| *total = weight.abs().into());
        let sum = totals.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        totals.iter().map(|total| total / sum).collect()
    }
}
