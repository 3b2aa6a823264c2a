"""Races snapserve against llama-server at embedding texts and at reading an image, as a client sees them.

The servers take turns, and each starts afresh for every round. llama-server runs with and without flash
attention, and its best counts. A ratio above 1 means that snapserve is ahead.
"""

import argparse
import base64
import json
import random
import socket
import statistics
import struct
import subprocess
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

Post = Callable[[str, dict[str, object]], int]
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
WORDS = Path(__file__).parents[1].joinpath("LICENSE").read_text().lower().split()


@contextmanager
def serving(command: list[str], model: Path) -> Iterator[Post]:
    """Gives a function that makes a request and counts the tokens of its prompt."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    words = [word.replace("PORT", str(port)) for word in command]

    def post(path: str, body: dict[str, object]) -> int:
        data = json.dumps(body | {"model": model.stem}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"}
        )
        with LOOPBACK.open(request) as reply:
            return int(json.load(reply)["usage"]["prompt_tokens"])

    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    LOOPBACK.open(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.2)
            yield post
        finally:
            server.terminate()


def embed(post: Post, seed: int) -> int:
    """64 texts of 10 to 120 words, in one request."""
    pick = random.Random(seed)
    return post(
        "/v1/embeddings",
        {"input": [" ".join(pick.choices(WORDS, k=pick.randint(10, 120))) for _ in range(64)]},
    )


def read_image(post: Post, seed: int) -> int:
    """The first token after 2,048 by 512 pixels of noise, which both servers cut into the same tiles."""

    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    pick = random.Random(seed)
    rows = b"".join(b"\0" + pick.randbytes(3 * 2048) for _ in range(512))
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 2048, 512, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows, 0),
        b"IEND",
    ]
    url = (
        "data:image/png;base64,"
        + base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))).decode()
    )
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is this?"}]
    return post("/v1/chat/completions", {"messages": [{"role": "user", "content": content}], "max_tokens": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapserve")
    parser.add_argument("llama_server")
    parser.add_argument(
        "models", nargs="+", type=Path, help="GGUF files: embedders, or models beside their mmproj file"
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for model in arguments.models:
        projector = next(model.parent.glob("mmproj*.gguf"), None)
        workload = read_image if projector else embed
        flags = ["--mmproj", str(projector), "-c", "4096"] if projector else ["--embeddings"]
        with tempfile.TemporaryDirectory() as data:
            ours = [arguments.snapserve, "serve", str(model), "--data-dir", data, "--host", "127.0.0.1:PORT"]
            theirs = [arguments.llama_server, "-m", str(model), *flags, "--port", "PORT"]
            commands = {
                "ours": ours,
                "flash": [*theirs, "-fa", "on"],
                "no flash": [*theirs, "-fa", "off"],
            }
            seconds: dict[str, list[float]] = {name: [] for name in commands}
            tokens = {}
            for _ in range(arguments.rounds):
                for name, command in commands.items():
                    with serving(command, model) as post:
                        workload(post, 0)
                        began = time.monotonic()
                        tokens[name] = workload(post, 1)
                        seconds[name].append(time.monotonic() - began)
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        ratio = min(medians["flash"], medians["no flash"]) / medians["ours"]
        figures = ", ".join(f"{name} {medians[name]:.3f} s for {tokens[name]} tokens" for name in commands)
        print(f"{model.stem}: {figures}: {ratio:.2f}x", flush=True)


if __name__ == "__main__":
    main()
