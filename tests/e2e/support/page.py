"""What a user does on the web page."""

import json

CHAT = "**/v1/chat/completions"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}


def expect(subject):
    """Playwright's own, which is not installed yet when this file is imported."""
    from playwright import sync_api

    return sync_api.expect(subject)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def prompt(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def texts(page):
    """The text of each message that is shown."""
    return page.locator("article .text")


def amend(page, **fields):
    """Adds to the chat requests that the page sends from now on. The page's own fields hold."""
    page.unroute(CHAT)
    page.route(CHAT, lambda route: route.continue_(post_data=fields | route.request.post_data_json))


def dictate(page, reply):
    """Has the model give exactly this reply from now on."""
    amend(page, grammar=f"root ::= {json.dumps(reply, ensure_ascii=False)}")


def ramble(page, words):
    """Has the model repeat these words, for minutes if it is a real one."""
    amend(page, grammar=f"root ::= {json.dumps(words)}{{5000}}")


def sent_by(page, action):
    """The chat request that an action makes. This returns when its reply has ended."""
    with page.expect_request(CHAT) as sent:
        action()
    expect(page.locator(".assistant").last).to_have_attribute("aria-busy", "false")
    return sent.value.post_data_json


def begin(page, text):
    """Sends a message, and gives its reply, which may still be growing."""
    prompt(page).fill(text)
    with page.expect_request(CHAT):
        button(page, "Send").click()
    return page.locator(".assistant").last


def say(page, text, reply=None):
    """Sends a message, and gives its reply once that has ended."""
    if reply is not None:
        dictate(page, reply)
    article = begin(page, text)
    expect(article).to_have_attribute("aria-busy", "false")
    return article


def said_in(request):
    return [message["content"] for message in request["messages"]]


def attach(page, data, name="a.png", kind="image/png"):
    page.locator("#files").set_input_files({"name": name, "mimeType": kind, "buffer": data})


def set_fields(page, fields):
    """Fills the settings that have these labels."""
    button(page, "Settings").click()
    for label, value in fields.items():
        page.get_by_label(label).fill(value)
    button(page, "Done").click()


def give_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.locator("#status")).to_have_text("ready")
    return tab
