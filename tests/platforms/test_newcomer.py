"""The README's first steps, from a clean clone and from a release's archive, in an empty home."""

import contextlib
import os
import platform
import subprocess
import tarfile
from pathlib import Path

import pytest

from guests import supplies
from support import checkpoints, needs
from support.binary import User, eventually, listens
from support.hub import Hub
from support.manual import Page

PORT = 18181


def command_with(word, folder):
    """The line of the README's code that has this word, with the lines that continue it."""
    code = "".join(block.code for block in Page(folder / "README.md").blocks).replace("\\\n", "")
    return next(line for line in code.splitlines() if word in line)


@pytest.fixture
def newcomer(tmp_path):
    """A user of the shell, who has no model yet."""
    assert not listens(PORT), "the README's commands need their own port"
    with contextlib.closing(User(tmp_path, "bash")) as user, contextlib.closing(Hub()) as hub:
        hub.add_folder(checkpoints.GRANITE, checkpoints.real(checkpoints.GRANITE))
        user.env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
        yield user


def serve_and_ask(user, folder, word):
    user.home, log = folder, folder.with_suffix(".log")
    with log.open("w") as errors:
        server = user.start("-c", f"exec {command_with(word, folder)}", stderr=errors)
    eventually(lambda: "ready:" in log.read_text() or server.poll() is not None, 3000)
    assert server.poll() is None, log.read_text()
    assert "Paris" in user.run("-c", command_with("curl", folder))
    server.terminate()
    assert server.wait() == 0


def test_the_quick_start_builds_a_clean_clone_and_answers(newcomer, tmp_path):
    subprocess.run(["git", "clone", "--quiet", needs.ROOT, tmp_path / "clone"], check=True)
    # The compiler and its downloads are the real user's.
    for name, usual in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")]:
        newcomer.env[name] = os.environ.get(name, str(Path.home() / usual))
    newcomer.env |= {name: value for name, value in os.environ.items() if name.startswith(("CARGO_", "SSL_"))}
    serve_and_ask(newcomer, tmp_path / "clone", "deploy/quickstart")


def test_an_unpacked_release_answers_and_has_all_that_its_c_example_needs(newcomer, tmp_path):
    name = f"{platform.machine()}-linux"
    (archive,) = supplies.release(name).glob(f"*-{name}.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path / "unpacked", filter="data")
    (folder,) = (tmp_path / "unpacked").iterdir()
    serve_and_ask(newcomer, folder, "./snapserve serve")
    needs.provide("valgrind")
    steps = Page(folder / "docs/sdk/c.md").blocks[0].code
    assert "Paris" in newcomer.run("-ec", steps)
    newcomer.run("-ec", steps.replace("./chat ", "valgrind --leak-check=full --error-exitcode=1 ./chat "))
