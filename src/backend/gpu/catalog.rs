//! The kernels by name, with their sources and the buffers that they take.

/// A buffer's role. In snake case it names the kernels' parameter and the shaders' variable, and its number is that
/// variable's binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Slot {
    Margins,
    Labels,
    Weights,
    Output,
    SecondOutput,
    /// A word that a loss kernel sets when it meets a bad value.
    Invalid,
    /// Each row's gradient and hessian in f32.
    Reals,
    /// The same in fixed point.
    Pairs,
    Tally,
    Scores,
    /// The sampled rows.
    Sample,
    /// 0 and the number of rows that a tree is grown on.
    Extent,
    Tiles,
    ByColumn,
    Codings,
    /// Each row's node.
    NodeOf,
    Counts,
    Starts,
    Cursors,
    List,
    Subtractions,
    Histograms,
    OtherHistograms,
    Candidates,
    Nodes,
    /// Each node's sums.
    Totals,
    Groups,
    /// Another library's array.
    Table,
    Lookups,
    Cuts,
    Found,
    Forest,
    Roots,
    Sets,
}

/// The number of [`Slot`]s.
pub(super) const SLOTS: usize = Slot::Sets as usize + 1;

/// The kernels of one source file.
#[derive(Debug)]
pub struct Stage {
    /// The name of its files in `kernels/` and `shaders/`.
    pub name: &'static str,
    /// Its CUDA source, compiled.
    pub ptx: &'static str,
    pub(super) wgsl: &'static str,
}

impl Stage {
    /// Its whole WGSL source, for histograms of `group` columns to a workgroup.
    pub fn wgsl(&self, group: u32) -> String {
        format!("const GROUP = {group}u;\n{}\n{}", include_str!("../../../shaders/common.wgsl"), self.wgsl)
    }
}

macro_rules! stage {
    ($name:literal) => {
        stage!($name, include_str!(concat!("../../../shaders/", $name, ".wgsl")))
    };
    ($name:literal, $wgsl:expr) => {
        Stage { name: $name, ptx: include_str!(concat!("../../../kernels/ptx/", $name, ".ptx")), wgsl: $wgsl }
    };
}

static BINS: Stage = stage!("bins");
static GRADIENTS: Stage = stage!("gradients");
static HISTOGRAM: Stage = stage!("histogram");
static METRICS: Stage = stage!("metrics", "");
static PARTITION: Stage = stage!("partition");
static PREDICT: Stage = stage!("predict", "");
static SAMPLE: Stage = stage!("sample");
static SOFTMAX: Stage = stage!("softmax");
static SPLIT: Stage = stage!("split");
static TOTALS: Stage = stage!("totals");

/// One entry point. Those that take [`Slot::Table`], and those of a stage without WGSL, exist only in CUDA.
#[derive(Debug)]
pub struct Kernel {
    /// Its name in the sources.
    pub name: &'static str,
    /// The file that holds it.
    pub stage: &'static Stage,
    /// The threads of a CUDA block.
    pub threads: u32,
    /// Its buffers, in the order of its CUDA parameters. WGSL guarantees room for eight.
    pub slots: &'static [Slot],
}

#[cfg(test)]
impl Kernel {
    pub fn has_shader(&self) -> bool {
        !(self.stage.wgsl.is_empty() || self.slots.contains(&Slot::Table))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

macro_rules! kernels {
    ($($constant:ident = $stage:ident::$name:ident[$threads:literal]($($slot:ident),*);)*) => {
        $(pub(super) static $constant: Kernel =
            Kernel { name: stringify!($name), stage: &$stage, threads: $threads, slots: &[$(Slot::$slot),*] };)*

        /// Every kernel.
        #[cfg(test)]
        pub static KERNELS: &[&Kernel] = &[$(&$constant),*];
    };
}

kernels! {
    TRANSPOSE_BINS = BINS::transpose_bins[256](Tiles, ByColumn);
    BIN_VALUES = BINS::bin_values[256](Table, Lookups, Cuts, Tiles);
    GATHER_ROWS = BINS::gather_rows[256](Table, List, Output);
    SKETCH_VALUES = BINS::sketch_values[256](Table, Weights, Lookups, Cuts, Found);
    LOSS_GRADIENTS = GRADIENTS::loss_gradients[256](Margins, Labels, Weights, Output, SecondOutput, Invalid);
    LOSS_VALUES = GRADIENTS::loss_values[256](Margins, Labels, Weights, Output, Invalid);
    LOSS_PROBABILITIES = GRADIENTS::loss_probabilities[256](Margins, Output, Invalid);
    TREE_GRADIENTS = GRADIENTS::tree_gradients[256](Nodes, ByColumn, NodeOf, Margins, Labels, Weights, Reals, Tally);
    BUILD_HISTOGRAMS = HISTOGRAM::build_histograms[512](Tiles, Pairs, List, Starts, Tally, Histograms);
    SUBTRACT_HISTOGRAMS = HISTOGRAM::subtract_histograms[256](Subtractions, Histograms, OtherHistograms);
    SUM_METRICS = METRICS::sum_metrics[256](Margins, Labels, Weights, Output);
    LIST_PROBABILITIES = METRICS::list_probabilities[256](Margins, List, Scores);
    COUNT_RANKS = METRICS::count_ranks[256](Margins, Labels, Weights, Scores, Totals);
    ROUTE_ROWS = PARTITION::route_rows[256](Nodes, ByColumn, Sample, Extent, NodeOf, Counts);
    PLAN_LISTS = PARTITION::plan_lists[256](Counts, Nodes, Tally, Starts, Cursors, Subtractions);
    LIST_ROWS = PARTITION::list_rows[256](NodeOf, Sample, Extent, Starts, Cursors, Counts, List);
    PREDICT_MARGINS = PREDICT::predict_margins[256](Table, Forest, Roots, Sets, Margins, Output);
    PROBE_SCORES = SAMPLE::probe_scores[256](Reals, Scores);
    FIND_CERTAIN = SAMPLE::find_certain[256](Scores, Tally);
    DRAW_SAMPLE = SAMPLE::draw_sample[256](Reals, Tally, Sample, Extent);
    QUANTIZE = SAMPLE::quantize[256](Reals, Tally, Sample, Extent, Pairs, Totals);
    SOFTMAX_GRADIENTS = SOFTMAX::softmax_gradients[256](Margins, Labels, Weights, Output, SecondOutput, Invalid);
    TAKE_GRADIENTS = SOFTMAX::take_gradients[256](Output, SecondOutput, Reals, Tally);
    ADD_LEAVES = SOFTMAX::add_leaves[256](Nodes, ByColumn, NodeOf, Margins);
    SEARCH_COLUMNS = SPLIT::search_columns[32](Histograms, Codings, Groups, Nodes, Totals, Tally, Candidates);
    CHOOSE_SPLITS = SPLIT::choose_splits[32](Candidates, Nodes, Totals, Tally);
    VALUE_LEAVES = SPLIT::value_leaves[256](Totals, Tally, Nodes);
    SUM_LEAVES = TOTALS::sum_leaves[256](Nodes, ByColumn, Reals, Tally, NodeOf, Totals);
    SUMMARISE_MARGINS = TOTALS::summarise_margins[256](Margins, Weights, Totals);
}

/// The kernels that take [`Limits::table_blocks`](super::driver::Limits::table_blocks).
pub(super) static WITH_TABLES: [&Kernel; 5] = [&ROUTE_ROWS, &LIST_ROWS, &SUM_LEAVES, &SUMMARISE_MARGINS, &COUNT_RANKS];
