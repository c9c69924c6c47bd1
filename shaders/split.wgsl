// Finds each node's best split by the rules of src/tree/rules.rs, and each leaf's value.
//
// A workgroup of 32 lanes searches one column of one node, eight bins to a lane, or chooses among a node's columns.

const LANES = 32u;
const LANE_BINS = BINS / LANES;

fn to_float(halves: vec2<u32>) -> f32 {
    let negative = bitcast<i32>(halves.y) < 0;
    let size = select(halves, vec2(~halves.x + 1u, ~halves.y + u32(halves.x == 0u)), negative);
    return select(1.0, -1.0, negative) * (f32(size.y) * 4294967296.0 + f32(size.x));
}

fn to_real(sums: Sums, unit: vec2<f32>) -> vec2<f32> { return vec2(to_float(sums.xy), to_float(sums.zw)) * unit; }

// The exact inverse of a power of two.
fn unit_of(scale: vec2<f32>) -> vec2<f32> { return bitcast<vec2<f32>>(vec2(254u << 23u) - bitcast<vec2<u32>>(scale)); }

fn bounds_of(node: u32) -> vec2<f32> { return select(nodes[node].bounds_or_scale, vec2(-3e38, 3e38), node == 0u); }

fn weight_for(sums: vec2<f32>, bounds: vec2<f32>) -> f32 {
    if sums.y <= 0.0 { return min(max(0.0, bounds.x), bounds.y); }
    let shrunk = sums.x - clamp(sums.x, -args.rules.reg_alpha, args.rules.reg_alpha);
    let weight = -shrunk / (sums.y + args.rules.reg_lambda);
    let most = args.rules.max_delta_step;
    return min(max(select(weight, clamp(weight, -most, most), most > 0.0), bounds.x), bounds.y);
}

// What a child gains by leaving its parent's weight. The difference of their scores would cancel in f32.
fn child_gain(sums: vec2<f32>, own: f32, parent: f32) -> f32 {
    return (parent - own) * (2.0 * sums.x + (sums.y + args.rules.reg_lambda) * (own + parent))
        - 2.0 * args.rules.reg_alpha * (abs(own) - abs(parent));
}

// Is 0 for a split that is not allowed.
fn split_gain(coding: u32, left: vec2<f32>, right: vec2<f32>, bounds: vec2<f32>, parent: f32) -> f32 {
    // A fixed order, so that mirrored splits tie exactly however the sum below is fused.
    let swap = left.y > right.y || (left.y == right.y && left.x > right.x);
    let light = select(left, right, swap);
    if light.y <= 0.0 || light.y < args.rules.min_child_weight { return 0.0; }
    let heavy = select(right, left, swap);
    let of_light = weight_for(light, bounds);
    let of_heavy = weight_for(heavy, bounds);
    if of_light != of_heavy && (coding & select(FALLS, RISES, (of_light > of_heavy) != swap)) != 0u { return 0.0; }
    return child_gain(light, of_light, parent) + child_gain(heavy, of_heavy, parent)
        - abs(parent) * (args.rules.reg_lambda * abs(parent) + 2.0 * args.rules.reg_alpha);
}

// Of two equal gains, the one of lower rank wins.
struct RankedGain { gain: f32, rank: u32 }

fn beats(a: RankedGain, b: RankedGain) -> bool { return a.gain > b.gain || (a.gain == b.gain && a.rank < b.rank); }

var<workgroup> lane_gains: array<RankedGain, LANES>;
var<workgroup> running: array<Sums, LANES>;

fn best_of_lanes(lane: u32, own: RankedGain) -> RankedGain {
    var best = own;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        lane_gains[lane] = best;
        workgroupBarrier();
        if beats(lane_gains[lane ^ step], best) { best = lane_gains[lane ^ step]; }
        workgroupBarrier();
    }
    return best;
}

fn sum_of_lower_lanes(lane: u32, own: Sums) -> Sums {
    var through = own;
    for (var step = 1u; step < LANES; step *= 2u) {
        running[lane] = through;
        workgroupBarrier();
        if lane >= step { through = plus(through, running[lane - step]); }
        workgroupBarrier();
    }
    return minus(through, own);
}

