"""`infer` and `run`."""

import pytest

FRANCE = "What is the capital of France?"


@pytest.fixture(params=["infer", "run"])
def command(request, smol, server):
    where = {"infer": [smol, "--nctx", 1024], "run": ["smol", "--host", server.host]}[request.param]
    return [request.param, *where, "--temperature", 0]


def test_one_prompt_prints_the_answer_alone(user, server, command):
    assert user.run(*command, "-p", FRANCE, "--max-tokens", 6) == server.say(FRANCE, max_tokens=6) + "\n"


def test_piped_input_goes_before_the_prompt(user, server, command):
    asked = ["-p", "What is my name?", "--max-tokens", 12]
    expected = server.say("Hello.\nMy name is Zebulon.\n\nWhat is my name?", max_tokens=12)
    assert user.run(*command, *asked, typed="\ufeffHello.\r\nMy name is Zebulon.\r\n") == expected + "\n"
    assert "Zebulon" in expected


def test_a_chat_remembers_until_it_is_cleared(user, command):
    question = "What is my name?"
    typed = f"My name is Zebulon.\r\n\r\n{question}\r\n/clear\r\n{question}\r\n/exit\r\nUnread\r\n"
    _, remembered, forgotten = user.run(
        *command, "--max-tokens", 16, "--stop", "\n", typed=typed
    ).splitlines()
    assert "Zebulon" in remembered
    assert "Zebulon" not in forgotten


def test_a_refusal_is_shown_and_fails_the_command(user, command):
    assert "`top_p` must be from 0 to 1" in user.fail(*command, "-p", "Hi", "--top-p", 7)


def test_run_says_when_no_server_answers(user):
    assert "snapserve serve" in user.fail("run", "--host", "127.0.0.1:1", "-p", "Hi")
