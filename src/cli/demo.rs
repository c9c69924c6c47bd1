//! `focalboost demo`.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use super::output::{self, print};
use super::params::ParamFlags;
use crate::metrics::{Goal, Metric, Predictions};
use crate::report::significant;
use crate::synthetic::Synthetic;
use crate::{Result, Threads, Trainer};

const FEATURES: usize = 32;

#[derive(clap::Args)]
pub struct Demo {
    /// The number of rows to train on
    #[arg(long, value_name = "N", default_value_t = 300_000, value_parser = clap::value_parser!(u32).range(1000..=20_000_000))]
    rows: u32,
    /// Write the rows as CSV, to try the other commands on, and do not train
    #[arg(long, value_name = "OUT.csv")]
    write: Option<PathBuf>,
    #[command(flatten)]
    params: ParamFlags,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let params = self.params.resolved()?;
        let (rows, seed) = (self.rows as usize, params.random_state);
        let shape = Synthetic { rows, features: FEATURES, positive_rate: 0.01, missing_rate: 0.02 };
        if let Some(path) = self.write {
            output::check_destination(&path, [])?;
            crate::files::write_atomically(&path, to_csv(shape.generate(seed)).as_bytes())?;
            output::note(format!("Wrote {rows} rows to {}", path.display()));
            return Ok(());
        }
        let held_out = |stream| Synthetic { rows: rows / 3, ..shape }.dataset(seed.wrapping_add(stream));
        let (training, validation, test) = (shape.dataset(seed)?, held_out(1)?, held_out(2)?);
        print(format!("Generated {rows} rows of {FEATURES} features, 1% of them positive.\n"))?;

        let start = Instant::now();
        let watched = (params.early_stopping_rounds.is_some() || !params.eval_metric.is_empty()).then_some(&validation);
        let trainer =
            watched.into_iter().fold(Trainer::new(&params), |trainer, rows| trainer.eval_set("other rows", rows));
        let mut fit = super::train::fit(trainer, &training)?;
        let (size, seconds) = (super::train::size_of_fit(&params, &fit), start.elapsed().as_secs_f64());
        print(format!("Trained {size} on {} in {seconds:.2} s.\n", fit.device))?;
        fit.model.set_threads(params.threads());
        let start = Instant::now();
        let probabilities = fit.model.probabilities(test.features())?;
        print(format!("Predicted {} new rows in {:.3} s.\n\n", probabilities.len(), start.elapsed().as_secs_f64()))?;

        let chosen_on = fit.model.probabilities(validation.features())?;
        let chosen = Predictions::from_probabilities(&chosen_on, validation.labels(), None, params.threads())?;
        let chosen = chosen.choose_threshold(Goal::F1).unwrap_or(0.5);
        let mut predictions = Predictions::from_probabilities(&probabilities, test.labels(), None, params.threads())?;
        let ranking = [Metric::AveragePrecision, Metric::RocAuc, Metric::LogLoss];
        print(output::aligned(
            &ranking.map(|metric| vec![metric.to_string(), format!("{:.4}", predictions.score(metric))]),
        ))?;

        let metrics = [Metric::Precision, Metric::Recall, Metric::F1, Metric::Mcc];
        let mut lines = vec![[vec!["threshold".to_owned()], metrics.map(|metric| metric.to_string()).into()].concat()];
        for (threshold, origin) in
            [(fit.model.threshold().unwrap_or(0.5), "the default"), (chosen, "chosen for F1 on other rows")]
        {
            predictions = predictions.with_threshold(Some(threshold));
            let scores = metrics.map(|metric| format!("{:.4}", predictions.score(metric)));
            lines.push([vec![format!("{}, {origin}", significant(threshold))], scores.into()].concat());
        }
        print(format!("\n{}", output::aligned(&lines)))
    }
}

fn to_csv((cells, labels): (Vec<f32>, Vec<f32>)) -> String {
    const BLOCK: usize = 4096;
    let header = (0..FEATURES).map(|feature| format!("x{feature},")).collect::<String>() + "label\n";
    let blocks = Threads::all().map(cells.chunks(BLOCK * FEATURES).zip(labels.chunks(BLOCK)), |(cells, labels)| {
        let mut text = String::new();
        for (row, label) in cells.chunks(FEATURES).zip(labels) {
            let fields = row
                .iter()
                .try_for_each(|value| if value.is_nan() { write!(text, ",") } else { write!(text, "{value},") });
            let _infallible = fields.and(writeln!(text, "{label}"));
        }
        text
    });
    blocks.into_iter().fold(header, |all, block| all + &block)
}
