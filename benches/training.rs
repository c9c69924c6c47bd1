//! Binning, fitting, predicting, saving and loading through the Rust API, at two sizes ten times apart.

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use focalboost::metrics::{Metric, Predictions};
use focalboost::synthetic::Synthetic;
use focalboost::{Dataset, Device, Features, Matrix, Model, Params, SamplingMethod, Threads};

const FEATURES: usize = 32;

fn training(criterion: &mut Criterion) {
    let params = Params { n_estimators: 20, device: Device::Cpu, ..Params::default() };
    let sampled = Params { subsample: 0.05, sampling_method: SamplingMethod::GradientBased, ..params.clone() };
    let mut group = criterion.benchmark_group("training");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for rows in [200_000, 2_000_000] {
        let (values, labels) =
            Synthetic { rows, features: FEATURES, positive_rate: 0.01, missing_rate: 0.0 }.generate(0);
        let matrix = Matrix::row_major(&values, FEATURES).unwrap();
        let features = Features::from(matrix.clone());
        let fit = |params: &Params| focalboost::train(params, &Dataset::new(matrix.clone(), &labels).unwrap()).unwrap();
        let model = fit(&params);
        for model in [&model, &fit(&sampled)] {
            let margins = model.margins(&features).unwrap();
            assert!(
                values.chunks(FEATURES).zip(&margins).all(|(row, &margin)| model.margin_of_row(row).unwrap() == margin)
            );
            let predictions = Predictions::from_margins(&margins, &labels, None, model.loss(), Threads::all()).unwrap();
            assert!(predictions.score(Metric::AveragePrecision) > 0.3);
        }

        group.throughput(Throughput::Elements(rows as u64));
        let stump = Params { n_estimators: 1, max_depth: 1, ..params.clone() };
        group.bench_function(BenchmarkId::new("bin and fit a stump", rows), |bencher| bencher.iter(|| fit(&stump)));
        group.bench_function(BenchmarkId::new("fit", rows), |bencher| bencher.iter(|| fit(&params)));
        group.bench_function(BenchmarkId::new("fit a 5% sample", rows), |bencher| bencher.iter(|| fit(&sampled)));
        group.bench_function(BenchmarkId::new("predict", rows), |bencher| {
            bencher.iter(|| model.margins(&features).unwrap())
        });
    }
}

fn model(criterion: &mut Criterion) {
    let shape = Synthetic { rows: 100_000, features: FEATURES, positive_rate: 0.01, missing_rate: 0.0 };
    let model =
        focalboost::train(&Params { device: Device::Cpu, ..Params::default() }, &shape.dataset(0).unwrap()).unwrap();
    let (json, (row, _)) = (model.to_json(), Synthetic { rows: 1, ..shape }.generate(1));
    assert_eq!(Model::from_json(&json).unwrap().margin_of_row(&row).unwrap(), model.margin_of_row(&row).unwrap());
    let mut group = criterion.benchmark_group("model");
    group.bench_function("predict one row", |bencher| bencher.iter(|| model.margin_of_row(&row).unwrap()));
    group.bench_function("to JSON", |bencher| bencher.iter(|| model.to_json()));
    group.bench_function("from JSON", |bencher| bencher.iter(|| Model::from_json(&json).unwrap()));
}

criterion_group!(benches, training, model);
criterion_main!(benches);
