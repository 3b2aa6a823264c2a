"""The C library of the dynamic build: from a C program under valgrind, and from threads through ctypes."""

import ctypes
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support import checkpoints, needs
from support.binary import eventually

CHAT = "/v1/chat/completions"
EVENT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
ENDLESS = QUESTION | {"ignore_eos": True, "stream": True}


class Library:
    def __init__(self):
        self.c = ctypes.CDLL(str(needs.DYNAMIC / "libsnapserve_c.so"))
        handle, text, pointer = ctypes.c_uint64, ctypes.c_char_p, ctypes.c_void_p
        for name, result, arguments in [
            ("open", handle, [text, pointer]),
            ("request", handle, [handle, text, text, text]),
            ("wait", ctypes.c_int, [handle, EVENT, pointer, pointer]),
            ("cancel", None, [handle]),
            ("close", None, [handle]),
            ("free", None, [text]),
        ]:
            function = getattr(self.c, f"snapserve_{name}")
            function.restype, function.argtypes = result, arguments
        self.cancel, self.close = self.c.snapserve_cancel, self.c.snapserve_close

    def with_reply(self, function, *arguments):
        reply = ctypes.c_char_p()
        result = function(*arguments, ctypes.byref(reply))
        body = json.loads(reply.value)
        self.c.snapserve_free(reply)
        return result, body

    def open(self, settings):
        return self.with_reply(self.c.snapserve_open, as_bytes(settings))

    def request(self, service, path, body=None):
        return self.c.snapserve_request(service, b"POST" if body else b"GET", as_bytes(path), as_bytes(body))

    def wait(self, request, on_event=None):
        callback = EVENT(lambda event, _: on_event(json.loads(event))) if on_event else EVENT()
        return self.with_reply(self.c.snapserve_wait, request, callback, None)

    def call(self, service, path, body=None):
        return self.wait(self.request(service, path, body))

    def running(self, service):
        return sum(engine["running"] for engine in self.call(service, "/v1/engines")[1]["data"])


def as_bytes(value):
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value
    return text.encode() if isinstance(text, str) else text


def workers():
    """This process's children that the library started, and any zombie."""
    children = psutil.Process().children()
    return {c for c in children if c.status() == psutil.STATUS_ZOMBIE or c.cmdline()[1:] == ["worker"]}


@pytest.fixture(scope="module")
def library():
    needs.provide("dynamic")
    return Library()


@pytest.fixture
def settings(smol, tmp_path):
    program = str(needs.DYNAMIC / "snapserve")
    return {"worker_program": program, "data_dir": str(tmp_path), "packed_disk": 0, "models": [str(smol)]}


@pytest.fixture
def service(library, settings):
    service, reply = library.open(settings)
    assert service, reply
    yield service
    library.close(service)


def test_the_example_answers_and_is_clean_under_valgrind_also_when_it_fails(
    library, settings, smol, tmp_path
):
    needs.provide("valgrind")
    build, program = needs.DYNAMIC, tmp_path / "chat"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{build}/include", f"-L{build}"]
    link = ["-lsnapserve_c", f"-Wl,-rpath,{build}", "-o", program]
    subprocess.run(["cc", *flags, needs.ROOT / "examples/chat.c", *link], check=True)

    def run(settings):
        checks = ["--leak-check=full", "--errors-for-leak-kinds=definite,indirect,possible"]
        command = ["valgrind", *checks, "--error-exitcode=99", program, json.dumps(settings)]
        done = subprocess.run(command, capture_output=True, text=True, cwd="/")
        assert "ERROR SUMMARY: 0 errors" in done.stderr, done.stderr
        return done

    # As in the manual, the model is named by its id in the store.
    stored = {"data_dir": str(smol.with_name("data")), "models": [f"{checkpoints.SMOL}:Q8_0"]}
    answered = run(settings | stored)
    deltas = [json.loads(line)["choices"][0]["delta"] for line in answered.stdout.splitlines()]
    assert answered.returncode == 0 and "Paris" in "".join(delta.get("content", "") for delta in deltas)
    failed = run(settings | {"models": ["/no/such.gguf"]})
    assert failed.returncode == 1 and "/no/such.gguf: No such file" in failed.stderr


def test_the_library_exports_only_its_six_functions(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library.c._name], text=True)
    names = ["cancel", "close", "free", "open", "request", "wait"]
    assert [line.split()[-1] for line in listing.splitlines()] == [f"snapserve_{name}" for name in names]


