"""Turns the arguments of `generate` into a request."""

import array
import base64
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ._prompt import MEDIA_MARKER, Prompt, Source, with_media


class Options(TypedDict, total=False):
    """The keywords of `generate`. One that is None or left out has the model's default.

    Any other field of the HTTP API may be given too. A name that the API does not know is refused.
    """

    #: 0 is greedy.
    temperature: float | None
    top_p: float | None
    top_k: int | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    #: In llama.cpp's GBNF.
    grammar: str | None
    response_format: Mapping[str, Any] | None
    tool_choice: str | Mapping[str, Any] | None
    images: Sequence[Source] | None
    audios: Sequence[Source] | None
    #: It needs a bundle that was loaded with `sliding_window=True`.
    sliding_window: bool
    sliding_window_n_keep: int
    #: The embeddings of a prompt, row after row, in place of its text.
    input_embd: Sequence[float] | None
    #: The length of a row, which must be the model's `embd_dim`.
    input_embd_dim: int


def request_for(prompt: str | None, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Gives the route and the body."""
    fields = {name: value for name, value in options.items() if value is not None}
    # GenieX writes 0 for the model's default. Any other field keeps the meaning that 0 has in the HTTP API.
    for name in ("top_p", "repetition_penalty"):
        if fields.get(name) == 0:
            del fields[name]
    if fields.get("n", 1) != 1 or fields.get("logprobs", False) is not False:
        raise ValueError("`generate` gives the text of one reply. For `n` and `logprobs`, use `base_url`")
    images, audios = fields.pop("images", ()), fields.pop("audios", ())
    embeddings, width = fields.pop("input_embd", None), fields.pop("input_embd_dim", 0)

    if embeddings is None and isinstance(prompt, Prompt) and _awaits_reply(prompt.chat):
        return "/v1/chat/completions", fields | with_media(prompt.chat, images, audios)
    if images or audios or MEDIA_MARKER in (prompt or ""):
        raise ValueError("images and audio need a prompt just as `apply_chat_template` gave it for a reply")
    if embeddings is not None:
        if prompt:
            raise ValueError("`input_embd` takes the place of the prompt, so give only one of them")
        return "/v1/completions", fields | _embedding_fields(embeddings, width)
    if not isinstance(prompt, str):
        raise ValueError("`generate` needs a string as its prompt, or `input_embd`")
    return "/v1/completions", fields | {"prompt": prompt.token_ids if isinstance(prompt, Prompt) else prompt}


def _awaits_reply(chat: Mapping[str, Any]) -> bool:
    return bool(chat["add_generation_prompt"] or chat["continue_final_message"])


def _embedding_fields(embeddings: Sequence[float], width: int) -> dict[str, Any]:
    values = array.array("f", embeddings)
    if width <= 0 or not values or len(values) % width:
        raise ValueError(f"`input_embd` has {len(values)} numbers, not rows of `input_embd_dim`={width}")
    if sys.byteorder == "big":
        values.byteswap()
    return {"input_embd": base64.b64encode(values.tobytes()).decode(), "input_embd_dim": width}
