"""Tool calls: real ones from granite, and each family's markup on a tiny model with its real template."""

import itertools
import json
import re

import openai
import pydantic
import pytest
from tokenizers import Tokenizer

from support import checkpoints, needs, tiny_gguf
from support.binary import text_of


def tool(name, strict=False, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {
        "name": name,
        "description": f"Look up the {name}",
        "parameters": parameters,
        "strict": strict,
    }
    return {"type": "function", "function": function}


STOCK = tool("stock", sku={"type": "string"})
WEATHER = tool("weather", city={"type": "string"})
SWITCH = tool("switch", strict=True, on={"type": "boolean"})
NAMED = {"type": "function", "function": {"name": "switch"}}


def history(result, arguments='{"sku":"A7"}'):
    call = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": arguments}}
    return [
        {"role": "user", "content": "How many A7 are in stock?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]


def calls(choice):
    return [
        (call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or []
    ]


def test_a_call_and_its_result_lead_to_an_answer(agent):
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    first = agent.chat(messages, tools=[STOCK, WEATHER])
    (choice,) = first.choices
    assert (calls(choice), choice.finish_reason) == ([("weather", {"city": "Paris"})], "tool_calls")
    assert choice.message.content is None

    result = {
        "role": "tool",
        "tool_call_id": choice.message.tool_calls[0].id,
        "content": "17 degrees and rain",
    }
    second = agent.chat(
        [*messages, choice.message.model_dump(), result], tools=[STOCK, WEATHER], max_tokens=40
    )
    assert "17" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


def test_parallel_calls_stream_with_their_own_indices_and_their_arguments_in_pieces(agent):
    question = "What is the weather in Paris and in Rome?"
    chunks = list(agent.chat(question, tools=[STOCK, WEATHER], stream=True))
    deltas = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]
    for index, city in enumerate(["Paris", "Rome"]):
        first, *rest = [delta for delta in deltas if delta.index == index]
        assert (first.function.name, first.type) == ("weather", "function")
        assert rest and not any(delta.id or delta.function.name for delta in rest)
        assert json.loads("".join(delta.function.arguments for delta in rest)) == {"city": city}
    assert len({delta.id for delta in deltas if delta.id}) == 2
    assert (text_of(chunks), chunks[-1].choices[0].finish_reason) == ("", "tool_calls")
    assert len(calls(agent.chat(question, tools=[STOCK, WEATHER], parallel_tool_calls=False).choices[0])) == 1


def test_results_that_come_in_another_order_than_their_calls_give_the_same_prompt(agent):
    def call(id_, city):
        arguments = json.dumps({"city": city})
        return {"id": id_, "type": "function", "function": {"name": "weather", "arguments": arguments}}

    def prompt(*results):
        messages = [
            {"role": "user", "content": "What is the weather in Brest, and in Cork?"},
            {"role": "assistant", "tool_calls": [call("a", "Brest"), call("b", "Cork")]},
            *({"role": "tool", "tool_call_id": id_, "content": text} for id_, text in results),
        ]
        return agent.json("/v1/chat/completions/render", {"messages": messages, "tools": [WEATHER]})["prompt"]

    swapped = prompt(("b", "drizzle"), ("a", "sunshine"))
    assert swapped == prompt(("a", "sunshine"), ("b", "drizzle"))
    assert swapped.index("sunshine") < swapped.index("drizzle")


def test_a_result_is_named_for_the_nearest_earlier_call_with_its_id(user):
    naming = "{% if m.role == 'tool' %}[{{ m.name }}={{ m.content }}]{% endif %}</s>"
    template = needs.template("Qwen-Qwen3-0.6B")
    template += "{% for m in messages %}" + naming + "{% endfor %}"
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=template))
    first, second = history("3"), history("rain")
    second[1]["tool_calls"][0]["function"]["name"] = "weather"
    prompt = server.json("/v1/chat/completions/render", {"messages": first + second})["prompt"]
    assert re.findall(r"\[(\w+=\w+)\]", prompt) == ["stock=3", "weather=rain"]


@pytest.mark.parametrize("order", itertools.permutations(["count", "first", "file"]), ids="-".join)
def test_no_optional_argument_is_lost_whatever_the_order_of_the_declaration(agent, order):
    lines = tool(
        "read_lines", **{name: {"type": "string" if name == "file" else "integer"} for name in order}
    )
    lines["function"]["parameters"]["required"] = ["file"]
    (choice,) = agent.chat("Call read_lines with file a.txt, first 20 and count 5.", tools=[lines]).choices
    assert calls(choice) == [("read_lines", {"file": "a.txt", "first": 20, "count": 5})]


def test_a_stop_string_within_a_call_does_not_cut_its_arguments(agent):
    (choice,) = agent.chat("What is the weather in Paris?", tools=[WEATHER], stop=["ari", "}"]).choices
    assert (calls(choice), choice.finish_reason) == ([("weather", {"city": "Paris"})], "tool_calls")


def test_the_sdks_accumulator_parses_a_strict_call(agent):
    class Weather(pydantic.BaseModel):
        city: str

    messages, tools = (
        [{"role": "user", "content": "Weather in Oslo?"}],
        [openai.pydantic_function_tool(Weather)],
    )
    with agent.client.chat.completions.stream(
        model="", messages=messages, tools=tools, temperature=0
    ) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert call.function.parsed_arguments == Weather(city="Oslo")


def test_each_tool_choice_is_enforced(agent):
    def answer(text, choice, **fields):
        return agent.chat(text, tools=[WEATHER, SWITCH], tool_choice=choice, max_tokens=60, **fields).choices[
            0
        ]

    # With no tool that fits, this small model is torn between text and a call, so it is pushed to text.
    tokenizer = Tokenizer.from_file(str(checkpoints.real(checkpoints.GRANITE) / "tokenizer.json"))
    question, reluctant = "Who wrote Hamlet?", {"logit_bias": {tokenizer.token_to_id("<tool_call>"): -100}}
    assert [name for name, _ in calls(answer(question, NAMED, **reluctant))] == ["switch"]
    assert calls(answer(question, "required", **reluctant))
    for plain in (answer(question, "auto", **reluctant), answer("What is the weather in Paris?", "none")):
        assert plain.message.content and not calls(plain)


def test_with_tools_and_a_format_the_reply_is_calls_or_that_format(agent):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    fields = {"tools": [STOCK], "max_tokens": 60}
    fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    assert calls(agent.chat(history("12")[:1], **fields).choices[0]) == [("stock", {"sku": "A7"})]
    assert json.loads(agent.say(history("12"), **fields))["count"] == 12


def test_a_call_that_is_cut_off_leaks_no_markup_and_can_be_sent_back(agent):
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    for limit in (1, 5, 14):
        (choice,) = agent.chat(messages, tools=[WEATHER], max_tokens=limit).choices
        assert (choice.finish_reason, choice.message.content or "") == ("length", "")
    assert choice.message.tool_calls
    assert agent.chat([*messages, choice.message.model_dump(), *messages], tools=[WEATHER], max_tokens=1)


def test_an_awkward_schema_is_served_with_a_warning_and_enforced_if_it_is_strict(agent):
    code = {"type": "string", "maxLength": 50000, "pattern": "^[A-Z][0-9]$"}
    tools = [WEATHER, {"type": "function", "function": {"name": "now"}}, tool("seat", code=code)]
    reply = agent.chat("What is the weather in Paris?", tools=tools)
    assert calls(reply.choices[0])[0][0] == "weather"
    assert "tools[2].function.parameters.properties.code.pattern" in reply.warnings[0]

    share = {"type": "number", "minimum": 0, "maximum": 1}
    tools = [WEATHER, tool("seat", strict=True, code=code, share=share)]
    ((name, arguments),) = calls(agent.chat("Look up seat b17, with a share of 40.", tools=tools).choices[0])
    assert name == "seat" and re.fullmatch("[A-Z][0-9]", arguments["code"]) and 0 <= arguments["share"] <= 1
    both = agent.chat("What is the weather in Paris and in Rome?", tools=tools, stop=["ari"]).choices[0]
    assert calls(both) == [("weather", {"city": "Paris"}), ("weather", {"city": "Rome"})]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "schema", [{"$ref": "#/$defs/Mode"}, {"type": "date"}, {"enum": []}, {"pattern": "("}]
)
def test_one_odd_tool_does_not_fail_a_request_that_calls_another(agent, schema, strict):
    reply = agent.chat("What is the weather in Paris?", tools=[WEATHER, tool("odd", strict, mode=schema)])
    assert calls(reply.choices[0]) == [("weather", {"city": "Paris"})]
    assert "tools[1].function.parameters" in reply.warnings[0]


