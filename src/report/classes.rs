//! The figures of more than two classes.

use maud::{Markup, html};

use super::page::title;
use super::{Findings, significant};
use crate::metrics::{Metric, Predictions};
use crate::{Dataset, Label};

/// The metrics that each class gets, against the rest.
pub const PER_CLASS: [Metric; 5] =
    [Metric::AveragePrecision, Metric::RocAuc, Metric::Precision, Metric::Recall, Metric::F1];
/// The confusion matrix shows only this many of the largest classes.
const MOST_IN_MATRIX: usize = 30;

pub struct ClassFindings<'a> {
    pub label: &'a Label,
    pub rows: usize,
    pub scores: [f64; PER_CLASS.len()],
}

impl<'a> ClassFindings<'a> {
    /// One for each class, or none if there are only two.
    pub fn all(predictions: &Predictions, data: &'a Dataset) -> Vec<Self> {
        if predictions.outputs() == 1 {
            return Vec::new();
        }
        let (confusions, counts) = (predictions.class_confusions(), data.class_counts());
        let of_class = |(class, label): (usize, _)| {
            let scores = |own: &Predictions| {
                PER_CLASS.map(|metric| confusions[class].score(metric).unwrap_or_else(|| own.score(metric)))
            };
            Self { label, rows: counts[class], scores: predictions.of_class(class, scores) }
        };
        data.schema().classes.iter().enumerate().map(of_class).collect()
    }
}

impl Findings<'_> {
    pub(super) fn class_table(&self) -> Markup {
        html! {
            table .rivals {
                tr { th {} th { "rows" } @for metric in PER_CLASS { th { (title(metric)) } } }
                @for class in &self.classes {
                    tr { th { (class.label) } td { (class.rows) } @for score in class.scores { td { (format!("{score:.3}")) } } }
                }
            }
        }
    }

    pub(super) fn class_matrix(&self, predictions: &Predictions) -> Markup {
        let (matrix, mut shown) = (predictions.confusion_matrix(), Vec::from_iter(0..self.classes.len()));
        shown.sort_by_key(|&class| std::cmp::Reverse(self.classes[class].rows));
        shown.truncate(MOST_IN_MATRIX);
        shown.sort_unstable();
        html! {
            table .confusion .many {
                tr { th {} @for &given in &shown { th { small { "predicted" } (self.classes[given].label) } } }
                @for &class in &shown {
                    tr {
                        th { small { "is" } (self.classes[class].label) }
                        @for &given in &shown {
                            @let share = matrix[class][given] / matrix[class].iter().sum::<f64>().max(f64::MIN_POSITIVE);
                            td class=(if given == class { "c0" } else { "c1" }) style={ "--share:" (format!("{:.0}%", 40.0 * share)) } {
                                (significant(matrix[class][given]))
                            }
                        }
                    }
                }
            }
        }
    }
}
