"""`snapserve config`, `snapserve clean` and `--think`."""

import os
import pty
import stat

import pytest

from support import needs, tiny_gguf
from support.binary import eventually, spare_port


@pytest.fixture
def saved(user):
    return user.home / ".config/snapserve/config.toml"


def test_a_saved_setting_holds_for_later_commands_and_a_flag_overrides_it(user, tiny):
    assert (user.run("config", "get", "parallel"), user.run("config", "get", "chipset")) == ("8\n", "\n")
    user.run("config", "set", "chipset", "SM8750")
    user.run("config", "set", "NCTX", "64")
    assert user.run("config", "get", "chipset") == "SM8750\n"
    assert "Hexagon v79" in user.run("devices")
    assert "Hexagon v75" in user.run("devices", "--chipset", "SM8650")
    assert user.serve(tiny).client.models.retrieve("tiny").context_length == 64
    user.run("config", "set", "chipset", "")
    assert {"chipset: ", "nctx: 64", "think: true"} <= set(user.run("config", "list").splitlines())


def test_keys_are_kept_private_and_run_finds_the_server_by_the_saved_settings(user, tiny, saved):
    port = spare_port()
    user.run("config", "set", "host", f"127.0.0.1:{port}")
    user.run("config", "set", "api-key", "4242,sk-other")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "4242" not in user.run("config", "list")
    server = user.start("serve", tiny)
    eventually(lambda: "ready" in server.stderr.readline())
    assert user.run("run", "-p", "hi", "--max-tokens=2")
    assert "key" in user.fail("run", "--host", f"127.0.0.1:{port}", "-p", "hi")


def test_the_rest_of_the_file_stays_and_a_bad_value_changes_nothing(user, saved):
    saved.parent.mkdir(parents=True)
    saved.write_bytes("\ufeff# Mine.\r\nMax-Queue = 7 # Few.\r\n\r\n[model.m]\r\nnctx = 64\r\n".encode())
    user.run("config", "set", "max_queue", "9")
    user.run("config", "set", "keepalive", "-1")
    user.run("config", "set", "certfile", "c.pem")
    expected = "# Mine.\nMax-Queue = 9 # Few.\nkeepalive = -1\n"
    expected += f'certfile = "{user.home}/c.pem"\n\n[model.m]\nnctx = 64\n'
    assert saved.read_text() == expected
    assert "`parallel` must be from 1 to 256" in user.fail("config", "set", "parallel", "0")
    assert "no such setting" in user.fail("config", "set", "chipsets", "SM8750")
    assert saved.read_text() == expected


@pytest.fixture
def stocked(user, hub, tiny):
    hub.add("org/m", {"m-Q4_0.gguf": tiny.read_bytes(), "m-Q8_0.gguf": tiny.read_bytes()})
    user.run("pull", "org/m:Q4_0", "org/m:Q8_0")


def test_clean_removes_models_downloads_and_prompts_and_nothing_else(user, stocked, tiny):
    removed = [user.data / "partial/org/other/downloads/a.part", user.data / "prefixes/a.kv"]
    removed.append(user.data / "packed/a.v1.weights")
    kept = [
        user.data / "notes.txt",
        user.home / ".cache/huggingface/hub/models--org--x/snapshots/1/x-Q4_0.gguf",
    ]
    for path in removed + kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tiny.read_bytes())
    assert "--yes" in user.fail("clean")
    assert "removed org/m:Q4_0\nremoved org/m:Q8_0\n" in user.run("clean", "--yes")
    assert [path for path in removed + kept if path.exists()] == kept
    assert not list(user.data.rglob("*.gguf"))


@pytest.mark.parametrize(("answer", "left"), [(b"\n", 2), (b"Y\n", 0)])
def test_clean_asks_at_a_terminal(user, stocked, answer, left):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    assert "[y/N]" in user.start("clean", stdin=terminal).communicate()[1]
    assert len(user.stored()) == left


def test_think_is_a_default_that_a_request_overrides(user, tmp_path):
    model = tiny_gguf.write(tmp_path / "thinker.gguf", template=needs.template("Qwen-Qwen3-0.6B"))

    def thinks(server, **fields):
        body = {"messages": [{"role": "user", "content": "hi"}]} | fields
        return "</think>" not in server.json("/v1/chat/completions/render", body)["prompt"]

    off = user.serve(model, "--think=false")
    assert thinks(user.serve(model)) and not thinks(off)
    for fields in (
        {"enable_think": True},
        {"reasoning_effort": "low"},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ):
        assert thinks(off, **fields)

    def reply(*command):
        return user.run(*command, "-p", "hi", "--temperature=0", "--max-tokens=12")

    without = reply("infer", model, "--think=false")
    assert (
        without
        == reply("run", "--host", off.host)
        != reply("run", "--host", off.host, "--think")
        == reply("infer", model)
    )


def test_an_empty_variable_counts_as_unset_unless_it_is_a_key(user, tiny):
    empty = {f"SNAPSERVE_{name}": "" for name in ("NGL", "PARALLEL", "CONFIG", "MODELS_DIR", "HTTPS")}
    user.run("config", "set", "parallel", 3)
    assert user.serve(tiny, env=empty | {"SNAPSERVE_KEEPALIVE": "24h"}).json("/props")["total_slots"] == 3
    assert "`api_key` must be" in user.fail("serve", env={"SNAPSERVE_API_KEY": ""})
