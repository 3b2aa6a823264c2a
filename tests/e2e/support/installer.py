"""Runs an install script against a release that is served on loopback."""

import functools
import os
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def run(release, command, env):
    """The command runs in the release's folder, which has the scripts."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=release)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {
            "PATH": os.environ["PATH"],
            "SNAPSERVE_RELEASE_URL": f"http://127.0.0.1:{server.server_port}",
        } | env
        try:
            return subprocess.run(command, cwd=release, env=env, capture_output=True, text=True, check=False)
        finally:
            server.shutdown()
