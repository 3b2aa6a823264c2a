"""A loaded model."""

import asyncio
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from typing_extensions import Self, Unpack

from .._errors import SnapserveError, warn
from .._output import GenerateOutput, ProfileData, Reply
from .._prompt import Prompt
from .._request import Options, request_for
from .._server import Server
from .._settings import StrPath
from .generation import TextIteratorStreamer
from .tokenizer import Tokenizer

#: A row has a logit for each token id, or with `top_n` the best ids and their logits.
Logits = list[list[float]] | list[list[tuple[int, float]]]


@dataclass(frozen=True)
class Loaded:
    """A server with its model, and what is known of that."""

    server: Server
    #: The reply of `/props`.
    props: Mapping[str, Any]
    path: str
    precision: str | None
    has_sliding_window: bool


@dataclass(frozen=True)
class _Exchange:
    #: None if it was given as embeddings.
    prompt: str | None
    reply: Reply


class ModelFacts:
    """What a model can tell without a request, and so is the same with and without asyncio."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded

    @property
    def base_url(self) -> str:
        """The URL of the model's private server, as the OpenAI SDK takes it."""
        return f"{self._loaded.server.url}/v1"

    @property
    def api_key(self) -> str:
        """The key of that server."""
        return self._loaded.server.key

    @property
    def model_id(self) -> str:
        """The name under which that server has the model."""
        return str(self._loaded.props["model_alias"])

    @property
    def supports_thinking(self) -> bool:
        """Whether the model's chat template has reasoning."""
        return bool(self._loaded.props["supports_thinking"])

    @property
    def embd_dim(self) -> int:
        """The width of the model's embeddings, or 0 if that is not known."""
        return int(self._loaded.props["n_embd"] or 0)

    def capabilities(self) -> dict[str, bool]:
        """Whether the model takes images, as `vision`, and `audio`."""
        return {name: self._loaded.props["modalities"][name] for name in ("vision", "audio")}

    def __repr__(self) -> str:
        backend, quant = self._loaded.props["runtime"], self._loaded.precision
        return f"{type(self).__name__}(model={self.model_id!r}, backend={backend!r}, quant={quant!r})"


