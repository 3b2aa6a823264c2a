"""The release's archive, and its wheel in a virtual environment of its own."""

import json
import os
import signal
import subprocess
import sys
import tarfile
import textwrap
import zipfile

import psutil
import pytest

from support import needs, wheel
from support.binary import NO_HUB, eventually, is_gone


@pytest.fixture
def venv(user, archives):
    """The user runs its Python."""
    venv = wheel.install(archives)
    user.binary = venv / "bin/python"
    return venv


def start_with_model(user, model, script):
    opening = "import snapserve, sys\nmodel = snapserve.AutoModelForCausalLM.from_pretrained(sys.argv[1])\n"
    return user.start("-u", "-c", opening + textwrap.dedent(script), model, start_new_session=True)


def test_the_archive_and_the_wheels_command_serve_from_anywhere(user, archives, venv, tiny):
    subprocess.run(["tar", "-xf", *archives.glob("*.tar.gz"), "-C", user.home], check=True)
    (unpacked,) = user.home.glob("snapserve-*-linux")
    assert "The ggml authors" in (unpacked / "NOTICES").read_text()
    for user.binary in (unpacked / "snapserve", venv / "bin/snapserve"):
        assert user.serve(tiny).say("hi", max_tokens=2)


def test_the_archive_has_what_its_manual_links_to(archives):
    with tarfile.open(*archives.glob("*.tar.gz")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"CHANGELOG.md", "CONTRIBUTING.md", "examples/chat.py", "docs/sdk/python.md"} <= names


def test_a_build_for_windows_gets_a_wheel_without_the_c_library(tmp_path):
    of_python, of_c = {"snapserve.exe", "llama.dll"}, {"snapserve_c.dll", "include/snapserve.h"}
    (tmp_path / "build/include").mkdir(parents=True)
    for name in of_python | of_c:
        (tmp_path / "build" / name).touch()
    subprocess.run(
        [needs.ROOT / "deploy/package", tmp_path / "build", "aarch64-windows", tmp_path], check=True
    )
    in_wheel = zipfile.ZipFile(*tmp_path.glob("snapserve-*-py3-none-win_arm64.whl")).namelist()
    in_archive = zipfile.ZipFile(*tmp_path.glob("*.zip")).namelist()
    beside_binary = {name.removeprefix("snapserve/bin/") for name in in_wheel if "/bin/" in name}
    assert beside_binary == of_python | {"LICENSE", "NOTICES"}
    assert of_python | of_c <= {name.partition("/")[2] for name in in_archive}


def test_the_example_answers_and_goes_through_no_proxy(user, venv, smol):
    proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), NO_HUB)
    said = user.run(needs.ROOT / "examples/chat.py", smol, env=proxies)
    assert "Paris" in said and "Rome" in said and "tokens a second on cpu" in said


def test_a_users_type_checker_sees_the_types(user, venv):
    program = """
        import snapserve
        from snapserve import aio, model_manager

        model = snapserve.AutoModelForCausalLM.from_pretrained("org/repo", n_ctx=512, spec_type="none")
        reveal_type(model.generate("a", stream=True, temperature=0.5))
        reveal_type(model_manager.list_models())
        model.generate("a", temprature=0.5)
        snapserve.AutoModelForVision2Seq.from_pretrained("org/repo", n_ctx="large")

        async def main(model: aio.Model) -> None:
            reveal_type((await model.generate("a")).profile.ttft)
        """
    command = [sys.executable, "-m", "mypy", "--strict", "--output=json", "--python-executable", user.binary]
    checked = subprocess.run(
        [*command, "-c", textwrap.dedent(program)], cwd=user.home, capture_output=True, text=True
    )
    said = {note["line"]: note["message"] for note in map(json.loads, checked.stdout.splitlines())}
    expected = {6: "TextIteratorStreamer", 7: "list[", 8: "No overload", 9: "n_ctx", 12: 'int"'}
    assert said.keys() == expected.keys(), checked
    assert all(words in said[line] for line, words in expected.items()), said


def test_the_server_ends_with_a_python_that_is_killed(user, venv, tiny):
    process = start_with_model(user, tiny, "input('loaded\\n')")
    assert process.stdout.readline() == "loaded\n"
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) == 3
    process.kill()
    eventually(lambda: all(map(is_gone, children)))


def test_ctrl_c_ends_the_reply_and_not_the_model(user, venv, smol):
    script = """
        # A job that a shell runs in the background inherits SIGINT as ignored.
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        streamer = model.generate("1, 2, 3,", 8000, stream=True, ignore_eos=True)
        try:
            print("generating")
            list(streamer)
        except KeyboardInterrupt:
            streamer.cancel()
        print(streamer.output.profile.stop_reason, model.generate("1, 2, 3,", 2, temperature=0).text)
        """
    process = start_with_model(user, smol, script)
    assert process.stdout.readline() == "generating\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[0] == "user  4\n"


def test_a_fork_may_use_the_model_and_does_not_close_it(user, venv, tiny):
    script = """
        import os
        is_parent = os.fork()
        if is_parent:
            os.wait()
        print(model.generate("a", 3).profile.generated_tokens)
        """
    assert start_with_model(user, tiny, script).communicate()[0] == "3\n3\n"
