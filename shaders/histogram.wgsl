// Exact histograms of many nodes in one launch, and the subtraction of siblings.
//
// The nodes' row lists are laid end to end, and a workgroup takes an equal stretch of that line for `GROUP` columns.
// A thread holds one row, and at step k adds to column `k XOR thread`, so that neighbours rarely meet in a bank. The
// workgroup's table holds the low 32 bits of each sum, and counts their wraps in a third word.

// A sum wraps, net, at most once in two rows, and its count has 16 bits with the sign.
const MOST_ROWS = 61440u;
// Up to this many rows cost fewer global atomics than emptying the table does.
const FEW_ROWS = 128u;
// The room that a node takes on the line besides its rows, so that many small nodes spread over the workgroups.
const NODE_COST = 512u;
const LEAST_STRETCH = 2048u;

const CELLS = BINS * GROUP;
// `[bin][column]` for the gradients, then for the hessians, then for the wraps of both.
var<workgroup> near: array<atomic<i32>, 3u * CELLS>;

// `same_for_all`, between two uses of the table, which may take every byte of the workgroup's memory.
fn same_through_table(thread: u32, value: u32) -> u32 {
    if thread == 0u { atomicStore(&near[0], bitcast<i32>(value)); }
    return bitcast<u32>(workgroupUniformLoad(&near[0]));
}

fn add_halves(at: u32, halves: vec2<u32>) {
    if all(halves == vec2(0u)) { return; }
    let high = carried(atomicAdd(&histograms_atomic[at], halves.x), halves);
    if high != 0u { atomicAdd(&histograms_atomic[at + 1u], high); }
}

fn add_to_bin(slot: u32, column: u32, bin: u32, sums: Sums) {
    if column >= args.shard.columns { return; }
    let at = 4u * ((slot * args.shard.columns + column) * BINS + bin);
    add_halves(at, sums.xy);
    add_halves(at + 2u, sums.zw);
}

fn listed_row(at: u32) -> u32 {
    if args.shard.listed != 0u { return list[at]; }
    return at;
}

// In fixed point, or if the batch says so, the bits of floats.
fn pair_of(row: u32, scale: vec2<f32>) -> vec2<i32> {
    if (args.batch.flags & QUANTIZES) == 0u { return pairs[row]; }
    return quantized(bitcast<vec2<f32>>(pairs[row]), scale);
}

// The 16 bins of a row that include this column's.
fn bins_around(column: u32, row: u32) -> vec4<u32> {
    return tiles[2u * (column / TILE * args.shard.pitch + row) + column % TILE / 16u];
}

fn pick(bins: vec4<u32>, column: u32) -> u32 {
    let half = select(bins.xy, bins.zw, (column & 8u) != 0u);
    return (select(half.x, half.y, (column & 4u) != 0u) >> (8u * (column & 3u))) & 255u;
}

fn add_piece(thread: u32, slot: u32, first_column: u32, begin: u32, rows: u32) {
    let end = begin + rows;
    let scale = split_scale();
    if rows <= FEW_ROWS {
        let column = first_column + thread % GROUP;
        for (var at = begin + thread / GROUP; at < end; at += THREADS / GROUP) {
            let row = listed_row(at);
            add_to_bin(slot, column, pick(bins_around(column, row), column), widen(pair_of(row, scale)));
        }
        return;
    }
    for (var at = thread; at < 3u * CELLS; at += THREADS) { atomicStore(&near[at], 0); }
    workgroupBarrier();
    for (var at = begin + thread; at < end; at += THREADS) {
        let row = listed_row(at);
        let bins = bins_around(first_column, row);
        let pair = pair_of(row, scale);
        let steps = select(vec2(1, 65536), vec2(-1, -65536), pair < vec2(0));
        for (var step = 0u; step < GROUP; step++) {
            let column = (step ^ thread) % GROUP;
            let cell = pick(bins, first_column + column) * GROUP + column;
            let old = vec2(atomicAdd(&near[cell], pair.x), atomicAdd(&near[CELLS + cell], pair.y));
            let wraps = (((old ^ (old + pair)) & (pair ^ (old + pair))) >> vec2(31u)) & steps;
            if (wraps.x | wraps.y) != 0 { atomicAdd(&near[2u * CELLS + cell], wraps.x + wraps.y); }
        }
    }
    workgroupBarrier();
    for (var cell = thread; cell < CELLS; cell += THREADS) {
        let both = atomicLoad(&near[2u * CELLS + cell]);
        let grad_wraps = (both << 16u) >> 16u;
        let wraps = bitcast<Sums>(vec4(0, grad_wraps, 0, (both - grad_wraps) >> 16u));
        let low = widen(vec2(atomicLoad(&near[cell]), atomicLoad(&near[CELLS + cell])));
        add_to_bin(slot, first_column + cell % GROUP, cell / GROUP, low + wraps);
    }
    workgroupBarrier();
}

fn start_of(node: u32) -> u32 { return starts[args.batch.first_start + node]; }
fn place_of(node: u32) -> u32 { return start_of(node) - start_of(0u) + node * NODE_COST; }

// The last node that starts at or before a place on the line. The number of steps does not depend on `starts`: FXC
// refuses a barrier in the same loop as a search that does, though Tint allows it.
fn node_at(place: u32) -> u32 {
    var node = 0u;
    for (var span = args.batch.nodes; span > 1u; span -= span / 2u) {
        node += select(0u, span / 2u, place_of(node + span / 2u) <= place);
    }
    return node;
}

// Adds the rows `list[starts[n]..starts[n + 1]]` to the histogram of node n of the batch.
@compute @workgroup_size(THREADS)
fn build_histograms(@builtin(local_invocation_index) thread: u32, grid: Grid) {
    let groups = (args.shard.columns + GROUP - 1u) / GROUP;
    let line = same_through_table(thread, place_of(args.batch.nodes));
    let stretches = max(grid.blocks.x / groups, 1u);
    let stretch = max((line + stretches - 1u) / stretches, LEAST_STRETCH);
    for (var item = grid.block.x; item < stretches * groups; item += grid.blocks.x) {
        var at = item / groups * stretch;
        let stop = min(at + stretch, line);
        while at < stop {
            let node = node_at(at);
            let skipped = at - place_of(node);
            let count = start_of(node + 1u) - start_of(node);
            let taken = same_through_table(thread, min(min(count + NODE_COST - skipped, stop - at), MOST_ROWS));
            let rows = same_through_table(thread, min(taken, count - min(skipped, count)));
            add_piece(thread, args.batch.first_slot + node, item % groups * GROUP, start_of(node) + skipped, rows);
            at += taken;
        }
    }
}

// Writes each sibling's histogram as its parent's less the child's. A workgroup takes one column of one node at a time.
@compute @workgroup_size(BINS)
fn subtract_histograms(place: Place) {
    let columns = args.shard.columns;
    for (var item = place.block.x; item < args.batch.nodes * columns; item += place.blocks.x) {
        let slots = subtractions[item / columns];
        if slots.sibling == NONE { continue; }
        let cells = (vec3(slots.sibling, slots.parent, slots.child) * columns + item % columns) * BINS + place.thread;
        var child: Sums;
        if (args.batch.flags & APART) != 0u { child = other_histograms[cells.z]; } else { child = histograms[cells.z]; }
        histograms[cells.x] = minus(histograms[cells.y], child);
    }
}
