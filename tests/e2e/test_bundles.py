"""Getting QAIRT bundles: from an AI Hub of our own, a zip, or GenieX's cache."""

import io
import json
import shutil
import zipfile

import pytest

from support import bundle
from support.binary import NO_HUB

GENIE = {"SNAPSERVE_QAIRT_LIB": bundle.LIBRARY}
ELITE = "qualcomm-snapdragon-8-elite"


def zipped(folder, extra=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.iterdir():
            archive.write(path, f"export/{path.name}")
        for name, text in (extra or {}).items():
            archive.writestr(name, text)
    return data.getvalue()


@pytest.fixture
def ai_hub(user, hub, npu_bundle):
    def publish(name, content):
        hub.assets[f"/assets/{name}"] = (
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        return f"{hub.url}/assets/{name}"

    def asset(chipset, runtime, precision):
        url = publish(f"{chipset}-{runtime}-{precision}.zip", zipped(npu_bundle))
        return {
            "chipset": chipset,
            "runtime": f"RUNTIME_{runtime}",
            "precision": f"PRECISION_{precision}",
            "download_url": url,
        }

    assets = [asset(ELITE, "ONNX", "FLOAT"), asset(ELITE, "GENIE", "W8A16"), asset(ELITE, "GENIE", "W4A16")]
    assets.append(asset("qualcomm-qcs9075", "GENIEX_QAIRT", "W4"))
    urls = {"release_assets": publish("release-assets.json", {"assets": assets})}
    models = [{"id": "tiny_llm", "display_name": "Tiny-LLM", "manifest_urls": urls}]
    models.append({"id": "licensed", "display_name": "Licensed", "manifest_urls": {"release_assets": ""}})
    platform = publish("platform.json", {"chipsets": [{"name": ELITE, "aliases": ["sm8750"]}]})
    publish("releases/latest/manifest.json", {"platform_url": platform, "models": models})
    user.env |= {"SNAPSERVE_AIHUB_URL": f"{hub.url}/assets", "HF_TOKEN": "hf_secret"}
    return hub


@pytest.mark.parametrize(
    ("typed", "chipset", "stored", "asset"),
    [
        ("qualcomm/tiny-llm", "SM8750", "qualcomm/Tiny-LLM:W4A16", f"{ELITE}-GENIE-W4A16"),
        ("ai-hub-models/tiny_llm:w8a16", ELITE, "qualcomm/tiny_llm:W8A16", f"{ELITE}-GENIE-W8A16"),
        ("qualcomm/Tiny-LLM", "qualcomm-qcs9075", "qualcomm/Tiny-LLM:W4", "qualcomm-qcs9075-GENIEX_QAIRT-W4"),
    ],
)
def test_the_bundle_for_the_chipset_is_pulled_and_serves(user, ai_hub, typed, chipset, stored, asset):
    user.run("pull", typed, "--chipset", chipset)
    assert {name: model["runtime"] for name, model in user.stored().items()} == {stored: "qairt"}
    assert ai_hub.requests[-1].path == f"/assets/{asset}.zip"
    assert not any("authorization" in request.headers for request in ai_hub.requests)
    server = user.serve(typed, env=GENIE | {"SNAPSERVE_AIHUB_URL": NO_HUB})
    assert server.chat("hi", max_tokens=1).device == "npu"


def test_a_bundle_for_one_chipset_is_not_passed_off_for_another(user, ai_hub):
    for chipset in ("SM8750", ELITE):
        user.run("pull", "qualcomm/Tiny-LLM", "--chipset", chipset)
    assert f"for the chipset {ELITE}" in user.fail(
        "pull", "qualcomm/Tiny-LLM", "--chipset", "qualcomm-qcs9075"
    )


def test_a_known_release_stands_in_for_a_missing_latest(user, ai_hub):
    index = "/assets/releases/{}/manifest.json"
    ai_hub.assets[index.format("v0.60.0")] = ai_hub.assets.pop(index.format("latest"))
    assert "W4A16" in user.run("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")


def test_what_ai_hub_cannot_give_is_explained(user, ai_hub):
    assert "--chipset" in user.fail("pull", "qualcomm/Tiny-LLM")
    assert f"W4A16 for {ELITE}" in user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8450")
    assert "licence" in user.fail("pull", "qualcomm/Licensed", "--chipset", "SM8750")
    assert "no such model" in user.fail("pull", "qualcomm/Other", "--chipset", "SM8750")


def test_a_download_is_kept_for_the_next_attempt_unless_it_is_damaged(user, ai_hub, npu_bundle):
    path = f"/assets/{ELITE}-GENIE-W4A16.zip"
    whole = ai_hub.assets[path]
    ai_hub.assets[path] = whole[:999] + bytes([whole[999] ^ 0xFF]) + whole[1000:]
    user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")
    assert not list(user.data.glob("partial/*/*/downloads/*"))

    ai_hub.assets[path] = zipped(npu_bundle, {"twice/tokenizer.json": ""})
    for _ in range(2):
        assert "tokenizer.json" in user.fail("pull", "qualcomm/Tiny-LLM", "--chipset", "SM8750")
    assert list(user.data.glob("partial/*/*/downloads/*"))


def test_a_zip_is_imported_flat_so_that_no_entry_leaves_the_store(user, npu_bundle):
    extra = {"../../../../escaped.txt": "", "__MACOSX/._tokenizer.json": "", "manifest.json": "theirs"}
    (user.home / "My.ZIP").write_bytes(zipped(npu_bundle, extra))
    user.run("pull", "My.ZIP")
    assert list(user.stored()) == ["local/My:QAIRT"]
    assert [path.parent.name for path in user.home.rglob("escaped.txt")] == ["QAIRT"]


def test_a_damaged_zip_is_named_and_nothing_is_stored(user, npu_bundle):
    data = bytearray(zipped(npu_bundle))
    data[len(data) // 3] ^= 0xFF
    (user.home / "bad.zip").write_bytes(data)
    assert "bad.zip" in user.fail("pull", "bad.zip")
    assert user.stored() == {}


def test_a_bundle_in_geniexs_cache_is_used_in_place(user, npu_bundle):
    folder = shutil.copytree(npu_bundle, user.home / ".cache/geniex/models/qualcomm/Tiny")
    files = {"W4A16": {"Name": next(folder.glob("*.bin")).name, "Downloaded": True}}
    (folder / "geniex.json").write_text(json.dumps({"PluginId": "qairt", "ModelFile": files}))
    assert user.stored()["qualcomm/Tiny:W4A16"]["cache"] == "GenieX"
    assert user.serve(env=GENIE).chat("hi", model="qualcomm/tiny", max_tokens=1).device == "npu"
