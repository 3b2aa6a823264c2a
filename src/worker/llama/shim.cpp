// A C face for the parts of llama.cpp that are C++ only.

#include "chat.h"
#include "ggml-backend-impl.h"
#include "guarded.h"
#include "llama-ext.h"
#include "llama-model.h"
#include "log.h"
#include "mtmd.h"

#ifdef __linux__
#    include <sys/mman.h>
#    include <unistd.h>
#endif

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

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

common_chat_templates_inputs to_inputs(const common_json & json) {
    common_chat_templates_inputs inputs;
    inputs.messages            = common_chat_msgs_parse_oaicompat(json.at("messages"));
    inputs.tools               = common_chat_tools_parse_oaicompat(json.value("tools", common_json::array()));
    inputs.tool_choice         = common_chat_tool_choice_parse_oaicompat(json.value("choice", "none"));
    inputs.parallel_tool_calls = json.value("parallel", false);
    inputs.enable_thinking     = json.value("think", true);
    inputs.reasoning_format    = json.value("inline", false) ? COMMON_REASONING_FORMAT_NONE : COMMON_REASONING_FORMAT_AUTO;
    if (json.value("continue", false)) {
        inputs.continue_final_message = COMMON_CHAT_CONTINUATION_AUTO;
    }
    const common_json variables = json.value("variables", common_json::object());
    for (const auto & variable : variables.items()) {
        inputs.chat_template_kwargs[variable.key()] = variable.value().dump();
    }
    return inputs;
}

std::string to_pattern(const common_grammar_trigger & trigger) {
    switch (trigger.type) {
        case COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN:
            return trigger.value;
        case COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN_FULL:
            return "^(?:" + trigger.value + ")$";
        default:
            return regex_escape(trigger.value);
    }
}

common_json to_json(const common_chat_params & rendered) {
    common_json json = {
        { "prompt",            rendered.prompt                },
        { "stop",              rendered.additional_stops      },
        { "generation_prompt", rendered.generation_prompt     },
        { "grammar",           rendered.grammar               },
        { "triggers",          common_json::array()           },
        { "thinking_start",    rendered.thinking_start_tag    },
        { "thinking_ends",     rendered.thinking_end_tags     },
        { "preserved",         rendered.preserved_tokens      },
    };
    for (const common_grammar_trigger & trigger : rendered.grammar_triggers) {
        if (rendered.grammar_lazy) {
            json["triggers"].push_back(to_pattern(trigger));
        }
        if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_WORD && !json.contains("call_marker")) {
            json["call_marker"] = trigger.value;
        }
    }
    json["syntax"] = common_json{
        { "format",            static_cast<int>(rendered.format) },
        { "generation_prompt", rendered.generation_prompt        },
        { "parser",            rendered.parser                   },
    }.dump();
    return json;
}

}  // namespace

