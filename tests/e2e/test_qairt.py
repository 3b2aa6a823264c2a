"""The QAIRT engine, on the real libGenie and its HTP emulator."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import psutil
import pytest
from safetensors.numpy import load_file, save_file

from support import bundle, media, needs
from support.binary import User, eventually, text_of
from support.bundle import CONTEXT, GENIE
from support.dynamic import compile_library


@pytest.fixture(scope="module")
def both(npu_bundle, npu_source, tmp_path_factory):
    """One server with the bundle on the NPU, and the same weights on the CPU."""
    with contextlib.closing(User(tmp_path_factory.mktemp("both"))) as user:
        yield user.serve(npu_bundle, f"{npu_source}:F32", env=GENIE)


def ask(server, messages, **fields):
    """The NPU's reply, once its text and counts have been found to be the CPU's."""
    npu, cpu = (server.chat(messages, model=model, **fields) for model in ("bundle", "source:F32"))
    assert (npu.device, cpu.device) == ("npu", "cpu")
    assert (npu.choices, npu.usage.total_tokens) == (cpu.choices, cpu.usage.total_tokens)
    assert "not as expected" not in server.log.read_text()
    return npu


def turn(role, content):
    return {"role": role, "content": content}


def test_the_npu_answers_as_the_cpu_does_and_tells_an_end_from_a_limit(both):
    ended = ask(both, "hello")
    assert ended.choices[0].finish_reason == "stop"
    cut = ask(both, "hello", max_tokens=ended.usage.completion_tokens + 9, extra={"ignore_eos": True})
    assert cut.choices[0].finish_reason == "length"


def test_the_npu_gives_choices_logprobs_logits_and_responses_as_the_cpu_does(both):
    def on_both(path, body):
        return [both.json(path, body | {"model": model}) for model in ("bundle", "source:F32")]

    npu, cpu = on_both("/v1/logits", {"input_ids": [1, 20, 30, 40], "top_n": 0})
    # The NPU computes in 16 bits, and these logits reach 50.
    assert np.allclose(*([row["logits"] for row in reply["rows"]] for reply in (npu, cpu)), atol=0.3)
    fields = {"prompt": "hello", "temperature": 0, "max_tokens": 4, "n": 2, "logprobs": 1, "ignore_eos": True}
    npu, cpu = (reply["choices"] for reply in on_both("/v1/completions", fields))
    assert [choice["text"] for choice in npu] == [cpu[0]["text"]] * 2
    assert npu[1]["logprobs"]["token_logprobs"] == pytest.approx(
        cpu[0]["logprobs"]["token_logprobs"], abs=0.3
    )
    npu, cpu = on_both("/v1/responses", {"input": "hello", "temperature": 0})
    assert (npu["device"], npu["output"][0]["content"]) == ("npu", cpu["output"][0]["content"])
    assert "not as expected" not in both.log.read_text()
    picture = {"model": "bundle", "messages": [media.turn(media.image(media.noise((8, 8))))]}
    assert (
        "is an image, which this model cannot take"
        in both.refusal("/v1/chat/completions", picture)["message"]
    )


def test_a_stream_stops_before_a_stop_string_of_several_tokens(both):
    fields = {"model": "bundle", "max_tokens": 12, "extra": {"ignore_eos": True}}
    text = both.say("stream", **fields)
    stop = text[7:10]
    assert text_of(both.chat("stream", stream=True, stop=stop, **fields)) == text[: text.index(stop)]


def test_a_bundle_that_is_set_to_greedy_samples_and_a_new_seed_counts_at_once(both):
    def sample(seed):
        fields = {"temperature": 2, "top_p": 1, "extra": {"ignore_eos": True, "min_p": 0}}
        return both.say("hello", model="bundle", seed=seed, max_tokens=24, **fields)

    assert sample(1) == sample(1) != sample(2)
    assert both.json("/v1/responses", {"model": "bundle", "input": "hello"})["temperature"] == 0


def test_a_schema_and_a_grammar_hold_on_the_npu(both):
    schema = {"type": "json_schema", "json_schema": {"name": "v", "schema": {"enum": ["left", "right"]}}}
    assert json.loads(ask(both, "which", response_format=schema).choices[0].message.content) in (
        "left",
        "right",
    )
    reply = ask(both, "count", extra={"grammar": "root ::= [0-9]{3}"}).choices[0]
    assert (reply.message.content.isdigit(), len(reply.message.content), reply.finish_reason) == (
        True,
        3,
        "stop",
    )


def test_bytes_that_are_not_text_do_not_stall_the_reply(both):
    # The penalty drives the model off its few letters and on to other bytes.
    extra = {"ignore_eos": True, "repetition_penalty": 100}
    text = text_of(both.chat("bytes", model="bundle", max_tokens=60, stream=True, extra=extra))
    assert "\ufffd" in text[:-1]


def cached(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


def test_a_follow_up_turn_reuses_the_context(both):
    messages, held = [turn("system", "a new conversation")], 0
    for question in ("first", "second", "third"):
        messages.append(turn("user", question))
        reply = ask(both, messages)
        assert cached(reply) >= held
        messages.append(turn("assistant", reply.choices[0].message.content))
        held = reply.usage.total_tokens - 1


@pytest.mark.parametrize("then", ["same", "diverging", "unrelated", "after a cut reply"])
def test_whatever_follows_a_request_is_answered_as_on_the_cpu(both, then):
    first = [turn("user", f"a shared beginning, {then}")]
    cut = ask(both, first, max_tokens=3, extra={"ignore_eos": True}).choices[0].message.content
    messages = {
        "same": first,
        "diverging": [turn("user", "a shared beginning, two")],
        "unrelated": [turn("system", "other")],
        "after a cut reply": [*first, turn("assistant", cut), turn("user", "more")],
    }[then]
    ask(both, messages, max_tokens=6)


def test_a_turn_is_reused_when_the_template_rewrites_the_one_before(user, npu_bundle, npu_source):
    """Qwen3's template opens a reply with an empty thought, and drops that from the turn once it is past."""
    folders = [shutil.copytree(folder, user.home / folder.name) for folder in (npu_bundle, npu_source)]
    for folder in folders:
        (folder / "chat_template.jinja").write_text(needs.template("Qwen-Qwen3-0.6B"))
    server = user.serve(folders[0], f"{folders[1]}:F32", "--think=false", env=GENIE)
    messages, earlier = [], 0
    for question in ("a first question, of some length", "a second one", "a third"):
        messages.append(turn("user", question))
        reply = ask(server, messages, max_tokens=4)
        assert cached(reply) >= earlier
        prompt = server.json("/v1/chat/completions/render", {"model": "bundle", "messages": messages})[
            "prompt"
        ]
        opening = prompt[prompt.rindex("assistant") :]
        assert "</think>" in opening
        earlier = reply.usage.prompt_tokens - len(opening) - 2
        messages.append(turn("assistant", reply.choices[0].message.content))


