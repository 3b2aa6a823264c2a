"""Pulling from a container registry and from ModelScope, and large files in ranges."""

import base64
import hashlib
import json
import random
import shutil
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from support import certificate, checkpoints, needs
from support.binary import eventually, listens, spare_port

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
RANGE = 16 << 20


class Registry:
    """The real registry that Docker Hub is built on. Like that, it wants a token even for what is public."""

    def __init__(self, user):
        needs.provide("registry")
        certificate.write(user.home)
        self.key = serialization.load_pem_private_key((user.home / "key.pem").read_bytes(), None)
        self.certificate = x509.load_pem_x509_certificate((user.home / "cert.pem").read_bytes())
        self.issuer = ThreadingHTTPServer(("127.0.0.1", 0), Issuer)
        self.issuer.registry = self
        threading.Thread(target=self.issuer.serve_forever, args=(0.01,), daemon=True).start()
        port = spare_port()
        token = {
            "realm": f"http://127.0.0.1:{self.issuer.server_port}/token",
            "service": "hub",
            "issuer": "hub",
        }
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(user.home / "registry")}},
            "http": {"addr": f"127.0.0.1:{port}"},
            "auth": {"token": token | {"rootcertbundle": str(user.home / "cert.pem")}},
        }
        (user.home / "registry.yml").write_text(json.dumps(settings))
        program = shutil.which("docker-registry") or "registry"
        user.processes.append(subprocess.Popen([program, "serve", user.home / "registry.yml"]))
        eventually(lambda: listens(port))
        self.url = user.env["SNAPSERVE_DOCKER_URL"] = f"http://127.0.0.1:{port}"

    def token(self, name, actions):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        chain = [base64.b64encode(self.certificate.public_bytes(serialization.Encoding.DER)).decode()]
        access = [{"type": "repository", "name": name, "actions": actions}]
        claims = {"iss": "hub", "aud": "hub", "exp": int(time.time()) + 300, "access": access}
        signed = b".".join(
            encode(json.dumps(part).encode()) for part in ({"alg": "ES256", "x5c": chain}, claims)
        )
        numbers = decode_dss_signature(self.key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return (signed + b"." + encode(b"".join(number.to_bytes(32, "big") for number in numbers))).decode()

    def push(self, name, tag, layers):
        """Each layer is a media type, its bytes and its annotations."""

        def send(method, url, data, kind="application/octet-stream"):
            headers = {"Authorization": f"Bearer {self.token(name, ['pull', 'push'])}", "Content-Type": kind}
            return urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))

        def upload(kind, data, annotations):
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            place = send("POST", f"{self.url}/v2/{name}/blobs/uploads/", b"").headers["Location"]
            send("PUT", f"{place}&digest={digest}", data)
            return {"mediaType": kind, "digest": digest, "size": len(data), "annotations": annotations}

        config = upload("application/vnd.docker.ai.model.config.v0.1+json", b"{}", {})
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config,
            "layers": [upload(*layer) for layer in layers],
        }
        send("PUT", f"{self.url}/v2/{name}/manifests/{tag}", json.dumps(manifest).encode(), MANIFEST)


class Issuer(BaseHTTPRequestHandler):
    def do_GET(self):
        _, name, actions = parse_qs(urlsplit(self.path).query)["scope"][0].split(":")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"token": self.server.registry.token(name, actions.split(","))}).encode())


@pytest.fixture
def registry(user):
    registry = Registry(user)
    yield registry
    registry.issuer.shutdown()


def test_a_model_artifact_is_pulled_by_its_tag_and_serves(user, registry, tiny):
    licence = ("application/vnd.docker.ai.license", b"MIT", {})
    registry.push(
        "ai/tiny", "135M-Q4_0", [licence, ("application/vnd.docker.ai.gguf.v3", tiny.read_bytes(), {})]
    )
    raw = (
        "application/vnd.cncf.model.weight.v1.raw",
        tiny.read_bytes(),
        {"org.cncf.model.filepath": "../t.gguf"},
    )
    registry.push("ai/tiny", "latest", [raw])
    user.run("pull", "docker.io/ai/tiny:135M-Q4_0", "https://hub.docker.com/r/ai/tiny")
    assert list(user.stored()) == ["docker.io/ai/tiny:135M-Q4_0", "docker.io/ai/tiny:latest"]
    server = user.serve()
    assert server.client.models.retrieve("docker.io/ai/tiny").id == "docker.io/ai/tiny:latest"
    assert server.say("hi", model="docker.io/ai/tiny:135M-Q4_0", max_tokens=2)
    user.run("rm", "docker.io/ai/tiny:135M-Q4_0")
    assert list(user.stored()) == ["docker.io/ai/tiny:latest"]


