"""`snapserve bench`: geniex-bench's flags, lines and files."""

import json
import re
import statistics

import pytest

from support import bundle, media, projectors, tiny_gguf

SHORT = ["-p", 16, "-n", 4, "-r", 1, "--no-warmup"]
OK = (
    r"\[ok  \] (.+)  plugin=(\w+) device=(\S+) ngl=(-?\d+) "
    r"ttft=(\d+\.\d)ms prefill=\d+\.\dtps decode=\d+\.\dtps gen=(\d+) tok"
)
KEYS = {
    "": "schema_version cell_id plugin device device_id model_path model_size_bytes "
    "qairt_version llama_cpp_version",
    "params": "warmup repetitions n_prompt n_gen temperature seed n_ctx n_threads n_gpu_layers",
    "run": "run_idx ttft_us media_us prompt_time_us decode_time_us prompt_tokens gen_tokens "
    "prefill_tps decode_tps stop_reason",
    "agg": "ttft_ms prefill_tps decode_tps gen_tokens prompt_tokens media_ms",
}


def bench(user, *arguments, status=0, env=None):
    """What it printed, to both outputs, and its JSON."""
    process = user.start("bench", *arguments, "--output-json", "out/report.json", env=env)
    out, errors = process.communicate()
    assert process.returncode == status, errors
    return out, errors, json.loads((user.home / "out/report.json").read_text())


def test_the_defaults_the_line_the_json_and_the_table_are_geniex_benchs(user, tiny):
    # Left to itself, an engine may find that so small a model decodes faster on fewer threads, and say so.
    out, _, report = bench(
        user, "--plugin", "llama_cpp", "--device", "cpu", "-m", tiny, "-t", 1, "--output-md", "t.md"
    )
    ttft = [run["ttft_us"] / 1e3 for run in report["runs"]]
    assert re.fullmatch(OK + "\n", out).groups() == (
        "cell",
        "llama_cpp",
        "cpu",
        "0",
        f"{statistics.median(ttft):.1f}",
        "128",
    )
    for name, keys in KEYS.items():
        assert set(keys.split()) <= set({"": report, "run": report["runs"][0]}.get(name) or report[name])
    defaults = {"warmup": 1, "repetitions": 5, "n_prompt": 512, "n_gen": 128, "temperature": 0, "seed": 42}
    assert report["schema_version"] == "4" and defaults.items() <= report["params"].items()
    spread = {name: getattr(statistics, name)(ttft) for name in ("median", "mean", "stdev")}
    assert report["agg"]["ttft_ms"] == pytest.approx(spread | {"min": min(ttft), "max": max(ttft)})
    heading, _, row = (user.home / "t.md").read_text().splitlines()
    assert heading.startswith("| Model | Size | Backend | Device | ngl | Test | TTFT (ms) | Media enc (ms) |")
    assert f"| llama_cpp | cpu | 0 | pp512+tg128 | {spread['median']:.1f} ± {spread['stdev']:.1f} |" in row
    assert user.serve().json("/bench")["reports"] == [report]


def test_sweeps_make_a_cell_each_and_end_with_a_recommendation(user, tiny):
    out, _, reports = bench(
        user, "-m", tiny, *SHORT, "-c", 300, "-ngl", 0, "-t", "1,2", "-d", "0,200", "--cell-id", "s"
    )
    settings = [
        [report["params"][key] for key in ("n_threads", "n_depth", "n_prompt", "n_ctx")] for report in reports
    ]
    assert settings == [[threads, depth, 16, 300] for threads in (1, 2) for depth in (0, 200)]
    assert re.findall(r"\[run \] (.*)", out) == ["s-t1-d0", "s-t1-d200", "s-t2-d0", "s-t2-d200"]
    assert re.findall(r"\[best\] (\w+): s-t\d-d0 \(tiny on cpu", out) == ["prefill", "decode"]
    _, _, reports = bench(user, "-m", tiny, *SHORT, "--concurrency", "1,12")
    assert [report["agg"]["gen_tokens"]["median"] for report in reports] == [4, 48]


def test_a_matrix_goes_on_after_each_kind_of_failure_and_exits_with_1(user, tiny, smol):
    (user.home / "broken.gguf").write_text("GGUF")
    rows = [
        "# id, plugin, device, model",
        f"../a|<b>\tLLAMA_CPP\tCPU\t{tiny}",
        "\t\t\t",
        "short\tqairt",
        f"absent\tllama_cpp\tnpu\t{tiny}",
        f"plugin\tqairt\tnpu\t{tiny}",
        "broken\t\t\tbroken.gguf",
        "missing\t\t\tmissing.gguf",
        f"last\tllama_cpp\tauto\t{smol}",
        f"LAST\t\t\t{tiny}",
    ]
    (user.home / "m.tsv").write_text("\r\n".join(rows), "utf-16")
    flags = ["--matrix-file", "m.tsv", "--output-json-dir", "cells", "--output-md", "t.md"]
    out, errors, reports = bench(user, *SHORT, *flags, status=1)
    assert (
        [line[0] for line in re.findall(OK, out)] == [r["cell_id"] for r in reports] == ["../a|<b>", "last"]
    )
    assert sorted(path.name for path in (user.home / "cells").iterdir()) == [".._a__b_.json", "last.json"]
    causes = [
        "line 4: need at least 4",
        "not available",
        "is for the plugin llama_cpp",
        "broken.gguf",
        "missing.gguf",
        "has this id",
    ]
    for cause, line in zip(causes, re.findall("ERROR: .*", errors), strict=True):
        assert cause in line
    assert "[warn] the cells differ in quantisation" in errors and "6 of 8 cells failed" in errors
    table = (user.home / "t.md").read_text()
    assert table.count("Failed: ") == 6 and "differ in quantisation" in table and "<b>" not in table


