"""The package's one error, and its warnings."""

import inspect
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

#: The file, the line and the globals of the program's call.
CallSite = tuple[str, int, dict[str, Any]]
#: A plain call sets this for its coroutine, which runs in another thread and so has no caller to find.
waiting_call: ContextVar[CallSite | None] = ContextVar("waiting_call", default=None)


class SnapserveError(RuntimeError):
    """A model could not be fetched or loaded, or a request was refused or failed.

    `code` is one of the HTTP API's, such as `context_length_exceeded`, or None.
    """

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


GenieXError = SnapserveError


def error_of(body: Mapping[str, Any]) -> SnapserveError:
    return SnapserveError(body["error"]["message"], body["error"].get("code"))


def call_site() -> CallSite:
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, frame.f_globals


def warn(message: str) -> None:
    """Says, at the line of the program that asked for it, that something was not done as it was asked."""
    file, line, names = waiting_call.get() or call_site()
    module, shown = names.get("__name__", "<string>"), names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(f"snapserve: {message}", UserWarning, file, line, module, shown)
