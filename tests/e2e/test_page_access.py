"""The web page at each width, in each theme, and by keyboard."""

import pytest

from support import needs
from support.page import DESKTOP, PHONE, button, dictate, expect, link, prompt, say, sent_by, texts

pytest_plugins = ["support.browser"]

WIDE_REPLY = f"""## Wide things
{"unbroken" * 20} and [a link](https://example.com) and `code`

```js
// A comment
const line = call("{"long " * 40}", 1);
```

|{" Heading |" * 12}
|{"---|" * 12}
|{" cell |" * 12}

> $${"x + " * 50}y$$
"""
# Only what a model wrote may scroll sideways, each part by itself.
OVERFLOWING = """() => [...document.querySelectorAll("html, header, .view, #scroller, .markdown, dialog")]
    .filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.id || part.tagName)"""
BREACHES = """async () => {
    const runOnly = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
    const { violations } = await axe.run({ runOnly, resultTypes: ["violations"] });
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
}"""


def is_dark(page):
    return int(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")) < 128


def tab_to(page, target, key="Tab"):
    """Presses the key until the target has the focus, which must then be seen."""
    for _ in range(60):
        if target.evaluate("target => target === document.activeElement"):
            return expect(target).not_to_have_css("outline-style", "none")
        page.keyboard.press(key)
    pytest.fail(f"{key} never reaches {target}")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_every_view_fits_the_screen_and_passes_axes_checks_of_wcag(parrot, visit, screen, scheme):
    needs.provide("node")
    parrot.json("/bench", {"n_prompt": 8, "n_gen": 2, "repetitions": 1})
    page = visit(parrot, color_scheme=scheme, reduced_motion="reduce", **screen)
    page.evaluate((needs.ROOT / "tests/node/node_modules/axe-core/axe.min.js").read_text())

    def check():
        assert page.evaluate(OVERFLOWING) == []
        assert page.evaluate(BREACHES) == []

    assert is_dark(page) == (scheme == "dark")
    expect(say(page, "unbroken" * 20, WIDE_REPLY).get_by_role("table")).to_be_visible()
    expect(prompt(page)).to_be_in_viewport(ratio=1)
    check()
    button(page, "Settings").click()
    check()
    button(page, "Done").click()
    for view, content in [("Library", "#models li"), ("Benchmarks", "#chart")]:
        if screen is PHONE:
            button(page, "Menu").click()
        link(page, view).click()
        expect(page.locator(content)).to_be_visible()
        check()


def test_a_chosen_theme_overrides_the_systems_and_is_kept(parrot, visit):
    page = visit(parrot, color_scheme="light")
    button(page, "Settings").click()
    page.get_by_label("Theme").select_option("Dark")
    page.reload()
    assert is_dark(page)


def test_a_chat_needs_only_a_keyboard_and_the_focus_is_never_lost(parrot, visit):
    page = visit(parrot)
    keys, reply = page.keyboard, page.locator(".assistant").last
    dictate(page, "first")
    expect(prompt(page)).to_be_focused()
    keys.type("one")
    keys.press("Shift+Enter")
    keys.type("two")
    request = sent_by(page, lambda: keys.press("Enter"))
    assert request["messages"] == [{"role": "user", "content": "one\ntwo"}]

    dictate(page, "second")
    tab_to(page, button(reply, "Regenerate"), "Shift+Tab")
    sent_by(page, lambda: keys.press("Enter"))
    expect(prompt(page)).to_be_focused()
    tab_to(page, button(reply, "Previous version"), "Shift+Tab")
    keys.press("Enter")
    expect(texts(page).last).to_have_text("first")
    expect(button(reply, "Previous version")).to_be_focused()

    tab_to(page, button(page, "Edit"), "Shift+Tab")
    keys.press("Enter")
    keys.press("Escape")
    expect(button(page, "Edit")).to_be_focused()
    keys.press("Enter")
    keys.press("ControlOrMeta+a")
    keys.type("three")
    sent_by(page, lambda: keys.press("Enter"))
    expect(texts(page)).to_have_text(["three", "second"])

    tab_to(page, button(page, "Settings"), "Shift+Tab")
    keys.press("Enter")
    expect(page.get_by_label("System prompt")).to_be_focused()
    keys.press("Escape")
    expect(button(page, "Settings")).to_be_focused()

    tab_to(page, button(page, "Delete"), "Shift+Tab")
    keys.press("Enter")
    tab_to(page, button(page.get_by_role("dialog"), "Delete"))
    keys.press("Enter")
    expect(texts(page)).to_have_count(0)
    expect(link(page, "New chat")).to_be_focused()

    tab_to(page, link(page, "Benchmarks"))
    keys.press("Enter")
    tab_to(page, button(page, "Run"))
    keys.press("Enter")
    expect(page.locator("#progress")).to_have_text("Measured tiny.")


def test_on_a_phone_the_sidebar_is_a_drawer_and_enter_breaks_the_line(parrot, visit):
    page = visit(parrot, **PHONE)
    expect(link(page, "Library")).to_be_hidden()
    tab_to(page, button(page, "Menu"))
    page.keyboard.press("Enter")
    tab_to(page, link(page, "Library"))
    page.keyboard.press("Escape")
    expect(link(page, "Library")).to_be_hidden()
    expect(button(page, "Menu")).to_be_focused()

    prompt(page).tap()
    page.keyboard.type("one\ntwo")
    expect(prompt(page)).to_have_value("one\ntwo")
