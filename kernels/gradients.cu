// The loss over whole arrays. A thread takes whole rows.
#include "loss.cuh"
#include "walk.cuh"

// Applies `compute` to every row, four to a 16-byte access where the arrays are aligned, and reports bad values.
// An output may be one of the inputs.
template <class Compute>
__device__ inline void map_rows(u32 rows, const float* margins, const float* labels, const float* weights,
                                float* first, float* second, u32* invalid, Compute compute) {
    bool valid = true;
    auto checked = [&](float margin, float label, float weight) {
        valid &= (margin == margin) & (label >= 0) & (label <= 1) & (weight >= 0) & (weight <= MAX_WEIGHT);
        return compute(margin, label, weight);
    };
    bool aligned = (u64(margins) | u64(labels) | u64(weights) | u64(first) | u64(second)) % 16 == 0;
    u32 quads = aligned ? rows / 4 : 0;
    for (u32 at = thread_index(); at < quads; at += thread_count()) {
        auto load = [at](const float* array) {
            return array ? reinterpret_cast<const float4*>(array)[at] : float4{1, 1, 1, 1};
        };
        float4 m = load(margins), y = load(labels), w = load(weights);
        float2 a = checked(m.x, y.x, w.x), b = checked(m.y, y.y, w.y);
        float2 c = checked(m.z, y.z, w.z), d = checked(m.w, y.w, w.w);
        reinterpret_cast<float4*>(first)[at] = {a.x, b.x, c.x, d.x};
        if (second) reinterpret_cast<float4*>(second)[at] = {a.y, b.y, c.y, d.y};
    }
    for (u32 row = 4 * quads + thread_index(); row < rows; row += thread_count()) {
        float2 result = checked(margins[row], labels ? labels[row] : 1, weights ? weights[row] : 1);
        first[row] = result.x;
        if (second) second[row] = result.y;
    }
    if (!valid) atomicMax(invalid, 1u);
}

KERNEL(THREADS) loss_gradients(Args args, const float* margins, const float* labels, const float* weights,
                               float* output, float* second_output, u32* invalid) {
    map_rows(args.shard.rows, margins, labels, weights, output, second_output, invalid,
             [&](float margin, float label, float weight) { return derivatives(args.loss, margin, label, weight); });
}

KERNEL(THREADS) loss_values(Args args, const float* margins, const float* labels, const float* weights, float* output,
                            u32* invalid) {
    map_rows(args.shard.rows, margins, labels, weights, output, nullptr, invalid,
             [&](float margin, float label, float weight) {
                 return float2{value(args.loss, margin, label, weight), 0};
             });
}

KERNEL(THREADS) loss_probabilities(Args args, const float* margins, float* output, u32* invalid) {
    map_rows(args.shard.rows, margins, nullptr, nullptr, output, nullptr, invalid,
             [&](float margin, float, float) { return float2{probability(args.loss, margin), 0}; });
}

// In one pass: adds the finished tree, if any, to the margins, and finds the next tree's gradients and their largest.
// The arrays are padded to whole quads.
KERNEL(THREADS) tree_gradients(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                               const u32* __restrict__ node_of, float* __restrict__ margins,
                               const float* __restrict__ labels, const float* __restrict__ weights,
                               float2* __restrict__ reals, Tally* __restrict__ tally) {
    float2 most = {0, 0};
    for (u32 quad = thread_index(); quad < (args.shard.rows + QUAD - 1) / QUAD; quad += thread_count()) {
        float4 m = reinterpret_cast<float4*>(margins)[quad], y = reinterpret_cast<const float4*>(labels)[quad];
        float4 w = weights ? reinterpret_cast<const float4*>(weights)[quad] : float4{1, 1, 1, 1};
        if (args.level.walk != 0) {
            m = plus_leaves(m, args, nodes, by_column, node_of, quad);
            reinterpret_cast<float4*>(margins)[quad] = m;
        }
        auto of_row = [&](u32 item, float margin, float label, float weight) {
            float2 pair = derivatives(args.loss, margin, label, weight);
            if (QUAD * quad + item < args.shard.rows) most = larger_magnitudes(most, pair);
            return pair;
        };
        float2 a = of_row(0, m.x, y.x, w.x), b = of_row(1, m.y, y.y, w.y);
        float2 c = of_row(2, m.z, y.z, w.z), d = of_row(3, m.w, y.w, w.w);
        reinterpret_cast<float4*>(reals)[2 * quad] = {a.x, a.y, b.x, b.y};
        reinterpret_cast<float4*>(reals)[2 * quad + 1] = {c.x, c.y, d.x, d.y};
    }
    raise_largest(tally->largest, most, shared<u32[2]>());
}
