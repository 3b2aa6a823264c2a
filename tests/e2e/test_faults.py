"""Workers that die or hang, damaged files, and stopping."""

import json
import random
import signal
from pathlib import Path

import openai
import psutil
import pytest

from support import tiny_gguf
from support.binary import complaint, eventually, is_gone, listens, text_of


def count(server, stream, tokens=200):
    body = {
        "prompt": "1, 2, 3,",
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
        "stream": stream,
    }
    return server.send("POST", "/v1/completions", body | {"model": "smol", "spec_type": "none"})


def kill_at_work(server):
    made = server.metric("generation_tokens_total")
    eventually(lambda: server.metric("generation_tokens_total") > made)
    worker = server.worker("smol")
    worker.kill()
    eventually(lambda: server.engines().get("smol", {}).get("pid") != worker.pid)


def test_a_killed_worker_breaks_only_the_stream_that_had_begun_and_is_restarted(user, smol, tiny):
    server = user.serve(smol, tiny, "--parallel", 1)
    before = server.engines()
    running = server.chat("Count.", model="smol", stream=True, extra={"ignore_eos": True})
    next(running)
    queued = server.chat("What is the capital of France?", model="smol", stream=True)
    assert server.say("hi", model="tiny", max_tokens=5), "another engine gets its turn meanwhile"
    psutil.Process(before["smol"]["pid"]).kill()

    with pytest.raises(openai.APIError, match="SIGKILL"):
        list(running)
    assert "Paris" in text_of(queued)
    after = server.engines()
    assert (after["smol"]["pid"] != before["smol"]["pid"], after["tiny"]["pid"]) == (
        True,
        before["tiny"]["pid"],
    )


def test_idle_children_that_are_killed_cost_no_request(user, tiny):
    server = user.serve(tiny)
    children = psutil.Process(server.process.pid).children()
    assert len(children) == 2
    for child in children:
        child.kill()
    pids = {child.pid for child in children} | {None}
    eventually(lambda: server.engines().get("tiny", {}).get("pid") not in pids)
    assert server.say("hi", max_tokens=1)


@pytest.mark.parametrize(("end", "status"), [("terminate", 0), ("kill", -9)])
def test_no_child_outlives_the_server(user, smol, end, status):
    server = user.serve(smol, "--drain-timeout", 0)
    response = server.endless().getresponse()
    assert json.loads(response.readline().removeprefix(b"data: "))
    children = psutil.Process(server.process.pid).children()
    getattr(server.process, end)()
    assert server.process.wait() == status
    eventually(lambda: children and all(map(is_gone, children)))


def test_a_whole_reply_is_run_again_once_and_holds_nothing_twice(user, smol):
    server = user.serve(smol, "--nctx", 1024)
    survivor = count(server, stream=False)
    kill_at_work(server)
    reply = json.load(survivor.getresponse())
    assert reply["usage"]["completion_tokens"] == 200
    assert (
        reply["choices"][0]["text"].startswith(" 4, 5, 6,")
        and reply["choices"][0]["text"].count(" 4, 5, 6,") == 1
    )
    assert "was run again" in reply["warnings"][0]
    for timed in ["request_queue_time", "time_to_first_token", "e2e_request_latency"]:
        assert server.metric(f"{timed}_seconds_count") == 1

    doomed = count(server, stream=False, tokens=1000)
    kill_at_work(server)
    kill_at_work(server)
    status, code, message = complaint(doomed.getresponse())
    assert (status, code, "SIGKILL" in message) == (500, "worker_failed", True)


def test_a_stream_that_has_sent_nothing_outlives_a_worker_that_runs_out_of_memory(user, smol):
    # With a fixed threshold, glibc keeps no large block that was freed.
    server = user.serve(smol, "--nctx", 1024, env={"MALLOC_MMAP_THRESHOLD_": "65536"})
    worker = server.worker("smol")
    assert Path(f"/proc/{worker.pid}/oom_score_adj").read_text() == "1000\n"
    server.json("/v1/completions", {"prompt": "first " * 600, "max_tokens": 1})
    worker.rlimit(psutil.RLIMIT_DATA, (1 << 20, 1 << 20))
    # To make room for this prompt, it must copy the first to 13 MiB of new memory.
    body = {"prompt": "word " * 600, "max_tokens": 1, "echo": True, "stream": True, "n": 8}
    lines = server.request("POST", "/v1/completions", body).read().decode()
    assert (lines.count('"finish_reason":"length"'), '"error"' in lines, is_gone(worker)) == (8, False, True)


