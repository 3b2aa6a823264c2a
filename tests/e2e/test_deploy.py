"""What `deploy/` has for running the server: behind HAProxy, in a pod or a container, in another program."""

import copy
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from support import needs
from support.binary import eventually, listens, spare_port

DEPLOY = needs.ROOT / "deploy"


def behind_haproxy(user, replicas):
    """A server whose requests go through the committed configuration."""
    needs.provide("haproxy")
    port, proxy = spare_port(), copy.copy(replicas[0])
    proxy.host = f"127.0.0.1:{port}"
    names = {"LISTEN": proxy.host, "REPLICA_1": replicas[0].host, "REPLICA_2": replicas[1].host}
    user.processes.append(subprocess.Popen(["haproxy", "-f", DEPLOY / "haproxy.cfg"], env=os.environ | names))
    eventually(lambda: listens(port))
    return proxy


def turn(proxy, topic, turns, system=()):
    """The replica that answered, and the tokens that it had cached."""
    messages = [*system, {"role": "user", "content": f"Tell me all about number {topic}."}]
    messages += [{"role": "assistant", "content": "no"}, {"role": "user", "content": "more"}] * turns
    response = proxy.request("POST", "/v1/chat/completions", {"messages": messages, "max_tokens": 8})
    assert response.status == 200, response.read()
    return response.headers["x-replica"], json.load(response)["usage"]["prompt_tokens_details"][
        "cached_tokens"
    ]


def test_haproxy_keeps_a_conversation_on_one_replica_and_loses_no_request_when_that_is_killed(user, tiny):
    replicas = [user.serve(tiny, "--threads", 1) for _ in range(2)]
    proxy = behind_haproxy(user, replicas)
    for system in ([], [{"role": "system", "content": "Be brief."}]):
        conversations = [[turn(proxy, topic, turns, system) for turns in range(3)] for topic in range(24)]
        assert {frozenset(replica for replica, _ in turns) for turns in conversations} == {
            frozenset(["one"]),
            frozenset(["two"]),
        }
        assert all(cached > 30 for turns in conversations for _, cached in turns[1:])

    def ask(index):
        if index == 100:
            replicas[0].process.kill()
        return turn(proxy, index, 0)[0]

    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(ask, range(300)))
    assert (set(served[:90]), set(served[150:])) == ({"one", "two"}, {"two"})


def test_haproxy_passes_over_a_replica_that_is_not_ready(user, hub, tiny):
    hub.add("org/slow", {"m-Q4_0.gguf": tiny.read_bytes()})
    hub.faults = [lambda *_: eventually(lambda: loading.process.poll() is not None, 900)]
    loading = user.serve("org/slow", wait=False)
    proxy = behind_haproxy(user, [loading, user.serve(tiny)])
    eventually(lambda: {proxy.request("GET", "/health").headers["x-replica"] for _ in range(4)} == {"two"})
    assert {turn(proxy, topic, 0)[0] for topic in range(8)} == {"two"}


def test_a_pods_settings_give_the_endpoint_picker_its_three_gauges_without_a_key(user, tiny):
    deployment = next(yaml.safe_load_all((DEPLOY / "kubernetes.yml").read_text()))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    server = user.serve(tiny, env={each["name"]: each.get("value", "secret") for each in container["env"]})
    for probe in ("livenessProbe", "readinessProbe"):
        assert server.request("GET", container[probe]["httpGet"]["path"], headers={}).status == 200
    families = text_string_to_metric_families(server.request("GET", "/metrics", headers={}).read().decode())
    gauges = {
        family.name: [sample.value for sample in family.samples]
        for family in families
        if family.type == "gauge"
    }
    assert [
        gauges[f"vllm:{name}"]
        for name in ("num_requests_waiting", "num_requests_running", "kv_cache_usage_perc")
    ] == [[0]] * 3
    with pytest.raises(openai.AuthenticationError):
        server.chat("hi")


def test_the_containers_entry_point_links_the_hosts_drivers_and_nothing_else(user):
    for name in (
        "lib/libcdsprpc.so.1",
        "lib/aarch64-linux-gnu/libOpenCL.so",
        "lib/libc.so.6",
        "bin/snapserve",
    ):
        (user.home / name).parent.mkdir(exist_ok=True)
        (user.home / name).write_text('#!/bin/sh\nls "$LD_LIBRARY_PATH"; echo "$@"')
        (user.home / name).chmod(0o755)
    user.binary = DEPLOY / "docker/entrypoint"
    env = {
        "QCOM_LIB": str(user.home / "lib"),
        "PATH": f"{user.home}/bin:{user.env['PATH']}",
        "TMPDIR": str(user.home),
    }
    assert set(user.run("serve", env=env).split()) == {
        "libOpenCL.so",
        "libcdsprpc.so",
        "libcdsprpc.so.1",
        "serve",
    }


def test_another_rust_program_embeds_the_server(user, smol):
    needs.provide("example")
    user.binary = needs.BINARY.parent / "examples/embed"
    assert "Paris" in user.run(smol)


def test_bash_completes_commands_and_flags(user):
    (user.home / "completions").write_text(user.run("completions", "bash"))
    user.binary = "bash"
    script = 'source ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
    script += '_snapserve "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    assert user.run("-c", script, "-", "snapserve", "ser").split() == ["serve"]
    assert user.run("-c", script, "-", "snapserve", "serve", "--api").split() == ["--api-key"]
