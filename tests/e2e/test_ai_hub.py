"""Pulling from AI Hub. The hub is ours, and its documents and its chipsets are Qualcomm's."""

import json
import re
from pathlib import Path

import pytest

from support import bundle, qualcomm
from support.ai_hub import Release, asset
from support.binary import NO_HUB
from support.bundle import GENIE, zipped

GALAXY, X_ELITE = "qualcomm-snapdragon-8-elite-for-galaxy", "qualcomm-snapdragon-x-elite"
GGUF = "https://huggingface.co/org/Tiny-GGUF/resolve/main/Tiny-Q4_0.gguf"


@pytest.fixture(autouse=True)
def ai_hub(user, hub, tiny):
    user.env["SNAPSERVE_AIHUB_URL"] = f"{hub.url}/assets"
    hub.add("org/Tiny-GGUF", {"Tiny-Q4_0.gguf": tiny.read_bytes(), "Tiny-Q8_0.gguf": b"another"})


@pytest.fixture
def release(hub, npu_bundle):
    release = Release(hub)
    ways = [(GALAXY, "onnx", "float"), (GALAXY, "genie", "w8a16"), (GALAXY, "genie", "w4a16")]
    ways += [("qualcomm-qcs9075", "geniex_qairt", "w4"), (X_ELITE, "genie", "w4a16")]
    data = zipped(npu_bundle)
    release.add(
        "tiny_llm", "Tiny-LLM", [asset(release.publish("-".join(way) + ".zip", data), *way) for way in ways]
    )
    release.add("licensed", "Licensed", [])
    return release


def available(user, chipset, **options):
    listed = json.loads(user.run("list", "--available", "--format=json", "--chipset", chipset, **options))
    return {offer["id"]: offer for offer in listed}


def zips(hub):
    return [request.path.rsplit("/", 1)[1] for request in hub.requests if request.path.endswith(".zip")]


def test_every_chipset_is_known_by_each_of_its_names_and_gets_the_bundles_of_its_npu(user, hub):
    # The release says nothing of the chipsets, so snapserve's own table is what is tested.
    release = Release(hub, lists_chipsets=False)
    models = {name: f"npu-{it['soc_model']}-{it['htp_version']}" for name, it in qualcomm.chipsets().items()}
    for model, name in {model: name for name, model in models.items()}.items():
        release.add(model, model, [asset(NO_HUB, name)])
    assert len(models) > 30
    for name, chipset in qualcomm.chipsets().items():
        for spelling in {name, chipset["marketing_name"], *chipset["aliases"]}:
            assert list(available(user, spelling)) == [f"qualcomm/{models[name]}:W4A16"], spelling


def test_a_chipset_that_is_newer_than_snapserve_is_learnt_from_the_release(user, hub, monkeypatch):
    later = qualcomm.chipsets()[X_ELITE] | {"aliases": ["sm9999"]}
    monkeypatch.setitem(qualcomm.chipsets(), "qualcomm-later", later)
    Release(hub).add("m", "M", [asset(NO_HUB, X_ELITE)])
    assert list(available(user, "SM9999")) == ["qualcomm/M:W4A16"]


def test_what_is_available_of_qualcomms_own_models_depends_on_the_chipset(user, hub):
    release = Release(hub)
    for model in ("qwen3_4b", "mobilenet_v2"):
        release.add_real(model, NO_HUB)
    assert {name: offer["runtime"] for name, offer in available(user, "X1P-42-100").items()} == {
        "qualcomm/Qwen3-4B:W4A16": "qairt",
        "qualcomm/Qwen3-4B:Q4_0": "llama_cpp",
    }
    assert re.findall(r"qualcomm/\S+", user.run("list", "--available")) == ["qualcomm/Qwen3-4B:Q4_0"]
    assert not any("mobilenet" in request.path for request in hub.requests)


@pytest.mark.parametrize(
    ("typed", "chipset", "stored", "file"),
    [
        ("qualcomm/tiny-llm", "SM8750", "qualcomm/Tiny-LLM:W4A16", f"{GALAXY}-genie-w4a16"),
        ("ai-hub-models/tiny_llm:w8a16", GALAXY, "qualcomm/tiny_llm:W8A16", f"{GALAXY}-genie-w8a16"),
        ("aihub/Tiny-LLM", "qualcomm-qcs9075", "qualcomm/Tiny-LLM:W4", "qualcomm-qcs9075-geniex_qairt-w4"),
        ("qai-hub-models/Tiny-LLM", "X1P-42-100", "qualcomm/Tiny-LLM:W4A16", f"{X_ELITE}-genie-w4a16"),
        ("Tiny-LLM", "X1-26-100", "qualcomm/Tiny-LLM:W4A16", f"{X_ELITE}-genie-w4a16"),
    ],
)
def test_the_bundle_for_the_chipset_is_pulled_and_serves(user, hub, release, typed, chipset, stored, file):
    user.run("pull", typed, "--chipset", chipset, env={"HF_TOKEN": "hf_secret"})
    assert {name: model["runtime"] for name, model in user.stored().items()} == {stored: "qairt"}
    assert set(zips(hub)) == {f"{file}.zip"}
    assert not any("authorization" in request.headers for request in hub.requests)
    server = user.serve(typed, "--chipset", chipset, env=GENIE | {"SNAPSERVE_AIHUB_URL": NO_HUB})
    assert server.chat("hi", model=typed, max_tokens=1).device == "npu"


