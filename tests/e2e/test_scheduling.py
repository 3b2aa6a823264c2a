"""The queue and the memory budget."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest

from support import needs, tiny_gguf
from support.binary import eventually, is_gone, listens, spare_port


@pytest.fixture
def three_models(user, hub, tiny):
    names = ["org/a:Q4_0", "org/b:Q4_0", "org/c:Q4_0"]
    for name in names:
        hub.add(name.split(":")[0], {"m-Q4_0.gguf": tiny.read_bytes()})
    user.run("pull", *names)
    return names


def test_a_short_request_joins_the_batch_of_a_long_one(user, smol):
    server = user.serve(smol)
    long = server.endless()
    eventually(lambda: server.load() == (1, 0))
    assert "Paris" in server.say("What is the capital of France?")
    assert server.load() == (1, 0)
    long.close()


def test_a_stream_comes_through_nginx_at_its_defaults_unbuffered(user, smol):
    needs.provide("nginx")
    server = user.serve(smol, "--parallel", 1, "--ping-interval", 1)
    port = spare_port()
    paths = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    proxy = f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://{server.host}; }} }}"
    main = "daemon off; master_process off; pid pid; events {}"
    (user.home / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {proxy} }}")
    user.processes.append(subprocess.Popen(["nginx", "-p", user.home, "-c", "nginx.conf", "-e", "stderr"]))
    eventually(lambda: listens(port))
    running = server.endless()
    eventually(lambda: server.load() == (1, 0))
    # This one only waits, and its pings would not fill a buffer.
    direct, server.host = server.host, f"127.0.0.1:{port}"
    waiting = server.endless().getresponse()
    assert waiting.readline().startswith(b":")
    server.host = direct
    assert server.load() == (1, 1)
    running.close()


def test_a_full_queue_refuses_with_retry_after_and_loses_nothing(user, smol):
    server = user.serve(smol, "--parallel", 1, "--max-queue", 1, "--ping-interval", 1)
    running = server.endless()
    eventually(lambda: server.load() == (1, 0))
    waiting = server.endless().getresponse()
    assert waiting.readline() == b":\n", "a waiting stream is kept alive"
    assert [server.metric(f"num_requests_{state}") for state in ("running", "waiting")] == [1, 1]

    with pytest.raises(openai.RateLimitError) as caught:
        server.chat("Hi", stream=True)
    assert int(caught.value.response.headers["retry-after"]) >= 1
    assert server.metric("admission_rejections_total") == 1
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        server.chat("word " * 9000)
    running.close()
    assert b"assistant" in next(line for line in waiting if line.startswith(b"data:"))


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_its_place(user, smol, stream):
    server = user.serve(smol, "--parallel", 1)
    decoding = server.endless(stream)
    eventually(lambda: server.metric("generation_tokens_total") > 0)
    queued = server.endless(stream)
    eventually(lambda: server.load() == (1, 1))
    queued.close()
    eventually(lambda: server.load() == (1, 0))
    decoding.close()
    eventually(lambda: server.load() == (0, 0))

    long = "word " * 7000
    prefilling = server.endless(stream, long)
    eventually(lambda: server.load() == (1, 0))
    prefilling.close()
    eventually(lambda: server.metric("request_cancellations_total") == 3)
    # The worker stopped too: it never got further into the prompt than its first steps.
    usage = server.chat("word " * 1600, max_tokens=1).usage
    assert 0 < usage.prompt_tokens_details.cached_tokens <= 1536


def test_an_idle_model_is_unloaded_but_one_in_use_is_not(user, smol):
    server = user.serve(smol, "--keepalive", 0)
    parent = psutil.Process(server.process.pid)
    eventually(lambda: not server.engines() and all(map(is_gone, parent.children())))
    assert server.chat("Count.", max_tokens=100, extra={"ignore_eos": True}).usage.completion_tokens == 100
    eventually(lambda: not server.engines())
    assert server.is_ready()


@pytest.mark.parametrize("room", [1, 3])
def test_stored_models_load_on_demand_within_the_budget(user, three_models, room):
    probe = user.serve(three_models[0], "--nctx", 512, "--cache-memory", 0)
    each = probe.engines()[three_models[0]]["memory_bytes"]
    server = user.serve("--nctx", 512, "--cache-memory", 0, "--memory-budget", each * room + each // 2)
    assert server.engines() == {}
    with ThreadPoolExecutor(9) as pool:
        replies = list(pool.map(lambda name: server.chat("hi", model=name, max_tokens=50), three_models * 3))
    assert [reply.usage.completion_tokens for reply in replies] == [50] * 9
    assert len(server.engines()) == room


def test_the_default_context_is_cut_to_the_budget_and_a_chosen_one_is_not(user, smol):
    roomy = user.serve(smol, "--cache-memory", 0).engines()["smol"]
    assert roomy["context_length"] == 8192
    budget = roomy["memory_bytes"] - 1
    tight = user.serve(smol, "--memory-budget", budget).engines()["smol"]
    assert tight["context_length"] < 8192
    assert "memory budget" in user.fail(
        "serve", smol, "--host", "127.0.0.1:0", "--memory-budget", budget, "--nctx", 8192
    )


def test_a_context_beyond_the_trained_one_is_cut_with_a_warning(user, tiny):
    server = user.serve(tiny, "--nctx", 16384)
    assert server.client.models.retrieve("tiny").context_length == 4096
    assert "no more than 4096" in server.log.read_text()


def test_a_model_that_cannot_load_fails_its_requests_alone(user, hub, tiny):
    hub.add("org/cut", {"m-Q4_0.gguf": tiny.read_bytes()[:-5000]})
    user.run("pull", "org/cut")
    server = user.serve(tiny)
    with pytest.raises(openai.InternalServerError, match=r"m-Q4_0\.gguf.*corrupted or incomplete"):
        server.chat("hi", model="org/cut")
    assert server.say("hi", max_tokens=1)


def test_a_model_that_gives_no_numbers_does_not_start(user):
    model = tiny_gguf.write(user.home / "m.gguf", output=float("nan"))
    assert "logits are not numbers" in user.fail("serve", model, "--host", "127.0.0.1:0")
