// Adds a forest's output for another library's array. A thread takes one row through the trees in their order, so the
// sum has the bits of the CPU's.
#include "common.cuh"

constexpr u32 IS_LEAF = 1, SENDS_MISSING_LEFT = 2, TESTS_CATEGORIES = 4;
// The trees that a thread walks at once, and the most features whose cells a block keeps in shared memory.
constexpr u32 WALKS = 4, SHARED_FEATURES = 47;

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

template <class Cell>
__device__ inline float add_trees(float margin, u32 trees, const ForestNode* forest, const u32* roots, const u32* sets,
                                  Cell cell) {
    for (u32 first = 0; first < trees; first += WALKS) {
        ForestNode nodes[WALKS];
        #pragma unroll
        for (u32 walk = 0; walk < WALKS; walk++) {
            nodes[walk] = first + walk < trees ? forest[roots[first + walk]] : ForestNode{0, 0, 0, IS_LEAF};
        }
        while (!(nodes[0].flags & nodes[1].flags & nodes[2].flags & nodes[3].flags & IS_LEAF)) {
            float values[WALKS];
            #pragma unroll
            for (u32 walk = 0; walk < WALKS; walk++) values[walk] = nodes[walk].flags & IS_LEAF ? 0 : cell(nodes[walk].feature);
            #pragma unroll
            for (u32 walk = 0; walk < WALKS; walk++) {
                ForestNode& node = nodes[walk];
                if (!(node.flags & IS_LEAF)) node = forest[node.left + goes_right(node, sets, values[walk])];
            }
        }
        #pragma unroll
        for (u32 walk = 0; walk < WALKS; walk++) {
            if (first + walk < trees) margin += __uint_as_float(nodes[walk].payload);
        }
    }
    return margin;
}

// Starts from `margins` or, without those, from the base margin.
KERNEL(THREADS) predict_margins(Args args, const u8* __restrict__ table, const ForestNode* __restrict__ forest,
                                const u32* __restrict__ roots, const u32* __restrict__ sets, const float* margins,
                                float* output) {
    // A thread has a column of its own, and so a bank.
    auto& near = shared<float[SHARED_FEATURES][THREADS]>();
    const u32 features = args.shard.columns, trees = args.table.items;
    for (u32 row = thread_index(); row < args.shard.rows; row += thread_count()) {
        auto far = [&](u32 feature) { return cell_at(args.table, table, row, feature); };
        float margin = margins ? margins[row] : args.table.base_margin;
        if (features > SHARED_FEATURES || 4 * trees < features) {
            output[row] = add_trees(margin, trees, forest, roots, sets, far);
            continue;
        }
        #pragma unroll 8
        for (u32 feature = 0; feature < features; feature++) near[feature][threadIdx.x] = far(feature);
        output[row] = add_trees(margin, trees, forest, roots, sets, [&](u32 at) { return near[at][threadIdx.x]; });
    }
}
