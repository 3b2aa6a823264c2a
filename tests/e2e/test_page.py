"""The web page's chat, in Chromium."""

import base64
import contextlib
import io
import json
import re

import pytest
from PIL import Image

from support import media, tiny_gguf
from support.binary import eventually
from support.hub import Hub
from support.page import (
    amend,
    attach,
    begin,
    button,
    dictate,
    expect,
    give_key,
    link,
    prompt,
    ramble,
    said_in,
    say,
    sent_by,
    set_fields,
    texts,
)

pytest_plugins = ["support.browser"]

CODE = 'def less(a):\n    return a < "b"'
MARKDOWN = f"""## Plan
- **one** in main.py
- [two][later]

```python
{CODE}
```

| Item | Price |
|---|--:|
| tea<br>milk | $5 or $6 |

So $x^2$ is
\\[
\\frac{{a}}{{b}}
\\]
and $\\broken{{x}}$ is not.

[later]: https://example.com/two
"""


def test_a_chat_remembers_its_turns_and_shows_each_replys_device_and_speed(talker, visit):
    page = visit(talker)
    amend(page, temperature=0, max_tokens=24)
    reply = say(page, "What is the capital of France?")
    expect(reply).to_contain_text("Paris")
    expect(reply.locator(".facts")).to_have_text(re.compile(r"smolcpufirst token .* ms.*decode .* tok/s"))
    page.get_by_label("Device", exact=True).select_option("llama_cpp:cpu")
    request = sent_by(page, lambda: begin(page, "And of Italy?"))
    assert request["compute"] == "llama_cpp:cpu"
    assert [message["role"] for message in request["messages"]] == ["user", "assistant", "user"]
    link(page, "New chat").click()
    expect(page.locator("article")).to_have_count(0)


def test_markdown_is_drawn_and_a_users_own_stays_text(parrot, visit):
    page = visit(parrot)
    reply = say(page, "**mine** <b>too</b>", MARKDOWN)
    expect(texts(page).first).to_have_text("**mine** <b>too</b>")
    expect(reply.get_by_role("heading", level=2)).to_have_text("Plan")
    expect(reply.locator("li strong")).to_have_text("one")
    expect(reply.get_by_role("link")).to_have_attribute("href", "https://example.com/two")
    assert reply.locator("pre").text_content() == CODE
    keyword = reply.locator(".hljs-keyword").first
    expect(keyword).to_have_text("def")
    expect(keyword).not_to_have_css("color", reply.evaluate("reply => getComputedStyle(reply).color"))
    assert reply.get_by_role("cell").all_inner_texts() == ["tea\nmilk", "$5 or $6"]
    expect(reply.get_by_role("cell").last).to_have_css("text-align", "right")
    expect(reply.locator("math msup, math mfrac")).to_have_text(["x2", "ab"])
    expect(reply).to_contain_text("and \\broken{x} is not.")


def test_markdown_that_is_drawn_as_it_grows_ends_as_if_drawn_at_once(parrot, visit):
    page = visit(parrot)
    grown, whole, kept_first_block = page.evaluate(
        """async (text) => {
            const { MarkdownView } = await import("./page/chat/markdown.js");
            const [grown, whole] = [new MarkdownView(), new MarkdownView()];
            grown.show(text.slice(0, 20));
            const heading = grown.element.querySelector("h2");
            for (let length = 21; length <= text.length; length++) grown.show(text.slice(0, length));
            whole.show(text);
            return [grown.element.innerHTML, whole.element.innerHTML, grown.element.contains(heading)];
        }""",
        MARKDOWN,
    )
    assert "<table>" in whole
    assert (grown, kept_first_block) == (whole, True)


@pytest.mark.parametrize("is_remote", [False, True])
def test_code_and_replies_are_copied_also_where_the_page_is_no_secure_context(parrot, visit, is_remote):
    page = visit(parrot, is_remote=is_remote)
    assert page.evaluate("isSecureContext") != is_remote
    reply = say(page, "Go.", MARKDOWN)
    for name, copied in [("Copy code", CODE), ("Copy", MARKDOWN)]:
        button(reply, name).click()
        expect(button(reply, name)).to_have_attribute("data-outcome", "Copied")
        prompt(page).clear()
        prompt(page).press("ControlOrMeta+v")
        expect(prompt(page)).to_have_value(copied)


