"""Pulls, lists and removes models, in the store that the `snapserve` command uses too."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from .. import _store
from .._errors import SnapserveError, warn
from .._process import chosen_variables, output_of
from .._progress import FileProgress, ProgressCallback
from .._records import ChipsetInfo, HubModel, ModelDetail, ModelPaths, ModelQuery, PrecisionCandidate
from .._settings import StrPath, flags_of
from .._store import Stored, split_precision, with_precision, without_alias

__all__ = [
    "GENIEX_HUB_AIHUB",
    "GENIEX_HUB_AUTO",
    "GENIEX_HUB_DOCKER",
    "GENIEX_HUB_HUGGINGFACE",
    "GENIEX_HUB_LOCALFS",
    "GENIEX_HUB_MODELSCOPE",
    "ChipsetInfo",
    "FileProgress",
    "HubModel",
    "ModelDetail",
    "ModelPaths",
    "ModelQuery",
    "PrecisionCandidate",
    "ProgressCallback",
    "clean",
    "deinit",
    "detect_chipset",
    "ensure_cached",
    "get_detailed",
    "get_paths",
    "get_type",
    "init",
    "last_error_message",
    "list_chipsets",
    "list_detailed",
    "list_hub_models",
    "list_models",
    "pull",
    "query",
    "remove",
    "resolve_alias",
    "resolve_effective_hub",
    "set_type",
]

# GenieX's numbers for the hubs.
GENIEX_HUB_AUTO = 0
GENIEX_HUB_HUGGINGFACE = 1
GENIEX_HUB_MODELSCOPE = 2
GENIEX_HUB_AIHUB = 3
GENIEX_HUB_DOCKER = 5
GENIEX_HUB_LOCALFS = 127
_HUBS = {
    "auto": GENIEX_HUB_AUTO,
    "hf": GENIEX_HUB_HUGGINGFACE,
    "huggingface": GENIEX_HUB_HUGGINGFACE,
    "modelscope": GENIEX_HUB_MODELSCOPE,
    "aihub": GENIEX_HUB_AIHUB,
    "docker": GENIEX_HUB_DOCKER,
    "dockerhub": GENIEX_HUB_DOCKER,
    "local": GENIEX_HUB_LOCALFS,
    "localfs": GENIEX_HUB_LOCALFS,
}
_last_error: str | None = None


def init(data_dir: StrPath | None = None) -> None:
    """Chooses the store for every later call, `from_pretrained` included. No call needs this one first."""
    if data_dir:
        chosen_variables["SNAPSERVE_DATA_DIR"] = os.path.abspath(data_dir)


def deinit() -> None:
    """Goes back to the usual store."""
    chosen_variables.pop("SNAPSERVE_DATA_DIR", None)


def last_error_message() -> str | None:
    """The message of the last `SnapserveError` that this module raised, in any thread."""
    return _last_error


@contextlib.contextmanager
def _noting_errors() -> Iterator[None]:
    global _last_error
    try:
        yield
    except SnapserveError as error:
        _last_error = str(error)
        raise


def resolve_alias(alias: str) -> str:
    """The model that one of GenieX's short names stands for."""
    with _noting_errors():
        if alias.lower() not in _store.ALIASES:
            known = ", ".join(_store.ALIASES)
            raise SnapserveError(f"`{alias}` is no alias. The aliases are: {known}", "model_not_found")
    return _store.ALIASES[alias.lower()]


def resolve_effective_hub(model_name: str, hub: str | int = "auto") -> int:
    """GenieX's number for the hub. `auto` stays 0, unless the name is on Docker Hub."""
    number = _HUBS.get(hub.lower()) if isinstance(hub, str) else hub
    if number is None or number not in _HUBS.values():
        raise ValueError(f"`{hub}` is no hub. The hubs are {', '.join(_HUBS)}")
    host = model_name.rpartition("://")[2].partition("/")[0].lower()
    is_dockers = host in ("docker.io", "index.docker.io", "registry-1.docker.io", "hub.docker.com")
    return GENIEX_HUB_DOCKER if number == GENIEX_HUB_AUTO and is_dockers else number


