"""llama-server's own routes: tokens, templates, properties and filling in."""

import json

import openai
import pytest
from tokenizers import Tokenizer

from support import checkpoints

GAP = {"input_prefix": "def add(a, b):\n    return", "input_suffix": "\n\nprint(add(1, 2))\n"}


def test_tokens_are_those_of_the_models_own_tokenizer_and_spell_the_text_again(agent):
    text = "Crème 🦀 <|end_of_text|>"
    tokenizer = Tokenizer.from_file(str(checkpoints.real(checkpoints.GRANITE) / "tokenizer.json"))
    tokens = agent.json("/tokenize", {"content": text})["tokens"]
    assert tokens == tokenizer.encode(text).ids
    assert agent.json("/detokenize", {"tokens": tokens})["content"] == text
    assert len(agent.json("/tokenize", {"content": text, "parse_special": False})["tokens"]) > len(tokens)
    pieces = [
        token["piece"] for token in agent.json("/tokenize", {"content": text, "with_pieces": True})["tokens"]
    ]
    assert (
        b"".join(piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces)
        == text.encode()
    )
    assert agent.json("/tokenize", {"content": ""})["tokens"] == []
    assert agent.refusal("/detokenize", {"tokens": [10**7]})["param"] == "tokens"


def test_the_first_token_is_added_only_on_request(user, tiny):
    server = user.serve(tiny)
    plain, framed = (
        server.json("/tokenize", {"content": "a", "add_special": adds}) for adds in (False, True)
    )
    assert framed["tokens"] == [1, *plain["tokens"]]


def test_the_template_and_the_context_are_given(agent):
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    prompt = agent.json("/apply-template", body)["prompt"]
    assert prompt.endswith("Hello<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>")
    unopened = agent.json("/apply-template", body | {"add_generation_prompt": False})["prompt"]
    assert unopened.endswith("Hello<|end_of_text|>\n")
    props = agent.json("/props")
    assert (props["default_generation_settings"]["n_ctx"], props["eos_token"]) == (2048, "<|end_of_text|>")
    assert "<|start_of_role|>" in props["chat_template"] and not props["modalities"]["vision"]


def test_a_gap_is_filled_in_by_either_route_whole_or_streamed(agent):
    body = GAP | {"n_predict": 16, "temperature": 0}
    whole = agent.json("/infill", body)
    assert "a + b" in whole["content"] and whole["stop"]
    lines = agent.request("POST", "/infill", body | {"stream": True})
    pieces = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
    assert "".join(piece["content"] for piece in pieces) == whole["content"] and pieces[-1]["stop"]
    completion = agent.client.completions.create(
        model="", prompt=GAP["input_prefix"], suffix=GAP["input_suffix"], temperature=0
    )
    assert completion.choices[0].text == whole["content"]


def test_other_files_are_seen_and_a_limit_of_nothing_only_fills_the_cache(agent):
    extra = [{"filename": "rates.py", "text": "def frobnicate_rate(amount):\n    return amount * 3\n"}]
    body = {"input_extra": extra, "input_prefix": "from rates import", "input_suffix": "\n", "temperature": 0}
    warmed = agent.json("/infill", body | {"n_predict": 0})
    assert (warmed["content"], warmed["tokens_predicted"]) == ("", 0)
    reply = agent.json("/infill", body | {"n_predict": 8})
    assert "frobnicate_rate" in reply["content"] and reply["tokens_cached"] == reply["tokens_evaluated"] - 1


def test_a_model_without_the_tokens_refuses_a_suffix(server):
    with pytest.raises(openai.BadRequestError, match="tokens for filling in"):
        server.client.completions.create(model="", prompt="a", suffix="b")