def test_a_models_output_runs_nothing_and_loads_nothing_even_without_the_servers_policy(parrot, visit):
    with contextlib.closing(Hub()) as elsewhere:
        url = f"{elsewhere.url}/assets/x"
        html = [
            "<script>window.ran = 1</script>",
            f'<img src="{url}" onerror="window.ran = 1">',
            f'<iframe src="{url}"></iframe><link rel=stylesheet href="{url}">',
            f"<style>body {{ background: url({url}) }}</style><svg onload='window.ran = 1'>",
        ]
        markdown = [
            f'![a cat]({url} "t") ![own](/health) ![inline](data:image/png;base64,AAAA)',
            "[script](javascript:window.ran=1) [local](/metrics) [place](#/library)",
            '```"><img src=x onerror=window.ran=1>\n<script>window.ran = 1</script>\n```',
            f"$\\href{{{url}}}{{x}}$ $\\includegraphics{{{url}}}$ $\\ref{{main}}$",
            "$$\\begin{equation}x\\label{prompt}\\end{equation}$$",
        ]
        page = visit(parrot, bypass_csp=True)
        reply = say(page, html[1], "\n\n".join(html + markdown))
        for line in html:
            expect(reply).to_contain_text(line)
        expect(texts(page).first).to_have_text(html[1])
        expect(texts(page).locator("img, script, iframe, link, style, [id], [onerror]")).to_have_count(0)
        expect(reply.locator("math")).not_to_have_count(0)
        targets = reply.locator("[href]").evaluate_all("all => all.map((a) => [a.origin, a.target, a.rel])")
        assert {tuple(target) for target in targets} == {(elsewhere.url, "_blank", "noopener noreferrer")}
        expect(link(reply, "Image: a cat")).to_have_attribute("href", url)
        assert (page.evaluate("window.ran"), elsewhere.requests) == (None, [])


def test_the_servers_policy_forbids_markup_and_other_hosts_whatever_the_page_does(parrot, browser):
    with contextlib.closing(Hub()) as elsewhere, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://{parrot.host}/")
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>x</b>'")
        load = "src => new Promise((end) => Object.assign(new Image(), { onerror: () => end(), src }))"
        page.evaluate(load, f"{elsewhere.url}/assets/x")
        assert elsewhere.requests == []


def test_the_pages_files_need_no_key_and_are_not_sent_twice(user, tiny):
    server = user.serve(tiny, "--api-key", "secret")
    path = "/page/vendor/markdown-it/markdown-it.esm.min.mjs"
    first = server.request("GET", path, headers={})
    assert (first.status, first.headers["Content-Type"]) == (200, "text/javascript; charset=utf-8")
    known = {"If-None-Match": first.headers["ETag"]}
    assert [server.request("GET", each, headers=known).status for each in (path, "/")] == [304, 200]
    absent = ["/page/absent.js", "/page/chat", "/page/../Cargo.toml"]
    assert [server.request("GET", each, headers={}).status for each in absent] == [404] * 3


