//! The loss: weighted cross-entropy and focal loss in one formula.
//!
//! With `p = sigmoid(margin)`, a label `y` in [0, 1] and a row weight `w`:
//!
//! ```text
//! L = -w * [ alpha * y * (1-p)^gamma * ln p  +  (1-y) * p^gamma_negative * ln(1-p) ]
//! ```
//!
//! [`Loss`] holds the parameters and the plain f64 maths of one row. [`Backend`](crate::Backend) runs it over arrays.

mod calibration;
mod class_calibration;
mod platt;
mod reference;
mod rows;
mod softmax;
pub(crate) mod softmax_vector;
mod summary;
pub(crate) mod vector;

pub use calibration::Calibration;
pub(crate) use platt::Platt;
pub use reference::{Derivatives, sigmoid};
pub(crate) use rows::heaviest;
pub use rows::{LossRows, MAX_WEIGHT};
pub(crate) use rows::{check_labels, check_weights, class_weights};
use serde::{Deserialize, Serialize};
pub(crate) use softmax::check_classes;
pub use softmax::{ClassRows, MAX_CLASSES};
pub(crate) use summary::MarginSummary;

use crate::error::ensure;
use crate::{Result, Threads};

/// Beyond this margin every gradient has reached its limit in f32, so kernels clamp to it.
const MARGIN_LIMIT: f32 = 110.0;

/// Kernels round the unweighted gradient and hessian to f32 less this many bits. The product with a whole weight up
/// to 16 is then exact, so that such a row counts exactly as much as its copies would.
const SPARE_BITS: u32 = 4;

/// Which second derivative is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hessian {
    /// The exact value, raised where a badly missed row would make it small or negative.
    #[default]
    Safe,
    /// The true second derivative, which can be negative.
    Exact,
}

/// Focal loss with a class weight. Gamma 0 and alpha 1 is the logistic loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss {
    gamma: f64,
    gamma_negative: f64,
    alpha: f64,
    hessian: Hessian,
}

impl Loss {
    /// The plain logistic loss.
    pub const LOGISTIC: Self = Self { gamma: 0.0, gamma_negative: 0.0, alpha: 1.0, hessian: Hessian::Safe };

    /// A loss with the safe hessian. `focal_gamma` lies in [0, 1000] and `imbalance_alpha` in [1e-9, 1e9].
    pub fn new(focal_gamma: f64, imbalance_alpha: f64) -> Result<Self> {
        ensure!(
            (0.0..=1000.0).contains(&focal_gamma),
            Parameter,
            "focal_gamma must be from 0 to 1000, not {focal_gamma}"
        );
        ensure!(
            (1e-9..=1e9).contains(&imbalance_alpha),
            Parameter,
            "imbalance_alpha must be positive (from 1e-9 to 1e9), not {imbalance_alpha}"
        );
        Ok(Self { gamma: focal_gamma, gamma_negative: focal_gamma, alpha: imbalance_alpha, hessian: Hessian::Safe })
    }

    /// The asymmetric loss, in which the negative class has a gamma of its own, if one is given.
    pub fn with_focal_gamma_negative(self, gamma: Option<f64>) -> Result<Self> {
        let gamma = gamma.unwrap_or(self.gamma);
        ensure!((0.0..=1000.0).contains(&gamma), Parameter, "focal_gamma_negative must be from 0 to 1000, not {gamma}");
        Ok(Self { gamma_negative: gamma, ..self })
    }

    /// The same loss with another kind of hessian.
    pub fn with_hessian(self, hessian: Hessian) -> Self {
        Self { hessian, ..self }
    }

    /// How strongly well-classified rows are discounted.
    pub fn focal_gamma(&self) -> f64 {
        self.gamma
    }

    /// How strongly well-classified negative rows are discounted.
    pub fn focal_gamma_negative(&self) -> f64 {
        self.gamma_negative
    }

    /// Whether both classes have the same gamma.
    pub(crate) fn is_symmetric(&self) -> bool {
        self.gamma == self.gamma_negative
    }

    /// The weight of the positive class.
    pub fn imbalance_alpha(&self) -> f64 {
        self.alpha
    }

    /// The kind of hessian.
    pub fn hessian(&self) -> Hessian {
        self.hessian
    }

    /// Whether this is the plain logistic loss, whose margins are log-odds already.
    pub(crate) fn is_logistic(&self) -> bool {
        self.gamma == 0.0 && self.is_symmetric() && self.alpha == 1.0
    }

    /// The constant margin of least loss.
    pub fn intercept(&self, labels: &[f32], weights: Option<&[f32]>) -> Result<f64> {
        check_labels(labels, weights)?;
        Ok(self.intercept_for(class_weights(labels, weights)?))
    }

    /// The same from the total weight of each class.
    pub(crate) fn intercept_for(&self, [negative, positive]: [f64; 2]) -> f64 {
        self.margin_for_logit((self.alpha * positive / negative).ln())
    }

    /// The intercept as XGBoost's `base_score` under `binary:logistic`: a probability, kept 1e-6 from 0 and 1.
    pub fn base_score(&self, labels: &[f32], weights: Option<&[f32]>) -> Result<f32> {
        Ok(clamp_base_score(sigmoid(self.intercept(labels, weights)?)))
    }

    /// [`probability`](Self::probability) for many margins, on the CPU.
    pub(crate) fn probabilities(&self, margins: &[f32], threads: Threads) -> Result<Vec<f32>> {
        let mut probabilities = vec![0.0; margins.len()];
        vector::probabilities(fearless_simd::Level::new(), self, margins, &mut probabilities, threads)?;
        Ok(probabilities)
    }

    /// The same for any number of classes: where there are more margins than `rows`, their softmax.
    pub(crate) fn probabilities_of(&self, mut margins: Vec<f32>, rows: usize, threads: Threads) -> Result<Vec<f32>> {
        if margins.len() == rows {
            return self.probabilities(&margins, threads);
        }
        softmax_vector::softmax(&mut margins, rows, threads);
        Ok(margins)
    }

    /// Inverts [`logit`](Self::logit), by bisection. With one gamma it is at least as far from 0 as the margin.
    fn margin_for_logit(&self, logit: f64) -> f64 {
        let reach = logit.abs() + 20.0 * (self.gamma - self.gamma_negative).abs().min(1.0);
        let (mut low, mut high) = (-reach, reach);
        for _ in 0..64 {
            let middle = 0.5 * (low + high);
            *(if self.logit(middle) < logit { &mut low } else { &mut high }) = middle;
        }
        0.5 * (low + high)
    }
}

pub(crate) fn clamp_base_score(score: f64) -> f32 {
    (score as f32).clamp(1e-6, 1.0 - 1e-6)
}

/// The margin that XGBoost derives from a `base_score`, rounded as it rounds.
pub(crate) fn base_margin(base_score: f32) -> f32 {
    -(1.0 / base_score - 1.0).ln()
}

impl Default for Loss {
    /// Focal loss with gamma 2 and no class weight.
    fn default() -> Self {
        Self { gamma: 2.0, gamma_negative: 2.0, ..Self::LOGISTIC }
    }
}
