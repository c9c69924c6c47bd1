//! The loss kernels.

use crate::{Backend, Hessian, Loss, LossRows};
use proptest::prelude::*;

use crate::conformance::tables::for_all;

const TOLERANCE: f64 = 1e-4;

/// Each row's value, gradient, hessian and probability.
fn evaluate(backend: &Backend, loss: &Loss, margins: &[f32], labels: &[f32], weights: Option<&[f32]>) -> [Vec<f32>; 4] {
    let rows = LossRows::new(margins, labels, weights).unwrap();
    let [mut values, mut grad, mut hess, mut probabilities] = [(); 4].map(|()| vec![f32::NAN; margins.len()]);
    backend.values(loss, rows, &mut values).unwrap();
    backend.gradients(loss, rows, &mut grad, &mut hess).unwrap();
    backend.probabilities(loss, margins, &mut probabilities).unwrap();
    [values, grad, hess, probabilities]
}

/// The absolute error that the value, gradient and hessian may have: from underflow, and where terms cancel.
fn slack(loss: &Loss, margin: f64, label: f64) -> [f64; 3] {
    let safe = loss.with_hessian(Hessian::Safe);
    let (up, down) = (safe.row(margin, 1.0), safe.row(margin, 0.0));
    let growth = 1.0 + loss.focal_gamma().max(loss.focal_gamma_negative());
    let underflow = 1e-35 * loss.imbalance_alpha().max(1.0);
    let pulls = if label > 0.0 && label < 1.0 { label * up.grad.abs() + (1.0 - label) * down.grad.abs() } else { 0.0 };
    let bends = if loss.hessian() == Hessian::Exact { label * up.hess + (1.0 - label) * down.hess } else { 0.0 };
    [underflow, underflow + 4e-6 * pulls, growth * (underflow + 4e-6 * bends)]
}

#[track_caller]
fn assert_near(found: f32, exact: f64, slack: f64, case: impl std::fmt::Debug) {
    let is_near = (f64::from(found) - exact).abs() <= TOLERANCE * exact.abs() + slack;
    assert!(is_near, "{found:e} should be {exact:e} at {case:?}");
}

pub fn match_the_exact_values(backend: &Backend) {
    let parse = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    let table: Vec<Vec<f64>> = include_str!("../data/loss-values.csv").lines().skip(1).map(parse).collect();
    assert!(table.len() > 800);
    for cases in table.chunk_by(|a, b| a[..2] == b[..2]) {
        let loss = Loss::new(cases[0][1], cases[0][0]).unwrap().with_hessian(Hessian::Exact);
        let [labels, margins] = [2, 3].map(|column| cases.iter().map(|case| case[column] as f32).collect::<Vec<_>>());
        let found = evaluate(backend, &loss, &margins, &labels, None);
        for (row, case) in cases.iter().enumerate() {
            for (part, slack) in slack(&loss, case[3], case[2]).into_iter().enumerate() {
                assert_near(found[part][row], case[4 + part], slack, (backend.description(), part, case));
            }
        }
    }
}

pub fn match_the_reference_anywhere(backend: &Backend) {
    let margin = prop_oneof![-4.0..4.0_f32, -30.0..30.0_f32, -130.0..130.0_f32];
    let label = prop_oneof![Just(0.0), Just(1.0), 0.0..=1.0_f32];
    let rows = prop::collection::vec((margin, label, prop_oneof![Just(0.0), 1e-3..1e3_f32]), 1..300);
    let gamma = prop_oneof![Just(0.0), Just(1.0), Just(2.0), 0.0..1e-3_f32, 0.0..8.0_f32, Just(50.0)];
    let gammas = (gamma.clone(), prop::option::of(gamma));
    for_all(64, (gammas, 1e-3..1e3_f32, any::<bool>(), rows), |((gamma, negative), alpha, exact, rows)| {
        let hessian = if exact { Hessian::Exact } else { Hessian::Safe };
        let loss = Loss::new(gamma.into(), alpha.into()).unwrap().with_hessian(hessian);
        let loss = loss.with_focal_gamma_negative(negative.map(f64::from)).unwrap();
        let (margins, labels, weights): (Vec<_>, Vec<_>, Vec<_>) = rows.iter().copied().collect();
        let found = evaluate(backend, &loss, &margins, &labels, Some(&weights));
        for (row, &(margin, label, weight)) in rows.iter().enumerate() {
            let (case, [margin, label, weight]) = ((loss, rows[row]), [margin, label, weight].map(f64::from));
            let (truth, slack) = (loss.row(margin, label), slack(&loss, margin, label));
            for (part, exact) in [truth.value, truth.grad, truth.hess].into_iter().enumerate() {
                assert_near(found[part][row], weight * exact, weight * slack[part] + 1e-37, (part, case));
            }
            assert_near(found[3][row], loss.probability(margin), 1e-35, case);
        }
    });
}

