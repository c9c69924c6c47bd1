//! The command line. Results go to standard output; progress and messages go to standard error.

mod cv;
mod demo;
mod input;
mod output;
mod params;
mod predict;
mod train;

use std::ffi::OsString;
use std::io::ErrorKind;

use clap::Parser;

use crate::{Backend, Error, Result};

/// Gradient boosting for large, imbalanced data, with focal and class-weighted loss
#[derive(Parser)]
#[command(name = "focalboost", bin_name = "focalboost", version)]
enum Command {
    /// Train and score on generated imbalanced data, and show the timings
    Demo(demo::Demo),
    /// List the usable devices
    Devices,
    /// Train a model on a file
    Train(train::Train),
    /// Write each row's probability and label as CSV
    Predict(predict::Predict),
    /// Cross-validate on a file, choose a threshold, and compare losses
    Cv(cv::Cv),
}

/// Runs the command with these arguments, of which the first is the program's name.
/// Returns the exit status: 0 when done, 1 for bad input or a failed run, 2 for a wrong call.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Command::try_parse_from(args) {
        Ok(Command::Demo(demo)) => demo.run(),
        Ok(Command::Devices) => devices(),
        Ok(Command::Train(train)) => train.run(),
        Ok(Command::Predict(predict)) => predict.run(),
        Ok(Command::Cv(cv)) => cv.run(),
        Err(help) if !help.use_stderr() => help.print().map_err(Error::io(output::STANDARD_OUTPUT)),
        Err(wrong_call) => {
            let _nowhere_to_complain = wrong_call.print();
            return 2;
        }
    };
    match outcome {
        Ok(()) => 0,
        // The reader, such as `head`, has all that it wants.
        Err(Error::Io { path, source })
            if source.kind() == ErrorKind::BrokenPipe && path == std::path::Path::new(output::STANDARD_OUTPUT) =>
        {
            0
        }
        Err(error) => {
            output::note(format!("error: {error}"));
            if matches!(error, Error::Parameter(_)) { 2 } else { 1 }
        }
    }
}

fn devices() -> Result<()> {
    Backend::available()
        .iter()
        .try_for_each(|backend| output::print(format!("{:8}{}\n", backend.device(), backend.description())))
}