// The nodes of the batch that exist. The host knows only a bound.
fn open_nodes() -> u32 {
    let opened = select(atomicLoad(&tally.opened[args.level.depth]), 1u, args.level.depth == 0u);
    return min(args.batch.nodes, opened - min(opened, args.batch.first));
}

// `random::shuffled`.
fn shuffled(seed: u32, index: u32, count: u32) -> u32 {
    let bits = firstLeadingBit(count | 2u) + 1u;
    var place = index;
    loop {
        for (var turn = 0u; turn < 3u; turn++) {
            place = (place * (hash(seed, turn) | 1u) + (hash(seed, turn) >> 11u)) & (NONE >> (32u - bits));
            place ^= place >> (bits / 2u);
        }
        if place < count { break; }
    }
    return (place + hash(seed, 3u) % count) % count;
}

// `NodeLimits::allows`, for a column that the tree may use.
fn allows(key: u32, in_tree: u32) -> bool {
    let limits = args.limits;
    var rank = in_tree;
    if limits.of_level < limits.of_tree { rank = shuffled(hash(nodes[0].key, 3u + args.level.depth), rank, limits.of_tree); }
    if rank < limits.of_level && limits.of_node < limits.of_level { rank = shuffled(key, rank, limits.of_level); }
    return rank < limits.of_node;
}

// `Constraints::allow_below`.
fn allow_below(node: u32, column: u32) -> bool {
    let length = groups[0];
    var is_allowed = length == 0u;
    for (var word = 0u; word < length; word++) {
        let own = groups[1u + column * length + word];
        var in_all = own;
        var others = 0u;
        var at = node;
        for (var depth = 0u; depth < args.level.depth; depth++) {
            at = nodes[at].parent;
            let above = groups[1u + nodes[at].column * length + word];
            in_all &= above;
            others |= above ^ own;
        }
        is_allowed |= select(in_all != 0u, others == 0u, word == 0u);
    }
    return is_allowed;
}

// The greatest of each part over the lanes.
fn greatest_of_lanes(lane: u32, own: Sums) -> Sums {
    var most = own;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        running[lane] = most;
        workgroupBarrier();
        most = max(most, running[lane ^ step]);
        workgroupBarrier();
    }
    return most;
}

// Every row is in some bin of each column, so a column's bins add up to the node's total.
@compute @workgroup_size(LANES)
fn search_columns(@builtin(local_invocation_index) lane: u32, grid: Grid) {
    let columns = args.shard.columns;
    let unit = unit_of(split_scale());
    let items = same_for_all(lane, open_nodes()) * columns;
    for (var item = grid.block.x; item < items; item += grid.blocks.x) {
        let coding = codings[item % columns].flags;
        let node = args.level.first_node + args.batch.first + item / columns;
        let key = nodes[node].key;
        var offered = vec2(0u);
        if (coding & 255u) != 0u && allows(key, codings[item % columns].rank) { offered.y = coding & 255u; }
        if !allow_below(node, item % columns) { offered.y = 0u; }
        let categorical = (coding & CATEGORICAL) != 0u;
        let bins = (args.batch.first_slot * columns + item) * BINS;
        let missing = select(Sums(), histograms[bins + MISSING_BIN], (coding & HAS_MISSING) != 0u);
        var own = Sums();
        // The greatest of 1 + bin, and of its complement, over the bins of values that have rows.
        var ends = vec4(0u);
        for (var bin = lane * LANE_BINS; bin < (lane + 1u) * LANE_BINS; bin++) {
            let sums = histograms[bins + bin];
            own = plus(own, sums);
            let is_missing = (coding & HAS_MISSING) != 0u && bin == MISSING_BIN;
            if any(sums.zw != vec2(0u)) && !is_missing { ends = max(ends, vec4(bin + 1u, ~bin, 0u, 0u)); }
        }
        // `NodeLimits::offered`.
        if args.limits.extra_trees != 0u {
            ends = greatest_of_lanes(lane, ends);
            let start = ~ends.y;
            let end = min(ends.x - 1u + u32(any(missing.zw != vec2(0u))), offered.y);
            // The high word of a product whose second factor is at most 255.
            let draw = hash(~key, item % columns);
            let bin = start + (((draw >> 16u) * (end - start) + (((draw & 0xffffu) * (end - start)) >> 16u)) >> 16u);
            if !categorical { offered = select(vec2(0u), vec2(bin, bin + 1u), start < end); }
        }
        var below = sum_of_lower_lanes(lane, own);
        if lane == LANES - 1u { running[0] = plus(below, own); }
        let total = workgroupUniformLoad(&running[0]);
        if args.level.depth == 0u && item == 0u && lane == 0u { totals[0] = total; }

        let bounds = bounds_of(node);
        let parent = weight_for(to_real(total, unit), bounds);
        let sides = select(1u, 2u, any(missing != Sums()));
        var best = Candidate();
        // Without a candidate, lane 0 wins and reports no gain.
        var most = RankedGain(0.0, lane);
        for (var bin = lane * LANE_BINS; bin < min(offered.y, (lane + 1u) * LANE_BINS); bin++) {
            below = plus(below, histograms[bins + bin]);
            for (var side = 0u; side < sides && bin >= offered.x; side++) {
                let moved = select(Sums(), missing, side == 1u);
                let left = select(plus(below, moved), minus(total, plus(histograms[bins + bin], moved)), categorical);
                let rank = select(select(bin, 2u * BINS - bin, side == 1u), 2u * bin + side, categorical);
                let gain = split_gain(coding, to_real(left, unit), to_real(minus(total, left), unit), bounds, parent);
                if gain > 0.0 && beats(RankedGain(gain, rank), most) {
                    most = RankedGain(gain, rank);
                    let direction = select(0u, MISSING_LEFT, categorical != (side == 1u));
                    best = Candidate(left, gain, (coding & ~255u) | bin | direction, vec2(0u));
                }
            }
        }
        if !beats(best_of_lanes(lane, most), most) { candidates[item] = best; }
    }
}

