//! The CUDA source under ThreadSanitizer, with a thread for each lane, on launches that the simulated driver recorded.

mod build;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Output};

use crate::backend::Job;
use crate::backend::gpu::Context;
use crate::backend::gpu::driver::KERNELS;
use crate::tree::Sampling;

use crate::backend::gpu::cuda::Cuda;
use crate::conformance::simulator::on_simulator;
use crate::conformance::tables::Table;
use crate::conformance::trainer::{Binned, grow};
use crate::conformance::{kernels, small_card};

/// The first two launches of each kernel on each of the contexts that `work` opens.
fn record(work: impl FnOnce()) -> File {
    // The driver makes the file. One made here would also be made, and left behind, by the inner process.
    let name = format!("focalboost-{}-{:?}", std::process::id(), std::thread::current().id());
    let path = std::env::temp_dir().join(name);
    on_simulator(&[("SIMULATED_GPU_RECORDING", path.to_str().unwrap())], work);
    let recording = File::open(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    recording
}

/// Enough rows for every loop to turn twice in both blocks.
fn grow_a_tree(context: &Context<Cuda>, sampling: Sampling, max_depth: usize) {
    let binned = Binned::new(Table::numeric(9000, 3, 0.1), 16);
    grow(&context.backend(), Job { sampling, max_depth, histogram_bytes: 1 << 20, ..binned.job() }, 1);
}

fn replay(sources: &Path, recording: File) -> Output {
    let folder = build::compile(sources);
    let program = folder.path().join("program");
    // Older sanitizers cannot start under the wide address randomisation of newer Linux kernels.
    let fixed_addresses =
        Command::new("setarch").args(["-R", "true"]).output().is_ok_and(|output| output.status.success());
    let mut command = Command::new(if fixed_addresses { Path::new("setarch") } else { &program });
    if fixed_addresses {
        command.arg("-R").arg(&program);
    }
    command.env("TSAN_OPTIONS", "halt_on_error=1").stdin(recording).output().unwrap()
}

#[test]
fn no_kernel_has_a_data_race() {
    let recording = record(|| {
        grow_a_tree(&small_card(96 << 10), Sampling::GradientBased(0.95), 3);
        grow_a_tree(&small_card(64 << 10), Sampling::All, 1);
        grow_a_tree(&small_card(64 << 10), Sampling::All, 0);
        let binned = crate::conformance::classes::of_classes(9000, 3);
        grow(&small_card(64 << 10).backend(), Job { outputs: 3, max_depth: 1, ..binned.job() }, 1);
        let context = &small_card(96 << 10);
        crate::conformance::arrays::get_the_loss_in_place(context);
        let table = Table::mixed(36_000);
        let features = crate::conformance::arrays::Held::new(context, &table.cells, 0, [36_000, 9], [9, 1]);
        let cuts = context.find_cuts(&features.1, None, None, &table.schema, 16, crate::Threads::ONE).unwrap();
        let data = table.dataset(table.matrix()).with_cuts(cuts).unwrap();
        let params =
            crate::Params { n_estimators: 1, max_depth: 1, eval_metric: vec!["auc".into()], ..Default::default() };
        crate::Trainer::new(&params).backend(context.backend()).eval_set("all", &data).fit(&data).unwrap();
    });
    let output = replay(&kernels(), recording);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let replayed: BTreeSet<&str> = std::str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert_eq!(replayed, KERNELS.iter().map(|kernel| kernel.name).collect());
}

#[test]
fn a_planted_race_is_found() {
    let recording = record(|| grow_a_tree(&small_card(96 << 10), Sampling::All, 1));
    let sources = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(kernels()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        std::fs::write(
            sources.path().join(entry.file_name()),
            text.replace("__syncthreads();\n    empty_table", "empty_table"),
        )
        .unwrap();
    }
    let output = replay(sources.path(), recording);
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(report.contains("data race") && report.contains("empty_table"), "{report}");
}
