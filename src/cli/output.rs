//! Results, messages and progress bars, and the files that results may be written to.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::ensure;
use crate::{Error, Label, Result};

/// What errors call standard output.
pub const STANDARD_OUTPUT: &str = "standard output";

pub fn print(result: impl AsRef<[u8]>) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(result.as_ref()).and_then(|()| out.flush()).map_err(Error::io(STANDARD_OUTPUT))
}

pub fn note(message: impl Display) {
    let _nowhere_to_complain = writeln!(std::io::stderr(), "{message}");
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
}

/// A bar of boosting rounds. It shows only on a terminal, and leaves no trace.
pub fn progress(task: &'static str, rounds: Option<usize>) -> ProgressBar {
    let (bar, template) = match rounds {
        Some(rounds) => {
            (ProgressBar::new(rounds as u64), "{prefix} {bar:30} {pos}/{len} rounds, {eta} left  {wide_msg}")
        }
        None => (ProgressBar::no_length(), "{prefix} {pos} rounds in {elapsed}  {wide_msg}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template).expect("the template is well formed"));
    bar.with_prefix(task).with_finish(ProgressFinish::AndClear)
}

/// Makes sure, before any long work, that a result can be written there and would replace none of the `others`.
pub fn check_destination<'a>(path: &Path, others: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let folder = |path: &'_ Path| {
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
    };
    let place = |path: &Path| {
        path.canonicalize().ok().or_else(|| Some(folder(path).canonicalize().ok()?.join(path.file_name()?)))
    };
    let shown = path.display();
    ensure!(folder(path).is_dir(), Data, "{shown} cannot be written: there is no folder {}", folder(path).display());
    let names_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    ensure!(!names_folder, Data, "{shown} is a folder; name a file in it");
    for other in others {
        let other = if other == Path::new("-") { Path::new("/dev/stdin") } else { other };
        ensure!(
            place(path) != place(other),
            Data,
            "writing {shown} would replace {}; choose another name",
            other.display()
        );
    }
    if path.is_file() || !path.exists() {
        tempfile::tempfile_in(folder(&place(path).unwrap_or_else(|| path.to_owned()))).map_err(Error::io(path))?;
    }
    Ok(())
}

/// A class as a CSV field that a spreadsheet will not run as a formula.
pub fn csv_field(class: &Label) -> String {
    let mut text = class.to_string();
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if !is_number && text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"', '\t', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// Rows of cells as aligned text: the first column to the left, the others to the right.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let cell = |(column, cell): (usize, &String)| match column {
        0 => format!("{cell:<0$}", width(0)),
        _ => format!("{cell:>0$}", width(column) + 2),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>().trim_end().to_owned() + "\n").collect()
}