fn open_child(child: u32, parent: u32, total: Sums, bounds: vec2<f32>) {
    nodes[child].left = 0u;
    nodes[child].bounds_or_scale = bounds;
    nodes[child].parent = parent;
    nodes[child].key = hash(nodes[parent].key, 1u + child - nodes[parent].left);
    totals[child] = total;
}

// Splits each node at its best column. Children are numbered as they come; the host puts them in order.
@compute @workgroup_size(LANES)
fn choose_splits(@builtin(local_invocation_index) thread: u32, grid: Grid) {
    let columns = args.shard.columns;
    let count = same_for_all(thread, open_nodes());
    for (var item = grid.block.x; item < count; item += grid.blocks.x) {
        var most = RankedGain(0.0, 0u);
        for (var column = thread; column < columns; column += LANES) {
            let ranked = RankedGain(candidates[item * columns + column].gain, column);
            if beats(ranked, most) { most = ranked; }
        }
        most = best_of_lanes(thread, most);
        if thread == 0u && most.gain > args.rules.least_gain && most.gain >= args.rules.gamma {
            let best = candidates[item * columns + most.rank];
            let node = args.level.first_node + args.batch.first + item;
            let left = args.level.first_node + args.level.width + atomicAdd(&tally.opened[args.level.depth + 1u], 2u);
            nodes[node].left = left;
            nodes[node].column = most.rank;
            nodes[node].test = best.test;
            nodes[node].number = best.gain;
            // `NodeLimits::children`.
            let right = minus(totals[node], best.left);
            let bounds = bounds_of(node);
            let unit = unit_of(split_scale());
            let middle = 0.5 * weight_for(to_real(best.left, unit), bounds) + 0.5 * weight_for(to_real(right, unit), bounds);
            let is_set = (vec2(best.test) & vec2(FALLS, RISES)) != vec2(0u);
            open_child(left, node, best.left, select(bounds, vec2(middle), is_set));
            open_child(left + 1u, node, right, select(bounds, vec2(middle), is_set.yx));
        }
    }
}

// Gives each leaf its value, and all else that the host needs from the one read-back.
@compute @workgroup_size(THREADS)
fn value_leaves(place: Place) {
    let scale = leaf_scale();
    for (var node = thread_index(place); node < args.level.first_node + args.level.width; node += thread_count(place)) {
        if nodes[node].left != 0u { continue; }
        nodes[node].number = args.rules.learning_rate * weight_for(to_real(totals[node], unit_of(scale)), bounds_of(node));
        nodes[node].sums = totals[node];
        nodes[node].bounds_or_scale = scale;
    }
}
