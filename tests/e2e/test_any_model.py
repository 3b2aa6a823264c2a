"""Tools and reasoning on real models whose templates fall short, and on all of llama.cpp's templates."""

import contextlib
import json

import pytest
from tokenizers import Tokenizer

from support import checkpoints, needs, tiny_gguf
from support.binary import User, text_of

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Look up the current weather in a city",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]


@contextlib.contextmanager
def serving(repository, quant, folder):
    checkpoints.real(repository)
    with contextlib.closing(User(folder)) as user:
        yield user.serve(
            f"{repository}:{quant}", "--nctx", 2048, env={"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}
        )


@pytest.fixture(scope="module")
def reasoner(tmp_path_factory):
    with serving(checkpoints.REASONER, "Q4_0", tmp_path_factory.mktemp("reasoner")) as server:
        yield server


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    with serving(checkpoints.MIXTURE, "Q8_0", tmp_path_factory.mktemp("mixture")) as server:
        yield server


@pytest.mark.parametrize("model", ["mixture", "reasoner"])
def test_a_call_and_its_result_lead_to_an_answer(request, model):
    server = request.getfixturevalue(model)
    fields = {"tools": [WEATHER], "max_tokens": 60, "reasoning_effort": "none"}
    (choice,) = server.chat(QUESTION, **fields).choices
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    chunks = list(server.chat(QUESTION, stream=True, **fields))
    pieces = [
        delta.function.arguments for chunk in chunks for delta in chunk.choices[0].delta.tool_calls or []
    ]
    assert ("".join(pieces), text_of(chunks)) == (call.function.arguments, "")

    result = {"role": "tool", "tool_call_id": call.id, "content": "17 degrees and rain"}
    assert "17" in server.say([*QUESTION, choice.message.model_dump(), result], **fields)


@pytest.mark.parametrize(
    ("model", "repository"), [("mixture", checkpoints.MIXTURE), ("reasoner", checkpoints.REASONER)]
)
def test_text_is_split_as_by_the_models_own_tokenizer(request, model, repository):
    text = "Rows:   12345,\t  6.70\n\n   8 nghiệp Việt.;\n" + (needs.ROOT / "LICENSE").read_text()
    tokenizer = Tokenizer.from_file(str(checkpoints.real(repository) / "tokenizer.json"))
    assert (
        request.getfixturevalue(model).json("/tokenize", {"content": text})["tokens"]
        == tokenizer.encode(text).ids
    )


def test_real_reasoning_is_split_from_the_answer_whole_and_streamed(reasoner):
    fields = {"max_tokens": 90, "extra": {"thinking_token_budget": 48}}
    question = "What is 2 + 3? Answer with the number alone."
    reply = reasoner.chat(question, **fields)
    message = reply.choices[0].message
    assert len(message.reasoning_content) > 40 and "5" in message.content
    assert "think>" not in message.reasoning_content + message.content
    assert 40 < reply.usage.completion_tokens_details.reasoning_tokens < reply.usage.completion_tokens
    chunks = list(reasoner.chat(question, stream=True, **fields))
    reasoning = "".join(getattr(chunk.choices[0].delta, "reasoning_content", None) or "" for chunk in chunks)
    assert (reasoning, text_of(chunks)) == (message.reasoning_content, message.content)


def test_a_model_that_knows_no_tools_answers_and_makes_a_required_call(server):
    assert server.chat("Say hello.", tools=[WEATHER], max_tokens=20).choices[0].message
    (choice,) = server.chat(QUESTION, tools=[WEATHER], tool_choice="required", max_tokens=60).choices
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Paris"}


def test_every_template_shows_tools_calls_and_results_continues_a_reply_and_makes_a_call(user):
    needs.provide("templates")
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "weather", "arguments": '{"city": "Brest"}'},
    }
    chat = [
        {"role": "system", "content": "Use metres."},
        *QUESTION,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "drizzle"},
    ]
    # No grammar of llama.cpp's has these bounds, so the call is generic whatever the template.
    level = {"type": "object", "properties": {"level": {"type": "number", "minimum": 2, "maximum": 2}}}
    dim = {"name": "dim", "parameters": level | {"required": ["level"]}, "strict": True}
    required = {"tools": [{"type": "function", "function": dim}], "tool_choice": "required"}
    required |= {
        "parallel_tool_calls": False,
        "thinking_token_budget": 1,
        "max_tokens": 200,
        "temperature": 0,
    }

    def faults_of(server):
        def post(path, body):
            return json.load(server.request("POST", f"/v1/chat/completions{path}", body))

        shown = post("/render", {"messages": chat, "tools": [WEATHER]})
        wanted = ["Use metres.", "Look up the current weather", "Paris", "Brest", "drizzle"]
        yield from (f"{text}: {shown}"[:200] for text in wanted if text not in shown.get("prompt", ""))
        begun = post("/render", {"messages": [*QUESTION, {"role": "assistant", "content": "It is "}]})
        if not begun.get("prompt", "").endswith("It is "):
            yield f"continuing: {begun}"[-200:]
        reply = post("", {"messages": QUESTION} | required)
        made = reply.get("choices", [{}])[0].get("message", {}).get("tool_calls", [])
        if [json.loads(call["function"]["arguments"]) for call in made] != [{"level": 2}]:
            yield f"calling: {reply}"[:400]

    faults, paths = {}, sorted((needs.CACHE / "templates").glob("*.jinja"))
    # These are for speech, music and translation, and refuse any chat.
    paths = [path for path in paths if "-tts" not in path.name and "translategemma" not in path.name]
    # Spelled in the tiny vocabulary, this marker of DeepSeek's would come back with spaces.
    options = {"context": 8192, "markers": ["<｜tool▁calls▁begin｜>"]}
    for path in paths:
        model = tiny_gguf.write(user.home / f"{path.stem}.gguf", template=path.read_text(), **options)
        server = user.serve(model, "--threads", 1, "--cache-memory", 0)
        if found := list(faults_of(server)):
            faults[path.stem] = found
        server.stop()
    assert len(paths) >= 75 and faults == {}, json.dumps(faults, indent=1)
