// What the stages share: the records of src/backend/gpu/records.rs, the buffers, fixed point, and the walk down a tree.
// The host puts this before each stage, with `GROUP`, the columns whose histograms fit a workgroup's memory.
//
// Each shader does what the CUDA kernel of its name does, with only 32-bit atomics and no subgroups.

const THREADS = 256u;
const TILE = 32u;
const BINS = 256u;
const MISSING_BIN = 255u;
const NONE = 0xffffffffu;
const F32_MAX = 0x1.fffffep127f;

// The flags of a column, and of a node's test. The low byte is the number of candidates, or the bin.
const HAS_MISSING = 256u;
const CATEGORICAL = 512u;
const MISSING_LEFT = 1024u;
const RISES = 2048u;
const FALLS = 4096u;
const GRADIENT_BASED = 2u;
const FROM_LAST_NODE = 2u;
const SUBTRACTS = 1u;
const APART = 2u;
const QUANTIZES = 4u;
const HESSIAN_SHARE = 0.1;

struct LossArgs {
    gamma: f32, alpha: f32, exact: u32, weighted: u32, gamma_negative: f32,
    classes: u32, row_stride: u32, class_stride: u32, turn: u32, spare: u32, second_spare: u32, last_spare: u32,
}
struct Rules {
    reg_lambda: f32, reg_alpha: f32, gamma: f32, min_child_weight: f32,
    max_delta_step: f32, learning_rate: f32, least_gain: f32, has_byte_nodes: u32,
}
struct Shard { index: u32, count: u32, first_row: u32, rows: u32, pitch: u32, columns: u32, all_rows: u32, listed: u32 }
struct Level { depth: u32, first_node: u32, width: u32, walk: u32 }
struct Batch {
    first: u32, nodes: u32, first_slot: u32, first_start: u32,
    flags: u32, parent_offset: u32, shared_bytes: u32, spare: u32,
}
struct Draw { method: u32, seed: u32, rate: f32, probes: u32 }
struct NodeCounts { of_tree: u32, of_level: u32, of_node: u32, extra_trees: u32 }
struct Line { slope: f32, intercept: f32, scale: vec2<f32>, threshold: f32, count: u32, spare: u32, last_spare: u32 }
struct Args {
    loss: LossArgs, rules: Rules, shard: Shard, level: Level, batch: Batch, draw: Draw, limits: NodeCounts, line: Line,
}

// The low and high words of the gradient's sum, then of the hessian's.
alias Sums = vec4<u32>;
struct Tally {
    largest: array<atomic<u32>, 2>, sample_largest: array<atomic<u32>, 2>, certain: f32, opened: array<atomic<u32>, 35>,
}
struct Node {
    left: u32, column: u32, test: u32, number: f32, sums: Sums, bounds_or_scale: vec2<f32>, parent: u32, key: u32,
}
struct Coding { flags: u32, rank: u32 }
struct Candidate { left: Sums, gain: f32, test: u32, spare: vec2<u32> }
struct Subtraction { sibling: u32, parent: u32, child: u32 }

// A name with a suffix is another view of the same buffer. No shader uses both.
@group(0) @binding(0) var<storage, read_write> margins: array<f32>;
@group(0) @binding(1) var<storage, read_write> labels: array<f32>;
@group(0) @binding(2) var<storage, read_write> weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
@group(0) @binding(4) var<storage, read_write> second_output: array<f32>;
@group(0) @binding(5) var<storage, read_write> invalid: atomic<u32>;
@group(0) @binding(6) var<storage, read_write> reals: array<vec2<f32>>;
@group(0) @binding(7) var<storage, read_write> pairs: array<vec2<i32>>;
@group(0) @binding(8) var<storage, read_write> tally: Tally;
@group(0) @binding(9) var<storage, read_write> scores: array<f32>;
@group(0) @binding(10) var<storage, read_write> sample: array<u32>;
@group(0) @binding(11) var<storage, read_write> extent: array<u32, 2>;
@group(0) @binding(11) var<storage, read_write> extent_atomic: array<atomic<u32>, 2>;
@group(0) @binding(12) var<storage, read_write> tiles: array<vec4<u32>>;
@group(0) @binding(13) var<storage, read_write> by_column: array<u32>;
@group(0) @binding(14) var<storage, read_write> codings: array<Coding>;
@group(0) @binding(15) var<storage, read_write> node_of: array<u32>;
@group(0) @binding(16) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(17) var<storage, read_write> starts: array<u32>;
@group(0) @binding(18) var<storage, read_write> cursors: array<atomic<u32>>;
@group(0) @binding(19) var<storage, read_write> list: array<u32>;
@group(0) @binding(20) var<storage, read_write> subtractions: array<Subtraction>;
@group(0) @binding(21) var<storage, read_write> histograms: array<Sums>;
@group(0) @binding(21) var<storage, read_write> histograms_atomic: array<atomic<u32>>;
@group(0) @binding(22) var<storage, read_write> other_histograms: array<Sums>;
@group(0) @binding(23) var<storage, read_write> candidates: array<Candidate>;
@group(0) @binding(24) var<storage, read_write> nodes: array<Node>;
@group(0) @binding(25) var<storage, read_write> totals: array<Sums>;
@group(0) @binding(25) var<storage, read_write> totals_atomic: array<atomic<u32>>;
@group(0) @binding(26) var<storage, read_write> groups: array<u32>;
@group(0) @binding(99) var<uniform> args: Args;

