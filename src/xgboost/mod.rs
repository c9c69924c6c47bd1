//! The XGBoost engine.

use crate::train::{Booster, Setup};
use crate::{Device, Error, Params, Result};

pub(crate) fn booster<'a>(_: &'a Setup<'a>) -> Result<Box<dyn Booster + 'a>> {
    Err(Error::Xgboost("this build has no XGBoost engine".into()))
}

pub(crate) fn gains_from(_: Device, _: &Params) -> Result<bool> {
    Ok(false)
}
