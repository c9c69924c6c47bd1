// Chooses a tree's rows by the rules of src/tree/sampling.rs, lists them, and quantises their gradients.

const DRAW_STEP = 0x1p-24f;
const F32_MIN_POSITIVE = 0x1p-126f;
const ITEMS = 8u;

// `at * all_rows / probes`, in two parts that fit 32 bits.
fn stretch_start(at: u32) -> u32 {
    let probes = args.draw.probes;
    return at * (args.shard.all_rows / probes) + at * (args.shard.all_rows % probes) / probes;
}

// Gathers the scores of those rows of `sampling::probes` that are in this shard.
@compute @workgroup_size(THREADS)
fn probe_scores(place: Place) {
    for (var at = thread_index(place); at < args.draw.probes; at += thread_count(place)) {
        let start = stretch_start(at);
        let row = start + hash(~args.draw.seed, at) % (stretch_start(at + 1u) - start) - args.shard.first_row;
        if row < args.shard.rows { scores[at] = score(reals[row]); }
    }
}

var<workgroup> parts: array<vec2<f32>, THREADS>;

// `sampling::certain_score`, in one workgroup. Its sums have a fixed order, so every run gives the same bits.
@compute @workgroup_size(THREADS)
fn find_certain(place: Place) {
    let share = args.draw.rate * f32(args.draw.probes);
    var cap = F32_MAX;
    var capped_before = -1.0;
    for (var step = 0u; step < 32u; step++) {
        var own = vec2(0.0);
        for (var at = place.thread; at < args.draw.probes; at += THREADS) {
            own += select(vec2(0.0, 1.0), vec2(scores[at], 0.0), scores[at] < cap);
        }
        parts[place.thread] = own;
        for (var half = THREADS / 2u; half > 0u; half /= 2u) {
            workgroupBarrier();
            if place.thread < half { parts[place.thread] += parts[place.thread + half]; }
        }
        let sum = workgroupUniformLoad(&parts[0]);
        if sum.y == capped_before || sum.y >= share { break; }
        cap = sum.x / (share - sum.y);
        capped_before = sum.y;
    }
    if place.thread == 0u { tally.certain = max(cap, F32_MIN_POSITIVE); }
}

var<workgroup> claimed: atomic<u32>;
var<workgroup> claim_base: u32;

// Appends the kept rows to `sample`, and counts them in `extent[1]`. A workgroup claims room once for all of its rows.
@compute @workgroup_size(THREADS)
fn draw_sample(@builtin(local_invocation_index) thread: u32, grid: Grid) {
    if thread == 0u { atomicStore(&claimed, 0u); }
    workgroupBarrier();
    var most = vec2(0u);
    let run = THREADS * ITEMS;
    for (var start = grid.block.x * run; start < args.shard.rows; start += grid.blocks.x * run) {
        var kept_items = 0u;
        for (var item = 0u; item < ITEMS; item++) {
            let row = start + item * THREADS + thread;
            let draw = f32(hash(args.draw.seed, args.shard.first_row + row) >> 8u) * DRAW_STEP;
            var kept = row < args.shard.rows && draw < args.draw.rate;
            if row < args.shard.rows && args.draw.method == GRADIENT_BASED {
                let chance = chance_of(reals[row]);
                kept = draw + DRAW_STEP / 2.0 < chance;
                if kept { most = max(most, magnitudes(reals[row] / chance)); }
            }
            kept_items |= u32(kept) << item;
        }
        var rank = 0u;
        if kept_items != 0u { rank = atomicAdd(&claimed, countOneBits(kept_items)); }
        workgroupBarrier();
        if thread == 0u { claim_base = atomicAdd(&extent_atomic[1], atomicExchange(&claimed, 0u)); }
        workgroupBarrier();
        for (; kept_items != 0u; kept_items &= kept_items - 1u) {
            sample[claim_base + rank] = start + firstTrailingBit(kept_items) * THREADS + thread;
            rank++;
        }
    }
    most = largest_in_block(thread, most);
    if thread < 2u { atomicMax(&tally.sample_largest[thread], most[thread]); }
}

var<workgroup> partial_sums: array<Sums, THREADS>;

// Adds up the fixed-point gradients of the sample, or of every row, and keeps them unless the histograms make their own.
@compute @workgroup_size(THREADS)
fn quantize(place: Place) {
    let scale = split_scale();
    let count = grown_rows();
    var sums = Sums();
    for (var at = thread_index(place); at < count; at += thread_count(place)) {
        let row = grown_row(at);
        let fixed = quantized(reals[row], scale);
        if (args.batch.flags & QUANTIZES) == 0u { pairs[row] = fixed; }
        sums = plus(sums, widen(fixed));
    }
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        if place.thread >= half && place.thread < 2u * half { partial_sums[place.thread] = sums; }
        workgroupBarrier();
        if place.thread < half { sums = plus(sums, partial_sums[place.thread + half]); }
    }
    if place.thread == 0u {
        add_to_total(0u, sums.xy);
        add_to_total(1u, sums.zw);
    }
}