extern "C" {

// The model's template, or with no model the one in `source`.
bool snapserve_template_new(const llama_model * model, const char * source, common_chat_templates ** out, snapserve_sink sink) {
    return guarded(sink, [&] {
        *out = common_chat_templates_init(model, source).release();
        common_json abilities = common_json::object();
        for (const auto & [name, has] : common_chat_templates_get_caps(*out)) {
            abilities[name] = has;
        }
        return abilities.dump();
    });
}

void snapserve_template_free(common_chat_templates * templates) {
    common_chat_templates_free(templates);
}

// JSON in and out: see to_inputs and to_json.
bool snapserve_template_render(const common_chat_templates * templates,
                               const char *                  inputs,
                               size_t                        length,
                               snapserve_sink                sink) {
    return guarded(sink, [&] {
        const common_json json = common_json::parse(std::string(inputs, length));
        return to_json(common_chat_templates_apply(templates, to_inputs(json))).dump();
    });
}

// Takes the "syntax" that a template was rendered with.
bool snapserve_parser_new(const char * syntax, size_t length, common_chat_parser_params ** out, snapserve_sink sink) {
    return guarded(sink, [&] {
        // It would log a reply that it cannot parse.
        common_log_set_verbosity_thold(-1);
        const common_json json    = common_json::parse(std::string(syntax, length));
        auto              params  = std::make_unique<common_chat_parser_params>();
        params->format            = static_cast<common_chat_format>(json.at("format").get<int>());
        params->generation_prompt = json.at("generation_prompt").get<std::string>();
        params->parser.load(json.at("parser").get<std::string>());
        *out = params.release();
        return std::string();
    });
}

void snapserve_parser_free(common_chat_parser_params * params) {
    delete params;
}

// Gives {"reasoning": "...", "content": "...", "calls": [["name", "arguments"]]}.
bool snapserve_parse(const common_chat_parser_params * params, const char * text, size_t length, bool lenient, snapserve_sink sink) {
    return guarded(sink, [&] {
        const common_chat_msg reply = common_chat_parse(std::string(text, length), lenient, *params);
        common_json           calls = common_json::array();
        for (const common_chat_tool_call & call : reply.tool_calls) {
            calls.push_back(std::vector<std::string>{ call.name, call.arguments });
        }
        return common_json{ { "reasoning", reply.reasoning_content }, { "content", reply.content }, { "calls", calls } }.dump();
    });
}

// A lazy grammar throws if the text that triggers it does not fit it.
bool snapserve_accept(llama_sampler * grammar, llama_token token, snapserve_sink sink) {
    return guarded(sink, [&] {
        llama_sampler_accept(grammar, token);
        return std::string();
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

// The weights that one token is multiplied with. Its embedding is only looked up, and few experts see it.
size_t snapserve_step_bytes(const llama_model * model) noexcept {
    size_t bytes = model->output == nullptr ? 0 : ggml_nbytes(model->output);
    // This reads fields, because llama.dll does not export the functions that give them.
    const llama_hparams & shape = model->hparams;
    const uint32_t experts_used = *std::max_element(shape.n_expert_used_arr.begin(), shape.n_expert_used_arr.end());
    for (const auto & [name, tensor] : model->tensors_by_name) {
        if (name.find("_exps.") != std::string::npos && shape.n_expert > 0) {
            bytes += ggml_nbytes(tensor) / shape.n_expert * experts_used;
        } else if (tensor != model->output && name.find("token_embd") == std::string::npos) {
            bytes += ggml_nbytes(tensor);
        }
    }
    return bytes;
}

// Null if the model has none.
const ggml_tensor * snapserve_output_layer(const llama_model * model) noexcept {
    return model->output;
}

// Null after the last.
ggml_tensor * snapserve_model_tensor(const llama_model * model, size_t index) noexcept {
    return index < model->tensors_by_name.size() ? model->tensors_by_name[index].second : nullptr;
}

// Tells a model that was opened without its weights that each tensor has been given them.
void snapserve_model_has_weights(llama_model * model) noexcept {
    model->hparams.no_alloc = false;
}

// A line for each kind of operation that none of the model's devices supports, with its count.
bool snapserve_fallbacks(llama_context * context, snapserve_sink sink) {
    return guarded(sink, [&] {
        std::map<std::string, int> most;
        for (const uint32_t tokens : { 1U, llama_n_ubatch(context) }) {
            // Pooling takes every token's output.
            const bool    pools = llama_pooling_type(context) != LLAMA_POOLING_TYPE_NONE;
            ggml_cgraph * graph = llama_graph_reserve(context, tokens, 1, pools ? tokens : 1);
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

// What a projector would take, with nothing allocated. `max_tokens` is -1 if it has no limit on an image.
bool snapserve_projector_usage(const char *                path,
                               const mtmd_context_params * params,
                               size_t *                    bytes,
                               int32_t *                   max_tokens,
                               bool *                      needs_one_batch,
                               snapserve_sink              sink) {
    return guarded(sink, [&] {
        const mtmd_memory_usage usage = mtmd_get_memory_usage(path, *params);
        *bytes                        = 0;
        for (const auto & [device, size] : usage.backend_mem_usage) {
            *bytes += size;
        }
        *max_tokens      = usage.image_max_tokens;
        *needs_one_batch = usage.use_non_causal;
        return std::string();
    });
}

// llama.cpp zeroes a new cache, which would make all of it resident. Linux can do that page by page,
// as each is first used.
void snapserve_clear_lazily() {
#ifdef __linux__
    static const auto allocate = ggml_backend_cpu_buffer_type()->iface.alloc_buffer;

    ggml_backend_cpu_buffer_type()->iface.alloc_buffer = [](ggml_backend_buffer_type_t type, size_t size) {
        ggml_backend_buffer_t buffer = allocate(type, size);
        if (buffer != nullptr) {
            buffer->iface.clear = [](ggml_backend_buffer_t own, uint8_t value) {
                char *       base  = static_cast<char *>(own->context);
                const auto   page  = static_cast<size_t>(sysconf(_SC_PAGESIZE));
                const size_t head  = std::min(-reinterpret_cast<uintptr_t>(base) % page, own->size);
                size_t       pages = (own->size - head) / page * page;
                // A huge page would hold thousands of a layer's cells, long before they are used.
                madvise(base + head, pages, MADV_NOHUGEPAGE);
                if (value != 0 || madvise(base + head, pages, MADV_DONTNEED) != 0) {
                    pages = 0;
                }
                std::memset(base, value, head);
                std::memset(base + head + pages, value, own->size - head - pages);
            };
        }
        return buffer;
    };
#endif
}

// A CPU that throws away the weights it is given. mtmd cannot be opened without loading them, and
// on this device it still cuts media into tokens, in memory that is never touched.
ggml_backend_dev_t snapserve_hollow_device() {
    static ggml_backend_dev_t       cpu     = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    static ggml_backend_buffer_type buffers = *ggml_backend_dev_buffer_type(cpu);
    static ggml_backend_device      device  = *cpu;

    buffers.iface.is_host      = nullptr;
    buffers.iface.alloc_buffer = [](ggml_backend_buffer_type_t, size_t size) {
        ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(cpu), size);
        if (buffer != nullptr) {
            buffer->iface.set_tensor = [](ggml_backend_buffer_t, ggml_tensor *, const void *, size_t, size_t) {};
        }
        return buffer;
    };
    device.iface.get_buffer_type = [](ggml_backend_dev_t) { return &buffers; };
    device.iface.supports_buft   = [](ggml_backend_dev_t, ggml_backend_buffer_type_t) { return true; };
    device.iface.init_backend    = [](ggml_backend_dev_t hollow, const char * params) {
        ggml_backend_t backend = ggml_backend_dev_init(cpu, params);
        if (backend != nullptr) {
            backend->device = hollow;
        }
        return backend;
    };
    return &device;
}
}
