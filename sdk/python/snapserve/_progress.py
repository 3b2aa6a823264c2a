"""The progress of a download, and the bars that show it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FileProgress:
    file_name: str
    downloaded_bytes: int
    #: -1 if it is not known.
    total_bytes: int


#: It is given every file so far, and cancels the download by returning False.
ProgressCallback = Callable[[list[FileProgress]], bool | None]


class Bars:
    """A bar for each file, in a terminal or a notebook. Elsewhere it prints nothing."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}

    def __call__(self, files: list[FileProgress]) -> None:
        # In a notebook the import loads widgets, or warns that there are none, so it waits for a download.
        from tqdm.auto import tqdm

        for file in files:
            if file.file_name not in self._bars:
                self._bars[file.file_name] = tqdm(
                    desc=file.file_name,
                    initial=file.downloaded_bytes,
                    total=file.total_bytes if file.total_bytes >= 0 else None,
                    unit="B",
                    unit_scale=True,
                    disable=None,
                )
            bar = self._bars[file.file_name]
            bar.update(file.downloaded_bytes - bar.n)

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()
