//! The embedded PTX is what NVRTC 12.0 makes of `kernels/`, and no kernel spills registers.
//!
//! `FOCALBOOST_NVRTC_DIR` names the folder of `libnvrtc.so.12`, from PyPI's `nvidia-cuda-nvrtc-cu12==12.0.140`.
//! With `FOCALBOOST_WRITE_PTX=1` the test first rewrites `kernels/ptx/`.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::sync::LazyLock;

use crate::backend::gpu::driver::KERNELS;
use crate::conformance::kernels;
use cudarc::nvrtc::{result as nvrtc, sys};

/// Once these are loaded by path, cudarc and NVRTC find them by name.
static LIBRARIES: LazyLock<[libloading::Library; 2]> = LazyLock::new(|| {
    let folder = std::env::var_os("FOCALBOOST_NVRTC_DIR").expect(
        "FOCALBOOST_NVRTC_DIR must name nvidia/cuda_nvrtc/lib of `pip install nvidia-cuda-nvrtc-cu12==12.0.140`",
    );
    // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of us.
    let load = |name| unsafe { libloading::Library::new(Path::new(&folder).join(name)) }.unwrap();
    let libraries = ["libnvrtc-builtins.so.12.0", "libnvrtc.so.12"].map(load);
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both are places for an int.
    unsafe { sys::nvrtcVersion(&raw mut major, &raw mut minor) }.result().unwrap();
    assert_eq!((major, minor), (12, 0), "another NVRTC is on the library path; its PTX would need a newer driver");
    libraries
});

fn stages() -> BTreeSet<&'static str> {
    KERNELS.iter().map(|kernel| kernel.stage.name).collect()
}

/// The PTX and the compiler's log.
fn compile(stage: &str, options: &[&str]) -> (String, String) {
    LazyLock::force(&LIBRARIES);
    let text =
        |chars: Vec<c_char>| chars.iter().take_while(|&&char| char != 0).map(|&char| char as u8 as char).collect();
    let source = CString::new(std::fs::read(kernels().join(format!("{stage}.cu"))).unwrap()).unwrap();
    let (name, include) = (CString::new(format!("{stage}.cu")).unwrap(), format!("-I{}", kernels().display()));
    let program = nvrtc::create_program(&source, Some(&name)).unwrap();
    // SAFETY: the program lives, with its source and name, until the end of this block.
    unsafe {
        let compiled = nvrtc::compile_program(program, &[&["-std=c++17", &include], options].concat());
        let log: String = text(nvrtc::get_program_log(program).unwrap());
        assert!(compiled.is_ok() && !log.contains("warning"), "{log}");
        let ptx = text(nvrtc::get_ptx(program).unwrap());
        nvrtc::destroy_program(program).unwrap();
        (ptx, log)
    }
}

#[test]
fn the_ptx_is_current() {
    for stage in stages() {
        let (ptx, _) = compile(stage, &["-arch=compute_70"]);
        let path = kernels().join(format!("ptx/{stage}.ptx"));
        if std::env::var_os("FOCALBOOST_WRITE_PTX").is_some() {
            std::fs::write(&path, &ptx).unwrap();
        }
        let is_current = std::fs::read_to_string(&path).unwrap() == ptx;
        assert!(is_current, "{} is stale: run FOCALBOOST_WRITE_PTX=1 cargo test --lib ptx", path.display());
    }
}

#[test]
fn no_kernel_spills_or_keeps_arrays_in_local_memory() {
    let log: String =
        stages().into_iter().map(|stage| compile(stage, &["-arch=sm_90", "--ptxas-options=-v"]).1).collect();
    println!("{log}");
    for kernel in KERNELS {
        let (_, after) = log.split_once(&format!("Function properties for {}\n", kernel.name)).expect(kernel.name);
        let usage = after.lines().next().unwrap();
        let clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
        assert!(usage.ends_with(clean), "{}: {usage}", kernel.name);
    }
}
