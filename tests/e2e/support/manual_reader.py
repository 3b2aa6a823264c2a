"""Follows a page as a reader would: types its blocks in order, in an empty home with snapserve installed."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from support import checkpoints, manual_replies, needs
from support.binary import User, eventually, spare_port

PORT = "18181"
DEFAULT_MODEL = f"{checkpoints.GRANITE}:Q8_0"
# A command that starts a server, with the lines that continue it.
SERVE = re.compile(r"^((?:\w+=\S* )*(?:\./)?snapserve serve\b(?:.*\\\n)*.*)$", re.MULTILINE)
NEEDS_SERVER = re.compile(rf"{PORT}|snapserve (run|ps|show|load|stop)\b")


class Reader:
    def __init__(self, home):
        user = User(home)
        self.home, self.data, self.port = home, user.data, str(spare_port())
        (home / "bin").mkdir()
        for link in ("snapserve", "bin/snapserve"):
            (home / link).symlink_to(user.binary)
        (home / "examples").symlink_to(needs.ROOT / "examples")
        # Otherwise curl succeeds whatever the server answers.
        (home / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
        self.env = user.env | {
            "PATH": os.pathsep.join([str(home / "bin"), str(Path(sys.executable).parent), user.env["PATH"]]),
            "PWD": str(home),
            "PYTHONPATH": str(needs.ROOT / "sdk/python"),
            "HF_HUB_CACHE": str(checkpoints.HUB_CACHE),
            "SNAPSERVE_HOST": f"127.0.0.1:{self.port}",
        }
        self.out, self.errors = home / ".stdout", home / ".stderr"
        self.processes, self.server, self.python, self.statuses = [], None, None, None

    def follow(self, block):
        """What went wrong with the block, if anything."""
        for file in (self.out, self.errors):
            file.write_text("")
        run = {"sh": self.run_shell, "python": self.run_python, "toml": self.keep_settings}[block.language]
        status = run(block.code)
        output, errors = self.out.read_text(), self.errors.read_text()

        shown = block.reply.code if block.reply else ""
        shows_error = re.search(r'^error: |"error":', shown, re.MULTILINE)
        fault = None
        if bool(status) != bool(shows_error):
            fault = f"the block ended with status {status}"
        elif re.search(r'"warnings":\s*\[\s*"', output) and "warnings" not in shown:
            fault = "the reply has warnings that the page does not show"
        elif block.reply:
            # A terminal shows both streams, but a program reads JSON from one.
            seen = output if block.reply.language == "json" else output + errors
            fault = manual_replies.difference(block.reply, seen.replace(self.port, PORT))
        return fault and f"{fault}\n{output[-2000:]}\n{errors[-2000:]}"

    def start(self, command, log=None, **options):
        options = {"stdin": subprocess.DEVNULL, "env": self.env, "cwd": self.env["PWD"]} | options
        with (log or self.out).open("a") as out, (log or self.errors).open("a") as errors:
            process = subprocess.Popen(command, stdout=out, stderr=errors, start_new_session=True, **options)
        self.processes.append(process)
        return process

    def serve(self, command):
        """Stops the page's last server, as Ctrl-C would, and waits until this one is ready."""
        if self.server and self.server.poll() is None:
            os.killpg(self.server.pid, signal.SIGTERM)
            self.server.wait()
        log = self.home / f".server-{len(self.processes)}.log"
        self.server = self.start(["bash", "-c", "exec env " + command.replace(PORT, self.port)], log)
        eventually(lambda: self.server.poll() is not None or re.search(r'[ "]ready\b', log.read_text()), 600)
        with self.errors.open("a") as errors:
            errors.write(log.read_text())
        return self.server.poll() or 0

    def prepare(self, code):
        """The code with the port that is in use, and a server on that port if the code calls one."""
        if self.server is None and NEEDS_SERVER.search(code):
            assert self.serve(f"snapserve serve {DEFAULT_MODEL}") == 0, self.errors.read_text()
        return code.replace(PORT, self.port)

    def run_shell(self, code):
        kept = self.home / ".environment"
        for index, part in enumerate(SERVE.split(code)):
            if index % 2:
                status = self.serve(part)
            else:
                # Later blocks keep this one's variables and working folder.
                script = f"set -aeuo pipefail\n{self.prepare(part)}\nenv -0 >'{kept}'"
                status = self.start(["bash", "-c", script]).wait()
                if status == 0:
                    self.env = dict(entry.split("=", 1) for entry in kept.read_text().split("\0") if entry)
            if status:
                return status
        return 0

    def run_python(self, code):
        code = self.prepare(code)
        if self.python is None:
            reading, writing = os.pipe()
            command = [sys.executable, "-uP", Path(__file__).with_name("manual_python.py"), str(writing)]
            self.python = self.start(command, stdin=subprocess.PIPE, pass_fds=[writing], text=True)
            os.close(writing)
            self.statuses = os.fdopen(reading)
        print(json.dumps([code, self.env]), file=self.python.stdin, flush=True)
        return int(self.statuses.readline() or 1)

    def keep_settings(self, code):
        """Later blocks find the settings in snapserve.toml."""
        (self.home / "snapserve.toml").write_text(code.replace(PORT, self.port))
        return self.start(["snapserve", "list", "--config", self.home / "snapserve.toml"]).wait()

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if self.python:
            self.python.stdin.close()
            self.statuses.close()
