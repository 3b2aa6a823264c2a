"""sdk/kotlin on the JVM. This compiles the tests in sdk/kotlin/tests, supplies them and runs them."""

import re
import shutil
import threading

import psutil
import pytest

from support import checkpoints, kotlin, needs, tiny_gguf
from support.binary import NO_HUB, User, eventually
from support.media import sign

EXAMPLES = needs.ROOT / "examples"
TESTS = kotlin.SDK / "tests"


@pytest.fixture(scope="module")
def jars(tmp_path_factory):
    """The library, and apart from it the tests and the examples, which therefore see only its public API."""
    folder = tmp_path_factory.mktemp("kotlin")
    jars = [kotlin.compile_library(folder / "snapserve.jar"), *kotlin.DEPENDENCIES, *kotlin.JUNIT]
    classes = kotlin.kotlinc(folder / "classes", [*TESTS.glob("*.kt"), EXAMPLES / "Chat.kt"], jars)
    kotlin.javac(classes, [*TESTS.glob("*.java"), EXAMPLES / "Chat.java"], [classes, *jars])
    return [classes, *jars]


@pytest.fixture(scope="module")
def models(tmp_path_factory, smol, granite):
    """A folder with real models, and a tiny one that has the template of a family that reasons."""
    folder = tmp_path_factory.mktemp("models")
    importer = User(tmp_path_factory.mktemp("minilm"))
    importer.run("pull", checkpoints.real(checkpoints.MINILM))
    (minilm,) = importer.stored().values()
    for name, path in {
        "smol": smol.resolve(),
        "granite": granite.resolve(),
        "minilm": minilm["path"],
    }.items():
        (folder / f"{name}.gguf").symlink_to(path)
    tiny_gguf.write_family(folder / "reasoner.gguf", "qwen3.5")
    return folder


@pytest.fixture
def stalling(hub, tiny, models):
    """Stocks the hub, and gives the file whose download stops half way unless it resumes an earlier one."""
    path, over = models / "reasoner.gguf", threading.Event()
    whole = path.read_bytes()
    hub.add("org/tiny", {"m-Q4_0.gguf": tiny.read_bytes()})
    for name in ("a", "start"):
        hub.add(f"stalls/{name}", {"m-Q4_0.gguf": whole})

    def stall(data, send):
        if data != whole:
            return send(data)
        send(data[: len(data) // 2])
        return over.wait()

    hub.faults += [stall] * 100
    yield path
    over.set()


def junit(user, jars, name, **supplies):
    supplies |= {"binary": user.binary, "version": user.run("--version").split()[1], "no-hub": NO_HUB}
    output = kotlin.java(user, jars, "org.junit.runner.JUnitCore", name, properties=supplies)
    (source,) = TESTS.glob(f"{name}.*")
    assert re.search(r"OK \((\d+) tests\)", output)[1] == str(source.read_text().count("@Test"))


def test_chats_images_embeddings_and_errors(user, jars, models, vlm):
    sign("HOTEL").save(user.home / "sign.png")
    user.env["SNAPSERVE_IMAGE_PIXELS"] = str(512 * 512)
    named = {model.stem: model for model in [*models.iterdir(), vlm]}
    junit(user, jars, "ChatTest", sign=user.home / "sign.png", **named)


def test_starting_cancelling_closing_and_dying(user, jars, smol, tiny, stalling):
    junit(user, jars, "LifeCycleTest", smol=smol, tiny=tiny)


def test_pulls_and_the_library(user, jars, tiny, stalling):
    junit(user, jars, "LibraryTest", tiny=tiny, stalling=stalling)


def test_the_form_for_java(user, jars, models, stalling):
    junit(user, jars, "JavaTest", models=models, stalling=stalling)


def test_the_flat_folder_of_an_android_app(machine, jars, hub, tiny):
    libraries = machine.binary.parent
    shutil.copy(machine.binary, libraries / "libsnapserve_exec.so")
    machine.modules.rmdir()
    for name in ("ggml-rpc.so", "ggml-opencl.so"):
        shutil.copy(needs.DYNAMIC / f"modules/lib{name}", libraries / f"libsnapserve_module_{name}")
    hub.add("org/tiny", {"m-Q4_0.gguf": tiny.read_bytes()})
    machine.env["HF_ENDPOINT"] = hub.url
    junit(machine, jars, "AppFoldersTest", libraries=libraries, rpc=machine.start_rpc_server())


@pytest.mark.parametrize("example", ["ChatKt", "Chat"])
def test_the_example_pulls_a_model_and_answers(user, jars, hub, smol, example):
    hub.add("org/smol", {"smol-Q8_0.gguf": smol.read_bytes()})
    answer, device = kotlin.java(user, jars, example, user.binary, "org/smol").rstrip().rsplit("\n", 1)
    assert "Paris" in answer and device == "[on cpu]"
    # The program did not wait for its child, which must end all the same.
    eventually(
        lambda: str(user.home) not in [process.info["cwd"] for process in psutil.process_iter(["cwd"])]
    )
