"""`auto` and `split`, between the CPU and a ggml-rpc device.

No test depends on which device is really faster: each stores the costs that it needs.
"""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support import sysfs, tiny_gguf
from support.binary import eventually, text_of

LONG = "tell me about the sea " * 40


def calibrations(machine):
    return {path: json.loads(path.read_text()) for path in (machine.data / "calibration").glob("*.json")}


def serve_with_costs(machine, model, cpu, gpu):
    """Has the devices measured, then starts again with these seconds for a step and for a prompt's token."""
    first = machine.serve(model)
    first.process.kill()
    first.process.wait()
    for path, record in calibrations(machine).items():
        step, token = gpu if record["engine"]["ngl"] else cpu
        record["costs"] = {"load": 1e-3, "step": step, "token": token, "move_base": 0, "move_token": 0}
        path.write_text(json.dumps(record))
    return machine.serve(model)


def sequence_files(machine):
    return [path for path in machine.home.glob("snapserve-*/*") if path.suffix not in (".next", ".current")]


def test_each_device_is_measured_once_and_traffic_keeps_the_result_current(machine, tiny):
    machine.add_rpc()
    server = machine.serve(tiny)
    assert server.log.read_text().count("tokens a second") == 2
    assert sorted(record["engine"]["ngl"] for record in calibrations(machine).values()) == [-1, 0]
    server.process.kill()

    # Far too slow to be true, so that any real step corrects it.
    server = serve_with_costs(machine, tiny, cpu=(50, 50), gpu=(5000, 5000))
    assert "tokens a second" not in server.log.read_text()
    server.chat("hi", max_tokens=50)
    (engine,) = server.json("/v1/engines")["data"]
    assert engine["device"] == "cpu" and engine["decode_rate"] > 2 / 50
    assert min(record["costs"]["step"] for record in calibrations(machine).values()) < 50


def test_auto_sends_each_request_where_it_will_finish_first(machine, tiny):
    machine.add_rpc()
    # Gaps so wide that these few requests cannot close them.
    server = serve_with_costs(machine, tiny, cpu=(1e-2, 1e-2), gpu=(1, 1e-4))
    asked = [("a", 200), (LONG, 1), (LONG.upper(), 200)]
    replies = [server.chat(text, max_tokens=tokens, extra={"ignore_eos": True}) for text, tokens in asked]
    assert [reply.device for reply in replies] == ["cpu", "gpu", "gpu+cpu"]
    for (text, tokens), reply in zip(asked, replies, strict=True):
        expected = server.say(text, max_tokens=tokens, extra={"compute": "cpu", "ignore_eos": True})
        assert reply.choices[0].message.content[:8] == expected[:8]


def test_a_cpu_that_is_hot_yields_to_a_device_that_is_nearly_as_fast(machine, tiny):
    machine.add_rpc()
    sensors = sysfs.heat(machine.home / "sys", 50)
    machine.env["SNAPSERVE_SYSFS"] = str(sensors)
    # Costs this small are hardly moved by the few real steps that follow.
    server = serve_with_costs(machine, tiny, cpu=(0.02, 0.02), gpu=(0.023, 0.023))
    assert server.chat("one", max_tokens=2).device == "cpu"
    sysfs.heat(sensors, 85)
    eventually(lambda: "on cpu: its device is hot" in server.alive_log())
    assert server.chat("two", max_tokens=2).device == "gpu"
    sysfs.heat(sensors, 50)
    eventually(lambda: "on cpu: its device is no longer hot" in server.alive_log())
    assert server.chat("six", max_tokens=2).device == "cpu"


def test_a_prompt_goes_where_it_is_cached(machine, tiny):
    machine.add_rpc()
    server = serve_with_costs(machine, tiny, cpu=(1e-2, 1e-2), gpu=(1e-2, 2e-3))
    server.chat(LONG, max_tokens=1, extra={"compute": "cpu"})
    assert [server.chat(text, max_tokens=1).device for text in (LONG + "more", LONG.upper())] == [
        "cpu",
        "gpu",
    ]


