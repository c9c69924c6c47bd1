// Stands in for a CUDA build of XGBoost: it fetches device arrays, and hands them to a real library on the CPU.
//
// The build defines REAL_LIBRARY and links against it, so every function that is not defined here is the real one.
#include <dlfcn.h>

#include <map>
#include <mutex>
#include <regex>
#include <string>
#include <vector>

#include "driver/cuda.h"

using Handle = void*;
using Text = const char*;

// The real library's function of this name.
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(real_library, #name))

namespace {

void* const real_library = dlopen(REAL_LIBRARY, RTLD_NOW);

struct Refusal { std::string message; };

// An array on the host, with its `__array_interface__`.
struct HostArray {
    std::string interface;
    std::vector<u8> cells;
};

// What a CUDA build would keep for a booster or a proxy matrix.
struct State {
    bool is_on_cuda = false;
    HostArray batch;
    u64 margins = 0, margin_bytes = 0;
};

std::mutex lock;
std::map<Handle, State> states;
thread_local std::string last_refusal;

State& state_of(Handle handle) {
    std::lock_guard guard(lock);
    return states[handle];
}

void check(Status status) {
    if (status == SUCCESS) return;
    Text words;
    cuGetErrorString(status, &words);
    throw Refusal{(status == OUT_OF_MEMORY ? "std::bad_alloc: cudaErrorMemoryAllocation: " : "") + std::string(words)};
}

template <class Body> int guarded(Body body) {
    try {
        return body();
    } catch (const Refusal& refusal) {
        last_refusal = refusal.message;
        return -1;
    }
}

// The first two numbers of a field of an interface, or zeros.
std::pair<u64, u64> numbers(const std::string& interface, const std::string& field) {
    std::smatch found;
    if (!std::regex_search(interface, found, std::regex('"' + field + R"(": ?\[?(\d+)(?:, ?(\d+))?)"))) return {};
    return {std::stoull(found[1]), found[2].matched ? std::stoull(found[2]) : 0};
}

bool is_on_device(Text interface) {
    int ordinal;
    return std::string(interface).find("\"stream\"") != std::string::npos &&
           cuPointerGetAttribute(&ordinal, POINTER_DEVICE_ORDINAL, numbers(interface, "data").first) == SUCCESS;
}

// Copies a matrix from the device, once the stream that its interface names has finished.
HostArray fetch(Text interface) {
    if (!is_on_device(interface)) throw Refusal{"the array is not in device memory, or names no stream"};
    auto [rows, columns] = numbers(interface, "shape");
    auto [row_stride, column_stride] = numbers(interface, "strides");
    u64 address = numbers(interface, "data").first, stream = numbers(interface, "stream").first;
    u64 cell_bytes = std::string(interface).find("<f8") == std::string::npos ? 4 : 8;
    if (stream == 0) throw Refusal{"0 is not a valid stream of the array interface"};

    HostArray array = {"", std::vector<u8>((rows - 1) * row_stride + (columns - 1) * column_stride + cell_bytes)};
    check(cuStreamSynchronize(stream));
    check(cuMemcpyDtoHAsync_v2(array.cells.data(), address, array.cells.size(), PER_THREAD_STREAM));
    check(cuStreamSynchronize(PER_THREAD_STREAM));
    // The mere presence of this field tells XGBoost that an array is on a device.
    array.interface = std::regex_replace(interface, std::regex("stream"), "former_stream");
    array.interface = std::regex_replace(array.interface, std::regex(R"("data": ?\[\d+)"),
                                         R"("data":[)" + std::to_string(uintptr_t(array.cells.data())));
    return array;
}

HostArray on_host(Text interface) { return is_on_device(interface) ? fetch(interface) : HostArray{interface, {}}; }

void release_margins(State& state) {
    // CUDA's runtime, which a real build uses, enters the primary context on whichever thread frees a booster.
    void* context;
    if (state.margins && cuDevicePrimaryCtxRetain(&context, 0) == SUCCESS && cuCtxPushCurrent_v2(context) == SUCCESS) {
        if (cuCtxSynchronize() == SUCCESS) cuMemFree_v2(state.margins);
        cuCtxPopCurrent_v2(&context);
    }
    state.margins = state.margin_bytes = 0;
}

void forget(Handle handle) {
    std::lock_guard guard(lock);
    states.erase(handle);
}

// Like a real build, this falls back to the CPU for a card that does not exist.
void choose_device(Handle booster, const std::string& device) {
    state_of(booster).is_on_cuda = device == "cuda" || device == "cuda:0";
}

}  // namespace

extern "C" {

int XGDMatrixCreateFromDense(Text, Text, Handle*);
int XGProxyDMatrixSetDataDense(Handle, Text);
int XGBoosterPredictFromDense(Handle, Text, Text, Handle, const u64**, u64*, const float**);

Text XGBGetLastError() {
    thread_local std::string reported;
    if (last_refusal.empty()) return REAL(XGBGetLastError)();
    reported = std::move(last_refusal);
    last_refusal.clear();
    return reported.c_str();
}

int XGBuildInfo(Text* info) { return *info = R"({"USE_CUDA": true, "CUDA_VERSION": [12, 0]})", 0; }

int XGBoosterSetParam(Handle booster, Text name, Text value) {
    bool is_device = name == std::string("device");
    if (is_device) choose_device(booster, value);
    return REAL(XGBoosterSetParam)(booster, name, is_device ? "cpu" : value);
}

#ifdef HAS_SET_PARAMS
int XGBoosterSetParams(Handle booster, Text all) {
    const std::regex pair(R"re(\["device", ?"([^"]*)"\])re");
    if (std::cmatch found; std::regex_search(all, found, pair)) choose_device(booster, found[1]);
    return REAL(XGBoosterSetParams)(booster, std::regex_replace(all, pair, R"(["device","cpu"])").c_str());
}
#endif

int XGBoosterSaveJsonConfig(Handle booster, u64* length, Text* text) {
    thread_local std::string config;
    int status = REAL(XGBoosterSaveJsonConfig)(booster, length, text);
    if (status != 0 || !state_of(booster).is_on_cuda) return status;
    config = std::regex_replace(std::string(*text, *length), std::regex(R"("device":"cpu")"), R"("device":"cuda:0")");
    return *length = config.size(), *text = config.c_str(), 0;
}

int XGDMatrixCreateFromCudaArrayInterface(Text array, Text config, Handle* matrix) {
    return guarded([&] { return REAL(XGDMatrixCreateFromDense)(fetch(array).interface.c_str(), config, matrix); });
}

int XGProxyDMatrixSetDataCudaArrayInterface(Handle proxy, Text array) {
    return guarded([&] {
        // A proxy only refers to its data, so the copy must last as long as it does.
        const HostArray& batch = state_of(proxy).batch = fetch(array);
        return REAL(XGProxyDMatrixSetDataDense)(proxy, batch.interface.c_str());
    });
}

int XGDMatrixSetInfoFromInterface(Handle matrix, Text field, Text array) {
    return guarded([&] {
        return REAL(XGDMatrixSetInfoFromInterface)(matrix, field, on_host(array).interface.c_str());
    });
}

int XGBoosterTrainOneIter(Handle booster, Handle matrix, int round, Text grad, Text hess) {
    return guarded([&] {
        return REAL(XGBoosterTrainOneIter)(booster, matrix, round, on_host(grad).interface.c_str(),
                                           on_host(hess).interface.c_str());
    });
}

// As in a real build, the result is queued on this thread's stream, in a buffer that the next call writes over.
int XGBoosterPredictFromCudaArray(Handle booster, Text array, Text config, Handle proxy, const u64** shape,
                                  u64* dimensions, const float** result) {
    return guarded([&] {
        State& state = state_of(booster);
        if (!state.is_on_cuda) throw Refusal{"the booster is not on the device that holds the array"};
        auto [rows, columns] = numbers(array, "shape");
        if (rows * columns > UINT32_MAX) throw Refusal{"a real build would index these cells in 32 bits, and be wrong"};
        const float* margins;
        HostArray features = fetch(array);
        int status = REAL(XGBoosterPredictFromDense)(booster, features.interface.c_str(), config, proxy, shape,
                                                     dimensions, &margins);
        if (status != 0) return status;
        u64 bytes = sizeof(float);
        for (u64 at = 0; at < *dimensions; at++) bytes *= (*shape)[at];
        if (bytes > state.margin_bytes) {
            release_margins(state);
            check(cuMemAlloc_v2(&state.margins, bytes));
            state.margin_bytes = bytes;
        }
        check(cuMemcpyHtoDAsync_v2(state.margins, margins, bytes, PER_THREAD_STREAM));
        return *result = reinterpret_cast<const float*>(state.margins), 0;
    });
}

int XGDMatrixFree(Handle matrix) { return forget(matrix), REAL(XGDMatrixFree)(matrix); }

int XGBoosterFree(Handle booster) {
    release_margins(state_of(booster));
    return forget(booster), REAL(XGBoosterFree)(booster);
}

}  // extern "C"
