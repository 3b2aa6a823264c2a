"""Windows on x86-64, under Wine. The PowerShell scripts run in PowerShell for Linux."""

import shutil
import subprocess
from pathlib import Path

import pytest

from guests import journey, supplies
from guests.on_windows import *  # noqa: F403
from support import installer, needs
from support.binary import eventually


@pytest.fixture(scope="module")
def cpu():
    return "x86_64"


@pytest.fixture(scope="module")
def pwsh():
    return [supplies.tool("powershell") / "powershell/pwsh", "-NoProfile"]


def test_the_wheel_answers_in_a_python_for_windows_and_leaves_no_process(user, windows):
    folder = shutil.copytree(supplies.tool("python-windows"), windows.home / "Python")
    (wheel,) = supplies.release("x86_64-windows").glob("*-win_amd64.whl")
    for_windows = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"]
    target = ["--target", folder / "Lib/site-packages"]
    subprocess.run(["pip", "install", "--quiet", *for_windows, *target, wheel], check=True)
    # It is left out here for the same reason as in the fixture `dynamic`.
    (folder / "Lib/site-packages/snapserve/bin/ggml-cpu-sapphirerapids.dll").unlink(missing_ok=True)
    python = windows.path(folder / "python.exe")
    assert user.run_program(python, "-m", "snapserve", "--version").startswith("snapserve ")

    journey.pull(user)
    example = shutil.copy(needs.ROOT / "examples/chat.py", windows.home)
    answers = user.run_program(python, windows.path(Path(example)), journey.MODEL)
    assert "Paris" in answers and "Rome" in answers
    eventually(lambda: not user.root.workers())
    user.run("rm", journey.MODEL)


def test_the_install_script_keeps_added_files_and_refuses_a_damaged_archive(pwsh, tmp_path):
    release = shutil.copytree(supplies.release("x86_64-windows"), tmp_path / "release")
    folder = tmp_path / "odd [name] é"
    env = {"SNAPSERVE_PLATFORM": "x86_64-windows", "SNAPSERVE_INSTALL_DIR": str(folder)}

    def install(**more):
        piped = "irm $env:SNAPSERVE_RELEASE_URL/install.ps1 | iex"
        return installer.run(release, [*pwsh, "-Command", piped], env | more)

    assert "Installed snapserve-" in install().stdout
    (folder / "modules/ggml-hexagon.dll").write_text("the user's own")
    (folder / "snapserve.exe").write_text("an old release")
    assert install().returncode == 0
    assert (folder / "snapserve.exe").read_bytes().startswith(b"MZ")
    assert {path.name for path in (folder / "modules").iterdir()} == {
        f"ggml-{name}.dll" for name in ("hexagon", "opencl", "rpc")
    }

    assert "has no archive for riscv64-windows" in install(SNAPSERVE_PLATFORM="riscv64-windows").stderr
    shutil.rmtree(folder)
    with next(release.glob("*-x86_64-windows.zip")).open("ab") as archive:
        archive.write(b"x")
    refused = install()
    assert refused.returncode == 1 and "does not have the digest" in refused.stderr and not folder.exists()


def test_the_quick_start_installs_only_what_is_missing_and_builds_with_clang(pwsh, tmp_path):
    """Every program that it calls is a script that records how it was called."""
    calls = tmp_path / "calls"

    def program(path, body=""):
        path = tmp_path / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "${{0##*/}} $*" >>"{calls}"\n{body}\n')
        path.chmod(0o755)

    program("Files (x86)/Microsoft Visual Studio/Installer/vswhere.exe", f'echo "{tmp_path}/VS"')
    (tmp_path / "VS/Common7/Tools").mkdir(parents=True)
    (tmp_path / "VS/Common7/Tools/Launch-VsDevShell.ps1").write_text("param($Arch) $env:VS_ARCH = $Arch")
    program("Files/LLVM/bin/clang-cl")
    program("bin/cargo", f'echo "$CC $CXX $CMAKE_GENERATOR $VS_ARCH $LIBCLANG_PATH $PWD" >>"{calls}"')
    for name in ("bin/winget", "bin/cmake", "target/release/snapserve.exe"):
        program(name)
    env = {
        "PATH": str(tmp_path / "bin"),
        "HOME": str(tmp_path),
        "ProgramFiles": str(tmp_path / "Files"),
        "ProgramFiles(x86)": str(tmp_path / "Files (x86)"),
        "PROCESSOR_ARCHITECTURE": "ARM64",
        "CARGO_TARGET_DIR": str(tmp_path / "target"),
    }
    subprocess.run(
        [*pwsh, "-File", needs.ROOT / "deploy/quickstart.ps1", "org/repo", "--nctx", "64"],
        env=env,
        check=True,
    )

    winget, *rest = [line for line in calls.read_text().splitlines() if not line.startswith("vswhere")]
    assert winget.startswith("winget install --exact --id Ninja-build.Ninja")
    assert rest == [
        "cargo build --release --locked",
        f"clang-cl clang-cl Ninja arm64 {tmp_path}/Files/LLVM/bin {needs.ROOT}",
        "snapserve.exe serve org/repo --nctx 64",
    ]
