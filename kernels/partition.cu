// Divides a level's rows among its nodes without moving any.
//
// Each row keeps the number of its node. A level reads that and one byte of the copy by columns, counts the children,
// and lists the rows of only those nodes whose histograms are not found by subtraction: the smaller of each pair.
#include "walk.cuh"

// The quads that a thread has in flight.
constexpr u32 QUADS = 2, ITEMS = QUADS * QUAD;
// Levels up to this wide are counted in shared memory. In wider ones the global atomics rarely meet.
constexpr u32 SHARED_NODES = 1024, COUNTERS = 2048;

// The rows that a tree is grown on. `node_of` has an entry for each of their places, and is padded to whole quads.
struct Rows {
    const u32* sample;
    u32 count, quads;

    __device__ Rows(const Shard& shard, const u32* sample, const u32* extent)
        : sample(shard.listed ? sample : nullptr),
          count(shard.listed ? extent[1] : shard.rows),
          quads((count + QUAD - 1) / QUAD) {}

    __device__ u32 at(u32 place) const { return sample ? sample[place] : place; }
};

// Each shard has its own stretch of `counts`, `starts` and `cursors`.
__device__ inline u32 stretch_of(const Level& level, u32 shard) { return shard * (level.width + 1); }

// Sends each row from its node to that node's child, and counts the children's rows.
KERNEL(THREADS) route_rows(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                           const u32* __restrict__ sample, const u32* __restrict__ extent, u32* __restrict__ node_of,
                           u32* counts) {
    // The forks are those of the nodes before this level, backwards.
    struct Near { Fork forks[SHARED_NODES / 2]; u32 counts[COUNTERS]; };
    auto& near = shared<Near>();
    const u32 width = args.level.width, first_node = args.level.first_node;
    counts += stretch_of(args.level, args.shard.index);
    // Most rows are in one huge node, so each node has a counter for every lane, or as many as there is room for.
    u32 copies = WARP;
    while (copies * width > COUNTERS) copies /= 2;
    for (u32 at = threadIdx.x; at < copies * width; at += THREADS) near.counts[at] = 0;
    for (u32 at = threadIdx.x; at < min(first_node, SHARED_NODES / 2); at += THREADS) {
        near.forks[at] = fork_at(nodes, first_node - 1 - at);
    }
    __syncthreads();
    Rows all(args.shard, sample, extent);
    for (u32 start = blockIdx.x * THREADS * QUADS; start < all.quads; start += thread_count() * QUADS) {
        auto quad_of = [&](u32 part) { return start + part * THREADS + threadIdx.x; };
        u32 own[QUADS][QUAD] = {}, lefts[ITEMS], tests[ITEMS], bins[ITEMS];
        #pragma unroll
        for (u32 part = 0; part < QUADS; part++) {
            bool is_known = args.level.depth > 1 && quad_of(part) < all.quads;
            if (is_known) load_nodes(args.rules, node_of, quad_of(part), own[part]);
        }
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            u32 place = QUAD * quad_of(item / QUAD) + item % QUAD, node = own[item / QUAD][item % QUAD];
            u32 back = first_node - 1 - node;
            Fork fork = near.forks[min(back, SHARED_NODES / 2 - 1)];
            if (back >= SHARED_NODES / 2) fork = fork_at(nodes, node);
            lefts[item] = place < all.count ? fork.left : 0, tests[item] = fork.test;
            bins[item] = lefts[item] == 0 ? 0 : bin_at(args.shard, by_column, fork.column, all.at(place));
        }
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            if (lefts[item] == 0) continue;
            u32 child = own[item / QUAD][item % QUAD] = child_for({lefts[item], 0, tests[item], 0}, bins[item]);
            if (copies > 0) atomicAdd(&near.counts[(child - first_node) * copies + (threadIdx.x & (copies - 1))], 1u);
            else atomicAdd(&counts[child - first_node], 1u);
        }
        #pragma unroll
        for (u32 part = 0; part < QUADS; part++) {
            if (quad_of(part) < all.quads) store_nodes(args.rules, node_of, quad_of(part), own[part]);
        }
    }
    __syncthreads();
    for (u32 node = threadIdx.x; copies > 0 && node < width; node += THREADS) {
        u32 rows = 0;
        for (u32 copy = 0; copy < copies; copy++) rows += near.counts[node * copies + ((copy + node) & (copies - 1))];
        if (rows != 0) atomicAdd(&counts[node], rows);
    }
}

