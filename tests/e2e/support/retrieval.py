"""Texts to embed and to rerank, and a tiny XLM-RoBERTa with random weights and the real tokenizer."""

import json

import numpy as np
from safetensors.numpy import save_file

from support import checkpoints

QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin is well known for its museums.",
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "New York City is famous for the Metropolitan Museum of Art.",
    "In 2019 about 3.7 million people lived in the German capital.",
    "",
    "The river rises near Dijon and flows north-west to the sea. " * 60,
]
TEXTS = [
    "A man is eating food.",
    "Ein Mann isst etwas.  Crème brûlée\tà São Paulo!",
    "東京は日本の首都です。ＡＢＣ ①",
    "Человек ест, а потом спит. مرحبا بالعالم 🦀",
    " x\n",
]
WIDTH, POSITIONS = 32, 130


def xlm_roberta(folder, reranks):
    shapes = {"word": 250_002, "position": POSITIONS, "token_type": 1}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in shapes.items()}
    layer = "encoder.layer.0"
    linear = [f"{layer}.attention.self.{name}" for name in ("query", "key", "value")]
    linear += [f"{layer}.{name}.dense" for name in ("attention.output", "intermediate", "output")]
    shapes |= {f"{name}.weight": (WIDTH, WIDTH) for name in linear}
    norms = [f"{name}.LayerNorm" for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output")]
    shapes |= {f"{name}.weight": (WIDTH,) for name in norms}
    shapes |= {f"{name}.bias": (WIDTH,) for name in linear + norms}
    if reranks:
        shapes = {f"roberta.{name}": shape for name, shape in shapes.items()}
        for name, rows in [("dense", WIDTH), ("out_proj", 1)]:
            shapes |= {f"classifier.{name}.weight": (rows, WIDTH), f"classifier.{name}.bias": (rows,)}
    random = np.random.RandomState(0)
    tensors = {
        name: (random.uniform(-0.4, 0.4, shape) + name.endswith("Norm.weight")).astype(np.float16)
        for name, shape in shapes.items()
    }
    config = {
        "architectures": ["XLMRobertaForSequenceClassification" if reranks else "XLMRobertaModel"],
        "model_type": "xlm-roberta",
        "vocab_size": 250_002,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": 1,
        "layer_norm_eps": 1e-5,
        "hidden_act": "gelu",
        "pad_token_id": 1,
        "id2label": {"0": "LABEL_0"},
    }
    (folder / "1_Pooling").mkdir(parents=True)
    pooling = {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return checkpoints.with_tokenizer_of(checkpoints.real(checkpoints.MULTILINGUAL), folder)
