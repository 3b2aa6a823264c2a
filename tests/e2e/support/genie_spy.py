"""Has a user's snapserve reach the real libGenie through genie_spy.cpp."""

import json
from pathlib import Path

from support import bundle
from support.dynamic import compile_library


def build(path):
    source = Path(__file__).with_suffix(".cpp").read_text()
    folder = Path(bundle.LIBRARY).parent
    return compile_library(
        path, source, f"-L{folder}", f"-Wl,-rpath,{folder}", "-Wl,--no-as-needed", "-lGenie"
    )


class Spy:
    def __init__(self, user, library):
        user.env["SNAPSERVE_QAIRT_LIB"] = str(library)
        self.log = user.home / "genie.calls"
        self.hold = user.home / "genie.hold"

    def calls(self, kind):
        """What each call of this kind was given, since the last `forget`."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [given for call, given in map(json.loads, lines) if call == kind]

    def forget(self):
        self.log.unlink()
