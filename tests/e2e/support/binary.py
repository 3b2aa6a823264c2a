"""Runs the real binary as a user with an empty home would."""

import http.client
import json
import os
import re
import socket
import subprocess
import time

import openai
import psutil
from prometheus_client.parser import text_string_to_metric_families

from support import needs

# Nothing listens on this port, so a test that should not need a hub fails if it does.
NO_HUB = "http://127.0.0.1:1"


def eventually(probe, seconds=120):
    """Waits for a true value. The limit only ends a hang: no test measures speed."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def spare_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class User:
    def __init__(self, home, binary=None):
        if binary is None:
            needs.provide("binary")
        self.home = home
        self.binary = binary or needs.BINARY
        # What goes before the binary in a command, such as an emulator.
        self.prefix = []
        self.data = home / "data"
        kept = {k: v for k, v in os.environ.items() if k == "PATH" or k.startswith("SSL_CERT")}
        self.env = kept | {"HOME": str(home), "SNAPSERVE_DATA_DIR": str(self.data), "HF_ENDPOINT": NO_HUB}
        # A packed copy of its models for every test would fill the disk.
        self.env["SNAPSERVE_PACKED_DISK"] = "0"
        self.processes = []

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE} | options
        command = [*self.prefix, self.binary, *map(str, arguments)]
        process = subprocess.Popen(command, env=self.env | (env or {}), cwd=self.home, text=True, **options)
        self.processes.append(process)
        return process

    def run(self, *arguments, env=None, typed=""):
        """The output of a command that must succeed."""
        process = self.start(*arguments, env=env)
        out, errors = process.communicate(typed)
        assert process.returncode == 0, errors
        return out

    def fail(self, *arguments, env=None):
        """The complaint of a command that must fail."""
        process = self.start(*arguments, env=env)
        _, errors = process.communicate()
        assert process.returncode == 1, errors
        return errors

    def stored(self):
        return {model["id"]: model for model in json.loads(self.run("list", "--format", "json"))}

    def serve(self, *arguments, env=None, wait=True):
        server = Server(self, arguments, env)
        if wait:
            eventually(server.is_ready)
        return server

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Server:
    def __init__(self, user, arguments, env):
        self.log = user.home / f"server-{len(user.processes)}.log"
        with self.log.open("w") as log:
            self.process = user.start("serve", "--host", "127.0.0.1:0", *arguments, env=env, stderr=log)
        self.host = eventually(lambda: re.search(r"listening on https?://([\d.:]+)", self.alive_log()))[1]
        # Strict: every body and chunk must fit the SDK's own types.
        self.client = openai.OpenAI(
            base_url=f"http://{self.host}/v1", api_key="none", max_retries=0, _strict_response_validation=True
        )

    def alive_log(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.log.read_text()

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0

    def is_ready(self):
        self.alive_log()
        return self.request("GET", "/ready").status == 200

    def send(self, method, path, body=None, headers=None):
        """Sends a request, and gives the connection without waiting for the answer."""
        connection = http.client.HTTPConnection(self.host)
        # With the SDK's key, so that both share a cache.
        headers = {"Authorization": f"Bearer {self.client.api_key}"} if headers is None else headers
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        return connection

    def request(self, method, path, body=None, headers=None):
        return self.send(method, path, body, headers).getresponse()

    def endless(self, stream=True, text="Count.", model="smol"):
        """The connection of a request that runs for minutes."""
        body = {"messages": [{"role": "user", "content": text}], "ignore_eos": True, "stream": stream}
        return self.send("POST", "/v1/chat/completions", body | {"model": model})

    def json(self, path, body=None):
        response = self.request("GET" if body is None else "POST", path, body)
        assert response.status == 200, response.read()
        return json.load(response)

    def refusal(self, path, body):
        response = self.request("POST", path, body)
        assert response.status == 400, response.read()
        return json.load(response)["error"]

    def engines(self):
        return {engine["model"]: engine for engine in self.json("/v1/engines")["data"]}

    def worker(self, model):
        """The process of its engine, once that is ready."""
        engine = eventually(lambda: (e := self.engines().get(model)) and e["state"] == "ready" and e)
        return psutil.Process(engine["pid"])

    def load(self):
        """How many requests run, and how many wait."""
        return tuple(sum(engine[key] for engine in self.engines().values()) for key in ("running", "waiting"))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics").read().decode())
        samples = [s for family in families for s in family.samples if s.name == f"snapserve_{name}"]
        (value,) = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return value

    def chat(self, messages, model="", extra=None, **fields):
        """Greedy unless told otherwise. With no model, the server's only one answers."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        fields = {"temperature": 0} | fields
        return self.client.chat.completions.create(model=model, messages=messages, extra_body=extra, **fields)

    def say(self, messages, **fields):
        return self.chat(messages, **fields).choices[0].message.content


def complaint(response):
    """The status, the code and the message of an error."""
    error = json.load(response)["error"]
    return response.status, error["code"], error["message"]


def text_of(stream):
    return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)
