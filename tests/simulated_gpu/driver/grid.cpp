// Runs a launch one block at a time, and within a block one warp at a time from barrier to barrier.
//
// Blocks run backwards, and the threads of every other block do too, so that no kernel can lean on their order.
#include <algorithm>

#include "driver.h"

namespace {

constexpr u32 WARP = 32;

class Runner {
  public:
    explicit Runner(Launch& launch)
        : kernel(*launch.kernel),
          shared(launch.shared_bytes),
          registers(size_t(launch.threads) * kernel.register_bytes, GARBAGE),
          threads(launch.threads),
          block{0, launch.blocks, launch.threads, allocations, region_of(shared), region_of(launch.parameters)} {}

    void run_block(u32 index) {
        block.index = index;
        std::fill(shared.begin(), shared.end(), GARBAGE);
        for (u32 at = 0; at < block.threads; at++) threads[at] = {at, 0, Stop::None, 0, 0, 0, 0};
        u32 warps = (block.threads + WARP - 1) / WARP;
        do {
            for (u32 turn = 0; turn < warps; turn++) run_warp(in_order(turn, warps) * WARP);
        } while (pass_barrier());
    }

  private:
    const Kernel& kernel;
    std::vector<u8> shared, registers;
    std::vector<Thread> threads;
    Block block;

    static Region region_of(std::vector<u8>& bytes) { return {0, bytes.size(), bytes.data()}; }
    u32 in_order(u32 turn, u32 count) const { return block.index % 2 ? count - 1 - turn : turn; }

    [[noreturn]] void fault(Status status, const Thread& thread, u32 line, const std::string& what) const {
        fail(status, "%s, block %u, thread %u, line %u of the PTX: %s", kernel.name, block.index, thread.index, line,
             what.c_str());
    }

    void advance(Thread& thread) {
        try {
            thread.stop = kernel.advance(block, thread, &registers[size_t(thread.index) * kernel.register_bytes]);
        } catch (const BadAccess& access) {
            bool is_global = access.region != &block.shared && access.region != &block.param;
            std::string place = is_global ? describe_address(access.address)
                                          : "offset " + std::to_string(access.address) + " of " +
                                                std::to_string(access.region->bytes) + " bytes of " +
                                                (access.region == &block.shared ? "shared memory" : "parameters");
            bool is_inside = access.region->holds(access.address, access.bytes);
            fault(is_inside ? MISALIGNED_ADDRESS : ILLEGAL_ADDRESS, thread, access.line,
                  (is_inside ? "a misaligned access of " : "an illegal access of ") + std::to_string(access.bytes) +
                      " bytes at " + place);
        }
    }

    // Runs a warp until each of its lanes has reached a barrier or its end.
    void run_warp(u32 first) {
        Thread* lanes = &threads[first];
        u32 count = std::min(WARP, block.threads - first);
        do {
            for (u32 turn = 0; turn < count; turn++) {
                Thread& lane = lanes[in_order(turn, count)];
                if (lane.stop == Stop::None) advance(lane);
            }
        } while (shuffle(lanes, count));
    }

    // Completes the shuffle of the first lane that waits at one, and says whether there was any.
    bool shuffle(Thread* lanes, u32 count) {
        Thread* leader = std::find_if(lanes, lanes + count, [](Thread& lane) { return lane.stop == Stop::Shuffle; });
        if (leader == lanes + count) return false;
        auto is_member = [&](u32 lane) { return leader->members >> lane & 1; };
        if (!is_member(leader - lanes)) fault(LAUNCH_FAILED, *leader, leader->line, "a lane is not in its own shuffle");
        for (u32 at = 0; at < WARP; at++) {
            if (!is_member(at)) continue;
            if (at >= count || lanes[at].stop != Stop::Shuffle || lanes[at].line != leader->line ||
                !is_member(lanes[at].source)) {
                fault(LAUNCH_FAILED, *leader, leader->line, "only some lanes of a shuffle reached it");
            }
            lanes[at].received = lanes[lanes[at].source % count].offered;
            lanes[at].stop = Stop::None;
        }
        return true;
    }

    // Releases the threads from their barrier, and says whether they were at one.
    bool pass_barrier() {
        auto waiting = std::find_if(threads.begin(), threads.end(), [](auto& one) { return one.stop == Stop::Barrier; });
        if (waiting == threads.end()) return false;
        for (Thread& thread : threads) {
            if (thread.stop != Stop::Barrier || thread.line != waiting->line) {
                fault(LAUNCH_FAILED, thread, waiting->line, "only some threads of the block reached a barrier");
            }
            thread.stop = Stop::None;
        }
        return true;
    }
};

}  // namespace

void run(Launch& launch) {
    Runner runner(launch);
    for (u32 block = launch.blocks; block-- > 0;) runner.run_block(block);
}
