// Streams and events. Work runs as late as CUDA allows, so that a missing wait gives stale data every time.
#include <deque>
#include <map>
#include <memory>
#include <set>

#include "driver.h"

namespace {

constexpr unsigned NON_BLOCKING = 1;

struct Stream {
    // A blocking stream and the legacy stream each wait for what the other already holds.
    bool is_blocking = true;
    std::deque<std::function<void()>> queue;
    u64 started = 0;
};
using SharedStream = std::shared_ptr<Stream>;

// A place in a stream, which is also what an event holds.
struct Mark {
    SharedStream stream;
    u64 position = 0;
};

const SharedStream legacy = std::make_shared<Stream>();
std::map<StreamHandle, SharedStream> created;
std::map<uintptr_t, Mark> events;
// The streams that have work waiting. They outlive their handles and their threads until it is done.
std::set<SharedStream> busy;
// Handles are never reused, so a stale one is always noticed.
uintptr_t next_handle = 0x1000;

SharedStream stream_of(StreamHandle handle) {
    thread_local const SharedStream own = std::make_shared<Stream>();
    if (handle == 0 || handle == LEGACY_STREAM) return legacy;
    if (handle == PER_THREAD_STREAM) return own;
    if (!created.count(handle)) fail(INVALID_HANDLE, "%#lx is not a stream", handle);
    return created[handle];
}

Mark& event_of(uintptr_t handle) {
    if (!events.count(handle)) fail(INVALID_HANDLE, "%#lx is not an event", handle);
    return events[handle];
}

Mark end_of(const SharedStream& stream) { return {stream, stream->started + stream->queue.size()}; }

void run_to(const Mark& mark) {
    while (mark.stream && mark.stream->started < mark.position) {
        auto work = std::move(mark.stream->queue.front());
        mark.stream->queue.pop_front();
        mark.stream->started++;
        if (mark.stream->queue.empty()) busy.erase(mark.stream);
        work();
    }
}

void synchronize(const std::vector<Mark>& marks) {
    counts.synchronizations++;
    try {
        for (const Mark& mark : marks) run_to(mark);
    } catch (const Failure& failure) {
        spoil_context(failure.status);
        throw;
    }
}

}  // namespace

void enqueue(StreamHandle handle, std::function<void()> work) {
    SharedStream stream = stream_of(handle);
    for (const SharedStream& other : busy) {
        bool is_ordered = (stream == legacy) != (other == legacy) && stream->is_blocking && other->is_blocking;
        if (is_ordered) stream->queue.push_back([mark = end_of(other)] { run_to(mark); });
    }
    stream->queue.push_back(std::move(work));
    busy.insert(stream);
}

extern "C" {

Status cuStreamCreate(StreamHandle* handle, unsigned flags) {
    return call(__func__, Needs::Context, [&] {
        auto stream = created[*handle = next_handle++] = std::make_shared<Stream>();
        stream->is_blocking = !(flags & NON_BLOCKING);
    });
}

Status cuStreamDestroy_v2(StreamHandle handle) {
    return call(__func__, Needs::Context, [&] { stream_of(handle), created.erase(handle); });
}

Status cuStreamSynchronize(StreamHandle handle) {
    return call(__func__, Needs::Context, [&] { synchronize({end_of(stream_of(handle))}); });
}

Status cuCtxSynchronize() {
    return call(__func__, Needs::Context, [&] {
        // The caller's own stream goes first, since it is the likeliest to depend on the others.
        std::vector<Mark> marks = {end_of(stream_of(PER_THREAD_STREAM))};
        for (const SharedStream& stream : busy) marks.push_back(end_of(stream));
        synchronize(marks);
    });
}

Status cuEventCreate(uintptr_t* event, unsigned) {
    return call(__func__, Needs::Context, [&] { events[*event = next_handle++] = {}; });
}

Status cuEventRecord(uintptr_t event, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        enqueue(stream, [] {});
        event_of(event) = end_of(stream_of(stream));
    });
}

Status cuStreamWaitEvent(StreamHandle stream, uintptr_t event, unsigned) {
    return call(__func__, Needs::Context, [&] { enqueue(stream, [mark = event_of(event)] { run_to(mark); }); });
}

Status cuEventDestroy_v2(uintptr_t event) {
    return call(__func__, Needs::Context, [&] { event_of(event), events.erase(event); });
}

}  // extern "C"
