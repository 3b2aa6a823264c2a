"""Prompts, which remember the chat that they were rendered from, and the images and audio in a chat."""

import base64
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Message = Mapping[str, Any]
#: A file's path, or its content.
Source = str | os.PathLike[str] | bytes
MEDIA_MARKER = "<__media__>"


class Prompt(str):
    """A chat's text. `generate` runs the chat itself, so control tokens that a user typed stay text."""

    #: The fields of a request to `/v1/chat/completions`.
    chat: dict[str, Any]
    #: None if the chat has images or audio.
    token_ids: list[int] | None


def has_media(chat: Mapping[str, Any]) -> bool:
    return any(True for _ in _media_parts(chat))


def with_markers(chat: dict[str, Any]) -> dict[str, Any]:
    """The chat with a marker for each file, so that it can be rendered before the files are known."""
    chat = copy.deepcopy(chat)
    for part in _media_parts(chat):
        part.clear()
        part.update(type="text", text=MEDIA_MARKER)
    return chat


def with_media(chat: dict[str, Any], images: Sequence[Source], audios: Sequence[Source]) -> dict[str, Any]:
    """The chat with its files read.

    Those given here replace the last ones that it names, since a GenieX program gives only the new turn's.
    """
    chat = copy.deepcopy(chat)
    for kind, given in (("image", images), ("audio", audios)):
        if isinstance(given, str | bytes | os.PathLike):
            raise TypeError(f"`{kind}s` takes a list of files")
        parts = [part for part in _media_parts(chat) if part["type"] == kind]
        earlier = parts[: max(len(parts) - len(given), 0)]
        sources = [part[kind] for part in earlier if kind in part] + list(given)
        if len(sources) != len(parts):
            raise ValueError(f"the prompt has {len(parts)} parts of type `{kind}`, and {len(sources)} files")
        for part, source in zip(parts, sources, strict=True):
            content = source if isinstance(source, bytes) else Path(source).read_bytes()
            data = base64.b64encode(content).decode()
            part.clear()
            if kind == "image":
                part.update(type="image_url", image_url={"url": f"data:;base64,{data}"})
            else:
                part.update(type="input_audio", input_audio={"data": data})
    return chat


def _media_parts(chat: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for message in chat["messages"]:
        if isinstance(message.get("content"), list | tuple):
            yield from (part for part in message["content"] if part.get("type") in ("image", "audio"))
