"""What a client that was written for GenieX's server sends."""

import openai
import pytest

from support import media
from support.binary import text_of
from support.bundle import CONTEXT, GENIE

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
# Its later clients send these too, and no header.
LATER = UNSET | {"nctx": 4096, "vit_compute": "", "power_mode": "", "spec_n_min": 0, "spec_p_min": 0}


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
    assert len({server.say("hi", temperature=2, max_tokens=30, extra=LATER) for _ in range(3)}) == 3
    # From any other client, a `top_p` of 0 means what it says.
    assert server.say("hi", temperature=2, top_p=0, max_tokens=30) == greedy


def test_its_later_client_finds_a_bundles_type_warms_it_up_and_chats(user, npu_bundle):
    server = user.serve(npu_bundle, env=GENIE)
    assert server.client.models.retrieve("bundle").model_type == "llm"
    assert server.json("/v1/chat/completions", {"model": "bundle", "messages": SYSTEM} | LATER) is None
    fields = LATER | {"compute": "npu", "power_mode": "burst", "vit_compute": "npu"}
    chunks = list(server.chat("hi", stream=True, max_completion_tokens=2048, extra=fields))
    assert text_of(chunks) == server.say("hi")
    assert chunks[0].warnings == [f"`nctx` is cut to the {CONTEXT} tokens that the model is served with"]
    assert server.chat("hi", extra={"nctx": 40, "ignore_eos": True}).usage.total_tokens == 40


def test_the_power_mode_reaches_ggmls_npu_and_is_dropped_with_a_warning_elsewhere(machine, tiny):
    machine.add_stand_in("HTP0")
    server = machine.serve(tiny, "--compute=npu", "--power-mode=balanced")
    for mode in ("low_power_saver", "low_power_saver", "", "burst"):
        assert "warnings" not in server.chat("hi", max_tokens=1, extra={"power_mode": mode}).model_dump()
    assert (machine.home / "HTP0.modes").read_text() == "4047"
    assert "`power_mode` is dropped" in server.chat("hi", max_tokens=1, extra={"compute": "cpu"}).warnings[0]
    refusal = server.refusal("/v1/chat/completions", {"messages": SYSTEM, "power_mode": "turbo"})
    assert (refusal["param"], "takes low_power_saver" in refusal["message"]) == ("power_mode", True)


def test_vit_compute_chooses_where_a_requests_image_is_encoded(machine, vlm):
    machine.add_stand_in("HTP0")
    server = machine.serve(vlm, "--compute=cpu", "--nctx=512", "--vit-compute=cpu")
    assert server.client.models.retrieve("vlm").model_type == "vlm"
    body = {"messages": [media.turn(media.image(media.sign("STOP")), "What is written?")], "max_tokens": 1}
    assert not (machine.home / "HTP0.loaded").exists()
    server.json("/v1/chat/completions", body | {"vit_compute": "npu", "power_mode": "power_saver"})
    assert (machine.home / "HTP0.modes").read_text() == "1"
    for device in ("gpu", "hybrid"):
        assert (
            server.refusal("/v1/chat/completions", body | {"vit_compute": device})["param"] == "vit_compute"
        )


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
