// Graphs of kernels and fills. Only a chain is simulated, in which each node depends on the one before it.
#include <map>

#include "driver.h"

namespace {

struct Graph {
    std::vector<std::function<void()>> nodes;
    u64 kernels = 0;
    bool is_executable = false;
};

struct KernelNode {
    Function* function;
    Shape shape;
    void **parameters, **extra;
};
struct FillNode {
    u64 to, pitch;
    u32 value, element_bytes;
    u64 width, height;
};

std::map<uintptr_t, Graph> graphs;
uintptr_t last_graph;

Graph& graph_of(uintptr_t handle, bool is_executable) {
    if (!graphs.count(handle) || graphs[handle].is_executable != is_executable) {
        fail(INVALID_VALUE, "%#lx is not that kind of graph", handle);
    }
    return graphs[handle];
}

// A node's handle is its place in the chain, from 1.
uintptr_t append(Graph& graph, const uintptr_t* before, size_t count, std::function<void()> work) {
    if (count > 1 || (count == 1 ? *before : 0) != graph.nodes.size()) {
        fail(INVALID_VALUE, "a node does not wait for the last one, so the two could run at once");
    }
    graph.nodes.push_back(std::move(work));
    return graph.nodes.size();
}

}  // namespace

extern "C" {

Status cuGraphCreate(uintptr_t* graph, unsigned) {
    return call(__func__, Needs::Context, [&] { graphs[*graph = ++last_graph]; });
}

Status cuGraphAddKernelNode_v2(uintptr_t* node, uintptr_t handle, const uintptr_t* before, size_t count,
                               const KernelNode* kernel) {
    return call(__func__, Needs::Context, [&] {
        Graph& graph = graph_of(handle, false);
        auto work = launching(kernel->function, kernel->shape, kernel->parameters, kernel->extra);
        *node = append(graph, before, count, work), graph.kernels++;
    });
}

Status cuGraphAddMemsetNode(uintptr_t* node, uintptr_t handle, const uintptr_t* before, size_t count,
                            const FillNode* fill, void*) {
    return call(__func__, Needs::Context, [&] {
        if (fill->value != 0 || fill->height != 1) fail(INVALID_VALUE, "only a row of zeros is simulated");
        if (fill->to % fill->element_bytes != 0) fail(INVALID_VALUE, "the range is not aligned to its elements");
        *node = append(graph_of(handle, false), before, count, filling(fill->to, 0, fill->width * fill->element_bytes));
    });
}

Status cuGraphInstantiateWithFlags(uintptr_t* executable, uintptr_t handle, u64) {
    return call(__func__, Needs::Context, [&] {
        (graphs[*executable = ++last_graph] = graph_of(handle, false)).is_executable = true;
    });
}

Status cuGraphLaunch(uintptr_t handle, StreamHandle stream) {
    return call(__func__, Needs::Context, [&] {
        const Graph& graph = graph_of(handle, true);
        for (const auto& work : graph.nodes) enqueue(stream, work);
        counts.launches += graph.kernels, counts.graph_launches++;
    });
}

Status cuGraphDestroy(uintptr_t handle) {
    return call(__func__, Needs::Context, [&] { graph_of(handle, false), graphs.erase(handle); });
}

Status cuGraphExecDestroy(uintptr_t handle) {
    return call(__func__, Needs::Context, [&] { graph_of(handle, true), graphs.erase(handle); });
}

}  // extern "C"