def test_a_worker_that_hangs_is_replaced_and_one_that_waits_for_its_turn_is_not(user, smol, tiny):
    server = user.serve(smol, tiny, "--nctx", 1024, "--step-timeout", 4)
    hung, innocent = server.worker("smol"), server.worker("tiny")
    running = server.chat("Count.", model="smol", stream=True, extra={"ignore_eos": True})
    next(running)
    hung.suspend()
    assert server.say("hi", model="tiny", max_tokens=5)
    with pytest.raises(openai.APIError, match="hung.*--step-timeout of 4s"):
        list(running)
    assert "Paris" in server.say("What is the capital of France?", model="smol")
    assert (is_gone(hung), server.worker("tiny")) == (True, innocent)


def test_sigterm_closes_the_port_lets_replies_finish_and_ends_the_rest_with_an_error(user, smol):
    server = user.serve(smol, "--drain-timeout", 15, "--spec-type", "none")
    short, stream, whole = count(server, False, 20), server.endless().getresponse(), server.endless(False)
    eventually(lambda: server.load()[0] >= 2 and server.metric("request_placements_total") == 3)
    server.process.terminate()
    eventually(lambda: not listens(int(server.host.split(":")[1])))
    assert json.load(short.getresponse())["usage"]["completion_tokens"] == 20
    *_, error, done = [line.removeprefix(b"data: ") for line in stream if line.startswith(b"data: ")]
    assert (json.loads(error)["error"]["code"], done) == ("shutting_down", b"[DONE]\n")
    assert (complaint(whole.getresponse())[:2], server.process.wait()) == ((503, "shutting_down"), 0)


def test_a_second_signal_cuts_the_drain_short(user, smol):
    server = user.serve(smol, "--drain-timeout", 3600)
    stream = server.endless().getresponse()
    server.process.send_signal(signal.SIGINT)
    eventually(lambda: "stopping" in server.log.read_text())
    server.process.send_signal(signal.SIGINT)
    assert (server.process.wait(), b'finish_reason":"length' in stream.fp.read()) == (0, False)


def test_a_damaged_manifest_is_named_and_a_pull_mends_it(user, hub, tiny):
    hub.add("org/repo", {"m-Q4_0.gguf": tiny.read_bytes()})
    user.run("pull", "org/repo")
    (manifest,) = user.data.rglob("manifest.json")
    manifest.write_text(manifest.read_text()[:40])
    with pytest.raises(openai.InternalServerError, match=str(manifest)):
        user.serve().chat("hi", model="org/repo")
    assert user.serve("--auto-pull").say("hi", model="org/repo", max_tokens=1)


def test_a_gguf_that_is_damaged_anywhere_in_its_header_serves_or_is_named(user, hub):
    whole, draw = tiny_gguf.write(user.home / "m.gguf").read_bytes(), random.Random(0)
    names = [f"org/m{index}" for index in range(40)]
    for index, name in enumerate(names):
        at = draw.choice([*range(700), *range(whole.index(b"token_embd"), whole.index(b"blk.1."))])
        damaged = whole[:at] + (draw.randbytes(4) + whole[at + 4 :] if index % 4 else b"")
        hub.add(name, {f"m{index}-Q4_0.gguf": damaged})
    user.run("pull", *names)
    server, refused = user.serve("--nctx", 64, "--keepalive", 0, "--kernels", "off"), 0
    for index, name in enumerate(names):
        response = server.request("POST", "/v1/completions", {"model": name, "prompt": "hi", "max_tokens": 1})
        if response.status != 200:
            refused += 1
            assert f"m{index}-Q4_0.gguf" in complaint(response)[2]
    assert refused > len(names) / 2
