//! `focalboost predict`.

use std::io::Write;
use std::path::PathBuf;

use super::input::DialectFlags;
use super::output;
use super::train::{BASE_MARGIN, base_margins};
use crate::error::ensure;
use crate::table;
use crate::{Features, Label, Model, Result, Threads};

/// Lines are formatted in blocks of about this many cells.
const BLOCK_CELLS: usize = 16_384;

#[derive(clap::Args)]
pub struct Predict {
    /// A model saved by focalboost
    model: PathBuf,
    /// A file like the training file, or one with only the features; - is standard input
    file: PathBuf,
    /// The probability from which a row is positive [default: the model's, or else above 0.5]
    #[arg(long, value_name = "X")]
    threshold: Option<f64>,
    /// Adds a column for each feature's SHAP value, in log-odds, and one for the bias
    #[arg(long)]
    contributions: bool,
    /// Adds a column for the number of the row's leaf in each tree
    #[arg(long)]
    leaves: bool,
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
        let features = Features::from(rows.features);
        let (rows, mut margins) = (features.rows(), model.margins(&features)?);
        let columns = model.params().get(BASE_MARGIN).and_then(|all| serde_json::from_value(all.clone()).ok());
        if let Some(bases) = base_margins(&self.file, &columns.unwrap_or(Vec::new()), &self.dialect.dialect(), threads)?
        {
            let are_whole = bases.len() == margins.len() && bases.iter().all(|base| base.is_finite());
            ensure!(are_whole, Data, "the model needs a finite base margin in every row");
            margins.iter_mut().zip(bases).for_each(|(margin, base)| *margin += base);
        }
        let probabilities = model.probabilities_of(margins)?;
        let predicted = model.classes_of(&probabilities);
        let contributions = if self.contributions { model.contributions(&features)? } else { Vec::new() };
        let leaves = if self.leaves { model.leaves(&features)? } else { Vec::new() };

        let (header, classes) =
            (self.header(&model), Vec::from_iter(model.schema().classes.iter().map(output::csv_field)));
        let block = BLOCK_CELLS.div_ceil(header.len());
        let lines = |first: usize| {
            let mut text = Vec::new();
            for row in first..rows.min(first + block) {
                for probability in probabilities[row..].iter().step_by(rows) {
                    let _infallible = write!(text, "{probability},");
                }
                text.extend(classes[predicted[row] as usize].bytes());
                contributions
                    .chunks(rows * (model.features() + 1))
                    .for_each(|table| write_cells(&mut text, table, row, rows));
                write_cells(&mut text, &leaves, row, rows);
                text.push(b'\n');
            }
            text
        };
        output::print(header.join(",") + "\n")?;
        let firsts: Vec<usize> = (0..rows).step_by(block).collect();
        firsts
            .chunks(4 * threads.count())
            .try_for_each(|batch| threads.map(batch.iter().copied(), lines).into_iter().try_for_each(output::print))
    }

    fn header(&self, model: &Model) -> Vec<String> {
        // What follows a column's first word: nothing for two classes, and else each class.
        let of_class = |class: &Label| format!("_{class}");
        let outputs = if model.outputs() > 1 {
            model.schema().classes.iter().map(of_class).collect()
        } else {
            vec![String::new()]
        };
        let mut header: Vec<String> =
            outputs.iter().map(|class| format!("probability{class}")).chain(["label".into()]).collect();
        for class in outputs.iter().filter(|_| self.contributions) {
            let names = model.schema().feature_names.as_ref();
            let name = |feature: usize| names.map_or(feature.to_string(), |names| names[feature].clone());
            header.extend((0..model.features()).map(|feature| format!("contribution{class}_{}", name(feature))));
            header.push(format!("bias{class}"));
        }
        if self.leaves {
            header.extend((0..model.trees().len()).map(|tree| format!("leaf_{tree}")));
        }
        header.into_iter().map(|name| output::csv_field(&Label::Text(name))).collect()
    }
}

/// Writes one row of a table of this many `rows`, with a comma before each cell.
fn write_cells(text: &mut Vec<u8>, table: &[impl std::fmt::Display], row: usize, rows: usize) {
    let width = table.len() / rows;
    for cell in &table[row * width..][..width] {
        let _infallible = write!(text, ",{cell}");
    }
}
