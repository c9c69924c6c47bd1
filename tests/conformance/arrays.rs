//! Arrays that are already in CUDA memory.

use crate::backend::gpu::cuda::{Cuda, OWN_STREAM};
use crate::backend::gpu::{self, Array, Context};
use crate::backend::{Job, JobFeatures};
use crate::data::cuts::Coding;
use crate::data::{CudaArray, Cuts, Element};
use crate::random::hash;
use crate::{Loss, LossRows, Matrix, Model, Params, Threads, Trainer};
use bytemuck::Pod;

use crate::conformance::tables::Table;
use crate::conformance::trainer::{Binned, grow};

/// Values on the device, and their description.
pub struct Held<T>(Array<Cuda, T>, pub CudaArray);

impl<T: Pod> Held<T> {
    /// Describes the values from `skip` on.
    pub fn new(context: &Context<Cuda>, values: &[T], skip: usize, shape: [usize; 2], strides: [usize; 2]) -> Self {
        let array = context.array(values).unwrap();
        let element = if size_of::<T>() == 8 { Element::F64 } else { Element::F32 };
        // SAFETY: each test keeps this value, and so the memory, for as long as it uses the description.
        let described = unsafe {
            CudaArray::new(array.address() + (skip * size_of::<T>()) as u64, element, shape, strides, OWN_STREAM)
        };
        Self(array, described)
    }

    pub fn vector(context: &Context<Cuda>, values: &[T], skip: usize) -> Self {
        Self::new(context, values, skip, [values.len() - skip, 1], [1, 1])
    }

    pub fn read(&self, context: &Context<Cuda>, skip: usize) -> Vec<T> {
        context.read(&self.0, skip..skip + self.1.rows()).unwrap()
    }
}

/// Calls `check` with the table as f32 rows, and as f64 columns with gaps between them.
fn in_each_layout(context: &Context<Cuda>, table: &Table, check: impl Fn(&CudaArray)) {
    let shape @ [rows, features] = [table.labels.len(), table.features];
    check(&Held::new(context, &table.cells, 0, shape, [features, 1]).1);
    let cell =
        |at: usize| table.cells.get(at % (rows + 3) * features + at / (rows + 3)).map_or(1e9, |&cell| f64::from(cell));
    check(&Held::new(context, &(0..(rows + 3) * features).map(cell).collect::<Vec<_>>(), 0, shape, [1, rows + 3]).1);
}

pub fn get_the_loss_in_place(context: &Context<Cuda>) {
    let (loss, backend) = (Loss::new(1.5, 2.0).unwrap(), context.backend());
    let columns = [|at| (at % 401) as f32 / 20.0 - 10.0, |at| (at % 5) as f32 / 4.0, |at| (at % 7) as f32];
    let [margins, labels, weights] = columns.map(|column: fn(usize) -> f32| (0..3003).map(column).collect::<Vec<_>>());
    // Aligned to 16 bytes or not, and empty.
    for skip in [0, 1, 3003] {
        let [m, y, w, first, second] =
            [&margins, &labels, &weights, &margins, &margins].map(|values| Held::vector(context, values, skip));
        let rows = LossRows::new(&margins[skip..], &labels[skip..], Some(&weights[skip..])).unwrap();
        let (mut expected, mut hess) = (vec![0.0; 3003 - skip], vec![0.0; 3003 - skip]);
        let assert_holds = |held: &Held<f32>, expected: &[f32]| {
            let is_near = |(found, expected): (&f32, &f32)| (found - expected).abs() <= 1e-5 * expected.abs() + 1e-6;
            assert!(held.read(context, skip).iter().zip(expected).all(is_near));
        };
        context.gradients_in_place(&loss, &m.1, &y.1, Some(&w.1), [&first.1, &second.1]).unwrap();
        backend.gradients(&loss, rows, &mut expected, &mut hess).unwrap();
        assert_holds(&first, &expected);
        assert_holds(&second, &hess);
        context.values_in_place(&loss, &m.1, &y.1, None, &first.1).unwrap();
        backend.values(&loss, LossRows::new(rows.margins(), rows.labels(), None).unwrap(), &mut expected).unwrap();
        assert_holds(&first, &expected);
        context.probabilities_in_place(&loss, &m.1, &m.1).unwrap();
        backend.probabilities(&loss, rows.margins(), &mut expected).unwrap();
        assert_holds(&m, &expected);
    }
}

