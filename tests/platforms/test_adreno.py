"""A whole model on ggml's Adreno kernels, which Intel's OpenCL runtime compiles for this CPU."""

import contextlib
import re

import numpy as np
import pytest
from tokenizers import Tokenizer

from guests import journey, supplies
from support import checkpoints, needs
from support.binary import User, eventually, text_of
from support.dynamic import compile_library

TEXT = "The capital of France is Paris. The capital of Italy is Rome. The capital of Spain is"


@pytest.fixture(scope="module", params=["Q4_0", "Q8_0"])
def machine(request, tmp_path_factory):
    """A user of the dynamic build who has an Adreno, and the real model at one quantisation."""
    needs.provide("dynamic")
    home = tmp_path_factory.mktemp("adreno")
    runtime = supplies.tool("intel-opencl") / "lib"
    stand_in = compile_library(home / "adreno.so", (supplies.STAND_INS / "adreno.cpp").read_text())
    with contextlib.closing(User(home, needs.DYNAMIC / "snapserve")) as user:
        user.quant = request.param
        user.model = f"{checkpoints.SMOL}:{user.quant}"
        with journey.hub_with_the_model() as hub:
            user.run("pull", user.model, env={"HF_ENDPOINT": hub.url})
        user.env |= {
            "LD_PRELOAD": f"{stand_in} libOpenCL.so.1",
            "LD_LIBRARY_PATH": str(runtime),
            "OCL_ICD_FILENAMES": str(runtime / "libintelocl.so"),
            "GGML_OPENCL_KERNEL_CACHE_DIR": "0",
            "ADRENO_RECORDS": str(home),
        }
        yield user


@pytest.fixture(scope="module")
def server(machine):
    server = machine.serve(machine.model, "--compute", "gpu", *journey.SETTINGS, wait=False)
    # Its kernels are compiled meanwhile.
    eventually(server.is_ready, 900)
    return server


@pytest.mark.parametrize("compute", ["gpu", "hybrid"])
def test_the_model_passes_its_canary_and_answers_on_adrenos_own_kernels(machine, server, compute):
    chunks = list(server.chat(journey.QUESTION, stream=True, max_tokens=8, extra={"compute": compute}))
    assert "Paris" in text_of(chunks)
    # An engine on an accelerator is ready only once it has passed the canary.
    (engine,) = server.json("/v1/engines")["data"]
    assert (engine["device"], engine["accelerators"], engine["ngl"]) == ("gpu", ["GPUOpenCL"], -1)
    assert not [operation for operation in engine["cpu_fallbacks"] if "MUL_MAT" in operation]
    used = (machine.home / "kernels").read_text()
    for kind in ("gemm", "gemv"):
        assert f"{kind}_noshuffle_{machine.quant.lower()}" in used


def test_its_logits_are_close_to_the_cpus(server):
    tokenizer = Tokenizer.from_file(str(checkpoints.real(checkpoints.SMOL) / "tokenizer.json"))
    request = {"input_ids": tokenizer.encode(TEXT).ids, "top_n": 0}
    on_gpu, on_cpu = (
        np.array([row["logits"] for row in server.json("/v1/logits", request | {"compute": compute})["rows"]])
        for compute in ("gpu", "cpu")
    )
    deviation = ((on_gpu - on_cpu).std(axis=1) / on_cpu.std(axis=1)).max()
    print(f"the worst row's logits differ by {deviation:.1%} of their spread")
    assert 0 < deviation < 0.1
    assert tokenizer.decode([on_gpu[-1].argmax()]) == tokenizer.decode([on_cpu[-1].argmax()]) == " Madrid"


def test_no_kernel_has_the_code_that_some_adreno_compilers_reject(machine, server):
    sources = (machine.home / "sources").read_text()
    assert "kernel_cpy_f32_f32_pack" in sources
    assert not re.search(
        r"^\s*int (\w+) = get_local_size\(0\);\s*int \w+ = min\(\w+, \1\)", sources, re.MULTILINE
    )
