"""The package's one error, and its warnings."""

import warnings
from collections.abc import Mapping
from typing import Any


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


def warn(message: str) -> None:
    """Says that something was not done as it was asked."""
    warnings.warn(f"snapserve: {message}", stacklevel=2)