def test_an_artifacts_projector_comes_with_it(user, registry, vlm):
    files = {"gguf.v3": vlm, "mmproj": vlm.with_name("mmproj.gguf")}
    registry.push(
        "ai/vlm",
        "latest",
        [(f"application/vnd.docker.ai.{kind}", path.read_bytes(), {}) for kind, path in files.items()],
    )
    user.run("pull", "docker.io/ai/vlm")
    assert user.serve().client.models.retrieve("docker.io/ai/vlm").model_type == "vlm"


def test_an_image_and_a_missing_tag_are_explained(user, registry):
    registry.push("ai/image", "latest", [("application/vnd.oci.image.layer.v1.tar+gzip", b"layer", {})])
    assert "it has no GGUF file" in user.fail("pull", "docker.io/ai/image")
    assert "no public model of that name and tag" in user.fail("pull", "docker.io/ai/image:other")


def test_modelscopes_own_client_can_use_the_stand_in_for_its_hub(hub, tmp_path):
    needs.provide("modelscope-hub")
    from modelscope_hub import HubApi

    hub.add("org/m", {"deep/m-Q4_0.gguf": b"weights"})
    api = HubApi(endpoint=hub.url)
    assert ("deep/m-Q4_0.gguf", 7) in [
        (file.path, file.size) for file in api.list_repo_files("org/m", "model")
    ]
    file = api.download_file("org/m", "model", "deep/m-Q4_0.gguf", cache_dir=tmp_path, local_dir=tmp_path)
    assert file.read_bytes() == b"weights"


def test_modelscope_gives_gguf_files_and_checkpoints(user, hub, tiny):
    hub.add("org/m", {"deep/m-Q4_0.gguf": tiny.read_bytes(), "m-Q8_0.gguf": b"another"})
    hub.add_folder("org/checkpoint", checkpoints.llama_2(user.home / "checkpoint"))
    user.env |= {"MODELSCOPE_ENDPOINT": hub.url, "MODELSCOPE_API_TOKEN": "ms-secret", "HF_TOKEN": "hf_secret"}
    user.run("pull", "https://modelscope.cn/models/org/m:Q4_0", "modelscope.cn/org/checkpoint:Q8_0")
    assert list(user.stored()) == ["modelscope.cn/org/checkpoint:Q8_0", "modelscope.cn/org/m:Q4_0"]
    tokens = {
        (request.path.startswith("/cdn"), request.headers.get("authorization")) for request in hub.requests
    }
    assert tokens == {(False, "Bearer ms-secret"), (True, None)}
    assert user.serve().say("hi", model="modelscope.cn/org/m", max_tokens=2)
    assert "org/none" in user.fail("pull", "modelscope.cn/org/none")


@pytest.fixture
def large(hub, tiny):
    data = tiny.read_bytes() + random.Random(0).randbytes(3 * RANGE)
    hub.add("org/large", {"large-Q4_0.gguf": data})
    return data


def pulled(user):
    user.run("pull", "org/large")
    return Path(user.stored()["org/large:Q4_0"]["path"]).read_bytes()


def test_a_large_file_comes_over_several_connections_at_once(user, hub, large):
    all_are_open = threading.Barrier(4, timeout=60)
    hub.faults = [lambda data, send: (all_are_open.wait(), send(data))] * 4
    assert pulled(user) == large
    assert len({request.headers["range"] for request in hub.downloads()}) == len(hub.downloads()) == 4


def test_a_range_that_breaks_off_is_resumed_where_it_broke(user, hub, large):
    hub.faults = [lambda data, send: send(data[:1000])]
    assert pulled(user) == large
    assert f"bytes=1000-{1000 + RANGE - 1}" in [request.headers["range"] for request in hub.downloads()]


def test_a_hub_without_ranges_sends_a_large_file_once(user, hub, large):
    hub.honours_ranges = False
    assert (pulled(user) == large, len(hub.downloads())) == (True, 1)
