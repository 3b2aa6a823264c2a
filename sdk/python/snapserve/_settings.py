"""Turns the keywords of `from_pretrained` into flags of the binary."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import warn

StrPath = str | os.PathLike[str]
#: A flag's value. A list repeats the flag, and None or an empty string leaves it out.
Setting = StrPath | float | bool | Sequence[StrPath] | None

# GenieX's names, and the flags that they stand for.
_RENAMED = {
    "chat_template_path": "chat_template",
    "device_map": "compute",
    "enable_thinking": "think",
    "mmproj_path": "mmproj",
    "n_ctx": "nctx",
    "n_gpu_layers": "ngl",
    "n_seq_max": "parallel",
    "n_threads": "threads",
    "spec_draft_model": "draft_model",
    "spec_n_max": "draft_tokens",
    "spec_n_min": "draft_min",
    "spec_p_min": "draft_p_min",
    "vit_device_id": "encoder_compute",
}
# How GenieX says that these are not set.
_UNSET = {"n_ctx": 0, "n_gpu_layers": -1, "n_seq_max": 0, "n_threads": 0, "power_mode": "default"}
_TUNED_BY_THE_SERVER = ("n_batch", "n_ubatch", "n_threads_batch")
_NEEDED_BY_THE_PACKAGE = ("api_key", "admin_key", "https", "certfile", "keyfile", "log_format")
# `strict_fields` makes a misspelt keyword of `generate` an error, as it is anywhere in Python.
_DEFAULTS = {
    "host": "127.0.0.1:0",
    "https": False,
    "keepalive": -1,
    "drain_timeout": 0,
    "strict_fields": True,
}

#: The settings that `list` takes too, and those that `pull` does.
OF_THE_STORE = ("config", "data_dir", "models_dir", "chipset", "aihub_release")
OF_A_PULL = (*OF_THE_STORE, "compute", "rpc")


def settings_of(keywords: Mapping[str, Setting]) -> dict[str, Any]:
    """The server's settings, under their own names."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    for name, value in keywords.items():
        if name == "power_mode" and isinstance(value, str):
            value = value.strip().lower()
        if value in (None, "", _UNSET.get(name)):
            continue
        if name in _NEEDED_BY_THE_PACKAGE:
            raise ValueError(f"`{name}` cannot be set for a model's private server; run `snapserve serve`")
        if name not in _TUNED_BY_THE_SERVER:
            settings[_RENAMED.get(name, name)] = value
        elif value:
            warn(f"`{name}` is not used: the batch size and the prefill's threads are chosen for each device")
    return settings


def flags_of(settings: Mapping[str, Any], only: Sequence[str] | None = None) -> list[str]:
    flags = []
    for name, value in settings.items():
        if value is None or (only is not None and name not in only):
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, os.PathLike):
                item = os.fspath(item)
            flags.append(
                f"--{name.replace('_', '-')}={str(item).lower() if isinstance(item, bool) else item}"
            )
    return flags
