//! Cards that are full or broken: `auto` takes the CPU and says why, and a named device is an error.

use crate::conformance::simulator::{counted, on_simulator};
use crate::conformance::tables::Table;
use crate::{Device, Engine, Error, Fit, Params, Result, Trainer};

/// Large enough for `auto` to take a GPU. A metric that never improves ends it after two rounds.
fn large_fit(table: &Table, device: Device, engine: Engine) -> Result<Fit> {
    let params = Params {
        n_estimators: 100_000,
        max_depth: 2,
        early_stopping_rounds: Some(1),
        device,
        engine,
        ..Params::default()
    };
    let (data, few) = (table.dataset(table.matrix()), Table::numeric(10, table.features, 0.0));
    let watched = few.dataset(few.matrix());
    Trainer::new(&params).eval_set("few", &watched).metric("flat", false, |_, _| Ok(1.0)).fit(&data)
}

fn assert_falls_back(fault: &str, cause: &str) {
    on_simulator(&[("SIMULATED_GPU_FAULT", fault)], || {
        let table = Table::numeric(250_000, 32, 0.0);
        for engine in [Engine::Native, Engine::Xgboost] {
            let [fit, on_the_cpu] =
                [Device::Auto, Device::Cpu].map(|device| large_fit(&table, device, engine).unwrap());
            assert!(fit.device == Device::Cpu && fit.model.to_json() == on_the_cpu.model.to_json());
            let [warning] = &fit.warnings[..] else { panic!("{:?}", fit.warnings) };
            assert!(
                warning.starts_with("training on the CPU instead of cuda:0") && warning.contains(cause),
                "{warning}"
            );
            let error = large_fit(&table, Device::Cuda(0), engine).unwrap_err();
            assert!(matches!(error, Error::Device(_) | Error::OutOfMemory { .. } | Error::Xgboost(_)), "{error}");
            assert!(error.to_string().contains(cause), "{error}");
        }
    });
}

#[test]
fn a_full_card_leaves_the_fit_to_the_cpu() {
    assert_falls_back("full", "memory");
}

#[test]
fn kernels_that_do_nothing_leave_the_fit_to_the_cpu() {
    assert_falls_back("dead-kernels", "self-check");
}

#[test]
fn features_that_do_not_fit_as_floats_are_binned_on_the_host() {
    on_simulator(&[("SIMULATED_GPU_MEMORY_BYTES", "8000000")], || {
        let table = Table::numeric(40_000, 32, 0.1);
        let (data, params) =
            (table.dataset(table.matrix()), Params { n_estimators: 2, max_depth: 2, ..Params::default() });
        let loss = |device| {
            Trainer::new(&Params { device, ..params.clone() }).eval_set("all", &data).fit(&data).unwrap().history[0]
                .values[1]
        };
        let mut found = 0.0;
        assert!(counted(|| found = loss(Device::Cuda(0))).uploaded_bytes < 2 * 40_000 * 32);
        assert!((found / loss(Device::Cpu) - 1.0).abs() < 1e-5);
    });
}