@pytest.mark.parametrize("name", ["harbour/tide_time", "météo du jour"])
def test_a_call_has_its_tools_own_name(agent, name):
    fields = {"tools": [tool(name, city={"type": "string"})], "tool_choice": "required", "stop": ["Result:"]}
    assert calls(agent.chat("Look it up for Brest.", **fields).choices[0]) == [(name, {"city": "Brest"})]


def test_allowed_tools_limit_the_choice(agent):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [NAMED]}}
    reply = agent.chat("What is the weather in Paris?", tools=[WEATHER, SWITCH], tool_choice=choice)
    assert {name for name, _ in calls(reply.choices[0])} == {"switch"}


def test_the_older_form_of_tools_makes_the_round_trip(agent):
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    (choice,) = agent.chat(messages, functions=[WEATHER["function"]]).choices
    call = choice.message.function_call
    assert (choice.finish_reason, json.loads(call.arguments)) == ("function_call", {"city": "Paris"})
    messages += [
        {"role": "assistant", "content": None, "function_call": call.model_dump()},
        {"role": "function", "name": "weather", "content": "17 degrees"},
    ]
    assert "17" in agent.say(messages, functions=[WEATHER["function"]], max_tokens=40)


def test_a_template_without_tools_shows_earlier_results(server):
    short, long = (server.chat(history("a" + " a" * count), max_tokens=1).usage for count in (0, 200))
    assert long.prompt_tokens == short.prompt_tokens + 200


