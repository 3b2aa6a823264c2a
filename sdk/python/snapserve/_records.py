"""What `model_manager` gives.

A `runtime` is `llama_cpp` or `qairt`. A `model_type` is `llm`, `vlm`, `embedding`, `reranker` or `adapter`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelPaths:
    """Where one precision of a stored model is."""

    model_path: str
    model_dir: str
    #: The name without its organisation.
    model_name: str
    runtime: str
    model_type: str
    mmproj_path: str | None = None
    #: Only a QAIRT bundle has one. A GGUF file holds its own tokenizer.
    tokenizer_path: str | None = None


@dataclass(frozen=True)
class ModelDetail:
    """A stored model, with all its precisions."""

    #: `org/repo`.
    name: str
    model_name: str
    runtime: str
    model_type: str
    total_size: int
    precisions: list[str]


@dataclass(frozen=True)
class PrecisionCandidate:
    precision: str
    #: In bytes, or -1 if that is not known before the download.
    size: int


@dataclass(frozen=True)
class ModelQuery:
    """What a hub has of a model. The first candidate is the one that `pull` would take."""

    model_name: str
    runtime: str
    model_type: str
    candidates: list[PrecisionCandidate]


@dataclass(frozen=True)
class ChipsetInfo:
    name: str
    aliases: list[str]


@dataclass(frozen=True)
class HubModel:
    """A model that Qualcomm AI Hub has compiled for the NPU."""

    #: What `pull` takes.
    name: str
    model_type: str
    chipsets: list[str]
