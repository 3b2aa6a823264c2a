// A C face for the parts of llama.cpp that are C++ only. No exception leaves this file: one that
// reached Rust would end the process.

#include "chat.h"
#include "llama-ext.h"

#include <exception>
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
}
