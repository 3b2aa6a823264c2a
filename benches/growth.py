"""Measures how the time and the memory that a request takes grow with its size.

    python benches/growth.py SNAPSERVE MODEL VISION_MODEL

Each shape of request is sent at a usual size and at ten times that, each to a fresh server. The model
needs a template with tools. Chats are rendered, checked and counted but not run, since the cost of
running them is the model's. It needs Linux and Pillow.
"""

import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neighbours import ARITHMETIC, CHAT, one_of, pictures, tokens, words

Body = dict[str, Any]
COUNT, COMPLETE = "/v1/chat/completions/input_tokens", "/v1/completions"
SENTENCE = "The river rises near Dijon and flows north-west to the sea. "


def chat(text: str = "Hi", **fields: Any) -> Body:
    return {"messages": [{"role": "user", "content": text}], **fields}


def record(count: int) -> Body:
    return {"type": "object", "properties": {f"field_{n}": {"type": "string"} for n in range(count)}}


def nested(depth: int) -> Body:
    return {"type": "array", "items": nested(depth - 1)} if depth else {"type": "string"}


def bound(schema: Body) -> Body:
    return chat(response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": schema}})


def tools(count: int) -> Body:
    functions = [
        {"name": f"tool_{n}", "description": SENTENCE, "parameters": record(4)} for n in range(count)
    ]
    return chat(tools=[{"type": "function", "function": function} for function in functions])


def turns(count: int) -> Body:
    return {
        "messages": [{"role": ("user", "assistant")[n % 2], "content": SENTENCE} for n in range(count + 1)]
    }


def completion(**fields: Any) -> Body:
    return {"prompt": SENTENCE, "max_tokens": 4, "spec_type": "none", "ignore_eos": True, **fields}


def parentheses(count: int) -> Body:
    """Token 7 of Granite's vocabulary opens one."""
    return chat(grammar=ARITHMETIC, max_tokens=count, logit_bias={"7": 100}, spec_type="none")


def scored(count: int) -> Body:
    return completion(prompt=tokens(count), echo=True, logprobs=20)


SHAPES: dict[str, tuple[int, str, Callable[[int], Body]]] = {
    "KiB of text": (100, COUNT, lambda size: chat(SENTENCE * (size * 1024 // len(SENTENCE)))),
    "KiB in one word": (10, COUNT, lambda size: chat("a" * size * 1024)),
    "messages": (200, COUNT, turns),
    "tools": (40, COUNT, tools),
    "properties of a schema": (30, COUNT, lambda size: bound(record(size))),
    "levels of a schema": (5, COUNT, lambda size: bound(nested(size))),
    "words of a grammar": (1000, COUNT, lambda size: chat(grammar=one_of(words(size)))),
    "photo": (1, COUNT, lambda size: pictures(size, (2000, 1500), "jpeg", 8)),
    "megapixels of a photo": (2, COUNT, lambda size: pictures(1, (2000, size * 1000 // 2), "jpeg", 8)),
    "stop strings": (6, COMPLETE, lambda size: completion(stop=[f"<{n}>" * 8 for n in range(size)])),
    "choices": (4, COMPLETE, lambda size: completion(n=size)),
    "parentheses under a grammar": (20, CHAT, parentheses),
    "rows of logits": (8, "/v1/logits", lambda size: {"input_ids": tokens(size), "top_n": 0}),
    "tokens with 20 alternatives": (100, COMPLETE, scored),
}


def post(host: str, path: str, body: Body) -> float:
    text, connection = json.dumps(body), http.client.HTTPConnection(host)
    began = time.perf_counter()
    connection.request("POST", path, text)
    response = connection.getresponse()
    answer = response.read()
    if response.status != 200:
        sys.exit(answer.decode())
    return time.perf_counter() - began


def memory(pids: list[str], field: str) -> int:
    """In KiB."""
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return sum(int(re.findall(rf"{field}:\s+(\d+)", text)[0]) for text in texts)


def measure(model: str, path: str, body: Body) -> str:
    """The median time of three, and how far they raised the peak memory of the server and its children."""
    command = [sys.argv[1], "serve", model, "--host", "127.0.0.1:0", "--nctx", "2048"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = (re.search(r"ready: .*//(\S+)/", line) for line in server.stderr or ())
            host = next(filter(None, ready))[1]
            post(host, COUNT, bound(record(1)))
            lists = Path(f"/proc/{server.pid}/task").glob("*/children")
            pids = [str(server.pid), *(pid for children in lists for pid in children.read_text().split())]
            for pid in pids:
                Path(f"/proc/{pid}/clear_refs").write_text("5")
            before = memory(pids, "VmRSS")
            seconds = statistics.median(post(host, path, body) for _ in range(3))
            return f"{seconds * 1000:,.0f} ms, {(memory(pids, 'VmHWM') - before) / 1024:,.1f} MiB"
        finally:
            server.terminate()


def main() -> None:
    print("| Usual request | It takes | Ten times that takes |\n|---|---|---|")
    for name, (size, path, make) in SHAPES.items():
        model = sys.argv[3 if "photo" in name else 2]
        usual, larger = (measure(model, path, make(times * size)) for times in (1, 10))
        print(f"| {size} {name} | {usual} | {larger} |", flush=True)


if __name__ == "__main__":
    main()
