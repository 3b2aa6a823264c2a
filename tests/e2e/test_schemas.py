"""Every keyword of a schema is enforced or checked at the end, even for a model with random weights."""

import contextlib
import json

import jsonschema
import openai
import pytest

from support import tiny_gguf
from support.binary import User

WORD = {"type": "string", "maxLength": 3}
SMALL = {"type": "integer", "minimum": 0, "maximum": 3}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


DEFINITIONS = {
    "word": WORD,
    "small": SMALL,
    "cat": record(kind={"const": "cat"}),
    "dog": record(kind={"const": "dog"}),
    "chain": record(next={"$ref": "#/$defs/chain"}) | {"required": []},
}

# Both a format and a strict tool enforce these.
ENFORCED = {
    "oneOf by type": {"oneOf": [SMALL, WORD, {"type": "null"}]},
    "oneOf by tag": {"oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]},
    "oneOf by range": {"oneOf": [SMALL, {"type": "integer", "minimum": 7, "maximum": 9}]},
    "enum with a length": {"enum": ["a", "bb", "ccc", 4], "type": "string", "minLength": 2},
    "both kinds of bound": {"type": "integer", "minimum": 1, "exclusiveMinimum": 5, "exclusiveMaximum": 8},
    "allOf of objects": {"allOf": [{"properties": {name: SMALL}, "required": [name]} for name in "ab"]},
    "tuple": {"type": "array", "prefixItems": [SMALL, WORD], "items": False},
    "items with counts": {"type": "array", "items": SMALL, "minItems": 2, "maxItems": 3},
    "list of types": {"type": ["string", "null"], "minLength": 1, "maxLength": 2},
    "date": {"type": "string", "format": "date"},
    "uuid": {"type": "string", "format": "uuid"},
    "a keyword beside $ref": {"$ref": "#/$defs/small", "minimum": 3},
    "a keyword beside anyOf": {"anyOf": [SMALL, WORD], "type": "integer"},
    "allOf of bounds": {"allOf": [SMALL, {"minimum": 3}]},
    "allOf of one property": {"allOf": [record(a=SMALL), record(a={"minimum": 3})]},
    "multipleOf": SMALL | {"multipleOf": 3},
    "bounds of a number": {"type": "number", "minimum": 0.5, "maximum": 0.75},
    "pattern": WORD | {"pattern": "^[0-9]+$"},
    "ipv4": {"type": "string", "format": "ipv4"},
    "uniqueItems": {"type": "array", "items": SMALL, "minItems": 1, "maxItems": 9, "uniqueItems": True},
    "recursion": {"$ref": "#/$defs/chain"},
    "boolean schemas": record(a=SMALL, b=False) | {"required": ["a"], "allOf": [True]},
    "keys from a list": {
        "type": "object",
        "propertyNames": {"enum": ["a", "b"]},
        "additionalProperties": SMALL,
    },
    "annotations": WORD | {"format": "password", "deprecated": True, "x-order": 1, "examples": ["a"]},
}
# No grammar says these, so a reply that breaks one fails.
CHECKED = {
    "oneOf": {"oneOf": [SMALL, {"type": "integer", "minimum": 1, "maximum": 4}]},
    "pattern": {"type": "string", "pattern": "^(?![0-4])[0-9]$"},
    "not": SMALL | {"not": {"enum": [0, 1, 2]}},
    "if": SMALL | {"if": {"minimum": 1}, "then": {"const": 3}},
    "contains": {"type": "array", "items": SMALL, "maxItems": 1, "contains": {"const": 3}},
    "minProperties": record(a=SMALL, b=SMALL) | {"required": [], "minProperties": 2},
    "dependentRequired": record(a=SMALL, b=SMALL) | {"required": ["a"], "dependentRequired": {"a": ["b"]}},
}


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    with contextlib.closing(User(tmp_path_factory.mktemp("babbler"))) as user:
        yield user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3"), "--threads", 1)


def biased(tokens, bias):
    return {tiny_gguf.token_id("qwen3", token): bias for token in tokens}


def babble(server, **fields):
    """The messages of the replies that ended.

    The bias makes all ASCII bytes about as likely, but for an exponent's: no parser reads 1e999.
    """
    unwanted = [*"abcdefghijklmnopqrstuvwxyz▁", *(f"<0x{byte:02X}>" for byte in [*b"eE", *range(128, 256)])]
    even = {
        "temperature": 2,
        "top_p": 1,
        "extra": {"top_k": 0, "min_p": 0},
        "logit_bias": biased(unwanted, -100),
    }
    reply = server.chat("go", max_tokens=200, reasoning_effort="none", **even | {"n": 16, "seed": 0} | fields)
    return [choice.message for choice in reply.choices if choice.finish_reason != "length"]


def strict_tool(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters, "strict": True}}