def test_a_system_prompt_is_kept_over_other_chats_and_a_restart(user, npu_bundle, npu_source):
    system = turn("system", "Answer as a lighthouse keeper would, and keep it short. " * 3)
    server = user.serve(npu_bundle, f"{npu_source}:F32", env=GENIE)
    for messages in ([system, turn("user", "one")], [turn("user", "other")], [system, turn("user", "two")]):
        reply = ask(server, messages, max_tokens=4)
    assert cached(reply) > len(system["content"])
    server.stop()
    server = user.serve(npu_bundle, f"{npu_source}:F32", env=GENIE)
    assert cached(ask(server, [system, turn("user", "three")], max_tokens=4)) > len(system["content"])


def test_a_self_speculative_bundle_answers_as_the_plain_one_does(user, npu_source, both):
    user.run("pull", bundle.self_speculative(npu_source, user.home / "ssd"))
    server = user.serve("local/ssd", env=GENIE)
    fields = {"max_tokens": 12, "extra": {"ignore_eos": True}}
    for text in ("hello", "a longer prompt, which takes two steps of the prefill, or three " * 2, "hello"):
        assert server.say(text, **fields) == both.say(text, model="bundle", **fields)
    context = server.client.models.retrieve("local/ssd").context_length
    assert server.chat("a" * (context - 40), extra={"ignore_eos": True}).usage.total_tokens == context
    assert "not as expected" not in server.log.read_text()


