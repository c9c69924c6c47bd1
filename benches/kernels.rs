//! The loss and histogram kernels on every device that is there. Each result is checked before it is timed.
//!
//! `cargo bench --bench kernels -- histogram/cpu` runs one part. The elements are rows for gradients, and updates
//! (rows times columns) for histograms.

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use focalboost::backend::{FixedPair, NodeRows, Sums, gpu};
use focalboost::data::{CudaArray, Element};
use focalboost::random::{hash, uniform};
use focalboost::{Backend, BinTiles, Device, Loss, LossRows, Threads};

const COLUMNS: usize = 32;

/// Enough rows to pass the caches and to drown the cost of a launch.
fn rows_for(backend: &Backend) -> usize {
    if backend.device() == Device::Cpu || backend.description().contains("software") { 1 << 20 } else { 20_000_000 }
}

/// Margins and labels as in the middle of a fit with 0.2% positives.
fn margins_and_labels(rows: usize) -> (Vec<f32>, Vec<f32>) {
    (0..rows as u32).map(|row| (4.0 * uniform(1, row) - 5.0, f32::from(uniform(2, row) < 0.002))).unzip()
}

fn check_gradients(loss: &Loss, margins: &[f32], labels: &[f32], grad: &[f32], hess: &[f32]) {
    for row in (0..margins.len()).rev().step_by(101) {
        let exact = loss.row(margins[row].into(), labels[row].into());
        let is_near = |found: f32, exact: f64| (f64::from(found) / exact - 1.0).abs() < 1e-4;
        assert!(is_near(grad[row], exact.grad) && is_near(hess[row], exact.hess), "row {row} is wrong");
    }
}

fn group<'a>(criterion: &'a mut Criterion, stage: &str, device: Device) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(format!("{stage}/{device}"));
    group.sampling_mode(SamplingMode::Flat);
    group
}

/// From host arrays to host arrays, so on a GPU mostly the copies.
fn gradients_of_host_arrays(criterion: &mut Criterion, backend: &Backend) {
    let (margins, labels) = margins_and_labels(1 << 20);
    let rows = LossRows::new(&margins, &labels, None).unwrap();
    let (mut grad, mut hess) = (vec![0.0; labels.len()], vec![0.0; labels.len()]);
    let mut group = group(criterion, "gradients", backend.device());
    group.throughput(Throughput::Elements(labels.len() as u64));
    let mut cases = vec![("host arrays", 2.0, Threads::all())];
    if backend.device() == Device::Cpu {
        cases.extend([("one thread", 2.0, Threads::ONE), ("one thread, gamma 1.5", 1.5, Threads::ONE)]);
    }
    for (name, gamma, threads) in cases {
        let (loss, backend) = (Loss::new(gamma, 1.0).unwrap(), backend.clone().with_threads(threads));
        backend.gradients(&loss, rows, &mut grad, &mut hess).unwrap();
        check_gradients(&loss, &margins, &labels, &grad, &hess);
        group
            .bench_function(name, |timer| timer.iter(|| backend.gradients(&loss, rows, &mut grad, &mut hess).unwrap()));
    }
}

/// The kernel alone, beside a copy that moves as many bytes: it reads two floats a row and writes two.
fn gradients_in_cuda_memory(criterion: &mut Criterion, ordinal: usize) {
    const ROWS: usize = 1 << 26;
    let (card, loss, (margins, labels)) =
        (gpu::cuda_context(ordinal).unwrap(), Loss::default(), margins_and_labels(ROWS));
    let (inputs, outputs) =
        (card.array(&[&margins[..], &labels].concat()).unwrap(), card.zeros::<f32>(2 * ROWS).unwrap());
    let halves = [(&inputs, 0), (&inputs, ROWS), (&outputs, 0), (&outputs, ROWS)];
    // SAFETY: both arrays outlive these descriptions, and stream 2 is the one that the context copies on.
    let [m, y, grad, hess] = halves.map(|(array, skip)| unsafe {
        CudaArray::new(array.address() + 4 * skip as u64, Element::F32, [ROWS, 1], [1, 1], 2)
    });
    let run = || gpu::gradients_in_place(&loss, &m, &y, None, &grad, &hess).unwrap();
    run();
    let found = card.read(&outputs, 0..2 * ROWS).unwrap();
    check_gradients(&loss, &margins, &labels, &found[..ROWS], &found[ROWS..]);
    group(criterion, "gradients", Device::Cuda(ordinal))
        .throughput(Throughput::Bytes(16 * ROWS as u64))
        .bench_function("in place", |timer| timer.iter(run))
        .bench_function("copy", |timer| {
            timer.iter(|| card.copy(&inputs, &outputs).and_then(|()| card.wait()).unwrap())
        });
}

