// Just enough of CUDA to compile kernels/*.cu for the host. `threads.cpp` supplies the barriers.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <utility>

#define __device__
#define __global__
#define __launch_bounds__(...)

struct alignas(8) int2 { int x, y; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };
struct Index { unsigned x; };

constexpr unsigned MOST_THREADS = 512, STATIC_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 96 << 10;

struct Block {
    Index index, count, threads;
    void* barriers;
    uint64_t shuffled[MOST_THREADS];
    alignas(16) unsigned char memory[MOST_SHARED_BYTES];
};

inline thread_local Block* this_block;
inline thread_local Index threadIdx;
#define blockIdx (this_block->index)
#define gridDim (this_block->count)
#define blockDim (this_block->threads)

void __syncthreads();
void sync_warp();

[[noreturn]] inline void fail(const char* why) {
    fprintf(stderr, "replay: %s\n", why);
    abort();
}

inline unsigned char* launch_shared() { return this_block->memory; }

template <class T> T& shared() {
    static_assert(sizeof(T) <= STATIC_SHARED_BYTES);
    return *reinterpret_cast<T*>(this_block->memory);
}

template <class To, class From> To same_bits(From from) { return __builtin_bit_cast(To, from); }

template <class T> T shuffle(T own, unsigned source) {
    memcpy(&this_block->shuffled[threadIdx.x], &own, sizeof own);
    sync_warp();
    memcpy(&own, &this_block->shuffled[source], sizeof own);
    sync_warp();
    return own;
}

template <class T> T __shfl_xor_sync(unsigned, T own, unsigned mask) { return shuffle(own, threadIdx.x ^ mask); }

template <class T> T __shfl_sync(unsigned, T own, unsigned lane) { return shuffle(own, threadIdx.x / 32 * 32 + lane); }

template <class T> T __shfl_up_sync(unsigned, T own, unsigned by) {
    return shuffle(own, threadIdx.x - (threadIdx.x % 32 >= by ? by : 0));
}

// Relaxed, as on the card: an atomic orders nothing else.
template <class T> T atomicAdd(T* at, T more) { return __atomic_fetch_add(at, more, __ATOMIC_RELAXED); }

inline unsigned atomicMax(unsigned* at, unsigned value) {
    unsigned old = __atomic_load_n(at, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(at, &old, std::max(old, value), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
    return old;
}

template <class T> T min(T a, T b) { return std::min(a, b); }
template <class T> T max(T a, T b) { return std::max(a, b); }
template <class T> T __ldg(const T* at) { return *at; }
#define __expf expf
#define __logf logf
#define __clz __builtin_clz
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline int __float2int_rn(float value) { return int(std::clamp<double>(rintf(value), INT32_MIN, INT32_MAX)); }
inline unsigned __float2uint_rz(float value) { return unsigned(std::clamp<double>(value, 0, UINT32_MAX)); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    uint64_t bytes = uint64_t(high) << 32 | low;
    auto pick = [&](unsigned at) { return unsigned(bytes >> 8 * (picks >> 4 * at & 7) & 255) << 8 * at; };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

#include "loss.cuh"
#include "totals.cuh"
#include "walk.cuh"

using Entry = void (*)(const Args&, void* const* buffers);

template <class... P, size_t... I>
void call(void (*kernel)(Args, P...), const Args& args, void* const* buffers, std::index_sequence<I...>) {
    kernel(args, static_cast<P>(buffers[I])...);
}

template <class... P> void call(void (*kernel)(Args, P...), const Args& args, void* const* buffers) {
    call(kernel, args, buffers, std::index_sequence_for<P...>());
}

// The test writes this from the host's own lists: each stage in a namespace, `Entry entry_named(const char*)`, and
// assertions that every record has the host's layout.
#include "generated.h"
