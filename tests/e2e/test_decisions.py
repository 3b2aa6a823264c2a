"""`/v1/decisions`, through the OpenAI SDK."""

import math

import numpy as np
import openai
import pytest

from support import media
from support.bundle import GENIE

ANIMALS = ["dog", "cat", "bird"]


def choice(instructions, values, **fields):
    return {
        "type": "choice",
        "instructions": instructions,
        "choices": [{"value": value} for value in values],
    } | fields


def predicate(instructions):
    return {"type": "predicate", "instructions": instructions}


def decide(server, text, *questions, model=""):
    return server.client.decisions.create(model=model, input=text, questions=questions)


def shares(answer):
    return [option.probability for option in answer.probabilities]


def test_the_answers_follow_the_input(agent):
    levels = [{"label": label} for label in ("negative", "neutral", "positive")]
    questions = [
        predicate("Is the customer happy?"),
        choice("Which product is this about?", ["a phone", "a pizza"], name="product"),
        {"type": "score", "instructions": "What is the sentiment of the review?", "levels": levels},
    ]
    good, bad = (
        decide(agent, text, *questions).answers
        for text in ("I love this phone, it is wonderful!", "The pizza was cold and awful. I hate it.")
    )
    assert good[0].probability > 0.5 > bad[0].probability and good[0].name is None
    assert [(answer[1].name, answer[1].choice) for answer in (good, bad)] == [
        ("product", "a phone"),
        ("product", "a pizza"),
    ]
    assert good[2].score > bad[2].score
    assert [(level.value, level.label) for level in good[2].probabilities] == [
        (0, "negative"),
        (1, "neutral"),
        (2, "positive"),
    ]
    assert good[2].score == pytest.approx(np.dot(shares(good[2]), [0, 1, 2]))
    entropy = -sum(share * math.log(share) for share in shares(good[2]))
    assert good[2].confidence == pytest.approx(1 - entropy / math.log(3))


def test_the_probabilities_are_the_models_own_for_the_options_names(agent):
    decision = decide(agent, "A pet.", choice("What is it?", ANIMALS))
    text = "A pet.\n\nWhat is it?\n- dog\n- cat\n- bird\nAnswer with one of these options, and nothing else."
    reply = agent.chat(text, max_tokens=1, logprobs=True, top_logprobs=20)
    top = {
        entry.token: math.exp(entry.logprob) for entry in reply.choices[0].logprobs.content[0].top_logprobs
    }
    expected = np.array([top.get(name, 0) + top.get(name.title(), 0) for name in ANIMALS])
    assert shares(decision.answers[0]) == pytest.approx(expected / expected.sum(), abs=0.03)
    assert (decision.usage.total_tokens, decision.usage.output_tokens) == (reply.usage.prompt_tokens, 0)


def test_many_questions_share_one_prefill_and_keep_their_order(server):
    story = "The keeper climbed the stairs of the lighthouse, and lit the lamp. " * 20
    questions = [
        choice(f"Question {index}?", [True, "true", f"x{index}"], name=str(index)) for index in range(12)
    ]
    decision = decide(server, story, *questions)
    assert [answer.name for answer in decision.answers] == [str(index) for index in range(12)]
    assert [option.value for option in decision.answers[5].probabilities] == [True, "true", "x5"]
    assert decision.usage.input_tokens_details.cached_tokens > 0.75 * decision.usage.input_tokens


def test_options_that_begin_alike_are_told_apart_on_the_npu_as_on_the_cpu(user, npu_bundle, npu_source):
    server = user.serve(npu_bundle, f"{npu_source}:F32", env=GENIE)
    # Each byte is a token here, and this model likes only lower-case letters.
    question = choice("?", [first + second + last for first in "km" for second in "km" for last in ("", "a")])
    npu, cpu = (decide(server, "Pick.", question, model=model) for model in ("bundle", "source:F32"))
    assert (npu.device, shares(npu.answers[0])) == ("npu", pytest.approx(shares(cpu.answers[0]), abs=0.05))
    assert npu.usage.input_tokens_details.cached_tokens > 0
    many = decide(server, "Pick.", choice("?", map(str, range(255))), model="source:F32")
    assert (sum(shares(many.answers[0])), len(many.answers[0].probabilities)) == (pytest.approx(1), 255)
    assert "say little" in many.warnings[0]


def test_messages_json_and_calls_are_all_read(agent):
    def weather(text):
        items = [
            {"role": "developer", "content": "Judge the report."},
            {"role": "user", "content": [{"type": "input_json", "data": {"city": "Oslo"}}]},
            {"type": "custom_tool_call", "call_id": "1", "name": "weather", "input": "Oslo"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": text},
        ]
        return (
            decide(agent, items, predicate([{"type": "input_text", "text": "Is it raining in Oslo?"}]))
            .answers[0]
            .probability
        )

    assert weather("It is raining heavily.") > weather("It is sunny and dry, with no rain.")


def test_an_image_may_be_in_the_input_or_in_a_question(user, vlm):
    server = user.serve(vlm, "--nctx=1024")

    def picture(word):
        return {"type": "input_image", "image_url": media.data_url(media.sign(word))}

    text = {"type": "input_text", "text": "Which word is in the image?"}
    in_input = decide(
        server, [{"role": "user", "content": [picture("STOP")]}], choice([text], ["HELLO", "STOP"])
    )
    in_question = decide(server, "Look.", choice([picture("HELLO"), text], ["HELLO", "STOP"]))
    assert [decision.answers[0].choice for decision in (in_input, in_question)] == ["STOP", "HELLO"]


@pytest.mark.parametrize(
    ("text", "questions", "param"),
    [
        ("a", [], "questions"),
        ("a", [predicate("?")] * 401, "questions"),
        ("a", [predicate("?"), {"type": "rank", "instructions": "?"}], "questions[1].type"),
        ("a", [choice("?", ["one"])], "questions[0].choices"),
        ("a", [choice("?", map(str, range(256)))], "questions[0].choices"),
        ("a", [choice("?", ["one", "two", "one"])], "questions[0].choices[2]"),
        ("a", [{"type": "score", "instructions": "?"}], "questions[0]"),
        ("word " * 2000, [predicate("?")], "input"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_request_names_its_field(server, text, questions, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        decide(server, text, *questions)
    assert refusal.value.param == param