pub fn are_finite_for_every_finite_margin(backend: &Backend) {
    // Every exponent, with the least and the greatest fraction, in both signs.
    let sizes = (0..255 << 1).map(|at: u32| f32::from_bits((at >> 1 << 23) | ((at & 1) * 0x7F_FFFF)));
    let margins: Vec<f32> = sizes.flat_map(|size| [size, -size]).collect();
    for (gamma, alpha, weight) in
        [(0.0, 1.0, 1.0), (0.5, 1e-9, 0.0), (2.0, 1e9, 1e18), (1000.0, 1e9, 1e18), (2.0, 1e9, 0.0)]
    {
        for (label, hessian) in [(0.0, Hessian::Exact), (1.0, Hessian::Safe), (0.25, Hessian::Safe)] {
            let loss = Loss::new(gamma, alpha).unwrap().with_hessian(hessian);
            let loss = loss.with_focal_gamma_negative((label == 0.25).then_some(1000.0 - gamma)).unwrap();
            let found =
                evaluate(backend, &loss, &margins, &vec![label; margins.len()], Some(&vec![weight; margins.len()]));
            for (row, margin) in margins.iter().enumerate() {
                let [value, grad, hess, probability] = found.each_ref().map(|part| part[row]);
                let is_sound = value.is_finite()
                    && value >= 0.0
                    && grad.is_finite()
                    && hess.is_finite()
                    && (hess >= 0.0 || hessian == Hessian::Exact)
                    && (0.0..=1.0).contains(&probability);
                assert!(is_sound, "{value} {grad} {hess} {probability} at {margin:e}, {label}, {weight}, {loss:?}");
            }
        }
    }
    let [values, grad, ..] = evaluate(backend, &Loss::default(), &[-1e30, f32::INFINITY], &[1.0, 0.0], None);
    assert_near(values[0], 1e30, 0.0, "the loss keeps growing");
    assert_eq!(grad, [-1.0, 1.0]);
}

pub fn are_the_slopes_of_the_loss(backend: &Backend) {
    const STEP: f32 = 1.0 / 32.0;
    let margins: Vec<f32> = (-256..=256).map(|at| at as f32 * STEP).collect();
    for (gamma, alpha, label) in [(0.0, 3.0, 1.0), (0.5, 1.0, 0.0), (2.0, 1.0, 1.0), (2.5, 0.5, 0.3)] {
        let loss = Loss::new(gamma, alpha).unwrap().with_hessian(Hessian::Exact);
        let found = evaluate(backend, &loss, &margins, &vec![label; margins.len()], None);
        for part in 0..2 {
            for (at, around) in found[part].windows(3).enumerate() {
                let (slope, derivative) = ((around[2] - around[0]) / (2.0 * STEP), found[part + 1][at + 1]);
                let is_near = (slope - derivative).abs() <= 4e-3 * derivative.abs() + 5e-4 * around[1].abs().max(0.2);
                assert!(
                    is_near,
                    "derivative {} is {derivative}, not {slope}, at {} of {loss:?}",
                    part + 1,
                    margins[at + 1]
                );
            }
        }
    }
}

pub fn scale_exactly_with_whole_weights(backend: &Backend) {
    let margins: Vec<f32> = (0..999).map(|at| (at - 500) as f32 / 37.0).collect();
    let labels: Vec<f32> = (0..999).map(|at| [0.0, 1.0, 0.3][at % 3]).collect();
    let weights: Vec<f32> = (0..999).map(|at| (at % 17) as f32).collect();
    let loss = Loss::new(1.5, 3.0).unwrap();
    let [plain, weighted] =
        [None, Some(&weights[..])].map(|weights| evaluate(backend, &loss, &margins, &labels, weights));
    for (row, &weight) in weights.iter().enumerate() {
        for part in [1, 2] {
            assert_eq!(f64::from(weighted[part][row]), f64::from(plain[part][row]) * f64::from(weight));
        }
    }
}

pub fn take_every_length_and_offset(backend: &Backend) {
    let margins: Vec<f32> = (0..100_003).map(|at| (at % 1009 - 500) as f32 / 50.0).collect();
    let labels: Vec<f32> = (0..margins.len()).map(|at| f32::from(at % 7 == 0)).collect();
    let loss = Loss::default();
    let whole = evaluate(backend, &loss, &margins, &labels, None);
    for (row, (&margin, &label)) in margins.iter().zip(&labels).enumerate() {
        assert_near(whole[1][row], loss.row(margin.into(), label.into()).grad, 0.0, row);
    }
    for length in (0..20).chain([31, 33, 63, 65, 255, 257, 1023, 1025]) {
        let range = length % 5..length % 5 + length;
        let part = evaluate(backend, &loss, &margins[range.clone()], &labels[range.clone()], None);
        for (part, whole) in part.iter().zip(&whole) {
            part.iter()
                .zip(&whole[range.clone()])
                .for_each(|(&part, &whole)| assert_near(part, whole.into(), 0.0, length));
        }
    }
}

pub fn name_bad_values(backend: &Backend) {
    let bad =
        [(0, f32::NAN), (1, f32::NAN), (1, -0.1), (1, 1.5), (2, f32::NAN), (2, -1.0), (2, f32::INFINITY), (2, 2e18)];
    for (index, (array, value)) in bad.into_iter().enumerate() {
        let mut arrays = [(); 3].map(|()| vec![0.5; 1031]);
        arrays[array][[1030, 0, 517][index % 3]] = value;
        let rows = LossRows::new(&arrays[0], &arrays[1], Some(&arrays[2])).unwrap();
        let (expected, mut out) = (rows.check().unwrap_err().to_string(), vec![0.0; 1031]);
        let loss = Loss::default();
        assert_eq!(backend.gradients(&loss, rows, &mut out.clone(), &mut out).unwrap_err().to_string(), expected);
        assert_eq!(backend.values(&loss, rows, &mut out).unwrap_err().to_string(), expected);
        assert_eq!(backend.probabilities(&loss, &arrays[0], &mut out).is_err(), array == 0);
    }
    // An error leaves nothing behind, and minus zero is zero.
    assert_eq!(evaluate(backend, &Loss::LOGISTIC, &[0.0], &[-0.0], Some(&[-0.0]))[1], [0.0]);
}
