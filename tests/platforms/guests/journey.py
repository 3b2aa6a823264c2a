"""What a user does on every platform, from the first pull to stopping the server."""

import contextlib

from support import checkpoints
from support.binary import eventually, text_of
from support.hub import Hub

MODEL = f"{checkpoints.SMOL}:Q8_0"
# Without a system message the template adds a longer one, and every token is slow under an emulator.
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital of France?"}]
SETTINGS = ("--nctx", 256, "--parallel", 1, "--step-timeout", 600)


@contextlib.contextmanager
def hub_with_the_model(tls=None):
    with contextlib.closing(Hub(tls)) as hub:
        hub.add_folder(checkpoints.SMOL, checkpoints.real(checkpoints.SMOL))
        yield hub


def pull(guest):
    """The platform's own binary downloads the checkpoint and converts it."""
    with hub_with_the_model() as hub:
        guest.run("pull", MODEL, env={"HF_ENDPOINT": hub.url})
    return guest.stored()[MODEL]


def serve(guest):
    return guest.serve(MODEL, *SETTINGS)


def answer(server):
    return text_of(server.chat(QUESTION, stream=True, max_tokens=8))


def use_and_stop(guest, server):
    """Chats, runs a benchmark, loses a worker, and stops."""
    first = answer(server)
    assert "Paris" in first

    report = server.json("/bench", {"model": MODEL, "n_prompt": 8, "n_gen": 3, "repetitions": 1, "warmup": 0})
    assert [(run["prompt_tokens"], run["gen_tokens"]) for run in report["runs"]] == [(8, 3)]

    killed = server.engines()[MODEL]["pid"]
    guest.kill(killed)
    eventually(lambda: server.engines()[MODEL]["pid"] != killed)
    assert answer(server) == first

    guest.stop(server)
