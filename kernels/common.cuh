// What the stages share: the records of src/backend/gpu/records.rs, and fixed point.
//
// A kernel's pointer parameters carry the names of the host's `Slot`s. One that the host has no buffer for is null.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#ifdef __CUDACC__
// The block's shared memory. A kernel takes it once, as one type.
template <class T> __device__ T& shared() {
    __shared__ T memory;
    return memory;
}

// The shared memory whose size the launch gives.
__device__ inline u8* launch_shared() {
    extern __shared__ uint4 memory[];
    return reinterpret_cast<u8*>(memory);
}
#endif

#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

constexpr u32 THREADS = 256, WARP = 32, ALL_LANES = 0xffffffff;
constexpr u32 TILE = 32, BINS = 256, MISSING_BIN = 255, OTHER_BIN = 254;
constexpr u32 NONE = 0xffffffff;
constexpr float F32_MAX = 3.40282347e38f, LARGEST_VALUE = 3.40282326e38f, HESSIAN_SHARE = 0.1f;

// The flags of a column, and of a node's test. The low byte is the number of candidates, or the bin.
constexpr u32 HAS_MISSING = 256, CATEGORICAL = 512, MISSING_LEFT = 1024, RISES = 2048, FALLS = 4096;
constexpr u32 UNIFORM = 1, GRADIENT_BASED = 2;
constexpr u32 FROM_ROOT = 1, FROM_LAST_NODE = 2;
constexpr u32 SUBTRACTS = 1, APART = 2, QUANTIZES = 4;

struct LossArgs {
    float gamma, alpha; u32 exact, weighted; float gamma_negative;
    u32 classes, row_stride, class_stride, turn, spare, second_spare, last_spare;
};
struct Rules {
    float reg_lambda, reg_alpha, gamma, min_child_weight, max_delta_step, learning_rate, least_gain;
    u32 has_byte_nodes;
};
struct Shard { u32 index, count, first_row, rows, pitch, columns, all_rows, listed; };
struct Level { u32 depth, first_node, width, walk; };
struct Batch { u32 first, nodes, first_slot, first_start, flags, parent_offset, shared_bytes, spare; };
struct Draw { u32 method, seed; float rate; u32 probes; };
struct NodeCounts { u32 of_tree, of_level, of_node, extra_trees; };
struct Line { float slope, intercept, scale[2], threshold; u32 count, spare, last_spare; };
struct Table { u64 row_stride, column_stride; u32 is_f64, items, slot_bits; float base_margin; };
struct Args {
    LossArgs loss; Rules rules; Shard shard; Level level; Batch batch; Draw draw; NodeCounts limits; Line line;
    Table table;
};

struct alignas(16) Sums { i64 grad, hess; };
struct Tally { u32 largest[2], sample_largest[2]; float certain; u32 opened[35]; };
struct alignas(16) Node { u32 left, column, test; float number; Sums sums; float bounds_or_scale[2]; u32 parent, key; };
struct Coding { u32 flags, rank; };
struct Candidate { Sums left; float gain; u32 test, spare[2]; };
struct Subtraction { u32 sibling, parent, child; };
struct Lookup { u32 feature, first, count, flags; };
struct alignas(16) ForestNode { u32 feature, payload, left, flags; };

__device__ inline Sums operator+(Sums a, Sums b) { return {a.grad + b.grad, a.hess + b.hess}; }
__device__ inline Sums operator-(Sums a, Sums b) { return {a.grad - b.grad, a.hess - b.hess}; }

__device__ inline void atomic_add(i64* sum, i64 value) {
    if (value != 0) atomicAdd(reinterpret_cast<u64*>(sum), u64(value));
}

__device__ inline void atomic_add(Sums* sums, Sums more) {
    atomic_add(&sums->grad, more.grad);
    atomic_add(&sums->hess, more.hess);
}

// `random::hash`.
__device__ inline u32 hash(u32 seed, u32 index) {
    u32 x = index * 0x9E3779B9 + seed;
    x = (x ^ (x >> 16)) * 0x7FEB352D;
    x = (x ^ (x >> 15)) * 0x846CA68B;
    return x ^ (x >> 16);
}

// There are at most 4e9 rows, so a row number plus one stride still fits 32 bits.
__device__ inline u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline u32 thread_count() { return gridDim.x * blockDim.x; }

// Raises `largest` to the greatest magnitudes of the block. Those of floats order as their bits do. `near` is two words
// of shared memory.
__device__ inline void raise_largest(u32* largest, float2 own, u32* near) {
    if (threadIdx.x < 2) near[threadIdx.x] = 0;
    __syncthreads();
    for (u32 step = WARP / 2; step > 0; step /= 2) {
        own.x = fmaxf(own.x, __shfl_xor_sync(ALL_LANES, own.x, step));
        own.y = fmaxf(own.y, __shfl_xor_sync(ALL_LANES, own.y, step));
    }
    if (threadIdx.x % WARP < 2) atomicMax(&near[threadIdx.x % 2], __float_as_uint(threadIdx.x % 2 ? own.y : own.x));
    __syncthreads();
    if (threadIdx.x < 2) atomicMax(&largest[threadIdx.x], near[threadIdx.x]);
}

__device__ inline float2 larger_magnitudes(float2 most, float2 pair) {
    return {fmaxf(most.x, fabsf(pair.x)), fmaxf(most.y, fabsf(pair.y))};
}

// `Scale::for_largest`.
__device__ inline float2 scale_for(const u32* largest) {
    auto scale = [](u32 bits) { return __uint_as_float(min(283 - (bits >> 23), 253u) << 23); };
    return {scale(largest[0]), scale(largest[1])};
}

// The scale of the gradients that choose the splits.
__device__ inline float2 split_scale(const Draw& draw, const Tally* tally) {
    return scale_for(draw.method == GRADIENT_BASED ? tally->sample_largest : tally->largest);
}

// `Scale::quantize`.
__device__ inline int2 to_fixed(float2 pair, float2 scale) {
    int hess = __float2int_rn(pair.y * scale.y);
    return {__float2int_rn(pair.x * scale.x), pair.y > 0 ? max(hess, 1) : hess};
}

__device__ inline float score(float2 pair) { return fabsf(pair.x) + HESSIAN_SHARE * fabsf(pair.y); }
__device__ inline float chance_of(float2 pair, float certain) { return fminf(score(pair) / certain, 1); }
__device__ inline float2 amplify(float2 pair, float chance) { return {pair.x / chance, pair.y / chance}; }

// Turns a sampled row's gradients into those that choose the splits.
struct Quantizer {
    float2 scale;
    // 0 unless the sample is gradient-based.
    float certain;

    __device__ Quantizer(const Draw& draw, const Tally* tally)
        : scale(split_scale(draw, tally)), certain(draw.method == GRADIENT_BASED ? tally->certain : 0) {}

    __device__ int2 operator()(float2 pair) const {
        return to_fixed(certain > 0 ? amplify(pair, chance_of(pair, certain)) : pair, scale);
    }
};

// A cell of another library's array.
__device__ inline float cell_at(const Table& layout, const u8* table, u32 row, u32 feature) {
    u64 at = row * layout.row_stride + feature * layout.column_stride;
    if (layout.is_f64) return float(reinterpret_cast<const double*>(table)[at]);
    return reinterpret_cast<const float*>(table)[at];
}
