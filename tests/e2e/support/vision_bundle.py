"""A tiny model in the form of Qwen3-VL: a bundle that Qualcomm's own exporter describes, and the same
networks in onnxruntime. Import it only once `needs` has provided `qairt`.
"""

import functools
import json
import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
from PIL import Image

from support import bundle, qualcomm
from support.bundle_graph import Llama
from support.onnx_graph import Graph

WIDTH, HEIGHT = 48, 32
PROCESSOR = SimpleNamespace(
    patch_size=8, temporal_patch_size=2, merge_size=2, image_mean=[0.5, 0.4, 0.3], image_std=[0.5, 0.4, 0.6]
)
COLUMNS, ROWS = WIDTH // 16, HEIGHT // 16
TOKENS = COLUMNS * ROWS
PATCHES, PATCH_VALUES, HIDDEN = 4 * TOKENS, 3 * 2 * 8 * 8, 16
OUTPUTS = ("image_features", "deepstack_visual_embeds_0")
MROPE_SECTION = [12, 10, 10]

RANDOM = np.random.RandomState(0)
FIXED_INPUTS = {
    "position_ids_cos": RANDOM.uniform(0.5, 1, (PATCHES, HIDDEN)),
    "position_ids_sin": RANDOM.uniform(-0.5, 0.5, (PATCHES, HIDDEN)),
    "window_attention_mask": RANDOM.uniform(-0.2, 0, (1, PATCHES, PATCHES)),
    "full_attention_mask": RANDOM.uniform(0, 0.1, (1, PATCHES, PATCHES)),
}


class Encoder(Graph):
    """Each of its inputs has a part of its own in the result, so that a mix-up of two shows."""

    def __init__(self, width):
        super().__init__()
        random = np.random.RandomState(1)
        pixels = self.quantised_input("pixel_values", [PATCHES, PATCH_VALUES])
        cos, sin, window, full = (
            self.quantised_input(name, values.shape) for name, values in FIXED_INPUTS.items()
        )
        x = self.op("MatMul", pixels, random.uniform(-0.05, 0.05, (PATCH_VALUES, HIDDEN)))
        x = self.op("Add", self.op("Mul", x, cos), sin)
        for mask in (window, full):
            x = self.op("Add", x, self.op("MatMul", self.op("Reshape", mask, [PATCHES, PATCHES]), x))
        merged = self.op("Reshape", x, [TOKENS, 4 * HIDDEN])
        for name in OUTPUTS:
            features = self.op("MatMul", merged, random.uniform(-0.1, 0.1, (4 * HIDDEN, width)))
            self.quantised_output(name, [TOKENS, width], features)


def build(source, folder):
    folder.mkdir()
    config, weights = bundle.read(source)
    for rows in (1, bundle.PREFILL):
        Llama(config, weights, rows, bundle.SIZE, sees=True).compile(
            folder, f"part1_ar{rows}_cl{bundle.SIZE}"
        )
    encoder = Encoder(config["hidden_size"])
    encoder.compile(folder, "vision_encoder")
    checkpoint = shutil.copytree(source, folder.with_name(f"{folder.name}-checkpoint"))
    weights["model.embed_tokens.weight"].tofile(checkpoint / "embedding_weights.raw")

    files = {path.name: {} for path in folder.glob("*.bin")}
    shapes = {
        tensor.name: [side.dim_value for side in tensor.type.tensor_type.shape.dim]
        for tensor in encoder.inputs
    }
    files[next(folder.glob("vision_encoder*.bin")).name]["inputs"] = {
        name: {"shape": shape} for name, shape in shapes.items()
    }
    chipset = SimpleNamespace(htp_version=73, soc_model=60)
    metadata = SimpleNamespace(model_files=files, supplementary_files={}, chipset_attributes=chipset)
    describe(checkpoint, config, folder, metadata)
    (folder / "metadata.json").write_text(json.dumps(metadata, default=vars))
    return folder


