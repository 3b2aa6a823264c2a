"""Anthropic's dialect, through its own SDK with strict validation."""

import base64
import json

import anthropic
import pydantic
import pytest

from support import media

WEATHER = {
    "name": "weather",
    "description": "Look up the weather",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
GREEDY = {"model": "", "max_tokens": 60, "extra_body": {"temperature": 0}}


def client_of(server, api_key="none"):
    return anthropic.Anthropic(
        base_url=f"http://{server.host}", api_key=api_key, max_retries=0, _strict_response_validation=True
    )


def asking(text):
    return [{"role": "user", "content": text}]


def create(server, stream, **fields):
    client = client_of(server)
    if not stream:
        return client.messages.create(**GREEDY | fields)
    with client.messages.stream(**GREEDY | fields) as events:
        return events.get_final_message()


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_and_its_result_lead_to_an_answer(agent, stream):
    messages = asking("What is the weather in Paris?")
    first = create(agent, stream, messages=messages, tools=[WEATHER])
    (call,) = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Paris"})

    result = {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": [{"type": "text", "text": "17 degrees"}],
    }
    messages += [{"role": "assistant", "content": first.content}, *asking([result])]
    second = create(agent, stream, messages=messages, tools=[WEATHER])
    assert second.stop_reason == "end_turn" and "17" in second.content[0].text
    counted = client_of(agent).messages.count_tokens(model="", messages=messages, tools=[WEATHER])
    assert second.usage.cache_read_input_tokens > 0
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == counted.input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_a_begun_reply_goes_on_to_a_stop_sequence_or_to_its_limit(agent, stream):
    messages = [
        *asking("Count from one to ten in words."),
        {"role": "assistant", "content": "one, two, three,"},
    ]
    reply = create(agent, stream, messages=messages, stop_sequences=["nine", ", six"])
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (
        " four, five",
        "stop_sequence",
        ", six",
    )
    assert create(agent, stream, messages=messages, max_tokens=2).stop_reason == "max_tokens"


def test_a_named_tool_and_a_format_are_enforced(agent):
    choice = {"type": "tool", "name": "weather"}
    reply = create(agent, False, messages=asking("Hello from Oslo!"), tools=[WEATHER], tool_choice=choice)
    assert [block.type for block in reply.content] == ["tool_use"]

    class Capital(pydantic.BaseModel):
        city: str

    reply = client_of(agent).messages.parse(
        messages=asking("Capital of France?"), output_format=Capital, **GREEDY
    )
    assert reply.parsed_output == Capital(city="Paris")


def test_a_request_of_claude_codes_shape_is_served_from_the_cache_the_second_time(agent):
    def ask(stamp):
        cached = {"cache_control": {"type": "ephemeral"}}
        body = {
            "max_tokens": 32000,
            "stop_sequences": [" "],
            "system": [
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={stamp};"},
                {"type": "text", "text": "You are a coding agent. " * 20} | cached,
            ],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hello"} | cached]},
                {"role": "system", "content": "Be brief."},
            ],
            "tools": [WEATHER, {"type": "web_search_20250305", "name": "web_search"}],
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "high"},
            "metadata": {"user_id": "someone"},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        }
        return agent.json("/v1/messages?beta=true", body)

    warnings = " ".join(ask("a1")["warnings"])
    assert "`tools[1]`" in warnings and "`context_management`" in warnings
    assert ask("b2")["usage"]["input_tokens"] == 1


def test_an_image_is_seen(user, vlm):
    source = {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(media.saved(media.sign("STOP"))).decode(),
    }
    content = [{"type": "image", "source": source}, {"type": "text", "text": "What word is written here?"}]
    reply = create(
        user.serve(vlm, "--image-pixels", 512 * 512), False, messages=asking(content), max_tokens=12
    )
    assert "stop" in reply.content[0].text.lower()


def test_errors_are_anthropics_and_the_key_comes_in_its_header(user, tiny):
    server = user.serve(tiny, "--api-key", "secret", "--nctx", 64)

    def failure(key, **fields):
        with pytest.raises(anthropic.APIStatusError) as failure:
            client_of(server, key).messages.create(**GREEDY | {"messages": asking("hi")} | fields)
        assert failure.value.body["type"] == "error"
        return failure.value.status_code, failure.value.body["error"]["type"], json.dumps(failure.value.body)

    assert failure("wrong")[:2] == (401, "authentication_error")
    assert failure("secret", model="org/absent")[:2] == (404, "not_found_error")
    status, kind, text = failure("secret", messages=asking("x" * 500))
    assert (status, kind) == (400, "invalid_request_error") and "prompt is too long" in text
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA=="}}
    assert "messages[0].content[0].source" in failure("secret", messages=asking([pdf]))[2]
