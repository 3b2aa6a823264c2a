"""What other servers' clients send is honoured, or else served with a warning."""

import json
import re

import pytest

from support import tiny_gguf

CHAT, RENDER = "/v1/chat/completions", "/v1/chat/completions/render"
HELLO = {"messages": [{"role": "user", "content": "Say hello."}], "temperature": 0}
COUNTING = [
    {"role": "user", "content": "Count from one to ten in words."},
    {"role": "assistant", "content": "one, two, three,"},
]


def content(reply):
    return reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    "fields",
    [
        {
            "n_predict": 3,
            "cache_prompt": True,
            "id_slot": -1,
            "timings_per_token": False,
            "return_progress": False,
        },
        {"num_predict": 3, "keep_alive": "10m", "num_ctx": 1024, "mirostat": 0, "tfs_z": 1},
        {"max_tokens": 3.0, "top_k": 40.0, "n": 1.0, "seed": 2**64 - 1, "stop": ["", None], "tools": None},
        {"max_tokens": 3, "repeat_penalty": 1, "repetition_penalty": 1, "response_format": {}, "stop": ""},
        {"max_new_tokens": 3, "provider": {"sort": "price"}, "prompt_cache_options": {"mode": "implicit"}},
    ],
)
def test_known_fields_are_honoured_without_a_warning(agent, fields):
    reply = agent.json(CHAT, HELLO | {"ignore_eos": True} | fields)
    assert reply["usage"]["completion_tokens"] == 3 and "warnings" not in reply


@pytest.mark.parametrize("limit", ["-1", "Infinity"])
def test_no_limit_and_half_an_emoji_are_taken_as_programs_write_them(agent, limit):
    body = '{"messages": [{"role": "user", "content": "Hello. \\ud83d"}], "temperature": 0, "max_tokens": %s}'
    assert agent.json(CHAT, body % limit)["choices"][0]["finish_reason"] == "stop"


UNKNOWN = {
    "messages[0].opts": {"messages": [{"role": "user", "content": "hi", "opts": {"visible": True}}]},
    "verbosity": {"verbosity": "low"},
    "frobnicate": {"frobnicate": 1},
    "tools[0]": {"tools": [{"type": "web_search"}]},
    "tools[0].function": {"tools": [{"type": "function", "function": {"name": "a\nb"}}]},
}


def test_an_unknown_field_is_named_in_the_reply_and_the_log_or_with_strict_fields_refused(user, tiny):
    lax, strict = user.serve(tiny), user.serve(tiny, "--strict-fields")
    for param, fields in UNKNOWN.items():
        body = HELLO | {"max_tokens": 1} | fields
        (warning,) = lax.json(CHAT, body)["warnings"]
        assert warning.startswith(f"`{param}` ") and f'"{param}"' in lax.alive_log()
        assert strict.refusal(CHAT, body)["param"] == param
    unique = {"response_format": {"type": "json_object", "schema": {"type": "array", "uniqueItems": True}}}
    assert "`uniqueItems`" in strict.refusal(CHAT, HELLO | unique)["message"]
    many = lax.json(CHAT, HELLO | {"max_tokens": 1} | {"x" * 999 + str(index): 1 for index in range(999)})
    assert len(json.dumps(many["warnings"])) < 5000


@pytest.mark.parametrize("field", ["grammar_path", "allowed_token_ids", "bad_words", "guided_whitespace"])
def test_a_constraint_that_is_not_implemented_is_refused(agent, field):
    assert agent.refusal(CHAT, HELLO | {field: ["x"]})["param"] == field


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"guided_choice": ["a.b", "c+d"]}, r"a\.b|c\+d"),
        ({"structured_outputs": {"regex": "[0-9]{3}-x"}}, "[0-9]{3}-x"),
        ({"guided_json": '{"const": 7}'}, "7"),
        ({"json_schema": {"const": "é"}}, '"é"'),
        ({"guided_grammar": 'root ::= "yes"'}, "yes"),
    ],
)
def test_other_servers_constraints_are_enforced(agent, fields, pattern):
    assert re.fullmatch(pattern, content(agent.json(CHAT, HELLO | fields)))


def test_a_stop_beside_a_format_is_left_out_with_a_warning(agent):
    reply = agent.json(CHAT, HELLO | {"json_schema": {"const": {"a": "Result:"}}, "stop": ["Result:"]})
    assert json.loads(content(reply)) == {"a": "Result:"} and "`stop`" in reply["warnings"][0]


