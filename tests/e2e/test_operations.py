"""The routes around chat: models, readiness, metrics, benchmarks and the API reference."""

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


def test_metrics_agree_with_what_clients_were_told(user, tiny):
    server = user.serve(tiny)
    replies = [server.chat("hello", max_tokens=count) for count in (5, 9)]

    def metric(name, **labels):
        return server.metric(name, model_name="tiny", device="cpu", **labels)

    assert metric("request_success_total", finished_reason="length") == 2
    assert (metric("generation_tokens_total"), metric("inter_token_latency_seconds_count")) == (14, 12)
    assert metric("prompt_tokens_total") == sum(reply.usage.prompt_tokens for reply in replies)
    assert metric("prefix_cache_hits_total") == replies[1].usage.prompt_tokens - 1
    for histogram, timing in [
        ("time_to_first_token", "ttft_ms"),
        ("request_queue_time", "queue_ms"),
        ("request_prefill_time", "prompt_ms"),
        ("request_decode_time", "predicted_ms"),
    ]:
        assert metric(f"{histogram}_seconds_bucket", le="+Inf") == 2
        told = sum(reply.timings[timing] for reply in replies)
        assert metric(f"{histogram}_seconds_sum") * 1000 == pytest.approx(told, abs=0.01)


def test_a_benchmark_computes_every_token_of_every_run(server):
    report = server.json(
        "/bench", {"model": "smol", "device": "CPU", "n_prompt": 40, "n_gen": 8, "repetitions": 3}
    )
    assert (report["schema_version"], report["params"]["warmup"]) == ("4", 1)
    assert [(run["prompt_tokens"], run["gen_tokens"]) for run in report["runs"]] == [(40, 8)] * 3
    for run in report["runs"]:
        assert run["prefill_tps"] == pytest.approx(40e6 / run["prompt_time_us"], rel=1e-3)
        assert run["decode_tps"] == pytest.approx(7e6 / run["decode_time_us"], rel=1e-3)
    assert report["agg"]["decode_tps"]["median"] == sorted(run["decode_tps"] for run in report["runs"])[1]


@pytest.mark.parametrize("cell", [{"n_prompt": 1000}, {"repetitions": 0}, {"device": "npu"}, {"threads": 1}])
def test_a_benchmark_that_cannot_run_as_asked_is_refused(server, cell):
    response = server.request("POST", "/bench", cell)
    assert (response.status, json.load(response)["error"]["param"]) == (400, *cell)


def test_the_api_reference_is_the_committed_one_and_needs_no_network(server):
    assert server.json("/openapi.json") == json.loads(
        (Path(__file__).parents[2] / "openapi/openapi.json").read_text()
    )
    assert server.request("GET", "/docs").headers["location"] == "/docs/"
    assets = re.findall(r'(?:src|href)="([^"]+)"', server.request("GET", "/docs/").read().decode())
    assert len(assets) > 3
    for asset in assets:
        assert server.request("GET", f"/docs/{asset.removeprefix('./')}").status == 200, asset
