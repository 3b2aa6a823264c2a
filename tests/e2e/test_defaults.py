"""A model's own sampling defaults and end tokens, from its GGUF file or from its checkpoint."""

import json
from pathlib import Path

import pytest

from support import checkpoints, reference, tiny_gguf
from support.binary import NO_HUB

GENERATION = {"temperature": 0.25, "top_p": 0.5}


def sampled(server, **fields):
    """The replies to one prompt under several seeds."""
    body = {"prompt": "hi", "max_tokens": 12, "ignore_eos": True} | fields
    return [server.json("/v1/completions", body | {"seed": seed})["choices"][0]["text"] for seed in range(6)]


def stated(server, **fields):
    """The temperature and the top-p that a response says it was sampled with."""
    response = server.json("/v1/responses", {"input": "hi", "max_output_tokens": 1} | fields)
    return response["temperature"], response["top_p"]


@pytest.mark.parametrize(
    ("key", "field", "value", "usual"),
    [
        ("temp", "temperature", 0.125, 0.8),
        ("top_k", "top_k", 1, 40),
        ("top_p", "top_p", 0.25, 0.95),
        ("min_p", "min_p", 0.75, 0.05),
        ("penalty_repeat", "repetition_penalty", 3.0, 1),
    ],
)
def test_a_files_default_applies_unless_the_request_sets_that_field(user, tiny, key, field, value, usual):
    own = tiny_gguf.write(user.home / "own.gguf", metadata={f"general.sampling.{key}": value})
    server = user.serve(tiny, own)
    as_the_file_says, as_usual = (
        sampled(server, model="tiny", **{field: value}),
        sampled(server, model="tiny"),
    )
    assert as_the_file_says != as_usual
    assert sampled(server, model="own") == as_the_file_says
    assert sampled(server, model="own", **{field: usual}) == as_usual


def test_each_of_a_files_end_tokens_ends_a_reply_but_not_within_a_grammar(user, tiny):
    text = user.serve(tiny).say("hi", max_tokens=30)
    last = list(dict.fromkeys(text))[3]
    ends = [tiny_gguf.TOKENS.index(token) for token in ("</s>", "<0x01>", "<0x02>", "<0x03>", last)]
    server = user.serve(
        tiny_gguf.write(user.home / "m.gguf", metadata={"tokenizer.ggml.eos_token_ids": ends})
    )
    (choice,) = server.chat("hi", max_tokens=30).choices
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(last)], "stop")
    assert len(server.say("hi", extra={"grammar": "root ::= [a-z]{30}"})) == 30


def checkpoint(user, **generation):
    folder = checkpoints.llama_2(user.home / "source")
    (folder / "generation_config.json").write_text(json.dumps(GENERATION | generation))
    return folder


def finish_when_forced_to(server, token):
    return server.chat("hi", max_tokens=3, logit_bias={token: 100}).choices[0].finish_reason


def test_an_import_keeps_the_defaults_and_all_end_tokens_also_when_its_file_is_copied(user):
    folder = checkpoint(user, eos_token_id=[2, 260, 261, 262, 263])
    user.run("pull", folder)
    (model,) = user.stored().values()
    copy = user.home / "copy.gguf"
    copy.write_bytes(Path(model["path"]).read_bytes())
    for server in (user.serve(folder), user.serve(copy)):
        assert (stated(server), stated(server, temperature=1)) == ((0.25, 0.5), (1, 0.5))
        assert [finish_when_forced_to(server, token) for token in (263, 264)] == ["stop", "length"]


def import_as_the_first_release_did(user, hub, quant):
    """It read no `generation_config.json`, and its manifest named no importer. Gives the model's path."""
    folder = checkpoints.llama_2(user.home / "earlier")
    hub.add_folder("org/m", folder)
    user.run("pull", f"org/m:{quant}")
    (manifest,) = user.data.rglob("manifest.json")
    keys = json.loads(manifest.read_text())
    del keys["importer"], keys["defaults"]
    manifest.write_text(json.dumps(keys))
    hub.add_folder("org/m", checkpoint(user, eos_token_id=[2, 263]))
    hub.requests.clear()
    return Path(user.stored()[f"org/m:{quant}"]["path"])


def test_an_earlier_import_gets_its_defaults_once_and_without_its_weights(user, hub):
    path = import_as_the_first_release_did(user, hub, "Q8_0")
    written = path.stat().st_mtime_ns
    offline = user.serve("org/m", env={"HF_ENDPOINT": NO_HUB})
    assert stated(offline) == (0.8, 0.95) and "without its own sampling defaults" in offline.alive_log()
    for env in ({}, {"HF_ENDPOINT": NO_HUB}):
        server = user.serve("org/m", env=env)
        assert (stated(server), finish_when_forced_to(server, 263)) == ((0.25, 0.5), "stop")
    assert not hub.downloads() and path.stat().st_mtime_ns == written


def test_a_small_model_that_an_earlier_release_took_at_q4_0_is_imported_again_and_both_are_kept(user, hub):
    path = import_as_the_first_release_did(user, hub, "Q4_0")
    before = reference.summarise(path)
    assert "org/m:Q4_0" in user.run("pull", "org/m", env={"HF_ENDPOINT": NO_HUB})
    assert "org/m:Q4_0" in user.run("pull", "org/m:Q4_0") and not hub.downloads()
    assert "org/m:Q8_0" in user.run("pull", "org/m")
    assert "org/m:Q8_0" in user.run("pull", "org/m", env={"HF_ENDPOINT": NO_HUB})
    assert reference.summarise(user.stored()["org/m:Q4_0"]["path"]) == before
