// The meaning of PTX's operations where C++ has no operator for it. A register holds raw bits, whatever its type.
#pragma once

#include <math.h>
#include <string.h>

#include <limits>
#include <type_traits>

#include "kernel.h"

#define INLINE __attribute__((always_inline)) inline

using pred = bool;
using b8 = u8;
using b16 = u16;
using b32 = u32;
using b64 = u64;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

template <class T> INLINE T from_bits(u64 bits) {
    if constexpr (std::is_same_v<T, f32>) return __builtin_bit_cast(f32, u32(bits));
    else if constexpr (std::is_same_v<T, f64>) return __builtin_bit_cast(f64, bits);
    else return T(bits);
}

// A signed value is extended to the width of the register that receives it.
template <class T> INLINE u64 to_bits(T value) {
    if constexpr (std::is_same_v<T, f32>) return __builtin_bit_cast(u32, value);
    else if constexpr (std::is_same_v<T, f64>) return __builtin_bit_cast(u64, value);
    else return u64(value);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse(const Region& region, u64 address, u32 bytes, u32 line) {
    throw BadAccess{&region, address, bytes, line};
}

// The host's copy of `count` values, which must be aligned as a whole.
template <class T> INLINE T* reach(const Region& region, u64 address, u32 count, u32 line) {
    u32 bytes = count * sizeof(T);
    if (address % bytes != 0 || !region.holds(address, bytes)) refuse(region, address, bytes, line);
    return reinterpret_cast<T*>(region.at(address));
}

template <class T> INLINE T least(T a, T b) { return b < a || a != a ? b : a; }
template <class T> INLINE T greatest(T a, T b) { return b > a || a != a ? b : a; }

// A card gives an unspecified value for a division by zero, and does not trap.
template <class T> INLINE T quotient(T a, T b) { return b == 0 ? T(-1) : a / b; }
template <class T> INLINE T modulo(T a, T b) { return b == 0 ? T(-1) : a % b; }

// The approximate reciprocal of a huge divisor is flushed to zero.
INLINE f32 quick_quotient(f32 a, f32 b) { return a * (fabsf(b) > 0x1p126f ? copysignf(0, b) : 1 / b); }

template <class T> INLINE T shift_left(T a, u32 by) { return by < 8 * sizeof(T) ? a << by : 0; }

template <class T> INLINE T shift_right(T a, u32 by) { return by < 8 * sizeof(T) ? a >> by : a < 0 ? -1 : 0; }

template <class T> INLINE T insert_bits(T field, T into, u32 position, u32 length) {
    T mask = shift_left<T>(shift_left<T>(1, length & 255) - 1, position & 255);
    return (into & ~mask) | (shift_left<T>(field, position & 255) & mask);
}

INLINE u32 permute_bytes(u32 low, u32 high, u32 picks) {
    auto pick = [&](u32 at) {
        u32 choice = picks >> 4 * at, byte = (u64(high) << 32 | low) >> 8 * (choice & 7) & 255;
        return (choice & 8 ? (byte >> 7) * 255 : byte) << 8 * at;
    };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

// Converts a whole float to an integer. It saturates, and NaN gives 0.
template <class T> INLINE T saturate(f64 value) {
    using Range = std::numeric_limits<T>;
    if (value != value) return 0;
    return value <= f64(Range::min()) ? Range::min() : value >= f64(Range::max()) ? Range::max() : T(value);
}

enum class Shuffle { up, down, bfly, idx };

// Posts a thread's part in a shuffle, and says whether its source lane is in range. `shape` packs a mask of the
// warp's segments and a bound on the lanes.
INLINE bool offer(Thread& thread, Shuffle mode, u32 value, u32 operand, u32 shape, u32 members) {
    int lane = thread.index % 32, by = operand & 31, segments = shape >> 8 & 31;
    int first = lane & segments, bound = first | (shape & 31 & ~segments);
    int source = mode == Shuffle::up     ? lane - by
                 : mode == Shuffle::down ? lane + by
                 : mode == Shuffle::bfly ? lane ^ by
                                         : first | (by & ~segments);
    bool is_in_range = mode == Shuffle::up ? source >= bound : source <= bound;
    thread.members = members, thread.source = is_in_range ? source : lane, thread.offered = value;
    return is_in_range;
}
