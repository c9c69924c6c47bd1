//! What needs a CUDA device, real or simulated, beyond the suite of every backend: streams, memory and XGBoost.

use cudarc::driver::result::{self as api, stream::StreamKind};
use serde_json::json;

use crate::backend::{FixedPair, NodeRows, Sums, gpu};
use crate::conformance::arrays::Held;
use crate::conformance::card;
use crate::conformance::tables::Table;
use crate::data::CudaArray;
use crate::{BinTiles, Device, Engine, Error, Loss, Params, Trainer};

/// Whether the probabilities are right when the margins and the output are each still being written on a stream of their
/// own. `declared` gives the stream that the product is told of, from the array's place and its true stream.
pub fn is_right_behind_other_streams(declared: impl Fn(usize, u64) -> u64) -> bool {
    const ROWS: usize = 1 << 22;
    let context = card();
    let held = [(); 2].map(|()| Held::vector(&context, &vec![9.0_f32; ROWS], 0));
    // The first call compiles the kernel, which would give the other streams time to finish.
    gpu::probabilities_in_place(&Loss::default(), &held[0].1, &held[1].1).unwrap();
    context.make_current().unwrap();
    let [margins, out] = [0, 1].map(|at| {
        let (array, stream) = (held[at].1, api::stream::create(StreamKind::NonBlocking).unwrap());
        // Zeros come last, after a long queue.
        for byte in (0..100).rev() {
            // SAFETY: the range is the array, which outlives the wait below.
            unsafe { api::memset_d8_async(array.pointer, byte, 4 * ROWS, stream) }.unwrap();
        }
        CudaArray { stream: declared(at, stream as u64), ..array }
    });
    assert_eq!(gpu::device_of(&margins).unwrap(), Device::Cuda(0));
    gpu::probabilities_in_place(&Loss::default(), &margins, &out).unwrap();
    context.wait().unwrap();
    held[1].read(&context, 0).iter().all(|probability| (probability - 0.5).abs() < 1e-5)
}

#[test]
#[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
fn cuda_work_waits_for_the_owners_streams() {
    assert!(is_right_behind_other_streams(|_, stream| stream));
}

#[test]
#[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
fn cuda_features_are_trained_on_and_scored_where_they_are() {
    let context = card();
    let table = Table::mixed(100_000);
    let features = Held::new(&context, &table.cells, 0, [100_000, 9], [9, 1]);
    let fit = |data: &crate::Dataset, device| {
        Trainer::new(&Params { n_estimators: 10, device, ..Params::default() }).eval_set("all", data).fit(data).unwrap()
    };
    let (there, here) =
        (fit(&table.dataset(features.1), Device::Auto), fit(&table.dataset(table.matrix()), Device::Cuda(0)));
    assert!(
        there.device == Device::Cuda(0)
            && there.model.to_json() == here.model.to_json()
            && there.history == here.history
    );

    let out = Held::vector(&context, &vec![0.0_f32; 100_000], 0);
    gpu::margins_in_place(there.model.forest().unwrap(), there.model.base_margin(), &features.1, &out.1).unwrap();
    assert!(out.read(&context, 0) == there.model.margins(&table.matrix().into()).unwrap());
}

#[test]
#[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
fn cuda_recovers_from_too_little_memory() {
    let context = card();
    assert!(matches!(context.zeros::<u8>(1 << 44), Err(Error::OutOfMemory { bytes, .. }) if bytes == 1 << 44));
    assert_eq!(context.read(&context.array(&[7_u32]).unwrap(), 0..1).unwrap(), [7]);
}

#[test]
#[ignore = "needs a real card with 16 GiB: it is too large to simulate"]
fn cuda_histograms_pass_2_to_the_32_cells_on_hardware() {
    const ROWS: usize = (1 << 26) + 1000;
    let context = card();
    let mut bins = vec![0; ROWS * 64];
    bins[ROWS * 64 - 1] = 9;
    let mut workspace = context.backend().workspace(BinTiles::row_major(&bins, 64).unwrap()).unwrap();
    workspace.load_gradients(&vec![FixedPair { grad: -5, hess: 1 }; ROWS]).unwrap();
    workspace.load_nodes(&[NodeRows::All]).unwrap();
    workspace.build().unwrap();
    let last = workspace.read(0).unwrap()[63];
    assert_eq!((last[9], last[0].hess), (Sums { grad: -5, hess: 1 }, ROWS as i64 - 1));
}

#[test]
#[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
fn cuda_rounds_of_xgboost_learn_what_its_cpu_rounds_do() {
    let context = card();
    let mut table = Table::mixed(50_000);
    table.cells.iter_mut().filter(|cell| cell.is_infinite()).for_each(|cell| *cell = 0.0);
    let features = Held::new(&context, &table.cells, 0, [50_000, 9], [9, 1]);
    let wide: Vec<f64> = table.cells.iter().map(|&cell| cell.into()).collect();
    let (there, here) = (table.dataset(features.1), table.dataset(table.matrix()));
    let converted = table.dataset(crate::Matrix::row_major(&wide, 9).unwrap());
    let variants = [
        json!({}),
        json!({"num_parallel_tree": 2}),
        json!({"tree_method": "approx"}),
        json!({"booster": "dart", "rate_drop": 0.1}),
    ];
    for variant in variants {
        let fit = |data: &crate::Dataset, device| {
            let xgboost_params = serde_json::from_value(variant.clone()).unwrap();
            let params = Params {
                n_estimators: 20,
                max_depth: 4,
                n_jobs: Some(1),
                engine: Engine::Xgboost,
                device,
                xgboost_params,
                ..Params::default()
            };
            Trainer::new(&params).eval_set("all", data).fit(data).unwrap()
        };
        let on_the_cpu = fit(&here, Device::Cpu);
        let fits = [&there, &here, &converted].map(|data| fit(data, Device::Cuda(0)));
        // XGBoost's cuts differ between its devices. Margins that stood still would end far from the CPU's loss.
        for fit in &fits {
            let (losses, expected) = (&fit.history[0].values, on_the_cpu.history[0].values[19]);
            assert!(
                (losses[19] / expected - 1.0).abs() < 0.05 && losses[19] < 0.9 * losses[0],
                "{variant}: {losses:?}, not {expected}"
            );
        }
        // Before 3.5, its sketch adds up weights in an order that may vary.
        let repeats = crate::xgboost::Library::get().unwrap().version() >= [3, 5, 0];
        assert!(!repeats || fits[1].model.to_json() == fits[2].model.to_json(), "{variant}");
    }
}

#[test]
#[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
fn cuda_rounds_of_xgboost_grow_the_native_trees() {
    // With few distinct values every sketch finds the same cuts, so both engines must grow the same model.
    let mut table = Table::numeric(30_000, 6, 0.1).weighted();
    table.cells.iter_mut().for_each(|cell| *cell = (*cell * 4.0).round().clamp(-20.0, 20.0));
    let data = table.dataset(table.matrix());
    let [ours, theirs] = [Engine::Native, Engine::Xgboost].map(|engine| {
        let params = Params { n_estimators: 10, max_depth: 3, engine, device: Device::Cuda(0), ..Params::default() };
        crate::train(&params, &data).unwrap().margins(data.features()).unwrap()
    });
    let agreeing = ours.iter().zip(&theirs).filter(|(ours, theirs)| (*ours - *theirs).abs() < 1e-3).count();
    assert!(agreeing > 29_700, "only {agreeing} margins agree");
}