struct Place {
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) block: vec3<u32>,
    @builtin(num_workgroups) blocks: vec3<u32>,
}

// A barrier may stand only where the compiler can prove that a workgroup's threads take the same path. It cannot for a
// path that depends on storage, or on a struct that holds the thread's number. So a kernel with a barrier in a loop
// takes this in place of `Place`, and passes a bound from storage through `same_for_all`.
struct Grid {
    @builtin(workgroup_id) block: vec3<u32>,
    @builtin(num_workgroups) blocks: vec3<u32>,
}

var<workgroup> agreed: u32;

fn same_for_all(thread: u32, value: u32) -> u32 {
    if thread == 0u { agreed = value; }
    return workgroupUniformLoad(&agreed);
}

// `random::hash`.
fn hash(seed: u32, index: u32) -> u32 {
    var x = index * 0x9E3779B9u + seed;
    x = (x ^ (x >> 16u)) * 0x7FEB352Du;
    x = (x ^ (x >> 15u)) * 0x846CA68Bu;
    return x ^ (x >> 16u);
}

fn thread_index(place: Place) -> u32 { return place.block.x * THREADS + place.thread; }
fn thread_count(place: Place) -> u32 { return place.blocks.x * THREADS; }

fn plus(a: Sums, b: Sums) -> Sums {
    let sum = a + b;
    return sum + Sums(0u, u32(sum.x < a.x), 0u, u32(sum.z < a.z));
}

fn minus(a: Sums, b: Sums) -> Sums { return a - b - Sums(0u, u32(a.x < b.x), 0u, u32(a.z < b.z)); }

fn widen(pair: vec2<i32>) -> Sums { return bitcast<Sums>(vec4(pair.x, pair.x >> 31u, pair.y, pair.y >> 31u)); }

// What is left for a high word once `halves.x` has been added to a low word that held `old`.
fn carried(old: u32, halves: vec2<u32>) -> u32 { return halves.y + u32(old + halves.x < old); }

fn add_to_total(at: u32, halves: vec2<u32>) {
    if all(halves == vec2(0u)) { return; }
    let high = carried(atomicAdd(&totals_atomic[2u * at], halves.x), halves);
    if high != 0u { atomicAdd(&totals_atomic[2u * at + 1u], high); }
}

// The magnitudes of floats order as their bits do.
fn magnitudes(pair: vec2<f32>) -> vec2<u32> { return bitcast<vec2<u32>>(pair) & vec2(0x7fffffffu); }

var<workgroup> block_largest: array<atomic<u32>, 2>;

fn largest_in_block(thread: u32, own: vec2<u32>) -> vec2<u32> {
    if thread < 2u { atomicStore(&block_largest[thread], 0u); }
    workgroupBarrier();
    atomicMax(&block_largest[0], own.x);
    atomicMax(&block_largest[1], own.y);
    workgroupBarrier();
    return vec2(atomicLoad(&block_largest[0]), atomicLoad(&block_largest[1]));
}

// `Scale::for_largest`.
fn scale_for(largest: vec2<u32>) -> vec2<f32> {
    return bitcast<vec2<f32>>(min(283u - (largest >> vec2(23u)), vec2(253u)) << vec2(23u));
}

fn leaf_scale() -> vec2<f32> { return scale_for(vec2(atomicLoad(&tally.largest[0]), atomicLoad(&tally.largest[1]))); }

