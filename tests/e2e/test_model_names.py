"""Where models are found and what they are called: folders, other programs' stores, aliases and presets."""

import hashlib
import json
import shutil

import gguf
import openai
import pytest

from support import adapters, media, projectors, tiny_gguf
from support.binary import complaint


def ids(server):
    return [model.id for model in server.client.models.list()]


def prompt(server, model, messages=({"role": "user", "content": "hi"},)):
    return server.json("/apply-template", {"model": model, "messages": messages})["prompt"]


def defaults(server, model):
    return server.json(f"/props?model={model}")["default_generation_settings"]


def test_a_folder_is_served_as_it_is_and_as_it_changes(user, tiny):
    folder = user.home / "my, models"
    (folder / "sub/deeper").mkdir(parents=True)
    shutil.copy(tiny, folder / "Boat é-Q4_K_M.GGUF")
    tiny_gguf.write(folder / "sub/deeper/split.gguf", parts=2)
    adapters.for_tiny(folder / "adapter.gguf", 0)
    for junk in ("._Boat.gguf", "notes.txt", "empty.gguf", "mmproj-x.gguf"):
        (folder / junk).write_bytes(b"\0\5")
    (folder / "sub/circle").symlink_to(folder)
    server = user.serve("--models-dir", folder, "--nctx", 256)
    assert ids(server) == ["Boat é-Q4_K_M", "split"]
    assert server.say("go", model="boat É-q4_k_m", max_tokens=4) == server.say(
        "go", model="split", max_tokens=4
    )

    tiny_gguf.write(folder / "sub/Boat é-Q4_K_M.gguf", two_letters=True)
    tiny_gguf.write(folder / "e.gguf", pooling=gguf.PoolingType.MEAN)
    assert set(server.say("go", model="sub/Boat é-Q4_K_M", max_tokens=9)) <= set("yz")
    kinds = {model["id"]: model["kind"] for model in server.json("/v1/library")["data"]}
    assert (kinds["e"], kinds["adapter"], kinds["split"]) == ("embedding", "adapter", "llm")
    assert "only read" in server.refusal("/v1/library/delete", {"model": "e"})["message"]
    assert "only read" in user.fail("rm", "e", "--models-dir", folder)
    (folder / "e.gguf").unlink()
    for name in ("e", "../tiny", str(tiny)):
        assert server.request("POST", "/v1/completions", {"model": name, "prompt": "a"}).status == 404
    assert "is not a folder" in user.fail("serve", "--models-dir", "nowhere")


