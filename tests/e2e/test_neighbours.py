"""No request stalls or fails another. How long the others wait is measured by benches/neighbours.py."""

import json
import random
import re
import select
import socket
import string
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import openai
import psutil
import pytest

from support import tiny_gguf
from support.binary import NO_HUB, complaint, eventually, is_gone
from support.media import image, noise, sign, turn

CHAT = "/v1/chat/completions"
ARITHMETIC = """root ::= e
e ::= t "+" e | t "-" e | t
t ::= f "*" t | f "/" t | f
f ::= "(" e ")" | [0-9]+"""
# Each turn of a template's loops takes some microseconds.
SLOW_TEMPLATE = (
    "{% if messages[0].content == 'slow' %}{% for a in range(3000) %}{% for b in range(3000) %}"
    "{% for c in range(3000) %}{% endfor %}{% endfor %}{% endfor %}{% endif %}" + tiny_gguf.TURNS
)


def children(server):
    return set(psutil.Process(server.process.pid).children())


def is_answered(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


def test_an_ambiguous_grammar_gets_its_answer(server, user, tiny):
    reply = server.say(
        "Repeat exactly: ((((((1+2)*3)-4)/5)+6)*7)", max_tokens=24, extra={"grammar": ARITHMETIC}
    )
    assert re.fullmatch(r"\(\([-+*/()\d]+", reply)
    bias = {tiny_gguf.TOKENS.index("<0x28>"): 100}
    assert (
        user.serve(tiny).say("go", max_tokens=99, logit_bias=bias, extra={"grammar": ARITHMETIC}) == "(" * 99
    )


def test_an_enum_of_sixty_thousand_is_served(server):
    draw = random.Random(0)
    names = ["".join(draw.choices(string.ascii_lowercase, k=10)) for _ in range(60_000)]
    schema = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"enum": names}}}
    assert json.loads(server.say("Choose.", response_format=schema)) in names


def with_a_damaged_token(path, token):
    tensors = gguf.GGUFReader(path, "r+").tensors
    (table,) = [tensor.data for tensor in tensors if tensor.name == "token_embd.weight"]
    table[tiny_gguf.TOKENS.index(token)] = np.nan
    table.flush()
    return path


@pytest.mark.parametrize(
    ("architecture", "kernels", "stream"),
    [("llama", "auto", True), ("llama", "off", False), ("qwen35", "auto", False)],
)
def test_a_request_whose_logits_are_not_numbers_fails_alone(user, architecture, kernels, stream):
    """Where the others share its fate, they are run again. Our attention keeps even their streams apart."""
    model = with_a_damaged_token(tiny_gguf.write(user.home / "m.gguf", architecture), "<0x5A>")
    server = user.serve(model, "--kernels", kernels, "--spec-type", "none")
    worker = server.worker("m")
    worker.suspend()
    body = {"max_tokens": 200, "temperature": 0, "stream": stream}
    others = [server.send("POST", "/v1/completions", body | {"prompt": f"hello{n}"}) for n in range(3)]
    culprit = server.send("POST", "/v1/completions", {"prompt": "aZa" * 20})
    eventually(lambda: sum(server.load()) == 4)
    worker.resume()
    status, _, message = complaint(culprit.getresponse())
    assert (status, "not numbers" in message) == (500, True)
    for other in others:
        assert re.search(r'"finish_reason":"length"', other.getresponse().read().decode())
    assert is_gone(worker) != stream
    assert server.say("hi", max_tokens=3)


@pytest.mark.parametrize("with_children", [True, False])
def test_a_pause_is_not_a_hang(user, smol, with_children):
    server = user.serve(smol, "--nctx", 1024, "--step-timeout", 6, "--client-timeout", 6)
    worker = server.worker("smol")
    paused = [psutil.Process(server.process.pid), *(children(server) if with_children else [])]
    body = json.dumps({"prompt": "hi", "max_tokens": 1}).encode()
    sender = server.send("POST", "/v1/completions", body[:5], {"Content-Length": len(body)})
    stream = server.chat(
        "Count.", stream=True, max_tokens=600, extra={"ignore_eos": True, "spec_type": "none"}
    )
    next(stream)
    for process in paused:
        process.suspend()
    time.sleep(8)
    for process in paused:
        process.resume()
    time.sleep(0.2)
    sender.send(body[5:])
    assert sender.getresponse().status == 200
    assert (list(stream)[-1].choices[0].finish_reason, server.worker("smol")) == ("length", worker)


def test_a_slow_prompt_keeps_no_other_waiting_and_ends_when_its_client_leaves(user):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=SLOW_TEMPLATE))
    (preparer,) = children(server) - {server.worker("m")}
    idle = preparer.cpu_times().user
    slow = server.send("POST", CHAT, {"messages": [turn("slow")]})
    eventually(lambda: preparer.cpu_times().user > idle + 0.1)
    assert server.say("hi", max_tokens=3) and not is_answered(slow) and not is_gone(preparer)
    slow.close()
    eventually(lambda: is_gone(preparer), seconds=30)
    assert server.say("hi", max_tokens=3) and len(children(server)) == 2


