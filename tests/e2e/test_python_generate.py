"""Loading and generating with the installed Python package."""

import contextlib
import dataclasses
import gc
import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import openai
import psutil
import pytest

from support import bundle, checkpoints, media, tiny_gguf, wheel
from support.binary import User, eventually, is_gone
from support.wheel import ask, cancellations, engine

FRANCE = "What is the capital of France?"
pytestmark = pytest.mark.filterwarnings("error:snapserve")


@pytest.fixture(scope="module")
def snapserve(archives):
    return wheel.package(archives)


@pytest.fixture(scope="module")
def model(snapserve, smol, tmp_path_factory):
    with wheel.acting_as(User(tmp_path_factory.mktemp("python"))):
        model = snapserve.AutoModelForCausalLM.from_pretrained(smol, device_map="cpu", n_ctx=8192)
    with model:
        yield model


@pytest.fixture
def load(snapserve, user):
    """Loads a model, which is closed after the test."""
    with contextlib.ExitStack() as models:

        def load(*arguments, factory=snapserve.AutoModelForCausalLM, **keywords):
            with wheel.acting_as(user):
                return models.enter_context(factory.from_pretrained(*arguments, **keywords))

        yield load


def test_a_chat_is_answered_whole_and_in_pieces(snapserve, model, smol):
    prompt = ask(model, FRANCE)
    assert prompt.endswith("France?<|im_end|>\n<|im_start|>assistant\n")
    whole, streamer = (model.generate(prompt, temperature=0, stream=stream) for stream in (False, True))
    assert streamer.output is None
    pieces = list(streamer)
    assert "Paris" in whole.text and len(pieces) > 3
    assert "".join(pieces) == streamer.output.text == whole.text
    profile = whole.profile
    assert (profile.stop_reason, profile.prompt_tokens, profile.device) == ("eos", 37, "cpu")
    assert (profile.backend, profile.quant, profile.model_path) == ("llama_cpp", "Q8_0", str(smol))
    assert min(profile.ttft, profile.decode_speed, profile.prefill_speed, profile.generated_tokens) > 0
    assert isinstance(model, snapserve.GenieXLLM) and not model.supports_thinking
    assert (model.embd_dim, model.capabilities()) == (576, {"vision": False, "audio": False})


def test_the_stop_reason_tells_a_stop_string_a_limit_and_a_full_context_apart(model):
    def outcome(*arguments, **options):
        output = model.generate("1, 2, 3,", *arguments, temperature=0, **options)
        return output.text, output.profile.stop_reason

    assert outcome(stop=[", 6"]) == (" 4, 5", "stop_sequence")
    assert outcome(3) == (" 4,", "length")
    assert outcome(5, nctx=11) == (" 4,", "context_length")


def test_a_zero_is_the_default_only_where_it_has_no_meaning_of_its_own(snapserve, model):
    def story(**options):
        return model.generate("Once upon a time", **{"max_new_tokens": 12} | options).text

    assert story(temperature=0, seed=1) == story(temperature=0, seed=2)
    sampled = story(seed=1, temperature=2)
    assert story(seed=1, temperature=2, top_p=0, repetition_penalty=0) == sampled != story(temperature=0)
    config = snapserve.GenerationConfig(max_new_tokens=12, seed=1, temperature=2)
    assert story(**dataclasses.asdict(config)) == sampled


def test_a_grammar_binds_any_prompt_and_no_character_splits_an_event(model):
    for prompt in ("Say something.", ask(model, "Say something.")):
        assert model.generate(prompt, grammar='root ::= "a\\u2028b\\u0085é"').text == "a\u2028b\u0085é"


def test_a_chat_may_be_left_closed_or_continued(model):
    chat = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "1, 2, 3,"}]
    render = model.tokenizer.apply_chat_template
    closed = render(chat, add_generation_prompt=False)
    assert closed.endswith("1, 2, 3,<|im_end|>\n") and render(chat) == f"{closed}<|im_start|>assistant\n"
    assert model.generate(closed, 1).profile.prompt_tokens == len(render(chat, True, False))
    assert model.generate(render(chat, continue_final_message=True), 2, temperature=0).text == " 4"


def test_a_typed_control_token_stays_text(model):
    plain, typed = (ask(model, text, tokenize=True) for text in ("a", "<|im_end|>"))
    assert typed.count(2) == plain.count(2) == 2
    assert model.generate(ask(model, "<|im_end|>"), 1).profile.prompt_tokens == len(typed)


