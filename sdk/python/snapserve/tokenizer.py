"""Renders a chat with the model's template."""

from collections.abc import Sequence
from typing import Any, Literal, overload

from . import aio
from ._blocking import wait_for
from ._prompt import Message, Prompt
from .aio.tokenizer import Tools


class Tokenizer:
    def __init__(self, tokenizer: aio.Tokenizer) -> None:
        self._tokenizer = tokenizer

    @overload
    def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[False] = False,
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Tools | None = None,
        continue_final_message: bool = False,
    ) -> Prompt: ...

    @overload
    def apply_chat_template(
        self,
        messages: Sequence[Message],
        tokenize: Literal[True],
        add_generation_prompt: bool = True,
        enable_thinking: bool | None = None,
        tools: Tools | None = None,
        continue_final_message: bool = False,
    ) -> list[int]: ...

    def apply_chat_template(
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
        # Neither overload takes a plain `bool`.
        apply: Any = self._tokenizer.apply_chat_template
        rendered: Prompt | list[int] = wait_for(
            apply(messages, tokenize, add_generation_prompt, enable_thinking, tools, continue_final_message)
        )
        return rendered


ModelTokenizer = Tokenizer
