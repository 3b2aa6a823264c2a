// Finds the position of the token in each cell of a context's cache. llama.cpp has no call for that, and
// llama.dll exports none of its classes, so this reads their members.

#include "llama-kv-cache-iswa.h"
#include "llama-memory-hybrid-iswa.h"
#include "llama-memory-hybrid.h"

#include <algorithm>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace {

// An explicit instantiation may name a private member, and so define a function that reads it.
#define EXPOSE(name, type, member)                                                         \
    auto & name(const type & object);                                                      \
    template <auto pointer> struct name##_access {                                         \
        friend auto & name(const type & object) { return object.*pointer; }                \
    };                                                                                     \
    template struct name##_access<&type::member>

EXPOSE(layers_of, llama_kv_cache, layers);
EXPOSE(streams_of, llama_kv_cache, v_cells_impl);
EXPOSE(base_of, llama_kv_cache_iswa, kv_base);
EXPOSE(window_of, llama_kv_cache_iswa, kv_swa);
EXPOSE(attention_of, llama_memory_hybrid, mem_attn);
EXPOSE(windowed_attention_of, llama_memory_hybrid_iswa, mem_attn);

std::vector<const llama_kv_cache *> caches_of(const llama_kv_cache_iswa & both) {
    return { base_of(both).get(), window_of(both).get() };
}

// There are none for a kind of memory that is not known here.
std::vector<const llama_kv_cache *> caches_of(const llama_memory_i & memory) {
    // Each compiler puts something of its own before a class's name.
    std::string_view name = typeid(memory).name();
    name.remove_prefix(std::min(name.find("llama_"), name.size()));
    if (name == "llama_kv_cache") {
        return { static_cast<const llama_kv_cache *>(&memory) };
    }
    if (name == "llama_kv_cache_iswa") {
        return caches_of(static_cast<const llama_kv_cache_iswa &>(memory));
    }
    if (name == "llama_memory_hybrid") {
        return { attention_of(static_cast<const llama_memory_hybrid &>(memory)).get() };
    }
    if (name == "llama_memory_hybrid_iswa") {
        return caches_of(*windowed_attention_of(static_cast<const llama_memory_hybrid_iswa &>(memory)));
    }
    return {};
}

}  // namespace

// Gives a number for each of the first cells of the cache that has these keys. The numbers put a sequence's
// cells in order, also those of an image that share a position. False if there is no such cache.
extern "C" bool snapserve_cell_positions(const llama_context * context,
                                         const ggml_tensor *   keys,
                                         uint64_t *            positions,
                                         uint32_t              count) noexcept {
    const llama_memory_i * memory = llama_get_memory(context);
    if (memory == nullptr) {
        return false;
    }
    for (const llama_kv_cache * cache : caches_of(*memory)) {
        const auto & layers   = layers_of(*cache);
        const auto   has_keys = [&](const auto & layer) { return layer.k == keys->view_src; };
        const auto & cells    = streams_of(*cache)->front();
        if (std::none_of(layers.begin(), layers.end(), has_keys) || count > cells.size()) {
            continue;
        }
        for (uint32_t cell = 0; cell < count; cell++) {
            if (!cells.is_empty(cell)) {
                // An image's rows and columns count from its position.
                const llama_pos position = cells.pos_get(cell);
                const auto      row      = static_cast<uint16_t>(cells.ext_get(cell).y - position);
                const auto      column   = static_cast<uint16_t>(cells.ext_get(cell).x - position);
                positions[cell]          = uint64_t(position) << 32U | uint64_t(row) << 16U | column;
            }
        }
        return true;
    }
    return false;
}
