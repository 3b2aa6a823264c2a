"""What a generation gives, whole or as it comes."""

import http.client
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._server import Server, SnapserveError, error_of


@dataclass
class ProfileData:
    """Times are in microseconds, and speeds in tokens a second. A cancelled reply has no figures."""

    ttft: int = 0
    prompt_time: int = 0
    decode_time: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0
    prefill_speed: float = 0.0
    decode_speed: float = 0.0
    draft_n_total: int = 0
    draft_n_accepted: int = 0
    #: `eos`, `length`, `user` if it was cancelled, or `unknown` if a stop string may have ended it.
    stop_reason: str | None = None
    device: str | None = None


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


class TextIteratorStreamer(Iterator[str]):
    """The pieces of a reply's text. `output` is set once it has ended. Dropping it cancels the reply."""

    def __init__(self, server: Server, response: http.client.HTTPResponse, has_stops: bool) -> None:
        self.output: GenerateOutput | None = None
        # The reply may outlast the last reference to its model.
        self._server = server
        self._response, self._has_stops = response, has_stops
        self._reply = GenerateOutput()
        self._is_cancelled = False

    def __next__(self) -> str:
        while self.output is None:
            try:
                if self._is_cancelled:
                    self._end(ProfileData(stop_reason="user"))
                elif text := self._take(self._next_chunk()):
                    return text
            except BaseException:
                self._response.close()
                raise
        raise StopIteration

    def cancel(self) -> None:
        """Ends the reply at its next piece. Any thread may call it."""
        self._is_cancelled = True

    def _next_chunk(self) -> Any:
        try:
            for line in iter(self._response.readline, b""):
                if line.startswith(b"data: "):
                    return json.loads(line.removeprefix(b"data: "))
        except (OSError, http.client.HTTPException) as cause:
            raise SnapserveError(f"the reply was cut off: {cause}") from cause
        raise SnapserveError("the reply was cut off")

    def _take(self, chunk: Mapping[str, Any]) -> str:
        if "error" in chunk:
            raise error_of(chunk)
        (choice,) = chunk["choices"]
        delta, reply = choice.get("delta", {}), self._reply
        text: str = choice.get("text") or delta.get("content") or ""
        reply.text += text
        if thinking := delta.get("reasoning_content"):
            reply.thinking = (reply.thinking or "") + thinking
        for call in delta.get("tool_calls") or ():
            if call["index"] == len(reply.tool_calls):
                reply.tool_calls.append(ToolCall(call["id"], call["function"]["name"]))
            reply.tool_calls[call["index"]].arguments += call["function"].get("arguments", "")
        if reason := choice["finish_reason"]:
            # No parser has read the reply to a raw prompt.
            if "text" in choice and (marked := re.match(r"\s*<think>(.*?)</think>\s*", reply.text, re.S)):
                reply.thinking, reply.text = marked[1].strip(), reply.text[marked.end() :]
            ended = "unknown" if self._has_stops else "eos"
            self._end(_profile(chunk, "length" if reason == "length" else ended))
        return text

    def _end(self, profile: ProfileData) -> None:
        self._response.close()
        self._reply.profile = profile
        self.output = self._reply


def _profile(chunk: Mapping[str, Any], stop_reason: str) -> ProfileData:
    timings = chunk["timings"]
    return ProfileData(
        ttft=round(timings["ttft_ms"] * 1000),
        prompt_time=round(timings["prompt_ms"] * 1000),
        decode_time=round(timings["predicted_ms"] * 1000),
        prompt_tokens=timings["cache_n"] + timings["prompt_n"],
        generated_tokens=timings["predicted_n"],
        prefill_speed=timings["prompt_per_second"],
        decode_speed=timings["predicted_per_second"],
        draft_n_total=timings["draft_n"],
        draft_n_accepted=timings["draft_n_accepted"],
        stop_reason=stop_reason,
        device=chunk["device"],
    )
