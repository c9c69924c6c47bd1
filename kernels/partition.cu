// Divides a level's rows among its nodes without moving any.
//
// Each row keeps the number of its node. A level reads that and one byte of the copy by columns, counts the children,
// and lists the rows of only those nodes whose histograms are not found by subtraction: the smaller of each pair.
#include "common.cuh"

// The rows that a thread has in flight.
constexpr u32 ITEMS = 8;
// Levels up to this wide are counted in shared memory. In wider ones the global atomics rarely meet.
constexpr u32 SHARED_NODES = 1024, SHARED_LEAVES = 512;

// The rows that a tree is grown on, in runs of `THREADS * ITEMS` to a block.
struct Rows {
    const u32* sample;
    u32 count;

    __device__ Rows(const Shard& shard, const u32* sample, const u32* extent)
        : sample(shard.listed ? sample : nullptr), count(shard.listed ? extent[1] : shard.rows) {}

    __device__ u32 at(u32 start, u32 item) const {
        u32 place = start + item * THREADS + threadIdx.x;
        return place >= count ? NONE : sample ? sample[place] : place;
    }
};

// Each shard has its own stretch of `counts`, `starts` and `cursors`.
__device__ inline u32 stretch_of(const Level& level, u32 shard) { return shard * (level.width + 1); }

// Sends each row from its node to that node's child, and counts the children's rows.
KERNEL(THREADS) route_rows(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                           const u32* __restrict__ sample, const u32* __restrict__ extent, u32* __restrict__ node_of,
                           u32* counts) {
    auto& near = shared<u32[SHARED_NODES]>();
    const u32 width = args.level.width;
    bool is_near = width <= SHARED_NODES, from_root = args.level.depth == 1;
    counts += stretch_of(args.level, args.shard.index);
    for (u32 at = threadIdx.x; is_near && at < width; at += THREADS) near[at] = 0;
    __syncthreads();
    // Most rows are in one huge node, so a thread counts a run of equal nodes by itself.
    u32 run_node = 0, run = 0;
    auto end_run = [&] {
        if (run == 0) return;
        if (is_near) atomicAdd(&near[run_node - args.level.first_node], run);
        else atomicAdd(&counts[run_node - args.level.first_node], run);
        run = 0;
    };
    Rows all(args.shard, sample, extent);
    for (u32 start = blockIdx.x * THREADS * ITEMS; start < all.count; start += thread_count() * ITEMS) {
        u32 rows[ITEMS], parents[ITEMS], bins[ITEMS];
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            rows[item] = all.at(start, item);
            parents[item] = rows[item] == NONE || from_root ? 0 : node_of[rows[item]];
        }
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            Fork fork = fork_at(nodes, parents[item]);
            bool stays = rows[item] == NONE || fork.left == 0;
            bins[item] = stays ? NONE : bin_at(args.shard, by_column, fork.column, rows[item]);
        }
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            if (bins[item] == NONE) {
                if (from_root && rows[item] != NONE) node_of[rows[item]] = 0;
                continue;
            }
            u32 child = child_for(fork_at(nodes, parents[item]), bins[item]);
            node_of[rows[item]] = child;
            if (child != run_node) end_run();
            run_node = child;
            run++;
        }
    }
    end_run();
    __syncthreads();
    for (u32 at = threadIdx.x; is_near && at < width; at += THREADS) {
        if (near[at] != 0) atomicAdd(&counts[at], near[at]);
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
        if (node < width && args.batch.subtracts) {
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

// Writes the planned lists. A block claims room in each once for a run of rows, which keeps neighbours together.
KERNEL(THREADS) list_rows(Args args, const u32* __restrict__ node_of, const u32* __restrict__ sample,
                          const u32* __restrict__ extent, const u32* __restrict__ starts, u32* cursors,
                          u32* __restrict__ list) {
    struct Claims { u32 counts[SHARED_NODES], bases[SHARED_NODES]; };
    auto& claims = shared<Claims>();
    const u32 width = args.level.width;
    bool is_near = width <= SHARED_NODES;
    starts += stretch_of(args.level, args.shard.index);
    cursors += stretch_of(args.level, args.shard.index);
    for (u32 at = threadIdx.x; is_near && at < width; at += THREADS) claims.counts[at] = 0;
    __syncthreads();
    Rows all(args.shard, sample, extent);
    for (u32 start = blockIdx.x * THREADS * ITEMS; start < all.count; start += thread_count() * ITEMS) {
        u32 rows[ITEMS], owners[ITEMS], ranks[ITEMS];
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            rows[item] = all.at(start, item);
            // A leaf of an earlier level wraps around to a number past the width.
            owners[item] = rows[item] == NONE ? NONE : node_of[rows[item]] - args.level.first_node;
        }
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            u32 node = owners[item];
            if (node >= width || starts[node] == starts[node + 1]) ranks[item] = NONE;
            else if (is_near) ranks[item] = atomicAdd(&claims.counts[node], 1u);
            else ranks[item] = atomicAdd(&cursors[node], 1u);
        }
        __syncthreads();
        for (u32 node = threadIdx.x; is_near && node < width; node += THREADS) {
            if (claims.counts[node] != 0) claims.bases[node] = atomicAdd(&cursors[node], claims.counts[node]);
            claims.counts[node] = 0;
        }
        __syncthreads();
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            if (ranks[item] != NONE) list[(is_near ? claims.bases[owners[item]] : 0) + ranks[item]] = rows[item];
        }
    }
}

// Shared memory has no native 64-bit addition, so the carry is passed by hand.
__device__ inline void add_in_halves(u32* halves, i64 value) {
    u32 low = u32(value), old = atomicAdd(&halves[0], low), high = u32(value >> 32) + (old + low < low);
    if (high != 0) atomicAdd(&halves[1], high);
}

// After a tree was grown on a gradient-based sample: finds every row's leaf, and each leaf's sums over all its rows.
KERNEL(THREADS) sum_leaves(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                           const float2* __restrict__ reals, const Tally* __restrict__ tally,
                           u32* __restrict__ node_of, Sums* totals) {
    auto& near = shared<u32[4 * SHARED_LEAVES]>();
    for (u32 at = threadIdx.x; at < 4 * SHARED_LEAVES; at += THREADS) near[at] = 0;
    __syncthreads();
    float2 scale = scale_for(tally->largest);
    u32 run_leaf = 0;
    Sums run = {0, 0};
    auto end_run = [&] {
        if (run_leaf < SHARED_LEAVES) {
            add_in_halves(&near[4 * run_leaf], run.grad);
            add_in_halves(&near[4 * run_leaf + 2], run.hess);
        } else {
            atomic_add(totals + run_leaf, run);
        }
        run = {0, 0};
    };
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        int2 pair = to_fixed(reals[row], scale);
        u32 leaf = leaf_below(args.shard, nodes, by_column, 0, row);
        node_of[row] = leaf;
        if (leaf != run_leaf) end_run();
        run_leaf = leaf;
        run = run + Sums{pair.x, pair.y};
    }
    end_run();
    __syncthreads();
    for (u32 at = threadIdx.x; at < 2 * SHARED_LEAVES; at += THREADS) {
        i64 sum = i64(u64(near[2 * at + 1]) << 32 | near[2 * at]);
        if (sum != 0) atomic_add(reinterpret_cast<i64*>(totals) + at, sum);
    }
}
