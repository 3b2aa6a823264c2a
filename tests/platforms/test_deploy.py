"""The image, the unit and the Kubernetes objects, each with the real program. This needs root."""

import contextlib
import json
import secrets
import shutil
import subprocess

import openai
import psutil
import pytest
import yaml

from guests import journey, supplies
from guests.containers import build_image, podman
from support import certificate, needs
from support.binary import eventually, is_gone, listens, spare_port, text_of

DEPLOY = needs.ROOT / "deploy"


def ask(port, key):
    """Waits until the server on that port is ready, and asks it the question."""
    ready = ["curl", "--silent", "--fail", "--noproxy", "*", f"http://127.0.0.1:{port}/ready"]
    eventually(lambda: subprocess.run(ready, capture_output=True, check=False).returncode == 0, 600)
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key)
    chat = {"model": journey.MODEL, "messages": journey.QUESTION, "temperature": 0, "max_tokens": 8}
    return text_of(client.chat.completions.create(**chat, stream=True))


def test_the_image_answers_with_the_pods_settings_and_is_healthy(tmp_path):
    image, port, key = build_image(tmp_path), spare_port(), secrets.token_hex()
    deployment = next(yaml.safe_load_all((DEPLOY / "kubernetes.yml").read_text()))
    (pod,) = deployment["spec"]["template"]["spec"]["containers"]
    options = [
        "--detach",
        "--network=host",
        "--read-only",
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        # Podman's defaults are above some machines' hard limits, which not every root may raise.
        "--ulimit=nofile=4096",
        "--ulimit=nproc=4096",
    ]
    with journey.hub_with_the_model() as hub:
        env = {variable["name"]: variable.get("value", key) for variable in pod["env"]}
        env |= {"HF_ENDPOINT": hub.url, "SNAPSERVE_HOST": f"127.0.0.1:{port}"}
        options += [f"--env={name}={value}" for name, value in env.items()]
        container = podman("run", *options, image, "serve", journey.MODEL)
        try:
            assert "Paris" in ask(port, key)
            podman("healthcheck", "run", container)
            assert podman("exec", container, "id", "--user") == "10001"
            podman("stop", "--time=120", container)
            assert podman("inspect", "--format={{.State.ExitCode}}", container) == "0"
        finally:
            print(podman("logs", container))
            podman("rm", "--force", "--volumes", container)


def test_the_unit_serves_under_systemd_as_the_manual_installs_it(tmp_path):
    supplies.tool("nspawn")
    root, port, key = tmp_path / "root", spare_port(), secrets.token_hex()
    subprocess.run(["cp", "--archive", supplies.tool("debian-systemd"), root], check=True)
    shutil.unpack_archive(next(supplies.release("x86_64-linux").glob("*-x86_64-linux.tar.gz")), tmp_path)
    release = next(tmp_path.glob("snapserve-*-linux")).rename(root / "opt/snapserve")
    shutil.copy(release / "snapserve.service", root / "etc/systemd/system")
    settings = f'models = ["{journey.MODEL}"]\nhost = "127.0.0.1:{port}"\n'
    (root / "etc/snapserve.toml").write_text(settings + (release / "snapserve.toml").read_text())
    subprocess.run(["chroot", root, "systemctl", "enable", "snapserve"], check=True)

    boot = [
        "systemd-nspawn",
        f"--directory={root}",
        "--register=no",
        "--keep-unit",
        "--console=passive",
        "--boot",
    ]
    with journey.hub_with_the_model() as hub, contextlib.ExitStack() as stack:
        (root / "etc/snapserve.env").write_text(f"HF_ENDPOINT={hub.url}\nSNAPSERVE_API_KEY={key}\n")
        machine = stack.enter_context(running(boot))
        assert "Paris" in ask(port, key)
        processes = [
            child for child in psutil.Process(machine.pid).children(True) if child.name() == "snapserve"
        ]
        assert processes and all(process.uids().real >= 61184 for process in processes), (
            "it is a dynamic user"
        )

        processes[-1].kill()
        assert "Paris" in ask(port, key)
        processes[0].kill()
        eventually(lambda: all(map(is_gone, processes)))
        assert "Paris" in ask(port, key)
    assert list(root.glob("var/lib/private/snapserve/models/*/*/Q8_0/manifest.json"))


@contextlib.contextmanager
def running(command):
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def kubectl(tmp_path):
    """It is pointed at an API server on loopback, which has no nodes."""
    programs = supplies.tool("kubernetes") / "bin"
    store, peers = (f"http://127.0.0.1:{spare_port()}" for _ in range(2))
    port, token = spare_port(), secrets.token_hex()
    trusted, key = certificate.write(tmp_path / "tls")
    (tmp_path / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    etcd = [programs / "etcd", f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    server = [programs / "kube-apiserver", f"--etcd-servers={store}", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [
        f"--tls-cert-file={trusted}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tmp_path}/tokens",
    ]
    server += [f"--service-account-key-file={trusted}", f"--service-account-signing-key-file={key}"]
    server += ["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"]
    client = [programs / "kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}"]
    client += [f"--certificate-authority={trusted}", f"--cache-dir={tmp_path}/cache"]

    def kubectl(*arguments, typed=None):
        return subprocess.run([*client, *arguments], input=typed, capture_output=True, text=True, check=False)

    with running(etcd), running(server):
        eventually(lambda: listens(port) and kubectl("get", "namespace", "default").returncode == 0)
        yield kubectl


def test_an_api_server_accepts_the_objects_under_its_strictest_policy_and_refuses_a_misspelt_field(kubectl):
    def succeeds(*arguments, typed=None):
        result = kubectl(*arguments, typed=typed)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    succeeds("create", "--filename", supplies.tool("gateway-definitions"))
    succeeds("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
    # A pod that the `restricted` standard would refuse then gives a warning, on standard error.
    succeeds("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")

    objects = (DEPLOY / "kubernetes.yml").read_text()
    applied = json.loads(
        succeeds("apply", "--validate=strict", "--output=json", "--filename=-", typed=objects)
    )
    assert [item["kind"] for item in applied["items"]] == ["Deployment", "InferencePool", "HTTPRoute"]
    for field in ("readinessProbe", "targetPorts", "backendRefs"):
        refused = kubectl(
            "apply", "--validate=strict", "--filename=-", typed=objects.replace(field, f"{field}x")
        )
        assert refused.returncode == 1 and f"{field}x" in refused.stderr
