"""Summarises a GGUF file, to compare an import with the reference converter's output.

The converter needs PyTorch, so its summaries are recorded in `reference/`. To record them again,
see docs/internals/testing.md.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import gguf

from support.checkpoints import CASES

RECORDED = Path(__file__).parent.parent / "reference"
# Descriptions, and settings that llama.cpp does not read for these models.
UNUSED = re.compile(
    r"GGUF\.|general\.(?!architecture|file_type)|granite\.expert_|\w+\.(ssm\.|rope\.scaling\.finetuned)"
)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def summarise(path):
    reader = gguf.GGUFReader(path)
    metadata = {}
    for key, field in reader.fields.items():
        value = field.contents()
        if key.endswith("head_count_kv") and isinstance(value, list):
            (value,) = set(value)
        if not UNUSED.match(key):
            text = json.dumps(value)
            metadata[key] = value if len(text) < 80 else digest(text.encode())
    kinds = defaultdict(list)
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        data = tensor.data
        if tensor.name == "rope_freqs.weight":
            # Computed, not copied: the last bits depend on the maths library.
            data = data.round(3)
        shape = f"{tensor.tensor_type.name}{tensor.shape.tolist()}"
        kinds[re.sub(r"\d+", "*", tensor.name) + " " + shape].append(tensor.name + digest(data.tobytes()))
    return {
        "metadata": metadata,
        "tensors": {kind: digest("".join(all).encode()) for kind, all in kinds.items()},
    }


def record(python, converter, quantizer, *names):
    RECORDED.mkdir(exist_ok=True)
    for name in names or CASES:
        checkpoint, quant = CASES[name]
        with tempfile.TemporaryDirectory() as work:
            folder, whole, final = (Path(work, file) for file in ("checkpoint", "whole.gguf", "final.gguf"))
            subprocess.check_call(
                [python, converter, checkpoint(folder), "--outtype", "f32", "--outfile", whole]
            )
            subprocess.check_call([quantizer, whole, final, quant])
            (RECORDED / f"{name}.json").write_text(
                json.dumps(summarise(final), indent=1, sort_keys=True) + "\n"
            )


if __name__ == "__main__":
    record(*sys.argv[1:])