def test_a_sliding_window_lets_a_prompt_and_a_reply_outgrow_the_context(user, npu_bundle, spy):
    server = user.serve(npu_bundle, "--sliding-window")
    messages = [turn("system", "stay"), turn("user", "x" * 300 + "y" * 150)]
    prompt = server.json("/v1/chat/completions/render", {"messages": messages})["token_ids"]
    spy.forget()
    reply = server.chat(messages, max_tokens=1)
    assert f"sliding window of {CONTEXT} tokens" in reply.warnings[0]

    # What Genie holds at the end is the system prompt and the latest tokens, and it answers from just those.
    queries = [[int(token) for token in query.split()] for query in spy.calls("query")]
    last_slide = max(index for index, query in enumerate(queries) if query[0] == bundle.BOS)
    held = [token for query in queries[last_slide:] for token in query]
    head = prompt.index(bundle.END) + 1
    assert held == prompt[:head] + prompt[head - len(held) :] and CONTEXT // 2 < len(held) <= CONTEXT
    alone = server.json("/v1/completions", {"prompt": held, "max_tokens": 1, "temperature": 0})
    assert alone["choices"][0]["text"] == reply.choices[0].message.content

    assert server.chat("a" * 200, max_tokens=60, extra={"ignore_eos": True}).usage.completion_tokens == 60


def test_the_context_is_what_genie_really_takes(user, npu_bundle):
    server = user.serve(
        npu_bundle, "--nctx", 16384, "--compute", "gpu", "--spec-type", "draft-mtp", env=GENIE
    )
    assert server.client.models.retrieve("bundle").context_length == CONTEXT
    for warning in (f"no more than {CONTEXT} tokens", "only on the NPU", "is dropped"):
        assert warning in server.log.read_text()
    longest = "a" * (CONTEXT - 1 - server.chat("", max_tokens=1).usage.prompt_tokens)
    for text in (longest, longest[20:], longest):
        assert server.chat(text, extra={"ignore_eos": True}).usage.total_tokens == CONTEXT
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        server.chat(longest + "a")


def test_a_cancelled_reply_frees_the_npu_and_leaves_no_trace(both):
    stream = both.chat("leave", model="bundle", stream=True, extra={"ignore_eos": True})
    next(stream)
    stream.close()
    eventually(lambda: both.metric("request_cancellations_total", device="npu") == 1)
    ask(both, "stay", max_tokens=6)


def test_requests_at_once_are_served_one_after_another(both):
    def say(text):
        return both.say(text, model="bundle", max_tokens=5)

    texts = ["one", "two", "three"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(say, texts)) == [*map(say, texts)]


def test_a_bundle_is_coerced_to_the_npu_and_drops_speculation_each_with_a_warning(both):
    def warnings(**extra):
        reply = both.chat("hi", model="bundle", max_tokens=1, extra=extra)
        assert reply.device == "npu"
        return " ".join(reply.model_dump().get("warnings", []))

    assert warnings(compute="QAIRT:NPU") == warnings(compute="npu", spec_type="none") == ""
    for compute in ("cpu", "gpu", "split", "llama_cpp:npu", "HTP0"):
        assert "only on the NPU" in warnings(compute=compute)
    assert "`spec_type` is dropped" in warnings(spec_type="ngram-mod", spec_n_max=4)
    assert both.log.read_text().count("only on the NPU") == 1


def test_what_a_runtime_cannot_do_is_refused_by_name(user, both, npu_bundle):
    for model, extra in [
        ("bundle", {"ngl": 4}),
        ("source:F32", {"compute": "qairt:npu"}),
    ]:
        with pytest.raises(openai.BadRequestError) as refusal:
            both.chat("hi", model=model, extra=extra)
        assert [refusal.value.param] == list(extra)
    assert "is not supported: `bundle` is a QAIRT bundle" in user.fail(
        "infer", "--ngl=4", npu_bundle, env=GENIE
    )


