"""The binary's commands for models: what is stored, what a hub offers, and pulling."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import SnapserveError
from ._process import Process, output_of
from ._progress import FileProgress, ProgressCallback

#: The short names that GenieX has.
ALIASES = {"qwen3": "ggml-org/Qwen3-1.7B-GGUF:Q4_K_M"}


@dataclass(frozen=True)
class Stored:
    """One precision of a model, in snapserve's store or in another program's."""

    id: str
    name: str
    precision: str | None
    runtime: str
    kind: str
    size: int
    path: str
    projector: str | None


def split_precision(model: str) -> tuple[str, str | None]:
    name, colon, precision = model.rpartition(":")
    # The colon of a URL or of a drive has a path after it.
    if not colon or "/" in precision or "\\" in precision:
        return model, None
    return name, precision


def with_precision(model: str, precision: str | None) -> str:
    return f"{split_precision(model)[0]}:{precision}" if precision else model


def without_alias(model: str) -> str:
    name, precision = split_precision(model)
    return with_precision(ALIASES[name.lower()], precision) if name.lower() in ALIASES else model


def token_variables(hf_token: str | None) -> dict[str, str]:
    """A token goes in the environment, where other users cannot see it."""
    return {"HF_TOKEN": hf_token, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"} if hf_token else {}


async def listing(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> Any:
    return json.loads(await output_of(["list", "--format=json", *arguments], variables))


async def stored(model: str | None = None, flags: Sequence[str] = ()) -> list[Stored]:
    """All stored models, or those that `model` names, the best first."""
    rows = await listing([*flags, *(["--", model] if model is not None else [])])
    # Ollama's `qwen3` comes before the alias, as it does for the command.
    if model and not rows and without_alias(model) != model:
        return await stored(without_alias(model), flags)
    keys = ("id", "name", "quant", "runtime", "kind", "size", "path", "projector")
    return [Stored(*(row[key] for key in keys)) for row in rows]


async def pull(
    model: str, flags: Sequence[str], hf_token: str | None, on_progress: ProgressCallback | None
) -> str:
    """Gives the id under which the model is stored. A cancelled pull keeps what it has, to resume from."""
    process = Process(["pull", "--format=json", *flags, "--", model], token_variables(hf_token))
    files: dict[str, FileProgress] = {}
    stored_id = None
    try:
        while line := await process.line():
            event = json.loads(line)
            if event["status"] == "done":
                stored_id = str(event["id"])
            before, files = files, _progress_after(event, files)
            if on_progress and files != before and on_progress(list(files.values())) is False:
                raise SnapserveError(f"the pull of {model} was cancelled", "pull_cancelled")
    finally:
        process.kill()
    if stored_id is None:
        raise SnapserveError(f"the pull of {model} ended before the model was stored", "pull_failed")
    return stored_id


def _progress_after(event: Mapping[str, Any], files: Mapping[str, FileProgress]) -> dict[str, FileProgress]:
    """Files come one after another and are reported only now and then, so all but the event's are whole."""
    after = {
        name: FileProgress(name, max(file.downloaded_bytes, file.total_bytes), file.total_bytes)
        for name, file in files.items()
    }
    if name := event.get("file"):
        after[name] = FileProgress(name, event["completed_bytes"], event.get("total_bytes") or -1)
    return after
