//! Exact TreeSHAP, for many rows at a time. docs/maths.md derives it.

use std::f64::consts::PI;

use super::{Forest, Node, XgboostTree};
use crate::data::cuts::LARGEST_VALUE;

/// The rows that go through a tree together, as the lanes of vectors.
pub(super) const LANES: usize = 32;
pub(super) type Lanes = [f32; LANES];

/// The way from a node to one of its children.
struct Edge {
    /// The parent.
    split: Node,
    is_right: bool,
    /// The child's depth.
    depth: usize,
    /// The depth of the nearest edge above on the same feature, or 0.
    earlier: usize,
    /// The share of the training rows that this edge and those on its feature above it let through.
    share: f32,
    /// The same for this edge alone.
    own_share: f32,
    leaf: Option<f32>,
}

/// A tree's edges, each followed by all those below it.
pub(super) struct ShapTree {
    edges: Vec<Edge>,
    /// Its mean output over the training rows.
    pub mean: f64,
    pub depth: usize,
    /// The most distinct features on one path.
    distinct: usize,
}

impl ShapTree {
    /// `tree` is the one at `root` in the forest.
    pub fn new(forest: &Forest, root: u32, tree: &XgboostTree) -> Self {
        let (nodes, mut found) = (forest.nodes(), Self { edges: Vec::new(), mean: 0.0, depth: 0, distinct: 0 });
        // The feature, the depth and the share of each edge on the way to the node in hand.
        let mut path: Vec<(u32, usize, f32)> = Vec::new();
        let mut open = vec![(None, nodes[root as usize], 0, 1.0, 0)];
        while let Some((edge, node, at, reach, distinct)) = open.pop() {
            let edge: Option<Edge> = edge;
            let depth = edge.as_ref().map_or(0, |edge| edge.depth);
            if let Some(edge) = edge {
                path.truncate(depth - 1);
                path.push((edge.split.feature, depth, edge.share));
                found.edges.push(edge);
            }
            (found.depth, found.distinct) = (found.depth.max(depth), found.distinct.max(distinct));
            if node.is(Node::LEAF) {
                found.mean += reach * f64::from(node.value());
                continue;
            }
            let last = path.iter().rfind(|(feature, ..)| *feature == node.feature);
            let (earlier, share) = last.map_or((0, 1.0), |&(_, depth, share)| (depth, share));
            let children = [tree.left_children[at], tree.right_children[at]].map(|child| child as usize);
            // Exact hessians can be negative, and are then no share of anything.
            let covers = children.map(|child| f64::from(tree.sum_hessian[child]).clamp(1e-30, 1e30));
            for side in [1, 0] {
                let (child, own) = (nodes[node.left as usize + side], covers[side] / (covers[0] + covers[1]));
                let (own_share, leaf) = (own as f32, child.is(Node::LEAF).then(|| child.value()));
                let (is_right, depth, share) = (side == 1, depth + 1, share * own_share);
                let edge = Edge { split: node, is_right, depth, earlier, share, own_share, leaf };
                open.push((Some(edge), child, children[side], reach * own, distinct + usize::from(earlier == 0)));
            }
        }
        found
    }

    pub fn edges(&self) -> usize {
        self.edges.len()
    }

    /// How many points integrate its polynomials exactly.
    pub fn points(&self) -> usize {
        self.distinct.div_ceil(2)
    }
}

/// Gauss-Legendre quadrature on 0 to 1: each point and its weight.
pub(super) fn quadrature(points: usize) -> Vec<[f32; 2]> {
    let (n, legendre) = (points as f64, |x: f64| {
        let next = |(last, before), k: f64| (((2.0 * k + 1.0) * x * last - k * before) / (k + 1.0), last);
        (0..points).map(|k| k as f64).fold((1.0, 0.0), next)
    });
    let point = |at: usize| {
        let (mut x, mut slope) = ((PI * (at as f64 + 0.75) / (n + 0.5)).cos(), 0.0);
        for _ in 0..8 {
            let (value, before) = legendre(x);
            slope = n * (x * value - before) / (x * x - 1.0);
            x -= value / slope;
        }
        [(1.0 + x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope)].map(|number| number as f32)
    };
    (0..points).map(point).collect()
}

/// What an edge does at one point. Each pair is for a row that passes the earlier edges on its feature and not this
/// one, and then what is added to that if it passes this one too.
#[derive(Clone, Copy)]
struct Step {
    /// The factor on the path's product, less the edge's own share, which is the factor for any other row.
    factor: [f32; 2],
    /// The weight of the sum below the edge in its feature's contribution. For any other row that is 0.
    weight: [f32; 2],
}

/// The state of the path in hand, by depth. The products and sums hold all the points of each depth.
#[derive(Default)]
pub(super) struct Workspace {
    steps: Vec<Step>,
    path: Vec<usize>,
    /// 1 in the rows that go right at the parent, and else 0.
    right: Vec<Lanes>,
    /// 1 in the rows that pass the edge and all those on its feature above it, and else 0.
    passes: Vec<Lanes>,
    products: Vec<Lanes>,
    sums: Vec<Lanes>,
}

