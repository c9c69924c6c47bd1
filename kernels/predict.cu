// Adds a forest's output for another library's array. A thread takes one row through the trees in their order, so the
// sum has the bits of the CPU's.
#include "common.cuh"

constexpr u32 IS_LEAF = 1, SENDS_MISSING_LEFT = 2, TESTS_CATEGORIES = 4;

// `Forest::goes_right`.
__device__ inline bool goes_right(ForestNode node, const u32* sets, float value) {
    if (value != value) return !(node.flags & SENDS_MISSING_LEFT);
    if (!(node.flags & TESTS_CATEGORIES)) return fminf(value, LARGEST_VALUE) >= __uint_as_float(node.payload);
    if (value < 0) return false;
    const u32* set = sets + node.payload + 1;
    u32 category = __float2uint_rz(value), count = sets[node.payload], low = 0;
    for (u32 high = count; low < high;) {
        u32 middle = low + (high - low) / 2;
        if (set[middle] < category) low = middle + 1;
        else high = middle;
    }
    return low < count && set[low] == category;
}

// Starts from `margins` or, without those, from the base margin.
KERNEL(THREADS) predict_margins(Args args, const u8* __restrict__ table, const ForestNode* __restrict__ forest,
                                const u32* __restrict__ roots, const u32* __restrict__ sets, const float* margins,
                                float* output) {
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        float margin = margins ? margins[row] : args.table.base_margin;
        for (u32 tree = 0; tree < args.table.items; tree++) {
            ForestNode node = forest[roots[tree]];
            while (!(node.flags & IS_LEAF)) {
                node = forest[node.left + goes_right(node, sets, cell_at(args.table, table, row, node.feature))];
            }
            margin += __uint_as_float(node.payload);
        }
        output[row] = margin;
    }
}
