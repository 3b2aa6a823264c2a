"""Counts the JSON schemas in a folder that a running server takes, as formats and as strict tools.

Each goes to the route that renders a chat, which prepares its grammar and runs no model.
"""

import argparse
import json
import re
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def outcome(url: str, fields: dict[str, object]) -> tuple[str, str]:
    """How the request fared, and the server's reason if it was not enforced whole."""
    body = json.dumps({"messages": [{"role": "user", "content": "?"}]} | fields).encode()
    try:
        with LOOPBACK.open(f"{url}/v1/chat/completions/render", body) as reply:
            warnings = json.load(reply).get("warnings")
            return ("checked at the end", warnings[0]) if warnings else ("enforced", "")
    except urllib.error.HTTPError as refusal:
        return "refused", json.load(refusal)["error"]["message"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of a server that was started with one model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every so many schemas")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.json"))[:: arguments.every]
    for use in ("format", "strict tool"):
        outcomes: Counter[str] = Counter()
        reasons: Counter[str] = Counter()
        for path in paths:
            schema = json.loads(path.read_bytes())
            tool = {"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}
            as_tool: dict[str, object] = {"tools": [tool], "tool_choice": "required"}
            kind, reason = outcome(arguments.url, {"json_schema": schema} if use == "format" else as_tool)
            outcomes[kind] += 1
            if kind == "refused":
                reasons[re.sub(r"\s+", " ", reason.split(": ", 1)[-1])[:60]] += 1
        shares = ", ".join(f"{count / len(paths):.1%} {kind}" for kind, count in outcomes.most_common())
        print(f"{len(paths)} schemas, each as a {use}: {shares}")
        for reason, count in reasons.most_common(12):
            print(f"  {count:4} {reason}", flush=True)


if __name__ == "__main__":
    main()
