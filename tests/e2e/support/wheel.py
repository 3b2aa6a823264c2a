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
from prometheus_client.parser import text_string_to_metric_families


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


def get(model, path):
    """Asks the model's private server."""
    headers = {"Authorization": f"Bearer {model.api_key}"}
    return httpx.get(model.base_url.removesuffix("/v1") + path, headers=headers, trust_env=False)


def engine(model):
    (only,) = get(model, "/v1/engines").json()["data"]
    return only


def cancellations(model):
    families = text_string_to_metric_families(get(model, "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == "snapserve_request_cancellations_total")


def commands(name):
    """The runs of `snapserve NAME` that this process has started, and that have not ended."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.cmdline()[1:2] == [name]:
                found.append(child)
    return found
