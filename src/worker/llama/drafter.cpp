// A C face for llama.cpp's drafters.

#include "guarded.h"
#include "log.h"
#include "speculative.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

struct snapserve_draft {
    llama_seq_id        sequence;
    const llama_token * tokens;    // the last has not been evaluated
    size_t              length;
    llama_pos           position;  // of that one
    llama_token *       out;
    size_t              count;     // the room in `out`, and then the tokens in it
};

struct snapserve_row {
    llama_token  token;
    llama_seq_id sequence;
    llama_pos    position;
};

extern "C" {

bool snapserve_check_vocabulary(const llama_model * target, const llama_model * draft, snapserve_sink sink) {
    return guarded(sink, [&] {
        common_log_set_verbosity_thold(-1);
        if (!common_speculative_are_compatible(target, draft)) {
            throw std::runtime_error("its vocabulary is not the model's");
        }
        return std::string();
    });
}

// `types` has commas. The n-gram types take no contexts.
// NOLINTBEGIN(bugprone-easily-swappable-parameters): only drafter.rs calls it.
bool snapserve_drafter_new(const char *          types,
                           llama_context *       target,
                           llama_context *       draft,
                           int32_t               longest,
                           float                 least_probability,
                           common_speculative ** out,
                           snapserve_sink        sink) {
    // NOLINTEND(bugprone-easily-swappable-parameters)
    return guarded(sink, [&] {
        common_log_set_verbosity_thold(-1);
        common_params_speculative params;
        params.types                  = common_speculative_types_from_names(string_split<std::string>(types, ','));
        params.draft.ctx_tgt          = target;
        params.draft.ctx_dft          = draft;
        params.draft.n_max            = longest;
        params.draft.p_min            = least_probability;
        params.draft.backend_sampling = false;
        *out = common_speculative_init(params, target == nullptr ? 1 : llama_n_seq_max(target));
        if (*out == nullptr) {
            throw std::runtime_error("there is no such drafter");
        }
        return std::string();
    });
}

void snapserve_drafter_free(common_speculative * drafter) {
    common_speculative_free(drafter);
}

// For the n-gram types, which have one sequence.
bool snapserve_drafter_begin(common_speculative * drafter, const llama_token * tokens, size_t length, snapserve_sink sink) {
    return guarded(sink, [&] {
        common_speculative_begin(drafter, 0, llama_tokens(tokens, tokens + length));
        return std::string();
    });
}

// Gives a head the batch that its target has just evaluated.
bool snapserve_drafter_follow(common_speculative * drafter, const snapserve_row * rows, size_t count, snapserve_sink sink) {
    return guarded(sink, [&] {
        common_batch batch;
        for (const snapserve_row * row = rows; row != rows + count; row++) {
            batch.add(row->token, row->position, row->sequence, false);
        }
        if (!common_speculative_process(drafter, batch)) {
            throw std::runtime_error("the draft model cannot follow");
        }
        return std::string();
    });
}

bool snapserve_drafter_draft(common_speculative * drafter, snapserve_draft * drafts, size_t count, snapserve_sink sink) {
    return guarded(sink, [&] {
        std::vector<llama_tokens> prompts(count);
        std::vector<llama_tokens> results(count);
        for (size_t index = 0; index < count; index++) {
            const snapserve_draft & draft = drafts[index];
            prompts[index].assign(draft.tokens, draft.tokens + draft.length - 1);
            auto & params   = common_speculative_get_draft_params(drafter, draft.sequence);
            params.drafting = true;
            params.n_max    = static_cast<int32_t>(draft.count);
            params.pos0     = draft.position;
            params.id_last  = draft.tokens[draft.length - 1];
            params.prompt   = &prompts[index];
            params.result   = &results[index];
        }
        common_speculative_draft(drafter);
        for (size_t index = 0; index < count; index++) {
            drafts[index].count = std::min(drafts[index].count, results[index].size());
            std::copy_n(results[index].begin(), drafts[index].count, drafts[index].out);
        }
        return std::string();
    });
}

// The sequence must have had a draft from this drafter.
void snapserve_drafter_accept(common_speculative * drafter, llama_seq_id sequence, uint16_t accepted) {
    common_speculative_accept(drafter, sequence, accepted);
}
}
