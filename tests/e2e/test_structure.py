"""Schemas, grammars and biases, and the reasoning that may come before an answer."""

import json
import re

import jsonschema
import openai
import pydantic
import pytest

from support import needs, tiny_gguf
from support.binary import text_of

OK = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


def format_of(schema):
    return {"type": "json_schema", "json_schema": {"name": "v", "strict": True, "schema": schema}}


def test_the_sdk_parses_a_real_models_answer(server):
    class City(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=20)
        rank: int = pydantic.Field(ge=1, le=9)

    messages = [{"role": "user", "content": "Give the name of the capital of France, in JSON."}]
    reply = server.client.chat.completions.parse(
        model="", messages=messages, response_format=City, temperature=0
    )
    assert reply.choices[0].message.parsed.name == "Paris"
    # Left to invent an object, so small a model meets ties, and after some of them never ends.
    task = 'Repeat this JSON exactly: {"city": "Paris"}'
    (choice,) = server.chat(task, response_format={"type": "json_object"}, max_tokens=200).choices
    assert (choice.finish_reason, json.loads(choice.message.content)) == ("stop", {"city": "Paris"})


def test_a_model_with_random_weights_is_held_to_every_keyword(user, tiny):
    server = user.serve(tiny)
    leaf = {
        "anyOf": [
            {"type": "string", "pattern": "^[A-F]{2}-\\d$"},
            {"type": "integer", "minimum": 5, "maximum": 50, "multipleOf": 5},
        ]
    }
    items = {"type": "array", "items": {"$ref": "#/$defs/leaf"}, "minItems": 2, "maxItems": 4}
    schema = OK | {
        "properties": {"ok": items, 'é"': {"const": [1, None]}},
        "required": ["ok", 'é"'],
        "$defs": {"leaf": leaf},
    }
    replies = [
        server.chat("go", response_format=format_of(schema), temperature=2, seed=seed).choices[0]
        for seed in range(12)
    ]
    for choice in replies:
        assert choice.finish_reason == "stop"
        jsonschema.validate(json.loads(choice.message.content), schema)
    assert len({choice.message.content for choice in replies}) > 1
    assert (
        server.chat("go", response_format=format_of(schema), max_tokens=3).choices[0].finish_reason
        == "length"
    )


