"""A private server on loopback, which ends when it is closed or this process does."""

import contextlib
import json
import secrets
import ssl
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any

import httpx

from ._errors import SnapserveError, error_of, warn
from ._process import Process

# The server has no TLS. This context only saves httpx from reading the system's certificates.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_servers: "weakref.WeakSet[Server]" = weakref.WeakSet()


class Server:
    def __init__(self, process: Process, url: str, key: str, admin_key: str) -> None:
        self.url = url
        self.key = key
        # Only the package's own key may have the server read and write files.
        self._admin_key = admin_key
        self.close = weakref.finalize(self, process.stop)
        _servers.add(self)

    @classmethod
    async def start(cls, model: str, flags: list[str], variables: Mapping[str, str]) -> "Server":
        """Returns once the model is loaded."""
        key, admin_key = secrets.token_hex(), secrets.token_hex()
        own = {"SNAPSERVE_API_KEY": key, "SNAPSERVE_ADMIN_KEY": admin_key, "SNAPSERVE_LOG_FORMAT": "json"}
        process = Process(["serve", "--handshake", *flags, "--", model], {**variables, **own})
        try:
            handshake = await process.line()
            if not handshake:
                raise SnapserveError(f"the server was stopped before it had loaded {model}")
            return cls(process, json.loads(handshake)["url"], key, admin_key)
        except BaseException:
            process.kill()
            raise

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """Posts the body, or without one gets the path, and gives the reply."""
        async with self._request(path, body) as response:
            reply = json.loads(await response.aread())
        for warning in reply.get("warnings", ()):
            warn(warning)
        return reply

    async def stream(self, path: str, body: Mapping[str, Any], deliver: Callable[[Any], None]) -> None:
        """Delivers None once the request is accepted, and then each event."""
        async with self._request(path, body) as response:
            deliver(None)
            # `aiter_lines` would also split at U+2028 and its like, which a reply may contain.
            unfinished = b""
            async for data in response.aiter_bytes():
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        deliver(json.loads(line.removeprefix(b"data: ")))

    @contextlib.asynccontextmanager
    async def _request(self, path: str, body: Mapping[str, Any] | None) -> AsyncIterator[httpx.Response]:
        """Each request has a connection of its own, so any event loop may make it and leaving cancels it."""
        if not self.close.alive:
            raise SnapserveError("the model has been closed")
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        headers = {"Authorization": f"Bearer {self._admin_key}"}
        with self._explaining_faults():
            async with (
                httpx.AsyncClient(trust_env=False, timeout=None, verify=_NO_CERTIFICATES) as client,
                client.stream(method, self.url + path, content=content, headers=headers) as response,
            ):
                if response.is_error:
                    raise error_of(json.loads(await response.aread()))
                yield response

    @contextlib.contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as cause:
            if not self.close.alive:
                raise SnapserveError("the model has been closed") from cause
            raise SnapserveError(f"the model's server does not answer: {cause!r}") from cause


def close_all() -> None:
    for server in list(_servers):
        server.close()