def test_a_last_message_of_the_assistants_is_continued_unless_that_is_declined(agent):
    body = {"messages": COUNTING, "temperature": 0, "max_tokens": 3}
    for fields in ({}, {"continue_final_message": True}, {"add_generation_prompt": False}):
        assert agent.json(RENDER, body | fields)["prompt"].endswith("one, two, three,")
        assert content(agent.json(CHAT, body | fields)) == " four, five"
    for fields in ({"continue_final_message": False}, {"enable_json": True}):
        assert agent.json(RENDER, body | fields)["prompt"].endswith("assistant<|end_of_role|>")
    bound = body | {"enable_json": True, "continue_final_message": True}
    assert agent.refusal(CHAT, bound)["param"] == "continue_final_message"


def test_tokens_end_a_reply_and_a_least_length_keeps_it_going(agent):
    (five,) = agent.json("/tokenize", {"content": " five"})["tokens"]
    assert (
        content(agent.json(CHAT, {"messages": COUNTING, "temperature": 0, "stop_token_ids": [five]}))
        == " four,"
    )
    free = agent.json(CHAT, HELLO)["usage"]["completion_tokens"]
    longer = agent.json(CHAT, HELLO | {"min_tokens": free + 5, "max_tokens": free + 5})
    assert longer["choices"][0]["finish_reason"] == "length"


def test_dry_breaks_a_loop_and_a_seed_of_minus_one_is_random(agent):
    def complete(**fields):
        body = {"prompt": "tick tock " * 12 + "tick", "max_tokens": 12, "temperature": 0} | fields
        return agent.json("/v1/completions", body)["choices"][0]["text"]

    assert complete().startswith(" tock tick tock")
    assert not complete(dry_multiplier=0.8).startswith(" tock")
    assert (
        complete(
            logit_bias=[[token, False] for token in agent.json("/tokenize", {"content": " tock"})["tokens"]]
        )
        != complete()
    )
    wild = {"temperature": 9, "top_k": 0, "top_p": 1, "min_p": 0}
    assert complete(seed=-1, **wild) != complete(seed=-1, **wild)
    assert complete(**wild, top_n_sigma=0.01) == complete()


def test_a_prompt_is_scored_with_nothing_generated(agent):
    def score(limit):
        body = {
            "prompt": "The sky is blue",
            "echo": True,
            "logprobs": 1,
            "max_tokens": limit,
            "temperature": 0,
        }
        return agent.json("/v1/completions", body)

    scored, longer = score(0), score(1)
    (choice,) = scored["choices"]
    assert (choice["text"], scored["usage"]["completion_tokens"]) == ("The sky is blue", 0)
    assert choice["logprobs"]["token_logprobs"] == longer["choices"][0]["logprobs"]["token_logprobs"][:-1]


@pytest.fixture
def thinker(user):
    return user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3"))


def test_each_way_to_turn_reasoning_off_gives_one_prompt(thinker):
    off = thinker.json(RENDER, HELLO | {"enable_think": False})
    assert off != thinker.json(RENDER, HELLO)
    for fields in [
        {"enable_thinking": False},
        {"thinking": {"type": "disabled"}},
        {"think": False},
        {"reasoning": {"enabled": False}},
        {"reasoning": {"effort": "none"}},
        {"reasoning": "off"},
        {"reasoning_budget_tokens": 0},
    ]:
        assert thinker.json(RENDER, HELLO | fields) == off, fields


def test_each_way_to_send_reasoning_back_gives_one_prompt(thinker):
    def prompt(fields):
        call = {"id": "a", "type": "function", "function": {"name": "now", "arguments": "{}"}}
        turns = [
            {"role": "assistant", "tool_calls": [call]} | fields,
            {"role": "tool", "tool_call_id": "a", "content": None},
        ]
        return thinker.json(RENDER, {"messages": HELLO["messages"] + turns})

    expected = prompt({"reasoning_content": "Hm, the time."})
    assert "Hm, the time." in expected["prompt"]
    block = {"type": "thinking", "thinking": "Hm, the time.", "signature": "x"}
    for fields in [
        {"reasoning": "Hm, the time.", "reasoning_content": ""},
        {"reasoning_text": "Hm, the time."},
        {"thinking": "Hm, the time."},
        {
            "reasoning_details": [
                {"type": "reasoning.text", "text": "Hm, "},
                {"type": "reasoning.summary", "summary": "the time."},
            ]
        },
        {"thinking_blocks": [block]},
        {"content": [block]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm, the time."}]}]},
    ]:
        assert prompt(fields) == expected, fields


def test_begun_reasoning_goes_on_as_reasoning_until_its_budget_is_spent(thinker):
    messages = [*HELLO["messages"], {"role": "assistant", "content": "<think>\nFirst, "}]
    assert thinker.json(RENDER, {"messages": messages})["prompt"].endswith("First, ")
    bias = {tiny_gguf.token_id("qwen3", "a"): 100}
    reply = thinker.json(
        CHAT, {"messages": messages, "logit_bias": bias, "max_tokens": 7, "thinking_token_budget": 3}
    )
    message = reply["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("aaa\n", "aa")
