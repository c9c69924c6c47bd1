// What a translated kernel and the driver that runs it agree on.
//
// A kernel is a function that advances one thread to its next barrier, its next shuffle or its end. The registers that
// must outlast such a stop are kept beside the `Thread`, so a thread needs no stack of its own.
#pragma once

#include <cstdint>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

// The high bits of a device address number its allocation. That makes a bounds check one look-up, keeps a stray index
// out of the neighbouring allocation, and makes the host fault if it follows a device pointer.
constexpr u32 OFFSET_BITS = 40, ALLOCATION_SLOTS = 1 << 16;

struct Region {
    u64 start, bytes;
    u8* cells;

    bool holds(u64 address, u64 length) const { return address - start < bytes && length <= bytes - (address - start); }
    u8* at(u64 address) const { return cells + (address - start); }
};

inline u32 slot_of(u64 address) { return (address >> OFFSET_BITS) % ALLOCATION_SLOTS; }

struct Block {
    u32 index, count, threads;
    const Region* allocations;
    Region shared, param;

    const Region& in_global(u64 address) const { return allocations[slot_of(address)]; }
    const Region& in_shared(u64) const { return shared; }
    const Region& in_param(u64) const { return param; }
};

// Is thrown by a load or store that is out of bounds or misaligned.
struct BadAccess {
    const Region* region;
    u64 address;
    u32 bytes, line;
};

enum class Stop { None, Barrier, Shuffle, End };

struct Thread {
    u32 index;
    // The line of the PTX at which it has stopped, or 0 before it starts.
    u32 line;
    Stop stop;
    // A shuffle's lanes, the lane to read from, and the values.
    u32 members, source, offered, received;
};

struct Parameter { u32 offset, bytes; };

// A module exports an array `kernels` of these, which ends with a null name.
struct Kernel {
    const char* name;
    Stop (*advance)(const Block&, Thread&, void* registers);
    u32 register_bytes, most_threads, static_shared_bytes, parameter_count;
    const Parameter* parameters;
};