def test_a_grammar_is_held_under_both_of_its_names(user, tiny):
    server = user.serve(tiny)
    for field in ("grammar", "grammar_string"):
        stream = server.chat(
            "go", stream=True, temperature=1, extra={field: 'root ::= [0-9]{2} "é" ("X" | "Y")'}
        )
        assert re.fullmatch(r"\d\dé[XY]", text_of(stream))


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"response_format": format_of({"$ref": "#/$defs/gone"})}, "response_format", "gone"),
        (
            {"response_format": format_of({"type": "integer", "minimum": 2, "maximum": 1})},
            "response_format",
            "minimum",
        ),
        ({"grammar": "root ::= missing"}, "grammar", "cannot be enforced"),
        ({"grammar": 'root ::= root "a"'}, "grammar", "allows no text"),
        ({"grammar": "root ::= " + "(" * 30_000 + '"a"' + ")" * 30_000}, "grammar", "nest over 200 deep"),
        ({"grammar": 'root ::= "a" <[99999]>'}, "grammar", "not one token"),
        ({"response_format": format_of({"$ref": "#"})}, "response_format", "back to itself"),
        (
            {
                "response_format": format_of(
                    {"properties": {"a": {"$ref": "#/properties/a"}}, "required": ["a"]}
                )
            },
            "response_format",
            "back to itself",
        ),
        ({"logit_bias": {"999999": 1}}, "logit_bias", "999999"),
    ],
)
def test_what_cannot_be_enforced_is_refused_with_its_cause(server, fields, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refusal:
        server.chat("hi", extra=fields, stream=True)
    assert refusal.value.param == param


@pytest.mark.parametrize(
    "name", ["arithmetic", "c", "chess", "english", "japanese", "json", "json_arr", "list"]
)
def test_each_of_llama_cpps_own_grammars_is_followed(server, name):
    needs.provide("templates")
    grammar = (needs.CACHE / f"grammars/{name}.gbnf").read_text()
    text = server.say("Say something.", max_tokens=24, extra={"grammar": grammar})
    beginnings = {"c": "int |float |char ", "chess": "1. ", "japanese": "[\u3000-\u9fff]", "list": "- "}
    assert re.match((beginnings | {"json": "{", "json_arr": r"\[\n"}).get(name, r"[\w(]"), text), text


def test_a_grammar_may_name_tokens(user):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", markers=["<mark>"]))
    letter = tiny_gguf.vocabulary(["<mark>"]).index("q")
    grammar = f'root ::= "1" <mark> <[{letter}]> !<mark>{{3}} <mark> "2"'
    tokens = server.chat("go", logprobs=True, extra={"grammar": grammar}).choices[0].logprobs.content
    assert re.fullmatch("1<mark>q[a-z]{3}<mark>2", "".join(token.token for token in tokens))


def test_a_grammar_with_a_dead_end_fails_that_request_alone(user, tiny):
    server = user.serve(tiny)
    pid = server.engines()["tiny"]["pid"]
    with pytest.raises(openai.InternalServerError, match="could not be held.*allows none of"):
        server.chat("go", extra={"grammar": 'root ::= "a" end\nend ::= end "b"'})
    assert server.say("go", max_tokens=1) and server.engines()["tiny"]["pid"] == pid


def test_a_bias_forces_or_bans_a_token(user, tiny):
    server = user.serve(tiny)
    first = server.say("go", max_tokens=1)
    assert server.say("go", max_tokens=1, logit_bias={tiny_gguf.TOKENS.index(first): -100}) != first
    assert server.say("go", max_tokens=3, logit_bias={tiny_gguf.TOKENS.index("<0x21>"): 100}) == "!!!"


@pytest.mark.parametrize("family", [family for family in tiny_gguf.FAMILIES if family != "llama"])
def test_a_schema_binds_the_answer_and_not_the_reasoning(user, family):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", family))
    (cut,) = server.chat("go", response_format=format_of(OK), max_tokens=40).choices
    assert re.fullmatch("[a-z]{9,}", cut.message.reasoning_content.strip())
    assert (cut.message.content, cut.finish_reason) == ("", "length")

    closes = {tiny_gguf.token_id(family, tiny_gguf.FAMILIES[family][1][1]): 100}
    for fields in ({"logit_bias": closes}, {"reasoning_effort": "none"}, {"extra": {"enable_think": False}}):
        (choice,) = server.chat("go", response_format=format_of(OK), max_tokens=99, **fields).choices
        assert choice.finish_reason == "stop"
        jsonschema.validate(json.loads(choice.message.content), OK)


def test_reasoning_is_streamed_apart_unless_it_is_wanted_inline_or_turned_off(user):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3.5"))
    chunks = list(server.chat("go", max_tokens=9, stream=True))
    thought = "".join(getattr(chunk.choices[0].delta, "reasoning_content", "") for chunk in chunks)
    assert (len(thought), text_of(chunks)) == (9, "")
    assert server.say("go", max_tokens=9, extra={"reasoning_format": "none"}).endswith(thought)
    assert (
        len(server.say("go", max_tokens=9, extra={"chat_template_kwargs": {"enable_thinking": False}})) == 9
    )


def test_variables_and_the_effort_reach_the_template(user):
    template = "{{ greeting }}{{ reasoning_effort }}" + tiny_gguf.TURNS
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=template))
    fields = {"reasoning_effort": "high", "chat_template_kwargs": {"greeting": "</s>!"}}
    plain, set_ = (server.chat("go", max_tokens=1, extra=extra).usage.prompt_tokens for extra in ({}, fields))
    assert set_ == plain + len("</s>!high")
