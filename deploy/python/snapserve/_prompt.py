"""Prompts, which remember the chat that they were rendered from."""

import base64
import copy
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

from ._server import Server

Message = Mapping[str, Any]
Source = str | os.PathLike[str] | bytes
_KINDS = ("image", "audio")


class Prompt(str):
    """A chat's text. `generate` runs the chat itself, so control tokens that a user typed stay text."""

    chat: dict[str, Any]


class Tokenizer:
    def __init__(self, server: Server) -> None:
        self._server = server

    @overload
    def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[False] = False,
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> Prompt: ...

    @overload
    def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[True],
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> list[int]: ...

    def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: bool = False,
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> Prompt | list[int]:
        """Takes OpenAI's messages. A part may also be `{"type": "image", "image": PATH}`, or `audio`."""
        if not add_generation_prompt:
            raise ValueError("`add_generation_prompt` must be true: a prompt always opens the reply")
        chat = copy.deepcopy({"messages": list(messages), "tools": tools, "enable_think": enable_thinking})
        marked = copy.deepcopy(chat)
        for part in _media_parts(marked):
            if tokenize:
                raise ValueError("a chat with images or sounds has no token ids; leave `tokenize` false")
            part.clear()
            part.update(type="text", text="<__media__>")
        with self._server.post("/v1/chat/completions/render", marked) as response:
            rendered = json.load(response)
        if tokenize:
            return list(rendered["token_ids"])
        prompt = Prompt(rendered["prompt"])
        prompt.chat = chat
        return prompt


def with_media(prompt: Prompt, images: Sequence[Source], audios: Sequence[Source]) -> dict[str, Any]:
    """The prompt's chat, with its files read. Those given here replace the ones that it names."""
    chat = copy.deepcopy(prompt.chat)
    for kind, given in zip(_KINDS, (images, audios), strict=True):
        parts = [part for part in _media_parts(chat) if part["type"] == kind]
        sources = given or [part[kind] for part in parts if kind in part]
        if len(sources) != len(parts):
            raise ValueError(f"the prompt has {len(parts)} parts of type `{kind}`, and {len(sources)} files")
        for part, source in zip(parts, sources, strict=True):
            data = base64.b64encode(
                source if isinstance(source, bytes) else Path(source).read_bytes()
            ).decode()
            part.clear()
            if kind == "image":
                part.update(type="image_url", image_url={"url": f"data:;base64,{data}"})
            else:
                part.update(type="input_audio", input_audio={"data": data})
    return chat


def _media_parts(chat: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for message in chat["messages"]:
        if isinstance(message.get("content"), list | tuple):
            yield from (part for part in message["content"] if part.get("type") in _KINDS)
