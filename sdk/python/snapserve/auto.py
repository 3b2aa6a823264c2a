"""Fetches and loads a model."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec

from . import aio
from ._blocking import blocking, wait_for
from .modeling import GenieXLLM, GenieXVLM, Model

P = ParamSpec("P")

resolve_device_map = blocking(aio.resolve_device_map)


def _loader(load: Callable[P, Coroutine[Any, Any, aio.Model]]) -> Callable[P, Model]:
    @functools.wraps(load)
    def from_pretrained(*arguments: P.args, **keywords: P.kwargs) -> Model:
        model = wait_for(load(*arguments, **keywords))
        return GenieXVLM(model) if isinstance(model, aio.GenieXVLM) else GenieXLLM(model)

    return from_pretrained


class AutoModel:
    """Loads a model of any kind, such as one for embeddings."""

    from_pretrained = staticmethod(_loader(aio.AutoModel.from_pretrained))


class AutoModelForCausalLM(AutoModel):
    """Loads a model that generates text. It is a `GenieXVLM` if it takes images or audio."""


class AutoModelForVision2Seq(AutoModelForCausalLM):
    """Loads a model that takes images or audio, with its projector."""

    from_pretrained = staticmethod(_loader(aio.AutoModelForVision2Seq.from_pretrained))
