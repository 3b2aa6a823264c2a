"""What libGenie is asked, where its emulator cannot show the effect."""

import json
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from support import bundle, qualcomm
from support.binary import eventually

BURST, BALANCED, POWER_SAVER = 10, 40, 70


def test_genie_is_told_not_to_poll(user, npu_bundle, spy):
    def polls(config):
        return config["dialog"]["engine"]["backend"]["QnnHtp"]["poll"]

    user.run("infer", npu_bundle, "-p", "hi")
    assert polls(json.loads((npu_bundle / "genie_config.json").read_text()))
    assert [polls(config) for config in spy.calls("config")] == [False]


def test_a_prompt_has_the_bundles_bos_once(user, npu_bundle, spy):
    server = user.serve(npu_bundle)
    for prompt in ("hi", "<|endoftext|>ho"):
        tokens = server.json("/v1/completions", {"prompt": prompt, "max_tokens": 1})["usage"]["prompt_tokens"]
        assert tokens == 3
    spy.forget()
    server.chat("hi", max_tokens=1, extra={"cache_salt": "new"})
    assert " ".join(spy.calls("query")).split()[:2] == [str(bundle.BOS), "1"]


def test_only_the_canarys_sequence_is_saved_to_a_file_on_the_disk(user, npu_bundle, spy):
    server = user.serve(npu_bundle)
    for text in ("a secret " * 10, "another"):
        server.chat(text, max_tokens=1)
    canary, *later = spy.calls("bytes saved to the disk")
    assert canary > 0 and len(later) > 1 and not any(later)


def test_a_cancel_ends_a_prefill_after_one_step(user, npu_bundle, spy):
    server = user.serve(npu_bundle)
    spy.forget()
    spy.hold.touch()
    connection = server.endless(text="a" * 200, model="bundle")
    eventually(lambda: spy.calls("query"))
    connection.close()
    eventually(lambda: server.metric("request_cancellations_total") == 1)
    spy.hold.unlink()
    assert server.chat("b", max_tokens=1).usage.completion_tokens == 1
    assert len(" ".join(spy.calls("query")).split()) < 2 * bundle.PREFILL + 30


def test_the_power_mode_comes_from_the_request_or_else_from_the_settings(user, npu_bundle, spy):
    def policy(server, **extra):
        assert "warnings" not in server.chat(str(extra), max_tokens=1, extra=extra).model_dump()
        return spy.calls("policy")[-1:]

    server = user.serve(npu_bundle)
    assert policy(server) == []
    assert policy(server, power_mode="power_saver") == [POWER_SAVER]
    assert policy(server, power_mode="") == [BURST]
    for arguments, env in ((["--power-mode", "Balanced"], {}), ([], {"SNAPSERVE_POWER_MODE": "balanced"})):
        server = user.serve(npu_bundle, *arguments, env=env)
        assert policy(server) == [BALANCED]
        assert policy(server, power_mode="burst") == [BURST]


def test_a_qairt_that_restores_wrongly_saves_nothing_and_is_refused_what_would_break_it(
    user, npu_bundle, spy
):
    user.env["GENIE_API_MINOR"] = "20"
    server = user.serve(npu_bundle)
    for text in ("a" * 150, "b", "a" * 150, "b", "a" * 150):
        assert server.chat(text, max_tokens=1).usage.prompt_tokens_details.cached_tokens == 0

    def add_a_context(dialog):
        dialog["engine"]["model"]["binary"]["ctx-bins"].append("ar1_cl512.bin")

    several = bundle.copy(npu_bundle, user.home / "several", add_a_context)
    (several / "ar1_cl512.bin").touch()
    assert "QAIRT 2.49 and 2.50 fail" in user.fail("infer", several, "-p", "hi")


@pytest.mark.parametrize("runtime", ["genie", "geniex_qairt"])
def test_genie_takes_gemmas_configuration_as_it_is_exported_for_either_runtime(
    user, npu_bundle, spy, runtime
):
    tokenizer = MagicMock()
    tokenizer.from_pretrained.return_value = SimpleNamespace(
        eos_token_id=0, convert_tokens_to_ids=lambda _: bundle.END
    )
    exporter = qualcomm.functions(
        "gemma4/model", AutoTokenizer=tokenizer, TargetRuntime=SimpleNamespace(GENIEX_QAIRT="geniex_qairt")
    )
    rope = {
        "full_attention": {"rope_theta": 1e6, "partial_rotary_factor": 0.25},
        "sliding_attention": {"rope_theta": 1e4},
    }
    shape = SimpleNamespace(global_head_dim=128, head_dim=64, sliding_window=64)

    def as_gemma(dialog):
        exporter._fix_gemma4_genie_config(
            dialog, SimpleNamespace(rope_parameters=rope), shape, user.home, runtime
        )
        table = {"version": 1, "type": "lut", "lut-path": "table.bin", "size": 64, "datatype": "float32"}
        dialog |= {"embedding": table, "perlayer-embedding": table}

    folder = bundle.copy(npu_bundle, user.home / "gemma", as_gemma)
    (folder / "table.bin").write_bytes(bytes(4 * 64 * 300))
    # The graphs are a Llama's, so it gets no further than its configuration.
    user.start("infer", folder, "-p", "hi").communicate()
    assert spy.calls("config status")[0] == 0
    dialog = spy.calls("config")[0]["dialog"]
    assert [rope.get("prefix") for rope in dialog["engine"]["model"]["positional-encoding"]] == [None, "swa_"]
    assert dialog["perlayer-embedding"]["lut-path"] == str(next(user.data.rglob("table.bin")))
