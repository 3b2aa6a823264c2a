"""Podman with a store of its own, and the base images that the Dockerfile names."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from guests import supplies
from support import needs

DOCKERFILE = needs.ROOT / "deploy/docker/Dockerfile"


def podman(*arguments, check=True):
    """Its output. crun refuses a machine that has both versions of cgroups, and runc does not."""
    supplies.tool("podman")
    store = supplies.TOOLS / "containers"
    options = [
        "--runtime=runc",
        "--cgroup-manager=cgroupfs",
        "--events-backend=file",
        "--storage-driver=overlay",
    ]
    command = ["podman", *options, f"--root={store}/store", *map(str, arguments)]
    # The Dockerfile's cache mounts are kept in TMPDIR.
    (store / "tmp").mkdir(parents=True, exist_ok=True)
    env = os.environ | {"TMPDIR": str(store / "tmp")}
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=check).stdout.strip()


def build_image(scratch):
    builder, runtime = (
        f"docker.io/library/{name}" for name in re.findall(r"^FROM (\S+)", DOCKERFILE.read_text(), re.M)
    )
    if os.environ.get("SNAPSERVE_TEST_NO_REGISTRY") and not podman("images", "--quiet", builder):
        make_base_images(builder, runtime, scratch)
    ignored = DOCKERFILE.with_name("Dockerfile.dockerignore")
    options = [
        "--network=host",
        "--format=docker",
        "--layers",
        f"--ignorefile={ignored}",
        "--file",
        DOCKERFILE,
    ]
    podman("build", *options, "--tag=snapserve", needs.ROOT)
    return "localhost/snapserve"


def make_base_images(builder, runtime, scratch):
    """Makes them from Debian's packages, and from this machine's Rust and certificates."""
    subprocess.run(
        ["tar", "-cf", scratch / "debian.tar", "-C", supplies.tool("debian-systemd"), "."], check=True
    )
    podman("import", "--change=ENV=PATH=/usr/local/bin:/usr/sbin:/usr/bin", scratch / "debian.tar", runtime)
    sysroot = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    others = shutil.ignore_patterns("share", "aarch64-*", "*-windows-*")
    shutil.copytree(sysroot, scratch / "context/rust", ignore=others)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", scratch / "context")
    lines = [f"FROM {runtime}", "COPY rust /usr/local", "COPY ca-certificates.crt /usr/local/"]
    lines += ["ENV CARGO_HOME=/usr/local/cargo CARGO_HTTP_CAINFO=/usr/local/ca-certificates.crt"]
    (scratch / "context/Dockerfile").write_text("\n".join(lines))
    podman("build", "--format=docker", f"--tag={builder}", scratch / "context")
