// Compiled into ggml's CPU modules for Windows. A DLL exports only what is marked, and the hook for our
// kernels (src/worker/llama/hook/hook.cpp) needs these two functions of ggml's.

#include "traits.h"

extern "C" {

GGML_BACKEND_API void snapserve_cpu_barrier(ggml_threadpool * pool);
GGML_BACKEND_API std::vector<ggml_backend_buffer_type_t> * snapserve_cpu_buffer_types();

void snapserve_cpu_barrier(ggml_threadpool * pool) {
    ggml_barrier(pool);
}

std::vector<ggml_backend_buffer_type_t> * snapserve_cpu_buffer_types() {
    return &ggml_backend_cpu_get_extra_buffer_types();
}
}
