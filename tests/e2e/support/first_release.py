"""Records `reference/fc50262`, a data directory as that commit left it.

    python -m support.first_release BINARY

The binary must be a dynamic build with the `opencl` module, because only one with a module calibrates.
The files are kept as they were written, less the model and the locks.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from support import tiny_gguf
from support.binary import User, eventually
from support.hub import Hub

RECORDED = Path(__file__).parents[1] / "reference/fc50262"
# The names of some files depend on the model's path and time. On Linux this path is the same for every user.
DATA_DIR = "/proc/self/cwd/data"
MODIFIED = 1_700_000_000
PROMPT = [tiny_gguf.TOKENS.index(letter) for letter in "thequickbrownfoxjumpsoverthelazydogagain"]


def store_model(user, hub):
    hub.add("org/tiny", {"tiny-F32.gguf": tiny_gguf.write(user.home / "tiny.gguf").read_bytes()})
    user.run("pull", "org/tiny")
    (model,) = user.data.rglob("*.gguf")
    os.utime(model, (MODIFIED, MODIFIED))


def has_found_one_thread_faster(user):
    """That is a tuning which can be told from the default."""
    shutil.rmtree(user.data / "tuning", ignore_errors=True)
    user.serve("org/tiny").stop()
    return any(json.loads(file.read_text())["decode_threads"] == 1 for file in user.data.glob("tuning/*"))


def record(user, hub):
    user.env |= {"SNAPSERVE_DATA_DIR": DATA_DIR, "SNAPSERVE_COMPUTE": "cpu", "HF_ENDPOINT": hub.url}
    store_model(user, hub)
    eventually(lambda: has_found_one_thread_faster(user))
    server = user.serve("org/tiny")
    # A prefix is saved once a second request has used it.
    for last in PROMPT[:2]:
        server.json("/v1/completions", {"prompt": [*PROMPT, last], "max_tokens": 1})
    server.json("/bench", {"n_prompt": 8, "n_gen": 2, "warmup": 0, "repetitions": 1})
    server.stop()
    shutil.rmtree(RECORDED, ignore_errors=True)
    shutil.copytree(user.data, RECORDED, ignore=shutil.ignore_patterns("*.gguf", "*lock*"))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as home,
        contextlib.closing(User(Path(home), Path(sys.argv[1]).absolute())) as user,
        contextlib.closing(Hub()) as hub,
    ):
        record(user, hub)
