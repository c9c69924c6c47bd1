//! Prediction from a sparse matrix, of which only the features that the trees test are made dense.

use super::{Forest, Node, binned};
use crate::Matrix;
use crate::data::Layout;

/// A forest over just the features that it tests.
#[derive(Clone, Debug)]
pub(super) struct SparseForest {
    pub forest: Forest,
    /// Each feature's column. Column 0 takes those that no tree tests, so that copying an entry needs no branch.
    columns: Vec<u32>,
}

impl SparseForest {
    pub fn new(forest: &Forest) -> Self {
        let (mut columns, mut count) = (vec![0; forest.features()], 1);
        for node in forest.nodes().iter().filter(|node| !node.is(Node::LEAF)) {
            if columns[node.feature as usize] == 0 {
                (columns[node.feature as usize], count) = (count, count + 1);
            }
        }
        Self { forest: forest.renumbered(count as usize, |feature| columns[feature as usize]), columns }
    }

    /// Hands `add` the rows of a sparse matrix from `first` on, a dense block at a time, each with its margins.
    pub fn in_blocks(
        &self,
        matrix: &Matrix,
        first: usize,
        margins: &mut [f32],
        by_column: bool,
        add: impl Fn(&Matrix, &mut [f32]),
    ) {
        let Layout::Sparse { starts, indices, values } = &matrix.layout else { unreachable!("the matrix is sparse") };
        let (width, length) = (self.forest.features(), binned::BLOCK.min(margins.len()));
        // An odd number of cache lines keeps the columns out of each other's cache sets.
        let strides = if by_column { [1, length + 16] } else { [width, 1] };
        let mut cells = vec![0.0; if by_column { strides[1] } else { length } * width];
        for (first, margins) in (first..).step_by(length).zip(margins.chunks_mut(length)) {
            let ends = &starts[first..=first + margins.len()];
            let write = |cells: &mut [f32], is_blank: bool| {
                for (row, ends) in ends.windows(2).enumerate() {
                    for at in ends[0] as usize..ends[1] as usize {
                        let cell = row * strides[0] + self.columns[indices[at] as usize] as usize * strides[1];
                        cells[cell] = if is_blank { 0.0 } else { values.get(at) };
                    }
                }
            };
            write(&mut cells, false);
            add(&Matrix::strided(&cells, [margins.len(), width], strides).expect("the cells fill the shape"), margins);
            if 16 * (ends[ends.len() - 1] - ends[0]) as usize > cells.len() {
                cells.fill(0.0);
            } else {
                write(&mut cells, true);
            }
        }
    }
}
