"""The cache and the batcher on each kind of memory: full attention, sliding window and recurrent."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import tiny_gguf


@pytest.fixture(params=["llama", "qwen3", "gemma3", "qwen35"])
def model(request, user):
    return tiny_gguf.write(user.home / "m.gguf", request.param)


def test_a_cached_turn_answers_as_a_fresh_server_does(user, model):
    warm = user.serve(model)
    first = [{"role": "user", "content": "tell me about the sea " * 3}]
    reply = warm.chat(first, max_tokens=20)
    follow_up = [*first, reply.choices[0].message.model_dump(), {"role": "user", "content": "go on"}]
    edited = [{"role": "user", "content": "tell me about the sea and the sky"}]

    second = warm.chat(follow_up, max_tokens=12)
    assert second.usage.prompt_tokens_details.cached_tokens == reply.usage.total_tokens - 1
    answers = [second.choices[0].message.content, *(warm.say(m, max_tokens=12) for m in (edited, first))]
    assert answers == [user.serve(model).say(m, max_tokens=12) for m in (follow_up, edited, first)]
    assert len(set(answers)) == 3


def test_requests_that_cannot_all_fit_the_cache_all_finish(user, model):
    server = user.serve(model, "--nctx", 1024)
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(lambda index: server.chat("abcdefghij"[index] * 30 * index), range(10)))
    assert [reply.usage.total_tokens for reply in replies] == [1024] * 10
