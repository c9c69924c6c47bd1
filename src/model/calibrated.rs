//! Folding a calibration into a model, and taking it out again.

use super::Model;
use crate::Result;
use crate::loss::Calibration;

impl Model {
    /// The model whose margins are `calibration` of this one's, plus any `shifts`, one for each output. With more than
    /// two classes, the calibration has no intercept.
    pub(crate) fn recalibrated(self, calibration: Calibration, shifts: &[f64]) -> Result<Self> {
        let Self { mut document, mut attributes, threads, .. } = self;
        if attributes.schema.outputs() > 1 {
            document.rescale(calibration.slope, shifts);
        } else {
            document.calibrate(document.number("base_score")?, calibration);
            document.rescale(1.0, shifts);
        }
        attributes.calibration = Some(attributes.calibration.unwrap_or(Calibration::IDENTITY).then(calibration));
        attributes.shifts.resize(attributes.shifts.len().max(shifts.len()), 0.0);
        for (at, shift) in attributes.shifts.iter_mut().enumerate() {
            *shift = calibration.slope * *shift + shifts.get(at).unwrap_or(&0.0);
        }
        Ok(Self { threads, ..Self::new(document, attributes)? })
    }

    /// The model with its margins as the loss left them.
    pub(crate) fn uncalibrated(&self) -> Result<Self> {
        let Calibration { slope, intercept } = self.calibration().unwrap_or(Calibration::IDENTITY);
        let shifts: Vec<f64> = self.attributes.shifts.iter().map(|shift| -shift / slope).collect();
        self.clone().recalibrated(Calibration { slope: 1.0 / slope, intercept: -intercept / slope }, &shifts)
    }

    /// Turns its margins into those that the loss left.
    pub(crate) fn undo_calibration(&self, margins: &mut [f32]) {
        let (calibration, rows) = (self.calibration().unwrap_or(Calibration::IDENTITY), margins.len() / self.outputs());
        for (at, margin) in margins.iter_mut().enumerate() {
            *margin =
                calibration.undo(*margin - self.attributes.shifts.get(at / rows).map_or(0.0, |&shift| shift as f32));
        }
    }
}