def test_accuracy_prints_what_the_server_would_complete_for_each_prompt(user, smol, server):
    prompts = ["The capital of France is", "1, 2, 3,\n4, 5,"]
    (user.home / "p.txt").write_text("\ufeff" + "\n\n---\n".join(prompts) + "\n---\n", newline="\r\n")
    out, _, reports = bench(user, "-m", smol, "-c", 512, "--prompt-file", "p.txt", "--accuracy", "-n", 5)
    for prompt, printed in zip(prompts, re.split(r"\[sep \] prompt [12]/2", out)[1:], strict=True):
        text = server.json("/v1/completions", {"prompt": prompt, "max_tokens": 5, "temperature": 0})[
            "choices"
        ][0]["text"]
        assert re.findall(r"\[gen \] (.*)", printed) == text.splitlines()
    assert [(report["params"]["warmup"], len(report["runs"])) for report in reports] == [(0, 1)] * 2


def test_logits_are_reported_for_every_position_or_the_last(user, tiny):
    out, _, every = bench(user, "-m", tiny, "-p", 6, "--logits", "--logits-top-n", 3)
    assert out.endswith(
        f"ngl=0 logits n_rows=6 vocab={every['vocab_size']} top_n=3 (rows truncated to top_n)\n"
    )
    assert (every["schema_version"], [len(row) for row in every["rows"]]) == ("logits-1", [3] * 6)
    _, _, last = bench(user, "-m", tiny, "-p", 6, "--logits", "--logits-last-only", "--logits-top-n", 0)
    (row,) = last["rows"]
    assert max(row, key=lambda pair: pair[1]) == pytest.approx(every["rows"][-1][0], abs=0.01)
    assert (len(row), last["all_positions"], last["truncated_to_top_n"]) == (last["vocab_size"], False, False)


def test_a_draft_model_is_used_only_when_a_flag_names_it(user, tiny):
    (user.home / "s.toml").write_text(f"draft_model = '{tiny}'")
    _, errors, report = bench(user, "-m", tiny, *SHORT, "--config", "s.toml")
    assert "[spec]" not in errors and "spec_type" not in report["params"]
    _, errors, report = bench(
        user,
        "-m",
        tiny,
        "-r",
        1,
        "--no-warmup",
        "--spec-type",
        "draft-simple",
        "--draft-model",
        tiny,
        "--draft-tokens",
        4,
    )
    assert re.search(r"\[spec\] draft acceptance = \d\.\d{5} \(\d+ accepted / \d+ generated\)", errors)
    assert [report["params"][key] for key in ("spec_type", "draft_model", "draft_tokens")] == [
        "draft-simple",
        str(tiny),
        4,
    ]


def test_an_images_encoding_is_timed_apart_from_the_prefill(user):
    model = tiny_gguf.write(user.home / "m.gguf")
    (user.home / "elsewhere").mkdir()
    projectors.write(user.home / "elsewhere/p.gguf", "qwen2vl_merger")
    media.noise((224, 224)).save(user.home / "a.png")
    _, _, report = bench(
        user, "-m", model, "-n", 4, "-r", 2, "--image", "a.png", "--mmproj-path", "elsewhere/p.gguf"
    )
    for run in report["runs"]:
        assert run["prompt_tokens"] > 64 and run["media_us"] > 0
        assert run["ttft_us"] == pytest.approx(run["media_us"] + run["prompt_time_us"], abs=2)
    assert "no encoder" in user.fail("bench", "-m", model, "--image", "a.png")


def test_a_bundle_has_its_true_and_its_padded_prompt_length(user, npu_bundle):
    flags = [
        "--plugin",
        "qairt",
        "--device",
        "npu",
        "-ngl",
        -1,
        "--tokenizer-path",
        npu_bundle / "tokenizer.json",
    ]
    length = bundle.PREFILL + 3
    out, errors, report = bench(
        user, "-m", npu_bundle, *flags, "-p", length, *SHORT[2:], env={"SNAPSERVE_QAIRT_LIB": bundle.LIBRARY}
    )
    (run,) = report["runs"]
    assert (run["prompt_tokens"], run["padded_prompt_tokens"]) == (length, 2 * bundle.PREFILL)
    assert run["padded_prefill_tps"] / run["prefill_tps"] == pytest.approx(2 * bundle.PREFILL / length)
    assert "plugin=qairt device=npu" in out and f"{length} prompt tokens are padded" in errors


def test_devices_are_compared_and_a_split_is_measured(machine, tiny):
    machine.add_rpc()
    out, _, reports = bench(
        machine, "-m", tiny, *SHORT, "--device", "cpu", "--device", "gpu", "--device", "gpu+cpu"
    )
    assert [line[2] for line in re.findall(OK, out)] == ["cpu", "gpu(id=RPC0)", "gpu+cpu(id=RPC0)"]
    assert [report["memory"] is None for report in reports] == [False, True, False]


@pytest.mark.parametrize("flags", [[], ["-m", "m", "-r", 0], ["-m", "m", "--no-reset-between-runs"]])
def test_bad_usage_exits_with_2(user, flags):
    assert user.start("bench", *flags).wait() == 2