def _source(model_name: str, hub: str | int, local_path: StrPath | None, display_name: str | None) -> str:
    """What the command calls the model. To it, the name alone says where a model comes from."""
    number = resolve_effective_hub(model_name, hub)
    name, precision = split_precision(without_alias(model_name))
    if number != GENIEX_HUB_AUTO and (number == GENIEX_HUB_LOCALFS) != bool(local_path):
        raise ValueError('`local_path` and `hub="localfs"` go together')
    if local_path:
        name = os.path.abspath(local_path)
    elif number == GENIEX_HUB_AIHUB or (display_name and number == GENIEX_HUB_AUTO):
        name = f"qualcomm/{display_name or name.rpartition('/')[2]}"
    elif number == GENIEX_HUB_DOCKER and resolve_effective_hub(name) != GENIEX_HUB_DOCKER:
        name = f"docker.io/{name}"
    elif number == GENIEX_HUB_MODELSCOPE and "modelscope.cn/" not in name:
        name = f"modelscope.cn/{name}"
    elif number == GENIEX_HUB_HUGGINGFACE and name.lower().startswith("qualcomm/"):
        name = f"https://huggingface.co/{name}"
    return f"{name}:{precision}" if precision else name


async def _pull(
    model_name: str,
    hub: str | int,
    local_path: StrPath | None,
    hf_token: str | None,
    on_progress: ProgressCallback | None,
    chipset: str | None = None,
    display_name: str | None = None,
) -> Stored:
    source = _source(model_name, hub, local_path, display_name)
    flags = flags_of({"chipset": chipset, "name": split_precision(model_name)[0] if local_path else None})
    with _noting_errors():
        stored_id = await _store.pull(source, flags, hf_token, on_progress)
    return (await _require(stored_id))[0]


async def _require(model_name: str) -> list[Stored]:
    with _noting_errors():
        if found := await _store.stored(model_name):
            return found
        raise SnapserveError(f"`{model_name}` is not stored", "model_not_found")


def _check_type(model_type: str) -> str:
    if model_type.lower() not in ("llm", "vlm"):
        raise ValueError(f"`model_type` is `{model_type}`; it takes llm or vlm")
    return model_type.lower()


def _paths(model: Stored) -> ModelPaths:
    path = Path(model.path)
    folder = path if path.is_dir() else path.parent
    tokenizer = folder / "tokenizer.json"
    return ModelPaths(
        model_path=model.path,
        model_dir=str(folder),
        model_name=model.name.rpartition("/")[2],
        runtime=model.runtime,
        model_type=model.kind,
        mmproj_path=model.projector,
        tokenizer_path=str(tokenizer) if model.runtime == "qairt" and tokenizer.is_file() else None,
    )


def _detail(precisions: list[Stored]) -> ModelDetail:
    first = precisions[0]
    return ModelDetail(
        name=first.name,
        model_name=first.name.rpartition("/")[2],
        runtime=first.runtime,
        model_type=first.kind,
        total_size=sum(model.size for model in precisions),
        precisions=[model.precision for model in precisions if model.precision],
    )