// The scale of the gradients that choose the splits.
fn split_scale() -> vec2<f32> {
    if args.draw.method != GRADIENT_BASED { return leaf_scale(); }
    return scale_for(vec2(atomicLoad(&tally.sample_largest[0]), atomicLoad(&tally.sample_largest[1])));
}

// `Scale::quantize`.
fn to_fixed(pair: vec2<f32>, scale: vec2<f32>) -> vec2<i32> {
    let fixed = vec2<i32>(round(pair * scale));
    return vec2(fixed.x, select(fixed.y, max(fixed.y, 1), pair.y > 0.0));
}

const MARGIN_LIMIT = 110.0;

// ln(1 + x) / x, for x from 0 to 1. The built-in logarithm has only absolute accuracy near 1, so this takes
// ln(1 + x) = 2 atanh(s), where s is at most 1/3.
fn log_1p_over(x: f32) -> f32 {
    let half = 1.0 / (2.0 + x);
    let z = (x * half) * (x * half);
    let rest = 1.0 / 7.0 + z * (1.0 / 9.0 + z * (1.0 / 11.0 + z / 13.0));
    return 2.0 * half * (1.0 + z * (1.0 / 3.0 + z * (1.0 / 5.0 + z * rest)));
}

// Rounds off `SPARE_BITS`.
fn shorten(pair: vec2<f32>) -> vec2<f32> { return bitcast<vec2<f32>>((bitcast<vec2<u32>>(pair) + 8u) & vec2(~15u)); }

fn weight_at(row: u32) -> f32 {
    if args.loss.weighted != 0u { return weights[row]; }
    return 1.0;
}

fn score(pair: vec2<f32>) -> f32 { return abs(pair.x) + HESSIAN_SHARE * abs(pair.y); }
fn chance_of(pair: vec2<f32>) -> f32 { return select(score(pair) / tally.certain, 1.0, score(pair) >= tally.certain); }

// Turns a sampled row's gradients into those that choose the splits. `scale` is `split_scale()`.
fn quantized(pair: vec2<f32>, scale: vec2<f32>) -> vec2<i32> {
    if args.draw.method != GRADIENT_BASED { return to_fixed(pair, scale); }
    return to_fixed(pair / chance_of(pair), scale);
}

fn bin_at(column: u32, row: u32) -> u32 {
    return (by_column[column * (args.shard.pitch / 4u) + row / 4u] >> (8u * (row % 4u))) & 255u;
}

// `Split::goes_left`, as the child's index.
fn child_for(node: u32, bin: u32) -> u32 {
    let test = nodes[node].test;
    var left = select(bin <= (test & 255u), bin != (test & 255u), (test & CATEGORICAL) != 0u);
    if (test & HAS_MISSING) != 0u && bin == MISSING_BIN { left = (test & MISSING_LEFT) != 0u; }
    return nodes[node].left + u32(!left);
}

// Each row's node is a byte where the tree is shallow enough, and else a word.
fn node_at_place(place: u32) -> u32 {
    if args.rules.has_byte_nodes == 0u { return node_of[place]; }
    return (node_of[place / 4u] >> (8u * (place % 4u))) & 255u;
}

// Writes the nodes of four neighbouring places. The array is padded to whole quads.
fn store_nodes(quad: u32, own: vec4<u32>) {
    if args.rules.has_byte_nodes != 0u {
        node_of[quad] = own.x | (own.y << 8u) | (own.z << 16u) | (own.w << 24u);
    } else {
        for (var item = 0u; item < 4u; item++) { node_of[4u * quad + item] = own[item]; }
    }
}

fn leaf_below(start: u32, row: u32) -> u32 {
    var node = start;
    while nodes[node].left != 0u { node = child_for(node, bin_at(nodes[node].column, row)); }
    return node;
}

// What the finished tree adds to a row's margin.
fn leaf_value(row: u32) -> f32 {
    var start = 0u;
    if args.level.walk == FROM_LAST_NODE { start = node_at_place(row); }
    return nodes[leaf_below(start, row)].number;
}

// The number of rows that the tree is grown on, and the row at a place among them.
fn grown_rows() -> u32 { return select(args.shard.rows, extent[1], args.shard.listed != 0u); }

fn grown_row(at: u32) -> u32 {
    if args.shard.listed != 0u { return sample[at]; }
    return at;
}
