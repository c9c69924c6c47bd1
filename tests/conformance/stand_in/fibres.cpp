// Runs a kernel one block at a time, with a fibre for each thread, on memory that is fenced at both ends.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <memory>

#include "device.h"

namespace {

constexpr unsigned char POISON = 0xA5;
constexpr size_t GUARD_BYTES = 256;

// Switches by `_longjmp`, since `swapcontext` makes a system call.
struct Fibre {
    jmp_buf place;
    bool is_started = false, is_waiting = false;
    alignas(16) char stack[32 << 10];
};

struct Scheduler {
    jmp_buf place;
    Entry entry;
    const Args* args;
    void* const* buffers;
    Block block;
    Fibre fibres[MOST_THREADS];
};

thread_local std::unique_ptr<Scheduler> scheduler;

void yield(bool is_waiting) {
    Fibre& own = scheduler->fibres[threadIdx.x];
    own.is_waiting = is_waiting;
    if (!_setjmp(own.place)) _longjmp(scheduler->place, 1);
}

void serve() {
    for (;;) {
        scheduler->entry(*scheduler->args, scheduler->buffers);
        yield(false);
    }
}

// Runs a thread to its next barrier or its end, and says whether it is at a barrier.
bool resume(unsigned thread) {
    threadIdx.x = thread;
    Fibre* volatile fibre = &scheduler->fibres[thread];
    if (_setjmp(scheduler->place)) return fibre->is_waiting;
    if (std::exchange(fibre->is_started, true)) _longjmp(fibre->place, 1);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fibre->stack, 0, sizeof fibre->stack};
    makecontext(&start, serve, 0);
    setcontext(&start);
    fail("a fibre did not start");
}

size_t page() { return sysconf(_SC_PAGESIZE); }
size_t usable_bytes(size_t bytes) { return (GUARD_BYTES + bytes + page() - 1) / page() * page(); }

bool is_poison(const unsigned char* bytes, size_t count) {
    return std::all_of(bytes, bytes + count, [](unsigned char byte) { return byte == POISON; });
}

}  // namespace

// The kernels' shuffles are reached by whole blocks, so they can wait as a barrier does.
void __syncthreads() { yield(true); }
void sync_warp() { yield(true); }

extern "C" void launch(const char* name, unsigned blocks, unsigned threads, unsigned shared_bytes, const Args* args,
                       void* const* buffers) {
    if (!scheduler) scheduler.reset(new Scheduler);
    scheduler->entry = entry_named(name);
    scheduler->args = args;
    scheduler->buffers = buffers;
    this_block = &scheduler->block;
    size_t shared = shared_bytes ? shared_bytes : STATIC_SHARED_BYTES;
    // Blocks run backwards and threads in both directions, so that nothing can lean on their order.
    for (unsigned block = blocks; block-- > 0;) {
        blockIdx.x = block, gridDim.x = blocks, blockDim.x = threads;
        memset(this_block->memory, POISON, shared + 16);
        for (unsigned waiting = threads; waiting > 0;) {
            waiting = 0;
            for (unsigned at = 0; at < threads; at++) waiting += resume(block % 2 ? threads - 1 - at : at);
            if (waiting != 0 && waiting != threads) fail("only some threads of a block reached a barrier");
        }
        if (!is_poison(this_block->memory + shared, 16)) fail("a write past the end of shared memory");
    }
}

// Guard bytes come before the memory, and a page that cannot be touched comes right after it.
extern "C" unsigned char* allocate(size_t bytes) {
    size_t usable = usable_bytes(bytes);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* map = mmap(nullptr, usable + page(), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (map == MAP_FAILED) return nullptr;
    unsigned char* end = static_cast<unsigned char*>(map) + usable;
    mprotect(end, page(), PROT_NONE);
    memset(end - bytes - GUARD_BYTES, POISON, GUARD_BYTES);
    return end - bytes;
}

extern "C" void release(unsigned char* memory, size_t bytes) {
    if (!is_poison(memory - GUARD_BYTES, GUARD_BYTES)) fail("a write before the start of a buffer");
    munmap(memory + bytes - usable_bytes(bytes), usable_bytes(bytes) + page());
}
