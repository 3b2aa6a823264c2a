"""LoRA adapters with random weights, as PEFT saves them and as llama.cpp does."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from support import checkpoints, tiny_gguf

RANK = 8
PROMPT = [100 + 37 * index for index in range(24)]
# For each case: what gives its checkpoint, and the adapter's own settings.
CASES = {
    "llama_3": (checkpoints.llama_3, {}),
    "qwen_3": (checkpoints.qwen_3, {"use_rslora": True, "lora_alpha": 6}),
    "granite": (lambda _: checkpoints.real(checkpoints.GRANITE), {"lora_alpha": 2}),
}


def peft(folder, checkpoint, **settings):
    """It changes every linear layer of the checkpoint's blocks. Its settings are those that PEFT wrote."""
    random, tensors = np.random.RandomState(0), {}
    for file in sorted(checkpoint.glob("model*.safetensors")):
        with safe_open(file, "numpy") as weights:
            for name in sorted(weights.keys()):
                if found := re.fullmatch(r"(model\.layers\..*(?:_proj|_linear))\.weight", name):
                    rows, columns = weights.get_slice(name).get_shape()
                    for factor, shape in [("A", (RANK, columns)), ("B", (rows, RANK))]:
                        values = random.uniform(-0.1, 0.1, shape).astype(np.float32)
                        tensors[f"base_model.model.{found[1]}.lora_{factor}.weight"] = values
    config = json.loads((Path(__file__).parent.parent / "reference/adapter_config.json").read_text())
    config["target_modules"] = sorted({name.split(".")[-3] for name in tensors})
    folder.mkdir(parents=True)
    (folder / "adapter_config.json").write_text(json.dumps(config | settings))
    save_file(tensors, folder / "adapter_model.safetensors")
    return folder


def for_tiny(path, seed, architecture="llama"):
    """A GGUF adapter for a model of `tiny_gguf`."""
    random, tensors = np.random.default_rng(seed), {}
    for name in (f"blk.{layer}.ffn_{matrix}.weight" for layer in (0, 1) for matrix in ("up", "down")):
        for factor, shape in [("a", (RANK, tiny_gguf.WIDTH)), ("b", (tiny_gguf.WIDTH, RANK))]:
            tensors[f"{name}.lora_{factor}"] = random.normal(0, 0.3, shape).astype(np.float32)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    tiny_gguf.save(writer, tensors)
    return path
