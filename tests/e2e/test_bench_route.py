"""`POST /bench` and `GET /bench`."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support import sysfs, tiny_gguf
from support.binary import eventually

SHORT = {"n_prompt": 16, "n_gen": 4, "warmup": 0, "repetitions": 1}


def events(response):
    lines = (line.decode().strip().removeprefix("data: ") for line in response if line.startswith(b"data: {"))
    return map(json.loads, lines)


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


@pytest.mark.parametrize(
    "cell",
    [
        {"n_prompt": 1000},
        {"repetitions": 0},
        {"device": "npu"},
        {"threads": 1},
        {"n_threads": [1, 9999]},
        {"concurrency": 9},
        {"n_depth": "deep"},
        {"cells": []},
        {"cells": [{}] * 65},
        {"spec_type": "medusa"},
    ],
)
def test_a_benchmark_that_cannot_run_as_asked_is_refused(server, cell):
    response = server.request("POST", "/bench", cell)
    assert (response.status, json.load(response)["error"]["param"]) == (400, *cell)


def test_a_matrix_is_bounded_before_any_of_it_runs(server):
    assert "2000 runs" in server.refusal("/bench", {"n_depth": [0] * 20, "repetitions": 99})["message"]
    assert (
        "up to 64" in server.refusal("/bench", {"n_depth": [0] * 9999, "device": ["cpu"] * 9999})["message"]
    )


def test_a_matrix_goes_on_after_a_failure_and_recommends_among_like_cells(server):
    cells = [{"n_threads": [1, 0]}, {"cell_id": "npu", "device": "npu"}, {"n_depth": 100}, {"concurrency": 3}]
    matrix = server.json("/bench", SHORT | {"cells": cells})
    reports = {report["cell_id"]: report for report in matrix["reports"]}
    assert list(reports) == ["cell-1-t1", "cell-1-t0", "cell-3", "cell-4"]
    assert [(f["cell_id"], f["error"]["code"]) for f in matrix["failures"]] == [("npu", "device_unavailable")]
    counts = [
        (report["runs"][0]["prompt_tokens"], report["runs"][0]["gen_tokens"]) for report in reports.values()
    ]
    assert counts == [(16, 4)] * 3 + [(48, 12)] and reports["cell-1-t1"]["params"]["n_threads"] == 1
    for phase, winner in matrix["recommendation"].items():
        rates = {name: reports[name]["agg"][f"{phase}_tps"]["median"] for name in ("cell-1-t1", "cell-1-t0")}
        assert (winner["cell_id"], winner["tps"]) == max(rates.items(), key=lambda pair: pair[1])


def test_decode_is_given_as_a_share_of_the_memorys_speed(server, smol):
    report = server.json("/bench", SHORT)
    read = report["memory"]["decode_share"] * report["memory"]["bandwidth_gbps"] * 1e9
    # This model's embeddings are its output layer too, so a step reads all of the file but its vocabulary.
    assert read / report["agg"]["decode_tps"]["median"] == pytest.approx(smol.stat().st_size, rel=0.03)


def test_there_is_no_speculation_unless_asked_and_then_no_run_drafts_from_another(server):
    cell = {"prompt": "one two three four " * 6, "n_gen": 24, "warmup": 0, "repetitions": 2}
    plain, drafted = server.json("/bench", cell), server.json("/bench", cell | {"spec_type": "auto"})
    assert "spec_type" not in plain["params"] and [run["draft_n"] for run in plain["runs"]] == [0, 0]
    assert drafted["params"]["spec_type"] == "auto" and drafted["runs"][0]["draft_n_accepted"] > 8
    fresh = server.json("/bench", cell | {"spec_type": "auto", "prompt": "The history of the harbour began"})
    assert fresh["runs"][1]["draft_n_accepted"] < 8


def test_a_run_has_the_machine_to_itself_and_is_cancelled_when_its_client_leaves(user, smol, tiny):
    server = user.serve(smol, tiny, "--nctx", 4096)
    connection = server.send(
        "POST", "/bench", {"model": "smol", "n_prompt": 8, "n_gen": 4000, "stream": True}
    )
    response = connection.getresponse()
    assert any(event["type"] == "run" for event in events(response))
    eventually(lambda: server.load() == (1, 0))
    engine = psutil.Process(server.engines()["smol"]["pid"])
    engine.suspend()
    with ThreadPoolExecutor() as pool:
        chat = pool.submit(server.chat, "hi", model="tiny", max_tokens=2)
        eventually(lambda: server.json("/v1/engines")["queued"] == 1)
        assert server.engines()["tiny"]["waiting"] == 1 and not chat.done()
        engine.resume()
        response.close()
        connection.close()
        assert chat.result().usage.completion_tokens == 2
    assert server.load() == (0, 0) and server.json("/bench")["reports"] == []


def test_progress_is_streamed_and_a_hot_machine_is_waited_for_or_flagged(user, tiny):
    root = sysfs.heat(user.home / "sys", 85)
    server = user.serve(tiny, "--sysfs", root)
    seen = []
    for event in events(server.request("POST", "/bench", SHORT | {"repetitions": 2, "stream": True})):
        seen.append(event)
        if event["type"] == "cooling":
            sysfs.heat(root, 50)
    assert [event["type"] for event in seen] == ["cell", "cooling", "run", "run", "report", "summary"]
    first, second = seen[4]["report"]["runs"]
    assert (first["cool_down_ms"] > 0, first["throttled"], first["temperature_c"]) == (True, False, 50)
    assert second["cool_down_ms"] == 0

    sysfs.heat(root, 95)
    report = server.json("/bench", SHORT | {"cool_down": 1})
    assert report["runs"][0]["throttled"] and report["warnings"] == ["1 of 1 runs were throttled by heat"]


def test_energy_is_given_where_there_is_a_sensor(user, tiny):
    server = user.serve(tiny, "--sysfs", user.home)
    assert server.json("/bench", SHORT)["agg"]["decode_joules_per_token"] is None
    sysfs.write(
        user.home, "class/power_supply/BAT0", type="Battery", status="Discharging", power_now=8_000_000
    )
    (run,) = server.json("/bench", SHORT | {"n_gen": 200})["runs"]
    for phase in ("prefill", "decode"):
        assert run[f"{phase}_joules_per_token"] == pytest.approx(8 / run[f"{phase}_tps"])


def test_reports_outlast_the_server_and_live_traffic_has_percentiles(user):
    model = tiny_gguf.write(user.home / "m.gguf")
    first = user.serve(model)
    reports = [first.json("/bench", SHORT | {"cell_id": name}) for name in ("../old", "new")]
    first.stop()
    server = user.serve(model)
    assert server.json("/bench") == {"reports": reports[::-1], "live": [], "warnings": []}
    assert server.json("/bench?limit=1")["reports"] == reports[1:]
    times = sorted(server.chat("hi", max_tokens=3).timings["ttft_ms"] for _ in range(10))
    (live,) = server.json("/bench")["live"]
    assert (live["model"], live["device"], live["requests"]) == ("m", "cpu", 10)
    assert live["ttft_ms"] == {"p10": times[0], "p50": times[4], "p90": times[8], "p99": times[9]}
