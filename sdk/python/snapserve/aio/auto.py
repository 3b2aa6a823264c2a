"""Fetches and loads a model."""

import contextlib
import filecmp
import os
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _store
from .._errors import SnapserveError, warn
from .._progress import Bars, ProgressCallback
from .._server import Server
from .._settings import OF_A_PULL, OF_THE_STORE, Setting, StrPath, flags_of, settings_of
from .modeling import GenieXLLM, GenieXVLM, Loaded, Model


class AutoModel:
    """Loads a model of any kind, such as one for embeddings."""

    @classmethod
    async def from_pretrained(
        cls,
        model_name_or_path: StrPath,
        *,
        model_name: str | None = None,
        precision: str | None = None,
        device_map: str = "auto",
        n_ctx: int = 0,
        n_gpu_layers: int = -1,
        n_threads: int = 0,
        mmproj_path: StrPath | None = None,
        tokenizer_path: StrPath | None = None,
        vit_device_id: str | None = None,
        hf_token: str | None = None,
        progress: ProgressCallback | bool | None = None,
        chat_template_content: str | None = None,
        **settings: Setting,
    ) -> Model:
        """Fetches the model if need be, and loads it.

        With `model_name`, a local model is first stored under that name. `progress` is a callback for the
        download, or False for no bars. `settings` are GenieX's other keywords, and any flag of
        `snapserve serve`.
        """
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError("`progress` takes a function, a bool or None")
        named: dict[str, Setting] = {
            "device_map": device_map,
            "n_ctx": n_ctx,
            "n_gpu_layers": max(n_gpu_layers, -1),
            "n_threads": n_threads,
            "mmproj_path": mmproj_path,
            "vit_device_id": vit_device_id,
        }
        chosen = settings_of({**named, **settings})
        source = _store.with_precision(os.fspath(model_name_or_path), precision)
        model, stored = await _fetch(source, model_name, chosen, hf_token, progress)
        path = stored.path if stored else os.path.abspath(_store.split_precision(model)[0])
        if "ngl" in chosen and _is_bundle(Path(path)):
            del chosen["ngl"]
            warn("`n_gpu_layers` is not used: all of a QAIRT bundle's layers run on the NPU")

        with contextlib.ExitStack() as on_failure:
            if chat_template_content:
                chosen["chat_template"] = template = _write_template(chat_template_content)
                on_failure.callback(template.unlink, missing_ok=True)
            server = await Server.start(model, flags_of(chosen), _store.token_variables(hf_token))
            on_failure.callback(server.close)
            if chat_template_content:
                weakref.finalize(server, template.unlink, missing_ok=True)
            props = await server.call("/props")
            if tokenizer_path:
                _check_tokenizer(Path(tokenizer_path), Path(path), props["runtime"])
            precision = stored.precision if stored else props["model_ftype"]
            loaded = Loaded(server, props, path, precision, bool(chosen.get("sliding_window")))
            instance = cls._instance(loaded)
            on_failure.pop_all()
        return instance

    @classmethod
    def _instance(cls, loaded: Loaded) -> Model:
        return GenieXVLM(loaded) if _takes_media(loaded) else GenieXLLM(loaded)


class AutoModelForCausalLM(AutoModel):
    """Loads a model that generates text. It is a `GenieXVLM` if it takes images or audio."""


class AutoModelForVision2Seq(AutoModelForCausalLM):
    """Loads a model that takes images or audio, with its projector."""

    @classmethod
    def _instance(cls, loaded: Loaded) -> Model:
        if not _takes_media(loaded):
            warn(f"{loaded.path} has no projector, so it takes text alone. `mmproj_path` names one")
        return GenieXVLM(loaded)


def _takes_media(loaded: Loaded) -> bool:
    return any(loaded.props["modalities"].values())


async def _fetch(
    source: str,
    model_name: str | None,
    settings: Mapping[str, Any],
    hf_token: str | None,
    progress: ProgressCallback | bool | None,
) -> tuple[str, _store.Stored | None]:
    """Gives the name to serve, and the stored model unless it is served from a path.

    The server could pull the model itself, but would not report the progress.
    """
    name, _ = _store.split_precision(source)
    store_flags, pull_flags = flags_of(settings, OF_THE_STORE), flags_of(settings, OF_A_PULL)
    if os.path.exists(name) or os.path.exists(source) or _can_only_be_a_path(name):
        if not model_name:
            return source, None
        pull_flags.append(f"--name={model_name}")
    else:
        if model_name:
            warn("`model_name` is not used: it is the name under which a local model is stored")
        if found := await _store.stored(source, store_flags):
            return _name_to_serve(source, found)
        source = _store.without_alias(source)

    with contextlib.closing(Bars()) as bars:
        on_progress = progress if callable(progress) else None if progress is False else bars
        stored_id = await _store.pull(source, pull_flags, hf_token, on_progress)
    return _name_to_serve(source, await _store.stored(stored_id, store_flags))


def _name_to_serve(source: str, found: list[_store.Stored]) -> tuple[str, _store.Stored]:
    """A model is served as it was typed where that is its name, so that its table of settings applies."""
    if not found:
        raise SnapserveError(f"{source} was removed before it could be loaded", "model_not_found")
    best = found[0]
    is_its_name = source.lower() in (best.id.lower(), best.name.lower())
    return source if is_its_name else best.id, best


def _can_only_be_a_path(name: str) -> bool:
    is_a_file = name.lower().endswith((".gguf", ".zip")) and "://" not in name
    return is_a_file or os.path.isabs(name) or name.startswith(".")


def _is_bundle(path: Path) -> bool:
    config = "genie_config.json"
    return path.suffix == ".zip" or path.name == config or (path / config).is_file()


def _write_template(text: str) -> Path:
    descriptor, path = tempfile.mkstemp(prefix="snapserve-", suffix=".jinja")
    with open(descriptor, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return Path(path)


def _check_tokenizer(tokenizer: Path, model: Path, runtime: str) -> None:
    if runtime != "qairt":
        warn("`tokenizer_path` is not used: a GGUF file holds its own tokenizer")
        return
    own = (model if model.is_dir() else model.parent) / "tokenizer.json"
    if not (own.is_file() and filecmp.cmp(own, tokenizer, shallow=False)):
        message = f"a bundle is run with its own tokenizer, so copy {tokenizer} into it as tokenizer.json"
        raise SnapserveError(message, "unsupported_parameter")
