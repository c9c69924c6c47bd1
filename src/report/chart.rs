//! Line charts as inline SVG, coloured by the page's style sheet.

use std::fmt::Write;

use maud::{Markup, html};

use super::significant;

const LEFT: f64 = 54.0;
const RIGHT: f64 = 386.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 218.0;

/// A range that starts and ends on a tick.
pub struct Axis {
    title: String,
    ticks: Vec<f64>,
    logarithmic: bool,
}

impl Axis {
    /// An axis from 0 in round steps.
    pub fn up_to(title: impl Into<String>, highest: f64) -> Self {
        let highest = if highest.is_normal() && highest > 0.0 { highest } else { 1.0 };
        let power = 10_f64.powf((highest / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|digit| digit * power)
            .into_iter()
            .find(|step| 5.001 * step >= highest)
            .unwrap_or(10.0 * power);
        let ticks = (0..=(highest / step - 1e-9).ceil() as u32).map(|at| f64::from(at) * step).collect();
        Self { title: title.into(), ticks, logarithmic: false }
    }

    /// An axis of up to five powers of ten, which ends at 1.
    pub fn probabilities(title: &str, lowest: f64) -> Self {
        let first = lowest.log10().floor().clamp(-5.0, -1.0) as i32;
        Self { title: title.into(), ticks: (first..=0).map(|power| 10_f64.powi(power)).collect(), logarithmic: true }
    }

    pub fn lowest(&self) -> f64 {
        self.ticks[0]
    }

    /// Where a value lies between two screen coordinates. One beyond the axis lies on its end.
    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let (low, high) = (scale(self.lowest()), scale(self.ticks[self.ticks.len() - 1]));
        let share = ((scale(value) - low) / (high - low)).clamp(0.0, 1.0);
        (10.0 * (from + share * (to - from))).round() / 10.0
    }
}

/// How points are drawn; the number chooses the colour.
#[derive(Clone, Copy)]
pub enum Stroke {
    Line(usize),
    Dots(usize),
    /// A dashed line to compare with.
    Guide,
}

pub struct Series {
    pub name: String,
    pub stroke: Stroke,
    pub points: Vec<[f64; 2]>,
}

impl Series {
    pub fn new(name: impl Into<String>, stroke: Stroke, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self {
            name: name.into(),
            stroke,
            points: points.into_iter().filter(|point| point.iter().all(|value| value.is_finite())).collect(),
        }
    }

    fn class(&self) -> String {
        match self.stroke {
            Stroke::Line(colour) => format!("line c{colour}"),
            Stroke::Dots(colour) => format!("dots c{colour}"),
            Stroke::Guide => "guide".into(),
        }
    }
}

/// The points of a polyline, without those that no eye could tell from the last: a curve may have millions.
fn polyline(points: impl Iterator<Item = [f64; 2]>) -> String {
    let (mut text, mut last) = (String::new(), [f64::MIN; 2]);
    for [x, y] in points {
        if (x - last[0]).abs().max((y - last[1]).abs()) >= 0.5 {
            let _infallible = write!(text, "{x},{y} ");
            last = [x, y];
        }
    }
    text
}

pub fn chart(x: &Axis, y: &Axis, series: &[Series]) -> Markup {
    let (across, up) = (|value| x.place(value, LEFT, RIGHT), |value| y.place(value, BOTTOM, TOP));
    html! {
        svg viewBox="0 0 400 256" role="img" aria-label={ (y.title) " against " (x.title) } {
            @for &tick in &x.ticks {
                line .grid x1=(across(tick)) x2=(across(tick)) y1=(TOP) y2=(BOTTOM) {}
                text x=(across(tick)) y=(BOTTOM + 15.0) text-anchor="middle" { (significant(tick)) }
            }
            @for &tick in &y.ticks {
                line .grid x1=(LEFT) x2=(RIGHT) y1=(up(tick)) y2=(up(tick)) {}
                text x=(LEFT - 6.0) y=(up(tick) + 4.0) text-anchor="end" { (significant(tick)) }
            }
            text x=((LEFT + RIGHT) / 2.0) y="251" text-anchor="middle" { (x.title) }
            text transform="rotate(-90)" x=(-(TOP + BOTTOM) / 2.0) y="10" text-anchor="middle" { (y.title) }
            @for one in series {
                @if let Stroke::Dots(_) = one.stroke {
                    @for &[a, b] in &one.points {
                        circle class=(one.class()) cx=(across(a)) cy=(up(b)) r="4" {
                            title { (x.title) " " (significant(a)) ", " (y.title) " " (significant(b)) }
                        }
                    }
                } @else {
                    polyline class=(one.class()) points=(polyline(one.points.iter().map(|&[a, b]| [across(a), up(b)]))) {}
                }
            }
        }
        ul .legend { @for one in series { li { i class=(one.class()) {} (one.name) } } }
    }
}
