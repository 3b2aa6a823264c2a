"""Embeddings: all-MiniLM-L6-v2 against its own tokenizer and ONNX export, and a tiny decoder that pools."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

from support import checkpoints, needs, tiny_gguf
from support.binary import User
from support.checkpoints import MINILM

TEXTS = [
    "A man is eating food.",
    "Crème brûlée à São Paulo costs $3.50, doesn't it?!",
    "東京 is BIG\n\tand snake_case_names aren't 🦀",
    "x",
    "The river rises near Dijon and flows north-west to the sea. " * 33,
]


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = Tokenizer.from_file(str(checkpoints.real(MINILM) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    checkpoints.real(MINILM)
    with contextlib.closing(User(tmp_path_factory.mktemp("embedder"))) as user:
        yield user.serve(MINILM, env={"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)})


def embed(server, texts, **fields):
    reply = server.client.embeddings.create(model="", input=texts, encoding_format="float", **fields)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return np.array([item.embedding for item in reply.data])


def test_vectors_are_the_reference_implementations(embedder, tokenizer):
    needs.provide("onnxruntime")
    import onnxruntime

    model = onnxruntime.InferenceSession(checkpoints.real(checkpoints.MINILM_ONNX) / "onnx/model.onnx")
    for text, vector in zip(TEXTS, embed(embedder, TEXTS), strict=True):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        expected = model.run(None, inputs)[0][0].mean(axis=0)
        assert vector @ expected / np.linalg.norm(expected) > 0.999
        assert np.linalg.norm(vector) == pytest.approx(1)
    usage = embedder.json("/v1/embeddings", {"input": TEXTS})["usage"]
    assert usage["total_tokens"] == sum(len(tokenizer.encode(text).ids) for text in TEXTS)


def test_a_text_gets_its_own_vector_in_any_batch(embedder):
    texts = [f"item number {index} " * (1 + index % 7) for index in range(150)]
    with ThreadPoolExecutor(3) as pool:
        forward, backward, alone = pool.map(
            lambda part: embed(embedder, part), [texts, texts[::-1], texts[77]]
        )
    assert np.allclose(forward, backward[::-1], atol=1e-3) and np.allclose(forward[77], alone, atol=1e-3)


def test_base64_token_ids_and_dimensions_give_the_same_vector(embedder, tokenizer):
    (whole,) = embed(embedder, TEXTS[0])
    lenient = embedder.client.with_options(_extra_kwargs={"_strict_response_validation": False})
    assert np.allclose(lenient.embeddings.create(model="", input=TEXTS[0]).data[0].embedding, whole)
    assert np.allclose(embed(embedder, [tokenizer.encode(TEXTS[0]).ids]), whole)
    assert np.allclose(embed(embedder, TEXTS[0], dimensions=64), whole[:64] / np.linalg.norm(whole[:64]))


def test_what_cannot_be_embedded_is_refused_and_the_engine_lives(embedder):
    pid = embedder.engines()[MINILM]["pid"]
    for fields, param, cause in [
        (
            {"input": ["a", "a " * 511]},
            "input",
            "513 tokens in text 1, and this model's maximum context length is 512",
        ),
        ({"input": []}, "input", "from 1 to 2048"),
        ({"input": ["a"] * 2049}, "input", "from 1 to 2048"),
        ({"input": [[9906, 1917]]}, "input[0]", "check_embedding_ctx_length"),
        ({"input": [[9906, 1917]], "model_token_ids": True}, "input[0]", "[101, 102]"),
        ({"input": [101, 99999, 102]}, "input", "token 99999"),
        ({"input": "a", "dimensions": 385}, "dimensions", "384"),
    ]:
        error = embedder.refusal("/v1/embeddings", fields)
        assert (error["param"], cause in error["message"]) == (param, True), error
    assert embed(embedder, ["a " * 510, ""]).shape == (2, 384)
    assert embedder.engines()[MINILM]["pid"] == pid


def test_each_kind_of_model_refuses_the_others_routes(embedder, server):
    chat = {"messages": [{"role": "user", "content": "hi"}]}
    assert embedder.refusal("/v1/chat/completions", chat)["code"] == "model_not_supported"
    assert server.refusal("/v1/embeddings", {"input": "hi"})["code"] == "model_not_supported"


def test_a_decoder_that_pools_its_last_token_takes_texts_longer_than_a_batch(user):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", "qwen3", pooling=gguf.PoolingType.LAST))
    texts = ["short", "a" + "b" * 700, "c" + "b" * 700, "short"]
    together = embed(server, texts)
    assert np.allclose(together, [embed(server, text)[0] for text in texts], atol=1e-3)
    assert not np.allclose(together[1], together[2], atol=1e-5)


def test_token_ids_that_may_be_openais_are_taken_only_if_the_request_says_that_they_are_the_models(user):
    model = tiny_gguf.write(user.home / "m.gguf", "qwen3", pooling=gguf.PoolingType.LAST, add_bos=False)
    server, ids = user.serve(model), [tiny_gguf.TOKENS.index(letter) for letter in "sea"]
    assert "check_embedding_ctx_length=False" in server.refusal("/v1/embeddings", {"input": [ids]})["message"]
    assert np.allclose(embed(server, [ids], extra_body={"model_token_ids": True}), embed(server, "sea"))


def test_an_accelerator_gives_the_cpus_vectors(machine, embedder):
    machine.add_rpc()
    server = machine.serve(checkpoints.real(MINILM))
    vectors = embed(server, TEXTS[:2], extra_body={"compute": "gpu"})
    assert np.allclose(vectors, embed(embedder, TEXTS[:2]), atol=5e-3)
    assert server.json("/v1/embeddings", {"input": "a", "compute": "gpu+cpu"})["device"] == "cpu"


def test_the_pooling_comes_from_the_hub_and_a_layer_that_would_be_lost_is_refused(user, hub, embedder):
    folder = shutil.copytree(checkpoints.real(MINILM), user.home / "cls")
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    hub.add_folder("org/cls", folder)
    assert 0.2 < embed(user.serve("org/cls"), TEXTS[0])[0] @ embed(embedder, TEXTS[0])[0] < 0.9
    (folder / "modules.json").write_text(json.dumps([{"type": "sentence_transformers.models.Dense"}]))
    assert "module `Dense`" in user.fail("pull", folder)
