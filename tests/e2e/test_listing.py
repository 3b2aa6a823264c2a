"""`list` and `pull` as a program uses them: what a hub has, a name of one's own, and JSON."""

import json
import shutil
from pathlib import Path

from support import checkpoints


def listed(user, *arguments):
    return json.loads(user.run("list", "--format=json", *arguments))


def test_a_repositorys_quantisations_are_listed_best_first_with_no_download(user, hub, tiny):
    files = {"m-Q8_0.gguf": b"eight bits", "m-Q4_0.gguf": tiny.read_bytes(), "mmproj-F16.gguf": b"p"}
    hub.add("org/m", files)
    offers = [(offer["id"], offer["kind"], offer["size"]) for offer in listed(user, "--available", "org/m")]
    assert offers == [("org/m:Q4_0", "vlm", tiny.stat().st_size), ("org/m:Q8_0", "vlm", 10)]
    hub.add_folder("org/smol", checkpoints.real(checkpoints.SMOL))
    assert listed(user, "--available", "org/smol")[0]["id"] == "org/smol:Q8_0"
    assert not hub.downloads()

    *_, done = map(json.loads, user.run("pull", "--format=json", "org/m").splitlines())
    (stored,) = listed(user, "ORG/M")
    assert (done["status"], done["id"], done["path"]) == ("done", offers[0][0], stored["path"])
    assert (stored["kind"], Path(stored["projector"]).name) == ("vlm", "mmproj-F16.gguf")
    assert listed(user, "org/m:Q8_0") == []


def test_a_failure_is_json_too(user, hub):
    for command in [["pull"], ["list", "--available"]]:
        process = user.start(*command, "--format=json", "org/absent")
        assert json.loads(process.communicate()[0])["error"]["code"] == "model_not_found"
        assert process.returncode == 1


def test_a_file_is_stored_under_a_name_and_replaces_no_other_model(user, tiny, tmp_path):
    one, other = (shutil.copy(tiny, tmp_path / f"{name}-Q8_0.gguf") for name in ["one", "other"])
    user.run("pull", one, "--name", "me/mine")
    assert "name of another stored model" in user.fail("pull", other, "--name", "me/mine")
    assert "for a file or a folder" in user.fail("pull", "org/repo", "--name", "me/mine")
    one.unlink()
    assert list(user.stored()) == ["me/mine:Q8_0"]
    assert user.serve("me/mine").chat("Hi", max_tokens=2).usage.completion_tokens


def test_a_projector_is_named_where_none_lies_beside_the_model(user, vlm, tmp_path):
    alone = shutil.copy(vlm, tmp_path / "alone.gguf")
    for flags, sees in [([], False), (["--mmproj", vlm.with_name("mmproj.gguf")], True)]:
        server = user.serve("--models-dir", tmp_path, *flags)
        assert server.json(f"/props?model={alone.stem}")["modalities"]["vision"] == sees
