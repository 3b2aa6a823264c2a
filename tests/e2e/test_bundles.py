"""Getting QAIRT bundles from a zip, or from GenieX's cache."""

import json
import shutil

from support.bundle import GENIE, zipped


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
