//! `focalboost predict`.

use std::io::Write;
use std::path::PathBuf;

use super::input::DialectFlags;
use super::output;
use crate::table;
use crate::{Model, Result, Threads};

/// Lines are formatted in blocks of this many.
const BLOCK: usize = 8192;

#[derive(clap::Args)]
pub struct Predict {
    /// A model saved by focalboost
    model: PathBuf,
    /// A file like the training file, or one with only the features; - is standard input
    file: PathBuf,
    /// The probability from which a row is positive [default: the model's, or else above 0.5]
    #[arg(long, value_name = "X")]
    threshold: Option<f64>,
    /// Columns that are not features, where names do not tell
    #[arg(long, value_name = "COLUMN,...", allow_hyphen_values = true)]
    drop: Vec<String>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    n_jobs: Option<i32>,
    #[command(flatten)]
    dialect: DialectFlags,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        let (mut model, threads) = (Model::load(&self.model)?, Threads::from_jobs(self.n_jobs));
        model.set_threads(threads);
        model.set_threshold(self.threshold.or(model.threshold()))?;
        let rows = table::read_features(&self.file, &model, &self.drop, &self.dialect.dialect(), threads)?;
        output::note(&rows.summary);
        let probabilities = model.probabilities(&rows.features.into())?;

        let classes = model.schema().classes.each_ref().map(output::csv_field);
        let lines = |block: &[f32]| {
            let mut text = Vec::new();
            for &probability in block {
                let _infallible =
                    writeln!(text, "{probability},{}", classes[usize::from(model.is_positive(probability))]);
            }
            text
        };
        output::print("probability,label\n")?;
        probabilities
            .chunks(4 * BLOCK * threads.count())
            .try_for_each(|batch| threads.map(batch.chunks(BLOCK), lines).into_iter().try_for_each(output::print))
    }
}
