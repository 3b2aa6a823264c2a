// Joins ggml's list of extra buffer types. Its members are offered each weight as a model loads, and
// each operation on the threads of ggml's own pool. Every decision is made in Rust.

#include "traits.h"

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
    bool (*plan)(const ggml_tensor * op, int threads, size_t * work);
    bool (*compute)(const ggml_tensor * op, const ggml_compute_params * params);
    void (*write)(ggml_backend_buffer_t, ggml_tensor *, const void * data, size_t offset, size_t size);
    void (*read)(ggml_backend_buffer_t, const ggml_tensor *, void * data, size_t offset, size_t size);
};

namespace {

snapserve_callbacks callbacks;
decltype(&ggml_barrier) barrier;

struct hook : ggml::cpu::extra_buffer_type, ggml::cpu::tensor_traits {
    bool supports_op(ggml_backend_dev_t, const ggml_tensor * op) override { return callbacks.supports(op); }

    ggml::cpu::tensor_traits * get_tensor_traits(const ggml_tensor *) override { return this; }

    bool work_size(int threads, const ggml_tensor * op, size_t & size) override {
        return callbacks.plan(op, threads, &size);
    }

    bool compute_forward(ggml_compute_params * params, ggml_tensor * op) override {
        return callbacks.compute(op, params);
    }
};

std::vector<ggml_backend_buffer_type_t> * find_list([[maybe_unused]] ggml_backend_dev_t cpu) {
#if !defined(SNAPSERVE_DYNAMIC)
    barrier = ggml_barrier;
    return &ggml_backend_cpu_get_extra_buffer_types();
#elif defined(_WIN32)
    // deploy/cmake/cpu_exports.cpp adds these two functions to each CPU module.
    HMODULE module = nullptr;
    if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<LPCWSTR>(cpu->iface.get_name),
                           &module) == 0) {
        return nullptr;
    }
    using list_function = std::vector<ggml_backend_buffer_type_t> * (*) ();
    barrier             = reinterpret_cast<decltype(barrier)>(GetProcAddress(module, "snapserve_cpu_barrier"));
    const auto list     = reinterpret_cast<list_function>(GetProcAddress(module, "snapserve_cpu_buffer_types"));
    return barrier != nullptr && list != nullptr ? list() : nullptr;
#else
    // ggml opens the module with RTLD_LOCAL, so its symbols are found only through its own handle.
    Dl_info info;
    if (dladdr(reinterpret_cast<void *>(cpu->iface.get_name), &info) == 0) {
        return nullptr;
    }
    void * module = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    if (module == nullptr) {
        return nullptr;
    }
    barrier         = reinterpret_cast<decltype(barrier)>(dlsym(module, "ggml_barrier"));
    const auto list = reinterpret_cast<decltype(&ggml_backend_cpu_get_extra_buffer_types)>(
        dlsym(module, "_Z39ggml_backend_cpu_get_extra_buffer_typesv"));
    return barrier != nullptr && list != nullptr ? &list() : nullptr;
#endif
}

}  // namespace

extern "C" {

// Goes ahead of ggml's own repacking. Call it once, before any model is opened: ggml copies the list then.
ggml_backend_buffer_type_t snapserve_hook(snapserve_callbacks given) noexcept {
    static hook                     instance;
    static ggml_backend_buffer_type type = {};

    type.device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    auto * list = find_list(type.device);
    if (list == nullptr) {
        return nullptr;
    }
    callbacks                = given;
    type.context             = static_cast<ggml::cpu::extra_buffer_type *>(&instance);
    type.iface.get_name      = [](ggml_backend_buffer_type_t) { return "CPU_SNAPSERVE"; };
    type.iface.get_alignment = ggml_backend_cpu_buffer_type()->iface.get_alignment;
    type.iface.alloc_buffer  = [](ggml_backend_buffer_type_t own, size_t size) {
        ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
        if (buffer != nullptr) {
            buffer->buft             = own;
            buffer->iface.set_tensor = callbacks.write;
            buffer->iface.get_tensor = callbacks.read;
            buffer->iface.cpy_tensor = nullptr;
        }
        return buffer;
    };
    list->insert(list->begin(), &type);
    return &type;
}

void snapserve_barrier(ggml_threadpool * pool) {
    barrier(pool);
}
}
