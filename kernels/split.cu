// Finds each node's best split by the rules of src/tree/rules.rs, and each leaf's value.
//
// A block is one warp. It searches one column of one node, eight bins to a lane, or chooses among a node's columns.
#include "common.cuh"

constexpr u32 LANE_BINS = BINS / WARP;

__device__ inline float2 to_real(Sums sums, float2 unit) { return {sums.grad * unit.x, sums.hess * unit.y}; }
__device__ inline float2 unit_of(float2 scale) { return {1 / scale.x, 1 / scale.y}; }

__device__ inline float2 bounds_of(const Node* nodes, u32 node) {
    const float* bounds = nodes[node].bounds_or_scale;
    return node == 0 ? float2{-F32_MAX, F32_MAX} : float2{bounds[0], bounds[1]};
}

__device__ inline float weight_for(const Rules& rules, float2 sums, float2 bounds) {
    float shrunk = sums.x - fminf(fmaxf(sums.x, -rules.reg_alpha), rules.reg_alpha);
    float weight = sums.y > 0 ? -shrunk / (sums.y + rules.reg_lambda) : 0;
    if (rules.max_delta_step > 0) weight = fminf(fmaxf(weight, -rules.max_delta_step), rules.max_delta_step);
    return fminf(fmaxf(weight, bounds.x), bounds.y);
}

// What a child gains by leaving its parent's weight. The difference of their scores would cancel in f32.
__device__ inline float child_gain(const Rules& rules, float2 sums, float own, float parent) {
    return (parent - own) * (2 * sums.x + (sums.y + rules.reg_lambda) * (own + parent)) -
           2 * rules.reg_alpha * (fabsf(own) - fabsf(parent));
}

// Is 0 for a split that is not allowed.
__device__ inline float split_gain(const Rules& rules, u32 coding, float2 left, float2 right, float2 bounds,
                                   float parent) {
    // A fixed order, so that mirrored splits tie exactly however the sum below is fused.
    bool swap = left.y > right.y || (left.y == right.y && left.x > right.x);
    float2 light = swap ? right : left, heavy = swap ? left : right;
    if (light.y <= 0 || light.y < rules.min_child_weight) return 0;
    float of_light = weight_for(rules, light, bounds), of_heavy = weight_for(rules, heavy, bounds);
    if (of_light != of_heavy && coding & ((of_light > of_heavy) != swap ? RISES : FALLS)) return 0;
    return child_gain(rules, light, of_light, parent) + child_gain(rules, heavy, of_heavy, parent) -
           fabsf(parent) * (rules.reg_lambda * fabsf(parent) + 2 * rules.reg_alpha);
}

// Orders by a positive gain, then by the lowest rank.
__device__ inline u64 sort_key(float gain, u32 rank) { return u64(__float_as_uint(gain)) << 32 | ~rank; }

__device__ inline u64 warp_max(u64 own) {
    for (u32 step = WARP / 2; step > 0; step /= 2) own = max(own, __shfl_xor_sync(ALL_LANES, own, step));
    return own;
}

// The nodes of the batch that exist. The host knows only a bound.
__device__ inline u32 open_nodes(const Args& args, const Tally* tally) {
    u32 opened = args.level.depth == 0 ? 1 : tally->opened[args.level.depth];
    return min(args.batch.nodes, opened - min(opened, args.batch.first));
}

// `random::shuffled`.
__device__ inline u32 shuffled(u32 seed, u32 index, u32 count) {
    u32 bits = 32 - __clz(count | 2);
    do {
        for (u32 round = 0; round < 3; round++) {
            index = (index * (hash(seed, round) | 1) + (hash(seed, round) >> 11)) & NONE >> (32 - bits);
            index ^= index >> bits / 2;
        }
    } while (index >= count);
    return (index + hash(seed, 3) % count) % count;
}

