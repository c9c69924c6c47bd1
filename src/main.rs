//! The `focalboost` command.

/// It takes huge pages and reuses them. With the system's allocator, page faults are most of reading a Parquet file.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    focalboost::cli::run(std::env::args_os()).into()
}
