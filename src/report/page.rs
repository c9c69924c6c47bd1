//! The page around the figures.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Findings, figures, significant};
use crate::metrics::Metric;
use crate::{Params, Result};

const HEADLINE: [Metric; 7] = [
    Metric::AveragePrecision,
    Metric::RocAuc,
    Metric::LogLoss,
    Metric::Precision,
    Metric::Recall,
    Metric::F1,
    Metric::Mcc,
];

pub(super) fn title(metric: Metric) -> String {
    match metric {
        Metric::RocAuc => "ROC AUC".into(),
        Metric::LogLoss => "log loss".into(),
        Metric::F1 | Metric::Mcc => metric.to_string().to_uppercase(),
        _ => metric.to_string().replace('_', " "),
    }
}

fn card(heading: &str, caption: &str, figure: Markup) -> Markup {
    html! { section { h2 { (heading) } p { (caption) } (figure) } }
}

impl Findings<'_> {
    pub fn to_html(&self) -> Result<String> {
        let (predictions, labels) = (self.result.predictions()?, self.data.labels());
        let (is_binary, positives) = (self.classes.is_empty(), labels.iter().filter(|&&label| label >= 0.5).count());
        let points = if is_binary { predictions.operating_points() } else { Vec::new() };
        let usual = Params::default().as_given();
        let mut settings = self.params.as_given();
        settings.retain(|name, value| {
            usual[name] != *value || ["focal_gamma", "imbalance_alpha", "n_estimators"].contains(&&**name)
        });
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) " · focalboost" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.title) }
                    p {
                        (labels.len()) " rows, " (self.data.features().columns()) " features, "
                        @if is_binary {
                            (positives) " of the positive class “" (self.data.schema().classes[1]) "” ("
                            (format!("{:.2}%", 100.0 * positives as f64 / labels.len() as f64)) "). "
                        } @else { (self.classes.len()) " classes. " }
                        @if self.data.weights().is_some() { "Rows count by their weights. " }
                        (self.method())
                    }
                    @for warning in self.result.warnings() { p .warning { "Warning: " (warning) } }
                    dl {
                        @for (metric, score) in self.scores.iter().filter(|(metric, _)| HEADLINE.contains(metric)) {
                            @if *metric == Metric::Precision && is_binary { div .c1 { dt { "threshold" } dd { (significant(self.threshold)) } } }
                            div { dt { (title(*metric)) } dd { (format!("{score:.3}")) } }
                        }
                    }
                    @if !is_binary {
                        (card("Classes", "Each class against all the others.", self.class_table()))
                    }
                    main {
                        @if is_binary {
                            (card("Precision and recall", "What finding more positives costs in false alarms.", self.precision_recall(&points)))
                            (card("Metrics against the threshold", "A row is predicted positive from this probability on.", self.against_threshold(&points)))
                            (card("Confusion matrix", "The predictions on held-out rows, as shares of each class.", self.confusion_matrix()))
                            (card("Calibration", "On the diagonal, a probability means what it says.", figures::calibration(&predictions.calibration(10))))
                        } @else {
                            (card("Confusion matrix", "The predictions on held-out rows, shaded by their share of each class.", self.class_matrix(&predictions)))
                        }
                        (card("Learning curve", "Add rounds while the held-out curve still improves.", self.learning_curve()))
                        (card("Feature importances", "Each feature's share of the gain, over all folds.", self.importances()))
                    }
                    @if !self.rivals.is_empty() {
                        (card(
                            "Losses on the same folds",
                            "Differences from logistic loss, with 95% intervals over the held-out rows. Those in bold leave out zero.",
                            self.comparison(),
                        ))
                    }
                    footer {
                        "focalboost " (env!("CARGO_PKG_VERSION")) " on " (self.result.device())
                        @for (name, value) in &settings { " · " (name) " " (value) }
                    }
                }
            }
        };
        Ok(page.into_string())
    }
}
