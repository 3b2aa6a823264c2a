"""The copies of weights in the kernels' layout, from which a model is mapped."""

import os
import shutil
import stat

import gguf
import pytest

from support import checkpoints, tiny_gguf

QUESTION = "What is the capital of France?"


@pytest.fixture(autouse=True)
def default_budget(user):
    del user.env["SNAPSERVE_PACKED_DISK"]


def copies(user):
    return sorted(user.data.glob("packed/*.weights"))


def answer(server):
    return server.chat(QUESTION, max_tokens=12, logprobs=True).choices


def write(path, architecture="llama", **options):
    return tiny_gguf.write(path, architecture, quant=gguf.GGMLQuantizationType.Q8_0, **options)


def test_a_model_is_mapped_from_one_private_copy_and_answers_as_without_it(user, smol):
    first = user.serve(smol, "--nctx", 512)
    (copy,) = copies(user)
    inode = copy.stat().st_ino
    second = user.serve(smol, "--nctx", 512)
    unmapped = user.serve(smol, "--nctx", 512, "--packed-disk", 0)
    assert answer(first) == answer(second) == answer(unmapped)
    assert copies(user) == [copy] and copy.stat().st_ino == inode
    assert stat.S_IMODE(copy.parent.stat().st_mode) == 0o700

    def private(server):
        return sum(region.anonymous for region in server.worker("smol").memory_maps())

    # The weights are 136 MiB.
    assert max(private(first), private(second)) < private(unmapped) - 120 * 2**20


@pytest.mark.parametrize("architecture", ["gemma3", "qwen35", "granitemoe"])
def test_every_kind_of_model_answers_the_same_from_its_copy(user, architecture):
    model = write(user.home / "m.gguf", architecture)
    assert answer(user.serve(model)) == answer(user.serve(model, "--packed-disk", 0))
    assert len(copies(user)) == 1


def test_a_copy_that_is_cut_short_or_of_other_weights_is_made_again(user):
    model = write(user.home / "m.gguf")
    before = answer(server := user.serve(model))
    server.stop()
    (copy,) = copies(user)
    os.truncate(copy, 100)
    assert answer(user.serve(model)) == before

    # Another model takes its place, with the same size and time.
    old = model.stat()
    write(model, two_letters=True)
    os.utime(model, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert model.stat().st_size == old.st_size
    assert before != answer(user.serve(model)) == answer(user.serve(model, "--packed-disk", 0))
    assert len(copies(user)) == 1 and not copy.exists()


def test_the_copy_used_longest_ago_makes_room_and_a_model_that_cannot_have_one_is_served(user):
    a, b, c = (write(user.home / f"{name}.gguf") for name in "abc")
    user.serve(a).stop()
    (kept,) = copies(user)
    budget = ["--packed-disk", 2 * kept.stat().st_size]
    for model in (b, a, c):
        user.serve(model, *budget).stop()
    assert len(copies(user)) == 2 and kept.exists()

    server = user.serve(b, "--packed-disk", 1000)
    assert answer(server) and "larger than --packed-disk" in server.alive_log()
    shutil.rmtree(user.data / "packed")
    (user.data / "packed").write_text("in the way")
    server = user.serve(b)
    assert answer(server) and "its packed weights are not kept" in server.alive_log()


def test_removing_a_model_removes_its_copy(user):
    checkpoints.real(checkpoints.SMOL)
    user.serve(checkpoints.SMOL, "--nctx", 512, env={"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}).stop()
    assert copies(user)
    user.run("rm", checkpoints.SMOL)
    assert not copies(user)