def test_reasoning_is_folded_apart_from_the_answer_and_can_be_turned_off(user, visit):
    page = visit(user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3.5")))
    amend(page, temperature=0, reasoning_budget_tokens=20, grammar='root ::= "Done."')
    reply = say(page, "Think.")
    assert reply.locator(".content").inner_text().split() == ["Reasoning", "Done."]
    reply.get_by_text("Reasoning").click()
    expect(reply.locator("details p")).to_have_text(re.compile("^[a-z]{9,}$"))

    button(page, "Settings").click()
    page.get_by_label("Reasoning").select_option("Off")
    button(page, "Done").click()
    assert say(page, "Do not think.").locator(".content").inner_text() == "Done."


def test_editing_and_regenerating_add_versions_and_lose_none(parrot, visit):
    page = visit(parrot)
    say(page, "one", "first")
    reply = say(page, "two", "second")
    dictate(page, "second again")
    assert said_in(sent_by(page, button(reply, "Regenerate").click)) == ["one", "first", "two"]
    expect(texts(page)).to_have_text(["one", "first", "two", "second again"])

    dictate(page, "other")
    button(page.locator(".user").first, "Edit").click()
    page.get_by_label("Edited message").fill("uno")
    assert said_in(sent_by(page, button(page, "Send again").click)) == ["uno"]
    expect(texts(page)).to_have_text(["uno", "other"])

    button(page, "Previous version").click()
    expect(texts(page)).to_have_text(["one", "first", "two", "second again"])
    button(reply, "Previous version").click()
    expect(page.locator(".version")).to_have_text(["1 of 2", "1 of 2"])
    page.reload()
    expect(texts(page)).to_have_text(["one", "first", "two", "second"])


def test_only_the_settings_that_the_user_has_set_are_sent(parrot, visit):
    page = visit(parrot)
    dictate(page, "a long reply")
    usual = {"model", "messages", "stream", "grammar"}
    assert set(sent_by(page, lambda: begin(page, "one"))) | {"grammar"} == usual

    button(page, "Settings").click()
    expect(page.get_by_label("Temperature")).to_have_attribute("placeholder", "0.35")
    page.get_by_label("Top-p").fill("7")
    expect(page.get_by_role("alert").filter(has_text="Not used")).to_contain_text("from 0 to 1")
    page.keyboard.press("Escape")
    set_fields(page, {"System prompt": "Be brief.", "Temperature": "0", "Max tokens": "3"})
    page.reload()
    expect(texts(page)).to_have_count(2)
    request = sent_by(page, lambda: begin(page, "two"))
    assert {name: request[name] for name in set(request) - usual} == {"temperature": 0, "max_tokens": 3}
    assert request["messages"][0] == {"role": "system", "content": "Be brief."}
    expect(page.locator(".assistant").last).to_contain_text("reached the limit that Max tokens")

    button(page, "Settings").click()
    button(page, "Reset").click()
    button(page, "Done").click()
    assert set(sent_by(page, lambda: begin(page, "three"))) | {"grammar"} == usual


def test_a_reply_streams_shows_among_the_engines_and_can_be_stopped(user, smol, visit):
    server = user.serve(smol, "--threads", 1)
    page = visit(server)
    amend(page, temperature=0, ignore_eos=True)
    reply = begin(page, "Tell me a story.")
    expect(reply.locator(".text")).not_to_be_empty()
    expect(page.locator("#engines li")).to_contain_text("smolcpuready1 running")
    button(page, "Stop").click()
    expect(reply).to_contain_text("Stopped.")
    eventually(lambda: server.load() == (0, 0))

    begin(page, "Tell me another.")
    expect(reply.locator(".text")).not_to_be_empty()
    server.process.kill()
    expect(reply.get_by_role("alert")).to_have_text("The connection to the server was lost.")
    expect(reply.locator(".text")).not_to_be_empty()
    expect(page.locator("#status")).to_have_text("offline")
    expect(page.locator("#outage")).to_contain_text("The server cannot be reached.")
    expect(say(page, "Hello?").get_by_role("alert")).to_contain_text("The server cannot be reached.")


def test_the_page_follows_a_growing_reply_until_the_user_scrolls_up(talker, visit):
    page = visit(talker, viewport={"width": 900, "height": 400})
    ramble(page, "a\n\n")
    lines = begin(page, "Go.").locator(".text p")
    lines.nth(15).wait_for()
    expect(lines.first).not_to_be_in_viewport()
    page.mouse.move(600, 200)
    page.mouse.wheel(0, -100_000)
    expect(button(page, "Go to the end")).to_be_visible()
    lines.nth(lines.count() + 3).wait_for()
    expect(lines.first).to_be_in_viewport()
    button(page, "Go to the end").click()
    expect(lines.first).not_to_be_in_viewport()


def test_an_image_is_read_by_a_model_that_can_and_another_is_said_to_take_none(user, vlm, tiny, visit):
    page = visit(user.serve(tiny, vlm, "--nctx", 1024))
    amend(page, temperature=0, max_tokens=8)
    page.get_by_label("Model", exact=True).select_option("tiny")
    attach(page, media.saved(media.sign("HELLO")))
    words = "tiny takes no images. Choose a model that does, or remove the image."
    expect(page.locator("#composer").get_by_role("alert")).to_have_text(words)
    reply = say(page, "What does the sign say?")
    expect(reply.get_by_role("alert")).to_have_text(words)

    page.get_by_label("Model", exact=True).select_option("vlm")
    sent_by(page, button(reply, "Try again").click)
    expect(reply.locator(".text")).to_contain_text("hello", ignore_case=True)

    page.get_by_label("Model", exact=True).select_option("tiny")
    expect(say(page, "Go on.")).to_contain_text("so it was not shown the earlier ones")
    expect(reply.locator(".text")).not_to_be_empty()


def test_a_large_photo_is_sent_upright_and_smaller_and_a_file_that_is_no_image_is_named(parrot, visit):
    page = visit(parrot)
    attach(page, b"no picture", "notes.png")
    expect(page.locator("#composer").get_by_role("alert")).to_contain_text("notes.png is not an image")

    photo, turned = io.BytesIO(), Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (4096, 1024), "red").save(photo, "JPEG", exif=turned)
    attach(page, photo.getvalue(), "photo.jpg", "image/jpeg")
    ((image, _),) = said_in(sent_by(page, lambda: begin(page, "Look.")))
    assert Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].split(",")[1]))).size == (
        512,
        2048,
    )


