"""The conversations that the web page keeps in the browser."""

import io
import json
import random

import pytest
from PIL import Image

from support.binary import eventually
from support.page import (
    attach,
    begin,
    button,
    dictate,
    expect,
    link,
    prompt,
    ramble,
    said_in,
    say,
    second_tab,
    sent_by,
    set_fields,
    texts,
)

pytest_plugins = ["support.browser"]

# Version 1 of the format. Every later page must still read it.
MESSAGE = {"conversation": "c1", "images": []}
MESSAGES = [
    MESSAGE | {"id": "m1", "parent": "", "created": 1, "role": "user", "text": "An old question"},
    MESSAGE
    | {"id": "m2", "parent": "m1", "created": 2, "role": "assistant", "text": "Yes", "ending": "done"},
]
CONVERSATION = {"id": "c1", "title": "From before", "updated": 2, "leaf": "m2"}
ARCHIVE = {
    "format": "snapserve-conversations",
    "version": 1,
    "conversations": [CONVERSATION | {"messages": MESSAGES}],
}
WRITE_DATABASE = """([version, conversation, messages]) => new Promise((done, fail) => {
    indexedDB.deleteDatabase("snapserve");
    const request = indexedDB.open("snapserve", version);
    request.onupgradeneeded = () => {
        request.result.createObjectStore("conversations", { keyPath: "id" }).put(conversation);
        const store = request.result.createObjectStore("messages", { keyPath: "id" });
        store.createIndex("conversation", "conversation");
        messages.forEach((message) => store.put(message));
    };
    request.onsuccess = () => done(request.result.close());
    request.onerror = () => fail(request.error);
})"""
READ_MESSAGES = """() => new Promise((done) => {
    indexedDB.open("snapserve").onsuccess = ({ target: { result: database } }) => {
        const request = database.transaction("messages").objectStore("messages").getAll();
        request.onsuccess = () => done(request.result.map((message) => message.text).sort());
        database.close();
    };
})"""


def titles(page):
    return page.locator("#conversations a")


def stored_texts(page):
    return page.evaluate(READ_MESSAGES)