// `NodeLimits::allows`, for a column that the tree may use.
__device__ inline bool allows(const Args& args, u32 root_key, u32 key, u32 rank) {
    auto [of_tree, of_level, of_node, extra_trees] = args.limits;
    if (of_level < of_tree) rank = shuffled(hash(root_key, 3 + args.level.depth), rank, of_tree);
    return rank < of_level && (of_node == of_level || shuffled(key, rank, of_level) < of_node);
}

// `Constraints::allow_below`.
__device__ inline bool allow_below(const u32* groups, const Node* nodes, u32 node, u32 column) {
    const u32 length = groups[0];
    for (u32 word = 0; word < length; word++) {
        u32 own = groups[1 + column * length + word], shared = own, others = 0;
        for (u32 at = node; at != 0;) {
            at = nodes[at].parent;
            u32 above = groups[1 + nodes[at].column * length + word];
            shared &= above, others |= above ^ own;
        }
        if (word == 0 ? others == 0 : shared != 0) return true;
    }
    return length == 0;
}

// Every row is in some bin of each column, so a column's bins add up to the node's total.
KERNEL(WARP) search_columns(Args args, const Sums* __restrict__ histograms, const Coding* __restrict__ codings,
                            const u32* __restrict__ groups, const Node* __restrict__ nodes, Sums* __restrict__ totals,
                            const Tally* __restrict__ tally, Candidate* __restrict__ candidates) {
    const u32 columns = args.shard.columns, lane = threadIdx.x, items = open_nodes(args, tally) * columns;
    float2 unit = unit_of(split_scale(args.draw, tally));
    for (u32 item = blockIdx.x; item < items; item += gridDim.x) {
        auto [coding, rank] = codings[item % columns];
        u32 node = args.level.first_node + args.batch.first + item / columns, key = nodes[node].key;
        u32 first = 0, count = (coding & 255) != 0 && allows(args, nodes[0].key, key, rank) ? coding & 255 : 0;
        if (count != 0 && !allow_below(groups, nodes, node, item % columns)) count = 0;
        bool sums_the_root = args.level.depth == 0 && item == 0;
        if (count == 0 && !sums_the_root) {
            if (lane == 0) candidates[item].gain = 0;
            continue;
        }
        const Sums* bins = histograms + (u64(args.batch.first_slot) * columns + item) * BINS;
        Sums missing = coding & HAS_MISSING ? bins[MISSING_BIN] : Sums{0, 0}, own = {0, 0};
        // The greatest of 1 + bin, and of its complement, over the bins of values that have rows.
        u32 after_last = 0, before_first = 0;
        for (u32 at = 0; at < LANE_BINS; at++) {
            u32 bin = lane * LANE_BINS + at;
            own = own + bins[bin];
            if (bins[bin].hess == 0 || (coding & HAS_MISSING && bin == MISSING_BIN)) continue;
            after_last = bin + 1, before_first = max(before_first, ~bin);
        }
        // `NodeLimits::offered`.
        if (args.limits.extra_trees && !(coding & CATEGORICAL)) {
            u32 start = ~u32(warp_max(before_first));
            u32 end = min(u32(warp_max(after_last)) - 1 + (missing.hess != 0), count);
            first = start + u32(u64(hash(~key, item % columns)) * (end - start) >> 32);
            count = start < end ? first + 1 : 0;
        }
        Sums through = own;
        for (u32 step = 1; step < WARP; step *= 2) {
            Sums lower = {__shfl_up_sync(ALL_LANES, through.grad, step), __shfl_up_sync(ALL_LANES, through.hess, step)};
            if (lane >= step) through = through + lower;
        }
        Sums total = {__shfl_sync(ALL_LANES, through.grad, WARP - 1), __shfl_sync(ALL_LANES, through.hess, WARP - 1)};
        if (sums_the_root && lane == 0) totals[0] = total;

        float2 bounds = bounds_of(nodes, node);
        float parent = weight_for(args.rules, to_real(total, unit), bounds);
        u32 sides = missing.grad != 0 || missing.hess != 0 ? 2 : 1;
        Sums below = through - own;
        Candidate best = {};
        u64 most = 0;
        for (u32 bin = lane * LANE_BINS; bin < min(count, (lane + 1) * LANE_BINS); bin++) {
            below = below + bins[bin];
            #pragma unroll 1
            for (u32 side = 0; side < sides && bin >= first; side++) {
                bool categorical = coding & CATEGORICAL;
                Sums moved = side ? missing : Sums{0, 0};
                Sums left = categorical ? total - bins[bin] - moved : below + moved;
                u32 rank = categorical ? 2 * bin + side : side ? 2 * BINS - bin : bin;
                float gain =
                    split_gain(args.rules, coding, to_real(left, unit), to_real(total - left, unit), bounds, parent);
                if (gain > 0 && sort_key(gain, rank) > most) {
                    most = sort_key(gain, rank);
                    best = {left, gain, (coding & ~255u) | bin | (categorical != bool(side) ? MISSING_LEFT : 0), {}};
                }
            }
        }
        u64 winner = warp_max(most);
        if (winner == 0 ? lane == 0 : most == winner) candidates[item] = best;
    }
}

