// Makes the two copies of the bins, and reads another library's array for its cuts.
//
// Where a kernel reads that array, a lane keeps to one column and the warps take turns at the rows.
#include "common.cuh"

constexpr u32 WARPS = THREADS / WARP;
// The rows that a block takes of one tile at a time.
constexpr u32 RUN = 4096;
constexpr u32 WATCHES_VALUES = 1;

// Calls `visit(tile, first row, end row)` for this block's share of the runs of `items` columns.
template <class Visit> __device__ inline void for_runs(u32 rows, u32 items, Visit visit) {
    u64 tiles = (items + TILE - 1) / TILE, runs = (rows + RUN - 1) / RUN;
    for (u64 at = blockIdx.x; at < tiles * runs; at += gridDim.x) {
        u32 start = at / tiles * RUN;
        visit(u32(at % tiles), start, min(rows, start + RUN));
    }
}

// Copies the tiles into columns. A thread turns four rows of four bins.
KERNEL(THREADS) transpose_bins(Args args, const u32* __restrict__ tiles, u32* __restrict__ by_column) {
    const u64 pitch = args.shard.pitch;
    for_runs(args.shard.pitch, args.shard.columns, [&](u32 tile, u32 start, u32 end) {
        u32 word = threadIdx.x / WARP, first = tile * TILE + 4 * word;
        for (u32 row = start + 4 * (threadIdx.x % WARP); row < end; row += 4 * WARP) {
            const u32* from = tiles + (tile * pitch + row) * (TILE / 4) + word;
            const u32 words[4] = {from[0], from[TILE / 4], from[2 * TILE / 4], from[3 * TILE / 4]};
            #pragma unroll
            for (u32 byte = 0; byte < 4; byte++) {
                u32 pick = byte | (4 + byte) << 4;
                u32 low = __byte_perm(words[0], words[1], pick), high = __byte_perm(words[2], words[3], pick);
                u32 turned = __byte_perm(low, high, 0x5410);
                if (first + byte < args.shard.columns) by_column[((first + byte) * pitch + row) / 4] = turned;
            }
        }
    });
}

// Bins the array into tiles. A tile's cuts lie in shared memory as `[cut][32]`, so each lane searches its own bank.
KERNEL(THREADS) bin_values(Args args, const u8* __restrict__ table, const Lookup* __restrict__ lookups,
                           const float* __restrict__ cuts, u8* __restrict__ tiles) {
    auto& near = shared<float[BINS][TILE]>();
    for_runs(args.shard.rows, args.shard.columns, [&](u32 tile, u32 start, u32 end) {
        u32 lane = threadIdx.x % WARP, column = tile * TILE + lane;
        Lookup lookup = lookups[min(column, args.shard.columns - 1)];
        __syncthreads();
        for (u32 at = threadIdx.x / WARP; at < BINS; at += WARPS) {
            near[at][lane] = at < lookup.count ? cuts[lookup.first + at] : F32_MAX;
        }
        __syncthreads();
        #pragma unroll 4
        for (u32 row = start + threadIdx.x / WARP; row < end; row += WARPS) {
            float value = cell_at(args.table, table, args.shard.first_row + row, lookup.feature);
            float key = fminf(value, LARGEST_VALUE);
            if (lookup.flags & CATEGORICAL) key = value < 0 ? -1 : truncf(key);
            u32 bin = 0;
            #pragma unroll
            for (u32 step = BINS / 2; step > 0; step /= 2) bin += near[bin + step - 1][lane] <= key ? step : 0;
            if (lookup.flags & CATEGORICAL) bin = bin > 0 && near[bin - 1][lane] == key ? bin - 1 : OTHER_BIN;
            tiles[(u64(tile) * args.shard.pitch + row) * TILE + lane] = value == value ? bin : MISSING_BIN;
        }
    });
}

// Copies the listed rows, or the first ones, into a dense f32 matrix.
KERNEL(THREADS) gather_rows(Args args, const u8* __restrict__ table, const u32* __restrict__ list,
                            float* __restrict__ output) {
    const u32 features = args.table.items;
    for (u64 at = thread_index(); at < u64(args.shard.rows) * features; at += thread_count()) {
        u32 row = at / features;
        output[at] = cell_at(args.table, table, list ? list[row] : row, at % features);
    }
}

// Looks through every row that counts for what the sample lacked. `found` has a word for each lookup that says
// whether it has missing values, then a table for each one that watches its values, which come first. A value that is
// not among the cuts is scrambled and kept unless a greater one shares its slot, so the outcome depends on no order.
KERNEL(THREADS) sketch_values(Args args, const u8* __restrict__ table, const float* __restrict__ weights,
                              const Lookup* __restrict__ lookups, const float* __restrict__ cuts, u32* found) {
    const u32 items = args.table.items, slot_bits = args.table.slot_bits;
    for_runs(args.shard.rows, items, [&](u32 tile, u32 start, u32 end) {
        u32 item = tile * TILE + threadIdx.x % WARP;
        if (item >= items) return;
        Lookup lookup = lookups[item];
        const float* known = cuts + lookup.first;
        bool has_missing = false;
        float last = __uint_as_float(NONE);
        for (u32 row = start + threadIdx.x / WARP; row < end; row += WARPS) {
            float value = cell_at(args.table, table, row, lookup.feature);
            if (weights && !(weights[row] > 0)) continue;
            has_missing |= value != value;
            if (value != value || value == last || !(lookup.flags & WATCHES_VALUES)) continue;
            last = value;
            value = value == 0 ? 0 : fminf(fmaxf(value, -LARGEST_VALUE), LARGEST_VALUE);
            u32 low = 0;
            for (u32 high = lookup.count; low < high;) {
                u32 middle = (low + high) / 2;
                if (known[middle] < value) low = middle + 1;
                else high = middle;
            }
            if (low < lookup.count && known[low] == value) continue;
            u32 scrambled = ~__float_as_uint(value) * 0x9E3779B9;
            atomicMax(&found[items + (u64(item) << slot_bits) + (scrambled >> (32 - slot_bits))], scrambled);
        }
        if (has_missing) atomicMax(&found[item], 1u);
    });
}
