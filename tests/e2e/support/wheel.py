"""The release's wheel, installed in a virtual environment of its own."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
from unittest import mock

import httpx
import psutil


@functools.cache
def install(archives):
    """Gives the environment's folder."""
    venv = archives.with_name(f"{archives.name}-venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *archives.glob("*.whl")], check=True)
    return venv


def package(archives):
    """The installed package, imported into this process."""
    (packages,) = install(archives).glob("lib/*/site-packages")
    if str(packages) not in sys.path:
        sys.path.append(str(packages))
    snapserve = importlib.import_module("snapserve")
    assert snapserve.__file__.startswith(str(packages))
    return snapserve


def acting_as(user):
    """A context in which this process, and so the package, has the user's variables."""
    return mock.patch.dict(os.environ, user.env, clear=True)


def ask(model, question, **options):
    """A prompt of one turn. From a model of `snapserve.aio`, it must be awaited."""
    return model.tokenizer.apply_chat_template([{"role": "user", "content": question}], **options)


def engine(model):
    """What the model's private server says of its engine."""
    headers = {"Authorization": f"Bearer {model.api_key}"}
    (only,) = httpx.get(f"{model.base_url}/engines", headers=headers, trust_env=False).json()["data"]
    return only


def commands(name):
    """The runs of `snapserve NAME` that this process has started, and that have not ended."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.cmdline()[1:2] == [name]:
                found.append(child)
    return found
