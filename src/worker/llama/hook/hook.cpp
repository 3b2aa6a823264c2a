// Joins ggml's list of extra buffer types, whose members are offered each weight as a model loads, and
// takes over the CPU backend's computing of graphs. Every decision is made in Rust.

#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "traits.h"

#ifdef __linux__
#    include <sys/mman.h>
#    include <unistd.h>
#endif

#ifdef SNAPSERVE_DYNAMIC
#    ifdef _WIN32
#        include <windows.h>
#    else
#        include <dlfcn.h>
#    endif

// The CPU's module has these too, and nothing links against it.
ggml::cpu::tensor_traits::~tensor_traits()         = default;
ggml::cpu::extra_buffer_type::~extra_buffer_type() = default;
#endif

struct snapserve_callbacks {
    bool (*supports)(const ggml_tensor * op);
    size_t (*packed_size)(ggml_backend_buffer_type_t, const ggml_tensor *);
    void (*write)(ggml_backend_buffer_t, ggml_tensor *, const void * data, size_t offset, size_t size);
    void (*read)(ggml_backend_buffer_t, const ggml_tensor *, void * data, size_t offset, size_t size);
    // False if the graph is left to ggml.
    bool (*compute)(ggml_cgraph * graph, int threads);
};

// Some of a graph's nodes, one after another.
struct snapserve_nodes {
    const ggml_cgraph * graph;
    int                 first;
    int                 count;
};

// One thread's part of a node, and the pool at whose barrier the parts meet.
struct snapserve_share {
    int               index;
    int               count;
    ggml_threadpool * pool;
};

namespace {

snapserve_callbacks      callbacks;
ggml_backend_buffer_type buffer_type;

using buffer_types = std::vector<ggml_backend_buffer_type_t>;
buffer_types *                extra_buffer_types;
decltype(&ggml_graph_plan)    graph_plan;
decltype(&ggml_graph_compute) graph_compute;

thread_local const snapserve_share * current_share = nullptr;

struct hook : ggml::cpu::extra_buffer_type, ggml::cpu::tensor_traits {
    bool supports_op(ggml_backend_dev_t, const ggml_tensor * op) override { return callbacks.supports(op); }

    ggml::cpu::tensor_traits * get_tensor_traits(const ggml_tensor *) override { return this; }

    bool work_size(int, const ggml_tensor *, size_t &) override { return false; }

    // ggml goes on to compute the node, as the thread that this says it is.
    bool compute_forward(ggml_compute_params * params, ggml_tensor *) override {
        if (current_share != nullptr) {
            params->ith        = current_share->index;
            params->nth        = current_share->count;
            params->threadpool = current_share->pool;
        }
        return false;
    }
};

bool find_functions([[maybe_unused]] ggml_backend_dev_t cpu) {
#ifndef SNAPSERVE_DYNAMIC
    extra_buffer_types = &ggml_backend_cpu_get_extra_buffer_types();
    graph_plan         = ggml_graph_plan;
    graph_compute      = ggml_graph_compute;
    return true;
#else
#    ifdef _WIN32
    HMODULE module = nullptr;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<LPCWSTR>(cpu->iface.get_name), &module);
    const auto find = [&](const char * name) { return GetProcAddress(module, name); };
    // deploy/cmake/cpu_exports.cpp adds this function to each CPU module.
    const char * list_name = "snapserve_cpu_buffer_types";
#    else
    // ggml opens the module with RTLD_LOCAL, so its symbols are found only through its own handle.
    Dl_info    info;
    const bool has_file = dladdr(reinterpret_cast<void *>(cpu->iface.get_name), &info) != 0;
    void *     module   = has_file ? dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD) : nullptr;
    const auto find     = [&](const char * name) { return dlsym(module, name); };
    const char * list_name = "_Z39ggml_backend_cpu_get_extra_buffer_typesv";
#    endif
    if (module == nullptr) {
        return false;
    }
    const auto list    = reinterpret_cast<buffer_types * (*) ()>(find(list_name));
    extra_buffer_types = list == nullptr ? nullptr : list();
    graph_plan         = reinterpret_cast<decltype(graph_plan)>(find("ggml_graph_plan"));
    graph_compute      = reinterpret_cast<decltype(graph_compute)>(find("ggml_graph_compute"));
    return extra_buffer_types != nullptr && graph_plan != nullptr && graph_compute != nullptr;
