"""LoRA adapters: against what PEFT computes, and side by side on one engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from support import adapters, checkpoints, tiny_gguf
from support.reference import RECORDED

EXPECTED = json.loads((RECORDED / "torch.json").read_text())
LONG = "A prompt that is long enough to be worth keeping. " * 6


def logits(server, **fields):
    (row,) = server.json(
        "/v1/logits", {"input_ids": adapters.PROMPT, "top_n": 0, "last_only": True} | fields
    )["rows"]
    return np.array(row["logits"][:64])


def reply(server, model="", **fields):
    """Its text, its tokens' log-probabilities, and how many of its prompt's tokens were cached."""
    answer = server.chat(LONG, model, fields, max_tokens=40, logprobs=True)
    (choice,) = answer.choices
    chances = [token.logprob for token in choice.logprobs.content]
    return (choice.message.content, chances), answer.usage.prompt_tokens_details.cached_tokens


@pytest.mark.parametrize("case", adapters.CASES)
def test_a_peft_adapter_gives_the_logits_that_peft_does(user, case, request):
    make, settings = adapters.CASES[case]
    checkpoint = make(user.home / "base")
    model = request.getfixturevalue("granite") if case == "granite" else f"{checkpoint}:F32"
    server = user.serve(
        model, "--nctx", 256, "--lora", adapters.peft(user.home / "tuned", checkpoint, **settings)
    )
    base, adapted = (np.array(EXPECTED[case][key]) for key in ("base", "adapted"))
    # Granite is quantised.
    tolerance = np.linalg.norm(adapted - base) * (0.15 if case == "granite" else 0.02)
    assert np.linalg.norm(logits(server, model="tuned") - adapted) < tolerance
    assert np.linalg.norm(logits(server) - base) < tolerance


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "qwen35"])
def test_requests_choose_adapters_on_one_engine_and_never_share_a_prefix(user, architecture):
    model = tiny_gguf.write(user.home / "m.gguf", architecture, quant=gguf.GGMLQuantizationType.Q8_0)
    files = [
        adapters.for_tiny(user.home / f"{name}.gguf", seed, architecture) for seed, name in enumerate("ab")
    ]
    server = user.serve(model, "--lora", files[0], "--lora", f"other={files[1]}", "--packed-disk", "1GiB")
    assert [model.id for model in server.client.models.list()] == ["m", "a", "other"]
    assert [(own["id"], own["name"]) for own in server.json("/lora-adapters")] == [(0, "a"), (1, "other")]
    choices = [{}, {"model": "a"}, {"model": "other"}, {"lora": [{"id": 0, "scale": 0.5}, {"name": "other"}]}]
    alone, cached = zip(*(reply(server, **choice) for choice in choices), strict=True)
    assert len({text for text, _ in alone}) == 4 and cached == (0, 0, 0, 0)

    again, cached = reply(server, lora=[{"id": 0, "scale": 1}])
    assert again == alone[1] and cached > 100
    assert reply(server, "a", lora=[{"id": 0, "scale": 0}])[0] == alone[0]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda choice: reply(server, **choice)[0], choices * 4))
    assert together == list(alone * 4) and len(server.json("/v1/engines")["data"]) == 1


def test_an_adapter_that_was_trained_further_finds_nothing_of_the_old_one_on_disk(user, tiny):
    file = adapters.for_tiny(user.home / "a.gguf", 0)
    server = user.serve(tiny, "--lora", file)
    (old, _), _ = reply(server, "a")
    reply(server, "a")
    server.stop()
    server = user.serve(tiny, "--lora", file)
    (same, _), cached = reply(server, "a")
    assert same == old and cached > 100
    adapters.for_tiny(file, 1)
    (new, _), cached = reply(server, "a")
    assert new != old and cached == 0


def test_a_peft_repository_is_pulled_and_given_to_a_model_in_its_table(user, hub):
    checkpoint = checkpoints.llama_3(user.home / "base")
    hub.add_folder("org/tuned", adapters.peft(user.home / "source", checkpoint))
    user.run("pull", "org/tuned", f"{checkpoint}:F32")
    assert "org/tuned:LORA" in user.stored()
    assert "give it with --lora" in user.fail("infer", "org/tuned", "-p", "Hi")
    (user.home / "c.toml").write_text(
        'alias.gpt-4o = "sql"\n[model."local/base"]\nlora.sql = "org/tuned"\nnctx = 64'
    )
    server = user.serve("--config", "c.toml")
    assert [model.id for model in server.client.models.list()] == ["local/base:F32", "gpt-4o", "sql"]
    assert logits(server, model="gpt-4o") == pytest.approx(EXPECTED["llama_3"]["adapted"], abs=0.01)
    assert "settings name" in server.refusal("/v1/library/delete", {"model": "org/tuned"})["message"]


def test_an_adapter_that_cannot_be_applied_is_refused_with_its_cause(user, tiny):
    checkpoint = checkpoints.llama_3(user.home / "base")
    good = adapters.for_tiny(user.home / "a.gguf", 0)
    embedder = tiny_gguf.write(user.home / "e.gguf", pooling=gguf.PoolingType.MEAN)
    for models, adapter, cause in [
        ([tiny], adapters.peft(user.home / "dora", checkpoint, use_dora=True), "`use_dora`"),
        ([tiny], adapters.peft(user.home / "other", checkpoint), "wrong base model"),
        ([tiny], adapters.for_tiny(user.home / "q.gguf", 0, "qwen3"), "arch mismatch"),
        ([tiny], f"tiny={good}", "would both be served as `tiny`"),
        ([embedder], good, "generates text"),
        ([], good, "which model it is for"),
    ]:
        assert cause in user.fail("serve", "--host", "127.0.0.1:0", *models, "--lora", adapter)
    server = user.serve(tiny, "--lora", good)
    for choice, cause in [
        ({"id": 1}, "the model has `a`"),
        ({}, "`id` or a `name`"),
        ({"id": 0, "scale": 1e9}, "to 100"),
    ]:
        assert cause in server.refusal("/v1/completions", {"prompt": "a", "lora": [choice]})["message"]
