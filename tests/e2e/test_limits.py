"""Requests that are too large, too many or too slow."""

import http.client
import json
import select
import socket

import pytest

from support.binary import complaint, eventually

MIB = 1 << 20
HI = [{"role": "user", "content": "hi"}]


def connect(server, sent=b""):
    address, port = server.host.split(":")
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect((address, int(port)))
    client.sendall(sent)
    return client


def head(length):
    return f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def answer(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return complaint(response)


def tools(count, **parameters):
    return [
        {"type": "function", "function": {"name": f"f{n}", "parameters": parameters}} for n in range(count)
    ]


CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
BEYOND = {
    "nesting": (CHAT, {"metadata": json.loads("[" * 100 + "]" * 100)}, "limit is 100"),
    "values": (CHAT, {"metadata": [0] * (1 << 21)}, "limit is 2097152"),
    "messages": (CHAT, {"messages": HI * 10_001}, "`messages` has 10001 messages, and the limit is 10000"),
    "items": (RESPONSES, {"input": HI * 10_001}, "`input` has 10001 items"),
    "text": (
        f"{RESPONSES}/input_tokens",
        {"input": "a" * (8 * MIB + 1)},
        "bytes of text, and the limit is 8388608",
    ),
    "text for the context": (
        "/v1/completions",
        {"prompt": "a" * 2 * MIB},
        "limit for that context is 1048576",
    ),
    "tools": (CHAT, {"tools": tools(1025)}, "limit is 1024"),
    "tools' schemas": (CHAT, {"tools": tools(2, description="a" * (MIB // 2))}, "limit is 1048576"),
    "schema": (
        RESPONSES,
        {"input": "hi", "text": {"format": {"type": "json_schema", "schema": {"title": "a" * MIB}}}},
        "`text.format` has",
    ),
    "grammar": (CHAT, {"grammar": " " * (MIB + 1)}, "`grammar` has"),
    "stop strings": (CHAT, {"stop": ["a"] * 65}, "up to 64 strings"),
    "choices": (CHAT, {"n": 129}, "from 1 to 128"),
}


@pytest.mark.parametrize("limit", BEYOND)
def test_a_request_beyond_a_limit_is_refused_by_that_limit(server, limit):
    path, fields, expected = BEYOND[limit]
    body = {"messages": HI} | fields if path == CHAT else fields
    assert expected in server.refusal(path, body)["message"]


def test_a_large_body_is_refused_whether_it_is_declared_sent_whole_or_chunked(server):
    assert answer(connect(server, head(32 * MIB + 1))) == (
        413,
        None,
        f"the body is over the limit of {32 * MIB} bytes",
    )
    assert server.request("POST", CHAT, b" " * 40 * MIB).status == 413
    assert server.request("POST", CHAT, (b" " * MIB for _ in range(40))).status == 413
    body = json.dumps({"messages": HI, "max_tokens": 1}).ljust(32 * MIB)
    assert server.request("POST", CHAT, body).status == 200


def test_large_bodies_together_are_bounded_and_keep_no_small_one_out(user, tiny):
    server = user.serve(tiny)
    senders = [connect(server, head(32 * MIB) + b" " * (32 * MIB - 1)) for _ in range(8)]
    large = json.dumps({"messages": HI, "max_tokens": 1}).ljust(MIB)
    refusal = eventually(lambda: (response := server.request("POST", CHAT, large)).status != 200 and response)
    assert complaint(refusal)[:2] == (429, "queue_full")
    assert server.say("hi", max_tokens=1)
    for sender in senders:
        sender.close()
    eventually(lambda: server.request("POST", CHAT, large).status == 200)


def test_a_connection_beyond_the_limit_is_told_so_and_the_server_still_counts_as_alive(user, tiny):
    server = user.serve(tiny, "--max-connections", 4)
    held = []
    while (response := server.request("GET", "/v1/models")).status == 200:
        held.append(connect(server))
        assert len(held) < 20
    status, code, message = complaint(response)
    assert (status, code, "limit of 4 connections" in message) == (503, "too_many_connections", True)
    assert server.request("GET", "/health").status == 200
    for client in held:
        client.close()
    eventually(server.is_ready)


def test_a_slow_sender_is_told_so_and_an_idle_connection_is_just_closed(user, tiny):
    server = user.serve(tiny, "--client-timeout", 1)
    idle, headless, trickling = (
        connect(server),
        connect(server, b"POST /v1/co"),
        connect(server, head(10_000)),
    )
    for _ in range(600):
        if select.select([trickling], [], [], 0.1)[0]:
            break
        trickling.send(b" ")
    else:
        pytest.fail("a trickle was never refused")
    for client, part in ((headless, "head"), (trickling, "body")):
        message = f"the request's {part} came too slowly for the --client-timeout of 1s"
        assert answer(client) == (408, "request_timeout", message)
    assert idle.recv(1) == b""


def test_a_client_that_stops_reading_holds_up_nobody_and_is_cut_off(user, tiny):
    patient, strict = (user.serve(tiny, "--threads", 1, "--client-timeout", seconds) for seconds in (3600, 1))
    body = json.dumps(
        {"prompt": "a", "max_tokens": 1000, "n": 12, "logprobs": 20, "stream": True, "ignore_eos": True}
    )
    deaf = [connect(server, head(len(body)) + body.encode()) for server in (patient, strict)]
    eventually(lambda: patient.metric("generation_tokens_total") == 12_000)
    assert patient.say("hi", max_tokens=1)
    eventually(lambda: "a client was cut off" in strict.alive_log())
    response = http.client.HTTPResponse(deaf[0])
    response.begin()
    assert response.read().count(b'"finish_reason":"length"') == 12
