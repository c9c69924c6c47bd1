//! The softmax focal loss of more than two classes, in plain f64. docs/maths.md has the formulas.
//!
//! Wherever there is a number for each row and class, all rows of the first class come first, then those of the next.

use super::rows::check_weights;
use super::{Derivatives, Hessian, Loss, LossRows};
use crate::error::ensure;
use crate::{Error, Result};

/// The most classes.
pub const MAX_CLASSES: usize = 1000;

/// Margins for each class, with each row's class and optional weight. All have been checked.
#[derive(Clone, Copy, Debug)]
pub struct ClassRows<'a> {
    pub(crate) margins: &'a [f32],
    pub(crate) labels: &'a [f32],
    pub(crate) weights: Option<&'a [f32]>,
    pub(crate) classes: usize,
}

impl<'a> ClassRows<'a> {
    /// `margins` holds all the rows of one class after another. A label is the number of its class, from 0.
    pub fn new(margins: &'a [f32], labels: &'a [f32], weights: Option<&'a [f32]>, classes: usize) -> Result<Self> {
        let (given, rows) = (margins.len(), labels.len());
        check_classes(labels, weights, classes)?;
        ensure!(given == rows * classes, Data, "there are {given} margins for {rows} rows of {classes} classes");
        margins.chunks(rows.max(1)).try_for_each(LossRows::check_margins)?;
        Ok(Self { margins, labels, weights, classes })
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row].into())
    }

    pub(crate) fn row(&self, row: usize) -> Vec<f64> {
        row_of(self.margins, self.labels.len(), row)
    }
}

fn row_of(margins: &[f32], rows: usize, row: usize) -> Vec<f64> {
    margins[row..].iter().step_by(rows).map(|margin| margin.clamp(f32::MIN, f32::MAX).into()).collect()
}

pub(crate) fn check_classes(labels: &[f32], weights: Option<&[f32]>, classes: usize) -> Result<()> {
    ensure!((2..=MAX_CLASSES).contains(&classes), Data, "there must be from 2 to 1,000 classes, not {classes}");
    if let Some(row) = labels.iter().position(|&label| label != (label as usize).min(classes - 1) as f32) {
        let (label, last) = (labels[row], classes - 1);
        return Err(Error::Data(format!("the label of row {row} is {label}, not a whole number from 0 to {last}")));
    }
    check_weights(labels.len(), weights)
}

/// Turns margins into the logarithms of their softmax, to full relative accuracy even for a class that is all but sure.
pub(super) fn log_softmax(margins: &mut [f64]) {
    let top = (0..margins.len()).fold(0, |top, class| if margins[class] > margins[top] { class } else { top });
    let most = margins[top];
    let rest: f64 = (0..margins.len()).filter(|&class| class != top).map(|class| (margins[class] - most).exp()).sum();
    let log_total = rest.ln_1p();
    margins.iter_mut().for_each(|margin| *margin = *margin - most - log_total);
}

/// From `ln p`: `p`, `1 - p`, and `-ln p / (1 - p)`.
fn parts(ln_p: f64) -> [f64; 3] {
    let q = -ln_p.exp_m1();
    [ln_p.exp(), q, if q > 0.0 { -ln_p / q } else { 1.0 }]
}

impl Loss {
    /// For one row of weight 1: the loss, and its derivatives by each class's margin.
    pub fn softmax_row(&self, margins: &[f64], label: usize) -> Vec<Derivatives> {
        let (gamma, mut logs) = (self.gamma, margins.to_vec());
        log_softmax(&mut logs);
        let (ln_p, [p, q, ratio]) = (logs[label], parts(logs[label]));
        let power = q.powf(gamma);
        let (pull, bend) =
            (power * (1.0 + gamma * p * ratio), gamma * p * power * (2.0 + ln_p + (gamma - 1.0) * p * ratio));
        let of_class = |(class, &ln_own): (usize, &f64)| {
            let [own, others, _] = parts(ln_own);
            let away = if class == label { -q } else { own };
            let (first, second) = (pull * own * others, if q > 0.0 { bend * away * (away / q) } else { 0.0 });
            let hess = match self.hessian {
                Hessian::Safe => 2.0 * (first + second.max(0.0)),
                Hessian::Exact => first + second,
            };
            Derivatives { value: -power * ln_p, grad: pull * away, hess }
        };
        logs.iter().enumerate().map(of_class).collect()
    }

    /// Each row's loss.
    pub fn softmax_values(&self, rows: ClassRows) -> Vec<f32> {
        let value = |(row, &label): (usize, &f32)| {
            let mut logs = rows.row(row);
            log_softmax(&mut logs);
            let ln_p = logs[label as usize];
            ((-rows.weight(row) * (-ln_p.exp_m1()).powf(self.gamma) * ln_p) as f32).min(f32::MAX)
        };
        rows.labels.iter().enumerate().map(value).collect()
    }

    /// The logarithm of what a class of this `ln p` multiplies its rows' gradients by.
    fn log_pull(&self, ln_p: f64) -> f64 {
        let [p, q, ratio] = parts(ln_p);
        self.gamma * q.max(f64::MIN_POSITIVE).ln() + (self.gamma * p * ratio).ln_1p()
    }

    /// Turns a row's margins into the logarithms of the true rates whose optimum they are, under these class weights.
    pub(crate) fn undo_softmax(&self, margins: &mut [f64], class_weights: &[f64]) {
        log_softmax(margins);
        for (class, ln_p) in margins.iter_mut().enumerate() {
            *ln_p -= self.log_pull(*ln_p) + class_weights.get(class).map_or(0.0, |weight| weight.ln());
        }
        log_softmax(margins);
    }

    /// The true rates of the margins of `rows` rows, with the focal term and any `class_weights` undone.
    pub fn softmax_rates(&self, margins: &[f32], rows: usize, class_weights: &[f64]) -> Vec<f32> {
        let mut rates = vec![0.0; margins.len()];
        for row in 0..rows {
            let mut logs = row_of(margins, rows, row);
            self.undo_softmax(&mut logs, class_weights);
            rates.iter_mut().skip(row).step_by(rows).zip(logs).for_each(|(rate, log)| *rate = log.exp() as f32);
        }
        rates
    }

    /// The constant margins of least loss, which add up to 0, for classes of these total weights. A class that has none
    /// counts as a tenth of the lightest.
    pub fn softmax_intercepts(&self, totals: &[f64]) -> Vec<f64> {
        let lightest = totals.iter().copied().filter(|&total| total > 0.0).fold(f64::MAX, f64::min);
        let wanted: Vec<f64> = totals.iter().map(|total| total.max(lightest / 10.0).ln()).collect();
        let mut margins = vec![0.0; totals.len()];
        for _ in 0..100 + 20 * self.gamma as usize {
            let mut found = margins.clone();
            self.undo_softmax(&mut found, &[]);
            let step = |class: usize| (wanted[class] - found[class]) / (1.0 + self.gamma);
            let mean = (0..totals.len()).map(step).sum::<f64>() / totals.len() as f64;
            margins.iter_mut().enumerate().for_each(|(class, margin)| *margin += step(class) - mean);
        }
        margins
    }
}
