"""Measures how long a stream and `/health` wait beside each kind of costly request.

    python benches/neighbours.py SNAPSERVE TEXT_MODEL VISION_MODEL EMBEDDING_MODEL [WORD]

The models are GGUF files, and the vision model has its projector beside it. Streams of 256 tokens follow each
other for as long as the costly request lasts. A WORD selects the requests that have it in their names.
It needs Pillow.
"""

import base64
import http.client
import io
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

Body = dict[str, Any]
CHAT, COMPLETE = "/v1/chat/completions", "/v1/completions"
SENTENCE = "The river rises near Dijon and flows north-west to the sea. "
ARITHMETIC = """root ::= e
e ::= t "+" e | t "-" e | t
t ::= f "*" t | f "/" t | f
f ::= "(" e ")" | [0-9]+"""
# Any way of cutting the text into parts fits it, so the work for a token grows with the square of the reply.
AMBIGUOUS = 'root ::= s "."\ns ::= s s | [a-zA-Z ]'


@dataclass
class Neighbour:
    name: str
    path: str
    body: Callable[[], Body]
    # These are places among the models of the command line.
    model: int = 0
    stream_model: int = 0
    clients: int = 1


def chat(content: Any, **fields: Any) -> Body:
    return {"messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": 48, **fields}


def bound(schema: Body) -> Body:
    return chat(
        "Choose.", response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    )


def text(size: int) -> str:
    return SENTENCE * (size // len(SENTENCE))


def words(count: int) -> list[str]:
    draw = random.Random(0)
    return ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=10)) for _ in range(count)]


def one_of(texts: list[str]) -> str:
    return "root ::= " + " | ".join(f'"{one}"' for one in texts)


def tokens(count: int, seed: int = 0) -> list[int]:
    return random.Random(seed).choices(range(100, 40_000), k=count)


def tools(count: int) -> Body:
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in words(4)}}
    functions = [{"name": f"tool_{n}", "parameters": parameters} for n in range(count)]
    return chat("Hi", tools=[{"type": "function", "function": function} for function in functions])


