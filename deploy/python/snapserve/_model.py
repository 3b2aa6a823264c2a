"""Loading a model, and generating with it."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict, overload

from typing_extensions import Unpack

from ._output import GenerateOutput, TextIteratorStreamer
from ._prompt import Prompt, Source, Tokenizer, with_media
from ._server import Server


class Sampling(TypedDict, total=False):
    """As in the HTTP API, which has the defaults and refuses any other name."""

    temperature: float
    top_p: float
    top_k: int
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int
    stop: str | Sequence[str]
    grammar: str


class Model:
    """A loaded model. Several threads may generate at once, and are batched."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.tokenizer = Tokenizer(server)

    @overload
    def generate(
        self,
        prompt: str,
        max_new_tokens: int = 512,
        *,
        stream: Literal[False] = False,
        images: Sequence[Source] = (),
        audios: Sequence[Source] = (),
        **sampling: Unpack[Sampling],
    ) -> GenerateOutput: ...

    @overload
    def generate(
        self,
        prompt: str,
        max_new_tokens: int = 512,
        *,
        stream: Literal[True],
        images: Sequence[Source] = (),
        audios: Sequence[Source] = (),
        **sampling: Unpack[Sampling],
    ) -> TextIteratorStreamer: ...

    def generate(
        self,
        prompt: str,
        max_new_tokens: int = 512,
        *,
        stream: bool = False,
        images: Sequence[Source] = (),
        audios: Sequence[Source] = (),
        **sampling: Unpack[Sampling],
    ) -> GenerateOutput | TextIteratorStreamer:
        """Answers what `apply_chat_template` gave, or continues any other string as it is."""
        if isinstance(prompt, Prompt):
            path, fields = "/v1/chat/completions", with_media(prompt, images, audios)
        elif images or audios or "<__media__>" in prompt:
            raise ValueError("images and sounds need a prompt just as `apply_chat_template` gave it")
        else:
            path, fields = "/v1/completions", {"prompt": prompt}
        response = self._server.post(
            path, {**sampling, **fields, "max_tokens": max_new_tokens, "stream": True}
        )
        streamer = TextIteratorStreamer(self._server, response, has_stops=bool(sampling.get("stop")))
        if stream:
            return streamer
        while streamer.output is None:
            next(streamer, None)
        return streamer.output

    def reset(self) -> None:
        """There is nothing to reset: a reply depends on its prompt alone."""

    def close(self) -> None:
        """Unloads the model, and returns when its memory is free."""
        self._server.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AutoModelForCausalLM:
    @classmethod
    def from_pretrained(
        cls,
        model_name_or_path: str | os.PathLike[str],
        *,
        precision: str | None = None,
        device_map: str = "auto",
        n_ctx: int = 0,
        n_gpu_layers: int = -1,
        n_threads: int = 0,
        hf_token: str | None = None,
        **settings: str | float | os.PathLike[str],
    ) -> Model:
        """Fetches the model if need be, and loads it. `settings` are flags of `snapserve serve`."""
        chosen = {"nctx": n_ctx or None, "threads": n_threads or None}
        chosen["ngl"] = n_gpu_layers if n_gpu_layers >= 0 else None
        flags = {"compute": device_map, **chosen, **settings}
        arguments = [
            f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None
        ]
        model = os.fspath(model_name_or_path) + (f":{precision}" if precision else "")
        return Model(Server([*arguments, "--", model], {"HF_TOKEN": hf_token} if hf_token else {}))


class AutoModelForVision2Seq(AutoModelForCausalLM):
    """The same: a model's projector is fetched and loaded with it."""
