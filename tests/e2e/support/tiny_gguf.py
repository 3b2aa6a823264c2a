"""Tiny GGUF models with random weights, in the architectures that users run.

Each byte is one token, and greedy replies are lower-case letters that depend on the context.
"""

import string

import gguf
import numpy as np

from support import needs

CONTROL = ["<unk>", "<s>", "</s>", "<|turn|>"]
TOKENS = [*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_lowercase]
TURNS = "{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content }}</s>{% endfor %}<|turn|>assistant:"
WIDTH, HEADS, HEAD, LAYERS, EXPERTS = 64, 2, 32, 2, 4

# Each family's real template, and the control tokens of its markup. The first two enclose reasoning.
FAMILIES = {
    "qwen3": ("Qwen-Qwen3-0.6B", ["<think>", "</think>", "<tool_call>", "</tool_call>"]),
    "qwen3.5": ("Qwen3.5-4B", ["<think>", "</think>", "<tool_call>", "</tool_call>"]),
    "llama": ("meta-llama-Llama-3.2-3B-Instruct", []),
    "gemma": ("google-gemma-4-31B-it", ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>']),
    "gpt-oss": (
        "openai-gpt-oss-120b",
        ["<|channel|>", "<|end|>", "<|start|>", "<|message|>", "<|constrain|>", "<|call|>", "<|return|>"],
    ),
}


def layer_shapes(architecture, layer):
    attention = {"attn_q": (WIDTH, WIDTH), "attn_k": (HEAD, WIDTH), "attn_v": (HEAD, WIDTH)}
    attention |= {"attn_output": (WIDTH, WIDTH)}
    head_norms, norm = {"attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}, (WIDTH,)
    shapes = {"attn_norm": norm} | dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), (WIDTH, WIDTH))
    if architecture == "eagle3":
        wide = {name: (rows, 2 * WIDTH) for name, (rows, _) in attention.items() if name != "attn_output"}
        return shapes | attention | wide | {"attn_norm_2": norm, "ffn_norm": norm}
    if architecture == "qwen35":
        shapes["post_attention_norm"] = norm
        if layer == LAYERS:
            shapes |= {"nextn.eh_proj": (WIDTH, 2 * WIDTH), "nextn.enorm": norm, "nextn.hnorm": norm}
        if layer > 0:
            return shapes | attention | head_norms | {"attn_q": (2 * WIDTH, WIDTH)}
        shapes |= {"attn_qkv": (3 * WIDTH, WIDTH), "attn_gate": (WIDTH, WIDTH), "ssm_out": (WIDTH, WIDTH)}
        shapes |= {"ssm_conv1d": (3 * WIDTH, 4), "ssm_beta": (HEADS, WIDTH), "ssm_alpha": (HEADS, WIDTH)}
        return shapes | {"ssm_norm": (HEAD,)}
    if architecture == "granitemoe":
        experts = {f"ffn_{name}_exps": (EXPERTS, WIDTH, WIDTH) for name in ("gate", "up", "down")}
        return attention | experts | {"attn_norm": norm, "ffn_norm": norm, "ffn_gate_inp": (EXPERTS, WIDTH)}
    shapes |= attention | {"ffn_norm": norm} | (head_norms if architecture != "llama" else {})
    return shapes | ({"post_attention_norm": norm, "post_ffw_norm": norm} if architecture == "gemma3" else {})


def write_family(path, family):
    template, markers = FAMILIES[family]
    return write(path, template=needs.template(template), markers=markers)


def vocabulary(markers):
    return [*CONTROL, *markers, *TOKENS[len(CONTROL) :]]


def token_id(family, text):
    return vocabulary(FAMILIES[family][1]).index(text)


def write(
    path,
    architecture="llama",
    template=TURNS,
    add_bos=True,
    parts=1,
    output=None,
    markers=(),
    pooling=None,
    quant=None,
    mtp=False,
    two_letters=False,
    metadata=None,
    context=4096,
):
    """Gives the path of the file, or of the first of its parts.

    A model of two letters is one that even a random drafter gets right half of the time.
    """
    random = np.random.default_rng(0)
    tokens = vocabulary(markers)

    def weights(shape):
        values = np.ones(shape) if len(shape) == 1 else random.normal(0, 0.15, shape)
        return values.astype(np.float32)

    tensors = {"token_embd.weight": weights((len(tokens), WIDTH)), "output_norm.weight": weights((WIDTH,))}
    tensors["output.weight"] = np.zeros((len(tokens), WIDTH), np.float32)
    tensors["output.weight"][-26:] = 8 * weights((26, WIDTH))
    if two_letters:
        tensors["output.weight"][-26:-1] = 0
        tensors["output.weight"][-2] = -tensors["output.weight"][-1]
    if architecture == "eagle3":
        tensors["fc.weight"] = weights((WIDTH, 3 * WIDTH))
    if pooling == gguf.PoolingType.RANK:
        tensors["cls.output.weight"] = weights((2, WIDTH))
    layers = 1 if architecture == "eagle3" else LAYERS + mtp
    if output is not None:
        tensors["output.weight"][:] = output
    for layer in range(layers):
        tensors |= {
            f"blk.{layer}.{k}.weight": weights(v) for k, v in layer_shapes(architecture, layer).items()
        }
    if architecture == "qwen35":
        tensors |= {"blk.0.ssm_dt.bias": weights((HEADS,)), "blk.0.ssm_a": -0.01 * weights((HEADS,))}

    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=-(-len(tensors) // parts) * (parts > 1))
    describe(writer, architecture, layers, context)
    if pooling:
        writer.add_pooling_type(pooling)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types(
        [kinds.UNKNOWN] + [kinds.CONTROL] * (3 + len(markers)) + [kinds.BYTE] * 256 + [kinds.NORMAL] * 27
    )
    writer.add_add_bos_token(add_bos)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    for key, value in (metadata or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    save(writer, tensors, quant)
    return writer.format_shard_names(path)[0]


def save(writer, tensors, quant=None):
    for name, values in tensors.items():
        if quant and values.ndim > 1 and values.shape[-1] % 32 == 0:
            writer.add_tensor(name, gguf.quantize(values, quant), raw_dtype=quant)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe(writer, architecture, layers, context):
    writer.add_block_count(layers)
    if layers > LAYERS:
        writer.add_nextn_predict_layers(layers - LAYERS)
    if architecture == "eagle3":
        writer.add_array("eagle3.target_layers", [0, 1, 1])
        writer.add_uint32("eagle3.target_hidden_size", WIDTH)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "granitemoe":
        # Every token uses every expert, in its own order, so that rounding cannot change which it uses.
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(EXPERTS)
        writer.add_logit_scale(1.0)
    if architecture == "gemma3":
        writer.add_sliding_window(16)
        writer.add_sliding_window_pattern(2)
    if architecture == "qwen35":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        writer.add_full_attention_interval(2)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(WIDTH)
        writer.add_ssm_state_size(HEAD)
        writer.add_ssm_time_step_rank(HEADS)
        writer.add_ssm_group_count(HEADS)
