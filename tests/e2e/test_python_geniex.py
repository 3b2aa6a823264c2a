"""The installed Python package, compared with the source of Qualcomm's `geniex` and run by its examples."""

import ast
import dataclasses
import inspect
import re
import shutil
import typing

import pytest
from PIL import Image

from support import geniex_source, wheel

# Their modules, and ours with the same definitions.
MODULES = {
    "auto": "auto",
    "modeling": "modeling",
    "tokenizer": "tokenizer",
    "model_manager": "model_manager",
    "generation/config": "generation",
    "generation/output": "generation",
    "generation/streamer": "generation",
}
# These two take a structure of their C library, and a function that calls it.
LEFT_OUT = {"ProfileData.from_c", "TextIteratorStreamer.start"}
# A module that has this package imported as theirs. Their program also draws bars with two private functions.
AS_GENIEX = """
import sys, snapserve
snapserve._progress.default_progress_printer = snapserve._progress.Bars
snapserve._progress.finish = snapserve._progress.Bars.close
sys.modules["geniex"] = snapserve
"""


@pytest.fixture(scope="module")
def snapserve(archives):
    return wheel.package(archives)


def check_function(theirs, ours):
    """Every call that theirs takes, ours takes, and a default that both have is the same."""
    parameters = dict(inspect.signature(ours).parameters)
    parameters.pop("self", None)
    keywords = set(parameters)
    if "options" in parameters:
        (options,) = typing.get_args(parameters["options"].annotation)
        keywords |= options.__annotations__.keys()
    positional = [argument.arg for argument in theirs.args.args if argument.arg not in ("self", "cls")]
    by_keyword = [argument.arg for argument in theirs.args.kwonlyargs]
    assert list(parameters)[: len(positional)] == positional, theirs.name
    assert set(by_keyword) <= keywords, theirs.name
    defaults = dict(zip(reversed(positional), reversed(theirs.args.defaults), strict=False))
    for name, default in (defaults | dict(zip(by_keyword, theirs.args.kw_defaults, strict=True))).items():
        if name in parameters:
            assert parameters[name].default == ast.literal_eval(default), (theirs.name, name)


def check(theirs, ours):
    if isinstance(theirs, ast.FunctionDef):
        return check_function(theirs, ours)
    if names := geniex_source.fields(theirs):
        assert [field.name for field in dataclasses.fields(ours)][: len(names)] == names
    for name, method in geniex_source.definitions(theirs.body).items():
        if "property" in map(ast.unparse, method.decorator_list):
            assert isinstance(getattr(ours, name), property)
        elif f"{theirs.name}.{name}" not in LEFT_OUT:
            check_function(method, getattr(ours, name))


@pytest.mark.parametrize("module", MODULES)
def test_each_public_definition_is_here_with_its_signature(snapserve, module):
    definitions = geniex_source.definitions(geniex_source.statements(module))
    assert definitions
    for name, theirs in definitions.items():
        check(theirs, getattr(getattr(snapserve, MODULES[module]), name))


def test_each_exported_name_is_exported_here(snapserve):
    for module, ours in {
        "__init__": snapserve,
        "model_manager": snapserve.model_manager,
        "generation/__init__": snapserve.generation,
    }.items():
        assert set(geniex_source.exports(module)) <= set(ours.__all__) <= set(dir(ours))
    of_the_runtime = geniex_source.definitions(geniex_source.statements("_ffi/_api"))
    for name in of_the_runtime.keys() & geniex_source.exports("__init__"):
        check(of_the_runtime[name], getattr(snapserve, name))


def test_the_examples_of_their_readme_run(user, archives, hub, smol, vlm, tiny):
    chat, vision, management, enumeration = geniex_source.readme_examples()
    # Their last example calls functions that their own package no longer has.
    assert "get_plugin_list" in enumeration and "get_plugin_list" not in geniex_source.exports("__init__")
    # Smaller models stand in for the two that the examples name. In LM Studio's folder they need no download.
    for name, file in {
        "ggml-org/Qwen3-1.7B-GGUF/Qwen3-Q4_K_M.gguf": smol,
        "Qwen/Qwen3-VL-2B-Instruct-GGUF/vl-Q8_0.gguf": vlm,
        "Qwen/Qwen3-VL-2B-Instruct-GGUF/mmproj-F16.gguf": vlm.with_name("mmproj.gguf"),
    }.items():
        link = user.home / ".lmstudio/models" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(file.resolve())
    Image.new("RGB", (256, 256), "red").save(user.home / "image.jpg")
    user.env |= {"SNAPSERVE_TEMPERATURE": "0", "SNAPSERVE_IMAGE_PIXELS": "65536", "SNAPSERVE_NCTX": "200"}
    user.binary = wheel.install(archives) / "bin/python"

    def run(example):
        example = example.replace("from geniex ", "from snapserve ").replace("/path/to/", "")
        return user.run("-c", example)

    whole, streamed = re.split(r"\n\[\d+ tok, [\d.]+ tok/s, stop=\w+\]\n", run(chat))
    assert "2" in whole and streamed == whole
    assert "red" in run(vision).lower()

    shutil.rmtree(user.home / ".lmstudio")
    hub.add("ggml-org/Qwen3-1.7B-GGUF", {"Qwen3-Q4_K_M.gguf": tiny.read_bytes()})
    assert run(management + "print(paths.model_name, mm.list_models())") == "Qwen3-1.7B-GGUF []\n"


def test_their_command_line_program_pulls_and_chats(user, archives, hub, smol, tiny):
    hub.add("org/tiny", {"tiny-F32.gguf": tiny.read_bytes()})
    (user.home / "geniex.py").write_text(AS_GENIEX)
    (user.home / "cli.py").write_text(geniex_source.text("geniex/cli.py"))
    user.binary = wheel.install(archives) / "bin/python"
    typed = "What is the capital of France?\n/reset\nWhat is the capital of Italy?\n/exit\n"
    said = user.run("cli.py", "chat", smol, "--temperature=0", "--max-tokens=12", typed=typed)
    assert "Paris" in said and "Rome" in said
    assert "CPU" in user.run("cli.py", "devices")
    user.run("cli.py", "pull", "org/tiny")
    assert "org/tiny" in user.run("cli.py", "ls")
    user.run("cli.py", "rm", "org/tiny")
    assert "org/tiny" not in user.run("cli.py", "ls")
