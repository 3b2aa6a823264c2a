// A C face for the parts of llama.cpp that are C++ only. No exception leaves this file: one that
// reached Rust would end the process.

#include "chat.h"
#include "llama-ext.h"

#include <algorithm>
#include <exception>
#include <map>
#include <stdexcept>
#include <string>

// Takes a call's text: its result, or the reason that it failed.
struct snapserve_sink {
    void * target;
    void (*write)(void * target, const char * text, size_t length);
};

namespace {

template <typename Call> bool guarded(snapserve_sink sink, Call call) noexcept {
    std::string text;
    bool        ok = false;
    try {
        text = call();
        ok   = true;
    } catch (const std::exception & error) {
        text = error.what();
    } catch (...) {
        text = "unknown C++ exception";
    }
    sink.write(sink.target, text.data(), text.size());
    return ok;
}

bool falls_back(const llama_model * model, const ggml_tensor * node) {
    // Views compute nothing, and llama.cpp always looks tokens up on the CPU.
    if (node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_PERMUTE ||
        node->op == GGML_OP_TRANSPOSE) {
        return false;
    }
    if (node->op == GGML_OP_GET_ROWS && std::string(node->src[0]->name).find("token_embd") != std::string::npos) {
        return false;
    }
    for (int device = 0; device < llama_model_n_devices(model); device++) {
        if (ggml_backend_dev_supports_op(llama_model_get_device(model, device), node)) {
            return false;
        }
    }
    return true;
}

std::string describe(const ggml_tensor * node) {
    const ggml_tensor * operand = node->src[0];
    const bool has_weights = operand != nullptr && std::string(operand->name).find(".weight") != std::string::npos;
    return ggml_op_desc(node) + (has_weights ? " of " + std::string(ggml_type_name(operand->type)) + " weights" : "");
}

}  // namespace

extern "C" {

bool snapserve_template_new(const llama_model * model, common_chat_templates ** out, snapserve_sink sink) {
    return guarded(sink, [&] {
        *out = common_chat_templates_init(model, "").release();
        return std::string();
    });
}

void snapserve_template_free(common_chat_templates * templates) {
    common_chat_templates_free(templates);
}

// Takes OpenAI messages as JSON, and gives {"prompt": "...", "stop": ["..."]}.
bool snapserve_template_render(const common_chat_templates * templates,
                               const char *                  messages,
                               size_t                        length,
                               snapserve_sink                sink) {
    return guarded(sink, [&] {
        common_chat_templates_inputs inputs;
        inputs.messages = common_chat_msgs_parse_oaicompat(common_json::parse(std::string(messages, length)));

        const common_chat_params rendered = common_chat_templates_apply(templates, inputs);
        return common_json{ { "prompt", rendered.prompt }, { "stop", rendered.additional_stops } }.dump();
    });
}

// The bytes of the context's weights, cache and compute buffers, allocated or only planned.
bool snapserve_context_bytes(const llama_context * context, size_t * out, snapserve_sink sink) {
    return guarded(sink, [&] {
        *out = 0;
        for (const auto & [buffer_type, memory] : llama_get_memory_breakdown(context)) {
            *out += memory.total();
        }
        return std::string();
    });
}

// A line for each kind of operation that none of the model's devices supports, with its count.
bool snapserve_fallbacks(llama_context * context, snapserve_sink sink) {
    return guarded(sink, [&] {
        std::map<std::string, int> most;
        for (const uint32_t tokens : { 1U, llama_n_ubatch(context) }) {
            ggml_cgraph * graph = llama_graph_reserve(context, tokens, 1, 1);
            if (graph == nullptr) {
                throw std::runtime_error("cannot allocate the compute buffers");
            }
            std::map<std::string, int> counts;
            for (int index = 0; index < ggml_graph_n_nodes(graph); index++) {
                const ggml_tensor * node = ggml_graph_node(graph, index);
                if (falls_back(llama_get_model(context), node)) {
                    const std::string kind = describe(node);
                    most[kind]             = std::max(most[kind], ++counts[kind]);
                }
            }
        }
        std::string lines;
        for (const auto & [kind, count] : most) {
            lines += kind + " (" + std::to_string(count) + ")\n";
        }
        return lines;
    });
}
}
