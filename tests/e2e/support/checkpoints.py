"""Safetensors checkpoints: real ones from the hub, and tiny ones for what those do not cover."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file

from support.needs import CACHE

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
MIXTURE = "ibm-granite/granite-3.1-1b-a400m-instruct"
VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
HUB_CACHE = CACHE / "huggingface"
REVISIONS = {
    SMOL: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    GRANITE: "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    MIXTURE: "0da7a48b0276d500ce5922fd2b33944091fc6c09",
    VLM: "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MINILM_ONNX: "751bff37182d3f1213fa05d7196b954e230abad9",
}
WIDTH = 64


def real(name):
    """The snapshot's folder, which the official client downloads into its own cache layout."""
    patterns = ["*.json", "*.jinja", "merges.txt", "model.safetensors", "onnx/model.onnx"]
    return Path(
        snapshot_download(name, revision=REVISIONS[name], cache_dir=HUB_CACHE, allow_patterns=patterns)
    )


def llama_3(folder, **config):
    """Scaled rotary positions, an output layer of its own, a set head size and two weight files."""
    rope = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope["original_max_position_embeddings"] = 8192
    write(folder, {"vocab_size": 49152, "head_dim": 64, "rope_scaling": rope} | config, np.float16, files=2)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(real(SMOL) / name, folder)
    return folder


def llama_2(folder):
    """A SentencePiece tokenizer with added tokens and unused rows, biases, and F32 weights."""
    rope = {"type": "linear", "factor": 2.0}
    write(folder, {"vocab_size": 288, "attention_bias": True, "rope_scaling": rope}, np.float32)
    pieces = [("<unk>", 2), ("<s>", 3), ("</s>", 3), *((f"<0x{byte:02X}>", 6) for byte in range(256))]
    pieces += [(text, 1) for text in ("▁t", "he", "▁the", "▁", "t", "h", "e")] + [("<note>", 4)]
    model = b"".join(
        field(1, field(1, text.encode()) + b"\x15" + struct.pack("<f", -index) + bytes([0x18, kind]))
        for index, (text, kind) in enumerate(pieces)
    )
    # The trainer's settings: BPE, with byte fallback.
    (folder / "tokenizer.model").write_bytes(model + field(2, b"\x18\x02\x98\x02\x01"))
    added = {"267": {"content": "<|user|>", "special": False}, "268": {"content": "<a▁b>", "special": False}}
    template = "{% for m in messages %}<|user|>{{ m.content }}</s>{% endfor %}"
    settings = {"added_tokens_decoder": added, "add_bos_token": True, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def field(number, data):
    """A short protobuf field."""
    return bytes([number << 3 | 2, len(data)]) + data


def write(folder, config, dtype, files=1):
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 16384,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000.0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | config
    head = config.get("head_dim", WIDTH // 4)
    shapes = dict.fromkeys(("model.embed_tokens.weight", "lm_head.weight"), (config["vocab_size"], WIDTH))
    shapes["model.norm.weight"] = (WIDTH,)
    attention = {
        "q": (4 * head, WIDTH),
        "k": (2 * head, WIDTH),
        "v": (2 * head, WIDTH),
        "o": (WIDTH, 4 * head),
    }
    feed_forward = {"gate": (128, WIDTH), "up": (128, WIDTH), "down": (WIDTH, 128)}
    for layer in (f"model.layers.{index}" for index in range(2)):
        shapes |= {f"{layer}.{norm}_layernorm.weight": (WIDTH,) for norm in ("input", "post_attention")}
        shapes |= {f"{layer}.mlp.{name}_proj.weight": shape for name, shape in feed_forward.items()}
        shapes |= {f"{layer}.self_attn.{name}_proj.weight": shape for name, shape in attention.items()}
        if config.get("attention_bias"):
            shapes |= {f"{layer}.self_attn.{name}_proj.bias": shape[:1] for name, shape in attention.items()}

    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    # NumPy promises that this generator's stream never changes.
    random = np.random.RandomState(0)
    tensors = {name: random.uniform(-0.2, 0.2, shape).astype(dtype) for name, shape in shapes.items()}
    if files == 1:
        return save_file(tensors, folder / "model.safetensors")
    places = {name: f"model-{i % files + 1:05}-of-{files:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file)
    return (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


# What the reference converter's output is recorded for: how to get the checkpoint, and the type.
CASES = {
    "smollm2": (lambda _: real(SMOL), "Q8_0"),
    "granite": (lambda _: real(GRANITE), "Q8_0"),
    "llama_3": (llama_3, "F16"),
    "llama_2": (llama_2, "F32"),
}

if __name__ == "__main__":
    for repository in REVISIONS:
        real(repository)
