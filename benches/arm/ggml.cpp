// ggml's side of the model: runs the matmuls that its arguments name, with a call of `mark` around each.
// Each argument is FORMAT,ROWS,COLUMNS,TOKENS. Weights are repacked where ggml can do that, as in a model.

#include "ggml-alloc.h"
#include "ggml-cpu.h"

#include <strings.h>

#include <sstream>
#include <string>
#include <vector>

ggml_backend_buffer_type_t ggml_backend_cpu_repack_buffer_type();

extern "C" [[gnu::noinline]] void mark() {
    asm volatile("");
}

namespace {

ggml_type type_named(const std::string & name) {
    int type = 0;
    while (strcasecmp(ggml_type_name(ggml_type(type)), name.c_str()) != 0) {
        type++;
    }
    return ggml_type(type);
}

void run(ggml_backend_t backend, ggml_type type, int rows, int columns, int tokens) {
    ggml_context * context = ggml_init({ 1U << 20U, nullptr, true });
    ggml_tensor *  weights = ggml_new_tensor_2d(context, type, columns, rows);
    ggml_tensor *  inputs  = ggml_new_tensor_2d(context, GGML_TYPE_F32, columns, tokens);
    ggml_tensor *  product = ggml_mul_mat(context, weights, inputs);

    ggml_backend_buffer_t repacked =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_repack_buffer_type(), ggml_nbytes(weights));
    weights->buffer        = repacked;
    const bool is_repacked = ggml_backend_supports_op(backend, product);
    weights->buffer        = nullptr;
    if (is_repacked) {
        ggml_backend_tensor_alloc(repacked, weights, ggml_backend_buffer_get_base(repacked));
    }
    ggml_backend_alloc_ctx_tensors(context, backend);
    // No branch depends on the numbers.
    for (ggml_tensor * tensor : { weights, inputs }) {
        const std::vector<char> bytes(ggml_nbytes(tensor), 0x3c);
        ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    }

    ggml_cgraph * graph = ggml_new_graph_custom(context, 4, false);
    ggml_build_forward_expand(graph, product);
    // The first time allocates scratch memory.
    ggml_backend_graph_compute(backend, graph);
    mark();
    ggml_backend_graph_compute(backend, graph);
    mark();
}

}  // namespace

int main(int count, char ** arguments) {
    ggml_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend, 1);
    for (int index = 1; index < count; index++) {
        std::istringstream fields(arguments[index]);
        std::string        name;
        int                rows    = 0;
        int                columns = 0;
        int                tokens  = 0;
        char               comma   = 0;
        std::getline(fields, name, ',') >> rows >> comma >> columns >> comma >> tokens;
        run(backend, type_named(name), rows, columns, tokens);
    }
}
