//! One suite for every backend.
//!
//! Each module below runs the same test bodies, so `cargo test --lib conformance::wgpu` tests one kind of device. The
//! tests that need a CUDA device are ignored unless asked for; docs/gpu.md has the commands for a card and for the
//! simulated driver. The others need Python, a C++ compiler with ThreadSanitizer, and a wgpu adapter such as Mesa's.

mod arrays;
mod bins;
mod card;
mod classes;
mod devices;
mod evaluation;
mod fallback;
mod gradients;
mod histogram;
mod layout;
mod ptx;
mod races;
mod simulator;
mod tables;
mod trainer;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::backend::gpu::cuda::{self as driver, Cuda};
use crate::backend::gpu::{self, Context};
use crate::{Backend, Device};

/// Buffers that hold a few thousand rows, and the least workgroup memory that an adapter may have.
static SMALL_WGPU: LazyLock<Backend> = LazyLock::new(|| gpu::wgpu_within(384 << 10, 16 << 10).unwrap());

/// The folder of the CUDA source.
fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")
}

fn card() -> Context<Cuda> {
    driver::open(0).unwrap()
}

/// The first card with only two blocks, so that every loop over a few thousand rows turns several times.
fn small_card(shared_bytes: u32) -> Context<Cuda> {
    Context::with_arrays(Cuda::within(2, shared_bytes).unwrap())
}

/// Makes a test of each body, which runs it on each of the devices.
macro_rules! run_on {
    (#$attribute:tt $devices:expr; $($module:ident: $($body:ident),+;)+) => {$(
        mod $module {
            use super::*;
            $(#[test]
            #$attribute
            fn $body() {
                $devices.into_iter().for_each(|device| crate::conformance::$module::$body(&device));
            })+
        }
    )+};
    ($($rest:tt)+) => { run_on! { #[cfg(test)] $($rest)+ } };
}

macro_rules! suites {
    ($($(#$attribute:tt)? $name:ident = $backends:expr;)+) => {$(
        mod $name {
            use crate::conformance::*;
            run_on! {
                $(#$attribute)? $backends;
                gradients: match_the_exact_values, match_the_reference_anywhere, are_finite_for_every_finite_margin,
                    are_the_slopes_of_the_loss, scale_exactly_with_whole_weights, take_every_length_and_offset,
                    name_bad_values;
                histogram: is_exact_for_odd_sizes, is_exact_when_sums_wrap, is_exact_for_many_nodes,
                    is_exact_for_random_nodes, is_exact_for_a_very_long_list, subtracts_siblings,
                    sums_the_gradients_of_the_loss, refuses_bad_calls;
                classes: have_the_references_gradients, take_turns_like_the_reference,
                    start_from_given_margins_and_keep_to_a_number_of_leaves;
                trainer: grows_the_reference_trees, follows_every_rule_of_splitting, samples_like_the_reference,
                    draws_features_and_thresholds_like_the_reference, keeps_constraints_like_the_reference,
                    breaks_ties_by_the_rules,
                    grows_deep_trees, grows_stumps_without_columns,
                    is_unmoved_by_the_histogram_cap, gives_the_same_bits_at_any_thread_count,
                    keeps_the_margins_of_its_model, samples_by_gradient_without_bias, ignores_rows_of_no_weight,
                    summarises_margins_like_the_host;
            }
        }
    )+};
}

suites! {
    cpu = Backend::cpu_levels();
    wgpu = [Backend::open(Device::Wgpu).unwrap()];
    wgpu_small = [SMALL_WGPU.clone()];
    #[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
    cuda = [card().backend(), small_card(64 << 10).backend()];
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

mod cuda_memory {
    use super::*;
    run_on! {
        #[ignore = "needs a CUDA device, or scripts/simulated-gpu"]
        [card(), small_card(64 << 10)];
        arrays: get_the_loss_in_place, are_refused_if_they_do_not_fit, give_the_cuts_of_the_host, keep_rare_values,
            train_the_model_of_the_host, are_predicted_like_the_host, are_uploaded_from_every_layout;
        evaluation: scores_like_the_host;
    }
}
