"""Records what sentence-transformers and PEFT compute, in `reference/`. See docs/internals/testing.md."""

import json
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

from support import adapters, checkpoints, retrieval

RECORDED = Path(__file__).parent.parent / "reference"
OPTIONS = {"model_kwargs": {"dtype": torch.float32}}


def rounded(values):
    return [round(float(value), 4) for value in values]


def scores(folder, **options):
    pairs = [(retrieval.QUERY, document) for document in retrieval.DOCUMENTS]
    return rounded(CrossEncoder(str(folder), **OPTIONS, **options).predict(pairs))


def vectors(folder):
    model = SentenceTransformer(str(folder), **OPTIONS)
    return [rounded(vector) for vector in model.encode(retrieval.TEXTS, normalize_embeddings=True)]


def logits(folder, case):
    """The first logits after the prompt, without the adapter and with it."""
    make, settings = adapters.CASES[case]
    checkpoint = make(folder / case)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    prompt = torch.tensor([adapters.PROMPT])
    base = rounded(model(prompt).logits[0, -1, :64])
    model = peft.PeftModel.from_pretrained(
        model, adapters.peft(folder / f"{case}-lora", checkpoint, **settings)
    )
    return {"base": base, "adapted": rounded(model(prompt).logits[0, -1, :64])}


with tempfile.TemporaryDirectory() as name, torch.no_grad():
    folder = Path(name)
    peft.LoraConfig(r=adapters.RANK, lora_alpha=16, task_type="CAUSAL_LM").save_pretrained(RECORDED)
    recorded = {
        "reranker": scores(checkpoints.real(checkpoints.RERANKER)),
        "multilingual": vectors(checkpoints.real(checkpoints.MULTILINGUAL)),
        "xlm_reranker": scores(retrieval.xlm_roberta(folder / "r", True), max_length=retrieval.POSITIONS - 2),
        "xlm_embedder": vectors(retrieval.xlm_roberta(folder / "e", False)),
    } | {case: logits(folder, case) for case in adapters.CASES}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recorded.items())
    (RECORDED / "torch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
