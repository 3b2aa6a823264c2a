"""Finding accelerators and running on them, in the dynamic build. ggml-rpc is the second device."""

import json
import platform
import signal

import openai
import psutil
import pytest

from support import tiny_gguf
from support.binary import User, eventually
from support.dynamic import compile_library

QUESTION = "What is the capital of France?"


def devices(machine, *flags):
    listed = json.loads(machine.run("devices", "--format", "json", *flags))["data"]
    return {device["id"].removeprefix("llama_cpp:"): device for device in listed}


def lanes(server):
    return {
        (e["model"], e["device"], *e["accelerators"], e["ngl"]) for e in server.json("/v1/engines")["data"]
    }


def test_each_device_that_is_missing_has_its_reason_and_remedy(machine):
    machine.add_rpc()
    machine.install("opencl")
    machine.env["OCL_ICD_VENDORS"] = str(machine.home / "no-drivers")
    found = devices(machine, "--rpc", f"127.0.0.1:1,{machine.env['SNAPSERVE_RPC']}")
    assert [name for name, device in found.items() if device["available"]] == ["cpu", "RPC1"]
    for name, reason, remedy in [
        ("RPC0", "Failed to connect to 127.0.0.1:1", "Start a ggml-rpc server"),
        ("GPUOpenCL", "platform IDs not available", "Adreno's driver"),
        ("HTP0", "modules/libggml-hexagon.so", "deploy/build-dynamic FOLDER hexagon"),
    ]:
        assert reason in found[name]["reason"] and remedy in found[name]["remedy"]


def test_hybrid_is_the_npu_and_the_cpu_as_under_geniex_and_the_gpu_joins_only_by_name(machine, tiny):
    machine.add_rpc()
    machine.add_stand_in("HTP0")
    server = machine.serve(tiny, "--compute", "hybrid")
    assert lanes(server) == {("tiny", "npu", "HTP0", -1)}
    assert server.chat("hi", max_tokens=2, extra={"compute": "RPC0,HTP0"}).device == "RPC0,HTP0"


def test_a_library_that_a_module_lacks_is_named(machine):
    driver = compile_library(machine.home / "libvendor.so", "")
    flags = [f"-L{machine.home}", "-Wl,--no-as-needed", "-lvendor"]
    compile_library(machine.modules / "libggml-cuda.so", "", *flags)
    driver.unlink()
    assert "libvendor.so: cannot open" in devices(machine)["CUDA0"]["reason"]


@pytest.mark.parametrize(("version", "available"), [("69", False), ("73", True)])
def test_hexagon_below_v73_is_refused_by_the_chipset_or_by_what_fastrpc_says(machine, version, available):
    machine.add_stand_in("HTP0")
    by_chipset = devices(machine, "--chipset", {"69": "SM8475", "73": "X1E80100"}[version])["HTP0"]
    answer = f"query[2] = 0x8c{version}; return request != 2 || query[0] != 3 || query[1] != 6;"
    source = f'extern "C" int remote_handle_control(int request, int *query, int) {{ {answer} }}'
    compile_library(machine.binary.with_name("libcdsprpc.so"), source)
    for device in (by_chipset, devices(machine)["HTP0"]):
        assert (device["available"], device["class"]) == (available, "npu")
        assert available or "Hexagon v69" in device["reason"]


def test_an_ordinary_pc_is_not_told_to_install_adrenos_driver(machine, tiny):
    machine.add_stand_in("GPUOpenCL")
    machine.break_stand_in("GPUOpenCL", "crash")
    is_a_pc = platform.machine() == "x86_64"
    assert ("passes over" in machine.serve(tiny).log.read_text()) != is_a_pc


def test_a_driver_that_crashes_is_not_loaded_for_the_cpu_and_does_not_stop_it(machine, tiny):
    machine.add_stand_in("GPUOpenCL")
    machine.break_stand_in("GPUOpenCL", "crash")
    module = machine.modules / "libggml-opencl.so"
    (machine.home / module.name).symlink_to(module)
    server = machine.serve(tiny, "--compute=cpu", "--chipset=SM8750", env={"GGML_BACKEND_PATH": str(module)})
    assert server.say("hi", max_tokens=2)
    assert not (machine.home / "GPUOpenCL.loaded").exists()

    assert server.chat("hi", max_tokens=2, extra={"compute": "auto"}).device == "cpu"
    assert "`auto` passes over llama_cpp:GPUOpenCL" in server.log.read_text()
    with pytest.raises(openai.BadRequestError, match="SIGABRT"):
        server.chat("hi", extra={"compute": "gpu"})


