//! Choosing devices, and what the host asks of them.

use std::sync::Mutex;

use crate::backend::Job;
use crate::backend::gpu;
use crate::data::{CudaArray, Element};
use crate::{Backend, BinTiles, Device, Error, Loss, Params, SamplingMethod, Trainer};

use crate::conformance::card;
use crate::conformance::simulator::{counted, on_simulator};
use crate::conformance::tables::Table;
use crate::conformance::trainer::{Binned, grow};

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

/// What one more round of a fit asks of the driver. docs/gpu.md publishes these counts.
fn counts_of_a_round(table: &Table, params: &Params, is_watched: bool) -> [u64; 5] {
    let data = table.dataset(table.matrix());
    let [short, long] = [3, 4].map(|n_estimators| {
        let params = Params { n_estimators, ..params.clone() };
        let trainer = Trainer::new(&params).backend(card().backend());
        let found = counted(|| if is_watched { trainer.eval_set("all", &data) } else { trainer }.fit(&data).unwrap());
        [found.launches, found.graph_launches, found.synchronizations, found.downloaded_bytes, found.uploaded_bytes]
    });
    std::array::from_fn(|at| long[at] - short[at])
}

#[test]
fn a_round_is_one_graph_and_one_wait_and_copies_no_row() {
    on_simulator(&[], || {
        let (table, plain) = (Table::numeric(60_000, 3, 0.0), Params { max_depth: 6, ..Params::default() });
        let tree_bytes = 127 * 48;
        assert_eq!(counts_of_a_round(&table, &plain, false), [40, 1, 1, tree_bytes, 0]);
        let sampled = Params { subsample: 0.2, sampling_method: SamplingMethod::GradientBased, ..plain.clone() };
        assert_eq!(counts_of_a_round(&table, &sampled, false), [44, 1, 1, tree_bytes, 0]);

        let positives = table.labels.iter().sum::<f32>() as u64;
        for (metric, counts, per_positive) in
            [("loss", [42, 1, 3], 0), ("logloss", [43, 1, 4], 0), ("auc", [45, 1, 7], 36)]
        {
            let found = counts_of_a_round(&table, &Params { eval_metric: vec![metric.into()], ..plain.clone() }, true);
            assert!(found[..3] == counts && found[3] <= 56_000 + per_positive * positives, "{metric}: {found:?}");
        }
    });
}

#[test]
fn the_features_are_uploaded_once() {
    on_simulator(&[], || {
        let table = Table::numeric(40_000, 12, 0.0);
        let (data, params) = (table.dataset(table.matrix()), Params { n_estimators: 2, ..Params::default() });
        let counts = counted(|| Trainer::new(&params).backend(card().backend()).fit(&data).unwrap());
        let of_the_rows = 4 * (table.cells.len() + table.labels.len()) as u64;
        assert!(counts.uploaded_bytes.abs_diff(of_the_rows) < 20_000 && counts.downloaded_bytes < 50_000, "{counts:?}");
    });
}

#[test]
fn memory_is_bounded_by_the_rows_and_the_cap() {
    on_simulator(&[], || {
        let binned = Binned::new(Table::numeric(3000, 4, 0.0), 64);
        let job = Job { max_depth: 32, histogram_bytes: 1 << 20, ..binned.job() };
        assert!(counted(|| grow(&card().backend(), job, 1)).allocated_bytes < (1 << 20) + 200 * 3000);
    });
}

#[test]
fn too_little_memory_is_an_error_with_the_size_of_the_job() {
    const MEMORY_BYTES: u64 = 16 << 20;
    on_simulator(&[("SIMULATED_GPU_MEMORY_BYTES", &MEMORY_BYTES.to_string())], || {
        let (binned, backend) = (Binned::new(Table::numeric(50_000, 4, 0.0), 64), card().backend());
        let true_bytes = counted(|| backend.grower(binned.job()).unwrap()).allocated_bytes;
        let _ballast = card().zeros::<u8>((MEMORY_BYTES - true_bytes / 2) as usize).unwrap();
        let Err(Error::OutOfMemory { bytes, .. }) = backend.grower(binned.job()) else { panic!("it cannot fit") };
        assert!(bytes.abs_diff(true_bytes) < true_bytes / 20, "{bytes} were asked for, {true_bytes} are needed");
    });
}

#[test]
fn a_card_with_64_kib_of_shared_memory_gets_a_table_that_fits() {
    on_simulator(&[("SIMULATED_GPU_SHARED_KIB", "64")], || {
        assert!(card().backend().description().contains("compute capability 7.5"));
        crate::conformance::histogram::is_exact_when_sums_wrap(&card().backend());
    });
}

#[test]
fn a_histogram_that_fits_no_buffer_is_an_error() {
    // One node's histogram cannot be divided among buffers.
    let mut wide = crate::conformance::SMALL_WGPU.workspace(BinTiles::row_major(&[0; 97], 97).unwrap()).unwrap();
    let error = wide.load_nodes(&[crate::backend::NodeRows::All]).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { bytes: 397_312, .. }), "{error}");
}

#[test]
fn host_memory_is_no_cuda_array() {
    on_simulator(&[], || {
        let values = [0.0_f32; 4];
        // SAFETY: nothing is read, since the pointer is looked up first.
        let array = unsafe { CudaArray::new(values.as_ptr() as u64, Element::F32, [4, 1], [1, 1], 1) };
        let error = gpu::probabilities_in_place(&Loss::default(), &array, &array).unwrap_err();
        assert!(error.to_string().contains("not in the memory of a CUDA device"), "{error}");
    });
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