def as_format(server, schema, **fields):
    wanted = {"type": "json_schema", "json_schema": {"name": "v", "schema": schema}}
    return [json.loads(message.content) for message in babble(server, response_format=wanted, **fields)]


def as_call(server, schema, **fields):
    fields |= {"tools": [strict_tool("f", schema)], "tool_choice": "required", "parallel_tool_calls": False}
    return [json.loads(message.tool_calls[0].function.arguments) for message in babble(server, **fields)]


def check(server, ask, parameter):
    schema = record(value=parameter) | {"$defs": DEFINITIONS}
    values = ask(server, schema)
    assert len(values) >= 4
    for value in values:
        jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())


@pytest.mark.parametrize("ask", [as_format, as_call])
@pytest.mark.parametrize("name", ENFORCED)
def test_every_finished_reply_validates(babbler, ask, name):
    check(babbler, ask, ENFORCED[name])


@pytest.mark.parametrize("ask", [as_format, as_call])
@pytest.mark.parametrize("keyword", CHECKED)
def test_what_no_grammar_says_is_served_and_no_finished_reply_breaks_it(babbler, ask, keyword):
    schema = record(value=CHECKED[keyword])
    finished = 0
    for seed in range(24):
        try:
            for value in ask(babbler, schema, n=1, seed=seed):
                jsonschema.validate(value, schema)
                finished += 1
        except openai.InternalServerError as failure:
            assert failure.code == "format_failed"
    assert finished
    body = {"messages": [{"role": "user", "content": "go"}], "json_schema": schema}
    assert f"`{keyword}`" in babbler.json("/v1/chat/completions/render", body)["warnings"][0]


@pytest.mark.parametrize("ask", [as_format, as_call])
@pytest.mark.parametrize(
    "parameter", [{"$ref": "#/$defs/gone"}, {"type": "number", "minimum": 2, "maximum": 1}]
)
def test_a_schema_that_no_reply_can_be_held_to_is_refused(babbler, ask, parameter):
    with pytest.raises(openai.BadRequestError, match="cannot be enforced"):
        ask(babbler, record(value=parameter))


def test_a_reply_that_gets_past_its_grammar_is_an_error(babbler):
    # llama.cpp's grammar counts F7 BF BF BF as one character. It is no UTF-8, and reads as four.
    fields = {"tools": [strict_tool("f", record(value=WORD))], "tool_choice": "required"}
    with pytest.raises(openai.InternalServerError, match="value/maxLength") as failure:
        babble(babbler, parallel_tool_calls=False, logit_bias=biased(["<0xF7>", "<0xBF>"], 100), **fields)
    assert failure.value.code == "format_failed"


def test_two_tools_may_each_have_a_definition_of_the_same_name(babbler):
    schemas = {
        name: record(value={"$ref": "#/$defs/Item"}) | {"$defs": {"Item": {"const": name}}} for name in "fg"
    }
    tools = [strict_tool(*pair) for pair in schemas.items()]
    messages = babble(babbler, tools=tools, tool_choice="required", parallel_tool_calls=False)
    made = [message.tool_calls[0].function for message in messages]
    assert {(call.name, json.loads(call.arguments)["value"]) for call in made} == {("f", "f"), ("g", "g")}
