// Sums over all the training rows: by leaf, and by margin.
#include "totals.cuh"
#include "walk.cuh"

constexpr u32 SHARED_LEAVES = 512, MARGIN_BINS = 1024;

// After a tree was grown on a gradient-based sample: finds every row's leaf, and each leaf's sums over all its rows.
KERNEL(THREADS) sum_leaves(Args args, const Node* __restrict__ nodes, const u8* __restrict__ by_column,
                           const float2* __restrict__ reals, const Tally* __restrict__ tally,
                           u32* __restrict__ node_of, Sums* totals) {
    Totals<SHARED_LEAVES> sums(totals);
    float2 scale = scale_for(tally->largest);
    for (u32 quad = thread_index(); quad < (args.shard.rows + QUAD - 1) / QUAD; quad += thread_count()) {
        float4 first = reinterpret_cast<const float4*>(reals)[2 * quad];
        float4 last = reinterpret_cast<const float4*>(reals)[2 * quad + 1];
        const float2 pairs[QUAD] = {{first.x, first.y}, {first.z, first.w}, {last.x, last.y}, {last.z, last.w}};
        u32 own[QUAD] = {};
        Fork leaves[QUAD];
        walk_to_leaves(args.shard, nodes, by_column, quad, own, leaves);
        #pragma unroll
        for (u32 item = 0; item < QUAD; item++) {
            if (QUAD * quad + item < args.shard.rows) sums.add(own[item], to_fixed(pairs[item], scale));
            // Only the deepest leaves have numbers that a byte cannot hold.
            if (args.rules.has_byte_nodes && own[item] > 255) own[item] = nodes[own[item]].parent;
        }
        store_nodes(args.rules, node_of, quad, own);
    }
    sums.finish();
}

// `MarginSummary::new`, in fixed point.
KERNEL(THREADS) summarise_margins(Args args, const float* __restrict__ margins, const float* __restrict__ weights,
                                  Sums* totals) {
    Totals<MARGIN_BINS> sums(totals);
    for (u32 quad = thread_index(); quad < (args.shard.rows + QUAD - 1) / QUAD; quad += thread_count()) {
        float4 m = reinterpret_cast<const float4*>(margins)[quad];
        float4 w = weights ? reinterpret_cast<const float4*>(weights)[quad] : float4{1, 1, 1, 1};
        auto add = [&](u32 item, float margin, float weight) {
            u32 bin = min(__float2uint_rz(args.line.slope * margin + args.line.intercept), MARGIN_BINS - 1);
            int2 pair = to_fixed({weight * margin, weight}, {args.line.scale[0], args.line.scale[1]});
            if (QUAD * quad + item < args.shard.rows) sums.add(bin, pair);
        };
        add(0, m.x, w.x), add(1, m.y, w.y), add(2, m.z, w.z), add(3, m.w, w.w);
    }
    sums.finish();
}
