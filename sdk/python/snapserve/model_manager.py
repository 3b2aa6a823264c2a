"""Pulls, lists and removes models, in the store that the `snapserve` command uses too."""

from ._blocking import blocking
from ._progress import FileProgress, ProgressCallback
from ._records import ChipsetInfo, HubModel, ModelDetail, ModelPaths, ModelQuery, PrecisionCandidate
from .aio import model_manager as _aio
from .aio.model_manager import (
    GENIEX_HUB_AIHUB,
    GENIEX_HUB_AUTO,
    GENIEX_HUB_DOCKER,
    GENIEX_HUB_HUGGINGFACE,
    GENIEX_HUB_LOCALFS,
    GENIEX_HUB_MODELSCOPE,
    deinit,
    init,
    last_error_message,
    resolve_alias,
    resolve_effective_hub,
)

clean = blocking(_aio.clean)
detect_chipset = blocking(_aio.detect_chipset)
ensure_cached = blocking(_aio.ensure_cached)
get_detailed = blocking(_aio.get_detailed)
get_paths = blocking(_aio.get_paths)
get_type = blocking(_aio.get_type)
list_chipsets = blocking(_aio.list_chipsets)
list_detailed = blocking(_aio.list_detailed)
list_hub_models = blocking(_aio.list_hub_models)
list_models = blocking(_aio.list_models)
pull = blocking(_aio.pull)
query = blocking(_aio.query)
remove = blocking(_aio.remove)
set_type = blocking(_aio.set_type)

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
