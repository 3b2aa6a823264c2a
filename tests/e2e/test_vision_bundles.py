"""A vision bundle, on the real libGenie's pipeline. onnxruntime says what the right answer is."""

import contextlib

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer

from support import bundle, media, needs
from support.binary import User
from support.bundle import GENIE

# These have the encoder's size, so that no scaling comes into the comparison.
FIRST, SECOND = (media.noise((48, 32), seed) for seed in (1, 2))


@pytest.fixture(scope="module")
def network():
    needs.provide("qairt")
    from support import vision_bundle

    return vision_bundle


@pytest.fixture(scope="module")
def exported(network, npu_source):
    return network.build(npu_source, npu_source.with_name("seer"))


@pytest.fixture(scope="module")
def seer(exported, tmp_path_factory):
    """It serves the bundle as it is stored from a zip."""
    with contextlib.closing(User(tmp_path_factory.mktemp("seer"))) as user:
        (user.home / "seer.zip").write_bytes(bundle.zipped(exported))
        user.run("pull", "seer.zip")
        yield user.serve("local/seer", env=GENIE)


@pytest.fixture(scope="module")
def check(network, npu_source):
    """Has a server answer, and compares the likeliest tokens at each place with onnxruntime's."""
    tokenizer = Tokenizer.from_file(str(npu_source / "tokenizer.json"))

    def check(server, messages, pictures, tolerance=0.4):
        tokens = server.json("/v1/chat/completions/render", {"messages": messages})["token_ids"]
        reply = server.chat(messages, max_tokens=3, logprobs=True, top_logprobs=5, extra={"ignore_eos": True})
        for place in reply.choices[0].logprobs.content:
            expected = network.logprobs(npu_source, tokens, pictures)
            top = {tokenizer.token_to_id(entry.token): entry.logprob for entry in place.top_logprobs}
            assert np.allclose(list(top.values()), expected[list(top)], atol=tolerance)
            tokens.append(tokenizer.token_to_id(place.token))
        return reply

    return check


def about(*pictures, text="what is it"):
    return [media.turn("see", *map(media.image, pictures), text)]


def test_the_answer_follows_the_image_and_agrees_with_onnxruntime(seer, check):
    check(seer, about(), [])
    for picture in (FIRST, SECOND):
        assert check(seer, about(picture), [picture]).device == "npu"
    with pytest.raises(AssertionError):
        check(seer, about(FIRST), [SECOND])
    assert seer.client.models.retrieve("local/seer").model_type == "vlm"


def test_each_request_has_its_own_positions_whatever_came_before(seer, check):
    text = [media.turn("no picture here, but a text that is long enough to pass the place of one")]
    later = [media.turn("a longer text before the picture " * 3, media.image(SECOND), "and")]
    for messages, pictures in 2 * [
        (about(FIRST), [FIRST]),
        (text, []),
        (later, [SECOND]),
        (about(SECOND, FIRST), [SECOND, FIRST]),
    ]:
        check(seer, messages, pictures)


def test_a_later_turn_reuses_the_image_and_may_add_another(seer, check):
    messages = about(FIRST, text="a question that is long enough to be worth keeping, " * 2)
    first = check(seer, messages, [FIRST])
    messages += [media.turn(first.choices[0].message.content, role="assistant"), media.turn("more")]
    reused = check(seer, messages, [FIRST]).usage.prompt_tokens_details.cached_tokens
    assert reused == first.usage.total_tokens - 1
    check(
        seer,
        [*messages, media.turn("ok", role="assistant"), media.turn(media.image(SECOND))],
        [FIRST, SECOND],
    )


def test_an_image_of_any_size_is_capped_and_scaled_to_the_encoders(seer, check):
    gradient = Image.linear_gradient("L")
    picture = Image.merge("RGB", [gradient.rotate(angle) for angle in (0, 90, 180)]).resize((2000, 900))
    assert check(seer, about(picture), [picture], tolerance=0.8).usage.prompt_tokens < 50
    noise = media.noise((96, 64))
    fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": 3}
    whole, capped = (seer.chat(about(noise), extra={"image_max_length": side}, **fields) for side in (0, 6))
    assert whole.choices[0].logprobs != capped.choices[0].logprobs


def test_what_it_cannot_take_is_refused_or_warned_of(seer):
    def refusal(*parts):
        return seer.refusal("/v1/chat/completions", {"messages": [media.turn(*parts)]})["message"]

    assert "takes only text and images" in refusal(media.tone(440))
    assert "messages[0].content[0]" in refusal(media.image(b"not a picture"))
    assert "maximum context length" in refusal(*[media.image(FIRST)] * 30)
    for field, value in (("vit_compute", "cpu"), ("power_mode", "balanced")):
        assert (
            f"`{field}` is dropped" in seer.chat(about(FIRST), max_tokens=1, extra={field: value}).warnings[0]
        )
    assert "may misread all but the first" in seer.chat(about(FIRST, SECOND), max_tokens=1).warnings[0]
    plain = seer.json("/v1/chat/completions/render", {"messages": [media.turn("<|vision_start|>")]})
    assert bundle.CONTROL.index("<|vision_start|>") not in plain["token_ids"]


def test_both_networks_get_the_power_mode_and_none_polls(user, exported, spy):
    user.run("infer", exported, "--power-mode=power_saver", "-p", "hi", "--max-tokens=1")
    assert [settings["devices"][0]["cores"][0]["perf_profile"] for settings in spy.calls("backend")] == [
        "power_saver"
    ] * 2
    assert spy.calls("node")[2]["text-generator"]["engine"]["backend"]["QnnHtp"]["poll"] is False


def test_a_bundle_whose_encoder_lacks_a_file_serves_text_and_says_why(user, exported):
    (bundle.copy(exported, user.home / "blind") / "img-enc-htp.json").unlink()
    server = user.serve(user.home / "blind", env=GENIE)
    assert server.chat("hi", max_tokens=1).device == "npu"
    assert "img-enc-htp.json" in server.refusal("/v1/chat/completions", {"messages": about(FIRST)})["message"]
