"""Where the builds and downloads are kept, and how a test gets one that may not be there yet."""

import contextlib
import functools
import importlib
import os
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
CACHE = Path(os.environ["SNAPSERVE_TEST_CACHE"])
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = Path(os.environ.get("SNAPSERVE_TEST_BINARY") or TARGET / "debug/snapserve")
DYNAMIC = Path(os.environ.get("SNAPSERVE_TEST_DYNAMIC") or TARGET / "tested")

# Under pytest this lets a build's progress through to the terminal.
uncaptured = contextlib.nullcontext


@functools.cache
def provide(thing, by="tests/provide"):
    """Has that script install or build it. The test's time limit stands still meanwhile."""
    seconds_left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        with uncaptured():
            subprocess.run([ROOT / by, thing], check=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, seconds_left)
    importlib.invalidate_caches()


def template(name):
    """One of the real chat templates that llama.cpp collects."""
    provide("templates")
    return (CACHE / f"templates/{name}.jinja").read_text()