def test_a_bundle_for_one_npu_is_not_passed_off_for_another(user, release):
    for chipset in ("SM8750", GALAXY, "qualcomm-qcs8750"):
        user.run("pull", "qualcomm/Tiny-LLM", "--chipset", chipset)
    assert f"for the chipset {GALAXY}" in user.fail(
        "pull", "qualcomm/Tiny-LLM", "--chipset", "qualcomm-qcs9075"
    )


def test_a_gguf_entry_is_pulled_from_hugging_face_where_there_is_no_bundle(user, release):
    release.add("both", "Both", [asset(NO_HUB, GALAXY), asset(GGUF, None, "geniex_llamacpp", "q4_0")])
    server = user.serve("qualcomm/Both", "--chipset", "X1E80100")
    assert server.chat("hi", max_tokens=1).device == "cpu"
    assert "in place of a bundle" in server.log.read_text()
    assert list(user.stored()) == ["qualcomm/Both:Q4_0"]


def test_a_bundle_for_a_later_qairt_is_refused_before_its_download_and_an_earlier_release_serves(
    user, hub, npu_bundle
):
    for name, qairt in (("latest", "2.99.0.270101000000"), ("v0.60.0", "2.45.0.260326154327")):
        release = Release(hub, name)
        release.add(
            "m", "M", [asset(release.publish(f"{name}.zip", zipped(npu_bundle)), X_ELITE, qairt=qairt)]
        )
    user.env |= GENIE | {"SNAPSERVE_CHIPSET": X_ELITE}
    complaint = user.fail("pull", "qualcomm/M")
    for words in (
        "needs QAIRT 2.99 or later, and 2.51 is installed",
        "pip install --upgrade",
        "--aihub-release",
    ):
        assert words in complaint
    assert "needs QAIRT 2.99" in available(user, X_ELITE)["qualcomm/M:W4A16"]["obstacle"]
    assert "no such release" in user.fail("pull", "qualcomm/M", "--aihub-release", "0.1.0")
    assert zips(hub) == []
    user.run("pull", "qualcomm/M", env={"SNAPSERVE_AIHUB_RELEASE": "0.60.0"})
    assert set(zips(hub)) == {"v0.60.0.zip"}


@pytest.mark.parametrize(("stubs", "quant"), [((68, 69, 73), "W4A16"), ((68, 73, 81), "Q4_0")])
def test_hexagon_v69_gets_a_bundle_if_qairt_has_code_for_it_and_otherwise_falls_back(
    user, hub, npu_bundle, stubs, quant
):
    qairt = user.home / "qairt"
    qairt.mkdir()
    package = Path(bundle.LIBRARY).parent
    for path in [*package.glob("*.so"), *package.with_suffix(".libs").iterdir()]:
        (qairt / path.name).symlink_to(path)
    for version in stubs:
        (qairt / f"libQnnHtpV{version}Stub.so").touch()
    user.env |= {"SNAPSERVE_QAIRT_LIB": str(qairt / "libGenie.so"), "SNAPSERVE_CHIPSET": "SM8450"}
    release = Release(hub)
    zip_url = release.publish("m.zip", zipped(npu_bundle))
    release.add(
        "m", "M", [asset(zip_url, "qualcomm-snapdragon-8gen1"), asset(GGUF, None, "geniex_llamacpp", "q4_0")]
    )
    user.run("pull", "qualcomm/M")
    assert list(user.stored()) == [f"qualcomm/M:{quant}"]
    complaint = "this NPU is Hexagon v69, and the installed QAIRT runs only v68, v73, v81"
    assert (complaint in user.run("doctor", "qualcomm/M")) == (69 not in stubs)


def test_a_known_release_stands_in_for_a_missing_latest(user, hub, release):
    index = "/assets/releases/{}/manifest.json"
    hub.assets[index.format(f"v{qualcomm.VERSION}")] = hub.assets.pop(index.format("latest"))
    assert "W4A16" in user.run("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")


def test_what_ai_hub_cannot_give_is_explained(user, release):
    assert "--chipset" in user.fail("pull", "qualcomm/Tiny-LLM")
    assert f"W4A16 for {GALAXY}" in user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8450")
    assert "licence" in user.fail("pull", "qualcomm/Licensed", "--chipset", "SM8750")
    assert "no such model" in user.fail("pull", "qualcomm/Other", "--chipset", "SM8750")


def test_a_download_is_kept_for_the_next_attempt_unless_it_is_damaged(user, release, npu_bundle):
    name, whole = f"{GALAXY}-genie-w4a16.zip", zipped(npu_bundle)
    middle = len(whole) // 2
    release.publish(name, whole[:middle] + bytes([whole[middle] ^ 0xFF]) + whole[middle + 1 :])
    user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")
    assert not list(user.data.glob("partial/*/*/downloads/*"))

    release.publish(name, zipped(npu_bundle, {"twice/tokenizer.json": ""}))
    for _ in range(2):
        assert "tokenizer.json" in user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")
    assert list(user.data.glob("partial/*/*/downloads/*"))


def test_the_chipsets_and_one_models_offers_for_all_of_them_are_listed(user, release):
    chipsets = json.loads(user.run("list", "--chipsets", "--format=json", "--chipset=SM8750"))
    assert {chipset["name"] for chipset in chipsets["chipsets"]} == set(qualcomm.chipsets())
    offers = json.loads(
        user.run("list", "--available", "qualcomm/tiny_llm", "--format=json", "--chipset=all")
    )
    assert {offer["id"].split(":")[1]: offer["chipsets"] for offer in offers} == {
        "W4A16": [GALAXY, X_ELITE],
        "W8A16": [GALAXY],
        "W4": ["qualcomm-qcs9075"],
    }