def test_a_request_outlives_the_device_that_auto_gave_it_and_says_so(machine, tiny):
    machine.add_rpc()
    server = serve_with_costs(machine, tiny, cpu=(1, 1), gpu=(1e-3, 1e-3))
    expected = server.chat("hi", max_tokens=8)
    assert expected.device == "gpu"
    machine.rpc_servers[0].send_signal(signal.SIGSTOP)
    stream = server.chat("hi", max_tokens=8, stream=True)
    eventually(lambda: server.load() == (1, 0))
    machine.rpc_servers[0].kill()

    chunks = list(stream)
    assert (text_of(chunks), {chunk.device for chunk in chunks}) == (
        expected.choices[0].message.content,
        {"cpu"},
    )
    assert "`gpu` was passed over" in chunks[0].warnings[0]
    assert [server.metric("request_fallbacks_total", device=name) for name in ("cpu", "gpu")] == [0, 1]
    assert server.chat("hi", max_tokens=8).device == "cpu"
    with pytest.raises(openai.InternalServerError, match="Failed to connect"):
        server.chat("hi", extra={"compute": "gpu"})


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma3", "qwen35"])
def test_a_sequence_moves_to_and_from_adrenos_layout_of_the_cache(machine, architecture):
    machine.add_stand_in("GPUOpenCL")
    model = tiny_gguf.write(machine.home / "m.gguf", architecture)
    server = machine.serve(model, "--compute", "cpu")
    texts = {"gpu+cpu": LONG, "cpu+gpu": LONG.upper()}
    replies = {
        pair: server.chat(text, max_tokens=12, extra={"compute": pair}) for pair, text in texts.items()
    }

    fresh = machine.serve(model, "--compute", "cpu")
    for pair, reply in replies.items():
        assert (reply.device, reply.choices[0].message.content) == (
            pair,
            fresh.say(texts[pair], max_tokens=12),
        )
        assert 0 < reply.timings["move_ms"] < reply.timings["prompt_ms"]
    assert not (machine.home / "asked-for-flash-attention").exists()


def test_a_real_model_split_answers_as_the_cpu_does_and_both_engines_keep_the_conversation(machine, smol):
    machine.add_stand_in("GPUOpenCL")
    server = machine.serve(smol, "--nctx", 512, "--compute", "gpu+cpu")
    messages = [{"role": "user", "content": "My name is Ada and I live in Lyon. What is my name?"}]
    reply = server.chat(messages, max_tokens=5)
    assert (reply.device, reply.timings["cache_n"]) == ("gpu+cpu", 0)
    assert reply.choices[0].message.content == machine.serve(smol, "-c", "cpu").say(messages, max_tokens=5)

    messages += [reply.choices[0].message.model_dump(), {"role": "user", "content": "Where do I live?"}]
    cached = [
        server.chat(messages, max_tokens=1, extra={"compute": c}).timings["cache_n"] for c in ("cpu", "gpu")
    ]
    assert cached == [reply.usage.total_tokens - 1, reply.usage.prompt_tokens - 1]
    assert server.metric("request_success_total", device="gpu+cpu", finished_reason="length") == 1


def test_many_splits_at_once_each_get_their_own_sequence_even_if_the_engines_must_take_turns_in_memory(
    machine, tiny
):
    machine.add_rpc()
    texts = [f"{letter * 9} {LONG[:100]}" for letter in "abcdefgh"]
    server = machine.serve(tiny, "--compute", "cpu")
    expected = [server.say(text, max_tokens=8) for text in texts]
    for budget in ("1GiB", "150MiB"):
        server.process.kill()
        server = machine.serve(tiny, "--compute", "split", "--parallel", 3, "--memory-budget", budget)
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda text, server=server: server.chat(text, max_tokens=8), texts))
        assert [reply.choices[0].message.content for reply in replies] == expected
        assert all("+" in reply.device for reply in replies)
    assert len(server.json("/v1/engines")["data"]) == 1


def test_a_cancelled_split_leaves_no_file_and_a_lost_file_fails_that_request_alone(machine, tiny):
    machine.add_rpc()
    server = machine.serve(tiny, "--compute", "gpu+cpu", env={"TMPDIR": str(machine.home)})
    machine.rpc_servers[0].send_signal(signal.SIGSTOP)
    cancelled = server.chat("leave", stream=True)
    assert sequence_files(machine)[0].stat().st_mode & 0o077 == 0
    cancelled.close()
    eventually(lambda: not sequence_files(machine))

    robbed = server.chat("stay", stream=True)
    sequence_files(machine)[0].unlink()
    machine.rpc_servers[0].send_signal(signal.SIGCONT)
    with pytest.raises(openai.APIError, match="could not be moved"):
        list(robbed)
    assert server.chat("again", max_tokens=2).device == "gpu+cpu"
    assert not sequence_files(machine)