async def pull(
    model_name: str,
    *,
    precision: str | None = None,
    hub: str | int = "auto",
    local_path: StrPath | None = None,
    hf_token: str | None = None,
    chipset: str | None = None,
    display_name: str | None = None,
    model_type: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Stores a model, unless it is stored already. With `local_path`, that is stored as `model_name`.

    `chipset` and `display_name` choose a bundle on AI Hub. A pull that was cancelled or interrupted resumes.
    """
    expected = _check_type(model_type) if model_type else None
    wanted = with_precision(model_name, precision)
    model = await _pull(wanted, hub, local_path, hf_token, on_progress, chipset, display_name)
    if expected not in (None, model.kind):
        warn(f"`model_type` is not used: the files of {model.id} make its type {model.kind}")


async def ensure_cached(
    model_name_or_alias: str,
    *,
    precision: str | None = None,
    hub: str | int = "auto",
    local_path: StrPath | None = None,
    hf_token: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> ModelPaths:
    """Pulls the model if it is not stored, and gives its paths."""
    wanted = with_precision(model_name_or_alias, precision)
    if not local_path and hub == "auto" and (found := await _store.stored(wanted)):
        return _paths(found[0])
    return _paths(await _pull(wanted, hub, local_path, hf_token, on_progress))


async def query(
    model_name: str,
    *,
    hub: str | int = "auto",
    local_path: StrPath | None = None,
    hf_token: str | None = None,
    chipset: str | None = None,
    display_name: str | None = None,
) -> ModelQuery:
    """The precisions that a hub has of a model. No weights are downloaded."""
    if local_path:
        raise ValueError("only a hub can be queried. Pull `local_path`, and ask `get_detailed`")
    source, _ = split_precision(_source(model_name, hub, None, display_name))
    arguments = ["--available", *flags_of({"chipset": chipset}), "--", source]
    with _noting_errors():
        offers = await _store.listing(arguments, _store.token_variables(hf_token))
        if not offers:
            raise SnapserveError(f"`{model_name}` has no precision that can be pulled", "model_not_found")
    candidates = [
        PrecisionCandidate(split_precision(offer["id"])[1] or "", offer["size"] or -1) for offer in offers
    ]
    best = offers[0]
    return ModelQuery(split_precision(best["id"])[0], best["runtime"], best["kind"], candidates)


async def list_models() -> list[str]:
    """The names of the stored models, without their precisions."""
    return [model.name for model in await list_detailed()]


async def list_detailed() -> list[ModelDetail]:
    """The stored models, with those that GenieX, Ollama and other programs have downloaded."""
    by_name: dict[str, list[Stored]] = {}
    with _noting_errors():
        for model in await _store.stored():
            by_name.setdefault(model.name.lower(), []).append(model)
    return [_detail(precisions) for precisions in by_name.values()]


async def get_detailed(name: str) -> ModelDetail:
    """A stored model with all its precisions, whichever one the name has."""
    return _detail(await _require(split_precision(name)[0]))


async def get_paths(model_name: str) -> ModelPaths:
    """The files of a stored model. Without a precision, they are those that `from_pretrained` would load."""
    return _paths((await _require(model_name))[0])


async def get_type(model_name: str) -> str:
    """`llm`, `vlm`, `embedding`, `reranker` or `adapter`."""
    return (await _require(model_name))[0].kind


async def set_type(model_name: str, model_type: str) -> None:
    """Raises unless the model has this type already, because the type follows from the model's files."""
    wanted = _check_type(model_type)
    actual = await get_type(model_name)
    with _noting_errors():
        if wanted != actual:
            raise SnapserveError(
                f"the files of {model_name} make its type {actual}, which cannot be changed. A vlm also "
                "answers text alone, and `from_pretrained` takes a projector as `mmproj_path`",
                "unsupported_parameter",
            )


async def remove(model_name: str) -> None:
    """Removes one precision, or all of them if the name has none. Other programs' models are refused."""
    name, precision = split_precision(model_name)
    name = split_precision(without_alias(name))[0]
    with _noting_errors():
        await output_of(["rm", "--", with_precision(name, precision)])


async def clean() -> int:
    """Empties the store, and gives the number of models that it had. Other programs' models stay."""
    with _noting_errors():
        names = {row["name"].lower() for row in await _store.listing([]) if row["cache"] == "snapserve"}
        await output_of(["clean", "--yes"])
    return len(names)


async def list_chipsets() -> list[ChipsetInfo]:
    """The chipsets that AI Hub compiles for."""
    with _noting_errors():
        listed = await _store.listing(["--chipsets"])
    return [ChipsetInfo(chipset["name"], chipset["aliases"]) for chipset in listed["chipsets"]]


async def detect_chipset(offline: bool = False) -> str | None:
    """This machine's chipset, or None if it is no Snapdragon. Detection never needs the network."""
    with _noting_errors():
        chipset: str | None = json.loads(await output_of(["devices", "--format=json"]))["chipset"]
    return chipset


async def list_hub_models(chipset: str | None = None) -> list[HubModel]:
    """The models that AI Hub has compiled for this chipset's NPU, or without one for any, by name."""
    with _noting_errors():
        offers = await _store.listing(["--available", f"--chipset={chipset or 'all'}"])
    models: dict[str, HubModel] = {}
    for offer in offers:
        if offer["runtime"] == "qairt":
            name, _ = split_precision(offer["id"])
            chipsets = models.setdefault(name, HubModel(name, offer["kind"], [])).chipsets
            chipsets.extend(chipset for chipset in offer["chipsets"] if chipset not in chipsets)
    return list(models.values())
