"""The `snapserve` command, which is the binary in this package."""

import os
import signal
import subprocess
import sys

from ._process import binary, environment


def main() -> None:
    if sys.platform == "win32":
        # Windows cannot replace a process. Ctrl-C reaches the binary too, which decides what it means.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([binary(), *sys.argv[1:]], env=environment()))
    else:
        os.execve(binary(), ["snapserve", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
