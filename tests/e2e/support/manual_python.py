"""Runs a page's Python blocks in one namespace. Each comes as a line of JSON, and gets a status back."""

import json
import os
import sys
import traceback

if __name__ == "__main__":
    requests, statuses = os.fdopen(os.dup(0)), os.fdopen(int(sys.argv[1]), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Blocks run as the main module, where libraries look for the classes that they define.
    namespace = sys.modules["__main__"] = type(sys)("__main__")
    for line in requests:
        code, environment = json.loads(line)
        os.environ.update(environment)
        status = 0
        try:
            exec(code, vars(namespace))  # noqa: S102
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            status = 1
        print(status, file=statuses, flush=True)
