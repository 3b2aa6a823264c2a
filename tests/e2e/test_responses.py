"""The Responses API, through the official SDK with its types checked."""

import itertools
import json

import psutil
import pydantic
import pytest

from support import tiny_gguf

QUESTION = "What is the capital of France?"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "description": "Look up the weather", "parameters": CITY}


def respond(server, input, **fields):
    return server.client.responses.create(input=input, **{"temperature": 0} | fields)


def kinds(events):
    return [kind.removeprefix("response.") for kind, _ in itertools.groupby(event.type for event in events)]


def test_a_response_is_the_chats_answer_from_the_same_prompt(server):
    chat = server.chat(
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}], max_tokens=7
    )
    fields = {"instructions": "Be brief.", "max_output_tokens": 7, "metadata": {"k": "v"}, "top_logprobs": 2}
    response = respond(server, QUESTION, **fields)
    assert response.output_text == chat.choices[0].message.content
    assert response.usage.input_tokens_details.cached_tokens == chat.usage.prompt_tokens - 1
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert response.model_dump(include=set(fields)) == fields
    assert [len(token.top_logprobs) for token in response.output[0].content[0].logprobs] == [2] * 7
    counted = server.client.responses.input_tokens.count(input=QUESTION, instructions="Be brief.")
    assert counted.input_tokens == response.usage.input_tokens


def test_a_stream_opens_fills_and_closes_each_item_in_order(server):
    with server.client.responses.stream(model="", input=QUESTION, temperature=0) as stream:
        events, response = list(stream), stream.get_final_response()
    item = ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"]
    assert kinds(events) == [
        "created",
        "in_progress",
        "output_item.added",
        *item,
        "output_item.done",
        "completed",
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "Paris" in "".join(deltas) == response.output_text


def test_the_sdk_parses_a_format(server):
    class City(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=12)

    assert server.client.responses.parse(input=QUESTION, text_format=City, temperature=0).output_parsed.name


def test_parallel_calls_stream_and_their_outputs_lead_to_an_answer(agent):
    question = [{"role": "user", "content": "What is the weather in Paris and in Rome?"}]
    events = list(respond(agent, question, tools=[WEATHER], stream=True))
    call = [
        "output_item.added",
        "function_call_arguments.delta",
        "function_call_arguments.done",
        "output_item.done",
    ]
    assert kinds(events) == ["created", "in_progress", *call, *call, "completed"]
    first = events[-1].response
    assert [json.loads(item.arguments) for item in first.output] == [{"city": "Paris"}, {"city": "Rome"}]
    outputs = [
        {"type": "function_call_output", "call_id": item.call_id, "output": text}
        for item, text in zip(
            first.output, ["17 degrees", [{"type": "input_text", "text": "29 degrees"}]], strict=True
        )
    ]
    second = respond(agent, [*question, *first.output, *outputs], tools=[WEATHER], max_output_tokens=60)
    assert "17" in second.output_text and "29" in second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 2


def test_a_request_shaped_as_codexs_has_all_its_instructions_and_can_call_into_a_namespace(agent):
    def message(role, text):
        return {
            "type": "message",
            "id": "msg_1",
            "role": role,
            "content": [{"type": "input_text", "text": text}],
        }

    items = [message("developer", "Use metres."), message("user", "What is the weather in Oslo?")]
    tools = [{"type": "namespace", "name": "sky", "description": "The sky.", "tools": [WEATHER]}]
    fields = {
        "instructions": "Be brief.",
        "tools": [*tools, {"type": "web_search", "external_web_access": False}],
    }
    fields |= {"reasoning": {"summary": "auto"}, "store": False, "include": ["reasoning.encrypted_content"]}
    fields |= {"prompt_cache_key": "k", "extra_body": {"client_metadata": {"turn_id": "t"}}}
    first = respond(agent, items, **fields)
    (call,) = first.output
    assert (call.namespace, call.name, "`web_search`" in first.warnings[0]) == (
        "sky",
        "weather",
        True,
    )
    late = [call, {"type": "function_call_output", "call_id": call.call_id, "output": "3"}]
    plain, told = (
        respond(agent, [*items, *late, *more], max_output_tokens=1, **fields).usage
        for more in ([], [message("developer", "No lists.")])
    )
    assert told.input_tokens > plain.input_tokens + 3
    assert plain.input_tokens_details.cached_tokens >= first.usage.total_tokens - 2
    assert told.input_tokens_details.cached_tokens >= plain.input_tokens - 4


def test_reasoning_is_an_item_of_its_own_that_is_counted_and_can_be_sent_back(user):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3"))
    grammar = {"type": "json_schema", "name": "v", "schema": {"type": "boolean"}}
    # The penalty wears the letters down until the end of the reasoning is the likeliest token.
    nudge = {"logit_bias": {tiny_gguf.token_id("qwen3", "</think>"): 0.5}, "frequency_penalty": 2}
    fields = {"text": {"format": grammar}, "max_output_tokens": 900, "extra_body": nudge}
    events = list(respond(server, "hi", stream=True, **fields))
    assert kinds(events)[2:7] == [
        "output_item.added",
        "content_part.added",
        "reasoning_text.delta",
        "reasoning_text.done",
        "content_part.done",
    ]
    response = events[-1].response
    thought, _ = response.output
    assert response.output_text in ("true", "false")
    length = len(thought.content[0].text)
    assert length <= response.usage.output_tokens_details.reasoning_tokens <= length + 2
    assert [item.type for item in respond(server, "hi", reasoning={"effort": "none"}, **fields).output] == [
        "message"
    ]

    call = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
    turn = [call, {"type": "function_call_output", "call_id": "c", "output": "3"}]
    count, question = server.client.responses.input_tokens.count, {"role": "user", "content": "hi"}
    assert (
        count(input=[question, thought, *turn]).input_tokens
        > count(input=[question, *turn]).input_tokens + length
    )


def test_a_worker_that_dies_ends_the_stream_as_failed(user, smol):
    server = user.serve(smol, "--nctx", 1024)
    events = respond(server, "Count.", stream=True, extra_body={"ignore_eos": True})
    next(event for event in events if event.type == "response.output_text.delta")
    psutil.Process(server.engines()["smol"]["pid"]).kill()
    *_, last = events
    assert (last.type, last.response.output[0].status) == ("response.failed", "incomplete")
    assert "ended while it served" in last.response.error.message


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "input[0].content[0]"),
        ({"input": [{"type": "function_call_output", "call_id": 7}]}, "input[0].call_id"),
        ({"input": "a " * 2000, "stream": True}, "input"),
        ({"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/gone"}}}}, "text.format"),
    ],
)
def test_a_refusal_names_the_field(server, fields, param):
    assert server.refusal("/v1/responses", {"input": "hi"} | fields)["param"] == param
