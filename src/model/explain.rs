//! What each feature adds to a row's margin, and which leaves the row reaches.

use fearless_simd::{Level, dispatch};

use super::shap::{LANES, Lanes, ShapTree, Workspace, quadrature};
use super::{Forest, Model, Node, Predictor, XgboostTree, check_columns};
use crate::error::ensure;
use crate::{Matrix, Result, Threads};

/// The deepest tree that contributions are computed for. Its workspace grows with the square of this.
const MAX_DEPTH: usize = 256;
/// The most rows that share the work of preparing a tree.
const MOST_ROWS: usize = 16 * LANES;
/// About how many nanoseconds each thread works for, between two chances to stop.
const BATCH_NANOSECONDS: usize = 100_000_000;

/// Who does a long piece of work, and what they ask now and then whether to go on.
pub(crate) type Workers<'a> = (Threads, &'a dyn Fn() -> Result<()>);

impl Model {
    /// Fills a row of `out` for each output and row: each feature's SHAP value, and then the bias.
    pub(crate) fn write_contributions(&self, matrix: &Matrix, out: &mut [f32], workers: Workers) -> Result<()> {
        check_columns(matrix.columns(), self.features)?;
        let width = self.features + 1;
        let forests = match &self.predictor {
            Predictor::Trees(forests) => forests,
            Predictor::Linear(linear) => {
                return out.chunks_mut(width).enumerate().try_for_each(|(row, out)| {
                    matrix.read_row(row, &mut out[..self.features]);
                    linear.turn_into_terms(out, self.base_margin)
                });
            }
        };
        let outputs = self.document.learner.gradient_booster.tree_outputs();
        for ((output, forest), out) in forests.iter().enumerate().zip(out.chunks_mut((matrix.rows() * width).max(1))) {
            let trees = self.trees().iter().zip(&outputs).filter(|(_, own)| **own == output).map(|(tree, _)| tree);
            self.write_contributions_of(forest, trees.collect(), matrix, out, workers)?;
        }
        Ok(())
    }

