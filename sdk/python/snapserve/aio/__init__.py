"""The package's API for asyncio, under the same names. Cancelling a task cancels what it waits for."""

from . import model_manager
from .auto import AutoModel, AutoModelForCausalLM, AutoModelForVision2Seq
from .devices import get_compute_unit_list, get_plugin_version, get_runtime_list, resolve_device_map
from .generation import TextIteratorStreamer
from .modeling import GenieXLLM, GenieXVLM, Model
from .tokenizer import Tokenizer

__all__ = [
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForVision2Seq",
    "GenieXLLM",
    "GenieXVLM",
    "Model",
    "TextIteratorStreamer",
    "Tokenizer",
    "get_compute_unit_list",
    "get_plugin_version",
    "get_runtime_list",
    "model_manager",
    "resolve_device_map",
]
