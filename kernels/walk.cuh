// The way of rows down a tree. A thread takes a quad: four neighbouring rows, whose loads are in flight together.
#pragma once

#include "common.cuh"

constexpr u32 QUAD = 4;

// The part of a node that rows are routed by, which is one 16-byte load.
struct alignas(16) Fork { u32 left, column, test; float number; };

__device__ inline Fork fork_at(const Node* nodes, u32 node) { return *reinterpret_cast<const Fork*>(nodes + node); }

__device__ inline u32 bin_at(const Shard& shard, const u8* by_column, u32 column, u32 row) {
    return by_column[u64(column) * shard.pitch + row];
}

// `Split::goes_left`, as the child's index.
__device__ inline u32 child_for(Fork fork, u32 bin) {
    u32 tested = fork.test & 255;
    bool left = fork.test & CATEGORICAL ? bin != tested : bin <= tested;
    if (fork.test & HAS_MISSING && bin == MISSING_BIN) left = fork.test & MISSING_LEFT;
    return fork.left + !left;
}

// Each row's node is a byte where the tree is shallow enough, and else a word.
__device__ inline void load_nodes(const Rules& rules, const u32* node_of, u32 quad, u32 (&own)[QUAD]) {
    if (rules.has_byte_nodes) {
        u32 bytes = node_of[quad];
        #pragma unroll
        for (u32 item = 0; item < QUAD; item++) own[item] = bytes >> 8 * item & 255;
    } else {
        uint4 words = reinterpret_cast<const uint4*>(node_of)[quad];
        own[0] = words.x, own[1] = words.y, own[2] = words.z, own[3] = words.w;
    }
}

__device__ inline void store_nodes(const Rules& rules, u32* node_of, u32 quad, const u32 (&own)[QUAD]) {
    if (rules.has_byte_nodes) node_of[quad] = own[0] | own[1] << 8 | own[2] << 16 | own[3] << 24;
    else reinterpret_cast<uint4*>(node_of)[quad] = {own[0], own[1], own[2], own[3]};
}

// Moves each of the quad's nodes on to its row's leaf. The bins are padded to whole quads.
__device__ inline void walk_to_leaves(const Shard& shard, const Node* nodes, const u8* by_column, u32 quad,
                                      u32 (&own)[QUAD], Fork (&forks)[QUAD]) {
    while (true) {
        #pragma unroll
        for (u32 item = 0; item < QUAD; item++) forks[item] = fork_at(nodes, own[item]);
        if ((forks[0].left | forks[1].left | forks[2].left | forks[3].left) == 0) return;
        u32 bins[QUAD];
        #pragma unroll
        for (u32 item = 0; item < QUAD; item++) {
            bins[item] = forks[item].left == 0 ? 0 : bin_at(shard, by_column, forks[item].column, QUAD * quad + item);
        }
        #pragma unroll
        for (u32 item = 0; item < QUAD; item++) {
            if (forks[item].left != 0) own[item] = child_for(forks[item], bins[item]);
        }
    }
}

// A quad's margins with the finished tree added.
__device__ inline float4 plus_leaves(float4 m, const Args& args, const Node* nodes, const u8* by_column,
                                     const u32* node_of, u32 quad) {
    u32 own[QUAD] = {};
    if (args.level.walk == FROM_LAST_NODE) load_nodes(args.rules, node_of, quad, own);
    Fork leaves[QUAD];
    walk_to_leaves(args.shard, nodes, by_column, quad, own, leaves);
    return {m.x + leaves[0].number, m.y + leaves[1].number, m.z + leaves[2].number, m.w + leaves[3].number};
}
