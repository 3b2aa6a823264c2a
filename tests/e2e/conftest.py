import contextlib
import platform
import subprocess
from pathlib import Path

import pytest

from support import bundle, checkpoints, dynamic, genie_spy, needs, tiny_gguf
from support.binary import User
from support.hub import Hub


def pytest_configure(config):
    needs.uncaptured = config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled


@pytest.fixture
def user(tmp_path):
    with contextlib.closing(User(tmp_path)) as user:
        yield user


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    needs.provide("dynamic")
    return dynamic.compile_stand_in(tmp_path_factory.mktemp("stand-in") / "module.so")


@pytest.fixture
def machine(tmp_path, stand_in):
    """A user of the dynamic build."""
    with contextlib.closing(dynamic.Machine(tmp_path, stand_in)) as machine:
        yield machine


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    """A folder with the dynamic build, packed as a release's archive and as a wheel."""
    needs.provide("dynamic")
    folder = tmp_path_factory.mktemp("archives")
    subprocess.run(
        [needs.ROOT / "deploy/package", needs.DYNAMIC, f"{platform.machine()}-linux", folder], check=True
    )
    return folder


@pytest.fixture
def hub(user):
    with contextlib.closing(Hub()) as hub:
        user.env["HF_ENDPOINT"] = hub.url
        yield hub


def imported(repository, folder, name):
    checkpoints.real(repository)
    user, model = User(folder), f"{repository}:Q8_0"
    user.run("pull", model, env={"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)})
    link = folder / f"{name}.gguf"
    path = Path(user.stored()[model]["path"])
    link.symlink_to(path)
    for projector in path.parent.glob("mmproj*"):
        (folder / "mmproj.gguf").symlink_to(projector)
    return link


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    """SmolLM2-135M at Q8_0, imported by the binary under test. Its id is `smol`."""
    return imported(checkpoints.SMOL, tmp_path_factory.mktemp("smol"), "smol")


@pytest.fixture(scope="session")
def granite(tmp_path_factory):
    """granite-4.0-350m, likewise. It calls tools."""
    return imported(checkpoints.GRANITE, tmp_path_factory.mktemp("granite"), "granite")


@pytest.fixture(scope="session")
def vlm(tmp_path_factory):
    """SmolVLM-256M and its projector, likewise."""
    return imported(checkpoints.VLM, tmp_path_factory.mktemp("vlm"), "vlm")


@pytest.fixture(scope="module")
def agent(granite, tmp_path_factory):
    """granite with a context of 2,048, shared by a module's tests."""
    with contextlib.closing(User(tmp_path_factory.mktemp("agent"))) as user:
        yield user.serve(granite, "--nctx", 2048)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A tiny Llama. Its id is `tiny`."""
    return tiny_gguf.write(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(scope="module")
def server(smol, tmp_path_factory):
    """SmolLM2 with a context of 1,024, shared by a module's tests."""
    with contextlib.closing(User(tmp_path_factory.mktemp("server"))) as user:
        yield user.serve(smol, "--nctx", 1024)


@pytest.fixture(scope="session")
def npu_source(tmp_path_factory):
    """The checkpoint that `npu_bundle` is compiled from."""
    return bundle.checkpoint(tmp_path_factory.mktemp("npu") / "source")


@pytest.fixture(scope="session")
def npu_bundle(npu_source):
    """A QAIRT bundle. Its id is `bundle`."""
    return bundle.build(npu_source, npu_source.with_name("bundle"))


@pytest.fixture(scope="session")
def spy_library(npu_bundle, tmp_path_factory):
    return genie_spy.build(tmp_path_factory.mktemp("spy") / "spy.so")


@pytest.fixture
def spy(user, spy_library):
    """It records what the user's snapserve asks of libGenie."""
    return genie_spy.Spy(user, spy_library)
