"""The prefix cache in its three tiers: cells, host memory and disk."""

import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support import checkpoints, media, projectors, tiny_gguf
from support.binary import eventually

SYSTEM = "keep to the rules of the house " * 20
KINDS = ["llama", "gemma3", "qwen35"]


def asking(question, system=SYSTEM):
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def cached(reply):
    assert reply.timings["cache_n"] == reply.usage.prompt_tokens_details.cached_tokens
    return reply.timings["cache_n"]


def ask(server, question, system=SYSTEM, **fields):
    """The tokens that were cached, and the reply."""
    reply = server.chat(asking(question, system), max_tokens=8, **fields)
    return cached(reply), reply.choices[0].message.content


def afresh(server, question, system=SYSTEM):
    count, text = ask(server, question, system, extra={"cache_salt": f"{question}{system}"})
    assert count == 0
    return text


def files(user):
    return sorted(user.data.glob("prefixes/*.kv"))


def use_twice(server, system=SYSTEM, **fields):
    for question in ("who", "why"):
        ask(server, question, system, **fields)


@pytest.fixture(params=KINDS)
def model(request, user):
    return tiny_gguf.write(user.home / "m.gguf", request.param)


def test_four_clients_with_one_new_system_prompt_cause_one_prefill(server):
    questions = ["Who?", "Why not?", "Is it far?", "How so?"]
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(lambda question: server.chat(asking(question, SYSTEM * 4), max_tokens=2), questions)
        )
    computed = sorted(reply.timings["prompt_n"] for reply in replies)
    assert computed[2] < 15 and computed[3] > 500


def test_a_prefill_that_its_client_left_is_kept_for_the_retry(user, smol):
    server = user.serve(smol, "--nctx", 4096)
    body = {"messages": asking("Who?", SYSTEM * 12), "max_tokens": 1}
    connection = server.send("POST", "/v1/chat/completions", body)
    eventually(lambda: server.load() == (1, 0))
    connection.close()
    eventually(lambda: server.load() == (0, 0))
    assert server.metric("request_cancellations_total") == 1
    assert server.json("/v1/chat/completions", body)["timings"]["cache_n"] >= 64


def test_a_stream_flows_and_a_short_request_is_answered_while_a_long_prompt_is_prefilled(user, smol):
    server = user.serve(smol, "--nctx", 4096)
    with ThreadPoolExecutor() as pool:
        long = pool.submit(server.chat, asking("Who?", SYSTEM * 12), max_tokens=1)
        eventually(lambda: server.load() == (1, 0))
        assert server.chat("Count.", max_tokens=4, extra={"ignore_eos": True}).usage.completion_tokens == 4
        assert not long.done()


def test_a_salt_or_an_api_key_keeps_caches_apart_on_every_route(user, tiny):
    server = user.serve(tiny)

    def found(key, **extra):
        client = server.client.with_options(api_key=key)
        chat = client.chat.completions.create(
            model="", messages=asking("who"), max_tokens=1, extra_body=extra
        )
        text = client.completions.create(model="", prompt=SYSTEM, max_tokens=1, extra_body=extra)
        response = client.responses.create(model="", input=SYSTEM, max_output_tokens=1, extra_body=extra)
        return [cached(chat), cached(text), response.usage.input_tokens_details.cached_tokens]

    callers = [("a", {}), ("b", {}), ("a", {"cache_salt": "b"}), ("a", {"cache_salt": "c"})]
    for key, extra in callers:
        first = found(key, **extra)
        assert first[0] == 0 and max(first) < 5
    assert all(min(found(key, **extra)) >= len(SYSTEM) - 1 for key, extra in callers)


def test_a_prompt_that_has_left_the_cells_comes_back_from_memory(user, model):
    for memory, is_kept in [("0", False), ("8MiB", True)]:
        server = user.serve(model, "--parallel", 1, "--cache-disk", 0, "--cache-memory", memory)
        for system in (SYSTEM, "other " * 50, "third " * 50):
            ask(server, "who", system)
        count, text = ask(server, "why")
        assert (count > len(SYSTEM), text) == (is_kept, afresh(server, "why"))
        server.stop()
    assert not (user.data / "prefixes").exists()


@pytest.mark.parametrize("architecture", ["gemma3", "qwen35"])
def test_later_turns_are_cached_though_the_client_drops_the_reasoning(user, architecture):
    template = tiny_gguf.TURNS + "<think>"
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", architecture, template))
    messages, earlier = asking("who " * 20), 0
    for turn in range(3):
        reply = server.chat(messages, max_tokens=30)
        assert cached(reply) >= earlier - len("_assistant:<think>")
        fresh = server.say(messages, max_tokens=30, extra={"cache_salt": str(turn)})
        assert reply.choices[0].message.content == fresh
        messages += [{"role": "assistant", "content": fresh[20:]}, {"role": "user", "content": "go on " * 9}]
        earlier = reply.usage.prompt_tokens


