// Device memory, and copies to and from it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver.h"

namespace {

// The slots below this one would overlap the host's addresses.
constexpr u32 FIRST_SLOT = 256;
// Only this much at the start of an allocation gets garbage, so that a huge one takes none of the host's memory.
constexpr u64 MOST_GARBAGE_BYTES = 64 << 20;

u64 used_bytes;
u32 last_slot = FIRST_SLOT;
std::vector<std::pair<const char*, const char*>> page_locked;

bool is_page_locked(const void* address) {
    auto holds = [&](auto range) { return range.first <= address && address < range.second; };
    return std::any_of(page_locked.begin(), page_locked.end(), holds);
}

// Slots are taken in turn, so a freed address stays invalid for a long while.
u32 free_slot() {
    for (u32 tried = 0; tried < ALLOCATION_SLOTS; tried++) {
        last_slot = std::max((last_slot + 1) % ALLOCATION_SLOTS, FIRST_SLOT);
        if (!allocations[last_slot].cells) return last_slot;
    }
    fail(OUT_OF_MEMORY, "there are too many allocations");
}

u8* cells_at(u64 address, u64 bytes, Status otherwise) {
    const Region& region = allocations[slot_of(address)];
    if (!region.holds(address, bytes)) fail(otherwise, "%lu bytes at %s", bytes, describe_address(address).c_str());
    return region.at(address);
}

// Checks a range now, and gives a way to reach it later, by when it may have been freed.
auto later(u64 address, u64 bytes) {
    cells_at(address, bytes, INVALID_VALUE);
    return [=] { return cells_at(address, bytes, ILLEGAL_ADDRESS); };
}

void fill(u8* cells, u8 value, u64 bytes) {
    u64 page = sysconf(_SC_PAGESIZE), dropped = 0;
    if (value == 0 && bytes > MOST_GARBAGE_BYTES && uintptr_t(cells) % page == 0) {
        // Pages that are given back read as zeros.
        if (madvise(cells, bytes / page * page, MADV_DONTNEED) == 0) dropped = bytes / page * page;
    }
    memset(cells + dropped, value, bytes - dropped);
}

}  // namespace

Region allocations[ALLOCATION_SLOTS];

std::string describe_address(u64 address) {
    const Region& region = allocations[slot_of(address)];
    char words[128];
    if (region.cells && (address - region.start) >> OFFSET_BITS == 0) {
        snprintf(words, sizeof words, "offset %lu of an allocation of %lu bytes", address - region.start, region.bytes);
    } else {
        snprintf(words, sizeof words, "%#lx, which is in no allocation", address);
    }
    return words;
}

std::function<void()> filling(u64 to, u8 value, u64 bytes) {
    return [=, to = later(to, bytes)] { fill(to(), value, bytes); };
}

extern "C" {

Status cuMemHostAlloc(void** address, size_t bytes, unsigned) {
    return call(__func__, Needs::Context, [&] {
        auto cells = static_cast<const char*>(*address = memset(aligned_alloc(4096, bytes), GARBAGE, bytes));
        page_locked.push_back({cells, cells + bytes});
    });
}

Status cuMemAlloc_v2(u64* address, size_t bytes) {
    return call(__func__, Needs::Context, [&] {
        if (bytes == 0) fail(INVALID_VALUE, "an allocation cannot be empty");
        if (bytes > settings().memory_bytes - used_bytes || bytes >> OFFSET_BITS) throw Failure{OUT_OF_MEMORY, ""};
        u32 slot = free_slot();
        void* cells = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (cells == MAP_FAILED) fail(OUT_OF_MEMORY, "the host refuses %zu bytes", bytes);
        memset(cells, GARBAGE, std::min<u64>(bytes, MOST_GARBAGE_BYTES));
        allocations[slot] = {*address = u64(slot) << OFFSET_BITS, bytes, static_cast<u8*>(cells)};
        used_bytes += bytes, counts.allocated_bytes += bytes;
    });
}

// A card may wait for queued work here, but does not promise to, so this does not.
Status cuMemFree_v2(u64 address) {
    return call(__func__, Needs::Context, [&] {
        Region& region = allocations[slot_of(address)];
        if (!region.cells || region.start != address) fail(INVALID_VALUE, "%s", describe_address(address).c_str());
        munmap(region.cells, region.bytes);
        used_bytes -= region.bytes;
        region = {};
    });
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
    return call(__func__, Needs::Context, [&] { *total = settings().memory_bytes, *free = *total - used_bytes; });
}

Status cuPointerGetAttribute(void* out, int attribute, u64 address) {
    return call(__func__, Needs::Driver, [&] {
        if (attribute != POINTER_DEVICE_ORDINAL) fail(INVALID_VALUE, "the attribute %d is not simulated", attribute);
        if (!allocations[slot_of(address)].holds(address, 1)) throw Failure{INVALID_VALUE, ""};
        *static_cast<int*>(out) = 0;
    });
}

// As on a card, pageable memory is staged before the call returns, and page-locked memory is read when the copy runs.
Status cuMemcpyHtoDAsync_v2(u64 to, const void* from, size_t bytes, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        counts.uploaded_bytes += bytes;
        if (is_page_locked(from)) return enqueue(stream, [=, to = later(to, bytes)] { memcpy(to(), from, bytes); });
        std::string staged(static_cast<const char*>(from), bytes);
        enqueue(stream, [to = later(to, bytes), staged = std::move(staged), bytes] { memcpy(to(), &staged[0], bytes); });
    });
}

Status cuMemcpyDtoHAsync_v2(void* to, u64 from, size_t bytes, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        enqueue(stream, [=, from = later(from, bytes)] { memcpy(to, from(), bytes); });
        counts.downloads++, counts.downloaded_bytes += bytes;
    });
}

Status cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t bytes, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        if (to < from + bytes && from < to + bytes) fail(INVALID_VALUE, "the two ranges overlap");
        enqueue(stream, [=, to = later(to, bytes), from = later(from, bytes)] { memcpy(to(), from(), bytes); });
    });
}

Status cuMemsetD8Async(u64 to, u8 value, size_t bytes, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        enqueue(stream, filling(to, value, bytes));
    });
}

}  // extern "C"
