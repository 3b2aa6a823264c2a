"""A reply as it comes."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

from .._errors import SnapserveError
from .._output import GenerateOutput, Reply
from .._server import Server


class TextIteratorStreamer(AsyncIterator[str]):
    """The pieces of a reply's text.

    The reply is cancelled by `cancel`, by cancelling a task that waits for a piece, by leaving an
    `async with`, and by dropping the streamer.
    """

    def __init__(self, server: Server, path: str, body: Mapping[str, Any], reply: Reply) -> None:
        # A task of its own reads the response, so that a cancellation need not wait for the next piece.
        # That task must not refer to the streamer, which could then never be dropped.
        events: asyncio.Queue[Any] = asyncio.Queue()
        reader = asyncio.create_task(server.stream(path, body, events.put_nowait))
        reader.add_done_callback(lambda reader: events.put_nowait(_why_it_ended(reader)))
        self._events = events
        self._reply = reply
        self._stop_reading = weakref.finalize(self, _cancel, reader)
        self._error: BaseException | None = None

    @classmethod
    async def _open(
        cls, server: Server, path: str, body: Mapping[str, Any], reply: Reply
    ) -> "TextIteratorStreamer":
        """Returns once the server has accepted the request, and raises if it refuses it."""
        streamer = cls(server, path, body, reply)
        await streamer._advance()
        return streamer

    @property
    def output(self) -> GenerateOutput | None:
        """The whole reply, once it has been read to its end or cancelled."""
        return self._reply.output

    def cancel(self) -> None:
        """Ends the reply at once, even during its prefill. Any thread may call it."""
        self._reply.cancel()
        self._stop_reading()

    async def __anext__(self) -> str:
        while self.output is None:
            if text := await self._advance():
                return text
        raise StopAsyncIteration

    async def __aenter__(self) -> "TextIteratorStreamer":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    async def _advance(self) -> str:
        """Takes one event, and gives its text."""
        if self._error:
            raise self._error
        try:
            event = await self._events.get()
            if event is None or self.output is not None:
                return ""
            if isinstance(event, BaseException):
                raise event
            return self._reply.take(event)
        except asyncio.CancelledError:
            self.cancel()
            raise
        except Exception as error:
            self._error = error
            self._stop_reading()
            raise


def _why_it_ended(reader: "asyncio.Task[None]") -> BaseException:
    """The error for a streamer that still expects events."""
    error = None if reader.cancelled() else reader.exception()
    return error or SnapserveError("the reply was cut off")


def _cancel(reader: "asyncio.Task[None]") -> None:
    # A loop that has been closed has cancelled its tasks.
    with contextlib.suppress(RuntimeError):
        reader.get_loop().call_soon_threadsafe(reader.cancel)
