"""Windows on ARM, under Wine on qemu."""

import json
import shutil

import pytest

from guests import supplies
from guests.on_windows import *  # noqa: F403
from support import bundle

CPU_KEY = r"HKLM\HARDWARE\DESCRIPTION\System\CentralProcessor\0"


@pytest.fixture(scope="module")
def cpu():
    return "aarch64"


def test_the_release_takes_the_i8mm_code_only_where_windows_reports_it(user, tiny):
    replies = set()
    for register, code in [(0, "dotprod"), (1 << 52, "i8mm")]:
        user.run_program("reg", "add", CPU_KEY, "/v", "CP 4031", "/t", "REG_QWORD", "/d", register, "/f")
        server = user.serve(tiny)
        replies.add(server.say("hi", max_tokens=4))
        assert {name for name in user.libraries() if name.startswith("ggml-cpu")} == {f"ggml-cpu-{code}.dll"}
        user.stop(server)
    assert len(replies) == 1


@pytest.mark.parametrize(
    "packages",
    [
        "AppData/Local/Programs/Python/Python312-arm64/Lib/site-packages",
        "AppData/Roaming/Python/Python312-arm64/site-packages",
        "AppData/Local/Python/pythoncore-3.14-arm64/Lib/site-packages",
        "AppData/Local/Packages/PythonSoftwareFoundation.Python.3.12_qbz5n2kfra8p0/LocalCache/local-packages"
        "/Python312/site-packages",
        "miniforge3/Lib/site-packages",
    ],
)
def test_genie_is_found_where_pip_puts_it(user, install_genie, packages):
    install_genie(packages)
    listed = json.loads(user.run("devices", "--format", "json"))["data"]
    assert [device["version"] for device in listed if device["id"] == "qairt:npu"] == ["Genie API 1.21.0"]


def test_genie_finds_the_rest_of_qairt_beside_it(user, windows, install_genie):
    """The load itself must fail, because Wine has no NPU."""
    install_genie("AppData/Local/Programs/Python/Python312-arm64/Lib/site-packages")
    source = bundle.checkpoint(windows.home / "npu/source")
    folder = windows.path(bundle.build(source, source.with_name("bundle")))
    log = user.fail("serve", folder, "--host", "127.0.0.1:0", env={"WINEDEBUG": "-all,+loaddll"})
    for library in ("QnnSystem.dll", "QnnHtp.dll"):
        assert rf"onnxruntime_qnn\\{library}" in log, log


@pytest.fixture
def install_genie(windows):
    """Copies Qualcomm's real package to a folder below the user's home."""
    installed = []

    def install(packages):
        package = supplies.tool("genie-windows") / "onnxruntime_qnn"
        installed.append(shutil.copytree(package, windows.home / packages / package.name))

    yield install
    for folder in installed:
        shutil.rmtree(folder)
