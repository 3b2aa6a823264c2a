"""The installed Python package under asyncio."""

import asyncio
import os
import threading

import pytest

from support import wheel
from support.binary import User, eventually
from support.wheel import ask, cancellations, engine


@pytest.fixture(scope="module")
def snapserve(archives):
    return wheel.package(archives)


@pytest.fixture(scope="module")
def model(snapserve, smol, tmp_path_factory):
    """It outlives the event loop that loaded it."""
    with wheel.acting_as(User(tmp_path_factory.mktemp("python"))):
        model = asyncio.run(snapserve.aio.AutoModelForCausalLM.from_pretrained(smol))
    yield model
    asyncio.run(model.close())


async def until(probe):
    return await asyncio.to_thread(eventually, probe)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_reply_and_a_stream_run_at_once(model):
    async def main():
        before = cancellations(model)
        endless = await model.generate("a", 8000, stream=True, ignore_eos=True)
        async with endless:
            prompt = await ask(model, "What is the capital of France?")
            whole, streamer = await asyncio.gather(
                model.generate(prompt, temperature=0), model.generate(prompt, temperature=0, stream=True)
            )
            pieces = [piece async for piece in streamer]
        assert "Paris" in whole.text and "".join(pieces) == streamer.output.text == whole.text
        assert endless.output.profile.stop_reason == "user"
        await until(lambda: cancellations(model) == before + 1)

    asyncio.run(main())


@pytest.mark.parametrize("prompt", ["1, 2, 3,", "Count the words. " * 2000], ids=["decode", "prefill"])
def test_cancelling_a_task_cancels_its_request(model, prompt):
    async def main():
        await until(lambda: not engine(model)["running"])
        before = cancellations(model)
        task = asyncio.create_task(model.generate(prompt, 8000, ignore_eos=True))
        await until(lambda: engine(model)["running"])
        await cancel(task)
        await until(lambda: cancellations(model) == before + 1)

    asyncio.run(main())


def test_cancelling_a_pull_ends_it_and_the_next_load_resumes(snapserve, user, hub, tiny):
    hub.add("org/tiny", {"tiny-F32.gguf": tiny.read_bytes()})
    ended = threading.Event()
    hub.faults = [lambda data, send: (send(data[:5000]), ended.wait())]
    load = snapserve.aio.AutoModelForCausalLM.from_pretrained

    async def main():
        task = asyncio.create_task(load("org/tiny"))
        await until(lambda: any(part.stat().st_size for part in user.data.rglob("*.part")))
        await cancel(task)
        await until(lambda: not wheel.commands("pull"))
        ended.set()
        assert await snapserve.aio.model_manager.list_models() == []
        async with await load("org/tiny") as model:
            assert (await model.generate("a", 3)).profile.quant == "F32"
        assert hub.downloads()[-1].headers["range"] == "bytes=5000-"

    with wheel.acting_as(user):
        asyncio.run(main())


def test_cancelling_a_load_ends_its_server(snapserve, user, tiny):
    # The server waits for ever to read this template.
    os.mkfifo(user.home / "template")
    before = wheel.commands("serve")

    async def main():
        load = snapserve.aio.AutoModelForCausalLM.from_pretrained
        task = asyncio.create_task(load(tiny, chat_template_path=user.home / "template"))
        await until(lambda: wheel.commands("serve") != before)
        await cancel(task)
        await until(lambda: wheel.commands("serve") == before)

    with wheel.acting_as(user):
        asyncio.run(main())


def test_the_plain_calls_work_within_a_running_loop_as_in_a_notebook(snapserve, user, tiny):
    async def main():
        with snapserve.AutoModelForCausalLM.from_pretrained(tiny) as model:
            return "".join(model.generate("a", 3, stream=True, temperature=0))

    with wheel.acting_as(user):
        assert len(asyncio.run(main())) == 3


def test_both_apis_have_the_same_names(snapserve):
    def names(owner):
        return {name for name in dir(owner) if not name.startswith("_")}

    aio = snapserve.aio
    assert set(aio.__all__) <= set(snapserve.__all__)
    assert aio.model_manager.__all__ == snapserve.model_manager.__all__
    for name in ("Model", "Tokenizer", "TextIteratorStreamer"):
        assert names(getattr(aio, name)) == names(getattr(snapserve, name))
