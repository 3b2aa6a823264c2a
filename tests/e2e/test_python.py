"""The release archive, and the wheel in a virtual environment of its own."""

import json
import shutil
import subprocess
import sys
import textwrap

import psutil
import pytest

from support import media
from support.binary import eventually, is_gone


@pytest.fixture(scope="module")
def release(archives, tmp_path_factory):
    folder = shutil.copytree(archives, tmp_path_factory.mktemp("release"), dirs_exist_ok=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", *folder.glob("*.whl")], check=True)
    return folder


@pytest.fixture
def python(user, release):
    """Runs a script with the package's names imported, and gives what it passed to `tell`."""
    user.binary = release / "venv/bin/python"

    def run(script, *arguments):
        opening = "from snapserve import *\nimport json, sys\n"
        opening += "def tell(*told): print(json.dumps(told, default=vars))\n"
        return json.loads(user.run("-c", opening + textwrap.dedent(script), *arguments))

    return run


def test_the_archive_and_the_wheels_command_serve_from_anywhere(user, release, tiny):
    subprocess.run(["tar", "-xf", *release.glob("*.tar.gz"), "-C", user.home], check=True)
    (unpacked,) = user.home.glob("snapserve-*-linux")
    assert "The ggml authors" in (unpacked / "NOTICES").read_text()
    for user.binary in (unpacked / "snapserve", release / "venv/bin/snapserve"):
        assert user.serve(tiny).say("hi", max_tokens=2)


def test_a_model_answers_streams_is_cancelled_and_closes(python, smol):
    prompt, whole, pieces, streamed, cancelled, raw, closed = python(
        """
        model = AutoModelForCausalLM.from_pretrained(sys.argv[1], device_map="cpu", n_ctx=512)
        chat = [{"role": "user", "content": "What is the capital of France?"}]
        prompt = model.tokenizer.apply_chat_template(chat)
        streamer = model.generate(prompt, temperature=0, stream=True)
        pieces, left = list(streamer), model.generate("1, 2, 3,", temperature=0, stream=True)
        next(left), left.cancel(), list(left)
        told = prompt, model.generate(prompt, temperature=0), pieces, streamer.output, left.output
        told += (model.generate("1, 2, 3,", max_new_tokens=3, temperature=0),)
        model.close()
        try:
            model.generate(prompt)
        except SnapserveError as error:
            tell(*told, str(error))
        """,
        smol,
    )
    assert prompt.endswith("France?<|im_end|>\n<|im_start|>assistant\n")
    assert "Paris" in whole["text"] and len(pieces) > 3 and "".join(pieces) == streamed["text"]
    profile = whole["profile"]
    assert (profile["stop_reason"], profile["device"], profile["prompt_tokens"]) == ("eos", "cpu", 37)
    assert min(profile[name] for name in ("ttft", "decode_speed", "prefill_speed", "generated_tokens")) > 0
    assert (cancelled["profile"]["stop_reason"], raw["profile"]["stop_reason"], raw["text"]) == (
        "user",
        "length",
        " 4,",
    )
    assert closed == "the model has been closed"


def test_a_typed_control_token_stays_text_and_errors_name_their_cause(python, tiny):
    counted, used, *errors = python(
        """
        def error(attempt):
            try:
                attempt()
            except SnapserveError as error:
                return str(error)
        load, chat = AutoModelForCausalLM.from_pretrained, [{"role": "user", "content": "<|turn|>"}]
        with load(sys.argv[1]) as model:
            prompt, ids = (model.tokenizer.apply_chat_template(chat, tokenize) for tokenize in (False, True))
            tell(
                ids,
                model.generate(prompt, 1).profile.prompt_tokens,
                error(lambda: model.generate(prompt, temprature=1)),
                error(lambda: load(sys.argv[1], device_map="tpu")),
                error(lambda: load(sys.argv[1], colour="red")),
                error(lambda: load("absent.gguf")),
            )
        """,
        tiny,
    )
    assert (counted.count(3), used) == (2, len(counted))
    for error, cause in zip(errors, ["`temprature`", "tpu", "--colour", "absent.gguf"], strict=True):
        assert cause in error


def test_a_stream_keeps_its_model_loaded(python, tiny):
    script = "load = AutoModelForCausalLM.from_pretrained\n"
    script += 'tell(*load(sys.argv[1]).generate("a", 600, stream=True, ignore_eos=True, temperature=0))'
    assert len("".join(python(script, tiny))) > 500


def test_a_tool_is_called(python, granite):
    (call,) = python(
        """
        schema = {"type": "object", "properties": {"city": {"type": "string"}}}
        tools = [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}]
        with AutoModelForCausalLM.from_pretrained(sys.argv[1], n_ctx=1024) as model:
            chat = [{"role": "user", "content": "What is the weather in Paris?"}]
            prompt = model.tokenizer.apply_chat_template(chat, tools=tools)
            tell(*model.generate(prompt, temperature=0).tool_calls)
        """,
        granite,
    )
    assert (call["name"], json.loads(call["arguments"])) == ("get_weather", {"city": "Paris"})


def test_the_vision_class_reads_an_image(user, python, vlm):
    media.sign("STOP").save(user.home / "sign.png")
    (text,) = python(
        """
        parts = [{"type": "image", "image": "sign.png"}, {"type": "text", "text": "What word is written?"}]
        with AutoModelForVision2Seq.from_pretrained(sys.argv[1], n_ctx=2048) as model:
            prompt = model.tokenizer.apply_chat_template([{"role": "user", "content": parts}])
            tell(model.generate(prompt, 16, images=["sign.png"], temperature=0).text)
        """,
        vlm,
    )
    assert "stop" in text.lower()


def test_the_server_ends_with_a_python_that_is_killed(user, release, tiny):
    user.binary = release / "venv/bin/python"
    script = f"from snapserve import *; m = AutoModelForCausalLM.from_pretrained('{tiny}'); input('\\n')"
    process = user.start("-c", script)
    process.stdout.readline()
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    eventually(lambda: len(children) == 3 and all(map(is_gone, children)))
