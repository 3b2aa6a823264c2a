"""Vectors as a prompt. The reference is the same prompt as tokens, whose vectors the model's file gives."""

import base64
import functools
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from support import tiny_gguf

GREEDY = {"temperature": 0, "max_tokens": 6, "ignore_eos": True, "logprobs": 1}


@functools.cache
def table_of(model):
    (table,) = [tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name == "token_embd.weight"]
    return gguf.quants.dequantize(table.data, table.tensor_type)


def as_input(vectors):
    values = base64.b64encode(np.asarray(vectors, "<f4").tobytes()).decode()
    return {"input_embd": values, "input_embd_dim": len(vectors[0])}


def assert_alike(server, model, tokens):
    expected, got = (
        server.json("/v1/completions", GREEDY | prompt)
        for prompt in [{"prompt": tokens}, as_input(table_of(model)[tokens])]
    )
    assert got["usage"]["prompt_tokens"] == len(tokens)
    logprobs = [reply["choices"][0]["logprobs"] for reply in (expected, got)]
    assert logprobs[0]["tokens"] == logprobs[1]["tokens"]
    assert logprobs[1]["token_logprobs"] == pytest.approx(logprobs[0]["token_logprobs"], abs=0.02)
    return got["choices"][0]["text"]


def test_prompts_of_vectors_are_answered_as_their_tokens_are_also_side_by_side(server, smol):
    assert server.json("/props")["n_embd"] == table_of(smol).shape[1]
    texts = [
        "The capital of France is",
        "The capital of Italy is",
        "Once",
        "one two three four " * 140 + "one",
    ]
    prompts = [server.json("/tokenize", {"content": text})["tokens"] for text in texts]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda tokens: assert_alike(server, smol, tokens), prompts))
    assert "Paris" in answers[0] and "Rome" in answers[1]


def test_a_recurrent_model_takes_them_too(user, tmp_path):
    model = tiny_gguf.write(tmp_path / "model.gguf", "qwen35")
    server = user.serve(model)
    for first in [20, 30]:
        assert_alike(server, model, list(range(first, first + 70)))


def test_vectors_that_do_not_fit_are_refused(server):
    row = [0.0] * 576
    for fields, param, cause in [
        (as_input([row[:64]]), "input_embd", "64 values, and the model's have 576"),
        (as_input([row]) | {"input_embd": "AAAA"}, "input_embd", "has 3 bytes"),
        (as_input([row]) | {"input_embd": ""}, "input_embd", "has 0 bytes"),
        (as_input([row]) | {"input_embd": "?"}, "input_embd", "base64"),
        (as_input([[float("nan"), *row[1:]]]), "input_embd", "not a number"),
        (as_input([row]) | {"input_embd_dim": None}, "input_embd_dim", "is required"),
        (as_input([row]) | {"prompt": "a"}, "input_embd", "cannot be combined"),
        (as_input([row]) | {"echo": True, "logprobs": 1}, "echo", "tokens alone"),
        (as_input([row] * 1024), "prompt", "maximum context length"),
    ]:
        error = server.refusal("/v1/completions", fields)
        assert error["param"] == param and cause in error["message"], error
