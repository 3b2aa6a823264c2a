"""Runs models on this machine's CPU, GPU or NPU, behind an API in the shape of GenieX's."""

from ._model import AutoModelForCausalLM, AutoModelForVision2Seq, Model
from ._output import GenerateOutput, ProfileData, TextIteratorStreamer, ToolCall
from ._prompt import Prompt, Tokenizer
from ._server import SnapserveError

__all__ = [
    "AutoModelForCausalLM",
    "AutoModelForVision2Seq",
    "GenerateOutput",
    "Model",
    "ProfileData",
    "Prompt",
    "SnapserveError",
    "TextIteratorStreamer",
    "Tokenizer",
    "ToolCall",
]
