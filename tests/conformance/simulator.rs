//! Tests that start the simulated CUDA driver themselves, and the proof that it catches faults in the product's calls.

use std::process::Command;

use crate::backend::gpu::cuda::{Cuda, OWN_STREAM};
use crate::backend::gpu::driver::{Args, Gpu, KERNELS, Launch};
use crate::backend::gpu::probabilities_in_place;
use crate::conformance::arrays::Held;
use crate::conformance::card;
use crate::conformance::card::is_right_behind_other_streams;
use crate::conformance::tables::Table;
use crate::data::CudaArray;
use crate::{Device, Engine, Loss, Params, train};

/// Runs the calling test again under `scripts/simulated-gpu` with these settings, where `body` must pass, and returns
/// what the driver reported. In a process of its own, a test can spoil the context and has the counts to itself.
pub fn on_simulator(settings: &[(&str, &str)], body: impl FnOnce()) -> String {
    const IS_INSIDE: &str = "FOCALBOOST_TEST_ON_SIMULATOR";
    const PASSED: &str = "the body has passed";
    if std::env::var_os(IS_INSIDE).is_some() {
        body();
        println!("{PASSED}");
        // The rest of the test is for the outer process.
        std::process::exit(0);
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/simulated-gpu"))
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--no-capture", std::thread::current().name().unwrap()])
        .envs(settings.iter().copied())
        .env(IS_INSIDE, "1")
        .output()
        .expect("the simulated driver needs python3");
    let [printed, reported] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && printed.contains(PASSED), "{printed}{reported}");
    reported
}

/// `Counts` of tests/simulated_gpu/driver/driver.h.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Counts {
    pub launches: u64,
    pub graph_launches: u64,
    pub synchronizations: u64,
    pub downloads: u64,
    pub downloaded_bytes: u64,
    pub uploaded_bytes: u64,
    pub allocated_bytes: u64,
}

/// What `work` asks of the simulated driver.
pub fn counted<T>(work: impl FnOnce() -> T) -> Counts {
    let take = || {
        let mut counts = Counts::default();
        // SAFETY: the function has this type. A real driver lacks it.
        unsafe { cudarc::driver::sys::culib().get::<extern "C" fn(&mut Counts)>("simulatedTakeCounts") }.unwrap()(
            &mut counts,
        );
        counts
    };
    take();
    work();
    take()
}

#[test]
fn a_missing_stream_wait_gives_wrong_values() {
    on_simulator(&[], || {
        // The product waits for nothing when it is told that an array is on its own stream.
        for forgotten in [0, 1] {
            assert!(!is_right_behind_other_streams(|at, stream| if at == forgotten { OWN_STREAM } else { stream }));
        }
    });
}

#[test]
fn a_short_buffer_is_a_fault() {
    let reported = on_simulator(&[], || {
        let [margins, short] = [1001, 1000].map(|rows| Held::vector(&card(), &vec![0.0_f32; rows], 0));
        let out = CudaArray { shape: [1001, 1], ..short.1 };
        let error = probabilities_in_place(&Loss::default(), &margins.1, &out).unwrap_err();
        assert!(error.to_string().contains("ILLEGAL_ADDRESS"), "{error}");
    });
    assert!(
        reported.contains("loss_probabilities") && reported.contains("offset 4000 of an allocation of 4000"),
        "{reported}"
    );
}

#[test]
fn swapped_arguments_are_a_fault() {
    let reported = on_simulator(&[], || {
        let gpu = Cuda::within(2, 64 << 10).unwrap();
        let kernel = KERNELS.iter().find(|kernel| kernel.name == "loss_probabilities").unwrap();
        let [margins, output, invalid] = [4000, 4000, 16].map(|bytes| gpu.allocate(bytes).unwrap());
        let mut args = Args::default();
        args.shard.rows = 1000;
        let run = |buffers: [_; 3]| {
            let launch = Launch { kernel, blocks: 2, shared_bytes: 0, args: &args, buffers: &buffers.map(Some) };
            // SAFETY: the simulated driver checks every access.
            unsafe { gpu.launch(launch, None) }.and_then(|()| gpu.wait())
        };
        run([&margins, &output, &invalid]).unwrap();
        run([&margins, &invalid, &output]).unwrap_err();
    });
    assert!(reported.contains("of an allocation of 16 bytes"), "{reported}");
}

/// The shim's XGBoost finds the same cuts on either device, which a real one does not.
#[test]
fn either_engine_gives_the_cpus_margins() {
    on_simulator(&[], || {
        let table = Table::numeric(5000, 6, 0.1).weighted();
        let data = table.dataset(table.matrix());
        for engine in [Engine::Native, Engine::Xgboost] {
            let margins = |device| {
                let params = Params { n_estimators: 10, max_depth: 3, engine, device, ..Params::default() };
                train(&params, &data).unwrap().margins(data.features()).unwrap()
            };
            let (expected, mut found) = (margins(Device::Cpu), Vec::new());
            assert!(counted(|| found = margins(Device::Cuda(0))).launches >= 10);
            assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4), "{engine:?}");
        }
    });
}