def test_the_cpu_serves_while_the_npu_is_in_the_middle_of_a_step(both):
    npu = psutil.Process(both.engines()["bundle"]["pid"])
    stream = both.chat("busy", model="bundle", stream=True, max_tokens=40, extra={"ignore_eos": True})
    next(stream)
    npu.suspend()
    try:
        assert both.chat("hi", model="source:F32", max_tokens=2).device == "cpu"
    finally:
        npu.resume()
    assert list(stream)[-1].choices[0].finish_reason == "length"


def test_an_npu_whose_logits_do_not_depend_on_the_prompt_fails_its_canary(user, npu_source):
    source = shutil.copytree(npu_source, user.home / "source")
    weights = load_file(source / "model.safetensors")
    weights["model.norm.weight"][:] = 0
    save_file(weights, source / "model.safetensors")
    complaint = user.fail("infer", bundle.build(source, user.home / "dead"), "-p", "hi", env=GENIE)
    assert "failed its canary: two prompts gave the same logits" in complaint


def test_doctor_takes_the_stored_models_and_tries_the_bundle_on_the_npu(user, npu_bundle, npu_source):
    user.run("pull", npu_bundle, f"{npu_source}:Q8_0")
    report = user.run("doctor", env=GENIE)
    assert "| llama_cpp:cpu | the reference" in report and "| qairt:npu | passed |" in report


def test_a_benchmark_runs_on_the_npu(both):
    report = both.json("/bench", {"model": "bundle", "n_prompt": 40, "n_gen": 3, "repetitions": 2})
    assert (report["plugin"], report["device"], report["qairt_version"]) == (
        "qairt",
        "npu",
        "Genie API 1.21.0",
    )
    assert [(run["prompt_tokens"], run["gen_tokens"]) for run in report["runs"]] == [(40, 3)] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda dialog: dialog.update({"unheard-of": 1}), "not valid for this version"),
        (lambda dialog: dialog["context"].update(size=512), "smaller context"),
        (lambda dialog: dialog["tokenizer"].update(path="gone.json"), "gone.json"),
        (lambda dialog: dialog.update(type="eaglet"), "eaglet"),
    ],
    ids=["unknown key", "larger context", "missing file", "other type"],
)
def test_a_bundle_that_cannot_run_says_why(user, npu_bundle, change, cause):
    assert cause in user.fail(
        "infer", bundle.copy(npu_bundle, user.home / "changed", change), "-p", "hi", env=GENIE
    )


def test_a_context_binary_that_was_cut_is_named(user, npu_bundle):
    binary = next(shutil.copytree(npu_bundle, user.home / "cut").glob("*.bin"))
    binary.write_bytes(binary.read_bytes()[:1000])
    assert binary.name in user.fail("infer", user.home / "cut", "-p", "hi", env=GENIE).splitlines()[-1]


def test_devices_are_listed_with_the_remedy_for_a_missing_one(user, both, npu_bundle):
    assert [(d["id"], d["available"]) for d in both.json("/v1/devices")["data"][:2]] == [
        ("llama_cpp:cpu", True),
        ("qairt:npu", True),
    ]
    listed = user.run("devices", "--chipset", "SM8750")
    for words in ("SM8750, Hexagon v79", "unavailable", "libGenie.so: cannot open", "SNAPSERVE_QAIRT_LIB"):
        assert words in listed
    assert "SNAPSERVE_QAIRT_LIB" in user.fail("infer", npu_bundle, "-p", "hi")


def test_a_library_that_crashes_costs_the_npu_alone_and_is_not_loaded_unasked(user, tiny):
    mark, library = user.home / "loaded", user.home / "libGenie.so"
    source = f'#include <stdio.h>\n#include <stdlib.h>\nint loaded = (fopen("{mark}", "w"), abort(), 0);'
    compile_library(library, source)
    server = user.serve(tiny, env={"SNAPSERVE_QAIRT_LIB": str(library)})
    assert not mark.exists()
    assert "SIGABRT" in server.json("/v1/devices")["data"][1]["reason"]
    assert mark.exists()
    assert server.say("hi", max_tokens=1)
