"""The fixtures and tests that both Windows targets share. Each target's file gives the fixture `cpu`."""

import contextlib
import json
import shutil
import signal
import subprocess

import pytest

from guests import journey, supplies
from guests.windows import Windows
from support import installer, needs, tiny_gguf
from support.binary import eventually, is_gone


@pytest.fixture(scope="module")
def windows(cpu, tmp_path_factory):
    with contextlib.closing(Windows(cpu, tmp_path_factory.mktemp("windows"))) as windows:
        yield windows


@pytest.fixture(scope="module")
def static(windows):
    program = windows.home / "My Programs/snapserve.exe"
    program.parent.mkdir()
    return shutil.copy(supplies.build(f"static-{windows.cpu}-windows") / program.name, program)


@pytest.fixture(scope="module")
def dynamic(windows):
    """The release, as install.ps1 installs it."""
    platform = f"{windows.cpu}-windows"
    env = {"SNAPSERVE_PLATFORM": platform, "LOCALAPPDATA": str(windows.home / "AppData/Local")}
    pwsh = supplies.tool("powershell") / "bin/pwsh"
    installer.run(
        supplies.release(platform), [pwsh, "-NoProfile", "-File", "install.ps1"], env
    ).check_returncode()
    installed = windows.home / "AppData/Local/Programs/snapserve"
    # Windows lets every program use AMX. Linux wants to be asked first, and Wine does not ask.
    (installed / "ggml-cpu-sapphirerapids.dll").unlink(missing_ok=True)
    return installed / "snapserve.exe"


@pytest.fixture
def user(windows, tmp_path, request):
    program = request.getfixturevalue(getattr(request, "param", "dynamic"))
    with contextlib.closing(windows.user(tmp_path, program)) as user:
        yield user


@pytest.fixture(scope="module")
def tiny(windows):
    return windows.path(tiny_gguf.write(windows.home / "modèle 小.gguf"))


@pytest.mark.parametrize("user", ["static", "dynamic"], indirect=True)
def test_a_real_model_is_pulled_served_with_our_kernels_and_removed(user, windows):
    assert journey.pull(user)["path"].startswith(windows.path(windows.home / "AppData/Local/snapserve"))
    server = journey.serve(user)
    assert server.engines()[journey.MODEL]["kernels"]
    journey.use_and_stop(user, server)
    user.run("rm", journey.MODEL)
    assert not user.stored()


def test_a_worker_that_hangs_dies_with_a_server_that_is_killed(user, tiny):
    server = user.serve(tiny)
    workers = user.root.workers()
    assert len(workers) == 2
    # A stopped process cannot notice that its pipe has closed.
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    server.process.kill()
    eventually(lambda: all(map(is_gone, workers)))


def test_closing_the_console_saves_the_cache_and_stops_cleanly(user, windows, tiny):
    supplies.build(f"console-{windows.cpu}")
    console = shutil.copy(supplies.BUILDS / f"console-{windows.cpu}.exe", windows.drive / "console.exe")
    data = windows.home / "console data"
    user.env["SNAPSERVE_DATA_DIR"] = windows.path(data)
    start, program = user.start, user.binary
    user.binary = windows.path(console)
    user.start = lambda *arguments, **options: start(
        subprocess.list2cmdline([program, *arguments]), **options
    )
    server = user.serve(tiny, "--nctx", "2048")
    for ending in ("first", "second"):
        server.say("tell me about the sea " * 30 + ending, max_tokens=1)

    server.process.communicate("close\n")
    assert server.process.returncode == 0 and "stopping" in server.log.read_text()
    assert list(data.glob("prefixes/*.kv")) and "ERROR" not in server.log.read_text()
    eventually(lambda: not user.root.workers())


def test_doctor_says_what_to_install_on_windows(user, tiny):
    report = user.run("doctor", tiny)
    assert "dynamic build" in report and "| llama_cpp:cpu | the reference" in report
    assert "Adreno graphics driver" in report and "pip install --upgrade onnxruntime-qnn" in report


def test_the_c_example_links_to_the_dll_and_answers(user, windows, dynamic):
    journey.pull(user)
    folder, platform = dynamic.parent, f"{windows.cpu}-windows"
    build = 'exec "$SNAPSERVE_SYSROOT/cc" examples/chat.c -Iinclude libsnapserve_c.dll.a -o chat.exe'
    subprocess.run([needs.ROOT / "deploy/cross", platform, "sh", "-c", build], cwd=folder, check=True)
    settings = {
        "worker_program": windows.path(dynamic),
        "models": [journey.MODEL],
        "nctx": 256,
        "parallel": 1,
    }
    # The example's arguments are in the system's code page, and JSON's escapes are ASCII.
    assert "Paris" in user.run_program(windows.path(folder / "chat.exe"), json.dumps(settings))
    assert not user.root.workers()
    user.run("rm", journey.MODEL)
