"""Runs the binary, reads what it prints, and passes its log on to Python's."""

import asyncio
import collections
import contextlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._errors import SnapserveError, error_of

_BUNDLED = Path(__file__).parent / "bin" / ("snapserve.exe" if sys.platform == "win32" else "snapserve")
LOG = logging.getLogger("snapserve")
_LEVELS = {"ERROR": logging.ERROR, "WARN": logging.WARNING, "INFO": logging.INFO}
# The server's log is in JSON. The other commands write a time, a level and a message.
_TEXT_RECORD = re.compile(r"\S+Z +(?P<level>[A-Z]+) (?P<message>.*)")

#: What calls such as `set_log_level` have chosen, as variables of the processes that start from now on.
chosen_variables: dict[str, str] = {}


def environment() -> dict[str, str]:
    variables = dict(os.environ)
    # The binary looks for the NPU's runtime among this Python's packages, even if it was not activated.
    variables.setdefault("VIRTUAL_ENV", sys.prefix)
    variables |= chosen_variables
    for_geniex = variables.pop("GENIEX_QAIRT_LIB", "")
    if "GENIEX_QAIRT_LIB" in chosen_variables or not variables.get("SNAPSERVE_QAIRT_LIB"):
        _choose_qairt(for_geniex, variables)
    return variables


def _choose_qairt(path: str, variables: dict[str, str]) -> None:
    """GenieX takes an SDK's root or a folder of libraries, and the binary has a variable for each."""
    if path and Path(path, "lib").is_dir():
        variables.pop("SNAPSERVE_QAIRT_LIB", None)
        variables["QAIRT_SDK_ROOT"] = path
    elif path:
        variables["SNAPSERVE_QAIRT_LIB"] = path


def binary() -> str:
    """The wheel's own binary. A package that was installed from source has none, and uses the one on PATH."""
    found = str(_BUNDLED) if _BUNDLED.is_file() else shutil.which("snapserve")
    if found is None:
        raise SnapserveError("the `snapserve` program is not on PATH. Install it, or a release's wheel")
    return found


class Process:
    """A run of the binary.

    Threads read its pipes, because asyncio's own subprocesses end with their event loop, and do not work on
    the loop that Jupyter uses on Windows.
    """

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        # A terminal's Ctrl-C is for the caller, who may only mean to stop one reply.
        apart: dict[str, Any]
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NO_WINDOW}
        else:
            apart = {"start_new_session": True}
        self._popen = subprocess.Popen(
            [binary(), *arguments],
            env={**environment(), **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **apart,
        )
        self._parent = os.getpid()
        self._complaint: collections.deque[str] = collections.deque(maxlen=20)
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()

    async def line(self) -> bytes:
        """The next line of its output, or none once it has ended well. If it failed, this raises."""
        line = await self._lines.get()
        if line.startswith(b'{"error"'):
            raise error_of(json.loads(line))
        if not line and self._popen.returncode != 0:
            # What follows the first paragraph is advice on using the command line.
            complaint = "\n".join(self._complaint).rpartition("error: ")[2].partition("\n\n")[0]
            raise SnapserveError(complaint or f"snapserve ended with status {self._popen.returncode}")
        return line

    def stop(self) -> None:
        """Lets a server end in good order, and waits for that."""
        if os.getpid() != self._parent:
            return
        self._close_input()
        # A fork of this process may hold the pipe open too.
        if sys.platform != "win32":
            self._popen.terminate()
        try:
            self._popen.wait(timeout=15)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        """Ends it at once, unless it has ended."""
        self._close_input()
        self._popen.kill()

    def _close_input(self) -> None:
        assert self._popen.stdin
        self._popen.stdin.close()

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        def deliver(line: bytes) -> None:
            # A server may outlive the loop that started it.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(self._lines.put_nowait, line)

        relay = threading.Thread(target=self._relay_log, daemon=True)
        relay.start()
        assert self._popen.stdout
        with self._popen.stdout as output:
            for line in output:
                deliver(line)
        relay.join()
        self._popen.wait()
        deliver(b"")

    def _relay_log(self) -> None:
        assert self._popen.stderr
        with self._popen.stderr as log:
            for line in log:
                text = line.decode(errors="replace").rstrip()
                try:
                    record = _TEXT_RECORD.match(text) or json.loads(text)
                    level, message = _LEVELS.get(record["level"], logging.DEBUG), record["message"]
                except (ValueError, KeyError, TypeError):
                    level, message = logging.DEBUG, text
                    self._complaint.append(text)
                LOG.log(level, "%s", message)


async def output_of(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end. Cancelling the task ends the command."""
    process = Process(arguments, variables or {})
    try:
        lines = []
        while line := await process.line():
            lines.append(line)
        return b"".join(lines).decode()
    finally:
        process.kill()
