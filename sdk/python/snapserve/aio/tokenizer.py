"""Renders a chat with the model's template."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

from .._prompt import Message, Prompt, has_media, with_markers
from .._server import Server

#: OpenAI's tools, or the same as JSON text.
Tools = Sequence[Mapping[str, Any]] | str


class Tokenizer:
    def __init__(self, server: Server) -> None:
        self._server = server

    @overload
    async def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[False] = False,
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Tools | None = None,
        continue_final_message: bool = False,
    ) -> Prompt: ...

    @overload
    async def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[True],
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Tools | None = None,
        continue_final_message: bool = False,
    ) -> list[int]: ...

    async def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: bool = False,
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Tools | None = None,
        continue_final_message: bool = False,
    ) -> Prompt | list[int]:
        """Takes OpenAI's messages. A part may also be `{"type": "image", "image": PATH}`, or `audio`.

        With `continue_final_message`, the reply goes on from the last message, which is the assistant's.
        """
        chat = {
            "messages": copy.deepcopy(list(messages)),
            "tools": json.loads(tools) if tools and isinstance(tools, str) else copy.deepcopy(tools or None),
            "enable_think": enable_thinking,
            "add_generation_prompt": add_generation_prompt and not continue_final_message,
            "continue_final_message": continue_final_message,
        }
        if tokenize and has_media(chat):
            raise ValueError("a chat with images or audio has no token ids; leave `tokenize` false")
        rendered = await self._server.call("/v1/chat/completions/render", with_markers(chat))
        if tokenize:
            return list(rendered["token_ids"])
        prompt = Prompt(rendered["prompt"])
        prompt.chat = chat
        prompt.token_ids = None if has_media(chat) or None in rendered["token_ids"] else rendered["token_ids"]
        return prompt
