// Compiled into ggml's CPU modules for Windows. A DLL exports only what is marked, and the hook for our
// kernels (src/worker/llama/hook/hook.cpp) needs ggml's list of buffer types.

#include "traits.h"

extern "C" {

GGML_BACKEND_API std::vector<ggml_backend_buffer_type_t> * snapserve_cpu_buffer_types();

std::vector<ggml_backend_buffer_type_t> * snapserve_cpu_buffer_types() {
    return &ggml_backend_cpu_get_extra_buffer_types();
}
}
