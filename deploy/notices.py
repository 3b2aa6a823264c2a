"""Prints the licences of a release's crates, given `cargo metadata` as input, and of the page's libraries."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "web/vendor"


def texts_of(files: Iterable[Path]) -> list[str]:
    return sorted({file.read_text(errors="replace").strip() for file in files if file.is_file()})


def crates() -> Iterator[tuple[str, list[str]]]:
    for crate in json.load(sys.stdin)["packages"]:
        if crate["source"]:
            folder = Path(crate["manifest_path"]).parent
            files = [*folder.glob("LICEN[SC]E*"), *folder.glob("*/LICEN[SC]E*"), *folder.glob("NOTICE*")]
            texts = texts_of(files) or [f"Under {crate['license']}; see {crate['repository']}"]
            yield f"{crate['name']} {crate['version']}", texts


def page_libraries() -> Iterator[tuple[str, list[str]]]:
    for line in (VENDOR / "packages.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            package, version, *_ = line.split()
            folder = VENDOR / package.removeprefix("@").split("/")[0]
            texts = texts_of(folder.glob("LICENSE*"))
            if not texts:
                sys.exit(f"{folder} has no licence; run deploy/vendor-web")
            yield f"{package} {version}", texts


def main() -> None:
    users: dict[str, list[str]] = {}
    for name, texts in [*crates(), *page_libraries()]:
        for text in texts:
            users.setdefault(text, []).append(name)
    for text, names in users.items():
        print(f"==== {', '.join(names)}\n\n{text}\n")


if __name__ == "__main__":
    main()