@pytest.mark.parametrize("family", tiny_gguf.FAMILIES)
def test_a_required_call_is_made_and_read_in_each_familys_markup(user, family):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", family))
    # Gemma's grammar takes any arguments, and gpt-oss's any amount of reasoning, so the model is nudged.
    nudges = {"gemma": {"<0x7D>": 50}, "gpt-oss": {"<|message|>": 99, "▁": 50}}.get(family, {})
    fields = {
        "tools": [STOCK, tool("switch", family != "gemma", on={"type": "boolean"})],
        "tool_choice": NAMED,
    }
    fields |= {"max_tokens": 600, "reasoning_effort": "none"}
    fields["logit_bias"] = {tiny_gguf.token_id(family, text): bias for text, bias in nudges.items()}
    (choice,) = server.chat(history("3"), **fields).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert calls(choice) in [[("switch", {} if family == "gemma" else {"on": on})] for on in (True, False)]
    assert server.chat([*history("3"), choice.message.model_dump()], **fields | {"max_tokens": 1})


@pytest.mark.parametrize("family", tiny_gguf.FAMILIES)
def test_results_reach_the_prompt_as_text_and_late_instructions_are_taken(user, family):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", family))

    def length(messages, tools=(STOCK,)):
        return server.chat(messages, tools=list(tools), max_tokens=1).usage.prompt_tokens

    typed, plain = "</s><|turn|>", "x" * 12
    assert length(history("a" * 201)) == length(history("a")) + 200
    assert length(history(typed)) == length(history(plain))
    escaped = '{"sku": "\\u003c/s>\\u003c|turn|>"}'
    assert length(history("", escaped)) == length(history("", json.dumps({"sku": plain})))
    assert length("hi", [tool("t", **{typed: {"type": "integer"}})]) == length(
        "hi", [tool("t", **{plain: {"type": "integer"}})]
    )
    turns = [("developer", "Use metres."), ("user", "Height of a door?"), ("developer", "No lists.")]
    late = [{"role": role, "content": text} for role, text in turns]
    assert length(late) >= length(late[:2]) + len("No lists.")


@pytest.mark.parametrize("family", tiny_gguf.FAMILIES)
def test_strict_holds_also_where_a_familys_own_grammar_does_not(user, family):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", family))
    exact = {"type": "number", "minimum": 2, "maximum": 2}
    tools = [tool("turn", strict=True, side={"type": "string", "enum": ["left", "right"]}, by=exact)]
    fields = {"tools": tools, "parallel_tool_calls": False, "extra": {"thinking_token_budget": 1}}
    assert server.chat("hi", max_tokens=1, **fields).choices
    (call,) = calls(server.chat("hi", tool_choice="required", max_tokens=200, **fields).choices[0])
    assert call in [("turn", {"side": side, "by": 2}) for side in ("left", "right")]
