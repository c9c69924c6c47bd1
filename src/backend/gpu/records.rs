//! The structs that cross to a device. `kernels/common.cuh` and `shaders/common.wgsl` declare their twins.

use bytemuck::{Pod, Zeroable};

use crate::data::cuts::Column;
use crate::tree::{LEAST_GAIN, NodeLimits, Sampling, Scale, SplitRules, Sums};
use crate::{Hessian, Loss};

/// Where a record's fields lie, which the tests hold against the kernels and the shaders.
#[cfg(test)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub offsets: Vec<(&'static str, usize)>,
}

macro_rules! records {
    ($($(#[$about:meta])* struct $name:ident { $($(#[$detail:meta])* $field:ident: $kind:ty,)* })*) => {
        $(
            $(#[$about])*
            #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
            #[repr(C)]
            pub struct $name { $($(#[$detail])* pub(crate) $field: $kind,)* }

            impl Default for $name {
                fn default() -> Self {
                    Self::zeroed()
                }
            }
        )*

        /// The layout of every record.
        #[cfg(test)]
        pub fn layouts() -> Vec<Layout> {
            vec![$(Layout {
                name: stringify!($name),
                size: size_of::<$name>(),
                offsets: vec![$((stringify!($field), std::mem::offset_of!($name, $field))),*],
            }),*]
        }
    };
}

records! {
    /// The scalar arguments of a launch. Each kernel reads the parts that concern it.
    struct Args {
        loss: LossArgs,
        rules: Rules,
        shard: Shard,
        level: Level,
        batch: Batch,
        draw: Draw,
        limits: NodeCounts,
        line: Line,
        /// Last, because WGSL has neither its 64-bit fields nor any use for it.
        table: Table,
    }

    struct LossArgs {
        gamma: f32,
        alpha: f32,
        exact: u32,
        weighted: u32,
        gamma_negative: f32,
        /// Where there are more than two: their number, the steps between their margins, and whose tree is in hand.
        classes: u32,
        row_stride: u32,
        class_stride: u32,
        turn: u32,
        spare: u32,
        second_spare: u32,
        last_spare: u32,
    }

    struct Rules {
        reg_lambda: f32,
        reg_alpha: f32,
        gamma: f32,
        min_child_weight: f32,
        max_delta_step: f32,
        learning_rate: f32,
        least_gain: f32,
        /// Whether a row's node takes one byte, and not four.
        has_byte_nodes: u32,
    }

    /// Consecutive rows whose arrays each fit one buffer. A kernel numbers them from 0.
    struct Shard {
        index: u32,
        count: u32,
        first_row: u32,
        rows: u32,
        /// The rows from one tile or column to the next.
        pitch: u32,
        columns: u32,
        all_rows: u32,
        /// Whether the kernel takes its rows from a list.
        listed: u32,
    }

    /// One level of the tree in the making.
    struct Level {
        depth: u32,
        first_node: u32,
        /// At least the number of its nodes, which only the device knows.
        width: u32,
        /// Where rows set out for their leaves: [`FROM_ROOT`], [`FROM_LAST_NODE`], or 0 if there is no tree.
        walk: u32,
    }

    /// Consecutive nodes whose histograms are in memory together.
    struct Batch {
        /// Its first node's place in the level.
        first: u32,
        nodes: u32,
        /// Its first node's place among the histograms.
        first_slot: u32,
        /// Its first node's place among the starts of the lists.
        first_start: u32,
        /// Any of [`SUBTRACTS`], [`APART`] and [`QUANTIZES`].
        flags: u32,
        /// A parent's slot less its number, wrapping.
        parent_offset: u32,
        shared_bytes: u32,
        spare: u32,
    }

    struct Draw {
        method: u32,
        seed: u32,
        rate: f32,
        probes: u32,
    }

    /// What [`NodeLimits`] holds for every tree of a fit.
    struct NodeCounts {
        of_tree: u32,
        of_level: u32,
        of_node: u32,
        extra_trees: u32,
    }

    /// What a tree may do with a column.
    struct Coding {
        /// Its number of candidates, which is 0 if the tree may not use it, and its flags.
        flags: u32,
        rank: u32,
    }

    /// A straight line from margins to log-odds, or to the bins that summarise them.
    struct Line {
        slope: f32,
        intercept: f32,
        /// Turns what a row adds to a bin into fixed point.
        scale: Scale,
        /// The least probability that is predicted positive.
        threshold: f32,
        /// The number of listed rows, or of probabilities to rank among.
        count: u32,
        spare: u32,
        last_spare: u32,
    }

    /// How to read another library's array.
    struct Table {
        row_stride: u64,
        column_stride: u64,
        is_f64: u32,
        /// The number of features, lookups or trees.
        items: u32,
        slot_bits: u32,
        base_margin: f32,
    }

    /// What the kernels tell each other in the course of a tree.
    struct Tally {
        largest: [f32; 2],
        sample_largest: [f32; 2],
        certain: f32,
        /// The number of nodes at each depth below the root.
        opened: [u32; 35],
    }

    struct Node {
        /// 0 in a leaf.
        left: u32,
        column: u32,
        /// The bin, and flags.
        test: u32,
        /// A branch's gain or a leaf's value.
        number: f32,
        sums: Sums,
        /// The bounds on its weight, which the root does not read. In a finished leaf, the scale of its sums.
        bounds_or_scale: [f32; 2],
        parent: u32,
        key: u32,
    }

    /// The best split of one column.
    struct Candidate {
        left: Sums,
        gain: f32,
        test: u32,
        spare: [u32; 2],
    }

    /// Three places among the histograms.
    struct Subtraction {
        sibling: u32,
        parent: u32,
        child: u32,
    }

    /// A feature, and the ascending values that its cells are searched among.
    struct Lookup {
        feature: u32,
        first: u32,
        count: u32,
        flags: u32,
    }
}

pub(super) const HAS_MISSING: u32 = 256;
pub(super) const CATEGORICAL: u32 = 512;
pub(super) const MISSING_LEFT: u32 = 1024;
/// The direction of a monotone feature.
pub(super) const RISES: u32 = 2048;
pub(super) const FALLS: u32 = 4096;
pub(super) const FROM_ROOT: u32 = 1;
pub(super) const FROM_LAST_NODE: u32 = 2;
/// The larger child of each pair is found by subtraction.
pub(super) const SUBTRACTS: u32 = 1;
/// The children of subtractions are in another buffer than their parents.
pub(super) const APART: u32 = 2;
/// The histogram kernel is given f32 gradients, and turns them into fixed point as it reads them.
pub(super) const QUANTIZES: u32 = 4;

/// Whether the number of every node that rows are routed to fits a byte. The last level is only ever walked to.
pub(super) fn has_byte_nodes(max_depth: usize) -> bool {
    max_depth <= 8
}

/// A column's number of candidates, and its flags.
pub(super) fn coding(column: &Column) -> u32 {
    column.candidates() as u32
        | (HAS_MISSING * u32::from(column.has_missing))
        | (CATEGORICAL * u32::from(column.is_categorical()))
}

impl LossArgs {
    pub(super) fn new(loss: &Loss, weighted: bool) -> Self {
        Self {
            gamma: loss.focal_gamma() as f32,
            alpha: loss.imbalance_alpha() as f32,
            exact: (loss.hessian() == Hessian::Exact).into(),
            weighted: weighted.into(),
            gamma_negative: loss.focal_gamma_negative() as f32,
            ..Self::default()
        }
    }

    pub(super) fn of_classes(self, classes: usize, [row_stride, class_stride]: [usize; 2]) -> Self {
        Self { classes: classes as u32, row_stride: row_stride as u32, class_stride: class_stride as u32, ..self }
    }
}

impl Rules {
    pub(super) fn new(rules: &SplitRules, max_depth: usize) -> Self {
        // Far above any sum of gradients, and far enough below infinity to be added to one.
        let narrow = |value: f64| value.min(1e37) as f32;
        Self {
            reg_lambda: narrow(rules.reg_lambda),
            reg_alpha: narrow(rules.reg_alpha),
            gamma: narrow(rules.gamma),
            min_child_weight: narrow(rules.min_child_weight),
            max_delta_step: narrow(rules.max_delta_step),
            learning_rate: narrow(rules.learning_rate),
            least_gain: LEAST_GAIN as f32,
            has_byte_nodes: has_byte_nodes(max_depth).into(),
        }
    }
}

impl NodeCounts {
    pub(super) fn new(&NodeLimits { counts: [of_tree, of_level, of_node], extra_trees, .. }: &NodeLimits) -> Self {
        Self { of_tree, of_level, of_node, extra_trees: extra_trees.into() }
    }
}

impl Draw {
    pub(super) fn new(sampling: Sampling, rows: usize) -> Self {
        let (method, rate) = match sampling {
            Sampling::All => (0, 1.0),
            Sampling::Uniform(rate) => (1, rate),
            Sampling::GradientBased(rate) => (2, rate),
        };
        Self { method, seed: 0, rate, probes: crate::tree::sampling::probes(0, rows).len() as u32 }
    }
}
