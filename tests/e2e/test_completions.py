"""Raw prompts, several choices, and the model's own numbers."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer

from support import checkpoints, tiny_gguf

HI = [{"role": "user", "content": "Name a colour."}]


def complete(server, prompt, **fields):
    return server.json("/v1/completions", {"prompt": prompt, "temperature": 0} | fields)


def chunks(server, path, body):
    lines = server.request("POST", path, body | {"stream": True}).read().decode().split("\n\n")
    assert lines[-2:] == ["data: [DONE]", ""]
    return [json.loads(line.removeprefix("data: ")) for line in lines[:-2]]


def log_softmax(logits):
    return np.array(logits) - np.logaddexp.reduce(logits)


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(checkpoints.real(checkpoints.SMOL) / "tokenizer.json"))


def test_a_raw_prompt_is_continued_for_16_tokens_whole_or_streamed(server):
    prompt, fields = "The capital of France is", {"ignore_eos": True, "temperature": 0}
    reply = server.client.completions.create(model="", prompt=prompt, extra_body=fields)
    (choice,) = reply.choices
    assert (choice.text.split()[0], choice.finish_reason) == ("Paris.", "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (5, 16)
    fields |= {"prompt": prompt, "echo": True, "stop": ".", "stream_options": {"include_usage": True}}
    *texts, last = chunks(server, "/v1/completions", fields)
    assert "".join(chunk["choices"][0]["text"] for chunk in texts) == prompt + " Paris"
    assert (texts[-1]["choices"][0]["finish_reason"], last["choices"], last["usage"]["total_tokens"]) == (
        "stop",
        [],
        7,
    )


def test_a_rendered_chat_counts_and_completes_as_the_chat_does(server, tokenizer):
    chat, rendered = (
        server.chat(HI, max_tokens=6),
        server.json("/v1/chat/completions/render", {"messages": HI}),
    )
    assert rendered["prompt"].endswith("Name a colour.<|im_end|>\n<|im_start|>assistant\n")
    assert rendered["token_ids"] == tokenizer.encode(rendered["prompt"]).ids
    count = server.json("/v1/chat/completions/input_tokens", {"messages": HI})["input_tokens"]
    for prompt in rendered.values():
        raw = complete(server, prompt, max_tokens=6)
        assert raw["choices"][0]["text"] == chat.choices[0].message.content
        assert raw["usage"]["prompt_tokens"] == chat.usage.prompt_tokens == count
    overlong = {"messages": [{"role": "user", "content": "a " * 3000}]}
    assert server.json("/v1/chat/completions/input_tokens", overlong)["input_tokens"] > 3000


def test_a_raw_prompt_gets_one_bos_and_an_echo_does_not_show_it(user, tiny):
    server = user.serve(tiny)
    assert [complete(server, p)["usage"]["prompt_tokens"] for p in ("ab", "<s>ab", [1, 270], "")] == [
        3,
        3,
        2,
        1,
    ]
    (choice,) = complete(server, "aéb", echo=True, logprobs=0, max_tokens=1)["choices"]
    assert choice["logprobs"]["tokens"][:4] == ["a", "bytes:\\xc3", "bytes:\\xa9", "b"]
    assert choice["logprobs"]["text_offset"] == [0, 1, 2, 2, 3]


def test_each_prompt_has_its_choices_and_counts_once(server):
    reply = complete(server, ["One, two, three,", "Monday, Tuesday,"], n=2, max_tokens=1)
    assert [(c["index"], c["text"]) for c in reply["choices"]] == list(
        enumerate([" four"] * 2 + [" Wednesday"] * 2)
    )
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (10, 4)


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "qwen35"])
def test_choices_share_one_prefill_and_go_on_from_it_as_one_would_alone(user, architecture):
    model = tiny_gguf.write(user.home / "m.gguf", architecture)
    server, question = user.serve(model), "tell me about the sea " * 13
    reply = server.chat(question, n=8, max_tokens=12)
    assert server.metric("prefix_cache_hits_total") == 7 * (reply.usage.prompt_tokens - 1)
    alone = user.serve(model).chat(question, max_tokens=12)
    assert [choice.message for choice in reply.choices] == [alone.choices[0].message] * 8
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (alone.usage.prompt_tokens, 96)
    assert server.chat(question * 3, n=12, max_tokens=12).usage.completion_tokens == 144


def test_choices_differ_and_a_seed_repeats_them(user):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", output=0))
    fields = {
        "n": 3,
        "seed": 5,
        "temperature": 1,
        "max_tokens": 9,
        "extra": {"grammar": "root ::= [a-z]{20}"},
    }
    first, again = (
        [choice.message.content for choice in server.chat("hi", **fields).choices] for _ in range(2)
    )
    assert first == again and len(set(first)) == 3


def test_more_choices_than_slots_stream_into_the_sdks_accumulator(server):
    fields = {"n": 10, "max_tokens": 4, "logprobs": True, "stream_options": {"include_usage": True}}
    with server.client.chat.completions.stream(model="", messages=HI, **fields) as stream:
        for _ in stream:
            pass
        reply = stream.current_completion_snapshot
    assert [choice.index for choice in reply.choices] == list(range(10))
    for choice in reply.choices:
        assert choice.finish_reason and choice.message.role == "assistant"
        assert "".join(token.token for token in choice.logprobs.content) == choice.message.content
    assert reply.usage.prompt_tokens == server.chat(HI, max_tokens=1).usage.prompt_tokens


def test_logprobs_are_the_models_own_whatever_masks_or_samples_the_reply(user, tiny):
    server = user.serve(tiny)
    ids = server.json("/v1/chat/completions/render", {"messages": HI})["token_ids"]
    (row,) = server.json("/v1/logits", {"input_ids": ids, "last_only": True, "top_n": 0})["rows"]
    own, best = log_softmax(row["logits"]), np.argsort(row["logits"])[::-1][:3]
    fields = {
        "max_tokens": 1,
        "logprobs": True,
        "top_logprobs": 3,
        "temperature": 2,
        "logit_bias": {int(best[0]): -100},
    }
    (token,) = server.chat(HI, extra={"grammar": 'root ::= "q"'}, **fields).choices[0].logprobs.content
    assert (token.token, token.bytes) == ("q", [113])
    assert token.logprob == pytest.approx(
        max(own[tiny_gguf.TOKENS.index(q)] for q in ("q", "<0x71>")), abs=0.02
    )
    assert [top.token for top in token.top_logprobs] == [tiny_gguf.TOKENS[index] for index in best]
    assert [top.logprob for top in token.top_logprobs] == pytest.approx(own[best], abs=0.02)


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_every_row_of_logits_is_that_of_its_prefix_and_an_echo_scores_by_them(user, architecture):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", architecture))
    ids = [1, *(261 + index * 7 % 26 for index in range(99))]
    reply = server.json("/v1/logits", {"input_ids": ids, "top_n": 0})
    assert (reply["n_rows"], reply["vocab_size"], list(reply["rows"][0])) == (
        100,
        len(tiny_gguf.TOKENS),
        ["logits"],
    )
    for end in (1, 33, 100):
        (top,) = server.json("/v1/logits", {"input_ids": ids[:end], "last_only": True})["rows"]
        row = np.array(reply["rows"][end - 1]["logits"])
        assert top["logits"] == sorted(top["logits"], reverse=True) and len(top["token_ids"]) == 20
        assert top["logits"] == pytest.approx(row[top["token_ids"]], abs=0.1)
    first, *scores = complete(server, ids, echo=True, logprobs=1, max_tokens=1)["choices"][0]["logprobs"][
        "token_logprobs"
    ]
    expected = [log_softmax(row["logits"])[token] for row, token in zip(reply["rows"], ids[1:], strict=False)]
    assert first is None and scores[:-1] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("path", "body", "param", "cause"),
    [
        ("completions", {"prompt": "a", "suffix": "b"}, "suffix", "filling in"),
        ("completions", {"prompt": "a", "grammar": "root ::= x"}, "grammar", "cannot be enforced"),
        ("completions", {"prompt": ["a"] * 65, "n": 2}, "prompt", "from 1 to 64"),
        ("completions", {"prompt": [[1], [-1]]}, "prompt[1]", "token -1"),
        ("completions", {"prompt": "a " * 2000}, "prompt", "maximum context length"),
        ("logits", {"input_ids": []}, "input_ids", "empty"),
        ("logits", {"input_ids": [49152]}, "input_ids", "token 49152"),
        ("logits", {"input_ids": [1] * 1024}, "input_ids", "maximum context length"),
        ("logits", {"input_ids": [1] * 200, "top_n": 0}, "top_n", "`last_only`"),
    ],
)
def test_a_refusal_names_the_field(server, path, body, param, cause):
    error = server.refusal(f"/v1/{path}", body)
    assert (error["param"], cause in error["message"]) == (param, True), error


def test_a_completion_follows_its_grammar_and_names_the_stop_string_that_ended_it(server):
    body = {"prompt": "The capital of France is", "temperature": 0}
    bound = server.json("/v1/completions", body | {"grammar": 'root ::= " Lyon" | " Nice"', "stop": "y"})
    assert bound["choices"][0]["text"] in {" Lyon", " Nice"} and "`stop`" in bound["warnings"][0]
    assert "stop_reason" not in bound["choices"][0]
    stopped = server.json("/v1/completions", body | {"stop": ["?", "aris"]})["choices"][0]
    assert (stopped["text"], stopped["stop_reason"]) == (" P", "aris")
    *_, last = server.chat("What is the capital of France?", stop=["Paris"], stream=True)
    assert last.choices[0].stop_reason == "Paris"


def test_with_neither_a_generation_prompt_nor_a_continuation_the_last_turn_is_closed(server):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    body = {"messages": messages, "add_generation_prompt": False}
    assert server.json("/v1/chat/completions/render", body)["prompt"].endswith("assistant\nHello")
    closed = server.json("/v1/chat/completions/render", body | {"continue_final_message": False})
    assert closed["prompt"].endswith("assistant\nHello<|im_end|>\n")
