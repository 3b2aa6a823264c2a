"""The release for ARM Linux, under qemu, on a system that has nothing but the C and C++ libraries."""

import contextlib

import pytest

from guests import journey, supplies
from guests.guest import Guest
from guests.root import Root
from support import installer


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """A user who has installed the release and pulled the model."""
    home = tmp_path_factory.mktemp("board")
    env = {"HOME": str(home), "SNAPSERVE_PLATFORM": "aarch64-linux"}
    installer.run(supplies.release("aarch64-linux"), ["sh", "install.sh"], env).check_returncode()
    (home / "tmp").mkdir()
    mounts = {"/proc": "/proc", "/dev": "/dev", "/sys": "/sys", "/tmp": home / "tmp", "/home": home}
    with contextlib.closing(Root(supplies.tool("debian-aarch64"), mounts, is_arm=True)) as root:
        user = Guest(root, home, "/home/.local/share/snapserve/snapserve", "/home", {"HOME": "/home"})
        user.env["QEMU_CPU"] = "cortex-a76"
        journey.pull(user)
        yield user


@pytest.mark.parametrize(
    ("cpu", "code"),
    [
        ("cortex-a53", "armv8.0_1"),
        ("cortex-a76", "armv8.2_2"),
        ("max,sve=off,sme=off,pauth=off", "armv8.6_1"),
    ],
    ids=["plain", "dotprod", "i8mm"],
)
def test_each_kind_of_cpu_serves_a_real_model_with_its_own_code(board, cpu, code):
    board.env["QEMU_CPU"] = cpu
    server = journey.serve(board)
    assert {name for name in board.libraries() if "ggml-cpu" in name} == {f"libggml-cpu-{code}.so"}
    assert server.engines()[journey.MODEL]["kernels"]
    journey.use_and_stop(board, server)