#endif
}

void take_over_graphs(ggml_backend_dev_t cpu) {
    static const auto init_backend = cpu->iface.init_backend;

    cpu->iface.init_backend = [](ggml_backend_dev_t device, const char * params) {
        ggml_backend_t backend = init_backend(device, params);
        if (backend != nullptr) {
            static const auto own        = backend->iface.graph_compute;
            backend->iface.graph_compute = [](ggml_backend_t self, ggml_cgraph * graph) {
                // The backend's context begins with its number of threads.
                const int threads = *static_cast<const int *>(self->context);
                return callbacks.compute(graph, threads) ? GGML_STATUS_SUCCESS : own(self, graph);
            };
        }
        return backend;
    };
}

// A step reads all the weights, and with small pages waits for their translation too.
void prefer_huge_pages([[maybe_unused]] ggml_backend_buffer_t buffer) {
#ifdef __linux__
    char *       base = static_cast<char *>(ggml_backend_buffer_get_base(buffer));
    const size_t head = reinterpret_cast<uintptr_t>(base) % sysconf(_SC_PAGESIZE);
    madvise(base - head, head + buffer->size, MADV_HUGEPAGE);
#endif
}

ggml_backend_buffer_t make_ours(ggml_backend_buffer_t buffer) {
    if (buffer != nullptr) {
        buffer->buft             = &buffer_type;
        buffer->iface.set_tensor = callbacks.write;
        buffer->iface.get_tensor = callbacks.read;
        buffer->iface.cpy_tensor = nullptr;
        prefer_huge_pages(buffer);
    }
    return buffer;
}

ggml_cgraph view_of(const snapserve_nodes * nodes) {
    ggml_cgraph view = *nodes->graph;
    view.nodes += nodes->first;
    view.n_nodes = nodes->count;
    return view;
}

}  // namespace

extern "C" {

// Goes ahead of ggml's own repacking. Call it once, before any model is opened: ggml copies the list then.
ggml_backend_buffer_type_t snapserve_hook(snapserve_callbacks given) noexcept {
    static hook instance;

    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    if (!find_functions(cpu)) {
        return nullptr;
    }
    callbacks                        = given;
    buffer_type.device               = cpu;
    buffer_type.context              = static_cast<ggml::cpu::extra_buffer_type *>(&instance);
    buffer_type.iface.get_name       = [](ggml_backend_buffer_type_t) { return "CPU_SNAPSERVE"; };
    buffer_type.iface.get_alignment  = [](ggml_backend_buffer_type_t) -> size_t { return 64; };
    buffer_type.iface.get_alloc_size = callbacks.packed_size;
    buffer_type.iface.alloc_buffer   = [](ggml_backend_buffer_type_t, size_t size) {
        return make_ours(ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size));
    };
    extra_buffer_types->insert(extra_buffer_types->begin(), &buffer_type);
    take_over_graphs(cpu);
    return &buffer_type;
}

// A buffer of weights that are in memory already. It does not free that.
ggml_backend_buffer_t snapserve_weights_at(void * start, size_t size, bool are_packed) noexcept {
    ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(start, size);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    return are_packed ? make_ours(buffer) : buffer;
}

// Whether nothing but the next node needs a node's result.
bool snapserve_only_feeds_next(const ggml_cgraph * graph, int index) noexcept {
    if (index + 1 >= graph->n_nodes) {
        return false;
    }
    const ggml_op ops[] = { graph->nodes[index]->op, graph->nodes[index + 1]->op };
    return ggml_can_fuse(graph, index, ops, 2);
}

// The bytes of scratch memory that ggml's threads need for some nodes.
size_t snapserve_ggml_work(const snapserve_nodes * nodes, int threads) noexcept {
    const ggml_cgraph view = view_of(nodes);
    return graph_plan(&view, threads, nullptr).work_size;
}

// Has ggml compute some nodes with a pool. If there is a `share`, there is one node and one thread.
void snapserve_ggml_compute(const snapserve_nodes * nodes, const ggml_cplan * plan, const snapserve_share * share) noexcept {
    ggml_cgraph view = view_of(nodes);
    ggml_cplan  own  = *plan;
    current_share    = share;
    graph_compute(&view, &own);
    current_share = nullptr;
}
}
