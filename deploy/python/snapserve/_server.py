"""A private server on loopback, which ends when it is closed or this process does."""

import http.client
import json
import logging
import os
import secrets
import subprocess
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

BINARY = Path(__file__).parent / "bin/snapserve"
_LOG = logging.getLogger("snapserve")


class SnapserveError(RuntimeError):
    """A model could not be loaded, or a request was refused or failed. `code` is the HTTP API's."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Server:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        """Returns once the model is loaded."""
        self._key = secrets.token_hex()
        own = {"SNAPSERVE_API_KEY": self._key, "SNAPSERVE_LOG": "info", "SNAPSERVE_LOG_FORMAT": "json"}
        flags = ["--host=127.0.0.1:0", "--https=false", "--keepalive=-1", "--drain-timeout=0"]
        # A keyword argument that is misspelt is an error, as anywhere in Python.
        flags.append("--strict-fields")
        process = subprocess.Popen(
            [BINARY, "serve", "--until-input-closes", *flags, *arguments],
            env={**os.environ, **environment, **own},
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A terminal's Ctrl-C is for the caller, who may only mean to stop one reply.
            start_new_session=True,
        )
        self.close = weakref.finalize(self, _stop, process)
        host: Future[str] = Future()
        threading.Thread(target=_relay, args=(process.stderr, host), daemon=True).start()
        try:
            self._host = host.result()
        except BaseException:
            self.close()
            raise

    def post(self, path: str, fields: Mapping[str, Any]) -> http.client.HTTPResponse:
        """The response owns its connection, so closing it cancels the request."""
        if not self.close.alive:
            raise SnapserveError("the model has been closed")
        headers = {"Authorization": f"Bearer {self._key}", "Connection": "close"}
        connection = http.client.HTTPConnection(self._host)
        try:
            connection.request("POST", path, json.dumps(fields), headers)
            response = connection.getresponse()
        except (OSError, http.client.HTTPException) as cause:
            raise SnapserveError(f"the model's server does not answer: {cause}") from cause
        if response.status != 200:
            with response:
                raise error_of(json.load(response))
        return response


def error_of(body: Mapping[str, Any]) -> SnapserveError:
    return SnapserveError(body["error"]["message"], body["error"]["code"])


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.stdin.close()
    try:
        process.wait(timeout=15)
    except subprocess.TimeoutExpired:
        # A fork of this process holds the pipe open.
        process.kill()
        process.wait()


def _relay(log: IO[bytes], host: Future[str]) -> None:
    """Passes the server's log on to Python's, and settles `host` when it is ready or has ended."""
    address, plain, message = "", [], ""
    with log:
        for line in log:
            try:
                record = json.loads(line)
                message, level = record["message"], logging.getLevelName(record["level"])
            except (ValueError, KeyError, TypeError):
                plain.append(line.decode(errors="replace"))
                continue
            _LOG.log(level if isinstance(level, int) else logging.DEBUG, "%s", message)
            if message.startswith("listening on "):
                address = message.rpartition("/")[2]
            elif message.startswith("ready: "):
                host.set_result(address)
    if not host.done():
        host.set_exception(SnapserveError(message or "".join(plain).strip()))
