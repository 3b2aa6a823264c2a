"""A loaded model."""

from collections.abc import Sequence
from typing import Literal, overload

from typing_extensions import Self, Unpack

from . import aio
from ._blocking import wait_for
from ._output import GenerateOutput
from ._request import Options
from ._settings import StrPath
from .aio.modeling import Logits, ModelFacts
from .generation import TextIteratorStreamer
from .tokenizer import Tokenizer


class Model(ModelFacts):
    """A loaded model. Several threads may generate at once, and are batched."""

    def __init__(self, model: aio.Model) -> None:
        super().__init__(model._loaded)
        self._model = model
        self.tokenizer = Tokenizer(model.tokenizer)

    @overload
    def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: Literal[False] = False,
        **options: Unpack[Options],
    ) -> GenerateOutput: ...

    @overload
    def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: Literal[True],
        **options: Unpack[Options],
    ) -> TextIteratorStreamer: ...

    @overload
    def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: bool,
        **options: Unpack[Options],
    ) -> GenerateOutput | TextIteratorStreamer: ...

    def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: bool = False,
        **options: Unpack[Options],
    ) -> GenerateOutput | TextIteratorStreamer:
        """Answers what `apply_chat_template` gave, or continues any other string as it is."""
        reply = wait_for(self._model.generate(prompt, max_new_tokens, stream=stream, **options))
        return reply if isinstance(reply, GenerateOutput) else TextIteratorStreamer(reply)

    def embed(self, texts: Sequence[str], *, dimensions: int | None = None) -> list[list[float]]:
        """A vector of length 1 for each text, from an embedding model."""
        return wait_for(self._model.embed(texts, dimensions=dimensions))

    def forward_logits(
        self, input_ids: Sequence[int], *, all_positions: bool = False, top_n: int = 0
    ) -> Logits:
        """The logits after the last of these tokens, or after each. No token is added to them."""
        return wait_for(self._model.forward_logits(input_ids, all_positions=all_positions, top_n=top_n))

    def save_kv_cache(self, path: StrPath) -> None:
        """Writes the KV cache of the last prompt and its reply, or of what `load_kv_cache` read since."""
        wait_for(self._model.save_kv_cache(path))

    def load_kv_cache(self, path: StrPath) -> None:
        """Reads a saved KV cache, so that a prompt which begins with its tokens need not compute them."""
        wait_for(self._model.load_kv_cache(path))

    def reset(self) -> None:
        """Has later prompts reuse nothing that is cached now. That changes their speed, not their replies."""
        self._model.reset()

    def close(self) -> None:
        """Unloads the model, and returns when its memory is free."""
        self._loaded.server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class GenieXLLM(Model):
    """A model that takes text alone."""


class GenieXVLM(Model):
    """A model that takes images or audio too."""
