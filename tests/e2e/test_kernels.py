"""Our CPU kernels against ggml's on whole models, and the settings that an engine finds for itself."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest

from support import checkpoints, tiny_gguf

# The file's credit comes before its line of dashes. Each text has about 1,000 tokens.
BOOK = " ".join((Path(__file__).parent / "reference/alice.txt").read_text().partition("----")[2].split())
TEXTS = [BOOK[start : start + 4000] for start in range(0, 16_000, 4000)]


def engine_of(server):
    (engine,) = server.engines().values()
    return engine


def logprobs(server, texts=TEXTS):
    reply = server.json("/v1/completions", {"prompt": texts, "echo": True, "logprobs": 0, "max_tokens": 1})
    return np.concatenate([choice["logprobs"]["token_logprobs"][1:-1] for choice in reply["choices"]])


def perplexity(server):
    return np.exp(-np.mean(logprobs(server)))


def best_instructions(user):
    """The first that the refusal of an unknown one offers."""
    return re.search(r"takes auto, off, ([\w-]+)", user.fail("serve", "--kernels", "mmx"))[1]


def resident(server):
    status = Path(f"/proc/{engine_of(server)['pid']}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) << 10


@pytest.mark.parametrize("model", [f"{checkpoints.SMOL}:Q4_K_M", f"{checkpoints.SMOL}:IQ4_XS", "granite"])
def test_perplexity_is_at_most_half_a_percent_above_ggmls(user, granite, model):
    arguments = [granite if model == "granite" else model, "--nctx", 2048, "--kernels"]
    env = {"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}
    checkpoints.real(checkpoints.SMOL)
    ours, theirs = (logprobs(user.serve(*arguments, k, env=env)) for k in (best_instructions(user), "off"))
    # Rounding gives this sample's ratio a deviation of 0.2%. Much lower would mean that a token sees those
    # after it.
    assert (ours != theirs).any() and 0.985 < np.exp(np.mean(theirs - ours)) < 1.005
    # The spread of the differences is far steadier than their mean, and is 0.11 for SmolLM2. An error
    # that adds v to its square adds about v / 2 to the perplexity, so this notices a quarter of a percent.
    if model != "granite":
        assert np.std(theirs - ours) < 0.13


def test_a_real_mixture_is_imported_answers_and_scores_a_text_as_with_ggml(user):
    checkpoints.real(checkpoints.MIXTURE)
    arguments = [f"{checkpoints.MIXTURE}:Q4_0", "--nctx", 2048, "--kernels"]
    env = {"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}
    servers = [user.serve(*arguments, kernels, env=env) for kernels in (best_instructions(user), "off")]
    assert "Paris" in servers[0].say("What is the capital of France?")
    ours, theirs = (logprobs(server, TEXTS[:2]) for server in servers)
    # Rounding changes which experts some tokens get, so this sample's ratio has a deviation of 0.6%.
    assert 0 < np.std(theirs - ours) < 0.35 and 0.98 < np.exp(np.mean(theirs - ours)) < 1.02
    assert np.exp(-np.mean(ours)) < 10


@pytest.mark.parametrize("build", ["user", "machine"])
def test_each_build_uses_them_unless_told_not_to_and_keeps_no_second_copy(request, build, smol):
    user = request.getfixturevalue(build)
    ours, theirs = (user.serve(smol, "--nctx", 512, *more) for more in ([], ["--kernels", "OFF"]))
    assert engine_of(ours)["kernels"] and not engine_of(theirs)["kernels"]
    assert all("Paris" in server.say("What is the capital of France?") for server in (ours, theirs))
    a, b = (
        server.json("/v1/logits", {"input_ids": [1, 504, 3575], "top_n": 0})["rows"]
        for server in (ours, theirs)
    )
    assert 0 < np.std(np.subtract(a[2]["logits"], b[2]["logits"])) < 0.1 * np.std(b[2]["logits"])
    # The embeddings, which are the output layer too, are 29 MiB.
    assert resident(ours) < resident(theirs) + 15 * 2**20


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
@pytest.mark.parametrize("architecture", ["qwen3", "gemma3", "qwen35", "granitemoe"])
def test_every_kind_of_model_scores_prompts_that_share_a_batch_as_ggml_does(
    user, monkeypatch, architecture, cache_type
):
    monkeypatch.setattr(tiny_gguf, "WIDTH", 128)
    monkeypatch.setattr(tiny_gguf, "HEAD", 64)
    model = tiny_gguf.write(user.home / "m.gguf", architecture, quant=gguf.GGMLQuantizationType.Q5_0)

    def logits(kernels):
        server = user.serve(model, "--kernels", kernels, "--cache-type", cache_type)
        bodies = [
            {"input_ids": [261 + n * index % 26 for index in range(n)], "top_n": 0} for n in (3, 41, 150)
        ]
        with ThreadPoolExecutor(3) as pool:
            replies = pool.map(lambda body: server.json("/v1/logits", body), bodies)
        return np.array([row["logits"] for reply in replies for row in reply["rows"]])

    ours, theirs = logits(best_instructions(user)), logits("off")
    assert 0 < np.std(ours - theirs) < 0.1 * np.std(theirs)


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 1.5, "seed": 1}])
def test_a_reply_is_the_same_to_the_last_bit_whether_it_is_cached_or_drafted(user, smol, sampling):
    server = user.serve(smol, "--nctx", 512, "--threads", 2, "--kernels", best_instructions(user))

    def story(spec_type):
        fields = {"max_tokens": 60, "logprobs": True, "extra": {"spec_type": spec_type, "ignore_eos": True}}
        return server.chat("Write a long story about a lighthouse.", **fields, **sampling)

    fresh, cached, *drafted = map(story, ["none", "none", "auto", "auto", "auto", "auto"])
    assert fresh.timings["cache_n"] < cached.timings["cache_n"]
    assert drafted[-1].timings["draft_n_accepted"] > 30
    assert all(reply.choices == fresh.choices for reply in [cached, *drafted])


# No kernel of ours takes F32, so those models need a seed. A mixture's router is in F32 in any model.
@pytest.mark.parametrize(
    ("architecture", "quant"),
    [
        ("qwen3", "Q8_0"),
        ("gemma3", "Q8_0"),
        ("qwen35", "Q8_0"),
        ("granitemoe", "F16"),
        ("llama", "F32"),
        ("granitemoe", "F32"),
    ],
)
def test_logits_are_the_same_to_the_last_bit_on_any_threads_and_among_other_requests(
    user, monkeypatch, architecture, quant
):
    monkeypatch.setattr(tiny_gguf, "WIDTH", 256)
    monkeypatch.setattr(tiny_gguf, "HEAD", 128)
    model = tiny_gguf.write(user.home / "m.gguf", architecture, quant=gguf.GGMLQuantizationType[quant])
    seed = {"seed": 1} if quant == "F32" else {}
    prompts = ["".join(chr(97 + index * n % 26) for index in range(n)) for n in range(20, 140, 11)]

    def replies(threads, clients):
        server = user.serve(model, "--threads", threads, "--nctx", 512, "--kernels", best_instructions(user))
        bodies = [
            {"prompt": text, "max_tokens": len(text) // 2, "temperature": 0, "logprobs": 2} | seed
            for text in prompts
        ]
        if clients > 1:
            server.json("/v1/completions", {"prompt": prompts[:2], "max_tokens": 1})
        with ThreadPoolExecutor(clients) as pool:
            return [
                reply["choices"]
                for reply in pool.map(lambda body: server.json("/v1/completions", body), bodies)
            ]

    # The cache is small, so the crowd's cells are reused, and lie in no order.
    assert replies(1, 1) == replies(3, 4)


def test_a_greedy_reply_from_a_shortlist_is_that_of_the_whole_output_layer(user, granite):
    server = user.serve(
        granite, "--nctx", 512, "--kernels", best_instructions(user), env={"SNAPSERVE_LOG": "debug"}
    )
    questions = [
        "Explain at length how tides work.",
        "Write a long story about a lighthouse.",
        "Who was Ada Lovelace?",
    ]
    # A request for log-probabilities needs every logit.
    whole = [
        server.say(question, max_tokens=96, logprobs=True, extra={"spec_type": "none"})
        for question in questions
    ]
    assert "shortlist" not in server.alive_log()
    for spec_type in ("none", "auto"):
        assert [
            server.say(question, max_tokens=96, extra={"spec_type": spec_type}) for question in questions
        ] == whole
        assert "now read a shortlist" in server.alive_log()


def test_a_q8_0_cache_takes_less_memory_and_answers_as_well(user, smol):
    half, full = (user.serve(smol, "--nctx", 8192, "--cache-type", kind) for kind in ("Q8_0", "f16"))
    # The cache is 180 MiB at F16.
    assert engine_of(full)["memory_bytes"] - engine_of(half)["memory_bytes"] > 80 * 2**20
    assert perplexity(half) == pytest.approx(perplexity(full), rel=0.02)


def test_a_cache_is_not_resident_before_it_is_used(user, smol):
    small, large = (user.serve(smol, "--nctx", n) for n in (512, 8192))
    assert engine_of(large)["memory_bytes"] - engine_of(small)["memory_bytes"] > 160 * 2**20
    assert large.say("Hello", max_tokens=8) == small.say("Hello", max_tokens=8)
    assert resident(large) - resident(small) < 30 * 2**20


def test_a_stored_tuning_is_used_and_an_impossible_one_is_found_again(user, smol):
    def tuning():
        engine = engine_of(server := user.serve(smol, "--nctx", 512, "--threads", 1))
        assert "Paris" in server.say("Be brief, please. " * 20 + "What is the capital of France?")
        return engine["decode_threads"], engine["batch"]

    # With `--threads` there is nothing to try, so a tuning is stored however busy the machine is.
    tuning()
    (file,) = user.data.glob("tuning/*.json")
    assert json.loads(file.read_text()).keys() == {"version", "decode_threads", "batch"}
    file.write_text('{"version": 1, "decode_threads": 1, "batch": 24}')
    assert tuning() == (1, 24)
    file.write_text('{"version": 1, "decode_threads": 0, "batch": 24}')
    assert tuning() in [(1, 128), (1, 256)]


def test_a_benchmark_reports_the_threads_that_each_phase_ran_on(user, smol):
    def report():
        server = user.serve(smol, "--nctx", 512, "--threads", 2)
        return server.json("/bench", {"n_prompt": 16, "n_gen": 4, "warmup": 0, "repetitions": 1})["params"]

    report()
    (file,) = user.data.glob("tuning/*.json")
    file.write_text('{"version": 1, "decode_threads": 1, "batch": 24}')
    params = report()
    assert params["n_threads"] == 1 < params["n_threads_batch"]
