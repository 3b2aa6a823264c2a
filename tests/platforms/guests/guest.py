"""A user of another platform."""

import os
import signal
from pathlib import Path

from support.binary import User, eventually


class Guest(User):
    """`binary` and `cwd` are paths inside the root. The data directory is the platform's default."""

    stop_signal = signal.SIGTERM

    def __init__(self, root, scratch, binary, cwd, env):
        super().__init__(scratch, binary)
        self.root = root
        self.prefix = root.command(cwd)
        self.env = {"PATH": self.env["PATH"], "HF_ENDPOINT": self.env["HF_ENDPOINT"]} | env

    def kill(self, pid):
        """Ends a process by the number that the server gives for it."""
        os.kill(pid, signal.SIGKILL)

    def stop(self, server):
        """Stops it as Ctrl-C or a service manager would, and waits until no worker is left."""
        assert self.root.workers()
        server.process.send_signal(self.stop_signal)
        assert server.process.wait() == 0, server.log.read_text()
        eventually(lambda: not self.root.workers())

    def libraries(self):
        """The names of the files that the workers have mapped."""
        maps = "".join(Path(f"/proc/{worker.pid}/maps").read_text() for worker in self.root.workers())
        return {line.rpartition("/")[2] for line in maps.splitlines()}
