"""What Schemathesis loads, in a process of its own, for `test_generated_requests.py`."""

import itertools
import json
import re

import schemathesis

IN_TURN = itertools.cycle([False, True])


@schemathesis.hook
def before_call(context, case, kwargs):
    # Most generated requests would otherwise end at the look-up of their model.
    if isinstance(case.body, dict) and isinstance(case.body.get("model"), str):
        case.body["model"] = "m"
    # A random model that samples freely may write a number that no validator can read, such as 1e999.
    if isinstance(case.body, dict) and case.path in ("/v1/chat/completions", "/v1/responses", "/v1/messages"):
        case.body.setdefault("temperature", 0)
    # The messages are optional, so most generated chats have none and would end before their reply.
    # Half of them are streamed.
    if isinstance(case.body, dict) and case.path == "/v1/chat/completions":
        case.body.setdefault("messages", [{"role": "user", "content": "Hello."}])
        case.body.setdefault("max_tokens", 8)
        case.body.setdefault("stream", next(IN_TURN))
    if isinstance(case.body, dict) and case.path == "/bench":
        case.body |= {"warmup": 0, "repetitions": 1}


@schemathesis.deserializer("text/event-stream")
def data_of_events(context, response):
    """Like OpenAI's, our spec describes the data of an event, where Schemathesis expects the whole event."""
    *events, last = re.findall(r"^data: (.*)$", response.content.decode(), re.M)
    if context.operation.path in ("/v1/messages", "/infill"):
        events.append(last)
    elif last != "[DONE]":
        raise ValueError("the stream does not end with [DONE]")
    with open("streams", "a") as streams:
        print(context.operation.path, file=streams)
    return [json.loads(event) for event in events]