def add_to_ollama(home, name, **layers):
    def layer(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        (home / "blobs").mkdir(parents=True, exist_ok=True)
        (home / f"blobs/sha256-{digest}").write_bytes(data)
        return {
            "mediaType": f"application/vnd.ollama.image.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(data),
        }

    manifest = home / "manifests" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": [layer(*own) for own in layers.items()]}))


def test_ollamas_models_keep_their_names_system_prompts_parameters_and_projectors(user, tiny):
    home, weights = user.home / ".ollama/models", tiny.read_bytes()
    add_to_ollama(home, "registry.ollama.ai/library/tiny/0.6b", model=weights, template=b"{{ .Prompt }}")
    settings = {"system": b"be a pirate", "params": b'{"temperature": 0.25}'}
    add_to_ollama(home, "registry.ollama.ai/library/pirate/latest", model=weights, **settings)
    add_to_ollama(home, "registry.ollama.ai/library/cloud/latest")
    projector = projectors.write(user.home / "p.gguf", "gemma3").read_bytes()
    add_to_ollama(home, "hf.co/org/seer/Q4_0", model=weights, projector=projector)
    assert {name: own["cache"] for name, own in user.stored().items()} == dict.fromkeys(
        ["hf.co/org/seer:Q4_0", "pirate:latest", "tiny:0.6b"], "Ollama"
    )
    assert user.run("infer", "tiny:0.6b", "-p", "go", "--max-tokens", 3).strip()
    server = user.serve("--nctx", 512)
    assert "be a pirate" in prompt(server, "pirate") and "pirate" not in prompt(server, "tiny:0.6b")
    assert defaults(server, "pirate:latest")["params"]["temperature"] == 0.25
    assert server.say(
        [media.turn(media.image(media.noise((8, 8))))], model="hf.co/org/seer:Q4_0", max_tokens=1
    )
    assert "only read" in user.fail("rm", "tiny:0.6b")
    assert not (user.data / "models").exists()


@pytest.mark.parametrize("folder", [".lmstudio/models", ".cache/lm-studio/models", "elsewhere"])
def test_lm_studios_models_are_used_in_place(user, tiny, folder):
    if folder == "elsewhere":
        (user.home / ".lmstudio").mkdir()
        (user.home / ".lmstudio/settings.json").write_text(
            json.dumps({"downloadsFolder": str(user.home / folder)})
        )
    (user.home / folder / "org/boat-GGUF").mkdir(parents=True)
    for name in ("boat-Q4_K_M", "boat-MTP-Q4_K_M"):
        shutil.copy(tiny, user.home / folder / f"org/boat-GGUF/{name}.gguf")
    assert list(user.stored()) == ["org/boat-GGUF:MTP-Q4_K_M", "org/boat-GGUF:Q4_K_M"]
    assert user.run("pull", "org/boat-GGUF").endswith("boat-GGUF/boat-Q4_K_M.gguf\n")


def test_every_file_of_a_repository_is_pulled_under_an_id_of_its_own(user, hub):
    files = {
        "QUALITY": "boat-APEX-Quality.gguf",
        "COMPACT": "boat-APEX-Compact.gguf",
        "I-COMPACT": "boat-APEX-I-Compact.gguf",
        "MTP-Q4_K_M": "boat-MTP-Q4_K_M.gguf",
        "Q4_K_M": "boat-Q4_K_M.gguf",
        "OLD-Q8_0": "z-old/boat-Q8_0.gguf",
        "Q8_0": "z/boat-Q8_0.gguf",
    }
    hub.add("org/boat", {name: name.encode().ljust(64) for name in files.values()})
    urls = [f"https://huggingface.co/org/boat/blob/main/{name}" for name in list(files.values())[1:]]
    user.run("pull", "org/boat:Quality", *urls)
    stored = {own["quant"]: (user.home / own["path"]).read_text().strip() for own in user.stored().values()}
    assert stored == files
    hub.requests.clear()
    user.run("pull", *urls, "org/boat:mtp-q4_k_m", "org/boat:DEFAULT")
    assert not hub.requests and user.run("rm", urls[2]) == "removed org/boat:MTP-Q4_K_M\n"
    assert "is not stored" in user.fail("rm", "org/boat:DEFAULT") and len(user.stored()) == len(files) - 1


def test_an_alias_answers_under_its_own_name_and_the_default_model_for_any_other(user, tiny):
    other = tiny_gguf.write(user.home / "other.gguf", two_letters=True)
    aliases = ["--alias", "GPT-4o=other", "--alias", "lost=org/missing"]
    server = user.serve(tiny, other, *aliases, "--default-model", "tiny", "--auto-pull", "--nctx", 256)
    assert ids(server) == ["tiny", "other", "GPT-4o"] and "`lost` cannot answer yet" in server.log.read_text()
    for name, shown, model in [
        ("gpt-4o", "gpt-4o", "other"),
        ("claude-x", "tiny", "tiny"),
        ("", "tiny", "tiny"),
    ]:
        answer = server.chat("go", name, max_tokens=8)
        assert answer.model == shown
        assert answer.choices[0].message.content == server.say("go", model=model, max_tokens=8)
    assert [server.client.models.retrieve(name).id for name in ("gpt-4o", "o3")] == ["GPT-4o", "tiny"]
    assert len(server.engines()) == 2
    with pytest.raises(openai.InternalServerError, match="org/missing"):
        server.chat("go", "lost")
    for action in ("load", "unload", "delete"):
        assert complaint(server.request("POST", f"/v1/library/{action}", {"model": "o3"}))[0] == 404


def test_a_preset_fills_in_what_a_request_leaves_out_and_is_loaded_apart_only_if_it_must_be(user, tiny):
    (user.home / "t.jinja").write_bytes(
        b"\xef\xbb\xbf{% for m in messages %}<{{ m.content }}>\r\n{% endfor %}go"
    )
    settings = """
        alias = { terse = "tiny", short = "tiny" }
        model.tiny = { nctx = 512, top_k = 7 }
        model.terse = { system_prompt = "be terse", temperature = 0 }
        model.short = { nctx = 64, chat_template = "~/t.jinja" }
    """
    (user.home / "c.toml").write_text(settings)
    server = user.serve(tiny, "--config", "c.toml")
    instructed = [{"role": "system", "content": "be long"}, {"role": "user", "content": "hi"}]
    assert "system:be terse" in prompt(server, "terse")
    assert "terse" not in prompt(server, "terse", instructed) + prompt(server, "tiny")
    assert {key: defaults(server, "terse")["params"][key] for key in ("top_k", "temperature")} == {
        "top_k": 7,
        "temperature": 0,
    }
    asked = {"model": "terse", "prompt": "go", "max_tokens": 30}
    texts = [
        server.json("/v1/completions", asked | own)["choices"][0]["text"]
        for own in ({}, {}, {"temperature": 9})
    ]
    assert texts[0] == texts[1] != texts[2] and list(server.engines()) == ["tiny"]

    assert prompt(server, "short").endswith("<hi>\ngo") and server.say("go", model="short", max_tokens=1)
    assert {name: own["context_length"] for name, own in server.engines().items()} == {
        "tiny": 512,
        "short": 64,
    }
    server.json("/v1/library/unload", {"model": "short"})
    assert list(server.engines()) == ["tiny"]
    (user.home / "bad.jinja").write_text("{% for %}")
    for file in ("bad.jinja", "missing.jinja"):
        assert f"the chat template {file}" in user.fail("infer", tiny, "--chat-template", file, "-p", "go")
