//! The inputs of the loss, and what makes them valid.

use crate::error::ensure;
use crate::{Error, Result};

/// The largest row weight. With it, no gradient overflows f32.
pub const MAX_WEIGHT: f32 = 1e18;

/// Margins with their labels and optional weights, all of one length.
#[derive(Clone, Copy, Debug)]
pub struct LossRows<'a> {
    margins: &'a [f32],
    labels: &'a [f32],
    weights: Option<&'a [f32]>,
}

impl<'a> LossRows<'a> {
    /// Checks the lengths. The kernels check the values as they read them.
    pub fn new(margins: &'a [f32], labels: &'a [f32], weights: Option<&'a [f32]>) -> Result<Self> {
        Self::check_lengths(margins.len(), labels.len(), weights.map(<[f32]>::len))?;
        Ok(Self { margins, labels, weights })
    }

    pub(crate) fn check_lengths(margins: usize, labels: usize, weights: Option<usize>) -> Result<()> {
        ensure!(margins == labels, Data, "the lengths differ: there are {margins} margins but {labels} labels");
        let weights = weights.unwrap_or(labels);
        ensure!(weights == labels, Data, "the lengths differ: there are {weights} weights but {labels} labels");
        Ok(())
    }

    /// The margins.
    pub fn margins(&self) -> &'a [f32] {
        self.margins
    }

    /// The labels.
    pub fn labels(&self) -> &'a [f32] {
        self.labels
    }

    /// The weights, if any.
    pub fn weights(&self) -> Option<&'a [f32]> {
        self.weights
    }

    /// The weight of one row.
    pub fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The rows in `range`.
    pub fn slice(&self, range: std::ops::Range<usize>) -> Self {
        Self {
            margins: &self.margins[range.clone()],
            labels: &self.labels[range.clone()],
            weights: self.weights.map(|weights| &weights[range]),
        }
    }

    /// Names the first NaN margin, label outside [0, 1] or weight outside [0, [`MAX_WEIGHT`]].
    pub fn check(&self) -> Result<()> {
        Self::check_margins(self.margins)?;
        check_labels(self.labels, self.weights)
    }

    pub(crate) fn check_margins(margins: &[f32]) -> Result<()> {
        match first_outside(margins, f32::NEG_INFINITY, f32::INFINITY) {
            Some(row) => Err(Error::Data(format!("the margin of row {row} is NaN"))),
            None => Ok(()),
        }
    }
}

/// The first value that is NaN or outside the bounds. The first pass has no early exit, so it vectorises.
fn first_outside(values: &[f32], low: f32, high: f32) -> Option<usize> {
    let inside = |value: f32| (value >= low) & (value <= high);
    let all_inside = values.iter().fold(true, |all, &value| all & inside(value));
    if all_inside { None } else { values.iter().position(|&value| !inside(value)) }
}

pub(crate) fn check_labels(labels: &[f32], weights: Option<&[f32]>) -> Result<()> {
    if let Some(row) = first_outside(labels, 0.0, 1.0) {
        let label = labels[row];
        ensure!(!label.is_nan(), Data, "the label of row {row} is missing (NaN)");
        return Err(Error::Data(format!("the label of row {row} is {label}; labels must be from 0 to 1")));
    }
    check_weights(labels.len(), weights)
}

pub(crate) fn check_weights(rows: usize, weights: Option<&[f32]>) -> Result<()> {
    LossRows::check_lengths(rows, rows, weights.map(<[f32]>::len))?;
    let weights = weights.unwrap_or_default();
    if let Some(row) = first_outside(weights, 0.0, MAX_WEIGHT) {
        let weight = weights[row];
        return Err(Error::Data(format!(
            "the weight of row {row} is {weight}; weights must not be negative, NaN or above {MAX_WEIGHT:e}"
        )));
    }
    Ok(())
}

/// The greatest weight.
pub(crate) fn heaviest(weights: Option<&[f32]>) -> f32 {
    // The bits of weights order as they do, and comparing integers vectorises.
    let greatest = |weights: &[f32]| weights.iter().map(|weight| weight.abs().to_bits()).max();
    weights.and_then(greatest).map_or(1.0, f32::from_bits)
}

/// The total weight of the negative and of the positive class, both above zero.
pub(crate) fn class_weights(labels: &[f32], weights: Option<&[f32]>) -> Result<[f64; 2]> {
    const LANES: usize = 8;
    ensure!(!labels.is_empty(), Data, "there are no rows");
    // One sum would wait for each addition in turn.
    let mut sums = [[0.0; LANES]; 2];
    let mut add = |labels: &[f32], weights: &[f32]| {
        for (lane, (&label, &weight)) in labels.iter().zip(weights).enumerate() {
            sums[0][lane] += f64::from(weight) * (1.0 - f64::from(label));
            sums[1][lane] += f64::from(weight) * f64::from(label);
        }
    };
    let (whole, rest) = labels.as_chunks::<LANES>();
    for (labels, start) in whole.iter().zip((0..).step_by(LANES)) {
        add(labels, weights.map_or(&[1.0; LANES], |weights| &weights[start..][..LANES]));
    }
    add(rest, weights.map_or(&[1.0; LANES], |weights| &weights[labels.len() - rest.len()..]));
    let [negative, positive]: [f64; 2] = sums.map(|lanes| lanes.iter().sum());
    ensure!(negative + positive > 0.0, Data, "all weights are zero; at least one must be non-zero");
    let absent = if positive > 0.0 { "negative" } else { "positive" };
    let among = if weights.is_some() { " with a weight above zero" } else { "" };
    ensure!(negative > 0.0 && positive > 0.0, Data, "the labels hold only one class: there is no {absent} row{among}");
    Ok([negative, positive])
}
