"""Compiles a tiny Llama into a QAIRT bundle, which the real libGenie runs on its HTP emulator.

Its checkpoint is kept, so that the same model on the CPU can say what the right answer is. Its
configurations come from Qualcomm's own generators.
"""

import io
import json
import shutil
import string
import struct
import sysconfig
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import checkpoints, needs, qualcomm

# It is there once a bundle has been built.
LIBRARY = str(Path(sysconfig.get_path("platlib"), "onnxruntime_qnn/libGenie.so"))
GENIE = {"SNAPSERVE_QAIRT_LIB": LIBRARY}
SIZE, PREFILL = 256, 32
CONTEXT = SIZE - PREFILL
BOS, END = 0, 2
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
TEMPLATE += "<|im_start|>assistant:"


def checkpoint(folder):
    """Each byte is a token. Greedy replies are lower-case letters, and sooner or later end."""
    tokens = [*CONTROL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    checkpoints.write(folder, {"vocab_size": len(tokens), "head_dim": 64, "bos_token_id": BOS}, np.float32)
    weights = load_file(folder / "model.safetensors")
    weights |= {name: np.ones_like(value) for name, value in weights.items() if "norm" in name}
    likely = [END, *map(tokens.index, string.ascii_lowercase)]
    # With this seed, the replies to the tests' usual prompts end within a few letters.
    weights["lm_head.weight"][likely] = np.random.RandomState(125).uniform(
        -4, 4, (len(likely), checkpoints.WIDTH)
    )
    save_file(weights, folder / "model.safetensors")

    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": tokens[END], "add_bos_token": True})
    )
    return folder


def read(source):
    """A checkpoint's configuration and weights."""
    return json.loads((source / "config.json").read_text()), load_file(source / "model.safetensors")


def build(source, folder, forecasts=0):
    """A self-speculative bundle has an embedding for each of its `forecasts`, after those of the tokens."""
    needs.provide("qairt")
    from support.bundle_graph import Llama

    folder.mkdir()
    config, weights = read(source)
    table = weights["model.embed_tokens.weight"]
    weights["model.embed_tokens.weight"] = np.vstack([table, table[:forecasts]])
    for rows in (1, PREFILL):
        Llama(config, weights, rows, SIZE).compile(folder, f"ar{rows}_cl{SIZE}")
    shutil.copy(source / "tokenizer.json", folder)
    # As with Qwen3, only the bundle's configuration asks for a BOS.
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": CONTROL[END]})
    )

    helpers = qualcomm.functions("llm/llm_helpers")
    binaries = sorted(path.name for path in folder.glob("*.bin"))
    generated = helpers.create_genie_config(SIZE, SimpleNamespace(**config), "rope", binaries)
    helpers.save_htp_config_for_genie_bundle({"hexagon": "v73", "soc-model": "60"}, folder)
    # Each of these is a trap: Genie would stay greedy, and stop early.
    generated["dialog"]["sampler"] |= {"temp": 0.0, "top-k": 1, "top-p": 1.0}
    generated["dialog"]["max-num-tokens"] = 8
    (folder / "genie_config.json").write_text(json.dumps(generated))
    return folder


def copy(original, folder, change=lambda dialog: None):
    """A copy of a bundle, in whose configuration `change` has changed the dialog."""
    path = shutil.copytree(original, folder) / "genie_config.json"
    config = json.loads(path.read_text())
    change(config["dialog"])
    path.write_text(json.dumps(config))
    return folder


def self_speculative(source, folder, prefix=16):
    """A bundle that drafts for itself. Its forecasts are not trained, which costs only speed."""
    random = np.random.default_rng(0)

    def save_prefix(_cache, _encodings, path, _layers, is_native_kv):
        # Qualcomm's own function writes only 8-bit caches, and ours has 16-bit floats.
        header = struct.pack("IIBxHHH", 4, 0xC0DE, 9, 2, 64, prefix)
        Path(path).write_bytes(header + random.normal(size=4 * 2 * 64 * prefix).astype(np.float16).tobytes())

    tensor = MagicMock(shape=(2, 2, 1, 2, prefix, 64))
    tensor.to.return_value = tensor
    torch = MagicMock()
    torch.load.return_value = {"forecast_prefix": tensor, "forecast_embedding": [0, 0]}
    given = {"torch": torch, "_save_kv_cache": save_prefix, "GENIE_CONFIG_JSON": "genie_config.json"}
    encodings = build(source, folder, forecasts=2) / "model.encodings"
    encodings.write_text(json.dumps({"activation_encodings": {}}))
    qualcomm.functions("llm_ssd/model", **given).apply_ssd_genie_assets(folder, encodings, "forecast.pt")
    return folder


def zipped(folder, extra=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
            archive.write(path, f"export/{path.relative_to(folder)}")
        for name, text in (extra or {}).items():
            archive.writestr(name, text)
    return data.getvalue()
