// Adds a launch to the recording, in the form that tests/conformance/races/threads.cpp replays.
#include <cstring>
#include <fstream>

#include "driver.h"

void record(const Launch& launch) {
    const Kernel& kernel = *launch.kernel;
    std::ofstream file(settings().recording, std::ios::binary | std::ios::app);
    auto write = [&](const void* field, u64 bytes) {
        file.write(reinterpret_cast<const char*>(&bytes), sizeof bytes).write(static_cast<const char*>(field), bytes);
    };
    // The first parameter is the record of arguments, and the others are pointers.
    u32 shape[] = {launch.blocks, launch.threads, kernel.parameter_count - 1};
    write(kernel.name, strlen(kernel.name) + 1);
    write(shape, sizeof shape);
    write(launch.parameters.data(), kernel.parameters[0].bytes);
    for (u32 at = 1; at < kernel.parameter_count; at++) {
        u64 address;
        memcpy(&address, &launch.parameters[kernel.parameters[at].offset], sizeof address);
        const Region& region = allocations[slot_of(address)];
        if (region.holds(address, 1)) write(region.at(address), region.start + region.bytes - address);
        else write("", 0);
    }
}
