//! What a cross-validation found, and one self-contained HTML page of it.
//!
//! All markup comes from `maud`, which escapes every value, so names and labels stay text.

mod chart;
mod classes;
mod figures;
mod page;

pub use classes::{ClassFindings, PER_CLASS};

use crate::metrics::{Confusion, Goal, Metric};
use crate::validation::{Difference, OutOfFold, Plan, ThresholdRule};
use crate::{Dataset, Params};

/// The metrics that losses are compared on.
pub const COMPARED: [Metric; 5] = [Metric::AveragePrecision, Metric::RocAuc, Metric::LogLoss, Metric::F1, Metric::Mcc];

/// One loss of a comparison, with a score and a difference from logistic loss for each metric in [`COMPARED`].
pub struct Rival<'a> {
    pub name: &'a str,
    pub params: &'a Params,
    pub scores: Vec<f64>,
    pub differences: Vec<Difference>,
}

impl Rival<'_> {
    /// Its name, with the parameters that set it apart from plain logistic loss.
    pub fn title(&self) -> String {
        let Params { focal_gamma, imbalance_alpha, scale_pos_weight, max_delta_step, .. } = *self.params;
        let settings = [
            ("gamma", focal_gamma, 0.0),
            ("negative gamma", self.params.focal_gamma_negative.unwrap_or(focal_gamma), focal_gamma),
            ("alpha", imbalance_alpha * scale_pos_weight, 1.0),
            ("step", max_delta_step, 0.0),
        ];
        let unusual = settings.iter().filter(|(_, value, plain)| value != plain);
        unusual.fold(self.name.into(), |title, (name, value, _)| format!("{title}, {name} {}", significant(*value)))
    }
}

pub struct Findings<'a> {
    pub title: String,
    pub data: &'a Dataset<'a>,
    pub params: &'a Params,
    pub plan: &'a Plan,
    pub result: &'a OutOfFold,
    pub rule: ThresholdRule,
    pub threshold: f64,
    pub confusion: Confusion,
    pub scores: Vec<(Metric, f64)>,
    /// Empty for two classes.
    pub classes: Vec<ClassFindings<'a>>,
    /// Logistic loss first; none without a comparison.
    pub rivals: Vec<Rival<'a>>,
}

impl Findings<'_> {
    /// Where the numbers come from, in a sentence or two.
    pub fn method(&self) -> String {
        let pooled = format!("Scores pool the {} held-out rows of {}.", self.result.rows().len(), self.plan);
        if !self.classes.is_empty() {
            return format!(
                "{pooled}\nAverage precision, ROC AUC, precision, recall and F1 are means over the classes."
            );
        }
        let ThresholdRule::Chosen(goal) = self.rule else { return pooled };
        let aim = match goal {
            Goal::F1 => "the best F1".into(),
            Goal::Mcc => "the best MCC".into(),
            Goal::Cost(ratio) => format!("the least cost when a miss costs {ratio} false alarms"),
            Goal::Precision(least) => format!("the best recall at a precision of {least}"),
        };
        format!("{pooled}\nThe threshold is for {aim}; each fold is scored at one that the other folds chose.")
    }
}

/// A number to four significant digits, with all of its whole part and no zeros at the end of its fraction.
pub fn significant(value: f64) -> String {
    let text = format!("{value:.0$}", (3.0 - value.abs().log10().floor()).clamp(0.0, 20.0) as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}
