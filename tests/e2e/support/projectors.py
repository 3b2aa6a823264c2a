"""Tiny projectors with random weights, for the tiny models: one for each way that media enter a model."""

import gguf
import numpy as np

from support import tiny_gguf

WIDTH = 32
SQUARE, OUT = (WIDTH, WIDTH), tiny_gguf.WIDTH
MELS = 80

# Qwen's sizes follow the image's and its positions are rows and columns. Gemma's image attends to itself.
SHAPES = {
    "qwen2vl_merger": {
        "v.patch_embd.weight": (WIDTH, 3, 14, 14),
        "v.patch_embd.weight.1": (WIDTH, 3, 14, 14),
        "mm.0.weight": (OUT, 4 * WIDTH),
        "mm.0.bias": (OUT,),
        "mm.2.weight": (OUT, OUT),
        "mm.2.bias": (OUT,),
    },
    "gemma3": {
        "v.patch_embd.weight": (WIDTH, 3, 14, 14),
        "v.position_embd.weight": (256, WIDTH),
        "mm.soft_emb_norm.weight": (WIDTH,),
        "mm.input_projection.weight": (WIDTH, OUT),
    },
    "qwen2a": {
        "a.conv1d.1.weight": (WIDTH, MELS, 3),
        "a.conv1d.1.bias": (WIDTH, 1),
        "a.conv1d.2.weight": (WIDTH, WIDTH, 3),
        "a.conv1d.2.bias": (WIDTH, 1),
        "a.position_embd.weight": (1500, WIDTH),
        "mm.a.fc.weight": (OUT, WIDTH),
        "mm.a.fc.bias": (OUT,),
    },
}


def write(path, kind):
    sense = "audio" if kind == "qwen2a" else "vision"
    shapes = dict(SHAPES[kind])
    for name in ("ln1", "ln2", "attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"):
        shapes[f"{sense[0]}.blk.0.{name}.weight"] = (WIDTH,) if name.startswith("ln") else SQUARE
        if (sense, name) != ("audio", "attn_k"):
            shapes[f"{sense[0]}.blk.0.{name}.bias"] = (WIDTH,)

    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_projector_type(kind)
    writer.add_bool(f"clip.has_{sense}_encoder", True)
    numbers = {"embedding_length": WIDTH, "feed_forward_length": WIDTH, "projection_dim": OUT}
    numbers |= {"block_count": 1, "attention.head_count": 1}
    numbers |= {"num_mel_bins": MELS} if sense == "audio" else {"image_size": 224, "patch_size": 14}
    for key, number in numbers.items():
        writer.add_uint32(f"clip.{sense}.{key}", number)
    writer.add_float32(f"clip.{sense}.attention.layer_norm_epsilon", 1e-5)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)

    random = np.random.default_rng(1)

    def weights(name, shape):
        values = np.full(shape, float("weight" in name)) if len(shape) == 1 else random.normal(0, 0.1, shape)
        return values.astype(np.float16 if len(shape) == 3 else np.float32)

    tiny_gguf.save(writer, {name: weights(name, shape) for name, shape in shapes.items()})
    return path
