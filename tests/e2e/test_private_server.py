"""What the SDKs use of the binary: the handshake, the routes as lines of JSON, and saved caches."""

import json
import shutil

import pytest

from support import tiny_gguf
from support.binary import complaint
from support.bundle import GENIE

TOKENS = list(range(20, 120))


class Stdio:
    def __init__(self, user, *arguments):
        self.process = user.start("stdio", *arguments, stderr=None)
        self.greeting = self.read()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def write(self, line):
        print(line if isinstance(line, str) else json.dumps(line), file=self.process.stdin, flush=True)

    def post(self, path, body):
        self.write({"id": 1, "method": "POST", "path": path, "body": body})
        return self.read()

    def go_on(self):
        """The reply to a prompt that begins with TOKENS, and how much of the prompt was cached."""
        body = {"prompt": [*TOKENS, 7], "temperature": 0, "max_tokens": 8, "ignore_eos": True}
        reply = self.post("/v1/completions", body)["body"]
        return reply["choices"][0]["text"], reply["timings"]["cache_n"]


def test_the_handshake_is_the_only_output_and_the_server_ends_with_its_input(user, tiny):
    server = user.start("serve", "--handshake", "--host=127.0.0.1:0", tiny, env={"SNAPSERVE_LOG": "off"})
    assert json.loads(server.stdout.readline())["url"].startswith("http://127.0.0.1:")
    assert server.communicate() == ("", "") and server.returncode == 0
    failing = user.start("serve", "--handshake", "--host=127.0.0.1:0", "no-such.gguf")
    assert "no-such.gguf" in json.loads(failing.stdout.readline())["error"]["message"]
    assert failing.wait() == 1


def test_every_line_gets_one_last_answer_and_closing_the_input_ends_what_is_open(user, tiny):
    stdio = Stdio(user, tiny)
    assert "version" in stdio.greeting
    for line, id, status in [
        ("junk", None, 400),
        ({"id": 2, "method": "NO GOOD", "path": "/health"}, 2, 400),
        (f'{{"id": 3, "method": "POST", "path": "/tokenize", "body": {"[" * 999 + "]" * 999}}}', 3, 400),
    ]:
        stdio.write(line)
        assert {"id": id, "status": status}.items() <= stdio.read().items()
    failed = stdio.post("/v1/library/pull", {"model": "org/absent", "stream": True})
    while "event" in failed:
        failed = stdio.read()
    assert (failed["status"], failed["body"]["error"]["code"]) == (500, "pull_failed")

    # Any one choice is soon done, and all of them are not.
    body = {"prompt": "a", "n": 128, "max_tokens": 4000, "ignore_eos": True, "stream": True}
    for id in [4, 5]:
        stdio.write({"id": id, "method": "POST", "path": "/v1/completions", "body": body})
    stdio.write({"id": 4, "cancel": True})
    lines = [json.loads(line) for line in stdio.process.communicate()[0].splitlines()]
    assert sorted((line["id"], line["status"]) for line in lines if "status" in line) == [(4, 499), (5, 503)]
    assert stdio.process.returncode == 0


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_a_saved_cache_is_restored_by_another_process_from_a_copy_of_the_model(user, tmp_path, architecture):
    model, file = tiny_gguf.write(tmp_path / "model.gguf", architecture), str(tmp_path / "cache é")
    first = Stdio(user, model, "--cache-disk=0")
    assert first.post("/cache/save", {"path": file, "tokens": TOKENS})["status"] == 200
    text, _ = Stdio(user, model, "--cache-disk=0").go_on()

    second = Stdio(user, shutil.copy(model, tmp_path / "copy.gguf"), "--cache-disk=0")
    assert second.post("/cache/load", {"path": file})["body"] == {"tokens": TOKENS}
    assert second.go_on() == (text, len(TOKENS))


def test_a_bundles_cache_is_saved_and_restored_too(user, npu_bundle, tmp_path):
    user.env |= GENIE
    file = str(tmp_path / "cache")
    first, second = (Stdio(user, npu_bundle, "--cache-disk=0") for _ in range(2))
    assert first.post("/cache/save", {"path": file, "tokens": TOKENS})["status"] == 200
    assert second.post("/cache/load", {"path": file})["body"] == {"tokens": TOKENS}
    assert second.go_on() == (first.go_on()[0], len(TOKENS))
    vectors = {"input_embd": "AAAAAA==", "input_embd_dim": 1}
    assert "needs a GGUF model" in first.post("/v1/completions", vectors)["body"]["error"]["message"]


def test_a_cache_that_cannot_be_restored_is_computed_again_or_refused(user, tiny, smol, tmp_path):
    file, stdio = tmp_path / "cache", Stdio(user, tiny, smol, "--nctx=256", "--default-model=tiny")
    assert stdio.post("/cache/save", {"path": str(file), "tokens": TOKENS})["status"] == 200
    whole, (text, _) = file.read_bytes(), stdio.go_on()

    def load(content, server=stdio, **fields):
        file.write_bytes(content)
        return server.post("/cache/load", {"path": str(file)} | fields)["body"]

    assert "another model" in load(whole, model="smol")["error"]["message"]
    assert "cut short" in load(whole[:-1])["error"]["message"]
    assert "damaged" in load(whole[:-20] + b"\0\0\0\0" + whole[-16:])["error"]["message"]
    other = Stdio(user, tiny, "--cache-disk=0")
    assert "it is damaged" in load(whole[:100] + b"damage" + whole[106:], other)["warnings"][0]
    assert other.go_on() == (text, len(TOKENS))
    assert "now has" in load(whole, Stdio(user, tiny, "--cache-type=q8_0"))["warnings"][0]

    for body, cause in [
        ({"path": "/no/such/cache", "tokens": TOKENS}, "cannot be written"),
        ({"path": str(file), "tokens": [1]}, "two tokens or more"),
        ({"path": str(file), "tokens": [1, 10**6]}, "1000000"),
        ({"path": str(file), "tokens": TOKENS * 3}, "maximum context length"),
    ]:
        assert cause in stdio.post("/cache/save", body)["body"]["error"]["message"]
    assert file.read_bytes() == whole and not list(tmp_path.glob(".tmp*"))


def test_a_server_that_others_can_reach_has_no_route_that_names_a_file(user, tiny, tmp_path):
    response = user.serve(tiny).request(
        "POST", "/cache/save", {"path": str(tmp_path / "x"), "tokens": TOKENS}
    )
    assert complaint(response)[:2] == (404, "unknown_url")