class Model(ModelFacts):
    """A loaded model. Several tasks may generate at once, and are batched."""

    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded)
        self.tokenizer = Tokenizer(loaded.server)
        self._server = loaded.server
        self._cache_salt: str | None = None
        # What `save_kv_cache` would save: the last exchange, or the tokens that were last loaded.
        self._context: _Exchange | list[int] | None = None

    @overload
    async def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: Literal[False] = False,
        **options: Unpack[Options],
    ) -> GenerateOutput: ...

    @overload
    async def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: Literal[True],
        **options: Unpack[Options],
    ) -> TextIteratorStreamer: ...

    @overload
    async def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: bool,
        **options: Unpack[Options],
    ) -> GenerateOutput | TextIteratorStreamer: ...

    async def generate(
        self,
        prompt: str | None = None,
        max_new_tokens: int = 512,
        *,
        stream: bool = False,
        **options: Unpack[Options],
    ) -> GenerateOutput | TextIteratorStreamer:
        """Answers what `apply_chat_template` gave, or continues any other string as it is."""
        self._check_window(options.pop("sliding_window", False), options.pop("sliding_window_n_keep", 0))
        path, fields = request_for(prompt, options)
        # As in GenieX, a limit of 0 is the default.
        limit = fields.pop("max_completion_tokens", 512 if max_new_tokens == 0 else max_new_tokens)
        body = {"cache_salt": self._cache_salt, "max_tokens": limit, **fields, "stream": True}
        loaded = self._loaded
        profile = ProfileData(backend=loaded.props["runtime"], quant=loaded.precision, model_path=loaded.path)
        reply = Reply(profile, body["max_tokens"])
        streamer = await TextIteratorStreamer._open(self._server, path, body, reply)
        self._context = _Exchange(prompt or None, reply)
        if stream:
            return streamer
        async for _ in streamer:
            pass
        assert streamer.output
        return streamer.output

    async def embed(self, texts: Sequence[str], *, dimensions: int | None = None) -> list[list[float]]:
        """A vector of length 1 for each text, from an embedding model."""
        if isinstance(texts, str):
            raise TypeError("`embed` takes a list of texts")
        reply = await self._server.call("/v1/embeddings", {"input": list(texts), "dimensions": dimensions})
        return [item["embedding"] for item in reply["data"]]

    async def forward_logits(
        self, input_ids: Sequence[int], *, all_positions: bool = False, top_n: int = 0
    ) -> Logits:
        """The logits after the last of these tokens, or after each. No token is added to them."""
        ids = [int(token) for token in input_ids]
        if not ids or top_n < 0:
            raise ValueError("`forward_logits` needs a token, and a `top_n` that is not negative")
        body = {"input_ids": ids, "last_only": not all_positions, "top_n": top_n}
        rows = (await self._server.call("/v1/logits", body))["rows"]
        if top_n == 0:
            return [row["logits"] for row in rows]
        return [list(zip(row["token_ids"], row["logits"], strict=True)) for row in rows]

    async def save_kv_cache(self, path: StrPath) -> None:
        """Writes the KV cache of the last prompt and its reply, or of what `load_kv_cache` read since."""
        tokens = await self._context_tokens()
        body = {"path": os.path.abspath(path), "tokens": tokens, "cache_salt": self._cache_salt}
        await self._server.call("/cache/save", body)

    async def load_kv_cache(self, path: StrPath) -> None:
        """Reads a saved KV cache, so that a prompt which begins with its tokens need not compute them."""
        body = {"path": os.path.abspath(path), "cache_salt": self._cache_salt}
        self._context = (await self._server.call("/cache/load", body))["tokens"]

    def reset(self) -> None:
        """Has later prompts reuse nothing that is cached now. That changes their speed, not their replies."""
        self._cache_salt = secrets.token_hex(8)
        self._context = None

    async def close(self) -> None:
        """Unloads the model, and returns when its memory is free."""
        await asyncio.to_thread(self._server.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _check_window(self, is_wanted: bool, tokens_to_keep: int) -> None:
        if not is_wanted:
            return
        if self._loaded.props["runtime"] != "qairt":
            warn("`sliding_window` is not used: only a QAIRT bundle has one")
        elif not self._loaded.has_sliding_window:
            message = "a bundle gets its sliding window when it is loaded"
            raise SnapserveError(
                f"{message}: give `sliding_window=True` to `from_pretrained`", "unsupported_parameter"
            )
        elif tokens_to_keep:
            warn("`sliding_window_n_keep` is not used: the window keeps the first message, if that is short")

    async def _context_tokens(self) -> list[int]:
        if self._context is None:
            raise SnapserveError(
                "there is no KV cache to save: nothing was generated since a load or a reset"
            )
        if isinstance(self._context, list):
            return self._context
        prompt, text = self._context.prompt, self._context.reply.so_far.text
        if prompt is None or (isinstance(prompt, Prompt) and prompt.token_ids is None):
            raise SnapserveError("the KV cache of a prompt with images, audio or embeddings cannot be saved")
        if not isinstance(prompt, Prompt):
            first = self._loaded.props["bos_token"]
            body = {"content": prompt + text, "add_special": not (first and prompt.startswith(first))}
            return list((await self._server.call("/tokenize", body))["tokens"])
        if not (text and prompt.chat["add_generation_prompt"]):
            return list(prompt.token_ids or ())
        # These are the tokens that the chat's next turn begins with.
        messages = [*prompt.chat["messages"], {"role": "assistant", "content": text}]
        chat = prompt.chat | {"add_generation_prompt": False, "continue_final_message": True}
        rendered = await self._server.call("/v1/chat/completions/render", chat | {"messages": messages})
        return list(rendered["token_ids"])


class GenieXLLM(Model):
    """A model that takes text alone."""


class GenieXVLM(Model):
    """A model that takes images or audio too."""