pub fn are_refused_if_they_do_not_fit(context: &Context<Cuda>) {
    let loss = Loss::default();
    let [good, out, bad] =
        [[0.5_f32; 4], [0.0; 4], [0.5, 0.5, 2.0, f32::NAN]].map(|values| Held::vector(context, &values, 0));
    let (short, wide) = (Held::vector(context, &[0.5_f32; 3], 0), Held::vector(context, &[0.5_f64; 4], 0));
    let strided = Held::new(context, &[0.5_f32; 8], 0, [4, 1], [2, 1]);
    let cases = [
        (&bad.1, &good.1, &out.1, "the margin of row 3 is NaN"),
        (&good.1, &bad.1, &out.1, "the label of row 2 is 2"),
        (&good.1, &short.1, &out.1, "4 margins but 3 labels"),
        (&good.1, &good.1, &short.1, "3 outputs"),
        (&wide.1, &good.1, &out.1, "contiguous float32"),
        (&good.1, &good.1, &strided.1, "contiguous float32"),
    ];
    for (margins, labels, out, words) in cases {
        let error = context.values_in_place(&loss, margins, labels, None, out).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let table = Table::mixed(200);
    let model = fit(context, &table.dataset(table.matrix()));
    let error = context.margins_in_place(model.forest().unwrap(), 0.0, &good.1, &out.1).unwrap_err();
    assert!(error.to_string().contains("trained on 9"), "{error}");
}

fn cuts_on_the_host(table: &Table, max_bin: usize) -> Cuts {
    Cuts::find(&table.matrix(), table.weights.as_deref(), &table.schema, max_bin, Threads::ONE).unwrap()
}

fn cuts_of(context: &Context<Cuda>, table: &Table, features: &CudaArray, max_bin: usize) -> Cuts {
    context.find_cuts(features, None, table.weights.as_deref(), &table.schema, max_bin, Threads::ONE).unwrap()
}

pub fn give_the_cuts_of_the_host(context: &Context<Cuda>) {
    for table in [Table::numeric(900, 3, 0.0), Table::mixed(40_000), Table::numeric(35_000, 37, 1e-4)] {
        in_each_layout(context, &table, |features| {
            assert!(cuts_of(context, &table, features, 256) == cuts_on_the_host(&table, 256))
        });
    }
}

pub fn keep_rare_values(context: &Context<Cuda>) {
    // Two hundred values that occur once; far more of them than there are bins; and oddities in rows of no weight.
    let mut table = Table::numeric(60_000, 3, 0.0).weighted();
    for (row, cells) in (0..).zip(table.cells.chunks_mut(3)) {
        let rare = |every: u32| if row % every == 1 { hash(7, row) as f32 - 2e9 } else { -0.0 };
        cells.copy_from_slice(&[
            rare(300),
            rare(90),
            if row % 23 == 0 { [f32::NAN, 5.0][row as usize % 2] } else { 1.0 },
        ]);
    }
    table.cells[3 * 777] = f32::INFINITY;
    let expected = cuts_on_the_host(&table, 256);
    in_each_layout(context, &table, |features| {
        let cuts = cuts_of(context, &table, features, 256);
        let [few, many] = cuts.columns() else { panic!("the third feature is constant where it counts") };
        assert!(*few == expected.columns()[0] && few.candidates() > 180);
        let Coding::Thresholds(thresholds) = &many.coding else { unreachable!() };
        let negative = thresholds.partition_point(|&threshold| threshold < 0.0);
        assert!(thresholds.len() > 200 && (80..176).contains(&negative), "the selection is lopsided: {thresholds:?}");
        assert!(cuts_of(context, &table, features, 256) == cuts);
    });
}

fn fit(context: &Context<Cuda>, data: &crate::Dataset) -> Model {
    let params = Params { n_estimators: 3, max_depth: 5, learning_rate: 0.5, ..Params::default() };
    Trainer::new(&params).backend(context.backend()).fit(data).unwrap().model
}

/// Cells that are no category, though they are in a categorical feature.
fn with_strays(mut table: Table) -> Table {
    for (row, stray) in
        [-1.0, -0.5, -0.0, 3.7, 599.5, 600.0, 1e30, f32::INFINITY].into_iter().cycle().take(400).enumerate()
    {
        table.cells[9 * row + 6..][..2].fill(stray);
    }
    table
}

pub fn train_the_model_of_the_host(context: &Context<Cuda>) {
    for (table, max_bin) in [(with_strays(Table::mixed(5000)), 600), (Table::numeric(4100, 35, 0.0), 256)] {
        let binned = Binned::new(table.clone(), max_bin);
        let (job, backend) = (binned.job(), context.backend());
        let expected = grow(&backend, job, 3);
        in_each_layout(context, &table, |features| {
            assert!(
                grow(&backend, Job { features: JobFeatures::Cuda(features, job.features.cuts()), ..job }, 3)
                    == expected
            );
        });
    }
}

pub fn are_uploaded_from_every_layout(context: &Context<Cuda>) {
    // Several parts of an upload, which end in the middle of a row and of a column.
    let shape @ [rows, columns] = [50_021, 11];
    let cell = |row: usize, column: usize| (row * columns + column) as f32;
    let laid_out = |[row_stride, column_stride]: [usize; 2]| {
        let mut cells = vec![-1.0; rows * row_stride + columns * column_stride];
        (0..rows * columns).for_each(|at| cells[at / columns * row_stride + at % columns * column_stride] = at as f64);
        Matrix::strided(cells, shape, [row_stride, column_stride]).unwrap()
    };
    let expected: Vec<f32> = (0..rows * columns).map(|at| at as f32).collect();
    let starts: Vec<u64> = (0..=rows).map(|row| (row * columns) as u64).collect();
    let indices: Vec<u32> = (0..rows * columns).map(|at| (at % columns) as u32).collect();
    let matrices = [
        Matrix::row_major(&expected, columns).unwrap(),
        Matrix::from_columns((0..columns).map(|at| (0..rows).map(|row| cell(row, at)).collect::<Vec<_>>())).unwrap(),
        Matrix::sparse(starts, indices, &expected, columns).unwrap(),
        laid_out([columns + 2, 1]),
        laid_out([2 * columns, 2]),
        laid_out([1, rows]),
        laid_out([2, 2 * rows + 1]),
    ];
    for (matrix, threads) in matrices.iter().zip([1, 3].into_iter().cycle()) {
        let table = gpu::Table::upload(context, matrix, Threads::from_jobs(Some(threads))).unwrap();
        assert!(gpu::download(&table.view()).unwrap() == expected);
    }
}

pub fn are_predicted_like_the_host(context: &Context<Cuda>) {
    let table = Table::mixed(3000);
    let model = fit(context, &table.dataset(table.matrix()));
    let (table, forest) = (with_strays(table), model.forest().unwrap());
    let expected = model.margins(&table.matrix().into()).unwrap();
    in_each_layout(context, &table, |features| {
        let out = Held::vector(context, &[f32::NAN; 3000], 0);
        context.margins_in_place(forest, model.base_margin(), features, &out.1).unwrap();
        let mut added = vec![model.base_margin(); 3000];
        context.add_margins(forest, features, &mut added).unwrap();
        assert!(out.read(context, 0) == expected && added == expected);
    });

    // From the host in several batches, with too many features for shared memory and with few, by rows and by columns.
    for features in [gpu::SHARED_FEATURES + 1, gpu::SHARED_FEATURES, 3] {
        let table = Table::numeric(1100, features, 0.1);
        let params = Params { n_estimators: 13, max_depth: 4, device: crate::Device::Cpu, ..Params::default() };
        let model = crate::train(&params, &table.dataset(table.matrix())).unwrap();
        let column = |at| table.cells[at..].iter().step_by(features).copied().collect::<Vec<_>>();
        for matrix in [table.matrix(), Matrix::from_columns((0..features).map(column)).unwrap()] {
            let (trees, mut found) = ((model.forest().unwrap(), model.base_margin()), vec![0.0; 1100]);
            context
                .margins_of_host_rows(trees, &matrix, &mut found, 300 * features + 1, Threads::ONE, &|| Ok(()))
                .unwrap();
            assert!(found == model.margins(&matrix.into()).unwrap());
        }
    }
}

#[test]
#[ignore = "needs a CUDA device with 17 GiB free, or scripts/simulated-gpu"]
fn cuda_arrays_may_pass_2_to_the_32_cells() {
    // Two rows that lie 16 GiB apart in untouched zeros. The far one is found only by a 64-bit index.
    const FAR: usize = (1 << 32) + 8;
    let context = &crate::conformance::card();
    let cells = context.zeros::<f32>(FAR + 1).unwrap();
    context.write(&cells, FAR, &[1.0]).unwrap();
    // SAFETY: both cells are inside `cells`, which outlives the calls below.
    let features = unsafe { CudaArray::new(cells.address(), Element::F32, [2, 1], [FAR, 1], OWN_STREAM) };
    let table = Table {
        cells: vec![0.0, 1.0],
        labels: vec![0.0, 1.0],
        weights: Some(vec![50.0; 2]),
        ..Table::numeric(2, 1, 0.0)
    };
    let model = fit(context, &table.dataset(features).with_cuts(cuts_of(context, &table, &features, 256)).unwrap());
    let expected = model.margins(&Matrix::row_major(&table.cells, 1).unwrap().into()).unwrap();
    let mut margins = [model.base_margin(); 2];
    context.add_margins(model.forest().unwrap(), &features, &mut margins).unwrap();
    assert!(margins[0] < 0.0 && margins[1] > 0.0 && margins[..] == expected);
}
