//! Compiles the real CUDA source for the host.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::backend::gpu::driver::{KERNELS, layouts};

/// The folder of the CUDA source.
pub fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")
}

fn generated() -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    for stage in KERNELS.iter().map(|kernel| kernel.stage.name).collect::<BTreeSet<_>>() {
        writeln!(out, "namespace {stage}_stage {{\n#include \"{stage}.cu\"\n}}")?;
    }
    writeln!(out, "inline Entry entry_named(const char* name) {{")?;
    for kernel in KERNELS {
        let (name, stage) = (kernel.name, kernel.stage.name);
        let entry =
            format!("[](const Args& args, void* const* buffers) {{ call({stage}_stage::{name}, args, buffers); }}");
        writeln!(out, "if (!strcmp(name, \"{name}\")) return {entry};")?;
    }
    writeln!(out, "fail(\"no such kernel\");\n}}")?;
    for layout in layouts() {
        writeln!(out, "static_assert(sizeof({}) == {});", layout.name, layout.size)?;
        for (field, offset) in layout.offsets {
            writeln!(out, "static_assert(offsetof({}, {field}) == {offset});", layout.name)?;
        }
    }
    Ok(out)
}

/// Builds `fibres.cpp` or `threads.cpp` around the kernels in `sources`, into `program` in a new temporary folder.
pub fn compile(runner: &str, sources: &Path, flags: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("generated.h"), generated().unwrap()).unwrap();
    let output = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
        .args(["-std=c++17", "-fno-strict-aliasing", "-pthread"])
        .args(flags)
        .args([
            Path::new("-I"),
            folder.path(),
            Path::new("-I"),
            sources,
            Path::new("-o"),
            &folder.path().join("program"),
        ])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/stand_in").join(runner))
        .output()
        .expect("the stand-in for CUDA needs a C++ compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}