def delete(page, title):
    row = page.locator("#conversations li", has_text=title)
    row.hover()
    button(row, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()


def noise(seed):
    """A PNG of almost 1 MiB, which no compression makes smaller."""
    file = io.BytesIO()
    Image.frombytes("RGB", (560, 560), random.Random(seed).randbytes(3 * 560 * 560)).save(file, "PNG")
    return file.getvalue()


def exported(page):
    button(page, "Settings").click()
    with page.expect_download() as download:
        button(page, "Export").click()
    button(page, "Done").click()
    return json.loads(download.value.path().read_text())


def import_file(page, archive):
    data = archive if isinstance(archive, bytes) else json.dumps(archive).encode()
    page.locator("#archive").set_input_files({"name": "a.json", "mimeType": "text/plain", "buffer": data})
    return page.locator("#settings-notes")


def test_conversations_and_a_draft_come_back_and_can_be_searched_renamed_and_deleted(parrot, visit):
    page = visit(parrot, is_remote=True)
    say(page, "About <i>cats</i>", "They purr.")
    link(page, "New chat").click()
    say(page, "About dogs", "They bark.")
    prompt(page).fill("half a thought")
    page.reload()
    expect(texts(page)).to_have_text(["About dogs", "They bark."])
    expect(prompt(page)).to_have_value("half a thought")
    expect(titles(page)).to_have_text(["About dogs", "About <i>cats</i>"])

    page.get_by_label("Search conversations").fill("PURR")
    expect(titles(page)).to_have_text(["About <i>cats</i>"])
    titles(page).click()
    expect(texts(page)).to_have_text(["About <i>cats</i>", "They purr."])
    button(page, "Rename").click()
    page.keyboard.type("Pets")
    page.keyboard.press("Enter")
    page.get_by_label("Search conversations").clear()
    expect(titles(page)).to_have_text(["About dogs", "Pets"])
    page.go_back()
    expect(texts(page).last).to_have_text("They bark.")

    address = page.url
    delete(page, "About dogs")
    expect(texts(page)).to_have_count(0)
    assert stored_texts(page) == ["About <i>cats</i>", "They purr."]
    page.goto(address)
    expect(page.locator("#messages")).to_contain_text("does not have that conversation")
    page.reload()
    expect(titles(page)).to_have_text(["Pets"])


def test_a_reload_in_mid_reply_keeps_what_had_come_and_the_reply_can_be_continued(talker, visit):
    page = visit(talker)
    ramble(page, "on and ")
    reply = begin(page, "Go.")
    expect(reply).to_contain_text("on and on")
    seen = reply.locator(".text").inner_text()
    page.reload()
    expect(reply).to_contain_text("This reply is unfinished")
    expect(reply.locator(".text")).to_contain_text(seen)

    kept = reply.locator(".text").inner_text()
    dictate(page, "ward!")
    question, begun = said_in(sent_by(page, button(reply, "Continue").click))
    assert (question, begun.strip()) == ("Go.", kept)
    expect(reply.locator(".text")).to_have_text(f"{begun}ward!")


def test_two_tabs_see_each_others_changes_and_overwrite_none(parrot, visit):
    page = visit(parrot)
    say(page, "one", "first")
    tab = second_tab(page)
    say(tab, "two", "second")
    expect(texts(page)).to_have_text(["one", "first", "two", "second"])

    # This tab hears nothing, as one that a phone has put to sleep.
    deaf = page.context.new_page()
    deaf.add_init_script("Object.defineProperty(BroadcastChannel.prototype, 'onmessage', { set() {} })")
    deaf.goto(page.url)
    expect(texts(deaf)).to_have_count(4)
    say(page, "mine", "third")
    say(deaf, "yours", "fourth")
    eventually(lambda: "fourth" in stored_texts(deaf))
    page.reload()
    expect(texts(page)).to_have_text(["one", "first", "two", "second", "yours", "fourth"])
    button(page, "Previous version").click()
    expect(texts(page)).to_have_text(["one", "first", "two", "second", "mine", "third"])


def test_a_conversation_that_another_tab_deletes_in_mid_reply_is_gone_for_good(talker, visit):
    page = visit(talker)
    ramble(page, "on and ")
    begin(page, "Go.")
    tab = second_tab(page)
    expect(texts(tab).last).to_contain_text("on and on")
    delete(tab, "Go.")
    expect(texts(page)).to_have_count(0)
    eventually(lambda: talker.load() == (0, 0))
    eventually(lambda: stored_texts(page) == [])


def test_more_images_than_local_storage_could_hold_are_kept(parrot, visit):
    page = visit(parrot)
    for seed in range(6):
        attach(page, noise(seed))
    say(page, "Look.")
    page.reload()
    pictures = page.get_by_alt_text("Attached image")
    expect(pictures).to_have_count(6)
    assert pictures.evaluate_all("all => all.reduce((sum, image) => sum + image.src.length, 0)") > 6 << 20


def test_with_full_storage_a_conversation_stays_and_is_written_once_there_is_room(parrot, visit):
    # Chromium remembers a quota, so it is set before the page first opens its database.
    page = visit(parrot, "health", status=None)
    quota = {"origin": f"http://{parrot.host}", "quotaSize": 1 << 19}
    tools = page.context.new_cdp_session(page)
    tools.send("Storage.overrideQuotaForOrigin", quota)
    page.goto(f"http://{parrot.host}/")
    expect(page.locator("#status")).to_have_text("ready")
    say(page, "First", "It fits.")
    link(page, "New chat").click()
    attach(page, noise(0))
    say(page, "Second")
    complaint = page.get_by_role("alert").filter(has_text="This browser's storage is full")
    expect(complaint).to_be_visible()
    assert stored_texts(page) == ["First", "It fits."]

    link(page, "First").click()
    link(page, "Second").click()
    expect(page.get_by_alt_text("Attached image")).to_be_visible()
    assert {each["title"] for each in exported(page)["conversations"]} == {"First", "Second"}

    # A private profile, as the tests have, goes on counting the room of what is deleted.
    tools.send("Storage.overrideQuotaForOrigin", quota | {"quotaSize": 1 << 26})
    delete(page, "First")
    expect(complaint).to_be_hidden()
    page.reload()
    expect(page.get_by_alt_text("Attached image")).to_be_visible()


def test_a_browser_that_blocks_all_storage_can_still_chat(parrot, visit):
    block = """for (const name of ["indexedDB", "localStorage", "sessionStorage"]) {
        Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } });
    }"""
    page = visit(parrot, script=block)
    expect(page.locator("#storage-fault")).to_contain_text("This browser is not keeping conversations")
    set_fields(page, {"System prompt": "Be kind."})
    say(page, "one", "first")
    assert said_in(sent_by(page, lambda: begin(page, "two"))) == ["Be kind.", "one", "first", "two"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_database_of_the_first_version_is_read_and_a_later_one_is_left_alone(parrot, visit, version):
    page = visit(parrot, "#/chat/c1")
    page.evaluate(WRITE_DATABASE, [version, CONVERSATION, MESSAGES])
    page.reload()
    if version == 1:
        expect(texts(page)).to_have_text(["An old question", "Yes"])
    else:
        expect(page.locator("#storage-fault")).to_contain_text("A newer snapserve wrote")
        expect(say(page, "new", "It works.")).to_contain_text("It works.")
    assert stored_texts(page) == ["An old question", "Yes"]


def test_an_export_is_imported_whole_in_another_browser_and_a_bad_file_changes_nothing(parrot, visit):
    page = visit(parrot)
    attach(page, noise(0))
    say(page, "Look.")
    say(page, "Grüße 👋", "Hallo")
    eventually(lambda: "Hallo" in stored_texts(page))
    archive = exported(page)

    other = visit(parrot)
    button(other, "Settings").click()
    remote_image = [MESSAGES[0] | {"images": [f"http://{parrot.host}/health"]}]
    for bad, words in [
        (b"{", "is not an export"),
        (ARCHIVE | {"version": 2}, "is from a newer snapserve"),
        (ARCHIVE | {"conversations": [CONVERSATION | {"messages": remote_image}]}, "is damaged"),
    ]:
        expect(import_file(other, bad)).to_contain_text(words)
    assert stored_texts(other) == []
    expect(import_file(other, archive)).to_have_text("Imported 1 conversation.")
    expect(import_file(other, archive)).to_contain_text("already has everything")
    button(other, "Done").click()
    assert exported(other) == archive

    button(other, "Settings").click()
    import_file(other, ARCHIVE)
    expect(titles(other)).to_have_text(["Look.", "From before"])
