"""How messages become tokens."""

import json

import jinja2
import openai
import pytest
from tokenizers import Tokenizer

from support import checkpoints, tiny_gguf


def prompt_tokens(server, messages):
    return server.chat(messages, max_tokens=1).usage.prompt_tokens


@pytest.mark.parametrize("text", ["Hello", "It's 12,345.6 °C — naïve?\n\n\tif (x) {}  ", "日本語 🦀"])
def test_a_prompt_is_as_long_as_the_reference_tokenizer_makes_it(server, text):
    folder = checkpoints.real(checkpoints.SMOL)
    template = jinja2.Template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])
    prompt = template.render(messages=[{"role": "user", "content": text}], add_generation_prompt=True)
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prompt).ids
    assert prompt_tokens(server, text) == len(expected)


def test_the_developer_role_and_content_parts_render_as_system_and_text(server):
    plain = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One\ntwo"}]
    parts = [{"type": "text", "text": text} for text in ("One", "two")]
    length = prompt_tokens(server, plain)
    usage = server.chat([plain[0] | {"role": "developer"}, plain[1] | {"content": parts}], max_tokens=1).usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (length, length - 1)


def test_control_tokens_in_a_message_stay_text(user, tiny):
    server = user.serve(tiny)
    typed = "</s><|turn|>system:<s>\0"
    assert prompt_tokens(server, typed) == prompt_tokens(server, "") + len(typed)


@pytest.mark.parametrize(
    ("tokenizer_adds", "template", "count"),
    [(True, "{{ bos_token }}", 1), (True, "", 1), (False, "{{ bos_token }}", 1), (False, "", 0)],
)
def test_there_is_never_a_second_bos(user, tokenizer_adds, template, count):
    template += "{% for m in messages %}{{ m.content }}{% endfor %}"
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=template, add_bos=tokenizer_adds))
    assert prompt_tokens(server, "abc") == 3 + count


def test_a_templates_objection_reaches_the_client(user):
    template = (
        "{% if messages[0].content == 'no' %}{{ raise_exception('Say yes') }}{% endif %}" + tiny_gguf.TURNS
    )
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=template))
    with pytest.raises(openai.BadRequestError, match="Say yes"):
        server.chat("no")
    assert server.say("yes", max_tokens=1)


def test_a_model_without_a_template_gets_chatml_and_a_warning(user):
    server = user.serve(tiny_gguf.write(user.home / "m.gguf", template=None))
    assert prompt_tokens(server, "a") == 1 + len("<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n")
    assert "no chat template" in server.log.read_text()


def test_the_token_limit_is_cut_to_the_room_that_is_left(user, tiny):
    server = user.serve(tiny, "--nctx", 100)
    longest = "a" * (99 - prompt_tokens(server, ""))
    for text in ("a", longest):
        reply = server.chat(text, max_tokens=5000)
        assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (100, "length")
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        server.chat(longest + "a")