def picture(size: tuple[int, int], kind: str, grain: int) -> Body:
    """Random colours in squares of `grain` pixels. No two pictures are alike, so none is cached."""
    small = (size[0] // grain, size[1] // grain)
    image = Image.frombytes("RGB", small, random.randbytes(3 * small[0] * small[1]))
    file = io.BytesIO()
    image.resize(size, Image.Resampling.NEAREST).save(file, kind)
    return {
        "type": "image_url",
        "image_url": {"url": "data:;base64," + base64.b64encode(file.getvalue()).decode()},
    }


def pictures(count: int, size: tuple[int, int], kind: str, grain: int) -> Body:
    parts = [picture(size, kind, grain) for _ in range(count)]
    return chat([*parts, {"type": "text", "text": "What is this?"}], max_tokens=4)


NEIGHBOURS = [
    Neighbour(
        "An ordinary request", COMPLETE, lambda: {"prompt": "1, 2, 3,", "max_tokens": 400, "ignore_eos": True}
    ),
    Neighbour(
        "A grammar of arithmetic",
        CHAT,
        lambda: chat("Repeat exactly: ((((((1+2)*3)-4)/5)+6)*7)", grammar=ARITHMETIC),
    ),
    Neighbour("A grammar that is all ambiguity", CHAT, lambda: chat("Count to 99.", grammar=AMBIGUOUS)),
    Neighbour(
        "A grammar of 60,000 words",
        CHAT,
        lambda: chat("Choose.", grammar=one_of(words(60_000))),
    ),
    Neighbour("A schema with an `enum` of 60,000", CHAT, lambda: bound({"enum": words(60_000)})),
    Neighbour("1,024 tools, counted", f"{CHAT}/input_tokens", lambda: tools(1024)),
    Neighbour(
        "8 MiB of text, counted, twice", f"{CHAT}/input_tokens", lambda: chat(text(8 << 20)), clients=2
    ),
    Neighbour("Two million JSON values, eight times", CHAT, lambda: chat("Hi", x=[0] * 2_000_000), clients=8),
    Neighbour("A prompt of 7,000 tokens", COMPLETE, lambda: {"prompt": tokens(7000), "max_tokens": 1}),
    Neighbour("128 choices", CHAT, lambda: chat("Tell a story.", n=128, temperature=1, max_tokens=32)),
    Neighbour("8 million logits", "/v1/logits", lambda: {"input_ids": tokens(170), "top_n": 0}),
    Neighbour(
        "2 million log-probabilities",
        COMPLETE,
        lambda: {
            "prompt": [tokens(770, n) for n in range(128)],
            "echo": True,
            "logprobs": 20,
            "max_tokens": 1,
        },
    ),
    Neighbour("2,048 texts to embed", "/v1/embeddings", lambda: {"input": [text(400)] * 2048}, model=2),
    Neighbour("Eight 12-megapixel photos", CHAT, lambda: pictures(8, (4032, 3024), "jpeg", 8), 1, 1),
    Neighbour("A photo for another model", CHAT, lambda: pictures(1, (4032, 3024), "jpeg", 8), model=1),
    Neighbour("Two 88-megapixel PNGs", CHAT, lambda: pictures(2, (9400, 9400), "png", 40), 1, 1),
    Neighbour("A PNG in a body of 31 MB", CHAT, lambda: pictures(1, (2780, 2780), "png", 1), 1, 1),
]


@contextmanager
def serving(binary: str, models: list[str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as data, open(Path(data, "log"), "w+") as log:
        command = [binary, "serve", *models, "--host", "127.0.0.1:0", "--nctx", "8192", "--data-dir", data]
        with subprocess.Popen(command, stderr=log) as server:
            try:
                while not (ready := re.search(r"ready: .*//(\S+)/", Path(log.name).read_text())):
                    if server.poll() is not None:
                        sys.exit(Path(log.name).read_text())
                    time.sleep(0.1)
                yield ready[1]
            finally:
                server.terminate()


def send(host: str, path: str, body: bytes | None) -> int:
    with closing(http.client.HTTPConnection(host)) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        while response.read(1 << 16):
            pass
        return response.status


def watch_streams(
    host: str, model: str, running: threading.Event, done: threading.Event
) -> tuple[float, float]:
    """The longest gap between two chunks of a stream, and the longest wait for a first chunk."""
    body = {"model": model, "prompt": "1, 2, 3,", "temperature": 0, "max_tokens": 256, "stream": True}
    gaps, waits = [0.0], [0.0]
    while not done.is_set():
        with closing(http.client.HTTPConnection(host)) as connection:
            times = [time.perf_counter()]
            connection.request("POST", COMPLETE, json.dumps(body | {"ignore_eos": True}))
            for line in connection.getresponse():
                if b'"error"' in line:
                    raise RuntimeError(line.decode())
                if line.startswith(b"data:"):
                    times.append(time.perf_counter())
                    running.set()
        waits.append(times[1] - times[0])
        gaps.extend(later - earlier for earlier, later in zip(times[1:], times[2:], strict=False))
    return max(gaps), max(waits)


def watch_health(host: str, done: threading.Event) -> float:
    longest = 0.0
    while not done.wait(0.02):
        began = time.perf_counter()
        if send(host, "/health", None) != 200:
            raise RuntimeError("/health failed")
        longest = max(longest, time.perf_counter() - began)
    return longest


def measure(host: str, neighbour: Neighbour, names: list[str]) -> str:
    body = json.dumps(neighbour.body() | {"model": names[neighbour.model]}).encode()
    running, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2 + neighbour.clients) as pool:
        streams = pool.submit(watch_streams, host, names[neighbour.stream_model], running, done)
        health = pool.submit(watch_health, host, done)
        try:
            running.wait(60)
            began = time.perf_counter()
            statuses = set(pool.map(lambda _: send(host, neighbour.path, body), range(neighbour.clients)))
            took = time.perf_counter() - began
        finally:
            done.set()
    gap, wait = streams.result()
    answer = f"{', '.join(map(str, sorted(statuses)))} in {took:.1f} s"
    return f"| {neighbour.name} | {answer} | {gap:.2f} s | {wait:.2f} s | {health.result() * 1000:.0f} ms |"


def main() -> None:
    binary, *models = sys.argv[1:5]
    print("| Neighbour | Its answer | Longest gap | Longest wait for a first token | Slowest `/health` |")
    print("|---|---|---|---|---|")
    with serving(binary, models) as host:
        for neighbour in NEIGHBOURS:
            if "".join(sys.argv[5:]) in neighbour.name:
                print(measure(host, neighbour, [Path(model).stem for model in models]), flush=True)


if __name__ == "__main__":
    main()
