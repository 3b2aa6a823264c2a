"""`pull`, `list` and `rm` on GGUF repositories, against a hub of our own."""

import contextlib
import json
import os
import pty
import resource
import signal
import ssl
import threading
from pathlib import Path

import pytest

from support import certificate, media, projectors, tiny_gguf
from support.binary import NO_HUB, eventually
from support.hub import Hub

DATA = bytes(range(251)) * 4000
NAME = "Org/Repo-GGUF"
ID = f"{NAME}:Q4_0"


@pytest.fixture
def repository(hub):
    hub.add(NAME, {"m-Q8_0.gguf": b"8", "m-Q4_0.gguf": DATA, "m-Q4_K_M.gguf": b"K"})


def content(user, name=ID):
    return Path(user.stored()[name]["path"]).read_bytes()


def stall_halfway(hub):
    """Makes the next download send half, and the rest when the event is set."""
    go_on = threading.Event()

    def fault(data, send):
        send(data[: len(data) // 2])
        go_on.wait()
        with contextlib.suppress(OSError):
            send(data[len(data) // 2 :])

    hub.faults = [fault]
    return go_on


def interrupt_halfway(user, hub):
    """Kills a pull, and gives the file that it left."""
    go_on = stall_halfway(hub)
    process = user.start("pull", ID)
    (part,) = eventually(lambda: [p for p in user.data.rglob("*.part") if p.stat().st_size == len(DATA) // 2])
    process.kill()
    process.wait()
    go_on.set()
    return part


@pytest.mark.parametrize(
    ("typed", "quant", "data"),
    [
        ("org/repo-gguf", "Q4_0", DATA),
        ("ORG/REPO-GGUF:q4_k_m", "Q4_K_M", b"K"),
        (f"https://huggingface.co/{NAME}/resolve/main/m-Q8_0.gguf?download=true", "Q8_0", b"8"),
    ],
    ids=["preferred", "named", "url"],
)
def test_a_pull_stores_one_quantisation_and_needs_the_hub_once(user, repository, typed, quant, data):
    user.run("pull", typed)
    assert (list(user.stored()), content(user, f"{NAME}:{quant}")) == ([f"{NAME}:{quant}"], data)
    assert quant in user.run("pull", typed, env={"HF_ENDPOINT": NO_HUB})
    assert f"{NAME}:{quant}" in user.run("list")


@pytest.mark.parametrize(
    ("typed", "decoy", "model"),
    [
        ("", "MTP/m-Q8_0-MTP.gguf", "m-UD-Q4_K_XL.gguf"),
        ("", "mtp-m-Q4_0.gguf", "m-Q5_K_M.gguf"),
        ("", "eagle3-m-Q8_0.gguf", "m-MXFP4.gguf"),
        ("", "imatrix_unsloth.gguf", "m-Q6_K.gguf"),
        ("", "._m-Q4_0.gguf", "m-Q6_K.gguf"),
        ("", "m-UD-IQ1_S.gguf", "m-Q3_K_M.gguf"),
        ("", "m-Q2_K.gguf", "m-BF16.gguf"),
        (":Q4_K_M", "m-Q8_0.gguf", "m-UD-Q4_K_M.gguf"),
    ],
)
def test_a_pull_takes_the_model_and_not_a_smaller_file_beside_it(user, hub, typed, decoy, model):
    hub.add(NAME, {decoy: b"decoy", model: DATA})
    user.run("pull", NAME + typed)
    assert [Path(stored["path"]).name for stored in user.stored().values()] == [model]
    assert model in user.run("pull", NAME + typed, env={"HF_ENDPOINT": NO_HUB})


def test_a_folder_serves_its_model_and_projector_beside_a_head_and_the_twins_that_macos_adds(user):
    folder = user.home / "boat"
    folder.mkdir()
    tiny_gguf.write(folder / "boat-Q5_K_M.gguf", "qwen35")
    head = tiny_gguf.write(folder / "eagle3-boat-Q8_0.gguf", "eagle3")
    projectors.write(folder / "mmproj-F16.gguf", "qwen2vl_merger")
    for name in ("boat-Q5_K_M.gguf", "mmproj-F16.gguf"):
        (folder / f"._{name}").write_bytes(b"\x00\x05\x16\x07".ljust(4096, b"\x00"))
    assert user.serve(folder).say([media.turn(media.image(media.noise((56, 56))))], max_tokens=2)
    assert "it is a draft head" in user.fail("serve", head, "--host", "127.0.0.1:0")


def test_a_download_that_the_disk_has_no_room_for_is_refused_at_once(user, hub, repository):
    hub.listed_sizes["m-Q4_0.gguf"] = 2**50
    assert "--data-dir" in user.fail("pull", ID)
    assert not hub.downloads()


def test_what_the_hub_lacks_is_explained(user, hub, repository):
    hub.add("org/empty", {"README.md": b""})
    assert "it has Q4_0, Q4_K_M, Q8_0" in user.fail("pull", f"{NAME}:Q6_K")
    assert "404 for org/none" in user.fail("pull", "org/none")
    assert "neither a whole GGUF model nor safetensors" in user.fail("pull", "org/empty")
    assert "Connection refused" in user.fail("pull", NAME, env={"HF_ENDPOINT": NO_HUB})


def test_a_split_model_is_pulled_whole_and_serves(user, hub, tiny):
    folder = tiny_gguf.write(user.home / "m-Q8_0.gguf", parts=3).parent
    parts = {f"Q8_0/{path.name}": path.read_bytes() for path in folder.glob("*.gguf")}
    hub.add(NAME, parts)
    answer = user.serve(NAME).say("hi", max_tokens=8)
    assert answer == user.serve(tiny).say("hi", max_tokens=8)
    assert (len(parts), user.stored()[f"{NAME}:Q8_0"]["size"]) == (3, sum(map(len, parts.values())))


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_its_cdn(user, hub, repository, place):
    hub.token = "hf_secret"
    assert "HF_TOKEN" in user.fail("pull", NAME)
    if place == "file":
        (user.home / ".cache/huggingface").mkdir(parents=True)
        (user.home / ".cache/huggingface/token").write_bytes("\ufeffhf_secret\r\n".encode())
    user.run("pull", NAME, env={"HF_TOKEN": "hf_secret"} if place == "variable" else {})
    assert ["authorization" in request.headers for request in hub.downloads()] == [False]


def test_the_token_follows_no_later_redirect_either(user, hub, repository):
    hub.token, hub.cdn_hops = "hf_secret", 2
    user.run("pull", NAME, env={"HF_TOKEN": "hf_secret"})
    assert ["authorization" in request.headers for request in hub.downloads()] == [False] * 3


@pytest.mark.parametrize("name", ["../../../../../m-Q4_0.gguf", "..\\..\\m-Q4_0.gguf", "{home}/m-Q4_0.gguf"])
def test_no_name_on_the_hub_leads_out_of_the_models_folder(user, hub, name):
    hub.add(NAME, {name.format(home=user.home): DATA})
    user.run("pull", NAME)
    assert list(user.home.rglob("*.gguf")) == [user.data / "models/org/repo-gguf/Q4_0/m-Q4_0.gguf"]


def test_a_full_disk_is_named_and_the_next_pull_goes_on_from_there(user, hub, repository):
    def fill_halfway():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(DATA) // 2,) * 2)

    process = user.start("pull", NAME, preexec_fn=fill_halfway)
    assert (".part: File too large" in process.communicate()[1], process.returncode) == (True, 1)
    assert user.stored() == {}
    user.run("pull", NAME)
    assert (hub.downloads()[-1].headers["range"], content(user)) == (f"bytes={len(DATA) // 2}-", DATA)


def test_a_proxy_carries_the_pull(user, hub, repository):
    user.run("pull", NAME, env={"HF_ENDPOINT": NO_HUB, "HTTP_PROXY": hub.url})
    assert hub.requests[0].headers["host"] == NO_HUB.removeprefix("http://")


def test_a_hub_is_trusted_by_the_systems_roots(user):
    roots, secret = certificate.write(user.home)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(roots, secret)
    with contextlib.closing(Hub(tls)) as hub:
        hub.add(NAME, {"m-Q4_0.gguf": DATA})
        assert "certificate" in user.fail("pull", NAME, env={"HF_ENDPOINT": hub.url})
        user.run("pull", NAME, env={"HF_ENDPOINT": hub.url, "SSL_CERT_FILE": str(roots)})
    assert content(user) == DATA


def test_a_terminal_gets_a_progress_bar(user, repository):
    screen, terminal = pty.openpty()
    user.start("pull", NAME, stderr=terminal, env={"TERM": "xterm"}).wait()
    assert "/980.47 KiB" in os.read(screen, 1 << 16).decode()


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_dropped_connection_is_resumed(user, hub, repository, honours_ranges):
    hub.honours_ranges = honours_ranges
    hub.faults = [lambda data, send: send(data[:1000])]
    user.run("pull", NAME)
    assert [request.headers.get("range") for request in hub.downloads()] == [None, "bytes=1000-"]
    assert content(user) == DATA


def test_a_killed_pull_publishes_nothing_and_the_next_resumes_it(user, hub, repository):
    interrupt_halfway(user, hub)
    assert user.stored() == {}
    user.run("pull", NAME)
    assert (hub.downloads()[-1].headers["range"], content(user)) == (f"bytes={len(DATA) // 2}-", DATA)


def test_a_system_with_no_certificates_can_use_plain_http_and_is_told_what_https_needs(user, hub, repository):
    user.env |= {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(user.home / "none")}
    assert "install ca-certificates" in user.fail(
        "pull", NAME, env={"HF_ENDPOINT": hub.url.replace("http", "https")}
    )
    user.run("pull", NAME)
    assert content(user) == DATA
    assert "no server answers" in user.fail("run", "--host", "127.0.0.1:1", "-p", "hi")


def test_a_damaged_partial_file_is_fetched_again(user, hub, repository):
    interrupt_halfway(user, hub).write_bytes(bytes(1000))
    user.run("pull", NAME)
    assert content(user) == DATA


@pytest.mark.parametrize("lists_digests", [True, False])
def test_a_wrong_checksum_is_refused(user, hub, repository, lists_digests):
    hub.lists_digests = lists_digests
    hub.faults = [lambda data, send: send(data[::-1])]
    assert "SHA-256" in user.fail("pull", NAME)
    assert user.stored() == {}
    user.run("pull", NAME)
    assert content(user) == DATA


def test_two_pulls_at_once_download_once(user, hub, repository):
    go_on = stall_halfway(hub)
    first = user.start("pull", NAME)
    eventually(hub.downloads)
    second = user.start("pull", NAME.lower())
    assert "waiting for another process" in second.stderr.readline()
    go_on.set()
    assert (first.wait(), second.wait(), len(hub.downloads()), content(user)) == (0, 0, 1, DATA)


def test_rm_takes_one_quantisation_or_all_that_is_left(user, hub, repository):
    user.run("pull", f"{NAME}:Q8_0", f"{NAME}:Q4_K_M")
    interrupt_halfway(user, hub)
    user.run("rm", f"{NAME}:q8_0".lower())
    assert list(user.stored()) == [f"{NAME}:Q4_K_M"]
    user.run("rm", NAME)
    assert [path for path in user.data.rglob("*") if path.is_file() and path.stat().st_size] == []
    assert "is not stored" in user.fail("rm", NAME)


def test_a_stored_model_that_was_damaged_is_pulled_again(user, repository):
    user.run("pull", NAME)
    Path(user.stored()[ID]["path"]).write_bytes(b"cut")
    user.run("pull", NAME)
    assert content(user) == DATA


def test_models_in_other_caches_are_used_in_place_and_never_removed(user, tiny):
    geniex = user.home / ".cache/geniex/models/Org/FromGenieX"
    files = {"Q4_0": {"Name": "m-Q4_0.gguf", "Downloaded": True, "Size": 1}, "F16": None}
    files["Q8_0"] = {"Name": "m-Q8_0.gguf", "Downloaded": False, "Size": None}
    snapshot = user.home / ".cache/huggingface/hub/models--Org--From--HF/snapshots/abc"
    for path in (geniex / "m-Q4_0.gguf", geniex / "m-Q8_0.gguf", snapshot / "m.q8_0.gguf"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(tiny)
    (geniex / "geniex.json").write_text(json.dumps({"PluginId": "llama_cpp", "ModelFile": files}))

    caches = {name: model["cache"] for name, model in user.stored().items()}
    assert caches == {"Org/FromGenieX:Q4_0": "GenieX", "Org/From--HF:Q8_0": "Hugging Face"}
    server = user.serve("org/fromgeniex")
    assert server.say("hi", max_tokens=4) == server.say("hi", model="org/from--hf", max_tokens=4)
    assert list(user.data.rglob("*.gguf")) == []
    assert "(GenieX), and is only read" in user.fail("rm", "Org/FromGenieX")
    assert len(user.stored()) == 2
