//! The figures of the report.

use maud::{Markup, html};

use super::chart::{Axis, Series, Stroke, chart};
use super::{COMPARED, Findings, significant};
use crate::metrics::{CalibrationBin, Confusion, OperatingPoint};

const MOST_FEATURES: usize = 10;

impl Findings<'_> {
    pub(super) fn precision_recall(&self, points: &[OperatingPoint]) -> Markup {
        // Steps, whose area is the average precision: a slope between two points would promise too much.
        let recalls = std::iter::once(0.0).chain(points.iter().map(|point| point.confusion.recall()));
        let steps = recalls.zip(points).flat_map(|(before, OperatingPoint { confusion, .. })| {
            [[before, confusion.precision()], [confusion.recall(), confusion.precision()]]
        });
        let Confusion { true_positives, false_positives, false_negatives, true_negatives } = self.confusion;
        let share =
            (true_positives + false_negatives) / (true_positives + false_negatives + false_positives + true_negatives);
        let series = [
            Series::new("held-out rows", Stroke::Line(0), steps),
            Series::new("guessing", Stroke::Guide, [[0.0, share], [1.0, share]]),
            Series::new("at the threshold", Stroke::Dots(1), [[self.confusion.recall(), self.confusion.precision()]]),
        ];
        chart(&Axis::up_to("recall", 1.0), &Axis::up_to("precision", 1.0), &series)
    }

    pub(super) fn against_threshold(&self, points: &[OperatingPoint]) -> Markup {
        let axis = if self.threshold < 0.05 {
            Axis::probabilities("threshold", self.threshold / 10.0)
        } else {
            Axis::up_to("threshold", 1.0)
        };
        let points = &points[..points.partition_point(|point| point.threshold >= axis.lowest())];
        let line = |name, colour, score: fn(&Confusion) -> f64| {
            Series::new(
                name,
                Stroke::Line(colour),
                points.iter().map(|point| [point.threshold, score(&point.confusion)]),
            )
        };
        let series = [
            line("precision", 2, Confusion::precision),
            line("recall", 3, Confusion::recall),
            line("MCC", 1, Confusion::mcc),
            line("F1", 0, Confusion::f1),
            Series::new("threshold", Stroke::Guide, [[self.threshold, 0.0], [self.threshold, 1.0]]),
        ];
        chart(&axis, &Axis::up_to("score", 1.0), &series)
    }

    pub(super) fn learning_curve(&self) -> Markup {
        let curves = self.result.learning_curves();
        let line = |(at, curve): (usize, &crate::train::Curve)| {
            let stroke = if curve.values.len() > 1 { Stroke::Line(1 - at % 2) } else { Stroke::Dots(1 - at % 2) };
            Series::new(
                &curve.set,
                stroke,
                curve.values.iter().zip(1..).map(|(&value, round)| [f64::from(round), value]),
            )
        };
        let highest = curves.iter().flat_map(|curve| &curve.values).copied().fold(0.0, f64::max);
        let metric = curves.first().map_or("", |curve| &curve.metric);
        let series: Vec<Series> = curves.iter().enumerate().map(line).collect();
        let (steps, count) =
            if self.params.is_automatic() { ("% of the trees", 100) } else { ("round", self.params.n_estimators) };
        chart(&Axis::up_to(steps, count.max(5) as f64), &Axis::up_to(metric, highest), &series)
    }

    pub(super) fn confusion_matrix(&self) -> Markup {
        let ([no, yes], confusion) = ([0, 1].map(|class| &self.data.schema().classes[class]), &self.confusion);
        let row = |class: &crate::Label, counts: [f64; 2], names: [&str; 2], right: usize| {
            html! {
                tr {
                    th { small { "is" } (class) }
                    @for at in 0..2 {
                        @let share = counts[at] / (counts[0] + counts[1]).max(f64::MIN_POSITIVE);
                        td class=(if at == right { "c0" } else { "c1" }) style={ "--share:" (format!("{:.0}%", 6.0 + 34.0 * share)) } {
                            b { (significant(counts[at])) }
                            small { (names[at]) ", " (format!("{:.1}%", 100.0 * share)) }
                        }
                    }
                }
            }
        };
        html! {
            table .confusion {
                tr { th {} th { small { "predicted" } (yes) } th { small { "predicted" } (no) } }
                (row(yes, [confusion.true_positives, confusion.false_negatives], ["found", "missed"], 0))
                (row(no, [confusion.false_positives, confusion.true_negatives], ["false alarms", "cleared"], 1))
            }
        }
    }

    pub(super) fn importances(&self) -> Markup {
        let mut shares: Vec<(usize, f64)> = self.result.importances().into_iter().enumerate().collect();
        shares.retain(|&(_, share)| share > 0.0);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        html! {
            div .bars {
                @for &(feature, share) in shares.iter().take(MOST_FEATURES) {
                    @let name = self.data.schema().name(feature);
                    span title=(name) { (name) }
                    div { i style={ "width:" (format!("{:.1}%", 100.0 * share / shares[0].1)) } {} }
                    small { (format!("{:.1}%", 100.0 * share)) }
                }
            }
            @if shares.is_empty() { p { "No feature was used." } }
        }
    }

    pub(super) fn comparison(&self) -> Markup {
        html! {
            table .rivals {
                tr { th {} @for metric in COMPARED { th { (super::page::title(metric)) } } }
                @for (at, rival) in self.rivals.iter().enumerate() {
                    tr {
                        th { (rival.title()) }
                        @for ((score, gap), metric) in rival.scores.iter().zip(&rival.differences).zip(COMPARED) {
                            @let better = (gap.difference > 0.0) == metric.higher_is_better();
                            @let class = match (gap.is_clear(), better) {
                                (true, true) => "clear c2",
                                (true, false) => "clear c1",
                                (false, _) => "",
                            };
                            td {
                                (format!("{score:.4}"))
                                @if at > 0 { small class=(class) { (gap) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn calibration(bins: &[CalibrationBin]) -> Markup {
    let values = bins.iter().flat_map(|bin| [bin.predicted, bin.observed]);
    let lowest = values.filter(|&value| value > 0.0).fold(1.0, f64::min);
    let (x, y) =
        (Axis::probabilities("predicted probability", lowest), Axis::probabilities("share of positives", lowest));
    let series = [
        Series::new("perfect", Stroke::Guide, [[x.lowest(); 2], [1.0; 2]]),
        Series::new("held-out rows, binned", Stroke::Dots(0), bins.iter().map(|bin| [bin.predicted, bin.observed])),
    ];
    chart(&x, &y, &series)
}
