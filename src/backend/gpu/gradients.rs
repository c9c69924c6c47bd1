//! The loss kernels over whole arrays.

use super::catalog::SOFTMAX_GRADIENTS;
use super::context::{Array, Bindings, Context};
use super::driver::{Args, Gpu, Kernel, Slot};
use super::records::{LossArgs, Shard};
use crate::error::ensure;
use crate::loss::ClassRows;
use crate::{Error, Loss, LossRows, Result};

/// Host arrays pass through the device in chunks of at most this many rows.
const CHUNK: usize = 1 << 24;

/// What a loss kernel reads.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<T> {
    pub margins: T,
    pub labels: Option<T>,
    pub weights: Option<T>,
}

impl<T> Inputs<T> {
    pub fn as_ref(&self) -> Inputs<&T> {
        Inputs { margins: &self.margins, labels: self.labels.as_ref(), weights: self.weights.as_ref() }
    }

    pub fn try_map<U>(self, mut change: impl FnMut(T) -> Result<U>) -> Result<Inputs<U>> {
        Ok(Inputs {
            margins: change(self.margins)?,
            labels: self.labels.map(&mut change).transpose()?,
            weights: self.weights.map(&mut change).transpose()?,
        })
    }
}

impl<'a> From<LossRows<'a>> for Inputs<&'a [f32]> {
    fn from(rows: LossRows<'a>) -> Self {
        Self { margins: rows.margins(), labels: Some(rows.labels()), weights: rows.weights() }
    }
}

impl Inputs<&[f32]> {
    /// Names the bad value that a kernel met.
    fn fault(self) -> Error {
        let checked = match self.labels {
            Some(labels) => LossRows::new(self.margins, labels, self.weights).and_then(|rows| rows.check()),
            None => LossRows::check_margins(self.margins),
        };
        // An output may have overwritten it.
        checked.err().unwrap_or_else(|| Error::Data("a margin is NaN, or a label or weight is out of range".into()))
    }
}

impl<G: Gpu> Context<G> {
    /// Runs a loss kernel over the first rows of arrays on the device, and says whether their values were valid.
    fn try_rows(
        &self,
        kernel: &'static Kernel,
        loss: LossArgs,
        rows: usize,
        inputs: Inputs<&Array<G, f32>>,
        outputs: &[Array<G, f32>],
    ) -> Result<bool> {
        let args = Args { loss, shard: Shard { rows: rows as u32, ..Shard::default() }, ..Args::default() };
        self.is_valid(|invalid| {
            let bound = Bindings::new()
                .with(Slot::Margins, inputs.margins)
                .with(Slot::Labels, inputs.labels)
                .with(Slot::Weights, inputs.weights)
                .with(Slot::Output, outputs.first())
                .with(Slot::SecondOutput, outputs.get(1))
                .with(Slot::Invalid, invalid);
            self.launch(kernel, rows.div_ceil(1024), &args, bound)
        })
    }

    /// Runs a loss kernel over arrays of one length on the device, and waits for it.
    pub(super) fn map_rows(
        &self,
        kernel: &'static Kernel,
        loss: &Loss,
        inputs: Inputs<&Array<G, f32>>,
        outputs: &[Array<G, f32>],
    ) -> Result<()> {
        let rows = inputs.margins.len();
        if self.try_rows(kernel, LossArgs::new(loss, inputs.weights.is_some()), rows, inputs, outputs)? {
            return Ok(());
        }
        let copies = inputs.try_map(|array| self.read(array, 0..rows))?;
        Err(copies.as_ref().try_map(|copy| Ok(&copy[..]))?.fault())
    }

    /// Computes the softmax gradients of `rows` rows, whose margins and outputs all have these `strides`.
    pub(super) fn softmax_rows(
        &self,
        loss: &Loss,
        [rows, classes]: [usize; 2],
        strides: [usize; 2],
        inputs: Inputs<&Array<G, f32>>,
        outputs: &[Array<G, f32>],
    ) -> Result<()> {
        let loss = LossArgs::new(loss, inputs.weights.is_some()).of_classes(classes, strides);
        let is_valid = self.try_rows(&SOFTMAX_GRADIENTS, loss, rows, inputs, outputs)?;
        ensure!(
            is_valid,
            Data,
            "a margin is NaN, a label is none of the {classes} classes, or a weight is out of range"
        );
        Ok(())
    }

    /// The same for arrays on the host.
    pub(super) fn softmax_of_host_rows(&self, loss: &Loss, rows: ClassRows, mut out: [&mut [f32]; 2]) -> Result<()> {
        let (count, classes) = (rows.labels.len(), rows.classes);
        let chunk = count.clamp(1, CHUNK.min(self.limits().buffer_bytes / size_of::<f32>()) / classes);
        let (margins, results) =
            (self.zeros(chunk * classes)?, [self.zeros(chunk * classes)?, self.zeros(chunk * classes)?]);
        for start in (0..count).step_by(chunk) {
            let range = start..count.min(start + chunk);
            for (class, own) in rows.margins.chunks(count).enumerate() {
                self.write(&margins, class * chunk, &own[range.clone()])?;
            }
            let labels = self.array(&rows.labels[range.clone()])?;
            let weights = rows.weights.map(|weights| self.array(&weights[range.clone()])).transpose()?;
            let inputs = Inputs { margins: &margins, labels: Some(&labels), weights: weights.as_ref() };
            self.softmax_rows(loss, [range.len(), classes], [1, chunk], inputs, &results)?;
            for (result, out) in results.iter().zip(&mut out) {
                for (class, own) in out.chunks_mut(count).enumerate() {
                    self.read_into(result, class * chunk, &mut own[range.clone()])?;
                }
            }
        }
        Ok(())
    }

    /// Runs a loss kernel over arrays of one length on the host.
    pub(super) fn map_host_rows(
        &self,
        kernel: &'static Kernel,
        loss: &Loss,
        inputs: Inputs<&[f32]>,
        outputs: &mut [&mut [f32]],
    ) -> Result<()> {
        let rows = inputs.margins.len();
        let chunk = rows.clamp(1, CHUNK.min(self.limits().buffer_bytes / size_of::<f32>()));
        let staged = inputs.try_map(|values| Ok((values, self.zeros(chunk)?)))?;
        let results = outputs.iter().map(|_| self.zeros(chunk)).collect::<Result<Vec<_>>>()?;
        for start in (0..rows).step_by(chunk) {
            let range = start..rows.min(start + chunk);
            let loaded = staged
                .as_ref()
                .try_map(|(values, array)| self.write(array, 0, &values[range.clone()]).map(|()| array))?;
            if !self.try_rows(kernel, LossArgs::new(loss, inputs.weights.is_some()), range.len(), loaded, &results)? {
                return Err(inputs.fault());
            }
            for (result, output) in results.iter().zip(&mut *outputs) {
                self.read_into(result, 0, &mut output[range.clone()])?;
            }
        }
        Ok(())
    }
}