fn on_resident_data(criterion: &mut Criterion, backend: &Backend) {
    let rows = rows_for(backend);
    // Every sixteenth column is a flag, with nearly all its rows in one bin.
    let bin = |at: u32| if at % 16 == 15 { u8::from(hash(3, at).is_multiple_of(40)) } else { hash(3, at) as u8 };
    let bins: Vec<u8> = (0..(rows * COLUMNS) as u32).map(bin).collect();
    let mut workspace = backend.workspace(BinTiles::row_major(&bins, COLUMNS).unwrap()).unwrap();

    let (loss, (margins, labels)) = (Loss::default(), margins_and_labels(rows));
    let loss_rows = LossRows::new(&margins, &labels, None).unwrap();
    let (mut grad, mut hess) = (vec![0.0; rows], vec![0.0; rows]);
    Backend::cpu().gradients(&loss, loss_rows, &mut grad, &mut hess).unwrap();
    workspace.load_rows(loss_rows).unwrap();
    let scale = workspace.compute_gradients(&loss).unwrap();
    workspace.load_nodes(&[NodeRows::All]).unwrap();
    workspace.build().unwrap();
    let found = scale.real(workspace.read(0).unwrap()[0].into_iter().sum());
    for (found, values) in found.into_iter().zip([&grad, &hess]) {
        let expected: f64 = values.iter().copied().map(f64::from).sum();
        assert!((found / expected - 1.0).abs() < 1e-4, "the sum is {found}, not {expected}");
    }
    group(criterion, "gradients", backend.device())
        .throughput(Throughput::Elements(rows as u64))
        .bench_function("to fixed point", |timer| timer.iter(|| workspace.compute_gradients(&loss).unwrap()));

    let focal: Vec<_> = grad.iter().zip(&hess).map(|(&grad, &hess)| scale.quantize(grad, hess)).collect();
    // As with balanced classes, where the 32-bit sums wrap all the time.
    let large: Vec<_> =
        (0..rows as u32).map(|row| FixedPair { grad: hash(4, row) as i32 >> 1, hess: 1 << 29 }).collect();
    let mut lists = vec![Vec::new(); 64];
    for row in 0..rows as u32 {
        if let Some(list) = lists.get_mut(hash(5, row) as usize % 256) {
            list.push(row);
        }
    }
    let (all, level) = (vec![NodeRows::All], lists.iter().map(|rows| NodeRows::List(rows)).collect());
    let mut group = group(criterion, "histogram", backend.device());
    for (name, pairs, nodes) in
        [("all rows", &focal, &all), ("large gradients", &large, &all), ("64 nodes", &focal, &level)]
    {
        workspace.load_gradients(pairs).unwrap();
        workspace.load_nodes(nodes).unwrap();
        workspace.build().unwrap();
        let mut updates = 0;
        for (index, node) in nodes.iter().enumerate() {
            let members = if let NodeRows::List(list) = node { list.to_vec() } else { (0..rows as u32).collect() };
            let mut expected = vec![[Sums::default(); 256]; COLUMNS];
            for row in members.iter().map(|&row| row as usize) {
                expected
                    .iter_mut()
                    .zip(&bins[row * COLUMNS..])
                    .for_each(|(sums, &bin)| sums[usize::from(bin)] += pairs[row].into());
            }
            assert!(workspace.read(index).unwrap() == expected, "node {index} of {name} is wrong");
            updates += members.len() * COLUMNS;
        }
        group.throughput(Throughput::Elements(updates as u64));
        group.bench_function(name, |timer| timer.iter(|| workspace.build().unwrap()));
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800))
        .configure_from_args();
    for backend in Backend::available().iter().filter(|backend| !matches!(backend.device(), Device::Cuda(1..))) {
        println!("{}: {}", backend.device(), backend.description());
        gradients_of_host_arrays(&mut criterion, backend);
        if let Device::Cuda(ordinal) = backend.device() {
            gradients_in_cuda_memory(&mut criterion, ordinal);
        }
        on_resident_data(&mut criterion, backend);
    }
    criterion.final_summary();
}
