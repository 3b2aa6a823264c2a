"""The options of a generation, and its reply, whole or as it comes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from . import aio
from ._blocking import wait_for
from ._output import GenerateOutput, ProfileData, ToolCall

__all__ = ["GenerateOutput", "GenerationConfig", "ProfileData", "TextIteratorStreamer", "ToolCall"]


@dataclass
class GenerationConfig:
    """Keywords for `model.generate(prompt, **dataclasses.asdict(config))`. None is the model's default."""

    max_new_tokens: int = 512
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    grammar: str | None = None
    images: list[str] = field(default_factory=list)
    audios: list[str] = field(default_factory=list)
    stream: bool = False
    sliding_window: bool = False
    sliding_window_n_keep: int = 0


class TextIteratorStreamer(Iterator[str]):
    """The pieces of a reply's text.

    The reply is cancelled by `cancel`, by Ctrl-C while a piece is awaited, by leaving a `with`, and by
    dropping the streamer.
    """

    def __init__(self, streamer: aio.TextIteratorStreamer) -> None:
        self._streamer = streamer

    @property
    def output(self) -> GenerateOutput | None:
        """The whole reply, once it has been read to its end or cancelled."""
        return self._streamer.output

    def cancel(self) -> None:
        """Ends the reply at once, even during its prefill. Any thread may call it."""
        self._streamer.cancel()

    def __next__(self) -> str:
        try:
            return wait_for(self._streamer.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None
        except KeyboardInterrupt:
            self.cancel()
            raise

    def __enter__(self) -> "TextIteratorStreamer":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
