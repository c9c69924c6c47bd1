//! The histogram kernels, whose sums must equal plain integer sums exactly.

use crate::backend::{FixedPair, NodeRows, Sums, Workspace};
use crate::random::hash;
use crate::{Backend, BinTiles, Loss, LossRows};
use proptest::prelude::*;

use crate::conformance::tables::for_all;

struct Case {
    columns: usize,
    bins: Vec<u8>,
    pairs: Vec<FixedPair>,
}

impl Case {
    /// Columns take turns at being random, constant, nearly constant and sorted. Gradients use all 32 bits.
    fn new(rows: usize, columns: usize, seed: u32) -> Self {
        let bin = |at: usize| match (at % columns + seed as usize) % 4 {
            0 => hash(seed, at as u32) as u8,
            1 => 255,
            2 => u8::from(hash(seed, at as u32).is_multiple_of(50)),
            _ => (at / columns * 256 / rows) as u8,
        };
        let value = |at: u32| hash(!seed, at) as i32 >> (at % 3 * 12);
        let pairs = (0..rows as u32).map(|row| FixedPair { grad: value(2 * row), hess: value(2 * row + 1) }).collect();
        Self { columns, bins: (0..rows * columns).map(bin).collect(), pairs }
    }

    fn expected(&self, node: NodeRows) -> Vec<[Sums; 256]> {
        let mut sums = vec![[Sums::default(); 256]; self.columns];
        let mut add = |row: usize| {
            for (sums, &bin) in sums.iter_mut().zip(&self.bins[row * self.columns..]) {
                sums[usize::from(bin)] += self.pairs[row].into();
            }
        };
        match node {
            NodeRows::All => (0..self.pairs.len()).for_each(add),
            NodeRows::List(rows) => rows.iter().for_each(|&row| add(row as usize)),
        }
        sums
    }

    fn workspace(&self, backend: &Backend) -> Workspace<'_> {
        backend.workspace(BinTiles::row_major(&self.bins, self.columns).unwrap()).unwrap()
    }

    #[track_caller]
    fn check(&self, backend: &Backend, nodes: &[NodeRows]) -> Workspace<'_> {
        let mut workspace = self.workspace(backend);
        workspace.load_gradients(&self.pairs).unwrap();
        workspace.load_nodes(nodes).unwrap();
        workspace.build().unwrap();
        for (index, &node) in nodes.iter().enumerate() {
            let (rows, columns, device) = (self.pairs.len(), self.columns, backend.description());
            assert!(
                workspace.read(index).unwrap() == self.expected(node),
                "node {index}, {rows} x {columns}, {device}"
            );
        }
        workspace
    }

    fn random_rows(&self, count: usize, seed: u32) -> Vec<u32> {
        (0..count as u32).map(|at| hash(seed, at) % self.pairs.len() as u32).collect()
    }
}

pub fn is_exact_for_odd_sizes(backend: &Backend) {
    let shapes =
        [(1, 1), (127, 3), (129, 4), (513, 5), (2047, 9), (700, 16), (333, 17), (4099, 32), (1001, 33), (6500, 70)];
    for (rows, columns) in shapes {
        let case = Case::new(rows, columns, rows as u32);
        let (last, some) = ([rows as u32 - 1], case.random_rows(rows / 2, 1));
        case.check(backend, &[NodeRows::List(&[]), NodeRows::All, NodeRows::List(&last), NodeRows::List(&some)]);
    }
    Case::new(0, 2, 0).check(backend, &[NodeRows::All, NodeRows::List(&[])]);
}

pub fn is_exact_when_sums_wrap(backend: &Backend) {
    // More rows than a 16-bit count of wraps could take, and too many columns for a table to hold copies of any.
    let mut case = Case::new(140_000, 17, 1);
    for (grad, hess) in [(i32::MAX, i32::MIN), (i32::MIN, i32::MAX), (-1, 1 << 30)] {
        case.pairs.fill(FixedPair { grad, hess });
        case.check(backend, &[NodeRows::All]);
    }
}

pub fn is_exact_for_many_nodes(backend: &Backend) {
    let case = Case::new(20_000, 6, 2);
    let lists: Vec<_> =
        (0..90).map(|at| case.random_rows([0, 1, 128, 129, 7, 3000, 0, 0, 600][at % 9], at as u32)).collect();
    let mut nodes: Vec<_> = lists.iter().map(|rows| NodeRows::List(rows)).collect();
    nodes[40] = NodeRows::All;
    let mut workspace = case.check(backend, &nodes);
    // A second build starts afresh, and so do new nodes.
    workspace.build().unwrap();
    assert!(workspace.read(5).unwrap() == case.expected(nodes[5]));
    workspace.load_nodes(&nodes[8..9]).unwrap();
    workspace.build().unwrap();
    assert!(workspace.read(0).unwrap() == case.expected(nodes[8]));
}

