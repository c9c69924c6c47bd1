// Replays recorded launches under ThreadSanitizer: all blocks at once, with a system thread for each CUDA thread.
//
// Standard input holds, for each launch, fields of a 64-bit length and that many bytes: the kernel's name; its blocks,
// threads and number of buffers; its arguments; and each buffer as it was before the launch.
#include <pthread.h>

#include <memory>
#include <thread>
#include <vector>

#include "device.h"

// Takes turns between two barriers. With one, the sanitizer would count a thread that wakes late as ordered after
// those that have already reached the next wait.
struct Barrier {
    pthread_barrier_t turns[2];

    void expect(unsigned threads) {
        for (auto& turn : turns) pthread_barrier_init(&turn, nullptr, threads);
    }
};

struct Barriers { Barrier block, warps[MOST_THREADS / 32]; };

thread_local unsigned block_waits, warp_waits;

static Barriers& barriers() { return *static_cast<Barriers*>(this_block->barriers); }
void __syncthreads() { pthread_barrier_wait(&barriers().block.turns[block_waits++ % 2]); }
void sync_warp() { pthread_barrier_wait(&barriers().warps[threadIdx.x / 32].turns[warp_waits++ % 2]); }

// Is null for an empty field, or at the end.
static std::unique_ptr<char[]> field() {
    uint64_t bytes = 0;
    if (fread(&bytes, sizeof bytes, 1, stdin) != 1 || bytes == 0) return nullptr;
    auto memory = std::make_unique<char[]>(bytes);
    if (fread(memory.get(), 1, bytes, stdin) != bytes) fail("the recording is cut off");
    return memory;
}

int main() {
    struct Shape { unsigned blocks, threads, buffers; };
    while (auto name = field()) {
        Shape shape = *reinterpret_cast<Shape*>(field().get());
        Args args = *reinterpret_cast<Args*>(field().get());
        std::vector<std::unique_ptr<char[]>> owners;
        std::vector<void*> buffers;
        while (buffers.size() < shape.buffers) buffers.push_back(owners.emplace_back(field()).get());

        Entry entry = entry_named(name.get());
        std::vector<Block> blocks(shape.blocks);
        std::vector<Barriers> barriers(shape.blocks);
        // No thread ends before the last has started, or the sanitizer would forget what the first ones did.
        pthread_barrier_t start;
        pthread_barrier_init(&start, nullptr, shape.blocks * shape.threads);
        std::vector<std::thread> threads;
        for (unsigned index = 0; index < shape.blocks; index++) {
            Block* block = &blocks[index];
            block->index.x = index, block->count.x = shape.blocks, block->threads.x = shape.threads;
            block->barriers = &barriers[index];
            barriers[index].block.expect(shape.threads);
            for (auto& warp : barriers[index].warps) warp.expect(32);
            for (unsigned thread = 0; thread < shape.threads; thread++) {
                threads.emplace_back([&, block, thread] {
                    this_block = block, threadIdx.x = thread;
                    pthread_barrier_wait(&start);
                    entry(args, buffers.data());
                });
            }
        }
        for (auto& thread : threads) thread.join();
        puts(name.get());
    }
}
