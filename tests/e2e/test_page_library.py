"""The web page's library."""

import re
import threading

import pytest

from support.binary import eventually
from support.page import button, expect, give_key, link, say

pytest_plugins = ["support.browser"]

MODEL = "org/small:Q4_0"


@pytest.fixture
def offered(hub, tiny):
    """A hub that has `MODEL`."""
    hub.add("org/small", {"small-Q4_0.gguf": tiny.read_bytes()})
    return hub


@pytest.fixture
def gate(offered):
    """The first download stops halfway, until this is set."""
    gate = threading.Event()

    def stall(data, send):
        send(data[: len(data) // 2])
        gate.wait()
        send(data[len(data) // 2 :])

    offered.faults.append(stall)
    yield gate
    gate.set()


def pull(page, model):
    page.get_by_label("Model to pull").fill(model)
    page.keyboard.press("Enter")


def row(page, model):
    return page.locator("#models li").filter(has=page.get_by_role("heading", name=model, exact=True))


def test_a_model_is_pulled_loaded_pinned_chatted_with_unloaded_and_deleted(user, offered, visit):
    server = user.serve()
    page = visit(server)
    link(page, "Pull one in the library.").click()
    pull(page, MODEL)
    expect(page.locator("#pull-notes")).to_have_text(f"{MODEL} is in the library.")
    model = row(page, MODEL)
    expect(model).to_contain_text(re.compile(r"Text\d+ KiB on disk"))
    expect(page.locator("#memory-use")).to_contain_text("None of")

    button(model, "Load").press("Enter")
    expect(model).to_contain_text("cpuready")
    expect(button(model, "Unload")).to_be_focused()
    shown = float(re.search(r"([\d.,]+) MiB of memory", model.inner_text())[1].replace(",", ""))
    assert shown == pytest.approx(server.engines()[MODEL]["memory_bytes"] / 2**20, abs=0.5)
    expect(page.locator("#memory .bar")).to_have_count(1)
    button(model, "Pin").click()
    expect(model.locator(".name")).to_contain_text("pinned")
    button(model, "Unpin").click()
    expect(model.locator(".name")).not_to_contain_text("pinned")

    button(model, "Chat").click()
    expect(say(page, "Hi.", "Hello.").locator(".facts")).to_contain_text(MODEL)
    link(page, "Library").click()
    button(model, "Unload").click()
    expect(model).not_to_contain_text("of memory")
    assert server.engines() == {}

    button(model, "Delete").click()
    button(page.get_by_role("dialog"), "Cancel").click()
    assert list(user.stored()) == [MODEL]
    button(model, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(model).to_have_count(0)
    assert user.stored() == {}


def test_a_pull_shows_its_progress_and_goes_on_through_a_reload(user, gate, visit):
    page = visit(user.serve(), "#/library")
    pull(page, MODEL)
    progress = page.locator("#pulls li")
    expect(progress).to_contain_text(re.compile(r"Downloading.* KiB of \d+ KiB"))
    page.reload()
    eventually(lambda: 0 < progress.get_by_role("progressbar").evaluate("bar => bar.position") < 1)
    gate.set()
    expect(row(page, MODEL)).to_be_visible()
    expect(progress).to_have_count(0)
    expect(page.locator("#pull-notes")).to_be_empty()


def test_a_pull_that_is_cancelled_or_fails_says_so(user, gate, visit):
    page = visit(user.serve(), "#/library")
    pull(page, MODEL)
    tab = page.context.new_page()
    tab.goto(page.url)
    button(tab.locator("#pulls"), "Cancel").click()
    expect(page.locator("#pull-notes")).to_have_text(f"The pull of {MODEL} was cancelled.")
    expect(tab.locator("#pull-notes")).to_contain_text("ended without adding a model")

    pull(page, "org/absent")
    expect(page.locator("#pull-notes").get_by_role("alert")).to_contain_text("org/absent was not pulled.")
    expect(page.get_by_label("Model to pull")).to_have_value("org/absent")
    assert user.stored() == {}


def test_a_model_that_does_not_fit_says_so_in_its_row(user, offered, visit):
    user.run("pull", MODEL)
    page = visit(user.serve("--memory-budget", "100KiB"), "#/library")
    button(row(page, MODEL), "Load").click()
    expect(row(page, MODEL).get_by_role("alert")).to_contain_text("budget")


def test_only_an_admins_key_is_offered_the_controls(user, tiny, visit):
    page = visit(user.serve(tiny, "--admin-key", "boss"), "#/library")
    model = row(page, "tiny")
    expect(model.get_by_role("button")).to_have_text(["Chat"])
    expect(button(page, "Pull")).to_be_disabled()
    button(page, "Enter a key").click()
    give_key(page, "boss")
    expect(button(page, "Pull")).to_be_enabled()
    expect(button(model, "Unload")).to_be_visible()
    # The user named this file at start, so it is not the library's to delete.
    expect(button(model, "Delete")).to_have_count(0)


def test_a_model_is_loaded_on_the_chosen_device(machine, tiny, visit):
    machine.add_rpc()
    model = row(visit(machine.serve(tiny, "--compute", "cpu"), "#/library"), "tiny")
    expect(model.locator(".device")).to_have_text(["cpu"])
    model.get_by_label("Device to load on").select_option("RPC0")
    button(model, "Load").click()
    expect(model.locator(".facts", has_text="gpu")).to_contain_text("ready")
