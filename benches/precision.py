"""Measures how far each quantisation of an import strays from the same model in F16.

    python benches/precision.py SNAPSERVE MODEL...

A model is a repository or a folder of safetensors. A text model answers some questions in F16. Each
quantisation then reads those answers, and the figure is the share of places at which its likeliest
next token is not the F16 model's. For an embedding model it is the lowest cosine between the two
vectors of a question. The imports go to a temporary folder. For a model whose values overflow F16,
write MODEL:BF16.
"""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Post = Callable[[str, dict[str, Any]], Any]
QUANTS = ["Q8_0", "Q4_K_M", "Q4_0"]
REPLY_TOKENS = 64
QUESTIONS = [
    "Why do leaves change colour in autumn?",
    "Write a Python function that merges two sorted lists.",
    "A train covers 180 km in 2.5 hours. What is its mean speed? Show your working.",
    "Write a short, polite email that moves a meeting to Thursday.",
    "Who was Marie Curie, and what is she known for?",
    "Give me a recipe for lentil soup.",
    "Explain the difference between TCP and UDP.",
    "Tell a story about a lighthouse keeper.",
    "Describe three cities as JSON, each with its name, country and river.",
    "How should I prepare for a first marathon?",
    "Write an SQL query for the five customers who spent most last year.",
    "What caused the fall of the Western Roman Empire?",
]


def address_when_ready(log: Iterable[str]) -> str:
    line = ""
    for line in log:
        if ready := re.search(r"ready: .*//(\S+)/", line):
            return ready[1]
    sys.exit(f"the server did not start: {line}")


@contextlib.contextmanager
def served(model: str) -> Iterator[Post]:
    """Imports and serves a model, and gives a function that sends it a request."""
    with tempfile.TemporaryDirectory() as data:
        options = ["--host", "127.0.0.1:0", "--nctx", "512", "--data-dir", data]
        with subprocess.Popen(
            [sys.argv[1], "serve", model, *options], stderr=subprocess.PIPE, text=True
        ) as server:

            def post(path: str, body: dict[str, Any]) -> Any:
                connection = http.client.HTTPConnection(host)
                connection.request("POST", path, json.dumps(body))
                return json.load(connection.getresponse())

            try:
                host = address_when_ready(server.stderr or ())
                yield post
            finally:
                server.terminate()


def answer(post: Post, question: str) -> tuple[list[int], int]:
    """The tokens of a question with its greedy answer, and where the answer begins."""
    asked = [{"role": "user", "content": question}]
    reply = post("/v1/chat/completions", {"messages": asked, "temperature": 0, "max_tokens": REPLY_TOKENS})
    answered = [*asked, {"role": "assistant", "content": reply["choices"][0]["message"]["content"]}]
    tokens = post("/v1/chat/completions/render", {"messages": answered})["token_ids"]
    return tokens[: reply["usage"]["total_tokens"] - 1], reply["usage"]["prompt_tokens"]


def likeliest_tokens(post: Post, answers: list[tuple[list[int], int]]) -> list[int]:
    found = []
    for tokens, start in answers:
        rows = post("/v1/logits", {"input_ids": tokens, "top_n": 1})["rows"]
        found += [row["token_ids"][0] for row in rows[start - 1 :]]
    return found


def vectors(post: Post) -> list[list[float]]:
    """There are none for a model that generates text."""
    return [item["embedding"] for item in post("/v1/embeddings", {"input": QUESTIONS}).get("data", [])]


def cosine(one: list[float], other: list[float]) -> float:
    """Of two vectors of length 1."""
    return sum(x * y for x, y in zip(one, other, strict=True))


def measure(named: str) -> Iterator[str]:
    model = named.removesuffix(":BF16")
    with served(f"{model}:F16" if model == named else named) as post:
        true_vectors = vectors(post)
        answers = [] if true_vectors else [answer(post, question) for question in QUESTIONS]
        true_tokens = likeliest_tokens(post, answers)
    for quant in QUANTS:
        with served(f"{model}:{quant}") as post:
            if true_vectors:
                yield f"{min(map(cosine, vectors(post), true_vectors)):.4f}"
            else:
                pairs = zip(likeliest_tokens(post, answers), true_tokens, strict=True)
                yield f"{sum(ours != true for ours, true in pairs) / len(true_tokens):.1%}"


def main() -> None:
    print(f"| Model | {' | '.join(QUANTS)} |\n|{'---|' * (len(QUANTS) + 1)}")
    for model in sys.argv[2:]:
        print(f"| {model} | {' | '.join(measure(model))} |", flush=True)


if __name__ == "__main__":
    main()
