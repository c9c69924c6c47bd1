// Adds rows to a table of exact sums, in which many rows go to the same place.
#pragma once

#include "common.cuh"

// The first `NEAR` places are summed in shared memory, and a thread sums a run of rows with one place by itself. Every
// thread of the block makes one, and calls `finish`.
template <u32 NEAR> struct Totals {
    // Shared memory has no native 64-bit addition, so each sum is a low and a high word.
    u32 (&near)[4][NEAR];
    Sums* totals;
    u32 place = 0;
    Sums run = {0, 0};

    __device__ explicit Totals(Sums* totals) : near(shared<u32[4][NEAR]>()), totals(totals) {
        for (u32 at = threadIdx.x; at < 4 * NEAR; at += THREADS) near[at / NEAR][at % NEAR] = 0;
        __syncthreads();
    }

    __device__ void add(u32 to, int2 pair) {
        if (to != place) end_run();
        place = to;
        run = run + Sums{pair.x, pair.y};
    }

    __device__ void finish() {
        end_run();
        __syncthreads();
        for (u32 at = threadIdx.x; at < NEAR; at += THREADS) {
            auto sum = [&](u32 part) { return i64(u64(near[2 * part + 1][at]) << 32 | near[2 * part][at]); };
            atomic_add(totals + at, Sums{sum(0), sum(1)});
        }
    }

  private:
    __device__ void add_near(u32 part, i64 value) {
        if (value == 0) return;
        u32 low = u32(value), old = atomicAdd(&near[2 * part][place], low), high = u32(value >> 32) + (old + low < low);
        if (high != 0) atomicAdd(&near[2 * part + 1][place], high);
    }

    __device__ void end_run() {
        if (place < NEAR) add_near(0, run.grad), add_near(1, run.hess);
        else atomic_add(totals + place, run);
        run = {0, 0};
    }
};
