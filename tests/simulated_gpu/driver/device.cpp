// The one card: its description, its primary context, and the errors of every call.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "driver.h"

namespace {

std::mutex lock;
bool is_initialized;
Status sticky_status = SUCCESS;
// The context's handle is the address of its count of users.
int context_users;
thread_local std::vector<void*> context_stack;

u64 number(const char* variable, u64 usual) {
    const char* text = getenv(variable);
    return text ? strtoull(text, nullptr, 10) : usual;
}

void check_device(int device) {
    if (device != 0) fail(INVALID_DEVICE, "there is no device %d", device);
}

void check_context(void* context) {
    if (context != &context_users || context_users == 0) fail(INVALID_CONTEXT, "this is not a retained context");
}

int attribute_of(int attribute) {
    // The card with 64 KiB is like a T4, and the usual one like an H100.
    bool is_small = settings().shared_bytes <= 64 << 10;
    switch (attribute) {
        case 16: return 2;                                               // multiprocessors
        case 75: return is_small ? 7 : 9;                                // compute capability, major
        case 76: return is_small ? 5 : 0;                                // and minor
        case 81: return settings().shared_bytes + (is_small ? 0 : 1024);  // shared memory of a multiprocessor
        case 97: return settings().shared_bytes;                         // and of a block that opts in
    }
    fail(INVALID_VALUE, "the attribute %d is not simulated", attribute);
}

struct Words { const char *name, *meaning; };

Words words_for(Status status) {
    switch (status) {
        case SUCCESS: return {"CUDA_SUCCESS", "no error"};
        case INVALID_VALUE: return {"CUDA_ERROR_INVALID_VALUE", "invalid argument"};
        case OUT_OF_MEMORY: return {"CUDA_ERROR_OUT_OF_MEMORY", "out of memory"};
        case NOT_INITIALIZED: return {"CUDA_ERROR_NOT_INITIALIZED", "initialization error"};
        case INVALID_DEVICE: return {"CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"};
        case INVALID_CONTEXT: return {"CUDA_ERROR_INVALID_CONTEXT", "invalid device context"};
        case INVALID_PTX: return {"CUDA_ERROR_INVALID_PTX", "the PTX could not be compiled"};
        case INVALID_HANDLE: return {"CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"};
        case NOT_FOUND: return {"CUDA_ERROR_NOT_FOUND", "named symbol not found"};
        case ILLEGAL_ADDRESS: return {"CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"};
        case MISALIGNED_ADDRESS: return {"CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"};
        case LAUNCH_FAILED: return {"CUDA_ERROR_LAUNCH_FAILED", "launch failure"};
    }
    return {"CUDA_ERROR_UNKNOWN", "unknown error"};
}

}  // namespace

Counts counts;

const Settings& settings() {
    static const Settings read = [] {
        const char* named = getenv("SIMULATED_GPU_FAULT");
        std::string fault = named ? named : "";
        return Settings{
            number("SIMULATED_GPU_MEMORY_BYTES", fault == "full" ? 256 << 10 : 32ull << 30),
            u32(number("SIMULATED_GPU_SHARED_KIB", 227) << 10),
            fault == "dead-kernels",
            getenv("SIMULATED_GPU_RECORDING"),
        };
    }();
    return read;
}

void fail(Status status, const char* format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    throw Failure{status, message};
}

void spoil_context(Status status) { sticky_status = status; }

Status call(const char* name, Needs needs, const std::function<void()>& body) {
    std::lock_guard guard(lock);
    try {
        if (!is_initialized) fail(NOT_INITIALIZED, "cuInit has not been called");
        if (needs == Needs::Context) {
            if (context_stack.empty()) fail(INVALID_CONTEXT, "this thread has no current context");
            if (sticky_status != SUCCESS) return sticky_status;
        }
        body();
        return SUCCESS;
    } catch (const Failure& failure) {
        if (!failure.message.empty()) fprintf(stderr, "simulated GPU: %s: %s\n", name, failure.message.c_str());
        return failure.status;
    }
}

extern "C" {

Status cuInit(unsigned) {
    std::lock_guard guard(lock);
    is_initialized = true;
    return SUCCESS;
}

Status cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
Status cuGetErrorName(Status status, const char** text) { return *text = words_for(status).name, SUCCESS; }
Status cuGetErrorString(Status status, const char** text) { return *text = words_for(status).meaning, SUCCESS; }

Status cuDeviceGetCount(int* count) {
    return call(__func__, Needs::Driver, [&] { *count = 1; });
}

Status cuDeviceGet(int* device, int ordinal) {
    return call(__func__, Needs::Driver, [&] { check_device(ordinal), *device = ordinal; });
}

Status cuDeviceGetName(char* name, int length, int device) {
    return call(__func__, Needs::Driver, [&] { check_device(device), snprintf(name, length, "Simulated GPU"); });
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    return call(__func__, Needs::Driver, [&] { check_device(device), *value = attribute_of(attribute); });
}

Status cuDevicePrimaryCtxRetain(void** context, int device) {
    return call(__func__, Needs::Driver, [&] { check_device(device), context_users++, *context = &context_users; });
}

Status cuCtxPushCurrent_v2(void* context) {
    return call(__func__, Needs::Driver, [&] { check_context(context), context_stack.push_back(context); });
}

Status cuCtxPopCurrent_v2(void** context) {
    return call(__func__, Needs::Driver, [&] {
        if (context_stack.empty()) fail(INVALID_CONTEXT, "this thread has no context to pop");
        if (context) *context = context_stack.back();
        context_stack.pop_back();
    });
}

Status cuCtxSetCurrent(void* context) {
    return call(__func__, Needs::Driver, [&] {
        if (context) check_context(context);
        if (!context_stack.empty()) context_stack.pop_back();
        if (context) context_stack.push_back(context);
    });
}

Status cuCtxGetCurrent(void** context) {
    return call(__func__, Needs::Driver, [&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

void simulatedTakeCounts(Counts* out) {
    std::lock_guard guard(lock);
    *out = counts;
    counts = {};
}

}  // extern "C"
