"""`model_manager` of the installed Python package, with hubs on loopback."""

import threading
from pathlib import Path

import pytest

from support import needs, qualcomm, tiny_gguf, wheel
from support.ai_hub import Release, asset
from support.binary import eventually
from support.bundle import zipped

X_ELITE, GALAXY = "qualcomm-snapdragon-x-elite", "qualcomm-snapdragon-8-elite-for-galaxy"
pytestmark = pytest.mark.filterwarnings("error:snapserve")


@pytest.fixture(scope="module")
def snapserve(archives):
    needs.provide("ai-hub")
    return wheel.package(archives)


@pytest.fixture
def manager(snapserve, user, hub, tiny):
    hub.add("Org/Tiny", {f"tiny-{quant}.gguf": tiny.read_bytes() for quant in ("Q8_0", "Q4_0")})
    user.env["SNAPSERVE_AIHUB_URL"] = f"{hub.url}/assets"
    with wheel.acting_as(user):
        yield snapserve.model_manager
    snapserve.model_manager.deinit()


def hold_until_reported(hub):
    """Gives a list for a callback to fill. The next download does not end while that is empty."""
    reports = []
    hub.faults = [lambda data, send: (send(data[:5000]), eventually(lambda: reports), send(data[5000:]))]
    return reports


def test_a_model_is_queried_pulled_described_and_removed(snapserve, manager, hub, tiny):
    size = tiny.stat().st_size
    candidates = [manager.PrecisionCandidate(precision, size) for precision in ("Q4_0", "Q8_0")]
    assert manager.query("Org/Tiny") == manager.ModelQuery("Org/Tiny", "llama_cpp", "llm", candidates)
    assert not hub.downloads()

    reports = hold_until_reported(hub)
    manager.pull("org/tiny", precision="Q8_0", hub="hf", model_type="llm", on_progress=reports.append)
    assert reports[0][0].downloaded_bytes < size
    assert reports[-1] == [manager.FileProgress("tiny-Q8_0.gguf", size, size)]
    paths = manager.ensure_cached("org/tiny:q4_0")
    assert Path(paths.model_path) == Path(paths.model_dir, "tiny-Q4_0.gguf")
    assert Path(paths.model_path).read_bytes() == tiny.read_bytes()

    hub.requests.clear()
    assert manager.get_paths("ORG/TINY") == manager.ensure_cached("org/tiny") == paths
    detail = manager.ModelDetail("Org/Tiny", "Tiny", "llama_cpp", "llm", 2 * size, ["Q4_0", "Q8_0"])
    assert manager.list_detailed() == [manager.get_detailed("org/tiny:Q8_0")] == [detail]
    assert not hub.requests

    manager.remove("org/tiny:Q4_0")
    assert (manager.list_models(), manager.get_detailed("org/tiny").precisions) == (["Org/Tiny"], ["Q8_0"])
    assert (manager.clean(), manager.list_models()) == (1, [])
    for call in (manager.get_paths, manager.remove):
        with pytest.raises(snapserve.SnapserveError, match="^`org/tiny` is not stored"):
            call("org/tiny")
    assert "is not stored" in manager.last_error_message()


def test_a_load_reports_its_download_and_uses_the_token_and_the_chosen_store(snapserve, manager, hub, user):
    hub.token, reports = "secret", hold_until_reported(hub)
    load = snapserve.AutoModelForCausalLM.from_pretrained
    with pytest.raises(snapserve.SnapserveError, match="HF_TOKEN"):
        load("org/tiny")
    manager.init(user.home / "chosen")
    with load("org/tiny", precision="Q8_0", hf_token="secret", progress=reports.append) as model:
        profile = model.generate("a", 1).profile
    assert reports[-1][0].file_name == "tiny-Q8_0.gguf"
    assert (profile.quant, profile.model_path) == ("Q8_0", manager.get_paths("org/tiny").model_path)
    assert Path(profile.model_path).is_relative_to(user.home / "chosen")
    manager.deinit()
    assert manager.list_models() == []
    with load("org/tiny", data_dir=user.home / "chosen") as model:
        assert model.generate("a", 1).profile.model_path == profile.model_path