impl Workspace {
    /// Makes ready for a tree, with the quadrature of its `points`.
    pub fn prepare(&mut self, tree: &ShapTree, quadrature: &[[f32; 2]]) {
        let (levels, mut shares) = (tree.depth + 1, vec![1.0; tree.depth + 1]);
        self.steps.clear();
        for edge in &tree.edges {
            let (before, share) = (shares[edge.earlier], edge.share);
            shares[edge.depth] = share;
            self.steps.extend(quadrature.iter().map(|&[t, weight]| {
                let [was, is] = [before, share].map(|share| share * (1.0 - t) + t);
                let (failing, passing) = (-1.0 / (1.0 - t), (1.0 - share) / is);
                Step {
                    factor: [share * (1.0 - t) / was - edge.own_share, t / was],
                    weight: [weight * (failing - (1.0 - before) / was), weight * (passing - failing)],
                }
            }));
        }
        self.path.resize(levels, 0);
        for (values, each) in [(&mut self.right, 1), (&mut self.passes, 1), (&mut self.products, quadrature.len())] {
            values.resize(levels * each, [0.0; LANES]);
            values[..each].fill([1.0; LANES]);
        }
        self.sums.clear();
        self.sums.resize(self.products.len(), [0.0; LANES]);
    }

    /// Adds the contributions in the prepared tree. Both slices have the rows' values for each feature.
    #[inline(always)]
    pub fn add(&mut self, forest: &Forest, tree: &ShapTree, values: &[Lanes], contributions: &mut [Lanes]) {
        let (points, mut depth) = (tree.points(), 0);
        for at in 0..=tree.edges.len() {
            let edge = tree.edges.get(at);
            while depth >= edge.map_or(1, |edge| edge.depth) {
                let (at, edge) = (self.path[depth], &tree.edges[self.path[depth]]);
                self.leave(edge, at * points..(at + 1) * points, &mut contributions[edge.split.feature as usize]);
                depth -= 1;
            }
            if let Some(edge) = edge {
                depth = edge.depth;
                self.path[depth] = at;
                if !edge.is_right {
                    self.right[depth] = goes_right(forest, &edge.split, &values[edge.split.feature as usize]);
                }
                self.enter(edge, at * points..(at + 1) * points);
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, edge: &Edge, steps: std::ops::Range<usize>) {
        let (points, other_side) = (steps.len(), f32::from(!edge.is_right));
        let (passed, right) = (self.passes[edge.earlier], self.right[edge.depth]);
        let passes = lanes(|row| passed[row] * (right[row] - other_side).abs());
        self.passes[edge.depth] = passes;
        for (at, &Step { factor, .. }) in (edge.depth * points..).zip(&self.steps[steps]) {
            let above = self.products[at - points];
            let product =
                lanes(|row| above[row] * (edge.own_share + passed[row] * factor[0] + passes[row] * factor[1]));
            match edge.leaf {
                Some(value) => self.sums[at] = lanes(|row| value * product[row]),
                None => (self.products[at], self.sums[at]) = (product, [0.0; LANES]),
            }
        }
    }

    #[inline(always)]
    fn leave(&mut self, edge: &Edge, steps: std::ops::Range<usize>, contributions: &mut Lanes) {
        let (points, mut totals) = (steps.len(), [[0.0; LANES]; 2]);
        for (at, &Step { weight, .. }) in (edge.depth * points..).zip(&self.steps[steps]) {
            let (sum, above) = (self.sums[at], self.sums[at - points]);
            self.sums[at - points] = lanes(|row| above[row] + sum[row]);
            totals[0] = lanes(|row| totals[0][row] + weight[0] * sum[row]);
            totals[1] = lanes(|row| totals[1][row] + weight[1] * sum[row]);
        }
        let (passed, passes, before) = (self.passes[edge.earlier], self.passes[edge.depth], *contributions);
        *contributions = lanes(|row| before[row] + (passed[row] * totals[0][row] + passes[row] * totals[1][row]));
    }
}

#[inline(always)]
fn goes_right(forest: &Forest, node: &Node, values: &Lanes) -> Lanes {
    if node.is(Node::CATEGORICAL) {
        return lanes(|row| forest.goes_right(node, values[row]).into());
    }
    // The same rule, in a form that has no branch.
    let (missing, threshold) = (f32::from(!node.is(Node::MISSING_LEFT)), node.value());
    lanes(|row| if values[row].is_nan() { missing } else { (values[row].min(LARGEST_VALUE) >= threshold).into() })
}

#[inline(always)]
fn lanes(of_row: impl Fn(usize) -> f32) -> Lanes {
    let mut all = [0.0; LANES];
    all.iter_mut().enumerate().for_each(|(row, lane)| *lane = of_row(row));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn quadrature_is_exact_for_every_power_below_twice_its_points() {
        for points in [1, 2, 3, 16, 128] {
            for power in 0..2 * points as i32 {
                let term = |&[t, weight]: &[f32; 2]| f64::from(weight) * f64::from(t).powi(power);
                let integral: f64 = super::quadrature(points).iter().map(term).sum();
                assert!((integral * f64::from(power + 1) - 1.0).abs() < 1e-5, "{points} points, power {power}");
            }
        }
    }
}
