"""Speculative decoding: every type drafts, and none changes a reply."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import checkpoints, tiny_gguf
from support.binary import text_of

NGRAMS = ["ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"]
OFF = {"spec_type": "none"}
STORY = (
    "The old mill stood by the river for two hundred years. Every autumn the farmers brought their "
    "grain to it, and every spring the miller mended the wheel. When the railway came to the valley, "
    "the carts stopped coming, and the miller's daughter turned the building into a small school for "
    "the children of the three villages nearby. "
)
COPY = {"prompt": f"{STORY}\n\n{STORY}\n\nThe old mill", "max_tokens": 60, "temperature": 0}


def complete(server, **fields):
    return server.json("/v1/completions", fields)


def acceptance(reply):
    timings = reply["timings"] if isinstance(reply, dict) else reply.timings
    return timings["draft_n_accepted"], timings["draft_n"]


def text(reply):
    return reply["choices"][0]["text"]


@pytest.mark.parametrize("kind", ["auto", *NGRAMS, "ngram-mod,ngram-simple"])
def test_a_copy_is_drafted_and_has_the_same_text_and_logprobs(server, kind):
    plain, drafted = (complete(server, **COPY, logprobs=3, spec_type=name) for name in ("none", kind))
    assert acceptance(plain) == (0, 0) and acceptance(drafted)[0] > 5
    assert text(drafted) == text(plain)
    expected, found = (reply["choices"][0]["logprobs"] for reply in (plain, drafted))
    assert found["token_logprobs"] == pytest.approx(expected["token_logprobs"], abs=0.1)
    assert [len(top) for top in found["top_logprobs"]] == [3] * 60


def test_acceptance_is_in_usage_timings_and_the_metrics(user, smol):
    server = user.serve(smol, "--nctx", 1024, "--draft-tokens", 4)
    reply = complete(server, **COPY)
    (accepted, drafted), details = acceptance(reply), reply["usage"]["completion_tokens_details"]
    assert [details[f"{kind}_prediction_tokens"] for kind in ("accepted", "rejected")] == [
        accepted,
        drafted - accepted,
    ]
    drafts, *tokens = (
        server.metric(f"spec_decode_num_{name}_total")
        for name in ("drafts", "accepted_tokens", "draft_tokens")
    )
    assert tokens == [accepted, drafted] and 0 < drafted <= 4 * drafts
    assert acceptance(complete(server, **COPY, spec_p_min=1)) == (0, 0)


def test_a_stop_string_or_a_limit_within_a_draft_ends_the_reply_there(server):
    assert text(complete(server, **COPY, stop="Every")) == " stood by the river for two hundred years. "
    for limit in range(2, 12):
        assert complete(server, **COPY | {"max_tokens": limit})["usage"]["completion_tokens"] == limit


@pytest.fixture(params=["llama", "gemma3", "qwen35"])
def architecture(request):
    return request.param


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1.5, "seed": 7, "frequency_penalty": 0.3}])
def test_a_prediction_with_mistakes_changes_nothing_on_any_kind_of_memory(user, architecture, sampling):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", architecture))
    expected = server.say("hi", max_tokens=200, extra=OFF, **sampling)
    guess = "".join("_" if place % 23 == 22 else letter for place, letter in enumerate(expected))
    prediction = {"type": "content", "content": [{"type": "text", "text": guess}]}
    # The lengths of drafts follow measured times, so in one reply no draft may reach a mistake.
    for _ in range(5):
        reply = server.chat("hi", max_tokens=200, prediction=prediction, **sampling)
        assert reply.choices[0].message.content == expected
        accepted, drafted = acceptance(reply)
        if 20 < accepted < drafted:
            break
    assert 20 < accepted < drafted


def test_an_earlier_reply_is_a_draft_for_its_own_caller_alone(server):
    # The model is sure of this reply, and it never repeats itself.
    alphabet = {"prompt": "a b c d e f g h", "max_tokens": 17, "temperature": 0}
    first, again, stranger = (acceptance(complete(server, **alphabet, cache_salt=salt))[0] for salt in "aab")
    assert again > max(first, stranger) + 2


def test_what_a_schema_or_a_tool_call_forces_is_drafted(agent):
    keys = ["name_of_the_capital_city", "number_of_people_who_live_there"]
    properties = dict(zip(keys, [{"enum": ["Paris", "Rome"]}, {"type": "boolean"}], strict=True))
    schema = {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    tools = [{"type": "function", "function": {"name": "describe", "parameters": schema}}]

    def answer(reply):
        message = reply.choices[0].message
        return json.loads(message.content or message.tool_calls[0].function.arguments)

    # This type drafts nothing of its own from so little.
    for fields in ({"response_format": form}, {"tools": tools, "tool_choice": "required"}):
        plain, drafted = (
            agent.chat("Describe France.", extra={"spec_type": kind}, **fields)
            for kind in ("none", "ngram-mod")
        )
        assert answer(drafted) == answer(plain) and acceptance(drafted)[0] >= 10


def same_replies(server):
    """Asks at once and in turns, and gives the tokens that were accepted and drafted."""

    def ask(question, extra=None):
        return server.chat(question, max_tokens=60, extra=extra)

    questions = ["tell me of the sea " * 9 + end for end in ("and sky", "and land", "at night")]
    replies = [ask(questions[0])]
    with ThreadPoolExecutor() as pool:
        replies += pool.map(ask, questions)
    for question, reply in zip(questions[:1] + questions, replies, strict=True):
        text, plain = (
            reply.choices[0].message.content,
            ask(question, OFF | {"logprobs": True, "top_logprobs": 3}),
        )
        # Random weights have ties, which the last bits decide. The replies may part there alone.
        for letter, place in zip(text, plain.choices[0].logprobs.content, strict=True):
            if letter != place.token:
                (other,) = (top for top in place.top_logprobs if top.token == letter)
                assert other.logprob == pytest.approx(place.logprob, abs=0.1)
                break
    return acceptance(replies[0])


def test_a_model_that_drafts_for_itself_is_right_on_any_kind_of_memory(user, architecture):
    model = tiny_gguf.write(user.home / "m.gguf", architecture)
    server = user.serve(model, "--spec-type", "draft-simple", "--draft-model", model)
    accepted, drafted = same_replies(server)
    assert accepted == drafted > 0


@pytest.mark.parametrize("kind", ["draft-eagle3", "draft-mtp", "own head", "ngram-mod,draft-mtp"])
def test_a_head_drafts_and_changes_nothing(user, kind):
    def write(name, architecture, **options):
        return tiny_gguf.write(user.home / f"{name}.gguf", architecture, two_letters=True, **options)

    if kind == "own head":
        kind, arguments = "draft-mtp", [write("m", "qwen35", mtp=True)]
    elif kind == "draft-eagle3":
        arguments = [write("m", "llama"), "--draft-model", write("head", "eagle3")]
    else:
        arguments = [write("m", "qwen35"), "--draft-model", write("head", "qwen35", mtp=True)]
    server = user.serve(*arguments, "--spec-type", kind)

    def has_drafted_right_and_wrong():
        same_replies(server)
        accepted, drafted = (
            server.metric(f"spec_decode_num_{n}_tokens_total") for n in ("accepted", "draft")
        )
        return 0 < accepted < drafted

    # The length and number of drafts follow from measured times, so one round may have no wrong draft.
    assert any(has_drafted_right_and_wrong() for _ in range(20))
    # Those that asked for no drafts ran on the same engine.
    (engine,) = server.json("/v1/engines")["data"]
    assert engine["draft_type"] == kind.split(",")[-1]


def test_a_poor_draft_model_is_switched_off(user, tiny):
    # All its logits are equal, so it drafts no letter. One that is right now and then may pay for a while.
    wrong = tiny_gguf.write(user.home / "wrong.gguf", "qwen3", output=0)
    server = user.serve(tiny, "--spec-type", "draft-simple", "--draft-model", wrong)
    server.chat("hi", max_tokens=400)
    assert 0 < server.metric("spec_decode_num_drafts_total") < 30


def test_a_draft_model_is_pulled_like_any_other_and_a_request_may_name_a_stored_one(user, smol):
    draft, env = f"{checkpoints.SMOL}:Q4_0", {"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}
    own = user.serve(smol, "--nctx", 512, "--draft-model", draft, env=env)
    assert draft in user.stored() and own.engines()["smol"]["draft_type"] == "draft-simple"
    assert "Paris" in text_of(own.chat("What is the capital of France?", max_tokens=20, stream=True))

    plain = user.serve(smol, "--nctx", 512)
    memory = plain.engines()["smol"]["memory_bytes"]
    assert own.engines()["smol"]["memory_bytes"] - memory > 70 * 2**20
    extra = {"spec_type": "draft-simple", "spec_draft_model": draft, "spec_n_max": 2}
    assert acceptance(plain.chat("Describe a harbour.", model="smol", max_tokens=30, extra=extra))[0] > 0


def test_a_draft_type_without_a_model_that_suits_it_is_refused(user, tiny, smol):
    for arguments, cause in [
        (["--spec-type", "draft-simple"], "`draft-simple` needs a draft model"),
        (["--spec-type", "draft-mtp"], "`draft-mtp` needs a draft model"),
        (
            ["--spec-type", "draft-simple", "--draft-model", smol],
            "`smol` cannot draft for `tiny`: its vocabulary",
        ),
        (["--spec-type", "draft-eagle3", "--draft-model", tiny], "it is no EAGLE3 head"),
        (["--spec-type", "draft-mtp", "--draft-model", tiny], "it has no MTP head"),
        (["--spec-type", "medusa"], "and not `medusa`"),
        (["--draft-model", "missing.gguf"], "missing.gguf"),
    ]:
        assert cause in user.fail("serve", "--host", "127.0.0.1:0", tiny, *arguments)

    server = user.serve(tiny, "--draft-model", smol)
    assert "its vocabulary" in server.chat("hi", max_tokens=1).warnings[0]
    for fields, param in [
        ({"spec_type": "draft-simple"}, "spec_draft_model"),
        ({"spec_type": "draft-simple", "spec_draft_model": str(tiny)}, "spec_draft_model"),
        ({"spec_type": "draft-simple,draft-mtp"}, "spec_type"),
        ({"spec_p_min": 2}, "spec_p_min"),
        ({"prediction": {"content": 3}}, "prediction.content"),
    ]:
        assert server.refusal("/v1/completions", {"prompt": "hi"} | fields)["param"] == param


def test_a_models_table_gives_it_a_head_and_no_request_has_another_copy_loaded(user):
    model, other = (tiny_gguf.write(user.home / f"{name}.gguf", "llama") for name in ("m", "other"))
    tiny_gguf.write(user.home / "head.gguf", "eagle3")
    (user.home / "s.toml").write_text('[model.m]\ndraft_model = "head.gguf"\ndraft_tokens = 4\nnctx = 200')
    server = user.serve(model, other, "--config", "s.toml", "--nctx", 300)

    def warnings(**fields):
        reply = server.json("/v1/completions", {"model": "m", "prompt": "a", "max_tokens": 4} | fields)
        return reply.get("warnings", [])

    assert warnings() == warnings(spec_n_max=2) == []
    kept = "the draft head keeps to the settings that it is loaded with: --draft-tokens 4 and --draft-p-min 0"
    assert warnings(spec_n_max=9) == warnings(spec_p_min=0.5) == [kept]
    engines = server.json("/v1/engines")["data"]
    found = [(engine["model"], engine["draft_type"], engine["context_length"]) for engine in engines]
    assert found == [("m", "draft-eagle3", 200), ("other", None, 300)]
