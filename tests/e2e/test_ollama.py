"""Ollama's dialect, through its own SDK."""

import contextlib

import ollama
import pydantic
import pytest

from support import checkpoints, media
from support.binary import User, eventually
from support.checkpoints import MINILM

GREEDY = {"temperature": 0, "num_predict": 60}


@pytest.fixture(scope="module")
def server(granite, vlm, tmp_path_factory):
    checkpoints.real(MINILM)
    with contextlib.closing(User(tmp_path_factory.mktemp("ollama"))) as user:
        arguments = [granite, vlm, MINILM, "--nctx", 2048, "--image-pixels", 512 * 512]
        yield user.serve(*arguments, env={"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)})


@pytest.fixture
def client(server):
    return ollama.Client(server.host)


def weather(city: str) -> str:
    """Look up the weather

    Args:
      city: The name of the city
    """
    return {"Paris": "17 degrees"}[city]


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_and_its_result_lead_to_an_answer(client, stream):
    def chat(messages):
        reply = client.chat("granite:latest", messages, tools=[weather], options=GREEDY, stream=stream)
        return list(reply) if stream else [reply]

    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    (calling,) = [part.message for part in chat(messages) if part.message.tool_calls]
    (call,) = calling.tool_calls
    result = {"role": "tool", "tool_name": call.function.name, "content": weather(**call.function.arguments)}
    parts = chat([*messages, calling, result])
    assert "17" in "".join(part.message.content for part in parts)
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    assert parts[-1].done_reason == "stop" and parts[-1].eval_count > 1 and parts[-1].eval_duration > 0


def test_generate_takes_a_format_a_raw_prompt_a_suffix_and_an_image(client):
    class Capital(pydantic.BaseModel):
        city: str

    def generate(prompt, model="granite", options=None, **fields):
        return client.generate(model, prompt, options=GREEDY | (options or {}), **fields)

    reply = generate("Capital of France?", format=Capital.model_json_schema())
    assert Capital.model_validate_json(reply.response).city == "Paris"
    reply = generate("one, two, three,", raw=True, options={"num_predict": 1}, logprobs=True)
    assert (reply.response, reply.done_reason, reply.logprobs[0].token) == (" four", "length", " four")
    assert "a + b" in generate("def add(a, b):\n    return", suffix="\n\nprint(add(1, 2))\n").response
    assert (
        "stop"
        in generate(
            "What word is written here?", "vlm", images=[media.saved(media.sign("STOP"))]
        ).response.lower()
    )


def test_embeddings_are_those_of_the_other_route_and_a_long_text_is_cut_unless_that_is_refused(
    server, client
):
    (expected,) = server.client.embeddings.create(
        model=MINILM, input="A red apple.", encoding_format="float"
    ).data
    assert client.embed(MINILM, ["A red apple."]).embeddings[0] == pytest.approx(expected.embedding, abs=1e-6)
    assert client.embeddings(MINILM, "A red apple.").embedding == pytest.approx(expected.embedding, abs=1e-6)
    cut = server.json("/api/embed", {"model": MINILM, "input": "apple " * 2000})
    assert cut["prompt_eval_count"] == 512 and "cut" in cut["warnings"][0]
    with pytest.raises(ollama.ResponseError, match="^`input` has 2002 tokens"):
        client.embed(MINILM, "apple " * 2000, truncate=False)


def test_models_are_listed_shown_unloaded_and_loaded(server, client):
    listed = {model.model: model for model in client.list().models}
    assert listed["granite"].details.family == "granite" and listed["granite"].size > 1e8
    shown = client.show("granite")
    assert shown.capabilities == ["completion", "tools", "insert"]
    assert shown.modelinfo["granite.context_length"] == 2048
    assert "vision" in client.show("vlm").capabilities and client.show(MINILM).capabilities == ["embedding"]
    assert server.json("/api/version")["version"].count(".") == 2

    def loaded():
        return {model.model for model in client.ps().models}

    assert client.generate("granite", keep_alive=0).done_reason == "unload"
    eventually(lambda: "granite" not in loaded())
    assert client.chat("granite").done_reason == "load" and "granite" in loaded()
    with pytest.raises(ollama.ResponseError, match="^the model `absent` is not stored") as failure:
        client.chat("absent", [{"role": "user", "content": "hi"}])
    assert failure.value.status_code == 404


def test_only_an_admin_unloads_a_model(user, tiny):
    client = ollama.Client(user.serve(tiny, "--admin-key", "secret").host)
    with pytest.raises(ollama.ResponseError, match="--admin-key"):
        client.generate("tiny", keep_alive=0)
