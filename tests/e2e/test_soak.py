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
from support.binary import complaint, eventually

REQUESTS, CLIENTS, REQUESTS_A_KILL = 10_000, 64, 250
SCHEMA = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"enum": ["a", "b"]}}}


class Request:
    """The model in favour changes as the run goes on, and a few requests go to the others."""

    def __init__(self, index):
        draw = random.Random(index)
        model = "abc"[(index // 200 + (draw.random() < 0.01)) % 3]
        text = f"system {draw.randrange(8)} " * 4 + str(draw.random())
        common = {"model": f"org/{model}", "stream": draw.random() < 0.5}
        chat = common | {"messages": [{"role": "user", "content": text}], "max_tokens": draw.randint(1, 24)}
        by_weight = {
            40: ("chat/completions", chat, 1),
            6: ("chat/completions", chat | {"n": 2, "logprobs": True}, 2),
            7: ("chat/completions", chat | {"response_format": SCHEMA}, 1),
            20: ("completions", common | {"prompt": text}, 1),
            19: ("responses", common | {"input": text, "max_output_tokens": 8}, 1),
            3: ("chat/completions/input_tokens", chat | {"stream": False}, 0),
            4: ("chat/completions", chat | {"temperature": 999}, 0),
            1: ("embeddings", {"model": "org/e", "input": [text, text]}, 1),
        }
        self.route, self.body, self.jobs = by_weight[draw.choices(list(by_weight), list(by_weight))[0]]
        self.id, self.leaves = f"r{index}", index % 10 == 3

    def run(self, server):
        """Says how it ended, having checked that it did so once."""
        connection = server.send("POST", f"/v1/{self.route}", self.body, {"x-request-id": self.id})
        with contextlib.closing(connection):
            if self.leaves and not self.body.get("stream"):
                return "left"
            response = connection.getresponse()
            assert (response.status == 400) == ("temperature" in self.body)
            if response.status == 400:
                return "refused"
            assert response.status == 200, complaint(response)
            if self.leaves:
                response.readline()
                return "left"
            if self.body.get("stream"):
                return self.end_of_stream(response.read().decode())
            assert len(json.load(response).get("choices", [0])) == self.body.get("n", 1)
            return "answered"

    def end_of_stream(self, text):
        *events, done = re.findall(r"^data: (.*)$", text, re.M)
        failures = [event for event in events if re.match(r'\{"(error"|type":"response.failed)', event)]
        ends = len(re.findall(r'"finish_reason":"|"type":"response.(?:in)?complete', text))
        assert done == "[DONE]" and failures in ([], events[-1:])
        assert ends < self.jobs if failures else ends == self.jobs
        # A kill costs only the streams that have begun. Any other request is run again.
        if failures:
            assert "SIGKILL" in failures[0] and re.search(r'"(content|text|delta)":"[^"]', text), text
        return "broken" if failures else "answered"


def serve_with_room_for_two(user, hub, tiny):
    embedder = tiny_gguf.write(user.home / "e.gguf", pooling=gguf.PoolingType.MEAN)
    for name in "abce":
        hub.add(f"org/{name}", {"m-Q4_0.gguf": (embedder if name == "e" else tiny).read_bytes()})
    user.run("pull", *(f"org/{name}" for name in "abce"))
    settings = ["--nctx", 1024, "--threads", 1, "--cache-memory", "1MiB", "--cache-disk", "1MiB"]
    probe = user.serve("org/a", *settings)
    each = probe.engines()["org/a"]["memory_bytes"]
    probe.stop()
    return user.serve(
        *settings, "--response-memory", "256KiB", "--memory-budget", each * 5 // 2, "--log-format", "json"
    )


def by_quarter(series):
    length = len(series) // 4
    return [statistics.median(series[quarter * length :][:length]) for quarter in range(4)]


def test_every_request_ends_once_and_memory_and_descriptors_level_off(user, hub, tiny):
    server, requests = serve_with_room_for_two(user, hub, tiny), [Request(n) for n in range(REQUESTS)]
    parent, samples, kills, lock = psutil.Process(server.process.pid), [], [], threading.Lock()

    def run(index):
        with lock, contextlib.suppress(psutil.NoSuchProcess, IndexError):
            if index % 50 == 0:
                family = parent.memory_info().rss + sum(
                    child.memory_info().rss for child in parent.children()
                )
                samples.append((parent.memory_info().rss >> 10, family >> 10, parent.num_fds()))
            if index % REQUESTS_A_KILL == REQUESTS_A_KILL - 1:
                random.Random(index).choice(parent.children()).kill()
                kills.append(index)
        return requests[index].run(server)

    with ThreadPoolExecutor(CLIENTS) as pool:
        ends = list(pool.map(run, range(REQUESTS)))
    eventually(lambda: server.load() == (0, 0) and parent.num_fds() < 50)
    server.stop()

    log = [json.loads(line) for line in server.log.read_text().splitlines()]
    loads, tally = sum(line["message"].endswith(": loaded") for line in log), collections.Counter(ends)
    memory, family, descriptors = map(by_quarter, zip(*samples, strict=True))
    print(f"{dict(tally)}, {len(kills)} kills, {loads} loads; KiB: {memory=}, {family=}; {descriptors=}")
    assert loads > 40 and len(kills) > 30
    assert tally["answered"] > 0.8 * REQUESTS
    assert tally["broken"] < 0.005 * REQUESTS
    assert memory[3] < 1.1 * memory[1] and family[3] < 1.2 * family[1]
    assert descriptors[3] < descriptors[1] + CLIENTS / 4

    last_words = (line for line in log if line["message"] in ("finished", "failed", "cancelled"))
    ended_jobs = collections.Counter(line["span"]["request_id"] for line in last_words)
    for request, end in zip(requests, ends, strict=True):
        # One that left early may have had no job.
        least = 0 if end == "left" else request.jobs
        assert least <= ended_jobs[request.id] <= request.jobs, request.id