pub fn is_exact_for_random_nodes(backend: &Backend) {
    let sizes = prop::collection::vec(prop_oneof![0..200_usize, 0..5000_usize], 1..6);
    for_all(12, (1..9000_usize, 1..50_usize, any::<u16>(), sizes), |(rows, columns, seed, sizes)| {
        let case = Case::new(rows, columns, seed.into());
        let lists: Vec<_> = sizes.iter().map(|&size| case.random_rows(size, size as u32)).collect();
        case.check(backend, &lists.iter().map(|rows| NodeRows::List(rows)).collect::<Vec<_>>());
    });
}

pub fn is_exact_for_a_very_long_list(backend: &Backend) {
    let case = Case::new(50, 3, 3);
    let rows = case.random_rows(250_000, 4);
    case.check(backend, &[NodeRows::List(&rows[..9]), NodeRows::List(&rows), NodeRows::List(&rows[..300])]);
}

pub fn subtracts_siblings(backend: &Backend) {
    let case = Case::new(3000, 37, 4);
    let part = |remainder: u32| (0..3000).filter(|row| row % 3 == remainder).collect::<Vec<u32>>();
    let [first, second, third] = [0, 1, 2].map(part);
    let nodes = [NodeRows::All, NodeRows::List(&first), NodeRows::List(&[]), NodeRows::List(&second)];
    let mut workspace = case.check(backend, &nodes);
    (1..4).for_each(|child| workspace.subtract(0, child).unwrap());
    assert!(workspace.read(0).unwrap() == case.expected(NodeRows::List(&third)));
    assert!(workspace.read(3).unwrap() == case.expected(nodes[3]));
}

pub fn sums_the_gradients_of_the_loss(backend: &Backend) {
    let mut case = Case::new(13_001, 3, 5);
    let margins: Vec<f32> = (0..13_001).map(|row| (hash(6, row) % 2000) as f32 / 100.0 - 16.0).collect();
    let labels: Vec<f32> = (0..13_001).map(|row| f32::from(row % 97 == 0)).collect();
    let weights: Vec<f32> = (0..13_001).map(|row| if row == 13_000 { 4000.0 } else { (row % 4) as f32 }).collect();
    let (loss, rows) = (Loss::new(1.5, 2.0).unwrap(), LossRows::new(&margins, &labels, Some(&weights)).unwrap());
    let (mut grad, mut hess) = (vec![0.0; 13_001], vec![0.0; 13_001]);
    backend.gradients(&loss, rows, &mut grad, &mut hess).unwrap();

    let mut workspace = case.workspace(backend);
    let expected_scale = workspace.load_real_gradients(&grad, &hess).unwrap();
    workspace.load_rows(rows).unwrap();
    // Larger gradients first: their scale must not linger.
    workspace.compute_gradients(&Loss::new(0.0, 1e6).unwrap()).unwrap();
    let scale = workspace.compute_gradients(&loss).unwrap();
    let is_faint = |&row: &u32| hess[row as usize] > 0.0 && hess[row as usize] * scale.hess < 0.25;
    let faint: Vec<u32> = (0..13_001).filter(is_faint).collect();
    workspace.load_nodes(&[NodeRows::All, NodeRows::List(&faint)]).unwrap();
    workspace.build().unwrap();
    let found = workspace.read(0).unwrap();
    let faint_sums: Sums = workspace.read(1).unwrap()[0].into_iter().sum();
    assert!(faint.len() > 100 && faint_sums.hess == faint.len() as i64, "a positive hessian must count at least 1");
    drop(workspace);

    assert_eq!(scale, expected_scale);
    case.pairs = grad.iter().zip(&hess).map(|(&grad, &hess)| scale.quantize(grad, hess)).collect();
    // Two kernels may fuse the same arithmetic differently, which moves a gradient by a unit or in its last places.
    for (found, expected) in found.concat().into_iter().zip(case.expected(NodeRows::All).concat()) {
        let is_near = |a: i64, b: i64| (a - b).abs() <= 2 + b.abs() / 10_000;
        assert!(is_near(found.grad, expected.grad) && is_near(found.hess, expected.hess), "{found:?} {expected:?}");
    }
}

pub fn refuses_bad_calls(backend: &Backend) {
    let case = Case::new(10, 2, 6);
    let mut workspace = case.workspace(backend);
    assert!(workspace.build().is_err() && workspace.read(0).is_err());
    assert!(workspace.load_gradients(&case.pairs[1..]).is_err());
    assert!(workspace.load_nodes(&[NodeRows::List(&[3, 10])]).unwrap_err().to_string().contains("row index 10"));
    let mut workspace = case.check(backend, &[NodeRows::All]);
    assert!(workspace.read(1).is_err() && workspace.subtract(0, 1).is_err() && workspace.subtract(0, 0).is_err());
}
