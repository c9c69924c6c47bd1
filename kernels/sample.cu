// Chooses a tree's rows by the rules of src/tree/sampling.rs, lists them, and quantises their gradients.
#include "common.cuh"

constexpr float DRAW_STEP = 1.f / 16777216, F32_MIN_POSITIVE = 1.17549435e-38f;
constexpr u32 ITEMS = 8;

// Gathers the scores of those rows of `sampling::probes` that are in this shard.
KERNEL(THREADS) probe_scores(Args args, const float2* reals, float* scores) {
    u64 rows = args.shard.all_rows;
    for (u32 at = thread_index(); at < args.draw.probes; at += thread_count()) {
        u32 start = at * rows / args.draw.probes, end = (at + 1) * rows / args.draw.probes;
        u32 row = start + hash(~args.draw.seed, at) % (end - start) - args.shard.first_row;
        if (row < args.shard.rows) scores[at] = score(reals[row]);
    }
}

// `sampling::certain_score`, in one block. Its sums have a fixed order, so every run gives the same bits.
KERNEL(THREADS) find_certain(Args args, const float* scores, Tally* tally) {
    auto& parts = shared<float2[THREADS]>();
    float share = args.draw.rate * args.draw.probes, cap = F32_MAX, capped_before = -1;
    for (u32 step = 0; step < 32; step++) {
        float2 own = {0, 0};
        for (u32 at = threadIdx.x; at < args.draw.probes; at += THREADS) {
            if (scores[at] < cap) own.x += scores[at];
            else own.y += 1;
        }
        parts[threadIdx.x] = own;
        __syncthreads();
        for (u32 half = THREADS / 2; half > 0; half /= 2) {
            if (threadIdx.x < half) {
                own = {own.x + parts[threadIdx.x + half].x, own.y + parts[threadIdx.x + half].y};
                parts[threadIdx.x] = own;
            }
            __syncthreads();
        }
        float below = parts[0].x, capped = parts[0].y;
        __syncthreads();
        if (capped == capped_before || capped >= share) break;
        cap = below / (share - capped);
        capped_before = capped;
    }
    if (threadIdx.x == 0) tally->certain = fmaxf(cap, F32_MIN_POSITIVE);
}

// Appends the kept rows to `sample`, and counts them in `extent[1]`. A block claims room once for all of its rows.
// The order varies from run to run, which no integer sum can tell.
KERNEL(THREADS) draw_sample(Args args, const float2* __restrict__ reals, Tally* tally, u32* __restrict__ sample,
                            u32* extent) {
    struct Claim { u32 count, base, largest[2]; };
    auto& claim = shared<Claim>();
    if (threadIdx.x == 0) claim.count = 0;
    __syncthreads();
    bool by_gradient = args.draw.method == GRADIENT_BASED;
    float certain = tally->certain;
    float2 most = {0, 0};
    for (u32 start = blockIdx.x * THREADS * ITEMS; start < args.shard.rows; start += thread_count() * ITEMS) {
        float2 pairs[ITEMS];
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            u32 row = start + item * THREADS + threadIdx.x;
            pairs[item] = by_gradient && row < args.shard.rows ? reals[row] : float2{0, 0};
        }
        u32 ranks[ITEMS];
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            u32 row = start + item * THREADS + threadIdx.x;
            float draw = (hash(args.draw.seed, args.shard.first_row + row) >> 8) * DRAW_STEP;
            bool kept = row < args.shard.rows && draw < args.draw.rate;
            if (by_gradient) {
                float chance = chance_of(pairs[item], certain);
                kept = draw + DRAW_STEP / 2 < chance;
                if (kept) most = larger_magnitudes(most, amplify(pairs[item], chance));
            }
            ranks[item] = kept ? atomicAdd(&claim.count, 1u) : NONE;
        }
        __syncthreads();
        if (threadIdx.x == 0) claim.base = atomicAdd(&extent[1], claim.count), claim.count = 0;
        __syncthreads();
        #pragma unroll
        for (u32 item = 0; item < ITEMS; item++) {
            if (ranks[item] != NONE) sample[claim.base + ranks[item]] = start + item * THREADS + threadIdx.x;
        }
    }
    raise_largest(tally->sample_largest, most, claim.largest);
}

// Adds up the fixed-point gradients of the sample, or of every row, and keeps them unless the histograms make their own.
KERNEL(THREADS) quantize(Args args, const float2* __restrict__ reals, const Tally* __restrict__ tally,
                         const u32* __restrict__ sample, const u32* __restrict__ extent, int2* __restrict__ pairs,
                         Sums* totals) {
    Quantizer quantize(args.draw, tally);
    u32 count = args.shard.listed ? extent[1] : args.shard.rows;
    Sums sums = {0, 0};
    #pragma unroll 4
    for (u32 at = thread_index(); at < count; at += thread_count()) {
        u32 row = args.shard.listed ? sample[at] : at;
        int2 fixed = quantize(reals[row]);
        if (!(args.batch.flags & QUANTIZES)) pairs[row] = fixed;
        sums = sums + Sums{fixed.x, fixed.y};
    }
    for (u32 step = WARP / 2; step > 0; step /= 2) {
        sums = sums + Sums{__shfl_xor_sync(ALL_LANES, sums.grad, step), __shfl_xor_sync(ALL_LANES, sums.hess, step)};
    }
    if (threadIdx.x % WARP == 0) atomic_add(totals, sums);
}