// Decides which nodes are listed, and where each list starts. Block s plans shard s.
KERNEL(THREADS) plan_lists(Args args, const u32* counts, const Node* nodes, const Tally* tally, u32* starts,
                           u32* cursors, Subtraction* subtractions) {
    auto& sums = shared<u32[THREADS]>();
    const u32 width = args.level.width, stretch = stretch_of(args.level, blockIdx.x);
    u32 listed = 0;
    for (u32 first = 0; first < width; first += THREADS) {
        u32 node = first + threadIdx.x, size = node < width ? counts[stretch + node] : 0;
        if (node < width && args.batch.flags & SUBTRACTS) {
            u32 own = 0, other = 0;
            for (u32 shard = 0; shard < args.shard.count; shard++) {
                own += counts[stretch_of(args.level, shard) + node];
                other += counts[stretch_of(args.level, shard) + (node ^ 1)];
            }
            if (own > other || (own == other && node % 2 == 1)) {
                size = 0;
                bool exists = node < tally->opened[args.level.depth];
                u32 parent = nodes[args.level.first_node + node].parent + args.batch.parent_offset;
                u32 slot = args.batch.first_slot;
                if (blockIdx.x == 0) subtractions[node / 2] = {exists ? slot + node : NONE, parent, slot + (node ^ 1)};
            }
        }
        u32 through = size;
        for (u32 step = 1; step <= THREADS; step *= 2) {
            __syncthreads();
            sums[threadIdx.x] = through;
            __syncthreads();
            if (threadIdx.x >= step) through += sums[threadIdx.x - step];
        }
        if (node < width) starts[stretch + node] = cursors[stretch + node] = listed + through - size;
        listed += sums[THREADS - 1];
    }
    if (threadIdx.x == 0) starts[stretch + width] = listed;
}

// Writes the planned lists. A block claims room in each once for a run of rows, which keeps neighbours together. It also
// clears the counts for the next level.
KERNEL(THREADS) list_rows(Args args, const u32* __restrict__ node_of, const u32* __restrict__ sample,
                          const u32* __restrict__ extent, const u32* __restrict__ starts, u32* cursors,
                          u32* __restrict__ counts, u32* __restrict__ list) {
    constexpr u32 PARTS = 2 * QUADS;
    struct Claims { u32 counts[SHARED_NODES], bases[SHARED_NODES]; u8 is_listed[SHARED_NODES]; };
    auto& claims = shared<Claims>();
    const u32 width = args.level.width, stretch = stretch_of(args.level, args.shard.index);
    bool is_near = width <= SHARED_NODES;
    starts += stretch, cursors += stretch;
    for (u32 node = thread_index(); node < width; node += thread_count()) counts[stretch + node] = 0;
    for (u32 node = threadIdx.x; is_near && node < width; node += THREADS) {
        claims.counts[node] = 0, claims.is_listed[node] = starts[node] != starts[node + 1];
    }
    __syncthreads();
    Rows all(args.shard, sample, extent);
    for (u32 start = blockIdx.x * THREADS * PARTS; start < all.quads; start += thread_count() * PARTS) {
        auto quad_of = [&](u32 part) { return start + part * THREADS + threadIdx.x; };
        // The root is in no list, and that is where the padding stays.
        u32 own[PARTS][QUAD] = {}, ranks[PARTS * QUAD];
        #pragma unroll
        for (u32 part = 0; part < PARTS; part++) {
            if (quad_of(part) < all.quads) load_nodes(args.rules, node_of, quad_of(part), own[part]);
        }
        // A node of an earlier level wraps around to a number past the width.
        auto owner = [&](u32 item) { return own[item / QUAD][item % QUAD] - args.level.first_node; };
        #pragma unroll
        for (u32 item = 0; item < PARTS * QUAD; item++) {
            u32 node = owner(item);
            ranks[item] = NONE;
            if (node >= width) continue;
            if (is_near && claims.is_listed[node]) ranks[item] = atomicAdd(&claims.counts[node], 1u);
            if (!is_near && starts[node] != starts[node + 1]) ranks[item] = atomicAdd(&cursors[node], 1u);
        }
        __syncthreads();
        for (u32 node = threadIdx.x; is_near && node < width; node += THREADS) {
            if (claims.counts[node] != 0) claims.bases[node] = atomicAdd(&cursors[node], claims.counts[node]);
            claims.counts[node] = 0;
        }
        __syncthreads();
        #pragma unroll
        for (u32 item = 0; item < PARTS * QUAD; item++) {
            if (ranks[item] == NONE) continue;
            u32 base = is_near ? claims.bases[owner(item)] : 0;
            list[base + ranks[item]] = all.at(QUAD * quad_of(item / QUAD) + item % QUAD);
        }
    }
}