def describe(checkpoint, config, folder, metadata):
    """Has Qwen3-VL's exporter write the bundle's configurations and samples, and fill in its metadata."""
    records = [
        "ChatTemplate",
        "Metadata",
        "Pipeline",
        "PipelineConnection",
        "SampleInput",
        "VisionPreprocessing",
    ]
    given = vars(qualcomm.functions("llm/llm_helpers")) | {
        f"Genie{name}": SimpleNamespace for name in records
    }
    given |= {name: MagicMock() for name in ("get_tokenizer", "_embed_chat_template", "load_image", "torch")}
    exporter = qualcomm.functions(
        "qwen3_vl/model", PreTrainedTokenizer=object, VLMProcessorLike=object, **given
    )

    def tensor(values):
        result = MagicMock()
        result.cpu().float.return_value = result
        result.detach().numpy.return_value = values
        return result

    text = SimpleNamespace(**config, rope_scaling={"mrope_section": MROPE_SECTION})
    part = SimpleNamespace(
        export_context_lengths=[bundle.SIZE],
        _presplit=SimpleNamespace(_image_processor=PROCESSOR, llm_config=text),
    )
    model = MagicMock(_checkpoint=checkpoint, components={"part": part}, part_base_cls=SimpleNamespace)
    model.configure_mock(
        default_image_width=WIDTH, default_image_height=HEIGHT, vision_patch_size=8, num_deepstack_layers=1
    )
    for name, function in vars(exporter).items():
        if name.startswith(("_build_", "_resolve_", "_get_text_config", "_write_sample")):
            setattr(model, name, functools.partial(function, model))
    model._get_chat_template_spec.return_value = {}
    model.fp_presplit_cls.get_input_prompt_with_tags.return_value = ""
    model._get_collection_processor().return_value = {
        "pixel_values": tensor(np.zeros((PATCHES, PATCH_VALUES)))
    }
    encoder = model.vision_encoder_cls.from_pretrained()
    for name, values in FIXED_INPUTS.items():
        setattr(encoder, "_" + name.replace("position_ids", "pos_emb"), tensor(values))
    exporter.write_supplementary_files(model, folder, metadata)


def patches(picture):
    """The picture's values in the order of Qwen's image processor."""
    levels = np.asarray(picture.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)) / 255
    frames = np.stack([((levels - PROCESSOR.image_mean) / PROCESSOR.image_std).transpose(2, 0, 1)] * 2)
    return frames.reshape(2, 3, ROWS, 2, 8, COLUMNS, 2, 8).transpose(2, 5, 3, 6, 1, 0, 4, 7)


def logprobs(source, tokens, pictures):
    """Those of the token after `tokens`, from onnxruntime. `None` stands for a vector of the next picture."""
    config, weights = bundle.read(source)
    encoder = Encoder(config["hidden_size"])
    table = weights["model.embed_tokens.weight"]
    embeddings = table[[token or 0 for token in tokens]]
    deepstack = np.zeros_like(embeddings)
    places = [index for index, token in enumerate(tokens) if token is None]
    previous_end = 0
    for picture, own in zip(pictures, np.reshape(places, (-1, TOKENS)), strict=True):
        outputs = encoder.run(pixel_values=patches(picture), **FIXED_INPUTS)
        # Within one run of the graph, Genie counts a deepstack's place from the end of the picture before.
        shares_run = own // bundle.PREFILL == previous_end // bundle.PREFILL
        shift = shares_run * (previous_end % bundle.PREFILL)
        embeddings[own], deepstack[own - shift] = (outputs[name] for name in OUTPUTS)
        previous_end = own[-1] + 1

    # Each frequency follows one axis of the position. Qwen3-VL interleaves the three.
    half = config["head_dim"] // 2
    axes = [index % 3 if index < 3 * MROPE_SECTION[index % 3] else 0 for index in range(half)]
    angles = positions(tokens)[:, axes] * config["rope_theta"] ** -(np.arange(half) / half)
    rows = len(tokens)
    # The cache has one cell, which the mask hides.
    mask = np.hstack([np.full((rows, 1), -1000), np.triu(np.full((rows, rows), -1000), 1)])
    cache = {f"past_{kind}_{layer}_in": np.zeros(2 * 64) for kind in ("key", "value") for layer in range(2)}
    outputs = Llama(config, weights, rows, rows + 1, sees=True).run(
        inputs_embeds=embeddings,
        deepstack_visual_embeds_0=deepstack,
        attention_mask=mask,
        position_ids_cos=np.cos(angles),
        position_ids_sin=np.sin(angles),
        **cache,
    )
    logits = outputs["logits"][0, -1].astype(np.float64)
    return logits - np.logaddexp.reduce(logits)


def positions(tokens):
    """Each token's time, row and column, as Genie gives them."""
    places, following = [], 0
    while len(places) < len(tokens):
        if tokens[len(places)] is None:
            # In Qwen's own code a second picture begins at `following`.
            start = len(places)
            places += [
                (start, start + row, start + column) for row in range(ROWS) for column in range(COLUMNS)
            ]
            following = start + max(ROWS, COLUMNS)
        else:
            places.append((following,) * 3)
            following += 1
    return np.array(places)
