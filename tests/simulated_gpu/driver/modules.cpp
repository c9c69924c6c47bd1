// Loads PTX, and checks and queues launches. The build defines SOURCES and CACHE, which are folders.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <fstream>

#include "driver.h"

struct Function {
    const Kernel* kernel;
    u32 most_dynamic_shared_bytes;
    u64 launches = 0;
};

namespace {

constexpr u32 USUAL_SHARED_BYTES = 48 << 10;
constexpr int MOST_DYNAMIC_SHARED_BYTES = 8;

struct Module { std::deque<Function> functions; };

std::deque<Module> modules;

// The path of the PTX as a shared library, which is built unless the cache has it.
std::string library_for(const std::string& ptx) {
    std::string library = CACHE "/module-" + std::to_string(std::hash<std::string>()(ptx)) + ".so";
    if (access(library.c_str(), R_OK) == 0) return library;
    std::string source = library + "." + std::to_string(getpid()) + ".ptx";
    std::ofstream(source) << ptx;
    const char* command[] = {"python3", "-B", SOURCES "/build.py", source.c_str(), library.c_str(), nullptr};
    pid_t child;
    if (posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char**>(command), environ) == 0) {
        while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {}
    }
    unlink(source.c_str());
    return library;
}

}  // namespace

std::function<void()> launching(Function* function, Shape shape, void** parameters, void** extra) {
    auto [blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes] = shape;
    const Kernel& kernel = *function->kernel;
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || extra) {
        fail(INVALID_VALUE, "only launches of one dimension, with a list of parameters, are simulated");
    }
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > kernel.most_threads) {
        fail(INVALID_VALUE, "%s cannot have %u blocks of %u threads", kernel.name, blocks, threads);
    }
    if (shared_bytes > function->most_dynamic_shared_bytes) {
        fail(INVALID_VALUE, "%s has not opted in to %u bytes of shared memory", kernel.name, shared_bytes);
    }
    Launch launch = {&kernel, blocks, threads, kernel.static_shared_bytes + shared_bytes, {}};
    for (u32 at = 0; at < kernel.parameter_count; at++) {
        auto [offset, bytes] = kernel.parameters[at];
        launch.parameters.resize(offset + bytes);
        memcpy(&launch.parameters[offset], parameters[at], bytes);
    }
    return [launch, function]() mutable {
        if (settings().recording && function->launches++ < 2) record(launch);
        if (!settings().has_dead_kernels) run(launch);
    };
}

extern "C" {

Status cuModuleLoadData(Module** module, const char* ptx) {
    return call(__func__, Needs::Context, [&] {
        void* library = dlopen(library_for(ptx).c_str(), RTLD_NOW);
        if (!library) fail(INVALID_PTX, "the PTX could not be translated");
        *module = &modules.emplace_back();
        for (auto kernel = static_cast<const Kernel*>(dlsym(library, "kernels")); kernel->name; kernel++) {
            if (kernel->static_shared_bytes > USUAL_SHARED_BYTES) {
                fail(INVALID_PTX, "%s declares too much shared memory", kernel->name);
            }
            (*module)->functions.push_back({kernel, USUAL_SHARED_BYTES - kernel->static_shared_bytes});
        }
    });
}

Status cuModuleGetFunction(Function** out, Module* module, const char* name) {
    return call(__func__, Needs::Context, [&] {
        for (Function& function : module->functions) {
            if (strcmp(function.kernel->name, name) == 0) return void(*out = &function);
        }
        fail(NOT_FOUND, "the module has no kernel %s", name);
    });
}

Status cuFuncSetAttribute(Function* function, int attribute, int value) {
    return call(__func__, Needs::Context, [&] {
        if (attribute != MOST_DYNAMIC_SHARED_BYTES) fail(INVALID_VALUE, "the attribute %d is not simulated", attribute);
        if (value < 0 || value + function->kernel->static_shared_bytes > settings().shared_bytes) {
            fail(INVALID_VALUE, "a block of this card cannot have %d bytes of shared memory", value);
        }
        function->most_dynamic_shared_bytes = value;
    });
}

Status cuLaunchKernel(Function* function, u32 blocks, u32 grid_y, u32 grid_z, u32 threads, u32 block_y, u32 block_z,
                      u32 shared_bytes, StreamHandle stream, void** parameters, void** extra) {
    return call(__func__, Needs::Context, [&] {
        Shape shape = {blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes};
        enqueue(stream, launching(function, shape, parameters, extra));
        counts.launches++;
    });
}

}  // extern "C"