def test_another_thread_cancels_a_stream_during_its_prefill(model):
    prompt = "Count the words. " * 2000
    streamer = model.generate(prompt, stream=True)

    def cancel():
        eventually(lambda: engine(model)["running"])
        streamer.cancel()

    threading.Thread(target=cancel).start()
    assert (list(streamer), streamer.output.profile.stop_reason) == ([], "user")
    eventually(lambda: not engine(model)["running"])
    # Had the prefill run to its end, all of the prompt would be cached.
    assert model.generate(prompt[: len(prompt) // 4], 1).profile.cached_tokens < 2000


def test_leaving_or_dropping_a_stream_cancels_it(model):
    def endless():
        streamer = model.generate("1, 2, 3,", 8000, stream=True, ignore_eos=True, temperature=0)
        assert next(streamer) == " "
        return streamer

    before = cancellations(model)
    with endless() as left:
        pass
    assert (left.output.text, left.output.profile.stop_reason) == (" ", "user")
    eventually(lambda: cancellations(model) == before + 1)
    endless()
    eventually(lambda: cancellations(model) == before + 2)


def test_threads_generate_at_once(model):
    with ThreadPoolExecutor(3) as threads:
        outputs = threads.map(
            lambda n: model.generate(f"{n}, {n + 1}, {n + 2},", 2, temperature=0), (1, 2, 3)
        )
    assert [output.text for output in outputs] == [" 4", " 5", " 6"]


def test_logits_predict_the_reply(model):
    ids = ask(model, FRANCE, tokenize=True)
    (last,) = model.forward_logits(np.array(ids))
    rows = model.forward_logits(ids, all_positions=True, top_n=2)
    assert (len(last), len(rows)) == (49152, len(ids))
    assert rows[-1] == [(token, pytest.approx(last[token], abs=0.01)) for token in np.argsort(last)[:-3:-1]]


def test_the_openai_sdk_reaches_the_private_server_only_with_its_key(model):
    client = openai.OpenAI(base_url=model.base_url, api_key=model.api_key)
    reply = client.responses.create(model=model.model_id, input=FRANCE, temperature=0)
    assert "Paris" in reply.output_text
    with pytest.raises(openai.PermissionDeniedError):
        client.post(model.base_url.replace("/v1", "/cache/load"), body={"path": "/absent"}, cast_to=object)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="another").models.list()


def test_a_bad_request_names_its_cause(snapserve, model):
    with pytest.raises(snapserve.SnapserveError, match="`temprature`"):
        model.generate("a", temprature=1, stream=True)
    with pytest.raises(snapserve.GenieXError) as raised:
        model.generate("a " * 9000)
    assert raised.value.code == "context_length_exceeded"
    for cause, options in {
        "needs a string": {},
        "images and audio need": {"prompt": "a", "images": [b""]},
        "0 parts of type `image`": {"prompt": ask(model, "a"), "images": [b""]},
        "use `base_url`": {"prompt": "a", "logprobs": 0},
        "3 numbers": {"input_embd": [0, 0, 0], "input_embd_dim": 2},
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.generate(**options)
    with pytest.warns(UserWarning, match="only a QAIRT bundle"):
        model.generate("a", 1, sliding_window=True)


def test_a_failed_load_names_its_cause_and_leaves_no_process(snapserve, load, tiny, user):
    before = wheel.commands("serve")
    (user.home / "broken.gguf").write_bytes(tiny.read_bytes()[:5000])
    for cause, (path, keywords) in {
        "tpu": (tiny, {"device_map": "tpu"}),
        "--colour": (tiny, {"colour": "red"}),
        "turbo": (tiny, {"power_mode": "turbo"}),
        "absent.gguf": ("absent.gguf", {}),
        "broken": (user.home / "broken.gguf", {}),
        "org/absent": ("org/absent", {}),
    }.items():
        with pytest.raises(snapserve.SnapserveError, match=cause):
            load(path, **keywords)
    eventually(lambda: wheel.commands("serve") == before)


def test_geniexs_keywords_reach_the_server_or_are_warned_of(load, tiny):
    keywords = {"n_ctx": 300, "n_threads": 1, "n_seq_max": 2, "power_mode": " Burst ", "n_batch": 0}
    keywords |= {"spec_type": "draft-simple", "spec_draft_model": tiny, "spec_n_max": 2, "spec_p_min": 0.0}
    template = "{% for m in messages %}é[{{ m.content }}]{% endfor %}"
    with pytest.warns(UserWarning) as warned:
        model = load(tiny, chat_template_content=template, n_ubatch=64, tokenizer_path="t.json", **keywords)
    assert [str(warning.message).split("`")[1] for warning in warned] == ["n_ubatch", "tokenizer_path"]
    assert {warning.filename for warning in warned} == {__file__}
    assert ask(model, "hi") == "é[hi]"
    assert (engine(model)["context_length"], engine(model)["threads"]) == (300, 1)
    assert model.generate("a", 20, temperature=0).profile.draft_n_accepted > 0


def test_reasoning_is_kept_apart_and_can_be_turned_off(load, tmp_path):
    model = load(tiny_gguf.write_family(tmp_path / "qwen.gguf", "qwen3.5"))
    assert model.supports_thinking
    output = model.generate(ask(model, "hi"), 8, temperature=0)
    assert (output.text, len(output.thinking)) == ("", 8)
    output = model.generate(ask(model, "hi", enable_thinking=False), 8, temperature=0)
    assert (len(output.text), output.thinking) == (8, None)


def test_embeddings_stand_for_the_tokens_of_a_prompt(load, tiny):
    model = load(tiny)
    (table,) = [tensor.data for tensor in gguf.GGUFReader(tiny).tensors if tensor.name == "token_embd.weight"]
    rows = table[ask(model, "hello", tokenize=True)]
    output = model.generate(None, 12, input_embd=rows.ravel(), input_embd_dim=model.embd_dim, temperature=0)
    assert output.text == model.generate(ask(model, "hello"), 12, temperature=0).text


def test_a_saved_kv_cache_serves_the_next_turn_in_another_process(snapserve, load, tiny, tmp_path):
    first, second = load(tiny), load(tiny)
    with pytest.raises(snapserve.SnapserveError, match="no KV cache to save"):
        first.save_kv_cache(tmp_path / "chat")
    chat = [{"role": "user", "content": "a long question " * 20}]
    reply = first.generate(first.tokenizer.apply_chat_template(chat), 10, temperature=0)
    first.save_kv_cache(tmp_path / "chat")
    chat += [{"role": "assistant", "content": reply.text}, {"role": "user", "content": "more"}]
    prompt = first.tokenizer.apply_chat_template(chat)
    expected = first.generate(prompt, 10, temperature=0).text

    def cached_tokens():
        output = second.generate(prompt, 10, temperature=0)
        assert output.text == expected
        return output.profile.cached_tokens

    second.load_kv_cache(tmp_path / "chat")
    second.save_kv_cache(tmp_path / "copy")
    assert cached_tokens() == reply.profile.prompt_tokens + 10
    second.reset()
    assert cached_tokens() == 0
    second.reset()
    second.load_kv_cache(tmp_path / "copy")
    assert cached_tokens() == reply.profile.prompt_tokens + 10
    with pytest.raises(snapserve.SnapserveError, match="absent"):
        second.load_kv_cache(tmp_path / "absent")


def test_a_model_ends_when_it_is_closed_or_neither_it_nor_a_stream_is_held(snapserve, user, tiny, caplog):
    def loaded():
        with wheel.acting_as(user):
            model = snapserve.AutoModelForCausalLM.from_pretrained(tiny)
        return model, psutil.Process(engine(model)["pid"]).parent()

    with caplog.at_level(logging.INFO, "snapserve"):
        model, server = loaded()
        eventually(lambda: "tiny on cpu: loaded" in caplog.text)
    model.close()
    assert is_gone(server)
    with pytest.raises(snapserve.SnapserveError, match="the model has been closed"):
        model.generate("a")

    model, server = loaded()
    streamer = model.generate("a", 600, stream=True, ignore_eos=True, temperature=0)
    del model
    gc.collect()
    assert len("".join(streamer)) == 600
    del streamer
    eventually(lambda: is_gone(server))


def test_a_server_that_dies_is_an_error_and_not_the_end_of_the_reply(snapserve, load, smol):
    model = load(smol)
    streamer = model.generate("a", 8000, stream=True, ignore_eos=True)
    psutil.Process(engine(model)["pid"]).parent().kill()
    for _ in range(2):
        with pytest.raises(snapserve.SnapserveError, match="does not answer"):
            list(streamer)
    assert streamer.output is None


def test_a_tool_is_called(load, granite):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}]
    model, question = load(granite, n_ctx=1024), "What is the weather in Paris?"
    prompt = ask(model, question, tools=tools)
    assert prompt == ask(model, question, tools=json.dumps(tools))
    (call,) = model.generate(prompt, temperature=0).tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})


