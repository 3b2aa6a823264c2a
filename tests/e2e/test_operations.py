"""The routes around chat: models, readiness, settings and the API reference."""

import json
import re
import threading
from pathlib import Path

import openai
import pytest

from support.binary import eventually


def test_models_are_listed_as_typed_and_stored_ones_by_their_full_id(user, hub, tiny):
    for name in ("Org/One", "Org/Two"):
        hub.add(name, {"m-Q4_0.gguf": tiny.read_bytes()})
    user.run("pull", "org/two")
    server = user.serve("org/ONE", tiny)
    assert [model.id for model in server.client.models.list()] == ["org/ONE", "tiny", "Org/Two:Q4_0"]
    assert server.client.models.retrieve("org/two:q4_0").owned_by == "Org"
    assert server.json("/v1/models/Org/Two")["id"] == "Org/Two:Q4_0"
    server.chat("hi", model="Org/One:Q4_0", max_tokens=1)
    assert len(server.engines()) == 2, "two names for one file share its engine"
    with pytest.raises(openai.BadRequestError, match="`model` is required"):
        server.chat("hi")


def test_the_server_is_healthy_but_not_ready_while_it_fetches(user, hub, tiny):
    hub.add("org/repo", {"m-Q4_0.gguf": tiny.read_bytes()})
    go_on = threading.Event()
    hub.faults = [lambda data, send: go_on.wait() and send(data)]
    server = user.serve("org/repo", wait=False)
    assert (server.json("/health"), server.is_ready()) == ({"status": "ok"}, False)
    with pytest.raises(openai.InternalServerError, match="still being fetched"):
        server.chat("hi")
    go_on.set()
    eventually(server.is_ready)
    assert server.engines()["org/repo"]["state"] == "ready"


def test_a_request_downloads_only_where_the_configuration_allows_it(user, hub, tiny):
    hub.add("org/repo", {"m-Q4_0.gguf": tiny.read_bytes()})
    with pytest.raises(openai.NotFoundError):
        user.serve().chat("hi", model="org/repo")
    assert hub.requests == []
    assert user.serve("--auto-pull").say("hi", model="org/repo", max_tokens=1)


def test_a_flag_overrides_a_variable_and_that_the_file(user, tiny):
    (user.home / "s.toml").write_text(f"models = ['{tiny}']\nnctx = 100\nthreads = 3")
    server = user.serve(
        "--config", "s.toml", "--threads", 1, env={"SNAPSERVE_NCTX": "200", "SNAPSERVE_THREADS": "2"}
    )
    engine = server.engines()["tiny"]
    assert (engine["context_length"], engine["threads"], engine["device"]) == (200, 1, "cpu")


def test_the_api_reference_is_the_committed_one_and_needs_no_network(server):
    assert server.json("/openapi.json") == json.loads(
        (Path(__file__).parents[2] / "openapi/openapi.json").read_text()
    )
    assert server.request("GET", "/docs").headers["location"] == "/docs/"
    assets = re.findall(r'(?:src|href)="([^"]+)"', server.request("GET", "/docs/").read().decode())
    assert len(assets) > 3
    for asset in assets:
        assert server.request("GET", f"/docs/{asset.removeprefix('./')}").status == 200, asset


def test_a_worker_program_that_gives_no_build_id_is_refused_at_start(user):
    complaint = user.fail("serve", "--host", "127.0.0.1:0", "--worker-program", "false")
    assert "the worker program does not run, or is another version of snapserve" in complaint
