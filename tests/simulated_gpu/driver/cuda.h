// The part of CUDA's driver interface that is simulated, under NVIDIA's names and numbers.
#pragma once

#include <cstddef>

#include "ptx/kernel.h"

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719,
};

using StreamHandle = uintptr_t;
constexpr StreamHandle LEGACY_STREAM = 1, PER_THREAD_STREAM = 2;
constexpr int POINTER_DEVICE_ORDINAL = 9;

// The calls that the XGBoost shim makes.
extern "C" {
Status cuCtxPopCurrent_v2(void** context);
Status cuCtxPushCurrent_v2(void* context);
Status cuCtxSynchronize();
Status cuDevicePrimaryCtxRetain(void** context, int device);
Status cuGetErrorString(Status status, const char** text);
Status cuMemAlloc_v2(u64* address, size_t bytes);
Status cuMemFree_v2(u64 address);
Status cuMemcpyDtoHAsync_v2(void* to, u64 from, size_t bytes, StreamHandle stream);
Status cuMemcpyHtoDAsync_v2(u64 to, const void* from, size_t bytes, StreamHandle stream);
Status cuPointerGetAttribute(void* out, int attribute, u64 address);
Status cuStreamSynchronize(StreamHandle stream);
}