def test_threads_share_a_service_and_each_gets_its_own_events_on_its_own_thread(library, service):
    def ask(word):
        events, body = [], {"prompt": f"{word} {word} {word}", "echo": True, "max_tokens": 3, "stream": True}
        request = library.request(service, "/v1/completions", body)
        assert library.wait(request, lambda e: events.append((threading.get_ident(), e))) == (200, None)
        assert {thread for thread, _ in events} == {threading.get_ident()}
        return "".join(event["choices"][0]["text"] for _, event in events).split()[0]

    words = ["één", "two", "三", "four", "🙂", "six"] * 2
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(ask, words)) == words
    assert library.call(service, "/v1/library")[1]["is_admin"]
    assert "snapserve_generation_tokens" in library.call(service, "/metrics")[1]


def test_a_request_is_cancelled_from_its_callback_from_another_thread_and_before_its_wait(library, service):
    request, events = library.request(service, CHAT, ENDLESS), []
    status, reply = library.wait(request, lambda event: (events.append(event), library.cancel(request)))
    assert (status, reply["error"]["code"], len(events)) == (499, "cancelled", 1)

    request = library.request(service, CHAT, ENDLESS | {"stream": False})
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(library.wait, request)
        eventually(lambda: library.running(service))
        library.cancel(request)
        assert waiting.result()[0] == 499
    eventually(lambda: not library.running(service))

    request = library.request(service, CHAT, ENDLESS)
    library.cancel(request)
    assert library.wait(request)[0] == 499


def test_closing_from_a_callback_ends_the_requests_and_leaves_no_process_thread_or_file(library, settings):
    own = psutil.Process()
    # The first service leaves the two sockets with which the runtime could learn of signals.
    library.close(library.open(settings | {"models": []})[0])
    before = workers(), own.num_threads(), own.num_fds()
    service, _ = library.open(settings)
    unwatched = library.request(service, CHAT, ENDLESS)
    status, reply = library.wait(library.request(service, CHAT, ENDLESS), lambda _: library.close(service))
    assert (status, reply["error"]["code"], library.wait(unwatched)[0]) == (503, "shutting_down", 503)
    assert workers() <= before[0] and own.num_fds() <= before[2]
    eventually(lambda: own.num_threads() <= before[1])
    assert library.call(service, "/health")[1]["error"]["message"] == "the service is not open"


def test_a_worker_that_dies_in_mid_write_raises_no_signal_and_is_replaced(library, service):
    signals = []
    previous = signal.signal(signal.SIGPIPE, lambda *_: signals.append("SIGPIPE"))
    try:
        library.call(service, "/tokenize", {"content": "This leaves a worker that is idle."})
        victims = [worker for worker in workers() if worker.status() != psutil.STATUS_ZOMBIE]
        for worker in victims:
            worker.suspend()
        # It is more than a pipe holds, so the write is under way when its reader dies.
        large = library.request(service, "/tokenize", {"content": "word " * 30_000})
        library.call(service, "/health")
        for worker in victims:
            os.kill(worker.pid, signal.SIGKILL)
        library.wait(large)
        assert library.call(service, CHAT, QUESTION | {"max_tokens": 2})[0] == 200
    finally:
        signal.signal(signal.SIGPIPE, previous)
    assert not signals


def test_every_bad_argument_is_an_error_that_names_its_cause(library, service, settings):
    for given, cause in [
        (None, "`settings` is NULL"),
        (b"\xff", "`settings` is not UTF-8"),
        ("[1]", "not a JSON object"),
        ({}, "need `worker_program`"),
        (settings | {"nctxx": 1}, "`nctxx`: no such setting"),
        (settings | {"worker_program": "/no/such"}, "cannot start /no/such"),
    ]:
        handle, reply = library.open(given)
        assert handle == 0 and cause in reply["error"]["message"], reply
    for path, body, status, cause in [
        (None, None, 400, "`path` is NULL"),
        ("/a b", None, 400, "the method or the path is not valid"),
        ("/nowhere", None, 404, "there is no route"),
        (CHAT, b"{\xff", 400, "not UTF-8"),
        (CHAT, QUESTION | {"model": "other"}, 404, "other"),
    ]:
        got, reply = library.call(service, path, body)
        assert got == status and cause in reply["error"]["message"], reply

    request = library.request(service, "/health")
    assert library.c.snapserve_wait(request, EVENT(), None, None) == 200
    for stale in [request, 0, 2**64 - 1]:
        library.cancel(stale)
        library.close(stale)
        assert "no such request" in library.wait(stale)[1]["error"]["message"]
