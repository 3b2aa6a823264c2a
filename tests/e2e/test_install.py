"""The install script for Linux and Termux, against a release on loopback."""

import platform
import shutil
import subprocess

import pytest

from support import installer, needs
from support.binary import User


@pytest.fixture
def published(archives, tmp_path):
    folder = tmp_path / "published"
    folder.mkdir()
    shutil.copy(*archives.glob("*.tar.gz"), folder)
    subprocess.run([needs.ROOT / "deploy/index-release", folder], check=True)
    return folder


@pytest.fixture
def home(tmp_path):
    return tmp_path / "Zoë's home"


def install(published, home, **env):
    piped = 'curl -fsS "$SNAPSERVE_RELEASE_URL/install.sh" | sh'
    return installer.run(published, ["sh", "-c", piped], {"HOME": str(home)} | env)


def test_a_release_is_installed_and_upgraded_under_a_running_server(published, home, tiny):
    assert "Add " in install(published, home).stdout
    added = home / ".local/share/snapserve/modules/libggml-mine.so"
    added.write_text("the user's own")
    user = User(home, home / ".local/bin/snapserve")
    try:
        server = user.serve(tiny, "--compute", "cpu")
        before = server.say("hi", max_tokens=4)
        assert install(published, home).returncode == 0
        assert server.say("hi", max_tokens=4) == before and added.exists()
        # The server's own file has been replaced, and it must still be able to start a worker.
        server.worker("tiny").kill()
        assert server.say("hi", max_tokens=4) == before
    finally:
        user.close()


def test_termux_gets_the_link_in_its_own_prefix(published, home):
    assert install(published, home, TERMUX_VERSION="0.118", PREFIX=str(home / "usr")).returncode == 0
    assert (home / "usr/bin/snapserve").resolve() == home / ".local/share/snapserve/snapserve"


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("damaged", "does not have the digest"),
        ("missing", "cannot download"),
        ("unlisted", "has no archive for"),
    ],
)
def test_nothing_is_installed_from_a_faulty_release(published, home, fault, complaint):
    (archive,) = published.glob("*.tar.gz")
    if fault == "damaged":
        archive.write_bytes(archive.read_bytes() + b"\0")
    elif fault == "missing":
        archive.unlink()
    else:
        sums = published / "SHA256SUMS"
        sums.write_text(sums.read_text().replace(platform.machine(), "riscv64"))
    result = install(published, home)
    assert result.returncode == 1 and complaint in result.stderr and not home.exists()


def test_published_scripts_know_their_release(published, home):
    subprocess.run([needs.ROOT / "deploy/index-release", published, published.as_uri()], check=True)
    assert f"published_at='{published.as_uri()}'" in (published / "install.ps1").read_text()
    assert (
        installer.run(
            published, ["sh", "install.sh"], {"HOME": str(home), "SNAPSERVE_RELEASE_URL": ""}
        ).returncode
        == 0
    )
    assert (home / ".local/bin/snapserve").exists()