def test_a_reused_prefix_outlasts_a_restart_and_one_that_was_used_once_never_reaches_the_disk(user, model):
    first = user.serve(model)
    ask(first, "who", "once " * 50)
    use_twice(first)
    first.stop()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in files(user)}
    assert (modes, stat.S_IMODE((user.data / "prefixes").stat().st_mode)) == ({0o600}, 0o700)

    second = user.serve(model)
    count, text = ask(second, "how")
    assert count > len(SYSTEM) and text == afresh(second, "how")
    assert ask(second, "who", "once " * 50)[0] < 20


def test_a_reused_prefix_outlasts_an_idle_unload_and_a_kill(user, tiny):
    server = user.serve(tiny, "--keepalive", 0)
    with ThreadPoolExecutor() as pool:
        # A reply under way keeps the engine loaded for the two.
        busy = server.chat("hi", stream=True, extra={"ignore_eos": True})
        list(pool.map(lambda question: ask(server, question), ["who", "why"]))
        busy.close()
    eventually(lambda: not server.engines())
    assert ask(server, "how")[0] > len(SYSTEM)

    killed, before = user.serve(tiny), files(user)
    use_twice(killed, "other " * 50)
    eventually(lambda: len(files(user)) > len(before))
    killed.process.kill()
    assert ask(user.serve(tiny), "how", "other " * 50)[0] > 300


def test_a_file_that_is_damaged_or_of_another_layout_or_model_is_a_miss(user):
    model = tiny_gguf.write(user.home / "m.gguf")
    first = user.serve(model)
    use_twice(first)
    expected = (0, afresh(first, "how"))
    first.stop()
    (file,) = files(user)
    saved = file.read_bytes()
    assert ask(user.serve(model, "--cache-type", "q8_0"), "how")[0] == 0
    assert ask(user.serve(model, "--cache-disk", 0), "how") == expected

    file.write_bytes(saved[:-999] + bytes([saved[-999] ^ 1]) + saved[-998:])
    server = user.serve(model)
    assert ask(server, "how") == expected
    assert f"{file}: it is damaged" in server.log.read_text() and not file.exists()

    file.write_bytes(saved)
    assert ask(user.serve(tiny_gguf.write(model, "qwen3")), "how")[0] == 0


def test_a_folder_that_cannot_be_written_costs_a_warning_alone(user, tiny):
    user.data.mkdir()
    (user.data / "prefixes").write_text("in the way")
    server = user.serve(tiny)
    use_twice(server)
    eventually(lambda: "cannot keep a prefix" in server.alive_log())
    assert ask(server, "how")[0] > len(SYSTEM)


def test_an_image_outlasts_a_restart_by_its_content(user):
    model = tiny_gguf.write(user.home / "m.gguf", "qwen35")
    projectors.write(user.home / "mmproj.gguf", "qwen2vl_merger")

    def look(server, seed, question, **extra):
        picture = {"role": "user", "content": [media.image(media.noise((224, 224), seed))]}
        reply = server.chat([picture, {"role": "user", "content": question}], max_tokens=8, extra=extra)
        return cached(reply), reply.choices[0].message.content

    first = user.serve(model)
    for question in ("who", "why"):
        look(first, 0, question)
    first.stop()
    second = user.serve(model)
    count, text = look(second, 0, "how")
    assert count > 64 and (0, text) == look(second, 0, "how", cache_salt="afresh")
    assert look(second, 1, "how")[0] == 0


def test_removing_a_model_removes_its_prefixes(user, smol):
    model, env = f"{checkpoints.SMOL}:Q8_0", {"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}
    server = user.serve(model, "--nctx", 512, env=env)
    use_twice(server)
    server.stop()
    assert files(user)
    user.run("rm", model)
    assert not files(user)


def test_memory_and_disk_level_off_under_200_distinct_long_prompts(user, tiny):
    # A prompt's state takes 0.3 MB, and one is larger than the memory for them.
    server = user.serve(tiny, "--cache-memory", "340kB", "--cache-disk", "4MB")
    engine, sizes = psutil.Process(server.engines()["tiny"]["pid"]), []
    for index in range(200):
        use_twice(server, f"{index} " + "abcdefghij" * (200 if index == 100 else 110))
        sizes.append(engine.memory_info().rss)
    server.stop()
    assert max(sizes[100:]) - max(sizes[:50]) < 8 * 2**20
    assert 2e6 < sum(file.stat().st_size for file in files(user)) <= 4e6
