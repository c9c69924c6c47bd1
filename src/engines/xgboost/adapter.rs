//! Our loss as the objective of the `xgboost-rs` crate's booster.

use std::cell::RefCell;

use xgboost_rs::{Booster, DMatrix, XGBError};

use crate::{Backend, Error, Loss, LossRows, Result};

thread_local! {
    /// That crate takes an objective as a plain function, which can carry nothing with it.
    static GRADIENTS: RefCell<(Vec<f32>, Vec<f32>)> = RefCell::default();
}

/// Adds one round to `booster`, from the loss on `training` with these labels and weights. Any that the matrix
/// holds are not read: that crate cannot be asked safely for what was never set.
///
/// It works on margins under any objective. Under `binary:logistic`, start from [`Loss::base_score`], and pass the
/// booster's margins to [`Backend::probabilities`] to undo the focal distortion.
pub fn update(
    booster: &mut Booster,
    training: &DMatrix,
    labels: &[f32],
    weights: Option<&[f32]>,
    loss: &Loss,
    backend: &Backend,
) -> Result<()> {
    let failed = |error: XGBError| Error::Xgboost(error.to_string());
    let margins = booster.predict_margin(training).map_err(failed)?;
    let rows = LossRows::new(&margins, labels, weights)?;
    let (mut grad, mut hess) = (vec![0.0; margins.len()], vec![0.0; margins.len()]);
    backend.gradients(loss, rows, &mut grad, &mut hess)?;
    GRADIENTS.set((grad, hess));
    booster.update_custom(training, |_probabilities, _| GRADIENTS.take()).map_err(failed)
}
