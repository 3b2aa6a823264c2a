"""Prints the licences of the crates that a release is built from, given `cargo metadata` as input."""

import json
import sys
from pathlib import Path


def main() -> None:
    users: dict[str, list[str]] = {}
    for crate in json.load(sys.stdin)["packages"]:
        if crate["source"]:
            folder = Path(crate["manifest_path"]).parent
            files = [*folder.glob("LICEN[SC]E*"), *folder.glob("*/LICEN[SC]E*"), *folder.glob("NOTICE*")]
            texts = {file.read_text(errors="replace").strip() for file in files if file.is_file()}
            for text in sorted(texts) or [f"Under {crate['license']}; see {crate['repository']}"]:
                users.setdefault(text, []).append(f"{crate['name']} {crate['version']}")
    for text, crates in users.items():
        print(f"==== {', '.join(crates)}\n\n{text}\n")


if __name__ == "__main__":
    main()