def test_a_named_device_that_is_absent_is_an_error(user, tiny):
    assert "static build" in user.fail("serve", "--host", "127.0.0.1:0", "--compute", "gpu")
    assert "it takes auto, cpu" in user.fail("serve", "--compute", "tpu")
    assert "names `npu`" in user.fail("infer", tiny, "--compute", "npu", "-p", "hi")
    server = user.serve(tiny)
    for compute in ("gpu", "hybrid", "split", "llama_cpp:HTP0", "gpu+cpu"):
        with pytest.raises(openai.BadRequestError, match="build-dynamic") as refusal:
            server.chat("hi", extra={"compute": compute})
        assert (refusal.value.param, refusal.value.code) == ("compute", "device_unavailable")
    assert server.chat("hi", max_tokens=1, extra={"compute": "gpu", "ngl": 0}).device == "cpu"
    assert not (user.data / "calibration").exists()


def test_a_real_model_answers_alike_on_every_lane(machine, smol):
    machine.add_rpc(2)
    server = machine.serve(smol, "--nctx", 512, "--compute", "cpu")
    expected = server.say(QUESTION, max_tokens=7)
    assert "Paris" in expected
    for extra, lane in [
        ({"compute": "gpu"}, ("gpu", "RPC0", -1)),
        ({"compute": "GPU", "ngl": 10}, ("gpu", "RPC0", 10)),
        ({"compute": "llama_cpp:rpc1", "ngl": 999}, ("RPC1", "RPC1", -1)),
        ({"compute": "hybrid"}, ("hybrid", "RPC0", "RPC1", -1)),
        ({"compute": "RPC1,RPC0", "ngl": 20}, ("RPC1,RPC0", "RPC1", "RPC0", 20)),
    ]:
        reply = server.chat(QUESTION, max_tokens=7, extra=extra)
        assert (reply.choices[0].message.content, reply.device) == (expected, lane[0])
        assert ("smol", *lane) in lanes(server)
    assert server.metric("request_success_total", device="gpu", finished_reason="length") == 2


def test_the_layers_really_go_to_the_device(machine, smol):
    machine.add_rpc()
    server = machine.serve(smol, "--nctx", 64, "--compute", "cpu")
    held = []
    for ngl in (0, 10, -1):
        server.chat("hi", max_tokens=1, extra={"compute": "gpu", "ngl": ngl})
        held.append(psutil.Process(machine.rpc_servers[0].pid).memory_info().rss)
    size = smol.stat().st_size
    assert held[1] - held[0] > size / 4 and held[2] - held[1] > size / 4


def test_two_servers_each_hold_a_part_of_one_model(machine, smol):
    machine.add_rpc(2)
    servers = [psutil.Process(process.pid) for process in machine.rpc_servers]
    empty = [server.memory_info().rss for server in servers]
    assert "Paris" in machine.serve(smol, "--nctx", 64, "--compute", "RPC0,RPC1").say(QUESTION, max_tokens=7)
    for server, before in zip(servers, empty, strict=True):
        assert 0.25 < (server.memory_info().rss - before) / smol.stat().st_size < 0.9


def test_a_request_overrides_its_model_and_that_the_server(machine, tiny):
    machine.add_rpc()
    machine.add_stand_in("HTP0")
    other = tiny_gguf.write(machine.home / "other.gguf")
    (machine.home / "s.toml").write_text('compute = "gpu"\n[model_compute]\nOTHER = "npu"\nabsent = "cpu"')
    server = machine.serve(
        tiny, other, "--config", "s.toml", "--model-ngl", "other=2", "--model-nctx", "tiny=99"
    )
    assert lanes(server) == {("tiny", "gpu", "RPC0", -1), ("other", "npu", "HTP0", 2)}
    assert [server.client.models.retrieve(name).context_length for name in ("tiny", "other")] == [99, 4096]
    assert "settings for `absent`" in server.log.read_text()
    assert server.chat("hi", model="other", max_tokens=1, extra={"compute": "cpu"}).device == "cpu"

    report = server.json("/bench", {"model": "other", "n_prompt": 8, "n_gen": 2, "repetitions": 1})
    assert (report["device"], report["device_id"], report["params"]["n_gpu_layers"]) == ("npu", "HTP0", 2)
    assert machine.run("run", "other", "--host", server.host, "-c", "cpu", "-p", "hi", "--max-tokens", 2)
    assert (
        server.metric("request_success_total", device="cpu", model_name="other", finished_reason="length")
        == 2
    )