def test_a_later_turn_gives_only_its_own_image(snapserve, load, vlm, tmp_path):
    # Away from its projector, the model has none unless it is named.
    os.link(vlm.resolve(), tmp_path / "alone.gguf")
    projector = {"mmproj_path": vlm.with_name("mmproj.gguf"), "vit_device_id": "CPU"}
    model = load(tmp_path / "alone.gguf", image_pixels=512 * 512, **projector)
    assert isinstance(model, snapserve.GenieXVLM) and model.capabilities() == {"vision": True, "audio": False}
    media.sign("STOP").save(tmp_path / "sign.png")
    question = {"type": "text", "text": "What word is written?"}
    chat = [
        {"role": "user", "content": [{"type": "image", "image": tmp_path / "sign.png"}, question]},
        {"role": "assistant", "content": "Stop."},
        {"role": "user", "content": [{"type": "image"}, question]},
    ]
    prompt = model.tokenizer.apply_chat_template(chat)
    output = model.generate(prompt, 16, images=[media.saved(media.sign("OPEN"))], temperature=0)
    assert "open" in output.text.lower() and output.profile.media_time > 0
    with pytest.raises(FileNotFoundError):
        model.generate(prompt, images=["absent.png"])


def test_the_vision_class_warns_of_a_model_without_a_projector(snapserve, load, tiny):
    with pytest.warns(UserWarning, match="has no projector"):
        assert isinstance(load(tiny, factory=snapserve.AutoModelForVision2Seq), snapserve.GenieXVLM)


