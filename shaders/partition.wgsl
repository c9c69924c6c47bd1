// Divides a level's rows among its nodes without moving any.
//
// Each row keeps the number of its node. A level reads that and one byte of the copy by columns, counts the children,
// and lists the rows of only those nodes whose histograms are not found by subtraction: the smaller of each pair.

const ITEMS = 8u;
// Levels up to this wide are counted in workgroup memory. In wider ones the global atomics rarely meet.
const SHARED_NODES = 1024u;

var<workgroup> near_counts: array<atomic<u32>, SHARED_NODES>;
var<workgroup> near_bases: array<u32, SHARED_NODES>;

// Each shard has its own stretch of `counts`, `starts` and `cursors`.
fn stretch_of(shard: u32) -> u32 { return shard * (args.level.width + 1u); }
// How many nodes are counted in workgroup memory: all or none.
fn near_nodes() -> u32 { return select(0u, args.level.width, args.level.width <= SHARED_NODES); }

fn clear_near_counts(thread: u32) {
    for (var at = thread; at < near_nodes(); at += THREADS) { atomicStore(&near_counts[at], 0u); }
    workgroupBarrier();
}

fn count_run(node: u32, run: u32) {
    if run == 0u { return; }
    let at = node - args.level.first_node;
    if at < near_nodes() {
        atomicAdd(&near_counts[at], run);
    } else {
        atomicAdd(&counts[stretch_of(args.shard.index) + at], run);
    }
}

// Sends each row from its node to that node's child, and counts the children's rows.
@compute @workgroup_size(THREADS)
fn route_rows(place: Place) {
    clear_near_counts(place.thread);
    let count = grown_rows();
    // Most rows are in one huge node, so a thread counts a run of equal nodes by itself.
    var run_node = 0u;
    var run = 0u;
    for (var quad = thread_index(place); quad < (count + 3u) / 4u; quad += thread_count(place)) {
        var own = vec4(0u);
        for (var at = 4u * quad; at < min(4u * quad + 4u, count); at++) {
            var node = 0u;
            if args.level.depth > 1u { node = node_at_place(at); }
            if nodes[node].left != 0u {
                node = child_for(node, bin_at(nodes[node].column, grown_row(at)));
                if node != run_node {
                    count_run(run_node, run);
                    run_node = node;
                    run = 0u;
                }
                run++;
            }
            own |= select(vec4(0u), vec4(node), vec4(0u, 1u, 2u, 3u) == vec4(at % 4u));
        }
        store_nodes(quad, own);
    }
    count_run(run_node, run);
    workgroupBarrier();
    for (var at = place.thread; at < near_nodes(); at += THREADS) {
        let rows = atomicLoad(&near_counts[at]);
        if rows != 0u { atomicAdd(&counts[stretch_of(args.shard.index) + at], rows); }
    }
}

fn rows_in_all_shards(node: u32) -> u32 {
    var rows = 0u;
    for (var shard = 0u; shard < args.shard.count; shard++) { rows += atomicLoad(&counts[stretch_of(shard) + node]); }
    return rows;
}

// Decides which nodes are listed, and where each list starts. Workgroup s plans shard s.
@compute @workgroup_size(THREADS)
fn plan_lists(place: Place) {
    let width = args.level.width;
    let stretch = stretch_of(place.block.x);
    var listed = 0u;
    for (var first = 0u; first < width; first += THREADS) {
        let node = first + place.thread;
        var size = 0u;
        if node < width {
            let own = rows_in_all_shards(node);
            let other = rows_in_all_shards(node ^ 1u);
            if (args.batch.flags & SUBTRACTS) == 0u || own < other || (own == other && node % 2u == 0u) {
                size = atomicLoad(&counts[stretch + node]);
            } else if place.block.x == 0u {
                let exists = node < atomicLoad(&tally.opened[args.level.depth]);
                let sibling = select(NONE, args.batch.first_slot + node, exists);
                let parent = nodes[args.level.first_node + node].parent + args.batch.parent_offset;
                subtractions[node / 2u] = Subtraction(sibling, parent, args.batch.first_slot + (node ^ 1u));
            }
        }
        var through = size;
        for (var step = 1u; step <= THREADS; step *= 2u) {
            workgroupBarrier();
            near_bases[place.thread] = through;
            workgroupBarrier();
            if place.thread >= step { through += near_bases[place.thread - step]; }
        }
        if node < width {
            starts[stretch + node] = listed + through - size;
            atomicStore(&cursors[stretch + node], listed + through - size);
        }
        listed += near_bases[THREADS - 1u];
    }
    if place.thread == 0u { starts[stretch + width] = listed; }
}

// Writes the planned lists. A workgroup claims room in each once for a run of rows, which keeps neighbours together. It
// also clears the counts for the next level.
@compute @workgroup_size(THREADS)
fn list_rows(@builtin(local_invocation_index) thread: u32, grid: Grid) {
    clear_near_counts(thread);
    let stretch = stretch_of(args.shard.index);
    for (var node = grid.block.x * THREADS + thread; node < args.level.width; node += grid.blocks.x * THREADS) {
        atomicStore(&counts[stretch + node], 0u);
    }
    let count = same_for_all(thread, grown_rows());
    for (var start = grid.block.x * THREADS * ITEMS; start < count; start += grid.blocks.x * THREADS * ITEMS) {
        var rows: array<u32, ITEMS>;
        var owners: array<u32, ITEMS>;
        var ranks: array<u32, ITEMS>;
        for (var item = 0u; item < ITEMS; item++) {
            let at = start + item * THREADS + thread;
            rows[item] = grown_row(min(at, count - 1u));
            // A leaf of an earlier level wraps around to a number past the width.
            owners[item] = select(NONE, node_at_place(min(at, count - 1u)) - args.level.first_node, at < count);
        }
        for (var item = 0u; item < ITEMS; item++) {
            let node = owners[item];
            if node >= args.level.width || starts[stretch + node] == starts[stretch + node + 1u] {
                owners[item] = NONE;
            } else if node < near_nodes() {
                ranks[item] = atomicAdd(&near_counts[node], 1u);
            } else {
                ranks[item] = atomicAdd(&cursors[stretch + node], 1u);
            }
        }
        workgroupBarrier();
        for (var node = thread; node < near_nodes(); node += THREADS) {
            let claimed = atomicExchange(&near_counts[node], 0u);
            if claimed != 0u { near_bases[node] = atomicAdd(&cursors[stretch + node], claimed); }
        }
        workgroupBarrier();
        for (var item = 0u; item < ITEMS; item++) {
            if owners[item] < near_nodes() { ranks[item] += near_bases[owners[item]]; }
            if owners[item] != NONE { list[ranks[item]] = rows[item]; }
        }
    }
}
