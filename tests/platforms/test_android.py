"""The static build for Android, under qemu. No part of Android itself runs: see guests/android.py."""

import contextlib
import json
import os
import ssl
from pathlib import Path

import pytest

from guests import journey, supplies
from guests.android import HUB_NAME, Phone
from support import certificate, installer, tiny_gguf


@pytest.fixture
def phone(tmp_path):
    with contextlib.closing(Phone(tmp_path / "phone")) as phone:
        env = {"HOME": str(phone.tmp), "SNAPSERVE_INSTALL_DIR": str(phone.tmp / "snapserve")}
        env["SNAPSERVE_PLATFORM"] = "aarch64-android"
        installer.run(supplies.release("aarch64-android"), ["sh", "install.sh"], env).check_returncode()
        yield phone


@pytest.fixture
def shell(phone, tmp_path):
    with contextlib.closing(phone.shell(tmp_path, "/data/local/tmp/snapserve/snapserve")) as shell:
        yield shell


@pytest.fixture
def tiny(phone):
    tiny_gguf.write(phone.tmp / "tiny.gguf")
    return "/data/local/tmp/tiny.gguf"


def test_a_real_model_is_pulled_by_name_over_https_and_served(phone, shell, tmp_path):
    trusted, key = certificate.write(tmp_path / "tls", HUB_NAME)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(trusted, key)
    with journey.hub_with_the_model(tls) as hub:
        hub.cdn = hub.cdn.replace("127.0.0.1", HUB_NAME)
        named = {"HF_ENDPOINT": hub.url.replace("127.0.0.1", HUB_NAME)}
        unknown = {"HF_ENDPOINT": hub.url.replace("127.0.0.1", "unknown.test")}
        assert "Android finds no address for unknown.test" in shell.fail("pull", journey.MODEL, env=unknown)
        assert "certificate" in shell.fail("pull", journey.MODEL, env=named)
        # Android names a certificate's file by a hash, and has a description of it after the PEM.
        (phone.certificates / "01419da9.0").write_text(trusted.read_text() + "Certificate:\n    Data:\n")
        shell.run("pull", journey.MODEL, env=named)
    assert shell.stored()[journey.MODEL]["path"].startswith("/data/local/tmp/.cache/snapserve/")
    journey.use_and_stop(shell, journey.serve(shell))


def test_termux_keeps_its_models_in_its_home(phone, shell, tiny):
    home = "/data/data/com.termux/files/home"
    shell.run("pull", tiny, env={"HOME": home})
    assert shell.run("bench", "-m", tiny, "-p", 4, "-n", 2, "-r", 1, env={"HOME": home})
    assert (phone.folder / home[1:] / ".cache/snapserve").is_dir() and not (phone.tmp / ".cache").exists()


def test_an_engine_keeps_to_the_big_cores(shell, tiny):
    server = shell.serve(tiny)
    assert server.say("hi", max_tokens=2)
    engine = server.engines()["tiny"]
    assert engine["threads"] == 1
    threads = [int(task.name) for task in Path(f"/proc/{engine['pid']}/task").iterdir()]
    assert {1} in map(os.sched_getaffinity, threads)


def test_heat_is_what_android_reports(phone, shell, tiny):
    def report(grade):
        lines = [f"\tTemperature{{mValue=44.5, mType=3, mName=skin, mStatus={grade}}}"]
        lines += ["\tTemperature{mValue=96.0, mType=8, mName=socd, mStatus=3}"]
        phone.set_output("dumpsys", "\n".join(["Current temperatures from HAL:", *lines, ""]))

    server = shell.serve(tiny)
    for grade, throttled in [(0, 0), (2, 1)]:
        report(grade)
        assert (server.metric("temperature_celsius"), server.metric("throttled")) == (44.5, throttled)


def test_the_chipset_is_detected_and_the_other_lanes_name_the_release_that_has_them(shell):
    devices = json.loads(shell.run("devices", "--format", "json"))
    assert (devices["chipset"], devices["hexagon"]) == ("sm8650", 75)
    remedies = {device["id"]: device["remedy"] for device in devices["data"]}
    for lane in ("qairt:npu", "llama_cpp:GPUOpenCL", "llama_cpp:HTP0"):
        assert "aarch64-android-ndk" in remedies[lane]


def test_a_phone_without_dotprod_is_told_so(shell, tiny):
    assert "built for a CPU with dotprod, fp16" in shell.fail("serve", tiny, env={"QEMU_CPU": "cortex-a53"})
