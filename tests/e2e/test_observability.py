"""Metrics, logs, and the files in deploy/monitoring on a real Prometheus."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import urllib.parse
import uuid
from pathlib import Path

import openai
import psutil
import pytest

from support import needs, sysfs
from support.binary import eventually, spare_port

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
SECRET = "marmalade"


def scrape(server):
    return server.request("GET", "/metrics").read().decode()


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


def test_cache_hits_are_counted_by_tier(user, tiny):
    def hits(server, *prompts):
        *_, last = (server.chat(prompt * 40, max_tokens=1).timings["cache_n"] for prompt in prompts)
        counts = {
            tier: server.metric("prefix_cache_tier_hits_total", tier=tier)
            for tier in ("cells", "memory", "disk")
        }
        assert sum(counts.values()) == server.metric("prefix_cache_hits_total") and last > 100
        return [tier for tier, count in counts.items() if count > 100]

    server = user.serve(tiny, "--parallel", 1)
    assert hits(server, "one ", "one ") == ["cells"]
    assert hits(server, "two ", "one ") == ["cells", "memory"]
    server.stop()
    assert hits(user.serve(tiny), "one ") == ["disk"]


def test_the_cells_in_use_the_memory_and_an_engines_restart_are_shown(user, smol):
    server = user.serve(smol, "--nctx", 2048)
    with server.chat("word " * 200, stream=True, extra={"ignore_eos": True}) as stream:
        next(stream)
        assert 0.1 < server.metric("kv_cache_usage_perc") < 0.9 and server.metric("num_requests_running") == 1
    eventually(lambda: server.metric("kv_cache_usage_perc") == 0)
    engine = server.engines()["smol"]
    process = psutil.Process(engine["pid"])
    assert server.metric("engine_memory_bytes") == engine["memory_bytes"]
    assert server.metric("engine_resident_memory_bytes") == pytest.approx(process.memory_info().rss, rel=0.05)
    process.kill()
    eventually(lambda: server.metric("engine_load_time_seconds_count") == 2)
    assert [server.metric(f"engine_{name}_total") for name in ("failures", "restarts")] == [1, 1]


def test_the_last_token_of_a_cached_prompt_does_not_count_as_a_prefill_rate(user, tiny):
    server = user.serve(tiny)
    cold, *_ = (server.chat("hello " * 30, max_tokens=1) for _ in range(3))
    rate = pytest.approx(cold.timings["prompt_per_second"], rel=0.01)
    assert server.metric("request_prefill_tokens_per_second_count") == 1
    assert server.metric("request_prefill_tokens_per_second_sum") == rate
    assert server.json("/bench")["live"][0]["prefill_tps"]["p50"] == rate


def test_no_text_of_a_client_becomes_a_label_or_a_log_line(user, tiny):
    server = user.serve(tiny, "--metrics-prefix", "vllm:")
    server.chat(SECRET, max_tokens=2, user=SECRET, extra={"cache_salt": SECRET, f"my {SECRET}": SECRET})
    for method, path, body in [
        ("GET", f"/{SECRET}", None),
        ("GET", f"/v1/models/{SECRET}/x", None),
        (SECRET, "/health", None),
        ("POST", "/v1/completions", {"prompt": SECRET, "model": SECRET}),
        ("POST", "/v1/completions", {"prompt": SECRET, "compute": SECRET}),
        ("POST", "/v1/completions", {"prompt": SECRET, "logit_bias": {SECRET: 1}}),
        ("POST", "/v1/completions", {"prompt": SECRET * 999}),
    ]:
        assert 400 <= server.request(method, path, body).status < 500
    metrics = scrape(server)
    assert SECRET not in metrics + server.log.read_text()
    assert all(line.startswith(("#", "vllm:")) for line in metrics.splitlines())
    assert 'vllm:request_refusals_total{reason="context_length_exceeded"} 1' in metrics
    assert 'vllm:http_requests_total{route="/v1/completions",status="400"} 3' in metrics


def test_json_logs_follow_a_request_by_its_id_and_have_prompts_only_on_demand(user, tiny):
    server = user.serve(tiny, "--log-format", "json", env={"SNAPSERVE_LOG": "debug,prompts=trace"})
    ids = [
        server.chat(f"{SECRET}\n", max_tokens=2, extra_headers={"x-request-id": given})._request_id
        for given in ("job-7", "a b")
    ]
    assert ids[0] == "job-7" and re.fullmatch("req_[0-9a-f]{32}", ids[1])
    server.stop()
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    prompt, finished, responded = (
        line for line in lines if line.get("span", {}).get("request_id") == "job-7"
    )
    assert SECRET in prompt["text"] and (responded["route"], responded["status"]) == (
        "/v1/chat/completions",
        200,
    )
    assert [finished[key] for key in ("message", "model", "device", "generated_tokens")] == [
        "finished",
        "tiny",
        "cpu",
        2,
    ]


def start_prometheus(user, server):
    """On the committed configuration, with this server's port and a quicker pace. Gives its API."""
    needs.provide("prometheus")
    folder = shutil.copytree(MONITORING, user.home / "monitoring")
    config = folder / "prometheus.yml"
    config.write_text(
        re.sub(r": 1?5s", ": 500ms", config.read_text().replace("127.0.0.1:18181", server.host))
    )
    host = f"127.0.0.1:{spare_port()}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={host}"]
    user.processes.append(subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL))

    def ask(route, **parameters):
        with (
            contextlib.suppress(ConnectionError),
            contextlib.closing(http.client.HTTPConnection(host)) as connection,
        ):
            connection.request("GET", f"/api/v1/{route}?{urllib.parse.urlencode(parameters)}")
            response = connection.getresponse()
            assert response.status in (200, 503), response.read()
            return response.status == 200 and json.load(response)["data"]

    eventually(lambda: ask("rules"))
    return ask


def test_prometheus_accepts_the_files_and_every_panel_has_data_from_a_busy_server(user, smol):
    server = user.serve(smol, "--nctx", 512, "--sysfs", sysfs.heat(user.home / "sys", 60))
    ask = start_prometheus(user, server)
    dashboard = json.loads((MONITORING / "grafana/dashboards/snapserve.json").read_text())
    empty = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]

    def has_data(expression):
        query = re.sub(r"\$model|\$device", ".*", re.sub(r"\$__\w+", "1m", expression))
        return any(sample["value"][1] != "NaN" for sample in ask("query", query=query)["result"])

    def work():
        request = {"prompt": "one two three " * 9, "max_tokens": 16, "temperature": 0}
        server.json("/v1/completions", request)
        # A cached prompt gives no prefill rate.
        server.json("/v1/completions", request | {"cache_salt": str(uuid.uuid4())})
        with pytest.raises(openai.NotFoundError):
            server.chat("hi", model="no/model")
        empty[:] = [expression for expression in empty if not has_data(expression)]
        return not empty

    with contextlib.suppress(AssertionError):
        eventually(work, 60)
    assert empty == []

    metrics = scrape(server)
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
    for name in re.findall(r"snapserve_\w+", (MONITORING / "alerts.yml").read_text() + json.dumps(dashboard)):
        assert re.search(rf"^{name}\b", metrics, re.M), name
    assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"} and not ask("alerts")[
        "alerts"
    ]
    sysfs.heat(user.home / "sys", 95)
    assert eventually(lambda: ask("alerts")["alerts"])[0]["labels"]["alertname"] == "SnapserveThrottled"
