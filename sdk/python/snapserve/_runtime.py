"""What holds for the whole process: the version, the log's level and the NPU's runtime."""

import importlib.metadata
import logging
import os

from ._blocking import wait_for
from ._errors import warn
from ._process import LOG, binary, chosen_variables, output_of
from ._server import close_all

try:
    __version__ = importlib.metadata.version("snapserve")
except importlib.metadata.PackageNotFoundError:
    # A checkout has no metadata, and a program that was frozen into one file may have none.
    __version__ = "unknown"

_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "none": logging.CRITICAL + 1,
}


def init() -> None:
    """Checks that the binary is installed. No other call needs this one first."""
    binary()


def deinit() -> None:
    """Closes every model that is still open."""
    close_all()


def version() -> str:
    """The binary's version. In a release's wheel it is the package's too."""
    return wait_for(output_of(["--version"])).split()[1]


def set_log_level(level: str) -> None:
    """Sets the logger `snapserve` to `trace`, `debug`, `info`, `warn`, `error` or `none`.

    Only the models that are loaded afterwards write more than `info`.
    """
    name = level.strip().lower()
    if name not in _LEVELS:
        warn(f"the log level `{level}` is ignored. The levels are {', '.join(_LEVELS)}")
        return
    LOG.setLevel(_LEVELS[name])
    chosen_variables["SNAPSERVE_LOG"] = name if name in ("trace", "debug") else "info"


def set_qairt_runtime_path(path: str | os.PathLike[str]) -> None:
    """Has models that are loaded from now on use this QAIRT SDK, or this folder with libGenie.

    An empty path goes back to the runtime that snapserve finds by itself.
    """
    if path:
        chosen_variables["GENIEX_QAIRT_LIB"] = os.path.abspath(path)
    else:
        chosen_variables.pop("GENIEX_QAIRT_LIB", None)


def get_qairt_runtime_path() -> str:
    """What `set_qairt_runtime_path` chose, or an empty string."""
    return chosen_variables.get("GENIEX_QAIRT_LIB", "")
