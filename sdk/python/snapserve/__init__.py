"""Runs models on this machine's CPU, GPU or NPU, under the names of Qualcomm's `geniex` package.

The work is done by the coroutines in `snapserve.aio`. The calls here have the same names, and wait for them.
"""

from . import aio, model_manager
from ._blocking import blocking as _blocking
from ._errors import GenieXError, SnapserveError
from ._output import GenerateOutput, ProfileData, ToolCall
from ._prompt import Prompt
from ._runtime import (
    __version__,
    deinit,
    get_qairt_runtime_path,
    init,
    set_log_level,
    set_qairt_runtime_path,
    version,
)
from .auto import AutoModel, AutoModelForCausalLM, AutoModelForVision2Seq, resolve_device_map
from .generation import GenerationConfig, TextIteratorStreamer
from .modeling import GenieXLLM, GenieXVLM, Model
from .tokenizer import Tokenizer

get_compute_unit_list = _blocking(aio.get_compute_unit_list)
get_plugin_version = _blocking(aio.get_plugin_version)
get_runtime_list = _blocking(aio.get_runtime_list)

__all__ = [
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForVision2Seq",
    "GenerateOutput",
    "GenerationConfig",
    "GenieXError",
    "GenieXLLM",
    "GenieXVLM",
    "Model",
    "ProfileData",
    "Prompt",
    "SnapserveError",
    "TextIteratorStreamer",
    "Tokenizer",
    "ToolCall",
    "__version__",
    "aio",
    "deinit",
    "get_compute_unit_list",
    "get_plugin_version",
    "get_qairt_runtime_path",
    "get_runtime_list",
    "init",
    "model_manager",
    "resolve_device_map",
    "set_log_level",
    "set_qairt_runtime_path",
    "version",
]