// Splits each node at its best column. Children are numbered as they come; the host puts them in order.
KERNEL(WARP) choose_splits(Args args, const Candidate* candidates, Node* nodes, Sums* totals, Tally* tally) {
    const u32 columns = args.shard.columns, count = open_nodes(args, tally);
    for (u32 item = blockIdx.x; item < count; item += gridDim.x) {
        const Candidate* own = candidates + u64(item) * columns;
        u64 most = 0;
        for (u32 at = threadIdx.x; at < columns; at += WARP) most = max(most, sort_key(own[at].gain, at));
        u32 column = ~u32(warp_max(most));
        if (threadIdx.x != 0) continue;
        Candidate best = own[column];
        if (best.gain <= args.rules.least_gain || best.gain < args.rules.gamma) continue;
        u32 node = args.level.first_node + args.batch.first + item;
        u32 left = args.level.first_node + args.level.width + atomicAdd(&tally->opened[args.level.depth + 1], 2u);
        nodes[node].left = left;
        nodes[node].column = column;
        nodes[node].test = best.test;
        nodes[node].number = best.gain;
        // `NodeLimits::children`.
        float2 bounds = bounds_of(nodes, node), unit = unit_of(split_scale(args.draw, tally));
        float middle = 0.5f * weight_for(args.rules, to_real(best.left, unit), bounds) +
                       0.5f * weight_for(args.rules, to_real(totals[node] - best.left, unit), bounds);
        for (u32 side = 0; side < 2; side++) {
            nodes[left + side].bounds_or_scale[0] = best.test & (side ? RISES : FALLS) ? middle : bounds.x;
            nodes[left + side].bounds_or_scale[1] = best.test & (side ? FALLS : RISES) ? middle : bounds.y;
            nodes[left + side].left = 0;
            nodes[left + side].parent = node;
            nodes[left + side].key = hash(nodes[node].key, 1 + side);
            totals[left + side] = side ? totals[node] - best.left : best.left;
        }
    }
}

// Gives each leaf its value, and all else that the host needs from the one read-back.
KERNEL(THREADS) value_leaves(Args args, const Sums* totals, const Tally* tally, Node* nodes) {
    float2 scale = scale_for(tally->largest);
    for (u32 node = thread_index(); node < args.level.first_node + args.level.width; node += thread_count()) {
        if (nodes[node].left != 0) continue;
        float weight = weight_for(args.rules, to_real(totals[node], unit_of(scale)), bounds_of(nodes, node));
        nodes[node].number = args.rules.learning_rate * weight;
        nodes[node].sums = totals[node];
        nodes[node].bounds_or_scale[0] = scale.x;
        nodes[node].bounds_or_scale[1] = scale.y;
    }
}
