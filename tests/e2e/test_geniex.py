"""What a client that was written for GenieX's server sends."""

import openai
import pytest

from support.binary import text_of

HEADER = {"GenieX-KeepCache": "true"}
SYSTEM = [{"role": "system", "content": "Be brief."}]
# It sends every field, set or not.
UNSET = {
    "nctx": 0,
    "ngl": -1,
    "compute": "",
    "top_p": 0,
    "top_k": 0,
    "min_p": 0,
    "repetition_penalty": 0,
    "seed": 0,
}
UNSET |= {"enable_think": True, "reasoning_format": "", "enable_json": False, "image_max_length": 512}
UNSET |= {"grammar_path": "", "grammar_string": "", "spec_type": "", "spec_draft_model": "", "spec_n_max": 0}


def test_a_warm_up_loads_the_model_and_is_answered_with_null(user, hub, tiny):
    hub.add("org/m", {"m-Q4_0.gguf": tiny.read_bytes()})
    user.run("pull", "org/m")
    server = user.serve()
    assert server.request("GET", "/v1/").status == 200 and not server.engines()
    for fields in ({}, {"messages": None}, {"messages": []}, {"messages": SYSTEM, "nctx": 4096, "ngl": -1}):
        assert server.json("/v1/chat/completions", {"model": "org/m:Q4_0"} | fields) is None
        assert server.engines()["org/m:Q4_0"]["state"] == "ready"
    assert server.metric("generation_tokens_total") == 0
    assert server.say(SYSTEM, model="org/m", max_tokens=2)


def test_its_zeros_leave_a_setting_to_the_server_and_a_negative_temperature_is_greedy(user, tiny):
    server = user.serve(tiny)
    fields = {"max_tokens": 30, "extra": UNSET, "extra_headers": HEADER}
    greedy = server.say("hi", max_tokens=30)
    assert text_of(server.chat("hi", temperature=-1, stream=True, **fields)) == greedy
    assert len({server.say("hi", temperature=2, **fields) for _ in range(3)}) == 3
    assert server.say("hi", temperature=2, max_tokens=30, extra=UNSET) == greedy


def test_nctx_is_the_requests_own_context(user, tiny):
    server = user.serve(tiny, "--nctx", 100)
    assert server.chat("hi", extra={"nctx": 40}).usage.total_tokens == 40
    cut = server.chat("hi", max_tokens=60, extra={"nctx": 40})
    assert (cut.usage.total_tokens, "an `nctx` of 40" in cut.warnings[0]) == (40, True)
    with pytest.raises(openai.BadRequestError, match="maximum context length is 8 tokens"):
        server.chat("hi", extra={"nctx": 8})
    beyond = server.chat("hi", extra={"nctx": 4096})
    assert (beyond.usage.total_tokens, "`nctx` is cut to the 100" in beyond.warnings[0]) == (100, True)


def test_enable_json_asks_for_an_object(server):
    # So small a model may never close it.
    free, held = (server.say("Say hello.", max_tokens=6, extra={"enable_json": on}) for on in (False, True))
    assert held.startswith("{") and not free.startswith("{")
