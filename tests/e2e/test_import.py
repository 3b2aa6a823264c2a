"""Importing safetensors checkpoints."""

import json
import os
import shutil

import pytest

from support import checkpoints, reference


def only_model(user):
    (model,) = user.stored().values()
    return model


# The converter recognises a tokenizer by the tokens of one text, and takes these two for others.
# test_any_model.py holds ours against the models' own tokenizers.
OWN_SPLITTERS = {"smollm_3": "llama-bpe", "granite_mixture": "gpt-2"}


@pytest.mark.parametrize("case", checkpoints.CASES)
def test_an_import_is_what_the_reference_converter_makes(user, case):
    checkpoint, quant = checkpoints.CASES[case]
    user.run("pull", f"{checkpoint(user.home / case)}:{quant}")
    ours = reference.summarise(only_model(user)["path"])
    theirs = json.loads((reference.RECORDED / f"{case}.json").read_text())
    assert ours["tensors"] == theirs["tensors"]
    if case in OWN_SPLITTERS:
        theirs["metadata"]["tokenizer.ggml.pre"] = OWN_SPLITTERS[case]
    written = {"tokenizer.ggml.add_eos_token": False} | ours["metadata"]
    assert {key: written.get(key) for key in theirs["metadata"]} == theirs["metadata"]


def pull_and_ask_the_quick_start_model(user, env=None):
    user.run("pull", f"{checkpoints.GRANITE}:Q8_0", env=env)
    server = user.serve(f"{checkpoints.GRANITE}:Q8_0", "--nctx", 512)
    return server.say("What is the capital of France?", model=checkpoints.GRANITE)


def test_the_quick_start_model_comes_from_a_hub_and_answers(user, hub):
    hub.add_folder(checkpoints.GRANITE, checkpoints.real(checkpoints.GRANITE))
    assert "Paris" in pull_and_ask_the_quick_start_model(user)


@pytest.mark.real_hub
def test_the_quick_start_model_comes_from_the_real_hub_and_answers(user):
    kept = {
        k: v for k, v in os.environ.items() if k.startswith("HF_HUB_DOWNLOAD") or k.lower().endswith("_proxy")
    }
    hub = kept | {"HF_ENDPOINT": os.environ.get("HF_ENDPOINT", "")}
    assert "Paris" in pull_and_ask_the_quick_start_model(user, hub)


def test_a_repository_is_imported_and_its_downloads_are_cleared(user, hub):
    hub.add_folder("Org/Small", checkpoints.llama_3(user.home / "source"))
    assert user.serve("org/small").chat("hi", max_tokens=3).usage.completion_tokens == 3
    kept = [path for path in user.data.rglob("*") if path.is_file() and path.stat().st_size]
    # A tuning is stored only if the machine was quiet.
    names = sorted(path.name for path in kept if path.parent.name != "tuning")
    assert names == ["Small-Q8_0.gguf", "manifest.json"]


def test_an_import_that_the_disk_has_no_room_for_is_refused_before_its_weights_are_fetched(user, hub):
    hub.add_folder("org/huge", checkpoints.llama_2(user.home / "source"))
    # The download alone would fit, but not with its unquantised copy.
    hub.listed_sizes["model.safetensors"] = shutil.disk_usage(user.home).free * 3 // 4
    assert "--data-dir" in user.fail("pull", "org/huge")
    assert not hub.downloads()


GRANITE_4 = {"architectures": ["GraniteMoeHybridForCausalLM"], "layer_types": ["attention"] * 2}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architectures": ["Phi3ForCausalLM"], "hidden_size": None}, "Phi3ForCausalLM"),
        (GRANITE_4 | {"layer_types": ["mamba", "attention"]}, "Mamba"),
        (GRANITE_4 | {"num_local_experts": 8}, "experts"),
        ({"quantization_config": {"quant_method": "awq"}}, "already quantised"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
    ],
)
def test_what_cannot_be_imported_is_refused_before_its_weights_are_fetched(user, hub, config, cause):
    folder = checkpoints.llama_3(user.home / "source")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    hub.add_folder("org/other", folder)
    complaint = user.fail("pull", "org/other")
    assert cause in complaint
    assert "Pull a GGUF repository" in complaint
    assert not any(request.path.endswith(".safetensors") for request in hub.requests)


def test_an_unknown_way_of_splitting_text_is_refused_and_not_guessed(user):
    path = checkpoints.llama_3(user.home / "source") / "tokenizer.json"
    path.write_text(path.read_text().replace('"individual_digits": true', '"individual_digits": false'))
    assert "how it splits text" in user.fail("pull", path.parent)


def test_a_folder_is_served_by_name_and_imported_again_only_when_it_changes(user):
    folder = checkpoints.llama_2(user.home / "My model")
    assert [model.id for model in user.serve(folder).client.models.list()] == ["My model"]
    path = only_model(user)["path"]
    imported = os.stat(path).st_mtime_ns
    user.run("pull", "./My model/")
    assert os.stat(path).st_mtime_ns == imported
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    user.run("pull", folder)
    assert reference.summarise(path)["metadata"]["tokenizer.chat_template"] == "{{ messages[0].content }}"
    user.run("pull", checkpoints.llama_2(user.home / "elsewhere/My model"))
    assert len(user.stored()) == 2


def test_files_saved_on_windows_import_like_clean_ones(user):
    clean, saved = (checkpoints.llama_2(user.home / name) for name in ("clean", "saved"))
    for folder in (clean, saved):
        (folder / "chat_template.jinja").write_text("{{ messages[0].content }}\n\n")
    for path in [*saved.glob("*.json"), saved / "chat_template.jinja"]:
        path.with_name(path.name.upper()).write_text("\ufeff" + path.read_text(), newline="\r\n")
        path.unlink()
    user.run("pull", clean, saved)
    first, second = (reference.summarise(model["path"]) for model in user.stored().values())
    assert first == second


def test_cut_weights_are_named_and_nothing_is_stored(user):
    weights = checkpoints.llama_2(user.home / "source") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert f"{weights}: it has" in user.fail("pull", weights.parent)
    assert user.stored() == {}