    fn write_contributions_of(
        &self,
        forest: &Forest,
        trees: Vec<&XgboostTree>,
        matrix: &Matrix,
        out: &mut [f32],
        workers: Workers,
    ) -> Result<()> {
        let width = self.features + 1;
        let depth = forest.trees().map(|tree| forest.depth(tree)).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, Data, "contributions need trees of at most {MAX_DEPTH} levels, not {depth}");
        let (forest, used) = on_used_features(forest);
        let trees = workers.0.map(forest.roots().iter().zip(trees), |(&root, tree)| ShapTree::new(&forest, root, tree));
        let bias = (f64::from(self.base_margin) + trees.iter().map(|tree| tree.mean).sum::<f64>()) as f32;
        let rules: Vec<_> = (0..=trees.iter().map(ShapTree::points).max().unwrap_or(0)).map(quadrature).collect();
        let cost = trees.iter().map(|tree| tree.edges() * tree.points()).sum::<usize>() / 4 + width;
        in_parts(out, width, cost, workers, |first, out| {
            // The rows pass through their own output, which has room for them.
            let mut values = vec![[0.0; LANES]; (out.len() / width).div_ceil(LANES) * used.len()];
            for (row, out) in out.chunks_mut(width).enumerate() {
                matrix.read_row(first + row, &mut out[..self.features]);
                let lanes = &mut values[row / LANES * used.len()..];
                lanes.iter_mut().zip(&used).for_each(|(lanes, &feature)| lanes[row % LANES] = out[feature as usize]);
            }
            let (mut found, mut workspace): (Vec<Lanes>, _) = (vec![[0.0; LANES]; values.len()], Workspace::default());
            for tree in trees.iter().filter(|tree| tree.edges() > 0) {
                workspace.prepare(tree, &rules[tree.points()]);
                for (values, found) in values.chunks(used.len()).zip(found.chunks_mut(used.len())) {
                    dispatch!(Level::new(), _ => workspace.add(&forest, tree, values, found));
                }
            }
            for (row, out) in out.chunks_mut(width).enumerate() {
                out.fill(0.0);
                let lanes = &found[row / LANES * used.len()..];
                lanes.iter().zip(&used).for_each(|(lanes, &feature)| out[feature as usize] = lanes[row % LANES]);
                out[self.features] = bias;
            }
        })
    }

    /// Fills a row of `out` for each of the matrix: its leaf in each tree, by the number that the file gives it.
    pub(crate) fn write_leaves(&self, matrix: &Matrix, out: &mut [u32], workers: Workers) -> Result<()> {
        const TREES: usize = 8;
        check_columns(matrix.columns(), self.features)?;
        ensure!(!self.forests().is_empty(), Data, "a gblinear model has no leaves");
        let of_all_outputs = (self.outputs() > 1).then(|| Forest::new(self.trees(), self.features)).transpose()?;
        let forest = of_all_outputs.as_ref().unwrap_or(&self.forests()[0]);
        let (nodes, mut numbers) = (forest.nodes(), vec![0; forest.nodes().len()]);
        for (range, tree) in forest.trees().zip(self.trees()) {
            for at in range.filter(|&at| !nodes[at].is(Node::LEAF)) {
                let (left, number) = (nodes[at].left as usize, numbers[at] as usize);
                (numbers[left], numbers[left + 1]) =
                    (tree.left_children[number] as u32, tree.right_children[number] as u32);
            }
        }
        let (depths, width): (Vec<_>, _) =
            (forest.trees().map(|tree| forest.depth(tree)).collect(), self.trees().len());
        in_parts(out, width, 2 * forest.levels() + self.features, workers, |first, out| {
            let mut values = vec![0.0; self.features];
            for (row, out) in (first..).zip(out.chunks_mut(width)) {
                matrix.read_row(row, &mut values);
                out.copy_from_slice(forest.roots());
                // Several trees go down in step, so that no step waits for the one before.
                for (reached, depths) in out.chunks_mut(TREES).zip(depths.chunks(TREES)) {
                    for _ in 0..depths.iter().copied().max().unwrap_or(0) {
                        for at in reached.iter_mut() {
                            let node = &nodes[*at as usize];
                            let is_right = forest.goes_right(node, values[node.feature as usize]);
                            *at = node.left + u32::from(is_right & !node.is(Node::LEAF));
                        }
                    }
                }
                out.iter_mut().for_each(|at| *at = numbers[*at as usize]);
            }
        })
    }
}

/// The forest over only the features that it tests, and those features.
fn on_used_features(forest: &Forest) -> (Forest, Vec<u32>) {
    let mut used: Vec<u32> = forest.nodes().iter().map(|node| node.feature).chain([0]).collect();
    used.sort_unstable();
    used.dedup();
    (forest.renumbered(used.len(), |feature| used.partition_point(|&other| other < feature) as u32), used)
}

/// Has `fill` fill each part of a table, given its first row. A row takes about `cost` nanoseconds.
fn in_parts<T: Send>(
    out: &mut [T],
    width: usize,
    cost: usize,
    (threads, go_on): Workers,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    let (rows, affordable) = (out.len() / width.max(1), BATCH_NANOSECONDS / cost.max(1));
    let threads = threads.for_work(rows.saturating_mul(cost));
    let part = rows.div_ceil(threads.count()).min(affordable).clamp(1, MOST_ROWS).next_multiple_of(LANES);
    let batch = (affordable / part).max(1) * part * threads.count();
    for (start, out) in (0..).step_by(batch).zip(out.chunks_mut(batch * width.max(1))) {
        go_on()?;
        threads.map((start..).step_by(part).zip(out.chunks_mut(part * width)), |(first, out)| fill(first, out));
    }
    Ok(())
}
