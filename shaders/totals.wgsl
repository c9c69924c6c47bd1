// Sums over all the training rows: by leaf, and by margin.
//
// Many rows go to the same place. So `NEAR` places are summed in workgroup memory, and a thread sums a run of rows with
// one place by itself.

const NEAR = 512u;
const MARGIN_BINS = 1024u;

var<workgroup> near_sums: array<atomic<u32>, 4u * NEAR>;
var<private> first_near: u32;
var<private> run_place: u32;
var<private> run: Sums;

fn start_sums(thread: u32, first: u32) {
    first_near = first;
    for (var at = thread; at < 4u * NEAR; at += THREADS) { atomicStore(&near_sums[at], 0u); }
    workgroupBarrier();
}

fn add_halves(at: u32, halves: vec2<u32>) {
    let near = at - 2u * first_near;
    if near >= 2u * NEAR {
        add_to_total(at, halves);
        return;
    }
    let high = carried(atomicAdd(&near_sums[2u * near], halves.x), halves);
    if high != 0u { atomicAdd(&near_sums[2u * near + 1u], high); }
}

fn end_run() {
    add_halves(2u * run_place, run.xy);
    add_halves(2u * run_place + 1u, run.zw);
    run = Sums();
}

fn add_pair(place: u32, pair: vec2<i32>) {
    if place != run_place { end_run(); }
    run_place = place;
    run = plus(run, widen(pair));
}

fn finish_sums(thread: u32) {
    end_run();
    workgroupBarrier();
    for (var at = thread; at < 2u * NEAR; at += THREADS) {
        add_to_total(2u * first_near + at, vec2(atomicLoad(&near_sums[2u * at]), atomicLoad(&near_sums[2u * at + 1u])));
    }
}

// After a tree was grown on a gradient-based sample: finds every row's leaf, and each leaf's sums over all its rows.
@compute @workgroup_size(THREADS)
fn sum_leaves(place: Place) {
    start_sums(place.thread, 0u);
    let scale = leaf_scale();
    for (var quad = thread_index(place); quad < (args.shard.rows + 3u) / 4u; quad += thread_count(place)) {
        var own = vec4(0u);
        for (var row = 4u * quad; row < min(4u * quad + 4u, args.shard.rows); row++) {
            var leaf = leaf_below(0u, row);
            add_pair(leaf, to_fixed(reals[row], scale));
            // Only the deepest leaves have numbers that a byte cannot hold.
            if args.rules.has_byte_nodes != 0u && leaf > 255u { leaf = nodes[leaf].parent; }
            own |= select(vec4(0u), vec4(leaf), vec4(0u, 1u, 2u, 3u) == vec4(row % 4u));
        }
        store_nodes(quad, own);
    }
    finish_sums(place.thread);
}

// `MarginSummary::new`, in fixed point.
@compute @workgroup_size(THREADS)
fn summarise_margins(place: Place) {
    start_sums(place.thread, (MARGIN_BINS - NEAR) / 2u);
    for (var row = thread_index(place); row < args.shard.rows; row += thread_count(place)) {
        let margin = margins[row];
        let bin = u32(clamp(args.line.slope * margin + args.line.intercept, 0.0, f32(MARGIN_BINS - 1u)));
        add_pair(bin, to_fixed(weight_at(row) * vec2(margin, 1.0), args.line.scale));
    }
    finish_sums(place.thread);
}
