//! More than two classes, margins to start from, and a limit on the leaves, against the reference.

use proptest::prelude::*;

use super::tables::{Table, for_all};
use super::trainer::{Binned, grow};
use crate::backend::Job;
use crate::loss::ClassRows;
use crate::random::uniform;
use crate::tree::{GrowPolicy, LeafLimit, Sampling};
use crate::{Backend, Hessian, Loss};

pub fn have_the_references_gradients(backend: &Backend) {
    let gamma = prop_oneof![Just(0.0), Just(1.0), Just(2.0), 0.0..8.0_f32];
    let spread = prop_oneof![Just(0.0), Just(3.0), Just(30.0), Just(300.0_f32)];
    for_all(
        40,
        (gamma, any::<bool>(), 3..24_usize, 1..600_usize, spread, any::<u32>()),
        |(gamma, exact, classes, count, spread, seed)| {
            let loss =
                Loss::new(gamma.into(), 1.0).unwrap().with_hessian(if exact { Hessian::Exact } else { Hessian::Safe });
            let draws = |seed: u32, count: usize| (0..count as u32).map(move |at| uniform(seed, at));
            let margins: Vec<f32> = draws(seed, classes * count).map(|draw| (draw - 0.5) * spread).collect();
            let labels: Vec<f32> = draws(!seed, count).map(|draw| (draw * classes as f32).floor()).collect();
            let weights: Vec<f32> = draws(seed ^ 1, count).map(|draw| (4.0 * draw).floor()).collect();
            let rows = ClassRows::new(&margins, &labels, Some(&weights), classes).unwrap();
            let both = |backend: &Backend, loss: &Loss| {
                let [mut grad, mut hess] = [(); 2].map(|()| vec![f32::NAN; margins.len()]);
                backend.softmax_gradients(loss, rows, &mut grad, &mut hess).unwrap();
                [grad, hess]
            };
            let (found, expected) = (both(backend, &loss), both(&Backend::reference(), &loss));
            for (part, at) in (0..2).flat_map(|part| (0..margins.len()).map(move |at| (part, at))) {
                // The two terms of an exact hessian can cancel, and each is about the size of the gradient.
                let slack = 1e-25 + 2e-4 * expected[part][at].abs() + 1e-5 * (1.0 + gamma) * expected[0][at].abs();
                let (found, expected) = (found[part][at], expected[part][at]);
                assert!((found - expected).abs() <= slack, "{found:e}, not {expected:e}, in part {part} of {loss:?}");
            }
        },
    );
}

/// A table whose classes follow its first two features.
pub fn of_classes(rows: usize, classes: usize) -> Binned {
    let mut table = Table::numeric(rows, 3, 0.1).weighted();
    for (row, (cells, label)) in (0..).zip(table.cells.chunks(3).zip(&mut table.labels)) {
        let score = 2.0 * cells[0].max(0.0) + cells[1].max(0.0) + uniform(7, row);
        *label = (score * classes as f32 / 3.0).floor() % classes as f32;
    }
    Binned::new(table, 16)
}

#[track_caller]
fn assert_like_the_reference(backend: &Backend, job: Job, trees: u32) -> Vec<usize> {
    let [(found, margins), (expected, true_margins)] =
        [backend, &Backend::reference()].map(|one| grow(one, job, trees));
    let [sizes, true_sizes] = [found, expected].map(|trees| Vec::from_iter(trees.iter().map(|tree| tree.len())));
    assert_eq!((&sizes, margins.len()), (&true_sizes, job.outputs * job.labels.len()));
    assert!(margins.iter().zip(true_margins).all(|(found, expected)| (found - expected).abs() < 1e-4));
    sizes
}

pub fn take_turns_like_the_reference(backend: &Backend) {
    for (rows, classes, sampling) in [(13_000, 3, Sampling::All), (9000, 11, Sampling::GradientBased(0.5))] {
        let (binned, start) =
            (of_classes(rows, classes), Vec::from_iter((0..rows * classes).map(|at| uniform(3, at as u32))));
        let job = Job { outputs: classes, start: Some(&start), max_depth: 2, sampling, ..binned.job() };
        assert!(assert_like_the_reference(backend, job, 8).contains(&7));
    }
}

pub fn start_from_given_margins_and_keep_to_a_number_of_leaves(backend: &Backend) {
    let (binned, start) = (of_classes(5000, 2), Vec::from_iter((0..5000).map(|at| uniform(3, at) - 0.5)));
    for (policy, most, sampling) in [
        (GrowPolicy::Lossguide, 9, Sampling::All),
        (GrowPolicy::Lossguide, 6, Sampling::GradientBased(0.5)),
        (GrowPolicy::Depthwise, 6, Sampling::Uniform(0.7)),
    ] {
        let job = Job {
            start: Some(&start),
            leaf_limit: Some(LeafLimit { policy, most }),
            max_depth: 8,
            sampling,
            ..binned.job()
        };
        assert_eq!(assert_like_the_reference(backend, job, 2), [2 * most - 1; 2]);
    }
}
