"""Pulling, loading, pinning, unloading and deleting models on a running server."""

import json
import re
import threading

import ollama
import pytest

from support import tiny_gguf
from support.binary import complaint, eventually

ACTIONS = ["pull", "cancel", "load", "pin", "unpin", "unload", "delete"]


@pytest.fixture
def stocked(hub, tiny):
    for name in "abc":
        hub.add(f"org/{name}", {"m-Q4_0.gguf": tiny.read_bytes()})
    return hub


def change(server, action, model):
    return server.json(f"/v1/library/{action}", {"model": model})["id"]


def library(server):
    return {model["id"]: model for model in server.json("/v1/library")["data"]}


def hold_half_way(hub):
    """The next download stops in its middle, until the event is set."""
    go_on = threading.Event()

    def fault(data, send):
        send(data[: len(data) // 2])
        go_on.wait(120)
        send(data[len(data) // 2 :])

    hub.faults.append(fault)
    return go_on


def under_way(server):
    return eventually(
        lambda: [pull for pull in server.json("/v1/library")["pulls"] if pull["completed_bytes"]]
    )


def test_a_pull_shows_its_progress_is_shared_and_outlives_its_request(user, stocked, tiny):
    server, go_on = user.serve(), hold_half_way(stocked)
    first = server.send("POST", "/v1/library/pull", {"model": "org/a"})
    (pull,) = under_way(server)
    assert (pull["model"], pull["status"], pull["file"]) == ("org/a", "downloading", "m-Q4_0.gguf")
    assert pull["completed_bytes"] < pull["total_bytes"] == tiny.stat().st_size
    first.close()
    second = server.request("POST", "/v1/library/pull", {"model": "ORG/a", "stream": True})
    assert json.loads(second.readline().removeprefix(b"data: "))["status"] == "downloading"
    go_on.set()
    *_, last, done = re.findall(r"data: (.*)", second.read().decode())
    assert (json.loads(last)["id"], done, len(stocked.downloads())) == ("org/a:Q4_0", "[DONE]", 1)
    assert server.json("/v1/library")["pulls"] == [] and server.say("go", model="org/a", max_tokens=1)


def test_a_cancelled_pull_resumes_and_a_failed_one_keeps_its_status(user, stocked, tiny):
    server, go_on = user.serve(), hold_half_way(stocked)
    waiting = server.send("POST", "/v1/library/pull", {"model": "org/a"})
    under_way(server)
    change(server, "cancel", "org/a")
    assert complaint(waiting.getresponse())[:2] == (409, "pull_cancelled") and not library(server)
    go_on.set()
    assert change(server, "pull", "org/a") == "org/a:Q4_0" and "range" in stocked.downloads()[-1].headers

    def status(model):
        return complaint(server.request("POST", "/v1/library/pull", {"model": model}))[0]

    assert [status(model) for model in ("org/none", "org/b:Q2_K", str(tiny), "./a.gguf")] == [
        404,
        404,
        400,
        400,
    ]
    stocked.refusals += [(503, {"Retry-After": 0})] * 6
    assert status("org/b") == 502


def test_a_model_is_loaded_unloaded_and_deleted(user, stocked):
    user.run("pull", "org/a", "org/b")
    server = user.serve("org/b", "--nctx", 256)
    change(server, "load", "org/a")
    (engine,) = library(server)["org/a:Q4_0"]["engines"]
    assert engine["state"] == "ready" and engine["memory_bytes"] > 0
    change(server, "unload", "org/a")
    assert list(server.engines()) == ["org/b"]
    change(server, "load", "org/a")
    change(server, "delete", "org/a:Q4_0")
    assert list(library(server)) == list(server.engines()) == ["org/b"] and list(user.stored()) == [
        "org/b:Q4_0"
    ]
    assert "settings name" in server.refusal("/v1/library/delete", {"model": "org/b:Q4_0"})["message"]


def test_a_pinned_model_stays_and_comes_back_when_there_is_room(user, stocked):
    user.run("pull", "org/a", "org/b", "org/c")
    settings = ["--nctx", 256, "--cache-memory", 0]
    each = user.serve("org/a", *settings).engines()["org/a"]["memory_bytes"]
    server = user.serve(*settings, "--memory-budget", each * 5 // 2)
    change(server, "pin", "org/a")
    for model in ("org/b", "org/c"):
        change(server, "load", model)
    assert list(server.engines()) == ["org/a:Q4_0", "org/c:Q4_0"]

    server = user.serve(*settings, "--memory-budget", each * 3 // 2, "--keepalive", "100ms")
    change(server, "pin", "org/a")
    first = server.worker("org/a:Q4_0")
    assert server.say("go", model="org/b", max_tokens=1)
    assert server.worker("org/a:Q4_0") != first and library(server)["org/a:Q4_0"]["is_pinned"]
    change(server, "unpin", "org/a")
    eventually(lambda: not server.engines())


def test_only_an_admin_changes_the_library(user, stocked):
    def allowed(server, **headers):
        routes = [("POST", f"/v1/library/{action}") for action in ACTIONS]
        routes += [("POST", "/api/pull"), ("DELETE", "/api/delete")]
        (is_allowed,) = {
            server.request(*route, {"model": "org/none"}, headers).status != 403 for route in routes
        }
        assert json.load(server.request("GET", "/v1/library", headers=headers))["is_admin"] == is_allowed
        return is_allowed

    keyed = user.serve("--api-key", "user", "--admin-key", "admin", "--origins", "*")
    assert not allowed(keyed, Authorization="Bearer user") and not stocked.requests
    assert allowed(keyed, Authorization="Bearer admin", Origin="https://example.com")
    assert not allowed(user.serve("--api-key", "user"), Authorization="Bearer user")
    assert not allowed(user.serve("--admin-key", "admin"))
    keyless = user.serve("--origins", "chrome-extension://*")
    assert allowed(keyless) and allowed(keyless, Origin=f"http://{keyless.host}")
    assert not allowed(keyless, Origin="chrome-extension://abc")
    assert not allowed(keyless, **{"X-Forwarded-For": "192.0.2.1"})


def test_ollamas_client_pulls_and_deletes(user, stocked, tiny):
    server, go_on = user.serve(), hold_half_way(stocked)
    client, events = ollama.Client(server.host), []
    for event in client.pull("hf.co/org/a:Q4_0", stream=True):
        events.append(event)
        if event.completed:
            assert event.total == tiny.stat().st_size
            go_on.set()
    assert events[-1].status == client.pull("org/b").status == "success"
    assert client.delete("org/a:latest").status == "success"
    assert [model.model for model in client.list().models] == ["org/b:Q4_0"]
    with pytest.raises(ollama.ResponseError, match="404"):
        list(client.pull("org/none", stream=True))


def test_the_command_line_manages_a_running_server(user, stocked):
    keys = {"SNAPSERVE_API_KEY": "user", "SNAPSERVE_ADMIN_KEY": "admin"}
    server = user.serve("--data-dir", "its-own", "--nctx", 256, "--top-p", 0.9, env=keys)
    user.env |= keys | {"SNAPSERVE_HOST": server.host}
    assert user.run("pull", "org/a", "--host", server.host) == "org/a:Q4_0 is stored on the server\n"
    user.run("pull", "org/b")
    assert list(user.stored()) == ["org/b:Q4_0"] and user.run("ps") == ""
    user.run("load", "org/a", "--pin")
    assert re.search(r"\norg/a:Q4_0 +cpu +[\d.]+ MiB +256 +0 +0 +ready, pinned\n", user.run("ps"))
    shown = user.run("show", "org/a")
    assert all(re.search(line, shown) for line in ("architecture +llama\n", "context +256\n", "top_p +0.9\n"))
    assert user.run("show", "org/a", "--template") == tiny_gguf.TURNS
    assert "--admin-key" in user.fail("stop", "org/a", "--admin-key", "user")
    assert (
        user.run("stop", "org/a") == "stopped org/a\n"
        and json.loads(user.run("ps", "--format", "json")) == []
    )
    user.run("rm", "org/a", "--host", server.host)
    assert "is not stored" in user.fail("show", "org/a")
    assert "404" in user.fail("pull", "org/none", "--host", server.host)
    server.stop()
    assert "no server answers" in user.fail("ps")
