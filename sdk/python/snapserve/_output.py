"""What a generation gives, and how that is put together from the server's events."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._errors import error_of, warn


@dataclass
class ProfileData:
    """Times are in microseconds, and speeds in tokens a second. A cancelled reply has no figures."""

    ttft: int = 0
    media_time: int = 0
    prompt_time: int = 0
    decode_time: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0
    prefill_speed: float = 0.0
    decode_speed: float = 0.0
    draft_n_total: int = 0
    draft_n_accepted: int = 0
    #: `eos`, `stop_sequence`, `length`, `context_length`, or `user` if the reply was cancelled.
    stop_reason: str | None = None
    #: `llama_cpp` or `qairt`.
    backend: str | None = None
    device: str | None = None
    quant: str | None = None
    model_path: str | None = None
    #: Those of `prompt_tokens` that came from the KV cache.
    cached_tokens: int = 0


@dataclass
class ToolCall:
    id: str
    name: str
    #: In JSON.
    arguments: str = ""


@dataclass
class GenerateOutput:
    text: str = ""
    thinking: str | None = None
    profile: ProfileData = field(default_factory=ProfileData)
    tool_calls: list[ToolCall] = field(default_factory=list)

    @classmethod
    def from_raw(cls, full_text: str, profile: ProfileData) -> "GenerateOutput":
        """From text that no parser has read, and that may begin with reasoning in `<think>` tags."""
        if marked := re.match(r"\s*<think>(.*?)</think>\s*", full_text, re.DOTALL):
            return cls(full_text[marked.end() :], marked[1].strip(), profile)
        return cls(full_text, None, profile)


class Reply:
    """A reply that is coming in, as the events of a chat or of a completion."""

    def __init__(self, profile: ProfileData, max_new_tokens: int) -> None:
        self.so_far = GenerateOutput(profile=profile)
        self.output: GenerateOutput | None = None
        self._max_new_tokens = max_new_tokens

    def take(self, event: Mapping[str, Any]) -> str:
        """Gives the text that the event adds."""
        if "error" in event:
            raise error_of(event)
        for warning in event.get("warnings", ()):
            warn(warning)
        (choice,) = event["choices"]
        delta, reply = choice.get("delta", {}), self.so_far
        text: str = choice.get("text") or delta.get("content") or ""
        reply.text += text
        if thinking := delta.get("reasoning_content"):
            reply.thinking = (reply.thinking or "") + thinking
        for call in delta.get("tool_calls") or ():
            if call["index"] == len(reply.tool_calls):
                reply.tool_calls.append(ToolCall(call["id"], call["function"]["name"]))
            reply.tool_calls[call["index"]].arguments += call["function"].get("arguments", "")
        reply.profile.device = event["device"]
        if choice["finish_reason"]:
            reply.profile = self._measured(choice, event["timings"])
            self.output = GenerateOutput.from_raw(reply.text, reply.profile) if "text" in choice else reply
        return text

    def cancel(self) -> None:
        if self.output is None:
            profile = dataclasses.replace(self.so_far.profile, stop_reason="user")
            self.output = dataclasses.replace(self.so_far, profile=profile)

    def _measured(self, choice: Mapping[str, Any], timings: Mapping[str, Any]) -> ProfileData:
        if choice["finish_reason"] == "length":
            stop_reason = "length" if timings["predicted_n"] == self._max_new_tokens else "context_length"
        else:
            stop_reason = "stop_sequence" if isinstance(choice.get("stop_reason"), str) else "eos"
        return dataclasses.replace(
            self.so_far.profile,
            ttft=round(timings["ttft_ms"] * 1000),
            media_time=round((timings.get("media_ms") or 0) * 1000),
            prompt_time=round(timings["prompt_ms"] * 1000),
            decode_time=round(timings["predicted_ms"] * 1000),
            prompt_tokens=timings["cache_n"] + timings["prompt_n"],
            cached_tokens=timings["cache_n"],
            generated_tokens=timings["predicted_n"],
            prefill_speed=timings["prompt_per_second"],
            decode_speed=timings["predicted_per_second"],
            draft_n_total=timings["draft_n"],
            draft_n_accepted=timings["draft_n_accepted"],
            stop_reason=stop_reason,
        )