def test_a_static_server_gets_the_accelerators_of_its_workers_program(machine, tiny):
    machine.add_rpc()
    user = User(machine.home)
    # The machine ends the server with its own processes.
    user.processes = machine.processes
    flags = ["--compute", "gpu", "--rpc", machine.env["SNAPSERVE_RPC"], "--worker-program", machine.binary]
    server = user.serve(tiny, "--threads", 1, *flags)
    assert server.chat("hi", max_tokens=1).device == "gpu"


def test_the_cpu_serves_while_an_accelerator_is_in_the_middle_of_a_step(machine, tiny):
    machine.add_rpc()
    server = machine.serve(tiny, "--compute", "gpu")
    machine.rpc_servers[0].send_signal(signal.SIGSTOP)
    stuck = server.send(
        "POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 2}
    )
    eventually(lambda: server.load() == (1, 0))
    assert server.chat("hi", max_tokens=2, extra={"compute": "cpu"}).device == "cpu"
    machine.rpc_servers[0].send_signal(signal.SIGCONT)
    assert json.load(stuck.getresponse())["device"] == "gpu"


def test_a_device_that_computes_nothing_fails_its_canary_and_only_auto_falls_back(machine, tiny):
    machine.add_stand_in("GPUOpenCL")
    machine.break_stand_in("GPUOpenCL", "idle")
    server = machine.serve(tiny)
    reply = server.chat("hi", max_tokens=2)
    assert reply.device == "cpu"
    assert ["`gpu` was passed over" in warning and "canary" in warning for warning in reply.warnings] == [
        True
    ]
    for compute in ("gpu", "split"):
        with pytest.raises(openai.InternalServerError, match="`gpu` failed.*its canary") as failure:
            server.chat("hi", extra={"compute": compute})
        assert (failure.value.status_code, failure.value.code) == (503, "model_load_failed")

    machine.break_stand_in("GPUOpenCL", "none")
    assert server.chat("hi", max_tokens=2, extra={"compute": "gpu"}).device == "gpu"
    assert "warnings" not in server.chat("hi", max_tokens=2).model_dump()


def test_weights_that_a_device_leaves_to_the_cpu_are_named(machine, npu_source):
    machine.add_stand_in("HTP0")
    for quant, expected in [("Q8_0", False), ("Q5_0", True)]:
        server = machine.serve(f"{npu_source}:{quant}", "--compute", "npu")
        (engine,) = server.engines().values()
        assert any("MUL_MAT of q5_0 weights" in line for line in engine["cpu_fallbacks"]) == expected
        assert ("fall back to the CPU" in server.log.read_text()) == expected
        server.process.kill()


def test_the_quantisation_is_one_that_the_device_runs(machine):
    machine.add_stand_in("GPUOpenCL")
    machine.add_stand_in("HTP0")
    (machine.home / "m").mkdir()
    for size, quant in enumerate(["Q2_K", "Q3_K_M", "IQ4_XS", "Q5_0"], 1):
        (machine.home / f"m/m-{quant}.gguf").write_bytes(b"x" * size)
    for compute, quant in [("cpu", "IQ4_XS"), ("npu", "Q3_K_M"), ("gpu", "Q5_0")]:
        assert f"m-{quant}.gguf" in machine.run("pull", "./m", "--compute", compute)

    (machine.home / "m/m-Q6_K.gguf").write_bytes(b"x" * 5)
    assert "m-Q6_K.gguf" in machine.run("pull", "./m", "--compute", "auto")


def test_doctor_tries_every_device_and_names_the_one_that_fails(machine, tiny):
    machine.add_rpc()
    machine.add_stand_in("HTP0")

    def rows(report):
        lines = report.partition("### tiny")[2].splitlines()
        return {cells[1].strip(): cells[2:5] for cells in (line.split("|") for line in lines[4:])}

    report = machine.run("doctor", tiny)
    assert (
        "dynamic build" in report
        and "build-dynamic FOLDER cuda" in report
        and str(machine.home) not in report
    )
    found = rows(report)
    assert list(found) == ["llama_cpp:cpu", "llama_cpp:RPC0", "llama_cpp:HTP0", "split"]
    assert all("tok/s" in prefill and "tok/s" in decode for _, prefill, decode in found.values())
    assert "passed" in found["llama_cpp:HTP0"][0]

    machine.break_stand_in("HTP0", "idle")
    process = machine.start("doctor", tiny)
    found = rows(process.communicate()[0])
    assert process.returncode == 1
    assert "failed its canary" in found["llama_cpp:HTP0"][0] and "passed" in found["llama_cpp:RPC0"][0]
    assert "Install FastRPC" in found["llama_cpp:HTP0"][0]
