//! One suite for every backend.
//!
//! Each module below runs the same test bodies, so `cargo test --lib conformance::wgpu` tests one kind of device. Only
//! the `cuda` tests can be skipped: without a card they say that they did not run, or fail if `FOCALBOOST_NEED_CUDA` is
//! set. The others need a C++ compiler with ThreadSanitizer, and a wgpu adapter such as Mesa's software one.

mod arrays;
mod bins;
mod card;
mod devices;
mod gradients;
mod histogram;
mod layout;
mod ptx;
mod races;
mod stand_in;
mod tables;
mod trainer;

use std::io::Write;
use std::sync::LazyLock;

use crate::backend::gpu::{self, Context};
use crate::{Backend, Device};
use stand_in::StandIn;

/// Buffers that hold a few thousand rows, and the least workgroup memory that an adapter may have.
static SMALL_WGPU: LazyLock<Backend> = LazyLock::new(|| gpu::wgpu_within(384 << 10, 16 << 10).unwrap());

/// Says that a test did not run, past the harness that would hide it.
fn skip(why: &crate::Error) {
    let card_is_small = matches!(why, crate::Error::OutOfMemory { .. });
    assert!(card_is_small || std::env::var_os("FOCALBOOST_NEED_CUDA").is_none(), "{why}");
    let line = format!("NOT RUN: {}: {why}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The first card, if there is one.
fn card() -> Option<Context<impl gpu::driver::CudaGpu>> {
    gpu::cuda_context(0).inspect_err(skip).ok()
}

fn stand_in() -> Context<StandIn> {
    Context::with_arrays(StandIn::new(96 << 10))
}

/// Makes a test of each body, which runs it on each of the devices.
macro_rules! run_on {
    ($devices:expr; $($module:ident: $($body:ident),+;)+) => {$(
        mod $module {
            use super::*;
            $(#[test]
            fn $body() {
                $devices.into_iter().for_each(|device| crate::conformance::$module::$body(&device));
            })+
        }
    )+};
}

macro_rules! suites {
    ($($name:ident = $backends:expr;)+) => {$(
        mod $name {
            use crate::conformance::*;
            run_on! {
                $backends;
                gradients: match_the_exact_values, match_the_reference_anywhere, are_finite_for_every_finite_margin,
                    are_the_slopes_of_the_loss, scale_exactly_with_whole_weights, take_every_length_and_offset,
                    name_bad_values;
                histogram: is_exact_for_odd_sizes, is_exact_when_sums_wrap, is_exact_for_many_nodes,
                    is_exact_for_random_nodes, is_exact_for_a_very_long_list, subtracts_siblings,
                    sums_the_gradients_of_the_loss, refuses_bad_calls;
                trainer: grows_the_reference_trees, follows_every_rule_of_splitting, samples_like_the_reference,
                    breaks_ties_by_the_rules, grows_deep_trees, grows_stumps_without_columns,
                    is_unmoved_by_the_histogram_cap, gives_the_same_bits_at_any_thread_count,
                    keeps_the_margins_of_its_model, samples_by_gradient_without_bias, ignores_rows_of_no_weight;
            }
        }
    )+};
}

suites! {
    cpu = Backend::cpu_levels();
    wgpu = [Backend::open(Device::Wgpu).unwrap()];
    wgpu_small = [SMALL_WGPU.clone()];
    host = [stand_in(), Context::with_arrays(StandIn::new(64 << 10))].map(|context| context.backend());
    cuda = card().map(|context| context.backend());
}

/// The reference is held to outside truth alone: to exact values and plain sums here, and to XGBoost's trees in
/// `tests/training`.
mod reference {
    use super::*;
    run_on! {
        [Backend::reference()];
        gradients: match_the_exact_values, are_finite_for_every_finite_margin, are_the_slopes_of_the_loss, name_bad_values;
        histogram: is_exact_for_odd_sizes, is_exact_when_sums_wrap, subtracts_siblings, refuses_bad_calls;
        trainer: keeps_the_margins_of_its_model, samples_by_gradient_without_bias, ignores_rows_of_no_weight;
    }
}

macro_rules! array_suites {
    ($($name:ident = $contexts:expr;)+) => {$(
        mod $name {
            use crate::conformance::*;
            run_on! {
                $contexts;
                arrays: get_the_loss_in_place, are_refused_if_they_do_not_fit, give_the_cuts_of_the_host,
                    keep_rare_values, train_the_model_of_the_host, are_predicted_like_the_host,
                    may_pass_2_to_the_32_cells;
            }
        }
    )+};
}

array_suites! {
    host_memory = [stand_in()];
    cuda_memory = card();
}
