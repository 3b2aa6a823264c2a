"""Compiles a tiny Llama into a QAIRT bundle, which the real libGenie runs on its HTP emulator.

Its checkpoint is kept, so that the same model on the CPU can say what the right answer is.
"""

import json
import string
import sysconfig
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import checkpoints, needs

# It is there once a bundle has been built.
LIBRARY = str(Path(sysconfig.get_path("platlib"), "onnxruntime_qnn/libGenie.so"))
SIZE, PREFILL = 256, 32
START, END = 1, 2
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
TEMPLATE += "<|im_start|>assistant:"


def checkpoint(folder):
    """Each byte is a token. Greedy replies are lower-case letters, and sooner or later end."""
    tokens = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    checkpoints.write(folder, {"vocab_size": len(tokens), "head_dim": 64}, np.float32)
    weights = load_file(folder / "model.safetensors")
    weights |= {name: np.ones_like(value) for name, value in weights.items() if "norm" in name}
    likely = [END, *map(tokens.index, string.ascii_lowercase)]
    weights["lm_head.weight"][likely] *= 20
    save_file(weights, folder / "model.safetensors")

    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": tokens[END]})
    )
    return folder


def build(source, folder):
    needs.provide("qairt")
    from support.bundle_graph import Graph, register_compiler

    folder.mkdir()
    config, weights = (
        json.loads((source / "config.json").read_text()),
        load_file(source / "model.safetensors"),
    )
    register_compiler()
    for rows in (1, PREFILL):
        Graph(config, weights, rows, SIZE).compile(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_bytes((source / name).read_bytes())

    def block(**settings):
        return {"version": 1} | {key.replace("_", "-"): value for key, value in settings.items()}

    htp = block(use_mmap=False, spill_fill_bufsize=0, mmap_budget=0, poll=False, cpu_mask="0x0")
    htp |= {"kv-dim": config["head_dim"], "allow-async-init": False}
    rope = {"type": "rope", "rope-dim": config["head_dim"] // 2, "rope-theta": config["rope_theta"]}
    binary = block(ctx_bins=sorted(path.name for path in folder.glob("*.bin")))
    model = block(type="binary", binary=binary, positional_encoding=rope)
    # Set as real bundles are, and each a trap: Genie would add a BOS, stay greedy and stop early.
    dialog = block(
        type="basic",
        max_num_tokens=8,
        context=block(size=SIZE, n_vocab=config["vocab_size"], bos_token=START, eos_token=[0, END]),
        sampler=block(seed=42, temp=0.0, top_k=1, top_p=1.0),
        tokenizer=block(path="tokenizer.json"),
        engine=block(n_threads=0, backend=block(type="QnnHtp", QnnHtp=htp), model=model),
    )
    (folder / "genie_config.json").write_text(json.dumps({"dialog": dialog}))
    return folder
