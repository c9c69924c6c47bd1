//! Compiles the real CUDA source for the host, which also holds its records against the host's layouts.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use crate::backend::gpu::driver::{KERNELS, layouts};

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

/// Builds `threads.cpp` around the kernels in `sources`, into `program` in a new temporary folder.
pub fn compile(sources: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("generated.h"), generated().unwrap()).unwrap();
    let output = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
        .args(["-std=c++17", "-fno-strict-aliasing", "-pthread", "-O1", "-g", "-fsanitize=thread"])
        .args([
            Path::new("-I"),
            folder.path(),
            Path::new("-I"),
            sources,
            Path::new("-o"),
            &folder.path().join("program"),
        ])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/races/threads.cpp"))
        .output()
        .expect("the check for races needs a C++ compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}