def test_a_callback_cancels_a_pull(snapserve, manager, hub):
    ended = threading.Event()
    hub.faults = [lambda data, send: (send(data[:5000]), ended.wait())] * 2
    with pytest.raises(snapserve.SnapserveError) as raised:
        manager.pull("org/tiny", on_progress=lambda files: False)
    assert raised.value.code == "pull_cancelled"
    with pytest.raises(RuntimeError, match="a progress callback cannot call snapserve"):
        manager.pull("org/tiny", on_progress=lambda files: manager.list_models())
    eventually(lambda: not wheel.commands("pull"))
    ended.set()
    assert manager.list_models() == []


def test_a_local_model_is_stored_under_a_name(snapserve, manager, user):
    (user.home / "mine").mkdir()
    file = tiny_gguf.write(user.home / "mine/mine-F32.gguf")
    manager.pull("me/folder", hub="localfs", local_path=file.parent)
    with snapserve.AutoModelForCausalLM.from_pretrained(file, model_name="me/file") as model:
        assert model.model_id == "me/file:F32"
    assert sorted(manager.list_models()) == ["me/file", "me/folder"]
    with pytest.raises(ValueError, match="`local_path`"):
        manager.pull("me/other", hub="localfs")


def test_a_type_that_the_files_contradict_is_not_taken(snapserve, manager):
    with pytest.warns(UserWarning, match="`model_type` is not used"):
        manager.pull("org/tiny", model_type="vlm")
    manager.set_type("org/tiny", "LLM")
    with pytest.raises(snapserve.SnapserveError, match="cannot be changed"):
        manager.set_type("org/tiny", "vlm")
    assert manager.get_type("org/tiny") == "llm"


def test_the_hub_may_be_named_apart_from_the_model(manager, hub, monkeypatch):
    monkeypatch.setenv("MODELSCOPE_ENDPOINT", hub.url)
    manager.pull("Org/Tiny", hub="modelscope")
    assert manager.list_models() == ["modelscope.cn/Org/Tiny"]
    hubs = [manager.resolve_effective_hub(name) for name in ("org/tiny", "docker.io/ai/smollm2")]
    assert hubs == [manager.GENIEX_HUB_AUTO, manager.GENIEX_HUB_DOCKER]
    with pytest.raises(ValueError, match="`github` is no hub"):
        manager.pull("org/tiny", hub="github")


def test_ai_hubs_chipsets_and_bundles_are_listed_and_pulled(manager, hub, npu_bundle):
    release = Release(hub)
    url = release.publish("tiny.zip", zipped(npu_bundle))
    release.add("tiny_llm", "Tiny-LLM", [asset(url, X_ELITE), asset(url, GALAXY)])
    release.add("phone", "Phone", [asset(url, GALAXY)])
    chipsets = {chipset.name: chipset.aliases for chipset in manager.list_chipsets()}
    assert set(qualcomm.chipsets()[X_ELITE]["aliases"]) <= {X_ELITE, *chipsets[X_ELITE]}
    assert manager.detect_chipset() is None
    everything = {model.name: sorted(model.chipsets) for model in manager.list_hub_models()}
    assert everything == {"qualcomm/Phone": [GALAXY], "qualcomm/Tiny-LLM": [GALAXY, X_ELITE]}
    assert [model.name for model in manager.list_hub_models(X_ELITE)] == ["qualcomm/Tiny-LLM"]

    offered = manager.query("Tiny-LLM", chipset=X_ELITE)
    assert (offered.runtime, offered.candidates[0].precision) == ("qairt", "W4A16")
    manager.pull("aihub/Tiny-LLM", hub="aihub", chipset=X_ELITE)
    paths = manager.get_paths("Tiny-LLM")
    assert paths.runtime == "qairt"
    assert Path(paths.tokenizer_path).read_bytes() == (npu_bundle / "tokenizer.json").read_bytes()
