//! The `focalboost` command.

fn main() -> std::process::ExitCode {
    focalboost::cli::run(std::env::args_os()).into()
}