def test_a_full_context_is_said_in_the_reply_and_a_refused_message_spoils_no_later_turn(user, tiny, visit):
    page = visit(user.serve(tiny, "--nctx", 256))
    expect(say(page, "word " * 100).get_by_role("alert")).to_contain_text(
        "The context is full: this conversation does not fit the 256 tokens of tiny."
    )
    amend(page, ignore_eos=True)
    assert said_in(sent_by(page, lambda: begin(page, "Shorter."))) == ["Shorter."]
    expect(page.locator(".assistant").last).to_contain_text("The context is full, so the reply ends here.")


def test_a_key_is_asked_for_said_to_be_wrong_and_kept_no_longer_than_the_user_wants(user, tiny, visit):
    page = visit(user.serve(tiny, "--api-key", "secret"), status="locked")
    complaint = page.locator("#key-form").get_by_role("alert")
    expect(complaint).to_have_text("This server needs an API key.")
    expect(page.get_by_label("API key")).to_be_focused()
    give_key(page, "sécret")
    expect(complaint).to_contain_text("The API key is wrong")
    expect(say(page, "hi").get_by_role("alert")).to_contain_text("The API key is wrong")
    give_key(page, "secret")
    expect(complaint).to_be_hidden()
    dictate(page, "Welcome.")
    sent_by(page, button(page, "Try again").click)
    expect(texts(page).last).to_have_text("Welcome.")

    page.reload()
    expect(page.locator("#status")).to_have_text("ready")
    assert "secret" not in json.dumps(page.context.storage_state())
    button(page, "Key").click()
    page.get_by_label("Remember in this browser").check()
    button(page, "Use key").click()
    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.locator("#status")).to_have_text("ready")


def test_another_origins_page_is_shut_out(user, tiny, parrot, browser):
    locked = user.serve(tiny, "--api-key", "secret")
    welcoming = user.serve(tiny, "--api-key", "secret", "--origins", f"http://{parrot.host}")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://{parrot.host}/health")
        ask = """url => fetch(url, {headers: {authorization: "Bearer secret"}})
            .then((response) => response.status, () => "blocked")"""
        answers = [page.evaluate(ask, f"http://{each.host}/v1/models") for each in (welcoming, locked)]
    assert answers == [200, "blocked"]
