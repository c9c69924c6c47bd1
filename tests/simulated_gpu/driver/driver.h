// What the parts of the simulated driver share. One lock, which `call` takes, guards all of their state.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cuda.h"

constexpr u8 GARBAGE = 0xA5;

// device.cpp

// The card, as the environment describes it.
struct Settings {
    u64 memory_bytes;
    u32 shared_bytes;
    bool has_dead_kernels;
    // A file that receives the first launches of each kernel, or null.
    const char* recording;
};
const Settings& settings();

// What this process has asked of the card since a test last called `simulatedTakeCounts`.
// A graph is one of the `graph_launches`, and each of its kernels one of the `launches`.
struct Counts {
    u64 launches, graph_launches, synchronizations, downloads, downloaded_bytes, uploaded_bytes, allocated_bytes;
};
extern Counts counts;

// Is thrown to fail the current call. Unless the message is empty, it goes to standard error.
struct Failure {
    Status status;
    std::string message;
};
[[noreturn, gnu::format(printf, 2, 3)]] void fail(Status status, const char* format, ...);

enum class Needs { Driver, Context };

// Runs the body of one of the driver's functions.
Status call(const char* name, Needs needs, const std::function<void()>& body);

// Notes a failure of queued work. As on a card, every later call that needs the context gives the same status.
void spoil_context(Status status);

// streams.cpp

// Queues work, which runs only once something waits for it.
void enqueue(StreamHandle stream, std::function<void()> work);

// memory.cpp

extern Region allocations[ALLOCATION_SLOTS];

// Where an address lies in relation to the allocations, in words.
std::string describe_address(u64 address);

// Checks a range, and gives the work that fills it.
std::function<void()> filling(u64 to, u8 value, u64 bytes);

// modules.cpp

struct Function;
struct Shape { u32 blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes; };

// Checks a launch and copies its parameters, and gives the work that runs it.
std::function<void()> launching(Function* function, Shape shape, void** parameters, void** extra);

// grid.cpp

struct Launch {
    const Kernel* kernel;
    u32 blocks, threads, shared_bytes;
    std::vector<u8> parameters;
};
void run(Launch& launch);

// recording.cpp

void record(const Launch& launch);