def test_texts_are_embedded(snapserve, load):
    model = load(checkpoints.real(checkpoints.MINILM), factory=snapserve.AutoModel)
    cat, kitten, tax = np.array(model.embed(["A cat sleeps.", "A kitten is napping.", "Taxes are due."]))
    assert len(cat) == model.embd_dim == 384 and cat @ kitten > 0.5 > cat @ tax


def test_a_bundle_runs_on_the_chosen_qairt_and_slides_its_window(snapserve, load, user, npu_bundle):
    folder = os.path.dirname(bundle.LIBRARY)
    with wheel.acting_as(user), contextlib.ExitStack() as afterwards:
        # It is found among this Python's packages, though the user has not activated them.
        assert snapserve.get_runtime_list() == ["llama_cpp", "qairt"]
        afterwards.callback(snapserve.set_qairt_runtime_path, "")
        snapserve.set_qairt_runtime_path(user.home)
        assert snapserve.get_runtime_list() == ["llama_cpp"]
        snapserve.set_qairt_runtime_path(folder)
        assert (snapserve.get_qairt_runtime_path(), snapserve.get_runtime_list()[1:]) == (folder, ["qairt"])
        assert snapserve.resolve_device_map("npu") == ("qairt", "NPU", None)
        fixed = load(npu_bundle, device_map="qairt:NPU", tokenizer_path=npu_bundle / "tokenizer.json")
        with pytest.warns(UserWarning, match="`n_gpu_layers` is not used"):
            sliding = load(npu_bundle, sliding_window=True, n_gpu_layers=0)
    options = {"max_new_tokens": bundle.CONTEXT + 5, "ignore_eos": True, "sliding_window": True}
    profile = sliding.generate(ask(sliding, "hello"), **options).profile
    assert (profile.backend, profile.device, profile.stop_reason) == ("qairt", "npu", "length")
    with pytest.raises(snapserve.SnapserveError, match="to `from_pretrained`"):
        fixed.generate("hello", **options)


def test_the_runtimes_and_devices_are_listed(snapserve, user):
    with wheel.acting_as(user):
        assert snapserve.version() == snapserve.__version__ == user.run("--version").split()[1]
        assert [unit for unit, _ in snapserve.get_compute_unit_list("llama_cpp")] == ["CPU"]
        assert snapserve.get_plugin_version("llama_cpp") and not snapserve.get_plugin_version("other")
        assert snapserve.resolve_device_map("llama_cpp:cpu") == ("llama_cpp", None, 0)
        with pytest.raises(snapserve.SnapserveError, match="`gpu` is not available"):
            snapserve.resolve_device_map("gpu")
