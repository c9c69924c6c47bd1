//! Choosing devices, and what the host asks of them.

use std::sync::{Arc, Mutex};

use crate::backend::Job;
use crate::backend::gpu::{self, Context};
use crate::tree::Sampling;
use crate::{Backend, BinTiles, Device, Error, Loss};

use crate::conformance::stand_in::{Log, StandIn};
use crate::conformance::tables::Table;
use crate::conformance::trainer::{Binned, grow};

fn watched(device: StandIn) -> (Context<StandIn>, Arc<Mutex<Log>>) {
    let log = device.log.clone();
    (Context::with_arrays(device), log)
}

#[test]
fn auto_takes_no_software_adapter() {
    assert!(!Backend::open(Device::Auto).unwrap().description().contains("software"));
    let devices: Vec<Device> = Backend::available().iter().map(Backend::device).collect();
    assert_eq!((devices[0], devices[devices.len() - 1]), (Device::Cpu, Device::Wgpu));
}

#[test]
fn an_absent_card_is_an_error_that_says_why() {
    let Err(Error::Device(why)) = Backend::open(Device::Cuda(4096)) else { panic!("there is no such card") };
    assert!(["libcuda", "no cuda:4096", "no CUDA device"].iter().any(|words| why.contains(words)), "{why}");
}

#[test]
fn a_tree_is_read_back_once_and_a_level_takes_few_launches() {
    let binned = Binned::new(Table::numeric(3000, 4, 0.0), 64);
    for sampling in [Sampling::All, Sampling::GradientBased(0.5)] {
        let (context, log) = watched(StandIn::new(96 << 10));
        grow(&context.backend(), Job { max_depth: 8, sampling, ..binned.job() }, 3);
        let log = log.lock().unwrap();
        // The last copy is the margins, which the test asked for.
        assert_eq!(log.downloads.len(), 3 + 1, "{:?}", log.downloads);
        assert!(log.launches.len() <= 3 * (8 * 7 + 5), "{:?}", log.launches);
    }
}

#[test]
fn memory_is_bounded_by_the_rows_and_the_cap() {
    let binned = Binned::new(Table::numeric(3000, 4, 0.0), 64);
    let (context, log) = watched(StandIn::new(96 << 10));
    grow(&context.backend(), Job { max_depth: 32, histogram_bytes: 1 << 20, ..binned.job() }, 1);
    assert!(log.lock().unwrap().allocated < (1 << 20) + 200 * 3000);
}

#[test]
fn too_little_memory_is_an_error_with_the_size_of_the_job() {
    let binned = Binned::new(Table::numeric(50_000, 4, 0.0), 64);
    let (context, log) = watched(StandIn::new(96 << 10));
    drop(context.backend().grower(binned.job()).unwrap());
    let true_bytes = log.lock().unwrap().allocated;
    let small = Context::with_arrays(StandIn { memory_bytes: true_bytes / 2, ..StandIn::new(96 << 10) });
    let Err(Error::OutOfMemory { bytes, .. }) = small.backend().grower(binned.job()) else { panic!("it cannot fit") };
    assert!((bytes as usize).abs_diff(true_bytes) < true_bytes / 20, "{bytes} were asked for, {true_bytes} are needed");

    // One node's histogram cannot be divided among buffers.
    let mut wide = crate::conformance::SMALL_WGPU.workspace(BinTiles::row_major(&[0; 97], 97).unwrap()).unwrap();
    let error = wide.load_nodes(&[crate::backend::NodeRows::All]).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { bytes: 397_312, .. }), "{error}");
}

#[test]
fn the_owners_streams_are_followed() {
    let (context, log) = watched(StandIn::new(96 << 10));
    let array = context.array(&[0.0_f32; 8]).unwrap();
    // SAFETY: `array` outlives the call, and the stand-in only notes the streams.
    let [margins, out] = [(0, 71), (16, 72)].map(|(offset, stream)| unsafe {
        crate::data::CudaArray::new(array.address() + offset, crate::data::Element::F32, [4, 1], [1, 1], stream)
    });
    context.probabilities_in_place(&Loss::default(), &margins, &out).unwrap();
    assert_eq!(log.lock().unwrap().followed, [72, 71]);
    // This is host memory.
    assert!(
        gpu::device_of(&margins).is_err() && gpu::probabilities_in_place(&Loss::default(), &margins, &out).is_err()
    );
}

#[test]
fn threads_share_one_adapter() {
    let binned = Binned::new(Table::numeric(2000, 4, 0.0), 64);
    let fit = || grow(&Backend::open(Device::Wgpu).unwrap(), binned.job(), 3);
    let expected = fit();
    std::thread::scope(|scope| {
        for thread in [(); 4].map(|()| scope.spawn(fit)) {
            assert!(thread.join().unwrap() == expected);
        }
    });
}

#[cfg(unix)]
#[test]
fn a_forked_child_is_refused_its_parents_adapter() {
    use std::os::unix::process::CommandExt;

    let backend = Backend::open(Device::Wgpu).unwrap();
    Backend::open(Device::Auto).unwrap();
    let mut workspace = backend.workspace(BinTiles::row_major(&[0], 1).unwrap()).ok();
    let in_the_child = move || {
        drop(workspace.take());
        let is_refused = |outcome: Result<(), Error>| outcome.is_err_and(|error| error.to_string().contains("forked"));
        let is_sound = is_refused(Backend::open(Device::Wgpu).map(drop))
            && is_refused(backend.probabilities(&Loss::default(), &[0.0], &mut [0.0]))
            && Backend::open(Device::Auto).is_ok_and(|backend| backend.device() == Device::Cpu);
        if is_sound { Ok(()) } else { Err(std::io::ErrorKind::InvalidInput.into()) }
    };
    let in_the_child = Mutex::new(in_the_child);
    // SAFETY: between the fork and the exec the closure only allocates, which the C library makes safe after a fork.
    let status =
        unsafe { std::process::Command::new("true").pre_exec(move || in_the_child.lock().unwrap()()).status() };
    assert!(status.unwrap().success());
}
