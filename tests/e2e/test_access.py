"""Keys, other sites' pages, and TLS."""

import json
import ssl
import urllib.request
from pathlib import Path

import openai
import psutil
import pytest

from support import certificate
from support.binary import complaint, eventually

SPEC = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
CHAT = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
BENCH = {"n_prompt": 4, "n_gen": 2, "warmup": 0, "repetitions": 1}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_every_route_but_the_probes_needs_a_key(user, tiny):
    server = user.serve(tiny, env={"SNAPSERVE_API_KEY": "first-secret, second-secret"})
    routes = [(method.upper(), path) for path, methods in SPEC["paths"].items() for method in methods]
    for headers in ({}, bearer("first"), bearer("first-secret,second-secret"), bearer("")):
        let_in = {
            path for method, path in routes if server.request(method, path, None, headers).status != 401
        }
        assert let_in == {"/health", "/ready", "/v1/"}
    with pytest.raises(openai.AuthenticationError, match="not one of this server"):
        server.chat("hi " * 1_000_000)
    for headers in (bearer("first-secret"), {"x-api-key": "second-secret"}):
        assert server.request("POST", "/v1/chat/completions", CHAT, headers).status == 200
    assert user.run("run", "--host", server.host, "--api-key", "first-secret", "-p", "hi", "--max-tokens", 1)

    seen = [server.log.read_text(), user.run("serve", "--help", env={"SNAPSERVE_API_KEY": "first-secret"})]
    seen += [str(child.environ()) for child in psutil.Process(server.process.pid).children()]
    assert "-secret" not in "".join(seen)


@pytest.mark.parametrize("keys", [["--api-key", "user"], []], ids=["keyed", "otherwise open"])
def test_benchmarks_and_downloads_need_an_admins_key(user, hub, tiny, keys):
    hub.add("org/repo", {"m-Q4_0.gguf": tiny.read_bytes()})
    server = user.serve(tiny, "--auto-pull", "--admin-key", "admin", *keys)
    missing, drafted = (
        CHAT | {"model": "org/repo"},
        {"spec_type": "draft-simple", "spec_draft_model": "org/repo"},
    )

    def status(key, path, body):
        return server.request("POST", path, body, bearer(key)).status

    assert complaint(server.request("POST", "/bench", BENCH, bearer("user")))[:2] == (
        403,
        "insufficient_permissions",
    )
    assert [status("user", "/v1/chat/completions", body) for body in (CHAT, missing, CHAT | drafted)] == [
        200,
        403,
        400,
    ]
    assert (status("user", "/v1/chat/completions/render", missing), hub.requests) == (403, [])
    assert (status("admin", "/bench", BENCH), status("admin", "/v1/chat/completions", missing)) == (200, 200)
    assert status("user", "/v1/chat/completions", missing) == 200


def test_another_sites_page_is_refused_by_its_origin_or_by_its_host(user, tiny):
    server = user.serve(tiny, "--origins", "HTTPS://App.example:443/", "--allowed-hosts", "llm.example")

    def ask(**headers):
        return server.request("POST", "/v1/chat/completions", CHAT, headers)

    for origin in ("https://other.example", "http://app.example", "null", "http://127.0.0.1:1"):
        assert complaint(ask(Origin=origin))[:2] == (403, "origin_not_allowed")
    assert complaint(ask(Host="other.example", Origin="http://other.example"))[:2] == (
        403,
        "host_not_allowed",
    )
    assert server.metric("request_placements_total") == 0

    assert [ask(Origin=f"http://{server.host}").status, ask(Host="llm.example").status] == [200, 200]
    welcome = ask(Origin="https://app.example")
    assert (welcome.status, welcome.headers["access-control-allow-origin"]) == (200, "https://app.example")


def test_listening_beyond_loopback_without_a_key_is_warned_of(user):
    def log(*arguments):
        process = user.start("serve", *arguments)
        return "".join(iter(lambda: "" if "ready" in (line := process.stderr.readline()) else line, ""))

    assert "no --api-key" in log("--host", "0.0.0.0:0")
    assert "--https is off" in log("--host", "0.0.0.0:0", "--api-key", "k")
    assert "WARN" not in log("--host", "127.0.0.1:0")


def test_tls_serves_with_files_as_windows_saves_them(user, tiny):
    chain, key = certificate.write(user.home)
    trust = {"SSL_CERT_FILE": str(user.home / "roots.pem")}
    (user.home / "roots.pem").write_text(chain.read_text())
    for file in (chain, key):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    server = user.serve(tiny, "--https", wait=False)
    eventually(lambda: "ready: the API is at https://" in server.alive_log())
    assert user.run("run", "--host", f"https://{server.host}", "-p", "hi", "--max-tokens", 4, env=trust)
    context = ssl.create_default_context(cafile=trust["SSL_CERT_FILE"])
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    assert json.load(opener.open(f"https://{server.host}/health")) == {"status": "ok"}


def test_a_certificate_that_cannot_be_used_is_named(user):
    (chain, key), (_, other) = certificate.write(user.home / "a"), certificate.write(user.home / "b")
    assert "`certfile` cert.pem: No such file" in user.fail("serve", "--https")
    assert f"`keyfile` {chain}: it has no" in user.fail("serve", "--certfile", chain, "--keyfile", chain)
    assert f"{other} are not a certificate and its key" in user.fail(
        "serve", "--certfile", chain, "--keyfile", other
    )
    assert f"`certfile` {key}" in user.fail("serve", "--certfile", key, "--keyfile", key)