def test_a_stream_goes_on_while_an_image_is_encoded_and_a_client_that_leaves_frees_the_encoder(user, vlm):
    # On one thread, a tile takes several of the encoder's turns on any CPU.
    server = user.serve(vlm, "--nctx", 4096, "--spec-type", "none", "--threads", 1)
    stream = server.endless(model="vlm")
    eventually(lambda: server.metric("generation_tokens_total"))
    looking = server.send(
        "POST", CHAT, {"messages": [turn(image(noise((1024, 1024))), "?")], "max_tokens": 1}
    )
    eventually(lambda: server.load()[0] == 2)
    before = server.metric("generation_tokens_total")
    eventually(lambda: server.metric("generation_tokens_total") > before + 40 or is_answered(looking))
    # The image has 17 tiles. If the encoder held up the steps, there would be two tokens for each.
    assert not is_answered(looking)
    looking.close()
    stream.close()
    assert (
        "STOP"
        in server.say(
            [turn(image(sign("STOP"), detail="low"), "What does the sign say?")], max_tokens=9
        ).upper()
    )


def test_requests_share_one_pull_which_outlives_them(user, hub, tiny):
    hub.add("org/repo", {"m-Q4_0.gguf": tiny.read_bytes()})
    gate = threading.Event()
    hub.faults = [lambda data, send: gate.wait() and send(data)]
    server = user.serve("--auto-pull", "--max-queue", 8)
    body = {"model": "org/repo", "prompt": "hi", "max_tokens": 1}
    waiting = [server.send("POST", "/v1/completions", body) for _ in range(30)]
    eventually(lambda: hub.downloads() and sum(map(is_answered, waiting)) == 22)
    assert {complaint(one.getresponse())[1] for one in waiting if is_answered(one)} == {"queue_full"}
    assert len(children(server)) == 1
    for connection in waiting:
        connection.close()
    gate.set()
    eventually(lambda: server.json("/v1/models")["data"])
    assert server.say("hi", model="org/repo", max_tokens=1) and len(hub.downloads()) == 1


def test_a_pull_that_fails_says_whose_fault_it_is(user, hub, tiny):
    hub.add("org/vast", {"m-Q4_0.gguf": tiny.read_bytes()})
    hub.listed_sizes = {"m-Q4_0.gguf": 1 << 55}

    def failure(server, model):
        return complaint(server.request("POST", "/v1/completions", {"model": model, "prompt": "hi"}))[:2]

    server = user.serve("--auto-pull")
    assert failure(server, "org/none") == (404, "model_not_found")
    assert failure(server, "org/vast") == (500, "pull_failed")
    assert failure(user.serve("--auto-pull", env={"HF_ENDPOINT": NO_HUB}), "org/vast") == (502, "pull_failed")


def test_health_answers_however_many_connections_are_idle(user, tiny):
    server = user.serve(tiny, "--max-connections", 8)
    host, port = server.host.split(":")
    idle = [socket.create_connection((host, port)) for _ in range(100)]
    assert server.request("GET", "/health").status == 200
    assert complaint(server.request("GET", "/v1/models"))[1] == "too_many_connections"
    for connection in idle:
        connection.close()


def test_more_choices_than_could_ever_wait_are_refused_for_good(user, tiny):
    server = user.serve(tiny, "--max-queue", 8, "--parallel", 4)
    assert len(server.chat("hi", n=12, max_tokens=2).choices) == 12
    with pytest.raises(openai.BadRequestError, match="13 choices.*--max-queue") as refusal:
        server.chat("hi", n=13, max_tokens=2)
    assert (refusal.value.param, refusal.value.code) == ("n", "limit_exceeded")


def test_a_later_request_does_not_wait_for_all_the_choices_of_an_earlier_one(user, tiny):
    server = user.serve(tiny, "--parallel", 2, "--spec-type", "none")
    many = server.send(
        "POST", "/v1/completions", {"prompt": "a", "n": 128, "max_tokens": 2000, "ignore_eos": True}
    )
    eventually(lambda: server.load()[1] > 120)
    assert server.say("hi", max_tokens=1) and server.load()[1] > 0
    many.close()


def test_a_reply_beyond_the_limit_is_refused_and_one_with_no_token_limit_is_held_to_it(user, tiny):
    server = user.serve(tiny)
    fields = {"n": 128, "logprobs": True, "top_logprobs": 20}
    with pytest.raises(openai.BadRequestError, match="room for 780: a reply may have 2097152 tokens"):
        server.chat("hi", max_tokens=781, **fields)
    with server.chat("hi", stream=True, extra={"ignore_eos": True}, **fields) as stream:
        lengths = [0] * 128
        for chunk in stream:
            (choice,) = chunk.choices
            lengths[choice.index] += len(choice.delta.content or "")
            if choice.finish_reason:
                break
    assert (lengths[choice.index], choice.finish_reason) == (780, "length")


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 0.9, "seed": 7}])
def test_twelve_chats_get_the_same_replies_alone_cached_drafted_and_in_a_crowd(user, smol, sampling):
    system = {"role": "system", "content": "You are a patient teacher. Answer in whole sentences. " * 6}
    topics = [
        "tides",
        "rain",
        "maps",
        "glass",
        "bread",
        "salt",
        "bees",
        "moss",
        "steel",
        "chess",
        "wool",
        "ink",
    ]

    def replies(server, clients, is_cold=False):
        def ask(topic):
            messages = [system, {"role": "user", "content": f"Tell me about {topic}."}]
            salt = {"cache_salt": topic} if is_cold else {}
            return server.chat(messages, max_tokens=24, logprobs=True, extra=salt, **sampling).choices

        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(ask, topics))

    plain = user.serve(smol, "--parallel", 1, "--cache-memory", 0, "--spec-type", "none", "--threads", 1)
    usual = user.serve(smol)
    assert replies(plain, 1, is_cold=True) == replies(usual, 1) == replies(usual, 12)
