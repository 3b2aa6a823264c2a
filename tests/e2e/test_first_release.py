"""A data directory that the first release, commit fc50262, wrote. Users have such files on disk.

The files in `reference/fc50262` come from that commit's source, built with its `dynamic` feature and a
later Cargo.toml and Cargo.lock. `support/first_release.py` ran it on two x86-64 cores. Never edit them.
"""

import hashlib
import json
import os
import shutil

import psutil
import pytest

from support import record_names, tiny_gguf
from support.first_release import DATA_DIR, MODIFIED, PROMPT, RECORDED


def recorded(folder):
    """The name and the content of its one file."""
    (path,) = (RECORDED / folder).iterdir()
    return f"{folder}/{path.name}", json.loads(path.read_text())


def restore(user, hub):
    """Copies the directory, and writes again the model that is left out of it."""
    shutil.copytree(RECORDED, user.data)
    (manifest,) = user.data.glob("models/**/manifest.json")
    (entry,) = json.loads(manifest.read_text())["files"]
    model = tiny_gguf.write(manifest.with_name(entry["name"]))
    assert hashlib.sha256(model.read_bytes()).hexdigest() == entry["sha256"], "the tiny model has changed"
    os.utime(model, (MODIFIED, MODIFIED))
    user.env |= {"SNAPSERVE_DATA_DIR": DATA_DIR, "HF_ENDPOINT": hub.url}


def test_its_model_is_served_its_report_is_listed_and_its_prefix_saves_the_prefill(user, hub):
    restore(user, hub)
    assert list(user.stored()) == ["org/tiny:F32"]
    server = user.serve("org/tiny")
    assert not hub.requests

    listed = server.json("/bench")
    assert listed["reports"] == [recorded("bench")[1]["report"]] and not listed.get("warnings")

    def complete(**fields):
        body = {"prompt": [*PROMPT, *PROMPT[:2], *PROMPT[5:8]], "max_tokens": 1, "logprobs": 5} | fields
        reply = server.json("/v1/completions", body)
        return reply["timings"]["cache_n"], reply["choices"][0]["logprobs"]["top_logprobs"][0]

    cached, odds = complete(temperature=0)
    none, fresh_odds = complete(temperature=0, cache_salt="afresh")
    assert cached >= len(PROMPT) and none == 0
    assert odds == pytest.approx(fresh_odds, abs=0.1)
    (prefix,) = user.data.glob("prefixes/*.kv")
    assert prefix.read_bytes().startswith(b"snapkv02")


@pytest.fixture
def two_cpus():
    """On two CPUs, `--threads 2` pins no thread, whatever kinds of core the machine has."""
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:2])
    yield
    process.cpu_affinity(allowed)


def test_its_tuning_and_its_calibration_are_used_and_not_measured_again(machine, hub, two_cpus):
    restore(machine, hub)
    machine.add_rpc()
    (calibration_name, calibration), (tuning_name, tuning) = recorded("calibration"), recorded("tuning")
    engine = calibration["engine"]
    model = (engine["model"], engine["size"], MODIFIED * 10**9)
    their_cpu = engine["devices"][0].removeprefix("CPU: ")
    assert record_names.calibration(engine) == calibration_name
    assert record_names.tuning(*model, their_cpu, 2, False, "0.1.0") == tuning_name

    # Both are named for the CPU. The rule that gives the recorded names gives those for this machine.
    devices = json.loads(machine.run("devices", "--format", "json"))["data"]
    cpu, version = devices[0]["description"].rpartition(", ")[0], machine.run("--version").split()[1]
    (machine.data / calibration_name).rename(
        machine.data / record_names.calibration(engine | {"devices": [f"CPU: {cpu}"]})
    )
    (machine.data / tuning_name).rename(machine.data / record_names.tuning(*model, cpu, 2, True, version))

    server = machine.serve("org/tiny", "--compute", "cpu", "--threads", 2)
    (served,) = server.engines().values()
    assert (served["decode_threads"], served["batch"]) == (1, tuning["batch"])
    assert 1 / served["decode_rate"] == pytest.approx(calibration["costs"]["step"], rel=1e-3)
    assert 1 / served["prefill_rate"] == pytest.approx(calibration["costs"]["token"], rel=1e-3)
