"""The `snapserve` command: the binary in this package."""

import os
import sys

from ._server import BINARY


def main() -> None:
    os.execv(BINARY, ["snapserve", *sys.argv[1:]])


if __name__ == "__main__":
    main()
