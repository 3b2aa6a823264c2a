"""Waits for coroutines, which run on one event loop in a thread of its own.

That works from any thread, even one that runs a loop itself, as a notebook's does.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from ._errors import call_site, waiting_call

P = ParamSpec("P")
T = TypeVar("T")


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="snapserve", daemon=True)
        self.loop = asyncio.new_event_loop()

    def run(self) -> None:
        self.loop.run_forever()


# A fork has none of its parent's threads, so these are kept by process id.
_threads: dict[int, _LoopThread] = {}
_starting = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    pid = os.getpid()
    if pid not in _threads:
        with _starting:
            if pid not in _threads:
                thread = _LoopThread()
                thread.start()
                _threads[pid] = thread
    return _threads[pid].loop


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Gives the coroutine's result. Ctrl-C cancels it."""
    if isinstance(threading.current_thread(), _LoopThread):
        coroutine.close()
        raise RuntimeError("a progress callback cannot call snapserve, which is waiting for it to return")
    context = contextvars.copy_context()
    context.run(waiting_call.set, call_site())
    future = context.run(asyncio.run_coroutine_threadsafe, coroutine, _loop())
    try:
        # On Windows, Ctrl-C does not interrupt a wait that has no time limit.
        while not future.done():
            concurrent.futures.wait([future], timeout=0.1)
        return future.result()
    finally:
        future.cancel()


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The same function, with its signature and its documentation, as one that waits for its result."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        return wait_for(function(*arguments, **keywords))

    return call
