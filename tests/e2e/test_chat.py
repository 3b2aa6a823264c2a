"""Chat with a real model, through the official SDK."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.binary import text_of

FRANCE = "What is the capital of France?"
STORY = "Write a long story about a lighthouse."


def test_a_streamed_answer_is_the_whole_one(server):
    whole = server.chat(FRANCE, max_tokens=200)
    assert "Paris" in whole.choices[0].message.content
    assert whole.choices[0].finish_reason == "stop"
    messages = [{"role": "user", "content": FRANCE}]
    with server.client.chat.completions.stream(model="SMOL", messages=messages, temperature=0) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert (streamed.model, streamed.choices[0].finish_reason) == ("SMOL", "stop")


def test_the_usage_chunk_comes_last_and_only_on_request(server):
    assert all(chunk.choices and not chunk.usage for chunk in server.chat(STORY, max_tokens=5, stream=True))
    *_, closing, last = server.chat(STORY, max_tokens=5, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.completion_tokens) == ([], 5)
    assert last.usage.total_tokens == closing.timings["cache_n"] + closing.timings["prompt_n"] + 5


def test_a_stream_is_not_to_be_buffered_and_ends_with_done(server):
    body = {"messages": [{"role": "user", "content": STORY}], "max_tokens": 2, "stream": True}
    response = server.request("POST", "/v1/chat/completions", body)
    headers = [response.headers[name] for name in ("content-type", "cache-control", "x-accel-buffering")]
    assert headers == ["text/event-stream", "no-cache", "no"]
    assert response.read().endswith(b"\n\ndata: [DONE]\n\n")


@pytest.mark.parametrize("spelling", ["max_tokens", "max_completion_tokens"])
def test_both_spellings_of_the_token_limit_hold(server, spelling):
    reply = server.chat(STORY, **{spelling: 7})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (7, "length")


def test_ignore_eos_runs_past_the_end_of_the_answer(server):
    limit = server.chat(FRANCE).usage.completion_tokens + 10
    assert server.chat(FRANCE, max_tokens=limit, extra={"ignore_eos": True}).usage.completion_tokens == limit


def test_a_seed_repeats_a_sampled_answer(server):
    def sample(seed):
        return server.say(STORY, temperature=1.5, seed=seed, max_tokens=20)

    sample(0)  # Every later request then computes the same single token of the prompt.
    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}])
def test_the_narrowest_cut_is_greedy(server, cut):
    server.say(STORY, max_tokens=1)
    assert server.say(STORY, temperature=2, max_tokens=16, extra=cut) == server.say(STORY, max_tokens=16)


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty", "repetition_penalty"])
def test_a_penalty_lowers_repetition(server, penalty):
    def distinct_words(value):
        return len(set(server.say(STORY, max_tokens=60, extra={"ignore_eos": True, penalty: value}).split()))

    assert distinct_words(2) > distinct_words(0.5 if penalty == "repetition_penalty" else -2)


def test_a_stop_string_across_tokens_cuts_exactly_before_itself(server):
    server.say(STORY, max_tokens=1)
    text = server.say(STORY, max_tokens=24)
    stop = list(re.finditer(r"\w\w \w\w", text))[-1][0]
    reply = server.chat(STORY, max_tokens=24, stop=["never said", stop]).choices[0]
    assert (reply.message.content, reply.finish_reason) == (text[: text.index(stop)], "stop")
    assert text_of(server.chat(STORY, max_tokens=24, stop=stop, stream=True)) == reply.message.content
    assert text_of(server.chat(STORY, max_tokens=24, stop=text[-5:] + " never said", stream=True)) == text


def test_characters_of_several_tokens_arrive_whole(server):
    turn = [{"role": "user", "content": "Again."}, {"role": "assistant", "content": "🦀鱻🦀鱻🦀鱻"}]
    text = text_of(server.chat([*turn, *turn, *turn, turn[0]], max_tokens=40, stream=True))
    assert "🦀鱻" in text
    assert "\ufffd" not in text[:-1]


def test_a_follow_up_turn_reuses_its_conversation_even_after_another(server):
    first = [
        {"role": "system", "content": "You are a terse geographer."},
        {"role": "user", "content": FRANCE},
    ]
    reply = server.chat(first)
    server.chat([first[0], {"role": "user", "content": STORY}], max_tokens=4)
    second = server.chat(
        [*first, reply.choices[0].message.model_dump(), {"role": "user", "content": "Spain?"}]
    )
    assert second.usage.prompt_tokens_details.cached_tokens == reply.usage.total_tokens - 1


def test_clients_at_once_each_get_their_own_answer(server):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Germany": "Berlin"}
    with ThreadPoolExecutor(12) as pool:
        ask = lambda land: server.say(f"What is the capital of {land}?", max_tokens=12)  # noqa: E731
        answers = list(pool.map(ask, [*capitals] * 3))
    assert all(capital in answer for capital, answer in zip([*capitals.values()] * 3, answers, strict=True))


def test_an_overlong_prompt_is_a_400_with_both_counts_before_any_stream(server):
    base = server.chat("word", max_tokens=1).usage.prompt_tokens
    with pytest.raises(openai.BadRequestError) as caught:
        server.chat("word" + " word" * 3000, stream=True)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")
    assert re.findall(r"\d+", caught.value.body["message"]) == ["1024", str(base + 3000)]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "said"),
    [
        ("POST", "/v1/chat/completions", "{", 400, "EOF"),
        ("POST", "/v1/chat/completions", "{}", 400, "messages"),
        ("POST", "/v1/chat/completions", " " * (32 * 2**20 + 1), 413, "limit"),
        ("GET", "/v1/chat/completions", None, 405, "GET"),
        ("GET", "/v1/models/no/such", None, 404, "no/such"),
        ("GET", "/v1/models/%ff", None, 400, "UTF-8"),
        ("GET", "/v2", None, 404, "/v2"),
    ],
    ids=range(7),
)
def test_every_error_has_openais_shape(server, method, path, body, status, said):
    response = server.request(method, path, body)
    error = json.load(response)["error"]
    assert (response.status, set(error)) == (status, {"message", "type", "param", "code"})
    assert said in error["message"]


def test_a_connection_outlives_a_body_that_had_no_route(server):
    connection = server.send("POST", "/v2", " " * 2**22)
    assert json.load(connection.getresponse())["error"]["code"] == "unknown_url"
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200


def test_a_request_cannot_name_a_path(server, smol):
    with pytest.raises(openai.NotFoundError) as caught:
        server.chat(FRANCE, model=str(smol))
    assert caught.value.code == "model_not_found"
