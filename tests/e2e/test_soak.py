"""10,000 mixed requests from 64 clients, while clients leave, models are swapped and workers are killed."""

import collections
import contextlib
import json
import random
import re
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import gguf
import psutil

from support import tiny_gguf
from support.binary import eventually

REQUESTS, CLIENTS, REQUESTS_A_KILL = 10_000, 64, 250
SCHEMA = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"enum": ["a", "b"]}}}


def compose(index):
    """A route and a body. The model in favour changes as the run goes on, and a few go to the others."""
    draw = random.Random(index)
    model = "abc"[(index // 200 + (draw.random() < 0.01)) % 3]
    text = f"system {draw.randrange(8)} " * 4 + str(draw.random())
    common = {"model": f"org/{model}", "stream": draw.random() < 0.5}
    chat = common | {"messages": [{"role": "user", "content": text}], "max_tokens": draw.randint(1, 24)}
    kinds = {
        40: ("chat/completions", chat),
        6: ("chat/completions", chat | {"n": 2, "logprobs": True}),
        7: ("chat/completions", chat | {"response_format": SCHEMA}),
        20: ("completions", common | {"prompt": text}),
        19: ("responses", common | {"input": text, "max_output_tokens": 8}),
        3: ("chat/completions/input_tokens", chat | {"stream": False}),
        4: ("chat/completions", chat | {"temperature": 9}),
        1: ("embeddings", {"model": "org/e", "input": [text, text]}),
    }
    return kinds[draw.choices(list(kinds), list(kinds))[0]]


def ask(server, index):
    """Says how the request ended, having checked that it did so once."""
    (route, body), leaves = compose(index), index % 10 == 3
    with contextlib.closing(
        server.send("POST", f"/v1/{route}", body, {"x-request-id": f"r{index}"})
    ) as connection:
        if leaves and not body.get("stream"):
            return "left"
        response = connection.getresponse()
        if response.status != 200:
            code = json.load(response)["error"]["code"]
            assert (response.status, code) in (
                {(400, None)}
                if "temperature" in body
                else {(500, "worker_failed"), (500, "model_load_failed")}
            )
            return "refused" if response.status == 400 else "failed"
        if leaves:
            response.readline()
            return "left"
        if not body.get("stream"):
            assert len(json.load(response).get("choices", [0])) == body.get("n", 1)
            return "answered"
        *events, done = [
            line[6:] for line in response.read().decode().splitlines() if line.startswith("data: ")
        ]
    failures = [event for event in events if re.match(r'\{"(error"|type":"response.failed)', event)]
    ends = [
        event for event in events if re.search(r'"finish_reason":"|"type":"response.(in)?complete', event)
    ]
    assert done == "[DONE]" and failures in ([], events[-1:])
    assert len(ends) < body.get("n", 1) if failures else len(ends) == body.get("n", 1)
    return "broken" if failures else "answered"


def test_every_request_ends_once_and_memory_and_descriptors_level_off(user, hub, tiny):
    embedder = tiny_gguf.write(user.home / "e.gguf", pooling=gguf.PoolingType.MEAN)
    for name in "abce":
        hub.add(f"org/{name}", {"m-Q4_0.gguf": (embedder if name == "e" else tiny).read_bytes()})
    user.run("pull", *(f"org/{name}" for name in "abce"))
    settings = [
        "--nctx",
        1024,
        "--threads",
        1,
        "--kernels",
        "off",
        "--cache-memory",
        "1MiB",
        "--cache-disk",
        "1MiB",
    ]
    probe = user.serve("org/a", *settings)
    room_for_two = probe.engines()["org/a"]["memory_bytes"] * 5 // 2
    probe.stop()
    server = user.serve(*settings, "--memory-budget", room_for_two, "--log-format", "json")
    parent, samples, kills, lock = psutil.Process(server.process.pid), [], [], threading.Lock()

    def run(index):
        with lock, contextlib.suppress(psutil.NoSuchProcess):
            if index % 50 == 0:
                samples.append((parent.memory_info().rss, parent.num_fds()))
            if index % REQUESTS_A_KILL == REQUESTS_A_KILL - 1:
                random.Random(index).choice(parent.children()).kill()
                kills.append(index)
        return ask(server, index)

    with ThreadPoolExecutor(CLIENTS) as pool:
        ends = collections.Counter(pool.map(run, range(REQUESTS)))
    eventually(lambda: server.load() == (0, 0))

    log = [json.loads(line) for line in server.alive_log().splitlines()]
    jobs = collections.Counter(
        line["span"]["request_id"] for line in log if line["message"] in ("finished", "failed", "cancelled")
    )
    quarter = len(samples) // 4
    memory, descriptors = (
        [statistics.median(series[at : at + quarter]) for at in range(0, 4 * quarter, quarter)]
        for series in zip(*samples, strict=True)
    )
    loads = sum(line["message"].endswith(": loaded") for line in log)
    print(f"{dict(ends)}; {len(kills)} kills, {loads} loads; by quarter: {memory=}, {descriptors=}")

    for index in range(REQUESTS):
        route, body = compose(index)
        has_jobs = "input_tokens" not in route and "temperature" not in body
        assert jobs[f"r{index}"] in (
            {body.get("n", 1)} if index % 10 != 3 and has_jobs else {0, has_jobs, has_jobs * body.get("n", 1)}
        ), index
    assert ends["answered"] > 0.8 * REQUESTS and ends["broken"] + ends["failed"] < 0.02 * REQUESTS
    assert loads > 40 and len(kills) > 30
    assert memory[3] < 1.1 * memory[1] and descriptors[3] < descriptors[1] + CLIENTS / 4
    eventually(lambda: parent.num_fds() < 50)
